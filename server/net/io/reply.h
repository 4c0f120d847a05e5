/* An outgoing message as a list of pieces, so that tensors reach the socket from where they were
 * computed. Any one thread may build a reply. */
#pragma once

#include "base/blob.h"
#include "net/io/loop_queue.h"
#include "net/io/write_vector.h"

/* A flag byte and a big-endian length come before each message. */
enum { GRPC_PREFIX_BYTES = 5 };

enum grpc_flag { GRPC_PLAIN = 0, GRPC_COMPRESSED = 1, GRPC_WEB_TRAILERS = 0x80 };

void grpc_write_prefix(uint8_t prefix[GRPC_PREFIX_BYTES], enum grpc_flag flag, uint32_t size);

struct piece {
    const uint8_t *data;
    size_t size;
    struct blob *owner; /* a reference, or NULL for bytes in the reply itself */
};

struct reply {
    size_t size; /* of all that has not been sent, the prefix included */

    /* Private to net/. */
    struct loop_task task;
    struct call *call;
    struct reply *next;
    size_t written_bytes; /* its size, if it came by call_write */
    size_t charge;        /* of the memory budget */
    size_t skipped_bytes; /* that its pieces' owners hold before them, such as strings' pointers */
    uint8_t *room;
    size_t sent_pieces, piece_count;
    struct piece pieces[];
};

/* Makes room for `own_bytes` from reply_extend, and for `shared_count` calls of reply_share. */
struct reply *reply_new(size_t own_bytes, size_t shared_count, struct error *err);

/* Returns the place for the next `size` bytes. */
uint8_t *reply_extend(struct reply *reply, size_t size);

/* Appends bytes that lie in `owner`, and takes a reference to it. */
void reply_share(struct reply *reply, const void *data, size_t size, struct blob *owner);

/* A reply of the first `size` bytes of `blob`, whose reference it takes over even on failure. */
struct reply *reply_of_blob(struct blob *blob, size_t size, struct error *err);

/* One of these two completes a reply. The first fills in the gRPC prefix, and fails if the message
 * is too large to be sent. The second drops the prefix. */
bool reply_seal(struct reply *reply, enum grpc_flag flag, struct error *err);
void reply_seal_bare(struct reply *reply);

/* Counts the reply against the memory budget until the last of it is written. */
void reply_charge(struct reply *reply);

/* Moves the next bytes, at most `limit`, into room reserved in `vector`. Returns how many. */
size_t reply_send(struct reply *reply, struct write_vector *vector, size_t limit);

/* Accepts NULL. */
void reply_free(struct reply *reply);
