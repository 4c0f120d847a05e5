/* Copies some channels of each pixel: a run as it is, or one vector picked from several places. */
#include "ops/tuned/kernels/permute.h"

/* Each element gets a lane. Floats keep their bits. */
INLINE vec load_elements(const char *from, size_t size)
{
    if (size == sizeof(float))
        return vec_load(from);
    return (vec)(size == 1 ? ivec_load_u8((const void *)from) : ivec_load_u16((const void *)from));
}

INLINE void store_elements(char *to, vec value, size_t size)
{
    if (size == sizeof(float))
        vec_store(to, value);
    else if (size == 1)
        ivec_store_8(to, (ivec)value);
    else
        ivec_store_16(to, (ivec)value);
}

INLINE vec rescaled(const struct channels_job *job, vec value, size_t at)
{
    value *= vec_load(job->scale + at);
    if (job->epilogue.bias)
        value += vec_load(job->epilogue.bias + at);
    return vec_clamp(value, job->epilogue.low, job->epilogue.high);
}

/* Takes a vector of `size`-byte units at a time, whatever the elements are. The last overlaps the
 * one before it, so no lane needs a mask. */
INLINE void copy_runs(const struct channels_job *job, size_t size, bool scales)
{
    const char *from = job->sources->data;
    const size_t from_step = job->sources->step * job->element_size;
    const size_t last = job->count * job->element_size - LANES * size;
    char *to = job->output;
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        for (size_t next = 0; next < last + LANES * size; next += LANES * size) {
            const size_t at = MIN(next, last);
            const vec value = load_elements(from + at, size);
            store_elements(to + at, scales ? rescaled(job, value, at / size) : value, size);
        }
        from += from_step;
        to += job->output_step * job->element_size;
    }
}

INLINE void pick_lanes(const struct channels_job *job, size_t count, size_t size, bool scales)
{
    ivec lanes[LANES];
    const char *from[LANES];
    size_t steps[LANES];
    for (size_t i = 0; i < count; i++) {
        lanes[i] = ivec_load_i8(job->sources[i].lanes);
        from[i] = job->sources[i].data;
        steps[i] = job->sources[i].step * size;
    }
    for (size_t pixel = 0; pixel < job->pixels; pixel++) {
        vec value = vec_zero();
        UNROLL_FOUR
        for (size_t i = 0; i < count; i++) {
            const vec picked =
                vec_permute(load_elements(from[i] + pixel * steps[i], size), lanes[i]);
            value = i == 0 ? picked : vec_select(lanes[i] < 0, value, picked);
        }
        store_elements((char *)job->output + pixel * job->output_step * size,
                       scales ? rescaled(job, value, 0) : value, size);
    }
}

INLINE void map_channels(const struct channels_job *job, size_t size, bool scales)
{
    if (!job->sources->lanes)
        copy_runs(job, size, scales);
    else if (job->source_count == 2)
        pick_lanes(job, 2, size, scales);
    else
        pick_lanes(job, job->source_count, size, scales);
}

void KERNEL(channels)(const struct channels_job *job)
{
    const struct channels_job j = *job; /* a copy, so stores cannot alias it */
    if (j.scale)
        map_channels(&j, sizeof(float), true);
    else if (j.element_size == sizeof(float) ||
             (!j.sources->lanes && j.count * j.element_size >= sizeof(vec)))
        map_channels(&j, sizeof(float), false);
    else if (j.element_size == 1)
        map_channels(&j, 1, false);
    else
        map_channels(&j, 2, false);
}
