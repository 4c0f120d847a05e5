/* The memory of one reply. The caller holds only its root, and inferd_free() takes it all. */
#pragma once

#include "lib/message.h"

struct reply;

/* Takes over the message, unless it returns NULL for lack of memory. */
struct reply *reply_new(struct message *message, size_t root_size);

const struct message *reply_message(const struct reply *reply);

/* Zeroed, as is all that reply_allocate() returns. */
void *reply_root(struct reply *reply);

/* NULL if memory ran out, or if the reply has grown out of all proportion to its message. */
void *reply_allocate(struct reply *reply, size_t size);
bool reply_is_exhausted(const struct reply *reply);

/* Sets `*destination` to the reply, or frees the reply if the caller wants none. */
#define hand_over(destination, root)                                                               \
    ((destination) ? (void)(*(destination) = (root)) : inferd_free(root))
