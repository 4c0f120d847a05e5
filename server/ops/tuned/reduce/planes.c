/* Group and instance normalisation with the channels first, where a group is one run. */
#include "ops/tuned/reduce/planes.h"

#include "ops/tuned/elementwise/activation.h"
#include "ops/vectorised.h"

enum { X, SCALE, BIAS };

/* Sums are taken about the first element, to avoid cancellation in the variance. */
VECTORISED struct plane_moments plane_moments_of(const float *plane, size_t count)
{
    enum { PARTIALS = 16 };
    const double origin = isfinite(plane[0]) ? plane[0] : 0;
    double sums[PARTIALS] = {0};
    double squares[PARTIALS] = {0};
    FOR_EACH_POLLED (block, (int64_t)(count / PARTIALS)) {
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
    const double shift = sum / (double)count;
    const double variance = square / (double)count - shift * shift;
    return (struct plane_moments){origin + shift, variance < 0 ? 0 : variance};
}

struct plane_norm {
    struct activation activation;
    size_t groups, group_size; /* over the whole batch, and in channels */
    size_t channels, pixels;
    double epsilon;
    size_t tiles;
};

struct plane_call {
    const struct plane_norm *norm;
    const struct node *node;
};

VECTORISED static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct plane_call *call = context;
    const struct plane_norm *norm = call->norm;
    const struct kernel_epilogue epilogue = epilogue_of(call->node);
    const struct range groups = range_part(norm->groups, norm->tiles, tile);
    struct plane_moments moments = {0};
    for (size_t plane = groups.first * norm->group_size; plane < groups.end * norm->group_size;
         plane++) {
        const float *input = input_floats(call->node, X) + plane * norm->pixels;
        float *output = (float *)call->node->out[0]->data + plane * norm->pixels;
        if (plane % norm->group_size == 0)
            moments = plane_moments_of(input, norm->group_size * norm->pixels);
        const double scale = input_floats(call->node, SCALE)[plane % norm->channels] /
                             sqrt(moments.variance + norm->epsilon);
        const double bias = input_floats(call->node, BIAS)[plane % norm->channels];
        FOR_EACH_POLLED (i, (int64_t)norm->pixels) {
            const float value = (float)((input[i] - moments.mean) * scale + bias);
            const float raised = MAX(epilogue.low, value);
            output[i] = MIN(epilogue.high, raised);
        }
        activation_run(&norm->activation, output, 1, norm->pixels, norm->pixels);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct plane_call call = {state, &d->node};
    team_run(d->team, call.norm->tiles, run_tile, &call);
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const struct shape *shape = &n->in[X]->shape;
    const int64_t groups = attr_int(n, "num_groups", shape->dims[1]);
    struct plane_norm norm = {
        .activation = activation_of(kernels, n),
        .groups = shape->dims[0] * groups,
        .group_size = shape->dims[1] / groups,
        .channels = shape->dims[1],
        .pixels = shape_span(shape, 2, shape->rank),
        .epsilon = attr_float(n, "epsilon", 1e-5F),
    };
    norm.tiles =
        tiles_for((double)shape_count(shape) * 2 * ELEMENT_WORK, preparation->threads, norm.groups);
    workload->kernel = "plane_norm";
    return set_run(preparation, workload, run, &norm, sizeof norm, err);
}

static const char *declines(const struct node *n)
{
    if (attr_int(n, "channels_last", 0) || n->epilogue.bias || n->epilogue.residual)
        return "the tuned kernel needs the channels first, and adds nothing";
    return unless_fp32(n, 0);
}

const struct family family_plane_norm = {declines, prepare,
                                         OPS(&op_group_normalization, &op_instance_normalization)};
