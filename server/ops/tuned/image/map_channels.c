/* MapChannels. A pixel's output is cut into pieces: long runs, which are copied, and single vectors
 * whose lanes are picked from the inputs. Each piece takes its turn on a block of pixels. */
#include "ops/movement/map_channels.h"

#include <assert.h>

#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"

enum { MOST_LANES = 16, BLOCK_BYTES = 16 << 10, LEAST_BLOCK_PIXELS = 32 };

/* One load from each pixel of an input. */
struct pick {
    int input;
    size_t first, step;
    int8_t lanes[MOST_LANES]; /* as in a channel_source */
};

struct piece {
    size_t first, count; /* of the output's channels */
    bool is_run;
    const struct pick *picks;
    size_t pick_count;
};

struct mapping {
    const struct kernels *kernels;
    struct channel_map map;
    struct piece *pieces;
    size_t piece_count, block_pixels, tiles;
};

struct mapping_call {
    const struct mapping *mapping;
    const struct node *node;
};

static void run_piece(const struct mapping_call *call, const struct piece *piece, size_t pixel,
                      struct channels_job job)
{
    struct channel_source sources[MOST_LANES];
    for (size_t i = 0; i < piece->pick_count; i++) {
        const struct pick *pick = &piece->picks[i];
        const char *input = call->node->in[pick->input]->data;
        sources[i] =
            (struct channel_source){input + (pixel * pick->step + pick->first) * job.element_size,
                                    pick->step, piece->is_run ? NULL : pick->lanes};
    }
    job.sources = sources;
    job.source_count = piece->pick_count;
    job.count = piece->count;
    job.output = (char *)job.output + (pixel * job.output_step + piece->first) * job.element_size;
    job.scale = job.scale ? job.scale + piece->first : NULL;
    job.epilogue = epilogue_at(job.epilogue, piece->first, 0);
    call->mapping->kernels->channels(&job);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct mapping_call *call = context;
    const struct mapping *mapping = call->mapping;
    const struct channel_map *map = &mapping->map;
    const struct range pixels = range_part(map->pixels, mapping->tiles, tile);
    struct channels_job job = {
        .element_size = dtype_size(call->node->out[0]->type),
        .output = call->node->out[0]->data,
        .output_step = map->channels,
        .scale = map->scale ? input_floats(call->node, map->scale) : NULL,
        .epilogue = epilogue_of(call->node),
    };
    for (size_t pixel = pixels.first; pixel < pixels.end; pixel += job.pixels) {
        job.pixels = MIN(pixels.end - pixel, mapping->block_pixels);
        for (size_t i = 0; i < mapping->piece_count; i++)
            run_piece(call, &mapping->pieces[i], pixel, job);
    }
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct mapping_call call = {state, &d->node};
    team_run(d->team, call.mapping->tiles, run_tile, &call);
    return true;
}

/* Reads the runs of a map in the order of the output's channels. */
struct run_cursor {
    const struct channel_map *map;
    size_t index, start; /* of the current run, and its first channel in the output */
};

/* What is left of a run from one of the output's channels on. */
static struct channel_run run_from(struct run_cursor *cursor, size_t channel)
{
    while (channel < cursor->start)
        cursor->start -= channel_map_run(cursor->map, --cursor->index).count;
    struct channel_run run = channel_map_run(cursor->map, cursor->index);
    while (channel >= cursor->start + run.count) {
        cursor->start += run.count;
        run = channel_map_run(cursor->map, ++cursor->index);
    }
    const int64_t skipped = (int64_t)(channel - cursor->start);
    return (struct channel_run){run.input, run.first + skipped, run.count - skipped};
}

static struct pick pick_of(const struct node *n, const struct channel_map *map,
                           struct channel_run run)
{
    return (struct pick){(int)run.input, run.first, channel_map_width(map, n->in[run.input])};
}

/* Covers one vector of the output with loads, each from the lowest channel that is still wanted. */
static size_t plan_picks(const struct node *n, struct run_cursor *cursor, size_t first,
                         size_t lanes, struct pick *picks)
{
    struct channel_run wanted[MOST_LANES];
    for (size_t lane = 0; lane < lanes; lane++)
        wanted[lane] = run_from(cursor, first + lane);
    for (size_t count = 0;; count++) {
        const struct channel_run *lowest = NULL;
        for (const struct channel_run *run = wanted; run < wanted + lanes; run++)
            if (run->count > 0 && (!lowest || run->first < lowest->first))
                lowest = run;
        if (!lowest)
            return count;
        struct pick *pick = &picks[count];
        *pick = pick_of(n, cursor->map, *lowest);
        pick->first = MIN(pick->first, pick->step - lanes);
        for (size_t lane = 0; lane < lanes; lane++) {
            struct channel_run *run = &wanted[lane];
            const size_t from = run->first - pick->first;
            const bool covered = run->count > 0 && run->input == pick->input && from < lanes;
            pick->lanes[lane] = (int8_t)(covered ? (int)from : -1);
            run->count = covered ? 0 : run->count;
        }
    }
}

/* Pieces start at multiples of a vector, so that stores are aligned if pixels are. Only the last
 * may overlap the one before it. */
static bool plan_pieces(struct mapping *mapping, const struct node *n, struct arena *arena)
{
    const size_t lanes = mapping->kernels->panel_width / 2;
    const size_t channels = mapping->map.channels;
    assert(lanes > 0 && lanes <= MOST_LANES);
    struct run_cursor cursor = {&mapping->map};
    for (size_t done = 0; done < channels;) {
        const size_t first = MIN(done, channels - lanes);
        const struct channel_run run = run_from(&cursor, first);
        const size_t count = run.count;
        struct pick picks[MOST_LANES] = {pick_of(n, &mapping->map, run)};
        struct piece piece = {first, lanes, .is_run = count >= lanes, .pick_count = 1};
        if (piece.is_run)
            piece.count = first + count == channels ? count : count - count % lanes;
        else
            piece.pick_count = plan_picks(n, &cursor, first, lanes, picks);
        piece.picks = arena_copy(arena, picks, piece.pick_count * sizeof *picks);
        mapping->pieces = arena_grow(arena, mapping->pieces, mapping->piece_count, sizeof piece);
        if (!piece.picks || !mapping->pieces)
            return false;
        mapping->pieces[mapping->piece_count++] = piece;
        done = first + piece.count;
    }
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct mapping mapping = {kernels, channel_map_read(n)};
    if (!plan_pieces(&mapping, n, preparation->arena))
        return fail_memory(err);
    const size_t pixel_bytes = tensor_bytes(n->out[0]) / mapping.map.pixels;
    mapping.block_pixels = MAX(BLOCK_BYTES / pixel_bytes, LEAST_BLOCK_PIXELS);
    mapping.tiles = tiles_for((double)tensor_count(n->out[0]) * ELEMENT_WORK, preparation->threads,
                              mapping.map.pixels);
    workload->kernel = "map_channels";
    return set_run(preparation, workload, run, &mapping, sizeof mapping, err);
}

static const char *declines(const struct node *n)
{
    const struct channel_map map = channel_map_read(n);
    if (dtype_size(n->out[0]->type) > sizeof(float))
        return "the tuned kernel takes elements of up to four bytes";
    int64_t narrowest = map.channels;
    for (size_t i = 0; i < map.run_count; i++)
        narrowest = MIN(narrowest, channel_map_width(&map, n->in[channel_map_run(&map, i).input]));
    if (narrowest < MAP_LEAST_CHANNELS)
        return "a tensor has too few channels to fill a vector";
    return map.scale ? unless_fp32(n, 0) : NULL;
}

const struct family family_map_channels = {declines, prepare, OPS(&op_map_channels)};
