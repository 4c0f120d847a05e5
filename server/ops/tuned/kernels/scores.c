/* The softmax of attention. Compiled with ISA_BF16, it leaves the weights as pairs. */
#include "ops/tuned/kernels/rows.h"

#ifdef ISA_BF16
#include "ops/tuned/kernels/bf16.h"
#define SOFTMAX_SCORES KERNEL(softmax_pairs)

INLINE void make_weights(float *row, size_t length, float scale)
{
    size_t at = 0;
    for (; at + PANEL_WIDTH <= length; at += PANEL_WIDTH)
        vec_store(row + at / 2,
                  bf16_pack(vec_load(row + at) * scale, vec_load(row + at + LANES) * scale));
    const size_t rest = length - at;
    if (rest > 0)
        bf16_store_up_to(
            row + at / 2, vec_load_up_to(row + at, rest) * scale,
            rest > LANES ? vec_load_part(row + at + LANES, rest - LANES) * scale : vec_zero(), rest);
}
#else
#define SOFTMAX_SCORES KERNEL(softmax_scores)
#define make_weights rescale
#endif

INLINE vec adjust(float *row, size_t at, size_t lanes, float scale, const float *bias)
{
    vec x = vec_load_up_to(row + at, lanes) * scale;
    if (bias)
        x += vec_load_up_to(bias + at, lanes);
    vec_store_up_to(row + at, x, lanes);
    return fill_past(x, lanes, -INFINITY);
}

/* row = scale * row + bias. Returns the largest result; NaN still reaches the weights by the sum. */
INLINE float adjust_row(float *row, size_t length, float scale, const float *bias)
{
    vec even = vec_splat(-INFINITY);
    vec odd = even;
    size_t at = 0;
    for (; at + PANEL_WIDTH <= length; at += PANEL_WIDTH) {
        even = vec_at_least(even, adjust(row, at, LANES, scale, bias));
        odd = vec_at_least(odd, adjust(row, at + LANES, LANES, scale, bias));
    }
    for (; at < length; at += LANES)
        even = vec_at_least(even, adjust(row, at, length - at, scale, bias));
    return largest_lane(vec_at_least(even, odd));
}

INLINE bool is_all_masked(const float *row, size_t length)
{
    size_t at = 0;
    while (at < length && row[at] == -INFINITY)
        at++;
    return at == length;
}

/* Each pass depends on the one before, so rows are interleaved to hide the latency. */
void SOFTMAX_SCORES(const struct softmax_scores_job *job)
{
    const size_t length = job->length;
    const size_t group = rows_at_once(length);
    for (size_t first = 0; first < job->rows; first += group) {
        const size_t rows = MIN(group, job->rows - first);
        float *scores = job->scores + first * length;
        float tops[ROWS_AT_ONCE], totals[ROWS_AT_ONCE];
        bool masked[ROWS_AT_ONCE];
        for (size_t r = 0; r < rows; r++)
            tops[r] = job->bias ? adjust_row(scores + r * length, length, job->scale,
                                             job->bias + (first + r) * job->bias_step)
                                : adjust_row(scores + r * length, length, job->scale, NULL);
        for (size_t r = 0; r < rows; r++) {
            float *row = scores + r * length;
            masked[r] = job->zero_if_masked && is_all_masked(row, length);
            totals[r] = (float)sum_terms(row, length, tops[r], TERM_EXP, row);
        }
        for (size_t r = 0; r < rows; r++) {
            if (masked[r] || (job->nan_to_zero && isnan(totals[r])))
                memset(scores + r * length, 0, length * sizeof(float));
            else
                make_weights(scores + r * length, length, 1 / totals[r]);
        }
    }
}
