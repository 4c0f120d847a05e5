/* A planned attention, and the workload that runs it. */
#pragma once

#include "ops/nn/attention.h"
#include "ops/nn/fused_attention.h"
#include "ops/tuned/family.h"

enum { MOST_TILE_ROWS = TILE_SCRATCH_BYTES / 2 / sizeof(float) / FUSED_MOST_LENGTH };

struct tuned_attention {
    const struct kernels *kernels;
    struct attention_form form;
    int mask_input, bias_input; /* 0 if absent */
    size_t sharing;             /* query heads per key head */
    struct attention_window window;
    int64_t mask_width; /* the keys past it are not seen */
    float softcap;      /* or 0 */
    bool has_sinks, zero_if_masked;
    bool paired; /* both products are in bf16, and the sizes below count pairs as floats */
    size_t key_floats, head_floats; /* one head's packed keys; its keys and values */
    size_t head_blocks;
    size_t score_step; /* between the rows of a block's scores, which have whole vectors */
    size_t score_floats, query_floats; /* a block's scores, and its queries if they are paired */
    size_t packing_tiles; /* 0 if each tile packs the heads that it needs, in its own scratch */
    size_t tiles;
};

/* The floats that some terms of a sum take up. */
static inline size_t room_for(const struct tuned_attention *s, size_t terms)
{
    return s->paired ? divide_up(terms, 2) : terms;
}

static inline size_t key_heads(const struct tuned_attention *s)
{
    return s->form.heads / s->sharing;
}

static inline size_t block_count(const struct tuned_attention *s)
{
    return s->form.batch * s->form.heads * s->head_blocks;
}

static inline size_t tile_height(const struct kernels *kernels, size_t columns)
{
    const bool doubles = kernels->double_tile_rows && columns >= 2 * kernels->panel_width;
    return MIN(doubles ? kernels->double_tile_rows : kernels->tile_rows, MOST_TILE_ROWS);
}

/* The family's `prepare`, for a node whose keys and values begin with `past` earlier ones. */
bool attention_prepare(const struct kernels *kernels, struct preparation *preparation,
                       const struct node *n, int64_t past, struct workload *workload,
                       struct error *err);

bool attention_run(const void *opaque, const struct descriptor *d, struct error *err);
