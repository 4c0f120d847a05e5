#include "ops/tuned/integer/windows.h"

#include <string.h>

/* For a window anywhere. `input` is at the group's first channel. */
static void gather_taps(const struct windows *windows, const uint8_t *input, int64_t top,
                        int64_t left, uint8_t *row)
{
    const struct image *image = windows->image;
    for (int64_t ky = 0; ky < image->y.kernel; ky++)
        for (int64_t kx = 0; kx < image->x.kernel; kx++, row += windows->channels) {
            const int64_t y = top + ky * image->y.dilation;
            const int64_t x = left + kx * image->x.dilation;
            if (y >= 0 && y < image->y.input && x >= 0 && x < image->x.input)
                memcpy(row, input + (y * image->x.input + x) * image->channels, windows->channels);
            else
                memset(row, windows->padding, windows->channels);
        }
}

/* Windows that touch no padding, and each of whose rows is one run of the input. */
struct runs {
    size_t count, length, step;
    int64_t last_top, last_left; /* at which they may start */
    int64_t last_start;          /* from which a short one may be copied with its slack */
};

static struct runs runs_of(const struct windows *windows)
{
    const struct image *image = windows->image;
    const bool adjoin =
        image->x.kernel == 1 || (image->x.dilation == 1 && windows->channels == image->channels);
    struct runs runs = {
        .count = image->y.kernel,
        .length = image->x.kernel * windows->channels,
        .step = image->y.dilation * image->x.input * image->channels,
        .last_top = image->y.input - 1 - (image->y.kernel - 1) * image->y.dilation,
        .last_left = adjoin ? image->x.input - image->x.kernel : -1,
        .last_start = -1,
    };
    if (runs.length <= WINDOWS_SLACK && runs.last_top >= 0)
        runs.last_start =
            (int64_t)image_size(image) - (int64_t)((runs.count - 1) * runs.step) - WINDOWS_SLACK;
    return runs;
}

static inline void gather_runs(const struct runs *runs, const uint8_t *from, size_t copied,
                               uint8_t *row)
{
    for (size_t run = 0; run < runs->count; run++)
        memcpy(row + run * runs->length, from + run * runs->step, copied);
}

static void gather(struct windows windows, const uint8_t *input, size_t channel,
                   struct range pixels, uint8_t *row)
{
    const struct image image = *windows.image; /* which stores cannot alias */
    const struct runs runs = runs_of(&windows);
    int64_t x = (int64_t)pixels.first % image.x.output;
    int64_t top = (int64_t)pixels.first / image.x.output * image.y.stride - image.y.pad_before;
    for (size_t pixel = pixels.first; pixel < pixels.end; pixel++, row += windows.depth) {
        const int64_t left = x * image.x.stride - image.x.pad_before;
        if (top < 0 || top > runs.last_top || left < 0 || left > runs.last_left) {
            gather_taps(&windows, input + channel, top, left, row);
        } else {
            const size_t start = (top * image.x.input + left) * image.channels + channel;
            if ((int64_t)start <= runs.last_start)
                gather_runs(&runs, input + start, WINDOWS_SLACK, row);
            else
                gather_runs(&runs, input + start, runs.length, row);
        }
        memset(row + runs.count * runs.length, windows.filling, sizeof(uint32_t));
        if (++x == image.x.output) {
            x = 0;
            top += image.y.stride;
        }
    }
}

static void gather_transposed(const struct windows *windows, const uint8_t *input,
                              struct range pixels, uint8_t *row)
{
    const struct image *image = windows->image;
    const size_t terms = image->y.kernel * image->x.kernel * windows->channels;
    for (int64_t pixel = (int64_t)pixels.first; pixel < (int64_t)pixels.end;
         pixel++, row += windows->depth) {
        memset(row, windows->padding, terms);
        memset(row + terms, windows->filling, windows->depth - terms);
        for (int64_t ky = 0; ky < image->y.kernel; ky++) {
            const int64_t y = axis_transposed_source(&image->y, pixel / image->x.output, ky);
            for (int64_t kx = 0; y >= 0 && kx < image->x.kernel; kx++) {
                const int64_t x = axis_transposed_source(&image->x, pixel % image->x.output, kx);
                if (x >= 0)
                    memcpy(row + (ky * image->x.kernel + kx) * windows->channels,
                           input + (y * image->x.input + x) * image->channels, windows->channels);
            }
        }
    }
}

const uint8_t *windows_as_rows(const struct windows *windows, const uint8_t *input, size_t group,
                               struct range pixels, uint8_t *room)
{
    const struct image *image = windows->image;
    if (axis_is_pointwise(&image->y) && axis_is_pointwise(&image->x) &&
        windows->channels == image->channels && windows->depth == image->channels)
        return input + pixels.first * image->channels;
    if (windows->transposed)
        gather_transposed(windows, input + group * windows->channels, pixels, room);
    else
        gather(*windows, input, group * windows->channels, pixels, room);
    return room;
}
