/* Convolution over a strip of pixels, for very few columns. */
#include "ops/tuned/kernels/vector.h"

enum { DOT_PIXELS = 8 };

INLINE void add_dots(vec *sums, const float *const *windows, size_t at, const float *weights,
                     size_t lanes)
{
    const vec row = vec_load_up_to(weights, lanes);
    UNROLL
    for (size_t r = 0; r < DOT_PIXELS; r++)
        sums[r] = vec_fma(vec_load_up_to(windows[r] + at, lanes), row, sums[r]);
}

INLINE void store_dot(const struct strip_job *job, float sum, size_t pixel, size_t column)
{
    const struct kernel_epilogue *epilogue = &job->epilogue;
    if (epilogue->bias)
        sum += epilogue->bias[column];
    const bool adds = epilogue->residual && column < job->residual_columns;
    const float *residual =
        adds ? epilogue->residual + pixel * job->residual_columns + column : NULL;
    const uint64_t mode = adds && is_subnormal(*residual) ? keep_subnormals() : 0;
    if (adds)
        sum += *residual;
    job->output[pixel * job->output_step + column] =
        vec_clamp(vec_splat(sum), epilogue->low, epilogue->high)[0];
    if (mode & FLUSH_SUBNORMALS)
        set_float_mode(mode);
}

/* Vectorises along the sum, as there are too few columns to fill the lanes. */
void KERNEL(strip_dots)(const struct strip_job *job)
{
    for (size_t pixel = 0; pixel < job->pixels; pixel += DOT_PIXELS) {
        poll_products(DOT_PIXELS * job->columns * job->runs * MAX(job->depth, (size_t)LANES));
        const float *windows[DOT_PIXELS];
        UNROLL
        for (size_t r = 0; r < DOT_PIXELS; r++)
            windows[r] = job->input + MIN(pixel + r, job->pixels - 1) * job->input_step;
        const float *weights = job->weights;
        for (size_t column = 0; column < job->columns; column++) {
            vec sums[DOT_PIXELS] = {0};
            for (size_t run = 0; run < job->runs; run++, weights += job->depth) {
                size_t k = 0;
                for (; k + LANES <= job->depth; k += LANES)
                    add_dots(sums, windows, job->offsets[run] + k, weights + k, LANES);
                if (k < job->depth)
                    add_dots(sums, windows, job->offsets[run] + k, weights + k, job->depth - k);
            }
            float totals[DOT_PIXELS];
            UNROLL
            for (size_t r = 0; r < DOT_PIXELS; r++)
                totals[r] = vec_total(sums[r]);
            for (size_t r = 0; r < MIN(job->pixels - pixel, (size_t)DOT_PIXELS); r++)
                store_dot(job, totals[r], pixel + r, column);
        }
    }
}
