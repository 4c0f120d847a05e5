/* The softmax of attention. Compiled with ISA_BF16, it leaves the weights as pairs.
 *
 * An exponential is a long chain of operations, so several rows go through each pass together. */
#include "ops/tuned/kernels/rows.h"

#ifdef ISA_BF16
#include "ops/tuned/kernels/bf16.h"
#define SOFTMAX_SCORES KERNEL(softmax_pairs)

INLINE void make_weights(float *row, size_t length, float scale)
{
    for (size_t at = 0; at < length; at += PANEL_WIDTH) {
        const vec second = at + LANES < length ? vec_load(row + at + LANES) * scale : vec_zero();
        vec_store(row + at / 2, bf16_pack(vec_load(row + at) * scale, second));
    }
}
#else
#define SOFTMAX_SCORES KERNEL(softmax_scores)

INLINE void make_weights(float *row, size_t length, float scale)
{
    for (size_t at = 0; at < length; at += LANES)
        vec_store(row + at, vec_load(row + at) * scale);
}
#endif

/* exp(x) for x <= 0, as 2^n * 2^r. It is 0 where that would be subnormal. */
INLINE vec flushed_exp(vec x)
{
    static const float minimax[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                    0.240222424F,   0.693147004F,   1};
    /* Adding this rounds to an integer, and leaves its biased exponent in the low bits. */
    const float rounder = 0x1.8p23F + 127;
    x = vec_at_least(x, vec_splat(-127 * (float)M_LN2));
    const vec rounded = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(rounder));
    const vec r = vec_fma(x, vec_splat((float)M_LOG2E), rounder - rounded);
    return polynomial(r, minimax, COUNT_OF(minimax)) * (vec)((uvec)rounded << 23);
}

/* Where rows run out, the last is repeated. So each step loads all of them before it stores any. */
struct score_rows {
    float *scores[ROWS_AT_ONCE];
    const uint8_t *mask[ROWS_AT_ONCE];
    const float *bias[ROWS_AT_ONCE];
    size_t seen[ROWS_AT_ONCE]; /* keys, which do not fall from row to row */
};

/* All ones where the mask is not zero. Reads `lanes` bytes if that is less than a vector. */
INLINE ivec load_mask(const uint8_t *from, size_t lanes)
{
    if (lanes >= LANES)
        return ivec_load_u8(from) != 0;
    ivec mask = {0};
    for (size_t lane = 0; lane < lanes; lane++)
        mask |= ~lanes_below(lane) & lanes_below(lane + 1) & (from[lane] ? -1 : 0);
    return mask;
}

INLINE void adjust(const struct softmax_scores_job *job, const struct score_rows *rows, size_t at,
                   bool is_whole, vec tops[ROWS_AT_ONCE])
{
    vec x[ROWS_AT_ONCE];
    UNROLL
    for (size_t r = 0; r < ROWS_AT_ONCE; r++) {
        const size_t lanes = is_whole ? LANES : rows->seen[r] - MIN(at, rows->seen[r]);
        x[r] = vec_load(rows->scores[r] + at) * job->scale;
        if (job->mask)
            x[r] = vec_select(load_mask(rows->mask[r] + at, lanes) ^ (job->masked_if ? 0 : -1),
                              vec_splat(job->fill), x[r]);
        if (job->bias && lanes > 0)
            x[r] += vec_load_up_to(rows->bias[r] + at, lanes);
        x[r] = fill_past(x[r], lanes, -INFINITY);
        tops[r] = vec_at_least(tops[r], x[r]);
    }
    UNROLL
    for (size_t r = 0; r < ROWS_AT_ONCE; r++)
        vec_store(rows->scores[r] + at, x[r]);
}

/* Scales, masks, adds the bias, and sets what a row does not see to minus infinity. The tops ignore
 * NaN, which still reaches the weights through their total. */
INLINE void adjust_rows(const struct softmax_scores_job *job, const struct score_rows *rows,
                        vec tops[ROWS_AT_ONCE])
{
    UNROLL
    for (size_t r = 0; r < ROWS_AT_ONCE; r++)
        tops[r] = vec_splat(-INFINITY);
    size_t at = 0;
    for (; at + LANES <= rows->seen[0]; at += LANES)
        adjust(job, rows, at, true, tops);
    for (; at < job->length; at += LANES)
        adjust(job, rows, at, false, tops);
    UNROLL
    for (size_t r = 0; r < ROWS_AT_ONCE; r++)
        tops[r] = vec_splat(largest_lane(tops[r]));
}

INLINE void exponentiate(const struct score_rows *rows, size_t length, const vec tops[ROWS_AT_ONCE],
                         float totals[ROWS_AT_ONCE])
{
    double wide_totals[ROWS_AT_ONCE] = {0};
    for (size_t at = 0; at < length;) {
        vec sums[ROWS_AT_ONCE] = {0};
        for (const size_t end = next_stretch_end(at, length); at < end; at += LANES) {
            vec x[ROWS_AT_ONCE];
            UNROLL
            for (size_t r = 0; r < ROWS_AT_ONCE; r++)
                x[r] = flushed_exp(vec_load(rows->scores[r] + at) - tops[r]);
            UNROLL
            for (size_t r = 0; r < ROWS_AT_ONCE; r++) {
                vec_store(rows->scores[r] + at, x[r]);
                sums[r] += x[r];
            }
        }
        UNROLL
        for (size_t r = 0; r < ROWS_AT_ONCE; r++)
            wide_totals[r] += vec_total(sums[r]);
    }
    UNROLL
    for (size_t r = 0; r < ROWS_AT_ONCE; r++)
        totals[r] = (float)wide_totals[r];
}

INLINE bool is_all_masked(const float *row, size_t length)
{
    size_t at = 0;
    while (at < length && row[at] == -INFINITY)
        at++;
    return at == length;
}

void SOFTMAX_SCORES(const struct softmax_scores_job *original)
{
    const struct softmax_scores_job copy = *original, *job = &copy; /* which stores cannot alias */
    const size_t length = job->length;
    for (size_t first = 0; first < job->rows; first += ROWS_AT_ONCE) {
        const size_t count = MIN(job->rows - first, (size_t)ROWS_AT_ONCE);
        struct score_rows rows;
        UNROLL
        for (size_t r = 0; r < ROWS_AT_ONCE; r++) {
            const size_t row = first + MIN(r, count - 1);
            rows.scores[r] = job->scores + row * job->step;
            rows.mask[r] = job->mask ? job->mask + row * job->mask_step : NULL;
            rows.bias[r] = job->bias ? job->bias + row * job->bias_step : NULL;
            rows.seen[r] = MIN(job->first_seen + row, length);
        }
        vec tops[ROWS_AT_ONCE];
        adjust_rows(job, &rows, tops);
        bool masked[ROWS_AT_ONCE] = {0};
        for (size_t r = 0; job->zero_if_masked && r < count; r++)
            masked[r] = is_all_masked(job->scores + (first + r) * job->step, length);
        float totals[ROWS_AT_ONCE];
        exponentiate(&rows, length, tops, totals);
        for (size_t r = 0; r < count; r++) {
            float *row = job->scores + (first + r) * job->step;
            if (masked[r] || (job->nan_to_zero && isnan(totals[r])))
                memset(row, 0, length * sizeof(float));
            else
                make_weights(row, length, 1 / totals[r]);
        }
    }
}
