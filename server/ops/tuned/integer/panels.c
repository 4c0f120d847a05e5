#include "ops/tuned/integer/panels.h"

#include <string.h>

#include "ops/tuned/tiling.h"

enum { WEIGHTS = 1 };

static size_t packed_bytes(const struct panel_layout *layout)
{
    return layout->matrices * layout_panels(layout) * layout_panel_size(layout);
}

/* The source's weights for one tap of one column. The others of its channels are zeros. */
struct tap_weights {
    size_t start, step;
    struct range channels;
};

static struct tap_weights phase_weights(const struct panel_layout *layout, size_t column,
                                        size_t tap)
{
    const struct phases p = layout->phases;
    const size_t outputs = layout->columns / p.row_stride / p.column_stride;
    const size_t phase = column / outputs;
    const size_t across = divide_up(p.columns, p.column_stride);
    const size_t reversed = layout->taps - 1 - tap;
    const size_t y = phase / p.column_stride + reversed / across * p.row_stride;
    const size_t x = phase % p.column_stride + reversed % across * p.column_stride;
    return (struct tap_weights){(column % outputs * p.rows + y) * p.columns + x,
                                outputs * p.rows * p.columns,
                                {0, y < p.rows && x < p.columns ? layout->channels : 0}};
}

static struct tap_weights tap_weights(const struct panel_layout *layout, size_t column, size_t tap)
{
    if (layout->phases.rows)
        return phase_weights(layout, column, tap);
    if (layout->columns_last)
        return (struct tap_weights){
            column * layout->taps + tap, layout->columns * layout->taps, {0, layout->channels}};
    const size_t merged = MAX(layout->merged, 1);
    const size_t channels = layout->channels / merged;
    const size_t first = column / (layout->columns / merged) * channels;
    return (struct tap_weights){
        column * channels * layout->taps + tap, layout->taps, {first, first + channels}};
}

/* Fills a panel with some columns of the matrix at `source`, for a band of its channels. */
static void pack_panel(struct panel_layout layout, const struct tensor *weights,
                       const uint8_t *source, struct range columns, struct range band,
                       uint8_t *panel)
{
    const size_t count = columns.end - columns.first;
    const size_t run_taps = layout.taps / layout.runs;
    const size_t group = layout_has_quads(&layout) ? 4 : 2;
    const uint8_t flip = (uint8_t)layout_shift(&layout, weights->type);
    const uint8_t zero = (weights->type == DT_U8 ? 128 : 0) ^ flip;
    size_t first_term = 0;
    for (size_t tap = 0; tap < layout.taps; tap++, first_term += layout.channels) {
        if (tap % run_taps == 0)
            first_term = round_up(first_term, group);
        struct tap_weights from[MOST_PANEL_COLUMNS];
        for (size_t i = 0; i < count; i++)
            from[i] = tap_weights(&layout, columns.first + i, layout_tap(&layout, tap));
        for (size_t channel = band.first; channel < band.end; channel++) {
            const size_t term = first_term + channel;
            const size_t within = term & (group - 1);
            uint8_t *to = panel + (term - within) * layout.width + within;
            for (size_t i = 0; i < count; i++) {
                const struct range own = from[i].channels;
                to[group * i] =
                    channel >= own.first && channel < own.end
                        ? source[from[i].start + (channel - own.first) * from[i].step] ^ flip
                        : zero;
            }
        }
        checkpoint_poll((int64_t)((band.end - band.first) * count));
    }
}

static void total_columns(const struct panel_layout *layout, uint8_t *panel)
{
    const size_t depth = layout_depth(layout);
    const uint32_t flip = layout->form == PANEL_UNSIGNED_QUADS ? 0 : 0x80808080;
    for (size_t column = 0; column < layout->width; column++) {
        int32_t total = flip ? -128 * (int32_t)depth : 0;
        for (size_t term = 0; term < depth; term += 4) {
            uint32_t quad;
            memcpy(&quad, panel + term * layout->width + 4 * column, sizeof quad);
            quad ^= flip;
            quad = (quad & 0xFF00FF) + (quad >> 8 & 0xFF00FF);
            total += (int32_t)((quad & 0xFFFF) + (quad >> 16));
        }
        memcpy(panel + depth * layout->width + 4 * column, &total, sizeof total);
    }
}

/* The first band clears each panel, and the last adds its totals. */
static void pack_band(const struct panel_layout *layout, const struct tensor *source,
                      const uint8_t *matrix, struct range band, uint8_t *panel)
{
    for (size_t first = 0; first < layout->columns; first += layout->width) {
        if (band.first == 0)
            memset(panel, 0, layout_panel_size(layout));
        const struct range columns = {first, MIN(first + layout->width, layout->columns)};
        pack_panel(*layout, source, matrix, columns, band, panel);
        if (band.end == layout->channels && layout_has_quads(layout))
            total_columns(layout, panel);
        panel += layout_panel_size(layout);
    }
}

static void pack_all(const struct panel_layout *layout, const struct tensor *source,
                     uint8_t *packed)
{
    const size_t terms = layout->channels * layout->taps / MAX(layout->merged, 1);
    if (layout->fold > 1) {
        memset(packed, 0, packed_bytes(layout));
        const size_t columns = layout->columns / layout->fold;
        for (size_t first = 0; first < layout->columns; first += columns)
            pack_panel(*layout, source, source->data, (struct range){0, columns},
                       (struct range){0, layout->channels}, packed + 2 * first);
        return;
    }
    const size_t rows = layout->columns_last || layout->phases.rows
                            ? packing_band(layout->columns * layout->taps)
                            : layout->channels;
    for (size_t matrix = 0; matrix < layout->matrices; matrix++) {
        const uint8_t *from = (const uint8_t *)source->data + matrix * layout->columns * terms;
        struct range band = {0};
        do {
            band = (struct range){band.end, MIN(band.end + rows, layout->channels)};
            pack_band(layout, source, from, band, packed);
        } while (band.end < layout->channels);
        packed += layout_panels(layout) * layout_panel_size(layout);
    }
}

static void pack_constant(const struct packing *packing, const struct tensor *source, void *packed)
{
    const int64_t *key = packing->geometry;
    struct panel_layout layout = {key[0],     key[1], key[2],     key[3], key[4],
                                  key[5] % 2, key[6], key[5] / 2, key[7], key[8]};
    memcpy(&layout.phases, &key[9], sizeof layout.phases);
    pack_all(&layout, source, packed);
}

bool panels_prepare(struct panels *panels, struct preparation *preparation, const struct node *n,
                    struct workload *workload, struct error *err)
{
    const struct panel_layout *layout = &panels->layout;
    if (!tensor_is_constant(n->in[WEIGHTS])) {
        panels->scratch_at = reserve_scratch(workload, packed_bytes(layout));
        panels->tiles =
            long_tiles_for((double)packed_bytes(layout), preparation->threads, layout->matrices);
        return true;
    }
    struct packing packing = {
        .format = "byte panels",
        .geometry = {(int64_t)layout->matrices, (int64_t)layout->columns, (int64_t)layout->channels,
                     (int64_t)layout->taps, (int64_t)layout->runs,
                     2 * (int64_t)layout->form + layout->columns_last, (int64_t)layout->width,
                     (int64_t)layout->fold, (int64_t)layout->merged},
        .bytes = packed_bytes(layout),
        .pack = pack_constant,
    };
    memcpy(&packing.geometry[9], &layout->phases, sizeof layout->phases);
    panels->packed = preparation->pack(preparation, n->in[WEIGHTS], &packing, err);
    workload->absorbed_inputs |= INPUT_BIT(WEIGHTS);
    return panels->packed != NULL;
}

struct panels_call {
    const struct panel_layout *layout;
    const struct kernels *kernels;
    const struct tensor *source;
    uint8_t *packed;
    size_t tiles;
};

static void pack_matrices(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct panels_call *call = context;
    const struct panel_layout *layout = call->layout;
    const struct range mine = range_part(layout->matrices, call->tiles, tile);
    for (size_t matrix = mine.first; matrix < mine.end; matrix++)
        call->kernels->pack_quads(&(struct pack_quads_job){
            (const uint8_t *)call->source->data + matrix * layout->channels * layout->columns,
            layout->channels, layout->columns, (uint8_t)layout_shift(layout, call->source->type),
            layout->form == PANEL_QUADS,
            call->packed + matrix * layout_panels(layout) * layout_panel_size(layout)});
}

const int8_t *panels_get(const struct panels *panels, const struct kernels *kernels,
                         const struct descriptor *d)
{
    if (panels->packed)
        return panels->packed;
    const struct panel_layout *layout = &panels->layout;
    const struct panels_call call = {layout, kernels, d->node.in[WEIGHTS],
                                     (uint8_t *)d->scratch + panels->scratch_at, panels->tiles};
    if (layout_has_quads(layout) && layout->columns_last && layout->taps == 1)
        team_run(d->team, call.tiles, pack_matrices, &call);
    else
        pack_all(layout, call.source, call.packed);
    return (const int8_t *)call.packed;
}
