#include "net/io/message.h"

#include <assert.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/budget.h"
#include "base/checked.h"
#include "base/limit.h"
#include "net/io/recycler.h"

enum {
    /* Never refused, so that health checks pass. The call that it belongs to was admitted. */
    NEVER_REFUSED_BYTES = 1024,
    /* A message up to this size is allocated whole at once, from malloc's already mapped pages. */
    RESERVE_MAX_BYTES = 8 << 20,
    ALL_RESERVED_MAX_BYTES = 128 << 20,
    /* Others grow: on the heap at first, and then as a mapping, which needs no copy. */
    HEAP_MAX_BYTES = 256 << 10,
    HUGE_PAGES_MIN_BYTES = 4 << 20,
    UNCOUNTED_SHARE = 16,
};

/* Totals over incomplete messages. The budget counts only the bytes that have arrived, but an
 * up-front allocation or a huge page can make more than that resident. So each is used only while
 * its total is a small share of the limit. */
static atomic_size_t unfinished_bytes, reserved_bytes;

/* mremap may take addresses that another thread has unmapped. ThreadSanitizer does not see that
 * call, so this count shows it the order of the two. */
static atomic_uint unmappings;

bool message_check_size(size_t size, size_t limit, struct error *err)
{
    if (size <= limit)
        return true;
    return fail(err, ERR_EXHAUSTED, "a message of %zu bytes is over the limit of %zu (%s)", size,
                limit, limit == limits.message_bytes ? "--max-message-size" : "for this call");
}

static void place(struct message *message, void *memory, size_t capacity)
{
    bool announced = message->full_size != MESSAGE_SIZE_UNKNOWN;
    uintptr_t end = (uintptr_t)memory + (announced ? message->full_size : 0);
    message->memory = memory;
    message->capacity = capacity;
    message->data = (uint8_t *)memory + (round_up(end, CACHE_LINE) - end);
}

static void *map(const struct message *message, size_t capacity)
{
    size_t size = capacity + CACHE_LINE;
    void *memory =
        message->mapped
            ? mremap(message->memory, message->capacity + CACHE_LINE, size, MREMAP_MAYMOVE)
            : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    (void)atomic_load(&unmappings);
    /* Page faults are most of the cost of receiving, and the loop pays for them. */
    if (capacity >= HUGE_PAGES_MIN_BYTES &&
        atomic_load(&unfinished_bytes) - message->size <= limits.memory_bytes / UNCOUNTED_SHARE / 2)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static bool grow(struct message *message, size_t capacity, bool on_heap, struct error *err)
{
    struct message old = *message;
    void *memory = on_heap ? recycler_take(capacity + CACHE_LINE) : map(message, capacity);
    if (!memory)
        return fail_memory(err);
    place(message, memory, capacity);
    message->mapped = !on_heap;
    if (old.memory && !old.mapped) {
        memcpy(message->data, old.data, old.size);
        recycler_give(old.memory);
    }
    return true;
}

static bool may_reserve(size_t size)
{
    size_t most = MIN((size_t)ALL_RESERVED_MAX_BYTES, limits.memory_bytes / UNCOUNTED_SHARE);
    return size <= RESERVE_MAX_BYTES && atomic_load(&reserved_bytes) + size <= most;
}

bool message_begin(struct message *message, size_t full_size, struct error *err)
{
    *message = (struct message){.full_size = full_size};
    if (full_size <= NEVER_REFUSED_BYTES)
        return grow(message, full_size, true, err);
    if (full_size == MESSAGE_SIZE_UNKNOWN)
        return grow(message, NEVER_REFUSED_BYTES, true, err);

    /* What cannot fit is refused before it is sent. It might yet turn out to be urgent. */
    if (!budget_check(full_size, PRIORITY_HIGH, err))
        return false;
    if (full_size > limits.memory_bytes / 2)
        return fail(err, ERR_EXHAUSTED,
                    "no room for %zu bytes: requests that are still arriving may take half of %zu "
                    "MiB (--max-memory)",
                    full_size, limits.memory_bytes >> 20);
    message->reserved = may_reserve(full_size);
    if (message->reserved)
        atomic_fetch_add(&reserved_bytes, full_size);
    return grow(message, message->reserved ? full_size : NEVER_REFUSED_BYTES, true, err);
}

static void stop_waiting(struct message *message)
{
    if (message->size > 0)
        atomic_fetch_sub(&unfinished_bytes, message->size);
    if (message->reserved)
        atomic_fetch_sub(&reserved_bytes, message->full_size);
    message->reserved = false;
}

bool message_append(struct message *message, const uint8_t *data, size_t size, struct error *err)
{
    assert(size <= message_missing(message));
    if (size == 0)
        return true;
    size_t needed = message->size + size;
    size_t capacity = MIN(MAX(needed, 2 * message->capacity), message->full_size);
    if (needed > message->capacity && !grow(message, capacity, capacity <= HEAP_MAX_BYTES, err))
        return false;
    if (message->full_size <= NEVER_REFUSED_BYTES)
        budget_add(size);
    else if (!budget_take(size, err))
        return false;
    memcpy(message->data + message->size, data, size);
    if (needed == message->full_size)
        stop_waiting(message);
    else
        atomic_fetch_add(&unfinished_bytes, size);
    message->size = needed;
    return true;
}

void message_finish(struct message *message)
{
    if (message_missing(message) > 0)
        stop_waiting(message);
    message->full_size = message->size;
}

struct message message_move(struct message *source)
{
    struct message message = *source;
    *source = (struct message){0};
    return message;
}

void message_free(struct message *message)
{
    if (!message->memory && !message->reserved) {
        *message = (struct message){0};
        return;
    }
    message_finish(message);
    if (message->size > 0)
        budget_release(message->size);
    if (message->mapped) {
        atomic_fetch_add(&unmappings, 1);
        munmap(message->memory, message->capacity + CACHE_LINE);
    } else {
        recycler_give(message->memory);
    }
    *message = (struct message){0};
}
