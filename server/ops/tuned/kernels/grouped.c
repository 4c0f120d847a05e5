/* Convolution in groups so small that a vector holds one or more of them. Each vector of the input
 * is multiplied, as it lies in memory, by one vector of weights for each "diagonal" d: lane i then
 * holds a term of output i ^ d. The lanes are swapped into place only after all taps are summed.
 *
 * With ISA_BF16 a lane is a pair of channels, and a diagonal has a vector for each of its outputs.
 */
#include "ops/tuned/kernels/permute.h"
#include "ops/tuned/kernels/tile.h"

enum { MOST_PIXELS = REGISTERS >= 32 ? 6 : 3, VECTOR_CHANNELS = LANES * LANE_TERMS };

/* All but `channels` are compile-time constants. */
struct grouped_shape {
    size_t pixels, rows; /* the rows of weights that are taken together */
    size_t channels;     /* from the vector's first to the last of all */
};

/* Adds the rows of weights from `first` on to the totals. */
INLINE void add_diagonals(vec totals[][MOST_PIXELS], struct grouped_shape shape, size_t first,
                          const struct grouped_job *job, const float *const *inputs, size_t channel)
{
    const size_t taps = job->taps;
    const size_t lane = channel / LANE_TERMS;
    const float *weights = job->weights + (lane * job->group + first * LANES) * taps;
    vec sums[MOST_PIXELS][GROUPED_ROWS] = {0};
    for (size_t tap = 0; tap < taps; tap++) {
        vec values[MOST_PIXELS];
        UNROLL
        for (size_t p = 0; p < shape.pixels; p++)
            values[p] = vec_load_up_to(inputs[p * taps + tap] + lane, shape.channels / LANE_TERMS);
        UNROLL
        for (size_t row = 0; row < shape.rows; row++, weights += LANES) {
            const vec weight = vec_load(weights);
            UNROLL
            for (size_t p = 0; p < shape.pixels; p++)
                sums[p][row] = tile_accumulate(sums[p][row], values[p], weight);
        }
    }
    UNROLL
    for (size_t row = 0; row < shape.rows; row++) {
        const ivec swap = lane_indices() ^ (int32_t)((first + row) / LANE_TERMS);
        UNROLL
        for (size_t p = 0; p < shape.pixels; p++)
            totals[row % LANE_TERMS][p] += vec_permute(sums[p][row], swap);
    }
}

/* Vector `index` of a pixel's outputs. Pairs leave the even outputs apart from the odd ones. */
INLINE vec outputs_in_order(vec totals[][MOST_PIXELS], size_t pixel, size_t index)
{
    if (LANE_TERMS == 1)
        return totals[0][pixel];
    const ivec pairs = (lane_indices() + (int32_t)(index * LANES)) >> 1;
    return vec_select((lane_indices() & 1) == 0, vec_permute(totals[0][pixel], pairs),
                      vec_permute(totals[LANE_TERMS - 1][pixel], pairs));
}

INLINE bool convolve_tile(const struct grouped_job *job, struct grouped_shape shape, size_t pixel,
                          size_t channel)
{
    vec totals[LANE_TERMS][MOST_PIXELS] = {0};
    for (size_t first = 0; first < job->group; first += shape.rows)
        add_diagonals(totals, shape, first, job, job->inputs + pixel * job->taps, channel);
    bool lost = false;
    UNROLL
    for (size_t v = 0; v < LANE_TERMS; v++, channel += LANES) {
        if (v * LANES >= shape.channels)
            break;
        const struct tile_shape tile = {shape.pixels, 1, shape.channels - v * LANES};
        const float *bias = job->epilogue.bias;
        const vec addend = bias ? tile_bias(tile, bias, channel, 0) : vec_zero();
        vec sums[MOST_PIXELS];
        UNROLL
        for (size_t p = 0; p < shape.pixels; p++)
            sums[p] = outputs_in_order(totals, p, v) + addend;
        lost |= tile_store(sums, tile, &job->epilogue, job->output, pixel * job->channels + channel,
                           job->channels);
    }
    return lost;
}

INLINE bool convolve_vector(const struct grouped_job *job, size_t rows, size_t channel,
                            size_t channels)
{
    bool lost = false;
    size_t pixel = 0;
    for (; pixel + MOST_PIXELS <= job->pixels; pixel += MOST_PIXELS)
        lost |=
            convolve_tile(job, (struct grouped_shape){MOST_PIXELS, rows, channels}, pixel, channel);
    for (; pixel < job->pixels; pixel++)
        lost |= convolve_tile(job, (struct grouped_shape){1, rows, channels}, pixel, channel);
    return lost;
}

/* True if a subnormal residual was flushed; see tile_store. */
OUT_OF_LINE bool convolve(const struct grouped_job *job, size_t channel)
{
    const size_t rest = job->channels - channel;
    if (job->group < GROUPED_ROWS)
        return convolve_vector(job, 2, channel, rest);
    return rest >= VECTOR_CHANNELS ? convolve_vector(job, GROUPED_ROWS, channel, VECTOR_CHANNELS)
                                   : convolve_vector(job, GROUPED_ROWS, channel, rest);
}

#ifdef ISA_BF16
void KERNEL(grouped_pairs)(const struct grouped_job *job)
#else
void KERNEL(grouped)(const struct grouped_job *job)
#endif
{
    for (size_t channel = 0; channel < job->channels; channel += VECTOR_CHANNELS) {
        if (convolve(job, channel)) {
            const uint64_t mode = keep_subnormals();
            convolve(job, channel);
            set_float_mode(mode);
        }
        poll_products(job->pixels * job->taps * job->group * LANES);
    }
}
