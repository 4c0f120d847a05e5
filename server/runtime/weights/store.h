/* The forms of a model's constants that its plans run on: packed for a kernel, or converted to
 * another type. Plans share them, and each lasts while some plan holds it. Safe on any thread. */
#pragma once

#include "ops/tuned/backend.h"
#include "runtime/graph/graph.h"

/* Read-only to its holders. */
struct weight {
    struct blob *blob;
    size_t saturated;      /* finite values that were clamped to a 16-bit type's range */
    struct blob *original; /* of a mere copy, since a workload may point into that too */
};

struct weight_store *weight_store_new(struct error *err);
struct weight_store *weight_store_ref(struct weight_store *store);
void weight_store_unref(struct weight_store *store);

/* Finds or makes a form of a constant: packed, or with no packing just converted, or with no
 * conversion either just copied. A constant has room for four packings; one more gets
 * ERR_UNSUPPORTED. */
const struct weight *weight_acquire(struct weight_store *store, const struct slot *constant,
                                    const struct packing *packing, struct error *err);
void weight_release(struct weight_store *store, const struct weight *weight);

/* Carries out the constant's conversion into a new blob. Adds to `saturated` the values that were
 * too large for a 16-bit type. */
bool constant_convert(const struct slot *constant, struct tensor *result, size_t *saturated,
                      struct error *err);
