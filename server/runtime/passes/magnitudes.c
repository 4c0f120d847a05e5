#include "runtime/passes/magnitudes.h"

#include <math.h>

#include "base/checked.h"
#include "base/pages.h"
#include "ops/tensor/codec.h"

struct magnitudes magnitudes_in(const struct tensor *tensor, int64_t first, int64_t count)
{
    struct magnitudes found = {.least = INFINITY, .whole = true, .round = true};
    double block[256];
    for (int64_t done = 0; done < count; done += (int64_t)COUNT_OF(block)) {
        const int64_t length = MIN(count - done, (int64_t)COUNT_OF(block));
        tensor_read(tensor, first + done, length, block);
        pages_note_bytes(dtype_bytes(tensor->type, length));
        for (int64_t i = 0; i < length; i++) {
            const double size = isnan(block[i]) ? INFINITY : fabs(block[i]);
            found.least = size > 0 && size < found.least ? size : found.least;
            found.most = MAX(size, found.most);
            found.whole = found.whole && size == trunc(size);
            found.round = found.round && is_round_weight(size);
        }
    }
    return found;
}
