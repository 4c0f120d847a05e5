#include "ops/ledger.h"

#include "base/budget.h"
#include "base/limit.h"
#include "ops/polled.h"
#include "ops/tensor/strings.h"

/* Two headers and the slack for alignment, which are most of a small element of a sequence. */
enum { BLOB_OVERHEAD = 3 * CACHE_LINE };

bool ledger_check(const struct ledger *ledger, size_t more, struct error *err)
{
    if (more <= limits.request_bytes - ledger->arena_bytes - ledger->taken_bytes)
        return true;
    return fail(err, ERR_EXHAUSTED,
                "with %zu more bytes the request would pass the limit of %zu MiB of working "
                "memory (--max-request-memory)",
                more, limits.request_bytes >> 20);
}

static bool take(struct ledger *ledger, size_t bytes, struct error *err)
{
    if (!ledger_check(ledger, bytes, err) || !budget_take(bytes, err))
        return false;
    ledger->taken_bytes += bytes;
    return true;
}

static void give_back(struct ledger *ledger, size_t bytes)
{
    ledger->taken_bytes -= bytes;
    budget_release(bytes);
}

/* The blob lies in the data of an ordinary one, so its own `allocation` can hold the ledger. */
struct blob *ledger_new_blob(struct ledger *ledger, size_t size, struct error *err)
{
    const size_t counted = MIN(size, SIZE_MAX - BLOB_OVERHEAD) + BLOB_OVERHEAD;
    if (!take(ledger, counted, err))
        return NULL;
    const struct blob *outer = blob_new(CACHE_LINE + size);
    if (!outer) {
        give_back(ledger, counted);
        return fail_null(err, ERR_EXHAUSTED, "out of memory for %zu bytes", size);
    }
    struct blob *blob = blob_init(outer->data, size, ledger_release_blob);
    blob->allocation = ledger;
    return blob;
}

void ledger_release_blob(struct blob *blob)
{
    struct ledger *ledger = blob->allocation;
    const size_t counted = blob->size + BLOB_OVERHEAD;
    blob_unref(blob_of(blob));
    if (ledger)
        give_back(ledger, counted);
}

void ledger_detach(struct blob *blob)
{
    if (blob->release == ledger_release_blob)
        blob->allocation = NULL;
}

static struct blob *blob_for(struct ledger *ledger, const struct tensor *tensor, size_t size,
                             struct error *err)
{
    struct blob *blob = ledger_new_blob(ledger, size, err);
    if (!blob)
        error_prefix(err, "a result of shape %s", shape_text(&tensor->shape).chars);
    return blob;
}

bool ledger_allocate(struct ledger *ledger, struct tensor *tensor, struct error *err)
{
    tensor->blob = blob_for(ledger, tensor, tensor_bytes(tensor), err);
    tensor->data = tensor->blob ? tensor->blob->data : NULL;
    return tensor->blob != NULL;
}

bool ledger_own(struct ledger *ledger, struct tensor *tensor, struct error *err)
{
    struct blob *blob = blob_for(ledger, tensor, tensor_clone_bytes(tensor), err);
    if (!blob)
        return false;
    const struct tensor old = *tensor;
    const size_t bytes = tensor_bytes(tensor);
    tensor->blob = blob;
    tensor->data = blob->data;
    if (old.type == DT_STRING)
        strings_to_wire(&old, (char *)blob->data + bytes, blob->data);
    else if (!old.blob)
        polled_copy(blob->data, old.data, bytes);
    else if (bytes > 0) /* a poll would leak the old blob */
        memcpy(blob->data, old.data, bytes);
    blob_unref(old.blob);
    return true;
}

static bool admit(struct heap *heap, size_t bytes, struct error *err)
{
    return take(ledger_of(heap), bytes, err);
}

struct ledger_heap ledger_heap(struct ledger *ledger)
{
    return (struct ledger_heap){{.admit = admit}, ledger};
}

void ledger_heap_clear(struct ledger_heap *heap)
{
    if (heap->heap.bytes > 0)
        give_back(heap->ledger, heap_clear(&heap->heap));
}

struct ledger *ledger_of(struct heap *heap)
{
    return CONTAINER_OF(heap, struct ledger_heap, heap)->ledger;
}
