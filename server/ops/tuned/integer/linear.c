/* QuantizeLinear and DequantizeLinear whose parameters could not be put on a tensor beforehand.
 * Each run puts them there, and then converts as Quantize and Dequantize do. */
#include "ops/quant/linear.h"

#include "ops/movement/operands.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/integer/family.h"

/* The node as a Quantize or a Dequantize. */
struct attached {
    struct tensor input, output;
    struct tensor *in, *out;
    struct quant quant;
    struct node node;
};

static void attach(struct attached *a, const struct node *n, const int32_t *zero_points)
{
    const bool quantises = n->op == &op_quantize_linear;
    const struct tensor *scale = n->in[LINEAR_SCALE];
    const size_t count = tensor_count(scale);
    *a = (struct attached){
        *n->in[LINEAR_INPUT],
        *n->out[0],
        &a->input,
        &a->output,
        {count, count > 1 ? axis_of(n, 1) : 0, scale->data, zero_points},
        {quantises ? &op_quantize : &op_dequantize, n->name, 1, 1, 0, &a->in, &a->out}};
    (quantises ? a->out : a->in)->quant = &a->quant;
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    const struct workload *conversion = state;
    const struct tensor *zero = node_input(&d->node, LINEAR_ZERO_POINT);
    int32_t *zero_points = d->scratch;
    FOR_EACH_POLLED (i, tensor_count(d->node.in[LINEAR_SCALE]))
        zero_points[i] = zero ? (int32_t)tensor_get_int(zero, i) : 0;
    struct attached attached;
    attach(&attached, &d->node, zero_points);
    return conversion->run(conversion->state, &(struct descriptor){attached.node, NULL, d->team},
                           err);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct attached attached;
    attach(&attached, n, NULL);
    struct workload conversion = {0};
    if (!family_convert.prepare(kernels, preparation, &attached.node, &conversion, err))
        return false;
    workload->kernel = conversion.kernel;
    reserve_scratch(workload, attached.quant.count * sizeof(int32_t));
    return set_run(preparation, workload, run, &conversion, sizeof conversion, err);
}

static const char *declines(const struct node *n)
{
    const bool quantises = n->op == &op_quantize_linear;
    const struct tensor *reals = quantises ? n->in[LINEAR_INPUT] : n->out[0];
    if (reals->type != DT_F32 || n->in[LINEAR_SCALE]->type != DT_F32 || n->out[0]->quant ||
        (quantises && linear_precision(n) != DT_F32))
        return "the tuned kernels compute in FP32";
    if (attr_int(n, "block_size", 0) != 0)
        return "the tuned kernels take no blocks";
    struct attached attached;
    attach(&attached, n, NULL);
    return family_convert.declines(&attached.node);
}

const struct family family_integer_linear = {declines, prepare,
                                             OPS(&op_quantize_linear, &op_dequantize_linear)};
