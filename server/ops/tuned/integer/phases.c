#include "ops/tuned/integer/phases.h"

#include <string.h>

#include "ops/tuned/integer/family.h"
#include "ops/tuned/integer/layer.h"
#include "ops/tuned/integer/short_copy.h"

static bool has_phases(const struct window_axis *axis)
{
    return axis->dilation == 1 && axis->stride <= axis->kernel && axis->kernel <= UINT16_MAX &&
           axis->pad_before >= 0 && axis->pad_before < axis->kernel;
}

/* The convolution has an output for each stride's worth of ConvTranspose's that is not cropped. */
static struct window_axis ordinary_axis(const struct window_axis *axis)
{
    const int64_t kernel = (axis->kernel + axis->stride - 1) / axis->stride;
    const int64_t first = axis->pad_before / axis->stride;
    const int64_t last = (axis->pad_before + axis->output - 1) / axis->stride;
    return (struct window_axis){axis->input, last - first + 1, kernel, 1, 1, kernel - 1 - first};
}

bool phases_describe(struct integer_layer *layer, const struct node *n, const struct conv *conv)
{
    const struct image own = image_of(&conv->window);
    const bool fills_taps = own.y.kernel % own.y.stride == 0 && own.x.kernel % own.x.stride == 0;
    if (conv->groups > 1 || n->epilogue.residual || !has_phases(&own.y) || !has_phases(&own.x) ||
        !(fills_taps || has_symmetric_weights(n)))
        return false;
    const struct image image = {ordinary_axis(&own.y), ordinary_axis(&own.x), own.batch,
                                own.channels};
    layer->image = image;
    layer->panels.layout = (struct panel_layout){
        .matrices = 1,
        .columns = own.y.stride * own.x.stride * conv->output_channels,
        .channels = own.channels,
        .taps = image.y.kernel * image.x.kernel,
        .runs = image.y.kernel,
        .phases = {own.y.kernel, own.x.kernel, own.y.stride, own.x.stride},
    };
    layer->phase_copy = (struct phase_copy){own, image.y.output, image.x.output,
                                            conv->output_channels * dtype_size(n->out[0]->type)};
    return true;
}

void phases_prepare(struct phase_copy *copy, int threads, struct workload *workload)
{
    const struct image *output = &copy->output;
    const size_t bytes = output->batch * copy->rows * output->y.stride * copy->columns *
                         output->x.stride * copy->pixel_size;
    copy->scratch_at = reserve_scratch(workload, bytes);
    copy->tiles =
        long_tiles_for((double)bytes * BYTE_WORK, threads, output->batch * output->y.output);
}

struct phases_call {
    const struct phase_copy *copy;
    const char *phases;
    char *output;
};

static void copy_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct phases_call *call = context;
    const struct phase_copy *copy = call->copy;
    const struct window_axis y = copy->output.y;
    const struct window_axis x = copy->output.x;
    const size_t run = x.stride * copy->pixel_size; /* the phases of a pixel that share a row */
    const size_t step = y.stride * run;
    const size_t cropped = x.pad_before % x.stride * copy->pixel_size;
    const size_t length = x.output * copy->pixel_size;
    const struct range rows = range_part(copy->output.batch * y.output, copy->tiles, tile);
    for (size_t row = rows.first; row < rows.end; row++) {
        const size_t place = row % y.output + y.pad_before % y.stride;
        const size_t pixel = (row / y.output * copy->rows + place / y.stride) * copy->columns;
        const char *from = call->phases + pixel * step + place % y.stride * run;
        char *to = call->output + row * length;
        size_t done = MIN(run - cropped, length);
        memcpy(to, from + cropped, done);
        for (from += step; done < length; done += run, from += step) {
            const size_t size = MIN(run, length - done);
            if (size <= 32)
                any_short_copy(to + done, from, size);
            else
                memcpy(to + done, from, size);
        }
        poll_products(length * BYTE_WORK);
    }
}

void phases_copy(const struct phase_copy *copy, const struct descriptor *d)
{
    const struct phases_call call = {copy, (const char *)d->scratch + copy->scratch_at,
                                     d->node.out[0]->data};
    team_run(d->team, copy->tiles, copy_tile, &call);
}
