/* Functions of two elements, either of which may be broadcast. */
#include "ops/tuned/kernels/vector.h"

typedef vec formula(vec a, vec b);

struct row {
    const float *a, *b, *residual;
    float *output;
    bool a_varies, b_varies;
    float only_a, only_b; /* of an operand that does not vary */
    float low, high;
};

INLINE void combine_lanes(const struct row *row, size_t at, size_t lanes, formula *apply)
{
    vec value = apply(row->a_varies ? vec_load_up_to(row->a + at, lanes) : vec_splat(row->only_a),
                      row->b_varies ? vec_load_up_to(row->b + at, lanes) : vec_splat(row->only_b));
    if (row->residual)
        value += vec_load_up_to(row->residual + at, lanes);
    vec_store_up_to(row->output + at, vec_clamp(value, row->low, row->high), lanes);
}

INLINE void combine_rows(const struct binary_job *job, bool a_varies, bool b_varies, formula *apply)
{
    const size_t count = job->count;
    for (size_t r = 0; r < job->rows; r++) {
        const struct row row = {
            .a = job->a.data + r * job->a.row_step,
            .b = job->b.data + r * job->b.row_step,
            .residual = job->epilogue.residual ? job->epilogue.residual + r * count : NULL,
            .output = job->output + r * count,
            .a_varies = a_varies,
            .b_varies = b_varies,
            .only_a = job->a.data[r * job->a.row_step],
            .only_b = job->b.data[r * job->b.row_step],
            .low = job->epilogue.low,
            .high = job->epilogue.high,
        };
        size_t at = 0;
        for (; at + LANES <= count; at += LANES)
            combine_lanes(&row, at, LANES, apply);
        if (at < count)
            combine_lanes(&row, at, count - at, apply);
    }
}

INLINE void combine(const struct binary_job *job, formula *apply)
{
    if (job->a.varies && job->b.varies)
        combine_rows(job, true, true, apply);
    else if (job->a.varies)
        combine_rows(job, true, false, apply);
    else
        combine_rows(job, false, job->b.varies, apply);
}

/* Defines a kernel by its formula in a and b. */
#define BINARY(name, expression)                                                                   \
    INLINE vec name##_formula(vec a, vec b)                                                        \
    {                                                                                              \
        return (expression);                                                                       \
    }                                                                                              \
    void KERNEL(name)(const struct binary_job *job)                                                \
    {                                                                                              \
        combine(job, name##_formula);                                                              \
    }

BINARY(add, a + b)
BINARY(subtract, a - b)
BINARY(multiply, (a * b))
BINARY(divide, a / b)
BINARY(maximum, vec_max(a, b))
BINARY(minimum, vec_min(a, b))
BINARY(prelu, vec_select(a < 0.0F, (a * b), a))
