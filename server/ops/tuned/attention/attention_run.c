/* The keys and values of each head are packed. Then a few queries at a time go through both
 * products, so that their scores stay in the cache. */
#include "ops/tuned/attention/attention_run.h"

#include <string.h>

#include "ops/tensor/half.h"
#include "ops/tuned/gemm/bf16.h"
#include "ops/tuned/tiling.h"

/* The cache block of keys or values that a block of queries is multiplied by. */
enum { OPERAND_BYTES = 16 << 10 };

struct attention_call {
    const struct tuned_attention *state;
    const struct node *node;
    float *packed;
};

/* `head` counts the heads of the whole batch, of which each row has `heads`. */
static size_t row_start(const struct tuned_attention *s, int operand, size_t head, size_t heads,
                        size_t row)
{
    return strided_row(&s->form.strides[operand], (int64_t)(head / heads), (int64_t)(head % heads),
                       (int64_t)row);
}

static size_t step_of(const struct tuned_attention *s, int operand, int axis)
{
    return s->form.strides[operand].steps[axis];
}

static const void *element_at(const struct tensor *tensor, size_t index)
{
    return (const char *)tensor->data + index * dtype_size(tensor->type);
}

/* One axis of the matrix must have a stride of 1, or a single element. */
static void pack_floats(const struct kernels *kernels, const struct matrix *matrix, float *panel)
{
    const size_t width = kernels->panel_width;
    const float *source = matrix->data;
    if (matrix->columns < width)
        memset(panel, 0, matrix->depth * width * sizeof(float));
    if (matrix->column_step > 1)
        kernels->transpose(&(struct transpose_job){source, panel, matrix->columns, matrix->depth,
                                                   matrix->column_step, width});
    else
        for (size_t k = 0; k < matrix->depth; k++)
            memcpy(panel + k * width, source + k * matrix->depth_step,
                   matrix->columns * sizeof(float));
    poll_products(matrix->depth * width * ELEMENT_WORK);
}

/* Packs `whole`, which starts at an element of the tensor. */
static void pack(const struct tuned_attention *s, const struct tensor *tensor, size_t start,
                 struct matrix whole, float *panel)
{
    const size_t width = s->kernels->panel_width;
    struct matrix part = whole;
    part.type = tensor->type;
    for (size_t first = 0; first < whole.columns; first += width) {
        part.data = element_at(tensor, start + first * whole.column_step);
        part.columns = MIN(width, whole.columns - first);
        if (s->paired)
            pack_pairs(s->kernels, &part, panel);
        else
            pack_floats(s->kernels, &part, panel);
        panel += room_for(s, whole.depth) * width;
    }
}

/* The keys of a row of the batch that are packed: those that are not padding, and at least one. */
static size_t packed_keys(const struct attention_call *call, size_t row)
{
    return MAX(attention_valid_keys(call->node, &call->state->window, (int64_t)row), 1);
}

/* `head` counts the heads of keys. */
static void pack_head(const struct attention_call *call, size_t head, float *packed)
{
    const struct tuned_attention *s = call->state;
    const struct attention_form *form = &s->form;
    const size_t count = packed_keys(call, head / key_heads(s));
    const struct matrix keys = {.depth = form->size,
                                .columns = count,
                                .depth_step = step_of(s, FUSED_K, AT_COLUMN),
                                .column_step = step_of(s, FUSED_K, AT_ROW)};
    const struct matrix values = {.depth = count,
                                  .columns = form->value_size,
                                  .depth_step = step_of(s, FUSED_V, AT_ROW),
                                  .column_step = 1};
    pack(s, call->node->in[FUSED_K], row_start(s, FUSED_K, head, key_heads(s), 0), keys, packed);
    pack(s, call->node->in[FUSED_V], row_start(s, FUSED_V, head, key_heads(s), 0), values,
         packed + s->key_floats);
}

static void pack_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct attention_call *call = context;
    const struct tuned_attention *s = call->state;
    const struct range heads = range_part(s->form.batch * key_heads(s), s->packing_tiles, tile);
    for (size_t head = heads.first; head < heads.end; head++)
        pack_head(call, head, call->packed + head * s->head_floats);
}

/* Some queries of one head, and the keys that they may see. */
struct attention_block {
    size_t head, token, rows, keys;
    float *scores;
    int64_t valid_keys;
};

static struct key_range seen_keys(const struct tuned_attention *s,
                                  const struct attention_block *block, size_t row)
{
    struct key_range seen =
        attention_seen_keys(&s->window, block->valid_keys, (int64_t)(block->token + row));
    seen.end = MIN(seen.end, s->mask_width);
    return seen;
}

static size_t block_start(const struct tuned_attention *s, int operand,
                          const struct attention_block *block)
{
    return row_start(s, operand, block->head, s->form.heads, block->token);
}

/* Does all that comes before the softmax for one query, where the kernel's own steps do not do. */
static void adjust_scores(const struct tuned_attention *s, const struct softmax_scores_job *job,
                          size_t row, struct key_range seen)
{
    const size_t end = seen.end, first = MIN((size_t)seen.first, end);
    float *scores = job->scores + row * job->step;
    for (size_t key = first; key < end; key++)
        scores[key] *= job->scale;
    if (s->softcap != 0 && first < end) {
        for (size_t key = first; key < end; key++)
            scores[key] /= s->softcap;
        s->kernels->hyperbolic_tangent(
            &(struct unary_job){scores + first, scores + first, end - first});
        for (size_t key = first; key < end; key++)
            scores[key] *= s->softcap;
    }
    for (size_t key = first; job->mask && key < end; key++)
        scores[key] = job->mask[row * job->mask_step + key] ? scores[key] : -INFINITY;
    for (size_t key = first; job->bias && key < end; key++)
        scores[key] += job->bias[row * job->bias_step + key];
    for (size_t key = 0; key < first; key++)
        scores[key] = -INFINITY;
    for (size_t key = end; key < job->length; key++)
        scores[key] = -INFINITY;
}

/* Returns what is left of the job. A sink is one more score, whose weight the product never reads.
 */
static struct softmax_scores_job adjust_block(const struct attention_call *call,
                                              const struct attention_block *block,
                                              const struct softmax_scores_job *job)
{
    const struct tuned_attention *s = call->state;
    for (size_t row = 0; row < block->rows; row++) {
        adjust_scores(s, job, row, seen_keys(s, block, row));
        if (s->has_sinks)
            job->scores[row * job->step + job->length] =
                input_floats(call->node, ATTENTION_SINKS)[block->head % s->form.heads];
    }
    struct softmax_scores_job rest = *job;
    rest.first_seen = rest.length += s->has_sinks;
    rest.scale = 1;
    rest.mask = NULL;
    rest.bias = NULL;
    return rest;
}

static void softmax_scores(const struct attention_call *call, const struct attention_block *block)
{
    const struct tuned_attention *s = call->state;
    const uint8_t *mask = s->mask_input ? call->node->in[s->mask_input]->data : NULL;
    const float *bias = s->bias_input ? input_floats(call->node, s->bias_input) : NULL;
    struct softmax_scores_job job = {
        .scores = block->scores,
        .rows = block->rows,
        .length = block->keys,
        .step = s->score_step,
        .first_seen = seen_keys(s, block, 0).end,
        .scale = s->form.scale,
        .mask = mask ? mask + block_start(s, FUSED_MASK, block) : NULL,
        .mask_step = step_of(s, FUSED_MASK, AT_ROW),
        .fill = s->form.fill,
        .masked_if = s->form.masked_if,
        .bias = bias ? bias + block_start(s, FUSED_BIAS, block) : NULL,
        .bias_step = step_of(s, FUSED_BIAS, AT_ROW),
        .zero_if_masked = s->zero_if_masked,
        .nan_to_zero = s->form.nan_to_zero,
    };
    /* The kernel's queries see from the first key on, and each at most one more than the last. */
    const struct key_range last = seen_keys(s, block, block->rows - 1);
    if (s->softcap != 0 || s->has_sinks || job.first_seen == 0 || last.first > 0 ||
        (size_t)last.end >= job.first_seen + block->rows)
        job = adjust_block(call, block, &job);
    (s->paired ? s->kernels->softmax_pairs : s->kernels->softmax_scores)(&job);
}

/* Runs `whole` in tiles, taking the rows of A from `a`. It may have any number of rows. */
static void multiply(const struct tuned_attention *s, struct gemm_job whole, const float *a,
                     size_t a_step)
{
    const struct kernels *kernels = s->kernels;
    gemm_kernel *kernel = s->paired ? kernels->gemm_pairs : kernels->gemm_f32;
    const size_t width = kernels->panel_width * (kernels->double_tile_rows ? 2 : 1);
    const size_t columns = MAX(OPERAND_BYTES / sizeof(float) / width / whole.depth, 1) * width;
    const size_t tiles = divide_up(whole.rows, tile_height(kernels, whole.columns));
    const size_t short_rows = whole.rows / tiles;
    const size_t tall_tiles = whole.rows % tiles;
    const float *rows[MOST_TILE_ROWS];
    struct gemm_job job = whole;
    job.a = rows;
    job.runs = 1;
    for (size_t column = 0; column < whole.columns; column += columns) {
        job.columns = MIN(columns, whole.columns - column);
        job.b = (const float *)whole.b + column * whole.panel_rows;
        for (size_t tile = 0, row = 0; tile < tiles; tile++, row += job.rows) {
            job.rows = short_rows + (tile < tall_tiles);
            job.c = result_at(whole.c, row * whole.c_step + column, whole.epilogue.form);
            for (size_t i = 0; i < job.rows; i++)
                rows[i] = a + (row + i) * a_step;
            kernel(&job);
        }
    }
}

/* A term of a sum whose floats or pairs lie `step` apart. */
static float term_at(const struct tuned_attention *s, const float *terms, size_t index, size_t step)
{
    if (!s->paired)
        return terms[index * step];
    uint16_t pair[2];
    memcpy(pair, &terms[index / 2 * step], sizeof pair);
    return bf16_to_float(pair[index % 2]);
}

/* The product includes masked values, and 0 times NaN or infinity is NaN. Attention must ignore
 * keys of zero weight, so each NaN result is recomputed without them. */
static void leave_out_masked_values(const struct tuned_attention *s,
                                    const struct gemm_job *by_values,
                                    const struct attention_block *block)
{
    const size_t width = s->kernels->panel_width;
    for (size_t row = 0; row < by_values->rows; row++) {
        const float *weights = block->scores + row * s->score_step;
        float *results = by_values->c + row * by_values->c_step;
        for (size_t column = 0; column < by_values->columns; column++) {
            if (!isnan(results[column]))
                continue;
            const float *values = (const float *)by_values->b +
                                  (column - column % width) * by_values->panel_rows +
                                  column % width;
            double sum = 0;
            for (size_t key = 0; key < block->keys; key++) {
                const double weight = term_at(s, weights, key, 1);
                if (weight != 0)
                    sum += weight * term_at(s, values, key, width);
            }
            results[column] = (float)sum;
            checkpoint_poll((int64_t)block->keys);
        }
    }
}

/* A block's queries as the product takes them, and the step between them. Those that must be
 * copied go just after its scores. */
static const float *find_queries(const struct attention_call *call,
                                 const struct attention_block *block, size_t *step)
{
    const struct tuned_attention *s = call->state;
    const struct tensor *queries = call->node->in[FUSED_Q];
    const size_t size = s->form.size;
    const size_t own_step = step_of(s, FUSED_Q, AT_ROW);
    const void *first = element_at(queries, block_start(s, FUSED_Q, block));
    if (!s->paired || rows_are_pairs(first, queries->type, size, own_step)) {
        *step = room_for(s, own_step);
        return first;
    }
    const size_t room = *step = room_for(s, size);
    float *pairs = block->scores + s->score_floats;
    if (queries->type == DT_F32) {
        s->kernels->pair_rows(
            &(struct rounding_job){first, pairs, block->rows, size, own_step, room});
        return pairs;
    }
    for (size_t row = 0; row < block->rows; row++) {
        pairs[(row + 1) * room - 1] = 0;
        memcpy(pairs + row * room, (const uint16_t *)first + row * own_step,
               size * sizeof(uint16_t));
    }
    return pairs;
}

/* A bias may be large and read only once. It arrives while the scores are computed. */
static void fetch_bias(const struct attention_call *call, const struct attention_block *block)
{
    const struct tuned_attention *s = call->state;
    if (!s->bias_input || step_of(s, FUSED_BIAS, AT_ROW) != block->keys)
        return;
    const float *bias = input_floats(call->node, s->bias_input) + block_start(s, FUSED_BIAS, block);
    const size_t count = MIN(block->rows * block->keys, OPERAND_BYTES / sizeof *bias);
    for (size_t at = 0; at < count; at += CACHE_LINE / sizeof *bias)
        __builtin_prefetch(bias + at, 0, 2);
}

static void attend(const struct attention_call *call, const struct attention_block *block,
                   const float *packed)
{
    const struct tuned_attention *s = call->state;
    const struct gemm_job by_keys = {
        .rows = block->rows,
        .columns = round_up(block->keys, s->kernels->panel_width / 2),
        .depth = room_for(s, s->form.size),
        .b = packed,
        .panel_rows = room_for(s, s->form.size),
        .c = block->scores,
        .c_step = s->score_step,
        .epilogue = EPILOGUE_NONE,
    };
    const struct kernel_epilogue epilogue = epilogue_of(call->node);
    const struct gemm_job by_values = {
        .rows = block->rows,
        .columns = s->form.value_size,
        .depth = room_for(s, block->keys),
        .b = packed + s->key_floats,
        .panel_rows = room_for(s, packed_keys(call, block->head / s->form.heads)),
        .c = result_at(call->node->out[0]->data, block_start(s, FUSED_Y, block), epilogue.form),
        .c_step = step_of(s, FUSED_Y, AT_ROW),
        .epilogue = epilogue,
    };
    fetch_bias(call, block);
    size_t query_step;
    const float *queries = find_queries(call, block, &query_step);
    multiply(s, by_keys, queries, query_step);
    softmax_scores(call, block);
    poll_products(block->rows * block->keys * ELEMENT_WORK);
    multiply(s, by_values, block->scores, s->score_step);
    if (call->node->op == &op_attention)
        leave_out_masked_values(s, &by_values, block);
}

static void attend_tile(const void *context, size_t tile, void *scratch)
{
    const struct attention_call *call = context;
    const struct tuned_attention *s = call->state;
    const struct range blocks = range_part(block_count(s), s->tiles, tile);
    float *packed = (float *)scratch + s->score_floats + s->query_floats;
    size_t packed_head = SIZE_MAX;
    for (size_t index = blocks.first; index < blocks.end; index++) {
        const size_t head = index / s->head_blocks;
        if (s->packing_tiles)
            packed = call->packed + head / s->sharing * s->head_floats;
        else if (packed_head != head / s->sharing)
            pack_head(call, head / s->sharing, packed);
        packed_head = head / s->sharing;
        const struct range tokens =
            range_part(s->form.queries, s->head_blocks, index % s->head_blocks);
        struct attention_block block = {
            head, tokens.first, tokens.end - tokens.first, .scores = scratch,
            .valid_keys =
                attention_valid_keys(call->node, &s->window, (int64_t)(head / s->form.heads))};
        block.keys = MAX(seen_keys(s, &block, block.rows - 1).end, 1);
        attend(call, &block, packed);
    }
}

bool attention_run(const void *opaque, const struct descriptor *d, struct error *err)
{
    const struct tuned_attention *state = opaque;
    if (state->window.has_lengths && !attention_check_lengths(&d->node, state->form.keys, err))
        return false;
    const struct attention_call call = {state, &d->node, d->scratch};
    team_run(d->team, state->packing_tiles, pack_tile, &call);
    tiles_run_products(d->team, state->tiles, attend_tile, &call, true);
    return true;
}
