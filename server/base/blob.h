/* Bytes with shared ownership: constants, packed weights and the outputs of a request. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the data can leave resident memory; see pages.h. */
enum blob_place { BLOB_RESIDENT, BLOB_MAPPED, BLOB_MOVING, BLOB_FILED };

struct blob {
    void *data; /* aligned to a cache line, unless it lies in a spool; not written once shared */
    size_t size;
    uint64_t id; /* never reused, so it identifies the content even after the blob is gone */
    atomic_size_t references;
    _Atomic enum blob_place place;
    void (*release)(struct blob *blob); /* gives its memory back */
    void *allocation;                   /* what malloc gave, if the blob is on the heap */
};

/* Both return one reference, or NULL when memory runs out. A new blob is not zeroed. */
struct blob *blob_new(size_t size);
struct blob *blob_copy(const void *data, size_t size);

/* Makes a blob in `memory`, which is aligned to a cache line and has CACHE_LINE + `size` bytes. */
struct blob *blob_init(void *memory, size_t size, void (*release)(struct blob *blob));

/* The blob whose `data` this is. */
struct blob *blob_of(void *data);

/* Both accept NULL and are safe on any thread. */
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
