#include "ops/tuned/integer/windows.h"

#include "ops/tuned/integer/short_copy.h"

/* A strided copy: the same run of bytes from each of `count` neighbouring windows. */
struct runs {
    const uint8_t *from;
    uint8_t *to;
    size_t count, length;
    size_t from_step, to_step;
};

static inline void copy_runs_by(struct runs runs, size_t piece)
{
    for (size_t i = 0; i < runs.count; i++)
        short_copy(runs.to + i * runs.to_step, runs.from + i * runs.from_step, runs.length, piece);
}

static inline void copy_runs(struct runs runs)
{
    if (runs.length > 32)
        copy_runs_by(runs, runs.length);
    else if (runs.length >= 16)
        copy_runs_by(runs, 16);
    else if (runs.length >= 8)
        copy_runs_by(runs, 8);
    else if (runs.length >= 4)
        copy_runs_by(runs, 4);
    else if (runs.length >= 2)
        copy_runs_by(runs, 2);
    else
        copy_runs_by(runs, 1);
}

/* Copies some taps that adjoin in a line of the input, for each of `count` windows. In the first
 * of those they start at `left`. Taps that fall on padding are left as they are. */
static void gather_taps(const struct windows *windows, const uint8_t *line, int64_t left,
                        int64_t taps, size_t count, uint8_t *row)
{
    const struct window_axis x = windows->image->x;
    const size_t pixel_step = windows->image->channels;
    for (size_t done = 0; done < count && left < x.input;) {
        const int64_t first = MAX(left, 0);
        const int64_t inside = MIN(left + taps, x.input) - first;
        const size_t alike =
            inside == taps ? MIN(count - done, (size_t)((x.input - taps - left) / x.stride + 1))
                           : 1;
        if (inside > 0)
            copy_runs((struct runs){
                line + first * pixel_step,
                row + done * windows->depth + (first - left) * windows->channels, alike,
                inside * windows->channels, x.stride * pixel_step, windows->depth});
        done += alike;
        left += (int64_t)alike * x.stride;
    }
}

/* For `count` pixels in one line of the output. `input` is at the group's first channel. */
static void gather_line(const struct windows *windows, const uint8_t *input, size_t pixel,
                        size_t count, uint8_t *row)
{
    const struct image *image = windows->image;
    const int64_t top = (int64_t)pixel / image->x.output * image->y.stride - image->y.pad_before;
    const int64_t left = (int64_t)pixel % image->x.output * image->x.stride - image->x.pad_before;
    const bool adjoin = image->x.dilation == 1 && windows->channels == image->channels;
    const int64_t taps = adjoin ? image->x.kernel : 1;
    for (int64_t ky = 0; ky < image->y.kernel; ky++) {
        const int64_t y = top + ky * image->y.dilation;
        for (int64_t kx = 0; y >= 0 && y < image->y.input && kx < image->x.kernel; kx += taps)
            gather_taps(windows, input + y * image->x.input * image->channels,
                        left + kx * image->x.dilation, taps, count,
                        row + (ky * image->x.kernel + kx) * windows->channels);
    }
}

static void gather(const struct windows *windows, const uint8_t *input, struct range pixels,
                   uint8_t *rows)
{
    for (size_t pixel = pixels.first; pixel < pixels.end;) {
        const size_t end = MIN(pixels.end, round_up(pixel + 1, windows->image->x.output));
        gather_line(windows, input, pixel, end - pixel,
                    rows + (pixel - pixels.first) * windows->depth);
        pixel = end;
    }
}

/* Fills each row as if its window lay wholly in the padding. */
static void blank_rows(const struct windows *windows, size_t count, uint8_t *rows)
{
    const size_t depth = windows->depth;
    const size_t terms = windows->image->y.kernel * windows->image->x.kernel * windows->channels;
    memset(rows, windows->padding, count * depth);
    if (terms == depth || windows->filling == windows->padding)
        return;
    uint8_t last_quad[4];
    for (size_t i = 0; i < sizeof last_quad; i++)
        last_quad[i] = depth - sizeof last_quad + i < terms ? windows->padding : windows->filling;
    for (size_t row = 1; row <= count; row++)
        memcpy(rows + row * depth - sizeof last_quad, last_quad, sizeof last_quad);
}

static void gather_transposed(const struct windows *windows, const uint8_t *input,
                              struct range pixels, uint8_t *row)
{
    const struct image *image = windows->image;
    for (int64_t pixel = (int64_t)pixels.first; pixel < (int64_t)pixels.end;
         pixel++, row += windows->depth) {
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
    if (windows_are_rows(image, windows->channels, windows->depth))
        return input + pixels.first * image->channels;
    if (windows->transposed || axis_is_padded(&image->y) || axis_is_padded(&image->x) ||
        windows->depth > image->y.kernel * image->x.kernel * windows->channels)
        blank_rows(windows, pixels.end - pixels.first, room);
    (windows->transposed ? gather_transposed : gather)(windows, input + group * windows->channels,
                                                       pixels, room);
    return room;
}
