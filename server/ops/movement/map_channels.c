#include "ops/movement/map_channels.h"

#include <assert.h>

#include "ops/movement/copy.h"
#include "ops/polled.h"

struct channel_map channel_map_read(const struct node *n)
{
    const struct attr *runs = attr_find(n, "runs");
    struct channel_map map = {
        .run_count = runs->count / 3, .runs = runs->ints, .scale = (int)attr_int(n, "scale", 0)};
    for (size_t i = 0; i < map.run_count; i++)
        map.channels += channel_map_run(&map, i).count;
    assert(map.channels > 0);
    map.pixels = tensor_count(n->out[0]) / map.channels;
    return map;
}

static bool map_infer(struct node *n, struct error *err)
{
    const struct attr *shape = attr_find(n, "shape");
    return shape_make(&n->out[0]->shape, shape->ints, shape->count, err);
}

/* Each step is rounded to fp32, as the Mul and the Add that it replaces would. */
static void rescale(const struct node *n, const struct channel_map *map)
{
    FOR_EACH_POLLED (i, tensor_count(n->out[0])) {
        const double factor = tensor_get(n->in[map->scale], i % map->channels);
        const float product = (float)(tensor_get(n->out[0], i) * factor);
        double value = product;
        if (n->epilogue.bias)
            value += tensor_get(n->in[n->epilogue.bias], i % map->channels);
        if (n->epilogue.clamps && !isnan(value))
            value = MIN(MAX(value, n->epilogue.low), n->epilogue.high);
        tensor_set(n->out[0], i, value);
    }
}

static bool map_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct node *n = &d->node;
    const struct channel_map map = channel_map_read(n);
    struct view to = {n->out[0], 0, {map.channels, 1}};
    for (size_t i = 0; i < map.run_count; i++) {
        const struct channel_run run = channel_map_run(&map, i);
        const struct tensor *input = n->in[run.input];
        view_copy(to, (struct view){input, run.first, {channel_map_width(&map, input), 1}},
                  &(struct shape){2, {map.pixels, run.count}});
        to.offset += run.count;
    }
    if (map.scale)
        rescale(n, &map);
    return true;
}

const struct op op_map_channels = {
    .name = "MapChannels",
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .flags = OP_INTERNAL,
    .types = TYPES_ALL,
    .attrs = ATTRS({"runs", ATTR_INTS, true}, {"shape", ATTR_INTS, true}, {"scale", ATTR_INT}),
    .infer = map_infer,
    .reference = map_reference,
};
