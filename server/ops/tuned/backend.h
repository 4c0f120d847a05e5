/* The tuned backend, as the planner sees it. */
#pragma once

#include "base/arena.h"
#include "ops/workload.h"

/* One arrangement of a constant for a kernel. The constant, `format` and `geometry` together must
 * determine the packed bytes: they are the key under which plans share them. */
struct packing {
    const char *format; /* static text */
    int64_t geometry[10];
    size_t bytes;
    void (*pack)(const struct packing *packing, const struct tensor *source, void *packed);
};

/* What the planner lends while a workload is prepared. */
struct preparation {
    struct arena *arena; /* lives as long as the plan */
    int threads;         /* the size of the pool, as a hint for tiling */

    /* Finds or makes the packed form of a constant, aligned to a cache line and valid as long as
     * the plan. NULL with ERR_UNSUPPORTED if the constant already has too many packings. A weight's
     * own data may not exist outside `packing->pack`: read it nowhere else while preparing. */
    const void *(*pack)(struct preparation *preparation, const struct tensor *constant,
                        const struct packing *packing, struct error *err);
};

/* Why there is no tuned workload for a node that has its shapes, as static text; NULL if there is
 * one. Cheap, and reads no data, so the planner can try a node with other types. */
const char *tuned_declines(const struct node *n);

/* Fills a zeroed workload for a node that tuned_declines accepts and that has work. If it still
 * fails with ERR_UNSUPPORTED, the reference runs instead. */
bool tuned_prepare(struct preparation *preparation, const struct node *n, struct workload *workload,
                   struct error *err);
