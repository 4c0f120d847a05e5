#include "lib/reply.h"

#include <stdalign.h>
#include <stdlib.h>

enum {
    BLOCK_SIZE = 2048,
    /* Two bytes of message can ask for a hundred of memory, so there is a budget. */
    BASE_BUDGET = 64 << 20,
    BUDGET_PER_BYTE = 16,
};

struct block {
    struct block *previous;
    size_t used, size;
    alignas(max_align_t) uint8_t bytes[];
};

struct reply {
    struct message message; /* tensors point into it */
    struct block *block;
    uint64_t budget;
    bool exhausted;
    alignas(max_align_t) uint8_t root[];
};

struct reply *reply_new(struct message *message, size_t root_size)
{
    struct reply *reply = calloc(1, sizeof *reply + root_size);
    if (!reply)
        return NULL;
    reply->message = *message;
    reply->budget = BASE_BUDGET + (uint64_t)message->size * BUDGET_PER_BYTE;
    *message = (struct message){0};
    return reply;
}

const struct message *reply_message(const struct reply *reply)
{
    return &reply->message;
}

void *reply_root(struct reply *reply)
{
    return reply->root;
}

static bool add_block(struct reply *reply, size_t size)
{
    struct block *block = size <= reply->budget ? calloc(1, sizeof *block + size) : NULL;
    if (!block)
        return false;
    block->previous = reply->block;
    block->size = size;
    reply->block = block;
    reply->budget -= size;
    return true;
}

void *reply_allocate(struct reply *reply, size_t size)
{
    size_t padded = size + (-size & (alignof(max_align_t) - 1));
    bool fits = reply->block && padded <= reply->block->size - reply->block->used;
    if (size > MAX_MESSAGE_SIZE ||
        (!fits && !add_block(reply, padded > BLOCK_SIZE ? padded : BLOCK_SIZE))) {
        reply->exhausted = true;
        return NULL;
    }
    void *memory = reply->block->bytes + reply->block->used;
    reply->block->used += padded;
    return memory;
}

bool reply_is_exhausted(const struct reply *reply)
{
    return reply->exhausted;
}

void inferd_free(void *reply)
{
    if (!reply)
        return;
    struct reply *whole = (struct reply *)((uint8_t *)reply - offsetof(struct reply, root));
    while (whole->block) {
        struct block *previous = whole->block->previous;
        free(whole->block);
        whole->block = previous;
    }
    message_free(&whole->message);
    free(whole);
}
