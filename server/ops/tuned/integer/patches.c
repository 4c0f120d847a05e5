#include "ops/tuned/integer/patches.h"

#include <string.h>

static bool fits(const struct patches *patches)
{
    const double pixels = (double)axis_reach(&patches->image.y, patches->height) *
                          (double)axis_reach(&patches->image.x, patches->width);
    return pixels * (double)(patches->channels * patches->element_size) <= STAGED_BYTES;
}

/* The length of the parts, if `whole` is cut evenly into ones of about `wanted`. */
static size_t even_part(size_t whole, size_t wanted)
{
    const size_t parts = MAX(1, (whole + wanted / 2) / wanted);
    return MAX(1, divide_up(whole, parts));
}

bool patches_plan(struct patches *patches, size_t pixels, struct arena *arena, struct error *err)
{
    const struct image *image = &patches->image;
    const size_t width = image->x.output;
    patches->width = even_part(width, pixels);
    patches->height = even_part(image->y.output, MAX(1, (pixels + width / 2) / width));
    if (patches->width < width)
        patches->height = 1;
    while (!fits(patches)) {
        size_t *side = patches->height > 1 ? &patches->height : &patches->width;
        if (*side == 1)
            return fail(err, ERR_UNSUPPORTED, "a window is too large for the tuned kernel");
        *side = MAX(1, *side / 2);
    }
    patches->down = divide_up(image->y.output, patches->height);
    patches->across = divide_up(width, patches->width);
    patches->row_step = axis_reach(&image->x, patches->width) * patches->channels;
    patches->staged_size = axis_reach(&image->y, patches->height) * patches->row_step;

    uint32_t *origins = arena_array(arena, patches->height * patches->width, sizeof *origins);
    if (!origins)
        return fail_memory(err);
    patches->origins = origins;
    for (size_t y = 0; y < patches->height; y++)
        for (size_t x = 0; x < patches->width; x++)
            *origins++ = (uint32_t)(y * image->y.stride * patches->row_step +
                                    x * image->x.stride * patches->channels);
    return true;
}

/* A patch along one axis. */
struct integer_patches_side {
    size_t first_output, outputs;
    int64_t start; /* of the first window */
    size_t first_input, inputs;
    size_t padding; /* before the inputs */
    bool padded;
};

static struct integer_patches_side side_of(const struct window_axis *axis, size_t length,
                                           size_t index)
{
    struct integer_patches_side side = {.first_output = index * length};
    side.outputs = MIN(length, axis->output - side.first_output);
    const int64_t start = side.start = (int64_t)side.first_output * axis->stride - axis->pad_before;
    const int64_t end = start + (int64_t)axis_reach(axis, side.outputs);
    side.padded = start < 0 || end > axis->input;
    if (end > 0 && start < axis->input) {
        side.first_input = MAX(start, 0);
        side.inputs = MIN(end, axis->input) - side.first_input;
        side.padding = MAX(-start, 0);
    }
    return side;
}

struct patch patch_at(const struct patches *patches, size_t index)
{
    const struct image *image = &patches->image;
    const size_t band = index / patches->across;
    const size_t in_batch = band / patches->down;
    const struct integer_patches_side y = side_of(&image->y, patches->height, band % patches->down);
    const struct integer_patches_side x =
        side_of(&image->x, patches->width, index % patches->across);
    return (struct patch){
        .image = in_batch,
        .first_pixel =
            (in_batch * image->y.output + y.first_output) * image->x.output + x.first_output,
        .height = y.outputs,
        .width = x.outputs,
        .top = y.start,
        .left = x.start,
        .rows = x.inputs ? y.inputs : 0,
        .columns = x.inputs,
        .input_pixel = y.first_input * image->x.input + x.first_input,
        .staged_at = y.padding * patches->row_step + x.padding * patches->channels,
        .padded = y.padded || x.padded,
    };
}

void patch_pad(const struct patches *patches, const struct patch *patch, const struct patch *last,
               uint8_t padding, void *staged)
{
    const bool alike = last->padded && last->staged_at == patch->staged_at &&
                       last->rows == patch->rows && last->columns == patch->columns;
    if (patch->padded && !alike)
        memset(staged, padding, patches->staged_size * patches->element_size);
}

/* Repeats each pixel's channels in place, backwards so that none is overwritten unread. */
static void repeat_channels(const struct staging *staging, const struct centre_job *job)
{
    uint8_t sources[MOST_PANEL_COLUMNS];
    for (size_t i = 0; i < staging->count; i++)
        sources[i] = (uint8_t)((staging->first % staging->repeats + i) / staging->repeats);
    for (size_t pixel = 0; pixel < job->rows; pixel++) {
        int16_t *channels = (int16_t *)job->output + pixel * job->output_step;
        for (size_t i = staging->count; i-- > 0;)
            channels[i] = channels[sources[i]];
    }
}

void patch_stage(const struct patches *patches, const struct patch *patch,
                 const struct staging *staging, const void *image, void *staged)
{
    const size_t channels = patches->image.channels;
    const size_t input_row = patches->image.x.input * channels;
    const size_t first = staging->first / staging->repeats;
    const size_t count = (staging->first + staging->count - 1) / staging->repeats + 1 - first;
    const char *input =
        (const char *)image + (patch->input_pixel * channels + first) * staging->element_size;
    char *output = (char *)staged + patch->staged_at * patches->element_size;
    if (count == channels && count == patches->channels && staging->repeats == 1) {
        staging->centre(&(struct centre_job){input, output, patch->rows, patch->columns * count,
                                             input_row, patches->row_step, staging->zero_point});
        return;
    }
    struct centre_job job = {.rows = patch->columns,
                             .count = count,
                             .input_step = channels,
                             .output_step = patches->channels,
                             .zero_point = staging->zero_point};
    for (size_t row = 0; row < patch->rows; row++) {
        job.input = input + row * input_row * staging->element_size;
        job.output = output + row * patches->row_step * patches->element_size;
        staging->centre(&job);
        if (staging->repeats > 1)
            repeat_channels(staging, &job);
    }
}
