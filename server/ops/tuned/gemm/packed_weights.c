#include "ops/tuned/gemm/packed_weights.h"

#include <string.h>

#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/isa/isa.h"
#include "ops/tuned/tiling.h"

const char *unless_fp32_with_weights(const struct node *n)
{
    bool narrow = dtype_in(n->in[WEIGHTS_INPUT]->type, TYPES_HALF);
    return unless_fp32(n, narrow ? INPUT_BIT(WEIGHTS_INPUT) : 0);
}

struct weight_packer {
    const struct kernels *kernels; /* only to go faster: the result does not depend on them */
    struct weights_layout layout;
    enum dtype type;
    size_t width;
    const char *source;
    char *packed;
    size_t tiles;
    size_t band; /* how much of the depth all panels get before any gets more; even, or all of it */
};

/* Fills a range of a panel's depth from `columns` source columns, each [depth][taps]. */
static inline void interleave(const struct weight_packer *packer, const char *source,
                              size_t columns, struct range depths, char *panel, size_t size)
{
    const size_t taps = packer->layout.taps;
    const size_t depth = packer->layout.depth;
    const size_t width = packer->width;
    for (size_t k = depths.first; k < depths.end; k++)
        for (size_t tap = 0; tap < taps; tap++)
            for (size_t column = 0; column < columns; column++)
                memcpy(panel + ((tap * depth + k) * width + column) * size,
                       source + ((column * depth + k) * taps + tap) * size, size);
}

/* Packs a range of one panel's depth, for every tap. */
static void pack_depths(const struct weight_packer *packer, size_t index, struct range depths)
{
    const struct weights_layout *layout = &packer->layout;
    const size_t size = dtype_size(packer->type);
    const size_t width = packer->width;
    const size_t rows = layout->taps * layout->depth;
    const size_t panels = divide_up(layout->columns, width);
    const size_t first = index % panels * width;
    const size_t columns = MIN(width, layout->columns - first);
    const size_t count = depths.end - depths.first;
    const char *matrix = packer->source + index / panels * rows * layout->columns * size;
    char *panel = packer->packed + index * rows * width * size;

    for (size_t tap = 0; columns < width && tap < layout->taps; tap++)
        memset(panel + (tap * layout->depth + depths.first) * width * size, 0,
               count * width * size);
    if (layout->columns_last) {
        for (size_t k = depths.first; k < depths.end; k++)
            memcpy(panel + k * width * size, matrix + (k * layout->columns + first) * size,
                   columns * size);
        return;
    }
    const char *source = matrix + first * rows * size;
    if (size == sizeof(uint16_t))
        interleave(packer, source, columns, depths, panel, sizeof(uint16_t));
    else if (layout->taps > 1)
        interleave(packer, source, columns, depths, panel, sizeof(float));
    else
        packer->kernels->transpose(&(struct transpose_job){source + depths.first * size,
                                                           panel + depths.first * width * size,
                                                           columns, count, rows, width});
}

static void pack_panel(const struct weight_packer *packer, size_t index, struct range band)
{
    const size_t elements = packer->layout.taps * packer->width; /* at each depth */
    const size_t most = divide_up(POLL_ELEMENTS, elements);
    for (size_t first = band.first; first < band.end; first += most) {
        const size_t end = MIN(band.end, first + most);
        pack_depths(packer, index, (struct range){first, end});
        checkpoint_poll((int64_t)((end - first) * elements));
    }
}

static void pack_panel_in_pairs(const struct weight_packer *packer, size_t index, struct range band)
{
    const struct weights_layout *layout = &packer->layout;
    const size_t panels = divide_up(layout->columns, packer->width);
    const size_t first = index % panels * packer->width;
    const size_t rows = layout->taps * layout->depth;
    struct matrix matrix = {
        .type = packer->type,
        .depth = band.end - band.first,
        .columns = MIN(packer->width, layout->columns - first),
        .depth_step = layout->columns_last ? layout->columns : layout->taps,
        .column_step = layout->columns_last ? 1 : rows,
    };
    const size_t start = index / panels * rows * layout->columns + first * matrix.column_step +
                         band.first * matrix.depth_step;
    float *packed = (float *)(void *)packer->packed + band.first / 2 * packer->width;
    const size_t tap_size = packed_depth(layout) * packer->width;
    for (size_t tap = 0; tap < layout->taps; tap++) {
        matrix.data = packer->source + (start + tap) * dtype_size(packer->type);
        pack_pairs(packer->kernels, &matrix, packed + (index * layout->taps + tap) * tap_size);
    }
}

static void pack_panel_by_taps(const struct weight_packer *packer, size_t index, struct range band)
{
    const struct weights_layout *layout = &packer->layout;
    const size_t size = dtype_size(packer->type);
    const size_t terms = layout->paired ? 2 : 1;
    const size_t panels = divide_up(layout->columns, packer->width);
    const size_t first = index % panels * packer->width;
    const size_t channels = layout->columns / layout->column_taps;
    const size_t bytes = packed_depth(layout) * packer->width * terms * size;
    const char *matrix = packer->source + index / panels * layout->depth * layout->columns * size;
    char *panel = polled_fill(packer->packed + index * bytes, 0, band.first == 0 ? bytes : 0);
    for (size_t i = 0; i < MIN(packer->width, layout->columns - first); i++) {
        const size_t column = (first + i) % channels * layout->column_taps + (first + i) / channels;
        FOR_EACH_POLLED (row, (int64_t)(band.end - band.first)) {
            const size_t k = band.first + (size_t)row;
            const char *from = matrix + (k * layout->columns + column) * size;
            char *to = panel + ((k / terms * packer->width + i) * terms + k % terms) * size;
            if (size == sizeof(float))
                memcpy(to, from, sizeof(float));
            else
                memcpy(to, from, sizeof(uint16_t));
        }
    }
}

static void pack_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct weight_packer *packer = context;
    size_t panels = packer->layout.matrices * divide_up(packer->layout.columns, packer->width);
    struct range range = range_part(panels, packer->tiles, tile);
    for (size_t first = 0; first < packer->layout.depth; first += packer->band) {
        const struct range band = {first, MIN(first + packer->band, packer->layout.depth)};
        for (size_t index = range.first; index < range.end; index++) {
            if (packer->layout.column_taps)
                pack_panel_by_taps(packer, index, band);
            else if (packer->layout.paired)
                pack_panel_in_pairs(packer, index, band);
            else
                pack_panel(packer, index, band);
        }
    }
}

enum {
    KEY_MATRICES,
    KEY_COLUMNS,
    KEY_TAPS,
    KEY_DEPTH,
    KEY_COLUMNS_LAST, /* if not 0, one more than the column taps */
    KEY_WIDTH,
    KEY_TYPE,
    KEY_SUMMARY_AT,
    KEY_PAIRED,
};

static void pack_constant(const struct packing *packing, const struct tensor *source, void *packed)
{
    const int64_t *key = packing->geometry;
    const struct weight_packer packer = {
        .kernels = isa_best(),
        .layout = {key[KEY_MATRICES], key[KEY_COLUMNS], key[KEY_TAPS], key[KEY_DEPTH],
                   key[KEY_COLUMNS_LAST], .paired = key[KEY_PAIRED],
                   .column_taps = MAX(key[KEY_COLUMNS_LAST] - 1, 0)},
        .width = key[KEY_WIDTH],
        .type = source->type,
        .source = source->data,
        .packed = packed,
        .tiles = 1,
        .band = key[KEY_COLUMNS_LAST] ? packing_band(dtype_bytes(source->type, key[KEY_COLUMNS]))
                                      : (size_t)key[KEY_DEPTH],
    };
    pack_tile(&packer, 0, NULL);
    if (key[KEY_SUMMARY_AT])
        summarise_weights(source, packer.layout.depth, packer.layout.taps,
                          (void *)(packer.packed + key[KEY_SUMMARY_AT]));
}

bool weights_prepare(struct weights *weights, const struct kernels *kernels,
                     struct weights_layout layout, struct preparation *preparation,
                     const struct node *n, struct workload *workload, struct error *err)
{
    return weights_prepare_from(WEIGHTS_INPUT, weights, kernels, layout, preparation, n, workload,
                                err);
}

bool weights_prepare_from(int input, struct weights *weights, const struct kernels *kernels,
                          struct weights_layout layout, struct preparation *preparation,
                          const struct node *n, struct workload *workload, struct error *err)
{
    const struct tensor *source = n->in[input];
    *weights = (struct weights){
        .kernels = kernels,
        .layout = layout,
        .input = input,
        .type = source->type,
        .panels = divide_up(layout.columns, kernels->panel_width),
        .panel_size = layout.taps * packed_depth(&layout) * kernels->panel_width,
    };
    const size_t panels = layout.matrices * weights->panels;
    const size_t bytes = panels * weights_panel_bytes(weights);
    if (!tensor_is_constant(source)) {
        double work = (double)tensor_count(source) * ELEMENT_WORK;
        weights->tiles = tiles_for(work, preparation->threads, panels);
        weights->scratch_at = reserve_scratch(workload, bytes);
        return true;
    }
    const size_t summary_at = layout.has_summary ? round_up(bytes, CACHE_LINE) : 0;
    const struct packing packing = {
        .format = "panels",
        .geometry = {[KEY_MATRICES] = (int64_t)layout.matrices,
                     [KEY_COLUMNS] = (int64_t)layout.columns,
                     [KEY_TAPS] = (int64_t)layout.taps,
                     [KEY_DEPTH] = (int64_t)layout.depth,
                     [KEY_COLUMNS_LAST] = (int64_t)(layout.columns_last + layout.column_taps),
                     [KEY_WIDTH] = (int64_t)kernels->panel_width,
                     [KEY_TYPE] = source->type,
                     [KEY_SUMMARY_AT] = (int64_t)summary_at,
                     [KEY_PAIRED] = layout.paired},
        .bytes = summary_at ? summary_at + summary_bytes(layout.depth, layout.taps) : bytes,
        .pack = pack_constant,
    };
    weights->packed = preparation->pack(preparation, source, &packing, err);
    if (weights->packed && summary_at)
        weights->summary = (const void *)((const char *)weights->packed + summary_at);
    workload->absorbed_inputs |= INPUT_BIT(input);
    return weights->packed != NULL;
}

const void *weights_get(const struct weights *weights, const struct descriptor *d)
{
    if (weights->packed)
        return weights->packed;
    const struct weight_packer packer = {
        .kernels = weights->kernels,
        .layout = weights->layout,
        .width = weights->kernels->panel_width,
        .type = weights->type,
        .source = d->node.in[weights->input]->data,
        .packed = (char *)d->scratch + weights->scratch_at,
        .tiles = weights->tiles,
        .band = weights->layout.depth,
    };
    team_run(d->team, packer.tiles, pack_tile, &packer);
    return packer.packed;
}

void weights_widen(const struct weights *weights, const void *panels, size_t count, float *wide)
{
    const struct kernels *kernels = weights->kernels;
    convert_kernel *widen = weights->type == DT_F16 ? kernels->widen_f16 : kernels->widen_bf16;
    const size_t total = count * weights->panel_size;
    for (size_t at = 0; at < total; at += POLL_ELEMENTS) {
        const size_t some = MIN(total - at, (size_t)POLL_ELEMENTS);
        widen(&(struct convert_job){(const uint16_t *)panels + at, wide + at, some});
        poll_products(some * ELEMENT_WORK);
    }
}
