/* What one run has used, which counts against the request's limits and against the budget. A
 * ledger, and each blob until it leaves the ledger, belong to the thread of that run. */
#pragma once

#include "ops/heap.h"
#include "ops/tensor/tensor.h"

/* Starts as zeros. */
struct ledger {
    size_t arena_bytes; /* of working memories, which count in the budget by themselves */
    size_t taken_bytes; /* from the budget, for blobs and heaps */
    size_t iterations;  /* of all its loops so far */
};

/* Whether the request's limit allows that many more bytes. */
bool ledger_check(const struct ledger *ledger, size_t more, struct error *err);

/* A blob that counts until its last reference goes. It is not zeroed. */
struct blob *ledger_new_blob(struct ledger *ledger, size_t size, struct error *err);

/* The `release` of such a blob, for one that replaces it to call last. */
void ledger_release_blob(struct blob *blob);

/* Lets a blob outlive the ledger. Its bytes stay in `taken_bytes`. Other blobs are left alone. */
void ledger_detach(struct blob *blob);

/* tensor_allocate, with a blob of the ledger. */
bool ledger_allocate(struct ledger *ledger, struct tensor *tensor, struct error *err);

/* Moves a tensor's values, strings too, to a new blob of the ledger, and releases any that it had.
 * A poll may end it midway; the tensor then holds the new blob. */
bool ledger_own(struct ledger *ledger, struct tensor *tensor, struct error *err);

/* The heap of a segment that is running. */
struct ledger_heap {
    struct heap heap;
    struct ledger *ledger;
};

struct ledger_heap ledger_heap(struct ledger *ledger);
void ledger_heap_clear(struct ledger_heap *heap);

/* For the heap of a descriptor in a run. Folding has no ledger. */
struct ledger *ledger_of(struct heap *heap);
