/* Runs an integer layer. */
#include <string.h>

#include "ops/quant/integer.h"
#include "ops/tensor/codec.h"
#include "ops/tuned/integer/family.h"
#include "ops/tuned/integer/products.h"

static struct scale_sums_job float_ending(const struct integer_layer *layer, const struct node *n,
                                          void *output)
{
    const struct kernel_epilogue epilogue = epilogue_of(n);
    struct scale_sums_job job = {
        .scales = layer->real_scales,
        .scales_vary = true,
        .bias = layer->real_bias,
        .residual = epilogue.residual,
        .low = epilogue.low,
        .high = epilogue.high,
        .activation = layer->activation.kernel,
        .alpha = layer->activation.alpha,
        .beta = layer->activation.beta,
        .output = output,
        .output_step = layer->epilogue.output_step,
    };
    if (!job.scales) {
        job.scales = n->in[INTEGER_SCALE]->data;
        job.scales_vary = tensor_count(n->in[INTEGER_SCALE]) > 1;
        job.row_scales = input_floats(n, INTEGER_ROW_SCALE);
        job.bias = epilogue.bias;
    }
    return job;
}

bool layer_run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct integer_layer *layer = state;
    const struct node *n = &d->node;
    const struct tensor *input = n->in[INTEGER_INPUT];
    const struct tensor *zero = input->quant ? NULL : node_input(n, INTEGER_INPUT_ZERO);
    const bool has_phases = layer->panels.layout.phases.rows > 0;
    struct layer_call call = {
        .layer = layer,
        .input = input,
        .zero_point = zero ? (int32_t)tensor_get_int(zero, 0) : zero_point_of(input),
        .weights = panels_get(&layer->panels, layer->kernels, d),
        .columns = layer->columns,
        .output = has_phases ? (char *)d->scratch + layer->phase_copy.scratch_at : n->out[0]->data,
    };
    if (zero && has_row_zero_points(n)) {
        call.row_zero_points = zero->data;
        call.zero_point = 0;
    }
    if (layer->ending == ENDING_FLOATS)
        call.to_floats = float_ending(layer, n, call.output);
    if (!call.columns) {
        struct columns *columns = (void *)((char *)d->scratch + layer->columns_at);
        call.columns = memset(columns, 0, layer_panels(layer) * sizeof *columns);
        layer_zero_points(layer, n, columns);
    }
    team_run(d->team, layer->pixel_tiles * layer->panel_tiles, layer->tile, &call);
    if (has_phases)
        phases_copy(&layer->phase_copy, d);
    return true;
}
