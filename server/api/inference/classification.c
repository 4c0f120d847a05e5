#include "api/inference/classification.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/checked.h"
#include "import/class_labels.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/strings.h"
#include "repository/config/labels.h"
#include "serving/inputs.h"

struct classification_candidate {
    double score;
    int64_t index;
};

struct ranking {
    struct tensor scores;      /* without quantisation: Triton ranks and shows what is stored */
    const char *const *labels; /* one for each class, or NULL */
    int64_t width;
    size_t count;                                /* to keep of each row */
    struct classification_candidate *candidates; /* room for twice that */
    struct tensor classes;
    struct heap heap; /* of the candidates and the classes */
};

static int compare_candidates(const void *left, const void *right)
{
    const struct classification_candidate *a = left, *b = right;
    if (!isnan(a->score) != !isnan(b->score))
        return isnan(a->score) ? 1 : -1;
    if (a->score < b->score || a->score > b->score)
        return a->score < b->score ? 1 : -1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Top-k: when `candidates` fills, keep the better half, whose last entry is the one to beat. */
static void rank_row(struct ranking *ranking, int64_t start)
{
    struct classification_candidate *best = ranking->candidates;
    size_t held = 0;
    bool sorted = false;
    for (int64_t i = 0; i < ranking->width; i++) {
        struct classification_candidate next = {tensor_get(&ranking->scores, start + i), i};
        if (sorted && compare_candidates(&next, &best[ranking->count - 1]) > 0)
            continue;
        best[held++] = next;
        if (held == 2 * ranking->count) {
            qsort(best, held, sizeof *best, compare_candidates);
            held = ranking->count;
            sorted = true;
        }
    }
    qsort(best, held, sizeof *best, compare_candidates);
}

static bool write_class(struct ranking *ranking, int64_t row, size_t rank, struct error *err)
{
    const struct classification_candidate class = ranking->candidates[rank];
    char numbers[DBL_MAX_10_EXP + 64];
    char *end = numbers;
    if (dtype_in(ranking->scores.type, TYPES_FLOAT))
        end += sprintf(end, "%f", class.score);
    else
        end += sprintf(end, ranking->scores.type == DT_U64 ? "%" PRIu64 : "%" PRId64,
                       tensor_get_int(&ranking->scores, row * ranking->width + class.index));
    end += sprintf(end, ":%" PRId64 "%s", class.index, ranking->labels ? ":" : "");

    const size_t length = (size_t)(end - numbers);
    const struct string label = string_of(ranking->labels ? ranking->labels[class.index] : "");
    char *text = tensor_new_string(&ranking->classes, row * (int64_t)ranking->count + (int64_t)rank,
                                   length + label.length, &ranking->heap, err);
    if (text)
        memcpy(mempcpy(text, numbers, length), label.bytes, label.length);
    return text != NULL;
}

static bool write_rows(struct ranking *ranking, int64_t rows, struct error *err)
{
    if (tensor_count(&ranking->classes) == 0)
        return true;
    ranking->candidates =
        heap_alloc(&ranking->heap, 2 * ranking->count * sizeof *ranking->candidates, err);
    ranking->classes.data = heap_alloc(&ranking->heap, tensor_bytes(&ranking->classes), err);
    if (!ranking->candidates || !ranking->classes.data)
        return false;
    for (int64_t row = 0; row < rows; row++) {
        rank_row(ranking, row * ranking->width);
        for (size_t rank = 0; rank < ranking->count; rank++)
            if (!write_class(ranking, row, rank, err))
                return false;
    }
    return true;
}

static bool admit(struct heap *heap, size_t bytes, struct error *err)
{
    (void)heap;
    return budget_take(bytes, err);
}

bool classify(const struct model *model, const char *name, const struct tensor *scores,
              uint64_t wanted, struct tensor *classes, struct error *err)
{
    size_t port;
    if (!output_find(model, name, &port, err))
        return false;
    if (!dtype_in(scores->type, TYPES_ALL))
        return fail(err, ERR_INVALID, "output \"%s\" is %s, which has no classification", name,
                    dtype_name(scores->type));
    const bool is_zipped = class_labels_of(layer_source(model->loaded->outputs[port], 0)) != NULL;
    bool batched = is_zipped || (model->config->max_batch_size > 0 && scores->shape.rank > 0);
    struct ranking ranking = {.scores = *scores,
                              .width = shape_span(&scores->shape, batched, scores->shape.rank),
                              .heap.admit = admit};
    if (model->output_views[port].label_count > 0 && tensor_count(scores) > 0) {
        ranking.labels = labels_for(&model->output_views[port], ranking.width, err);
        if (!ranking.labels)
            return wrap(err, "output \"%s\" of shape %s", name, shape_text(&scores->shape).chars);
    }
    ranking.scores.quant = NULL;
    ranking.count = (size_t)MIN(wanted, (uint64_t)ranking.width);
    int64_t rows = batched ? scores->shape.dims[0] : 1;
    ranking.classes = (struct tensor){.type = DT_STRING, .shape = {1 + batched, {rows}}};
    ranking.classes.shape.dims[batched] = (int64_t)ranking.count;
    const bool ok = write_rows(&ranking, rows, err) && tensor_clone(classes, &ranking.classes, err);
    budget_release(heap_clear(&ranking.heap));
    return ok;
}
