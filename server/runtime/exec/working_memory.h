/* All that one request writes while it runs a segment: an arena for its tensors, and for each
 * workload a descriptor that points into it. It only grows, so a warm run allocates nothing. */
#pragma once

#include <pthread.h>

#include "base/eviction.h"
#include "runtime/exec/sharing.h"
#include "runtime/plan/segment.h"

/* Each of a body's first segments has a memory of its own, which stays bound between iterations. */
enum { BODY_MEMORIES = 8 };

struct working_memory {
    struct tensor *values;          /* as segment->values; a blob here is owned */
    struct descriptor *descriptors; /* as segment->steps */
    struct blob *arena, *tables;    /* counted in the budget; as kept memory while idle */
    uint64_t bound;                 /* the serial of the segment that the tables describe */

    struct working_memory *inner[BODY_MEMORIES]; /* for the loops of its segments; made on demand */

    struct working_memory *next; /* in a stock */
    bool used_lately;
    struct sharing sharing; /* of the bound segment */
};

/* Makes the tables describe a segment. Only inputs and results are then left without data. */
bool working_memory_bind(struct working_memory *memory, const struct segment *segment,
                         struct error *err);

/* NULL when memory runs out. */
struct working_memory *working_memory_inner(struct working_memory *memory, size_t index);

/* Under AddressSanitizer, unpoisons (`open`) or poisons the arena ranges that a step uses. */
void working_memory_expose(const struct working_memory *memory, const struct segment *segment,
                           size_t step, bool open);

/* A model's idle working memories, which are the first to go when memory is short. Safe on any
 * thread. */
struct memory_stock {
    pthread_mutex_t lock;
    struct working_memory *idle; /* the one used last comes first */
    struct holders holders;
};

void memory_stock_init(struct memory_stock *stock);

/* Makes one if none is idle. NULL when memory runs out. */
struct working_memory *memory_stock_take(struct memory_stock *stock);

/* Frees it instead, if the budget has no room for it. */
void memory_stock_give_back(struct memory_stock *stock, struct working_memory *memory);

/* Frees those that nobody has taken since the last call. */
void memory_stock_trim(struct memory_stock *stock);
void memory_stock_free(struct memory_stock *stock);
