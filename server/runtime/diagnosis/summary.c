#include "runtime/diagnosis/summary.h"

#include "base/checked.h"
#include "ops/tensor/codec.h"

bool blocks_next(struct blocks *blocks)
{
    if (blocks->tensor->type == DT_STRING)
        return false;
    blocks->start += blocks->count;
    int64_t left = tensor_count(blocks->tensor) - blocks->start;
    blocks->count = MIN(left, (int64_t)COUNT_OF(blocks->values));
    tensor_read(blocks->tensor, blocks->start, blocks->count, blocks->values);
    return blocks->count > 0;
}

struct summary summarise(const struct tensor *tensor)
{
    struct summary summary = {.min = INFINITY, .max = -INFINITY};
    double sum = 0;
    for (struct blocks block = {tensor}; blocks_next(&block);) {
        for (int64_t i = 0; i < block.count; i++) {
            double value = block.values[i];
            if (!isfinite(value)) {
                ++*(isnan(value) ? &summary.nans : &summary.infinities);
                continue;
            }
            summary.min = MIN(summary.min, value);
            summary.max = MAX(summary.max, value);
            sum += value;
        }
    }
    uint64_t finite = (uint64_t)tensor_count(tensor) - summary.nans - summary.infinities;
    if (finite && tensor->type != DT_STRING)
        summary.mean = sum / (double)finite;
    else
        summary.min = summary.max = summary.mean = NAN;
    return summary;
}
