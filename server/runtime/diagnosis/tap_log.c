#include "runtime/diagnosis/tap_log.h"

#include <stdlib.h>

#include "base/budget.h"

/* Outside loops, the number of layers bounds the records. */
enum { MOST_RECORDS_IN_LOOPS = 100000 };

static bool keep_data(struct tap_log *log, const struct tensor *from, struct tensor *to,
                      struct error *err)
{
    size_t bytes = tensor_clone_bytes(from);
    if (bytes > log->data_limit - log->data_bytes)
        return fail(err, ERR_EXHAUSTED,
                    "the tapped tensors are above the limit of %zu MiB; choose fewer of them",
                    log->data_limit >> 20);
    if (!budget_take(bytes, err))
        return false;
    log->data_bytes += bytes;
    to->data = from->data;
    return tensor_clone(to, to, err);
}

static bool take(struct tap_sink *sink, const struct tap *tap, const struct tensor *tensor,
                 struct error *err)
{
    struct tap_log *log = CONTAINER_OF(sink, struct tap_log, sink);
    if (tap->is_in_loop && ++log->count_in_loops > MOST_RECORDS_IN_LOOPS)
        return fail(err, ERR_EXHAUSTED,
                    "the taps inside loops are passed more than %d times; choose fewer of them, or "
                    "a shorter input",
                    MOST_RECORDS_IN_LOOPS);
    struct tap_record record = {
        .place = log->count,
        .tap = *tap,
        .tensor = {.type = tensor->type, .shape = tensor->shape},
        .summary = summarise(tensor),
    };
    struct tap_record *grown = arena_grow(&log->arena, log->records, log->count, sizeof record);
    if (tensor->quant)
        record.tensor.quant = quant_copy(&log->arena, tensor->quant);
    record.tap.layer = arena_string(&log->arena, record.tap.layer);
    record.tap.tensor = arena_string(&log->arena, record.tap.tensor);
    if (!grown || !record.tap.layer || !record.tap.tensor ||
        (tensor->quant && !record.tensor.quant))
        return fail_memory(err);
    log->records = grown;
    if (log->data_limit && !keep_data(log, tensor, &record.tensor, err))
        return false;
    grown[log->count++] = record;
    return true;
}

void tap_log_init(struct tap_log *log, size_t data_limit)
{
    *log = (struct tap_log){.sink.take = take, .data_limit = data_limit};
}

void tap_log_free(struct tap_log *log)
{
    for (size_t i = 0; i < log->count; i++)
        blob_unref(log->records[i].tensor.blob);
    arena_free(&log->arena);
    if (log->data_bytes > 0)
        budget_release(log->data_bytes);
    log->count = log->count_in_loops = log->data_bytes = 0;
}

static int by_id(const void *a, const void *b)
{
    const struct tap_record *first = a, *second = b;
    if (first->tap.id != second->tap.id)
        return first->tap.id > second->tap.id ? 1 : -1;
    return (first->place > second->place) - (first->place < second->place);
}

void tap_log_sort_by_id(struct tap_log *log)
{
    if (log->count)
        qsort(log->records, log->count, sizeof *log->records, by_id);
}
