/* Sums, softmax and normalisation along the last axis. */
#include "ops/tuned/kernels/rows.h"

enum { NORMALISED_AT_ONCE = 8 };

/* Ignores NaN, which still reaches the result through the sum. */
INLINE float largest(const float *row, size_t length)
{
    vec best = vec_splat(-INFINITY);
    size_t at = 0;
    while (at + LANES <= length) {
        const size_t end = next_stretch_end(at, length);
        UNROLL_FOUR
        for (; at + LANES <= end; at += LANES)
            best = vec_at_least(best, vec_load(row + at));
    }
    if (at < length)
        best = vec_at_least(
            best, fill_past(vec_load_part(row + at, length - at), length - at, -INFINITY));
    return largest_lane(best);
}

INLINE size_t rows_at_once(size_t length)
{
    return length <= STRETCH ? ROWS_AT_ONCE : 1;
}

INLINE void rescale(float *row, size_t length, float scale)
{
    size_t at = 0;
    while (at + LANES <= length) {
        const size_t end = next_stretch_end(at, length);
        UNROLL_FOUR
        for (; at + LANES <= end; at += LANES)
            vec_store(row + at, vec_load(row + at) * scale);
    }
    if (at < length)
        vec_store_part(row + at, vec_load_part(row + at, length - at) * scale, length - at);
}

/* Softmax. Each pass depends on the one before, so rows are interleaved to hide the latency. */
static void softmax_rows(const float *input, float *output, size_t rows, size_t length)
{
    float results[ROWS_AT_ONCE];
    for (size_t r = 0; r < rows; r++)
        results[r] = largest(input + r * length, length);
    for (size_t r = 0; r < rows; r++)
        results[r] = 1 / (float)sum_terms(input + r * length, length, results[r], TERM_EXP,
                                          output + r * length);
    for (size_t r = 0; r < rows; r++)
        rescale(output + r * length, length, results[r]);
}

void KERNEL(softmax)(const struct rows_job *job)
{
    const size_t length = job->length;
    const size_t group = rows_at_once(length);
    for (size_t r = 0; r < job->rows; r += group)
        softmax_rows(job->input + r * length, job->output + r * length, MIN(group, job->rows - r),
                     length);
}

void KERNEL(log_softmax)(const struct rows_job *job)
{
    const size_t length = job->length;
    for (size_t r = 0; r < job->rows; r++) {
        const float *input = job->input + r * length;
        float *output = job->output + r * length;
        float top = largest(input, length);
        float log_total = logf((float)sum_terms(input, length, top, TERM_EXP, NULL));
        for (size_t at = 0; at < length;)
            for (const size_t end = next_stretch_end(at, length); at < end; at += LANES)
                vec_store_up_to(output + at,
                                vec_load_up_to(input + at, length - at) - top - log_total,
                                length - at);
    }
}

INLINE float mean_term(const float *row, size_t length, float centre, enum rows_term term)
{
    return (float)(sum_terms(row, length, centre, term, NULL) / (double)length);
}

/* For a row whose squares are too large or too small for fp32. */
static void normalise_in_double(const struct rows_job *job, const float *input, float *output,
                                bool centres)
{
    const int64_t length = (int64_t)job->length;
    double mean = 0;
    FOR_EACH_POLLED (at, centres ? length : 0)
        mean += input[at];
    mean /= (double)length;
    double squares = 0;
    FOR_EACH_POLLED (at, length)
        squares += (input[at] - mean) * (input[at] - mean);
    const double inverse_deviation = 1 / sqrt(squares / (double)length + job->epsilon);
    FOR_EACH_POLLED (at, length)
        output[at] = (float)((input[at] - mean) * inverse_deviation * job->scale[at] +
                             (job->bias ? job->bias[at] : 0));
}

INLINE void store_normalised(const struct rows_job *job, size_t row, float mean, float rest,
                             float inverse_deviation)
{
    const size_t length = job->length;
    const float *input = job->input + row * length;
    float *output = job->output + row * length;
    for (size_t at = 0; at < length;) {
        for (const size_t end = next_stretch_end(at, length); at < end; at += LANES) {
            size_t lanes = length - at;
            vec normal = (vec_load_up_to(input + at, lanes) - mean - rest) * inverse_deviation;
            vec shift = job->bias ? vec_load_up_to(job->bias + at, lanes) : vec_zero();
            vec_store_up_to(output + at,
                            vec_fma(normal, vec_load_up_to(job->scale + at, lanes), shift), lanes);
        }
    }
}

/* Each pass depends on the one before, so a few rows take turns to hide the latency. */
INLINE void normalise_rows(const struct rows_job *job, size_t first, size_t rows, bool centres)
{
    const size_t length = job->length;
    const float *input = job->input + first * length;
    float means[NORMALISED_AT_ONCE] = {0};
    float rests[NORMALISED_AT_ONCE] = {0}; /* a mean's rounding error, which would be magnified */
    float factors[NORMALISED_AT_ONCE];     /* 0 if fp32 will not do */
    for (size_t r = 0; centres && r < rows; r++)
        means[r] = mean_term(input + r * length, length, 0, TERM_PLAIN);
    for (size_t r = 0; centres && r < rows; r++)
        rests[r] = mean_term(input + r * length, length, means[r], TERM_PLAIN);
    for (size_t r = 0; r < rows; r++)
        factors[r] = mean_term(input + r * length, length, means[r], TERM_SQUARE);
    for (size_t r = 0; r < rows; r++) {
        const float squares = factors[r];
        const float excess = rests[r] * rests[r];
        const float variance = (squares < excess ? 0 : squares - excess) + job->epsilon;
        factors[r] = !isfinite(squares) || variance < 0x1p-100F ? 0 : 1 / sqrtf(variance);
    }
    for (size_t r = 0; r < rows; r++) {
        if (factors[r] == 0)
            normalise_in_double(job, input + r * length, job->output + (first + r) * length,
                                centres);
        else
            store_normalised(job, first + r, means[r], rests[r], factors[r]);
    }
}

static void normalise(const struct rows_job *job, bool centres)
{
    const struct rows_job j = *job; /* a copy, so stores cannot alias it */
    const size_t group = MIN(divide_up(STRETCH, j.length), (size_t)NORMALISED_AT_ONCE);
    for (size_t r = 0; r < j.rows; r += group)
        normalise_rows(&j, r, MIN(group, j.rows - r), centres);
}

void KERNEL(layer_norm)(const struct rows_job *job)
{
    normalise(job, true);
}

void KERNEL(rms_norm)(const struct rows_job *job)
{
    normalise(job, false);
}

void KERNEL(row_sum)(const struct rows_job *job)
{
    for (size_t r = 0; r < job->rows; r++) {
        const float *input = job->input + r * job->length;
        job->output[r] = (float)(sum_terms(input, job->length, 0, TERM_PLAIN, NULL) / job->divisor);
    }
}
