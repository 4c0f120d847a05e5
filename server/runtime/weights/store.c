#include "runtime/weights/store.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/pages.h"
#include "ops/polled.h"

enum { BUCKETS = 1024, MAX_PACKINGS = 4 };

/* The key that identifies a constant in the store. */
struct identity {
    uint64_t blob;
    const void *data;
    size_t count;
    enum dtype type, rounded;
};

struct store_entry {
    struct weight weight;
    struct identity identity;
    struct packing packing; /* zeroed for a constant that is only converted */
    size_t holders;
    struct store_entry *next;
};

struct weight_store {
    pthread_mutex_t lock; /* held while packing, so that nothing is packed twice */
    struct store_entry *buckets[BUCKETS];
    struct huge_region region;
    atomic_size_t references;
};

struct weight_store *weight_store_new(struct error *err)
{
    struct weight_store *store = calloc(1, sizeof *store);
    if (!store)
        return fail_null_memory(err);
    store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    atomic_init(&store->references, 1);
    return store;
}

struct weight_store *weight_store_ref(struct weight_store *store)
{
    atomic_fetch_add(&store->references, 1);
    return store;
}

void weight_store_unref(struct weight_store *store)
{
    if (!store || atomic_fetch_sub(&store->references, 1) != 1)
        return;
    huge_region_free(&store->region);
    free(store);
}

static bool same_constant(const struct identity *a, const struct identity *b)
{
    return a->blob == b->blob && a->data == b->data && a->count == b->count && a->type == b->type &&
           a->rounded == b->rounded;
}

static bool same_packing(const struct packing *a, const struct packing *b)
{
    if (!a->format || !b->format)
        return a->format == b->format;
    return strcmp(a->format, b->format) == 0 && a->bytes == b->bytes &&
           memcmp(a->geometry, b->geometry, sizeof a->geometry) == 0;
}

static bool make_copy(const struct tensor *constant, struct weight *weight, struct error *err)
{
    struct tensor copy = *constant;
    if (!constant_allocate(&copy, err))
        return false;
    polled_copy(copy.data, constant->data, tensor_bytes(constant));
    weight->blob = copy.blob;
    weight->original = blob_ref(constant->blob);
    return true;
}

static bool make(struct weight_store *store, const struct slot *constant,
                 const struct packing *packing, struct weight *weight, struct error *err)
{
    struct tensor source = constant->tensor;
    if (constant->conversion.stored == DT_NONE && !packing->format)
        return make_copy(&source, weight, err);
    blob_make_room(source.blob);
    if (constant->conversion.stored == DT_NONE)
        blob_ref(source.blob);
    else if (!constant_convert(constant, &source, &weight->saturated, err))
        return false;
    if (!packing->format) {
        weight->blob = source.blob;
        return true;
    }
    weight->blob = blob_new_huge(&store->region, packing->bytes);
    if (weight->blob)
        packing->pack(packing, &source, weight->blob->data);
    blob_unref(source.blob);
    return weight->blob || fail_memory(err);
}

static struct store_entry *find_or_make(struct weight_store *store, const struct slot *constant,
                                        struct store_entry wanted, struct error *err)
{
    struct store_entry **bucket = &store->buckets[wanted.identity.blob % BUCKETS];
    int packings = 0;
    for (struct store_entry *entry = *bucket; entry; entry = entry->next) {
        if (!same_constant(&entry->identity, &wanted.identity))
            continue;
        if (same_packing(&entry->packing, &wanted.packing))
            return entry;
        packings += entry->packing.format != NULL;
    }
    if (wanted.packing.format && packings >= MAX_PACKINGS)
        return fail_null(err, ERR_UNSUPPORTED, "the weights are already packed in %d other ways",
                         MAX_PACKINGS);

    struct store_entry *entry = malloc(sizeof *entry);
    if (!(entry ? make(store, constant, &wanted.packing, &wanted.weight, err) : fail_memory(err))) {
        free(entry);
        return NULL;
    }
    *entry = wanted;
    entry->next = *bucket;
    *bucket = entry;
    /* At once, so that a model is never resident in both forms. */
    blob_page_out(constant->tensor.blob);
    return entry;
}

const struct weight *weight_acquire(struct weight_store *store, const struct slot *constant,
                                    const struct packing *packing, struct error *err)
{
    const struct conversion *conversion = &constant->conversion;
    struct store_entry wanted = {
        .identity.blob = constant->tensor.blob->id,
        .identity.data = conversion->stored == DT_NONE ? constant->tensor.data : conversion->source,
        .identity.count = (size_t)tensor_count(&constant->tensor),
        .identity.type = constant->tensor.type,
        .identity.rounded = conversion->rounded,
        .packing = packing ? *packing : (struct packing){0},
    };
    pthread_mutex_lock(&store->lock);
    struct store_entry *entry = find_or_make(store, constant, wanted, err);
    if (entry)
        entry->holders++;
    pthread_mutex_unlock(&store->lock);
    return entry ? &entry->weight : NULL;
}

void weight_release(struct weight_store *store, const struct weight *weight)
{
    struct store_entry *entry = CONTAINER_OF(weight, struct store_entry, weight);
    pthread_mutex_lock(&store->lock);
    bool last = --entry->holders == 0;
    if (last) {
        struct store_entry **link = &store->buckets[entry->identity.blob % BUCKETS];
        while (*link != entry)
            link = &(*link)->next;
        *link = entry->next;
    }
    pthread_mutex_unlock(&store->lock);
    if (last) {
        blob_unref(weight->blob);
        blob_unref(weight->original);
        free(entry);
    }
}
