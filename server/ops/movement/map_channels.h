/* MapChannels makes each pixel from runs of channels of the same pixel in its inputs, and may then
 * scale each channel and apply an epilogue without a residual. It does in one pass what Concat,
 * Split, channel shuffles and batch norms would do in several.
 *
 * Every tensor counts as a matrix with a row for each pixel, whatever its shape. */
#pragma once

#include "ops/op.h"

/* The tuned kernel needs this many channels in every tensor. */
enum { MAP_LEAST_CHANNELS = 16 };

struct channel_run {
    int64_t input, first, count;
};

struct channel_map {
    int64_t pixels, channels; /* of the output */
    size_t run_count;
    const int64_t *runs; /* three numbers each; read them with channel_map_run */
    int scale;           /* if not 0, the input that has a factor for each channel */
};

struct channel_map channel_map_read(const struct node *n);

static inline struct channel_run channel_map_run(const struct channel_map *map, size_t index)
{
    const int64_t *run = map->runs + 3 * index;
    return (struct channel_run){run[0], run[1], run[2]};
}

static inline int64_t channel_map_width(const struct channel_map *map, const struct tensor *input)
{
    return tensor_count(input) / map->pixels;
}
