#include "cli/render/ranking.h"

#include <math.h>
#include <stdlib.h>

#include "cli/formats/element.h"

size_t class_count(const struct inferd_tensor *tensor)
{
    if (tensor->type == INFERD_BYTES)
        return 0;
    size_t classes = 0;
    for (int32_t i = tensor->rank > 1 ? 1 : 0; tensor->size > 0 && i < tensor->rank; i++) {
        if (tensor->shape[i] == 1)
            continue;
        if (classes > 0)
            return 0;
        classes = (size_t)tensor->shape[i];
    }
    return classes;
}

static int compare_scores(const void *left, const void *right)
{
    const struct score *a = left;
    const struct score *b = right;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? 1 : -1;
    if (islessgreater(a->value, b->value))
        return a->value > b->value ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void rank_row(const struct inferd_tensor *tensor, size_t row, struct score *scores)
{
    size_t classes = class_count(tensor);
    for (size_t i = 0; i < classes; i++)
        scores[i] = (struct score){i, element_real(tensor, row * classes + i)};
    qsort(scores, classes, sizeof *scores, compare_scores);
}
