#include "ops/tuned/family.h"

#include <math.h>

#include "ops/tuned/kernels/float_mode.h"

static const char *unless_usable(const struct tensor *tensor, bool exempt)
{
    if (tensor->quant)
        return "there is no tuned kernel for quantised tensors";
    if (exempt)
        return NULL;
    if (tensor->type != DT_F32)
        return "the tuned kernel takes only FP32";
    return tensor_count(tensor) == 0 ? "a tensor is empty" : NULL;
}

const char *unless_fp32(const struct node *n, uint32_t exempt)
{
    const char *reason = n->rounded_inputs ? "there is no bf16 kernel for this layer" : NULL;
    for (int i = 0; i < n->input_count && !reason; i++)
        if (n->in[i])
            reason = unless_usable(n->in[i], exempt & INPUT_BIT(i));
    for (int i = 0; i < n->output_count && !reason; i++)
        reason = unless_usable(n->out[i], false);
    return reason;
}

bool family_covers(const struct family *family, const struct op *op)
{
    for (const struct op *const *own = family->ops; own && *own; own++)
        if (*own == op)
            return true;
    return family->covers && family->covers(op);
}

bool set_run(struct preparation *preparation, struct workload *workload, workload_fn *run,
             const void *state, size_t size, struct error *err)
{
    workload->run = run;
    workload->state = arena_copy(preparation->arena, state, size);
    return workload->state || fail_memory(err);
}

size_t reserve_scratch(struct workload *workload, size_t bytes)
{
    size_t start = workload->scratch;
    workload->scratch += round_up(bytes, CACHE_LINE);
    return start;
}

const float *input_floats(const struct node *n, int index)
{
    const struct tensor *input = node_input(n, index);
    return input ? input->data : NULL;
}

bool epilogue_may_flush(const struct kernel_epilogue *epilogue, size_t columns)
{
    enum { BLOCK = 16 }; /* a fixed length lets the compiler use vectors */
    int found = is_subnormal(epilogue->low) || is_subnormal(epilogue->high);
    size_t at = 0;
    for (; epilogue->bias && at + BLOCK <= columns; at += BLOCK)
        for (size_t i = 0; i < BLOCK; i++)
            found |= is_subnormal(epilogue->bias[at + i]);
    for (; epilogue->bias && at < columns; at++)
        found |= is_subnormal(epilogue->bias[at]);
    return !found;
}

struct kernel_epilogue epilogue_of(const struct node *n)
{
    const struct epilogue *epilogue = &n->epilogue;
    return (struct kernel_epilogue){
        .bias = epilogue->bias ? input_floats(n, epilogue->bias) : NULL,
        .residual = epilogue->residual ? input_floats(n, epilogue->residual) : NULL,
        .low = epilogue->clamps ? epilogue->low : -INFINITY,
        .high = epilogue->clamps ? epilogue->high : INFINITY,
        .form = n->out[0]->type == DT_BF16 ? RESULT_BF16 : RESULT_FP32,
    };
}
