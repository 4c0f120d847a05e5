/* Normalisations that rescale runs of adjacent floats, called planes: group, instance and batch
 * norm with the channels first, and the L2 and mean-variance norms along the last axes. */
#include "ops/tuned/reduce/planes.h"

#include "ops/movement/operands.h"
#include "ops/nn/mean_variance_norm.h"
#include "ops/tuned/elementwise/activation.h"
#include "ops/vectorised.h"

enum { X, SCALE, BIAS, MEAN, VARIANCE };

/* Of the differences from an origin. */
struct plane_sums {
    double sum, squares;
};

VECTORISED static struct plane_sums sums_about(const float *plane, size_t count, double origin)
{
    enum { PARTIALS = 16 };
    double sums[PARTIALS] = {0};
    double squares[PARTIALS] = {0};
    FOR_EACH_POLLED (block, (int64_t)(count / PARTIALS)) {
#pragma GCC unroll 4
        for (int i = 0; i < PARTIALS; i++) {
            const double difference = plane[block * PARTIALS + i] - origin;
            sums[i] += difference;
            squares[i] += difference * difference;
        }
    }
    double sum = 0;
    double square = 0;
    for (int i = 0; i < PARTIALS; i++) {
        sum += sums[i];
        square += squares[i];
    }
    for (size_t i = count - count % PARTIALS; i < count; i++) {
        sum += plane[i] - origin;
        square += (plane[i] - origin) * (plane[i] - origin);
    }
    return (struct plane_sums){sum, square};
}

/* Sums are taken about the first element, to avoid cancellation in the variance. */
struct plane_moments plane_moments_of(const float *plane, size_t count)
{
    const double origin = isfinite(plane[0]) ? plane[0] : 0;
    const struct plane_sums sums = sums_about(plane, count, origin);
    const double shift = sums.sum / (double)count;
    const double variance = sums.squares / (double)count - shift * shift;
    return (struct plane_moments){origin + shift, variance < 0 ? 0 : variance};
}

struct plane_norm {
    const struct kernels *kernels;
    struct activation activation;
    size_t groups, group_size; /* over the whole batch, and in planes */
    size_t channels, pixels;
    double epsilon;
    size_t tiles;
};

struct plane_call {
    const struct plane_norm *norm;
    const struct node *node;
};

/* What a group's elements have taken off, and are then divided by. */
struct standardiser {
    double centre, divisor;
};

static struct standardiser standardiser_of(const struct plane_call *call, size_t group)
{
    const struct plane_norm *norm = call->norm;
    const struct node *n = call->node;
    const size_t count = norm->group_size * norm->pixels;
    const float *input = input_floats(n, X) + group * count;
    if (n->op == &op_batch_normalization)
        return (struct standardiser){
            input_floats(n, MEAN)[group % norm->channels],
            sqrt(input_floats(n, VARIANCE)[group % norm->channels] + norm->epsilon)};
    if (n->op == &op_lp_normalization) {
        const double squares = sums_about(input, count, 0).squares;
        return (struct standardiser){0, squares == 0 ? 1 : sqrt(squares)};
    }
    const struct plane_moments moments = plane_moments_of(input, count);
    if (n->op == &op_mean_variance_normalization)
        return (struct standardiser){moments.mean, sqrt(moments.variance) + norm->epsilon};
    return (struct standardiser){moments.mean, sqrt(moments.variance + norm->epsilon)};
}

/* FP32 is quicker, and will do if it holds the centre exactly and the scale closely. */
VECTORISED static void rescale(const float *input, float *output, int64_t count, double centre,
                               double scale, double bias)
{
    if (centre == (float)centre && fabs(centre) < 0x1p100 && isnormal((float)scale))
        FOR_EACH_POLLED (i, count)
            output[i] = (input[i] - (float)centre) * (float)scale + (float)bias;
    else
        FOR_EACH_POLLED (i, count)
            output[i] = (float)((input[i] - centre) * scale + bias);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct plane_call *call = context;
    const struct plane_norm *norm = call->norm;
    const struct kernel_epilogue epilogue = epilogue_of(call->node);
    const struct activation clamp = {norm->kernels->clamp, epilogue.low, epilogue.high};
    const float *scales = input_floats(call->node, SCALE);
    const float *biases = input_floats(call->node, BIAS);
    const struct range groups = range_part(norm->groups, norm->tiles, tile);
    for (size_t group = groups.first; group < groups.end; group++) {
        const struct standardiser standard = standardiser_of(call, group);
        for (size_t plane = group * norm->group_size; plane < (group + 1) * norm->group_size;
             plane++) {
            const float *input = input_floats(call->node, X) + plane * norm->pixels;
            float *output = (float *)call->node->out[0]->data + plane * norm->pixels;
            const double scale = (scales ? scales[plane % norm->channels] : 1) / standard.divisor;
            const double bias = biases ? biases[plane % norm->channels] : -0.0;
            rescale(input, output, (int64_t)norm->pixels, standard.centre, scale, bias);
            if (call->node->epilogue.clamps)
                activation_run(&clamp, output, 1, norm->pixels, norm->pixels);
            activation_run(&norm->activation, output, 1, norm->pixels, norm->pixels);
        }
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct plane_call call = {state, &d->node};
    team_run(d->team, call.norm->tiles, run_tile, &call);
    return true;
}

/* The length of a plane, or 0 if the elements that go together are not adjacent. */
static int64_t plane_length(const struct node *n)
{
    const struct shape *shape = &n->in[X]->shape;
    if (n->op == &op_lp_normalization) {
        const struct around lanes = around_axis(shape, axis_of(n, -1));
        return lanes.inner == 1 && attr_int(n, "p", 2) == 2 ? lanes.size : 0;
    }
    if (n->op != &op_mean_variance_normalization)
        return attr_int(n, "channels_last", 0) ? 0 : shape_span(shape, 2, shape->rank);
    struct shape kept;
    if (!statistics_shape(n, &kept, IGNORE_ERROR))
        return 0;
    int axis = 0;
    while (axis < shape->rank && kept.dims[axis] == shape->dims[axis])
        axis++;
    return shape_span(&kept, axis, kept.rank) == 1 ? shape_span(shape, axis, shape->rank) : 0;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const int64_t count = tensor_count(n->in[X]);
    const int64_t channels = node_input(n, SCALE) ? tensor_count(n->in[SCALE]) : 1;
    struct plane_norm norm = {
        .kernels = kernels,
        .activation = activation_of(kernels, n),
        .group_size = channels / attr_int(n, "num_groups", channels),
        .channels = channels,
        .pixels = plane_length(n),
        .epsilon =
            attr_float(n, "epsilon", n->op == &op_mean_variance_normalization ? 1e-9F : 1e-5F),
    };
    norm.groups = count / norm.pixels / norm.group_size; /* NOLINT(*DivideZero): it was declined */
    norm.tiles = tiles_for((double)count * 2 * ELEMENT_WORK, preparation->threads, norm.groups);
    workload->kernel = "plane_norm";
    return set_run(preparation, workload, run, &norm, sizeof norm, err);
}

static const char *declines(const struct node *n)
{
    enum { SHORT_PLANE = 16 }; /* for which a batch norm has better ways */
    if (n->op == &op_batch_normalization &&
        (n->output_count > 1 || attr_int(n, "training_mode", 0)))
        return "the tuned kernel does not train";
    if (plane_length(n) < (n->op == &op_batch_normalization ? SHORT_PLANE : 1))
        return "the tuned kernel takes only runs of adjacent elements";
    if (n->epilogue.bias || n->epilogue.residual)
        return "the tuned kernel adds nothing";
    return unless_fp32(n, 0);
}

const struct family family_plane_norm = {declines, prepare,
                                         OPS(&op_batch_normalization, &op_group_normalization,
                                             &op_instance_normalization, &op_lp_normalization,
                                             &op_mean_variance_normalization)};
