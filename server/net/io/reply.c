#include "net/io/reply.h"

#include <stdlib.h>

#include "base/budget.h"
#include "base/checked.h"
#include "net/io/message.h"

/* A smaller reply is never refused, and is counted when it is complete. */
enum { CHARGED_AT_ONCE_BYTES = 1 << 20 };

static bool fail_too_large(size_t size, struct error *err)
{
    return fail(err, ERR_EXHAUSTED, "a reply of %zu bytes is over the limit of %d", size,
                MESSAGE_MAX_BYTES);
}

struct reply *reply_new(size_t own_bytes, size_t shared_count, struct error *err)
{
    if (own_bytes > MESSAGE_MAX_BYTES) {
        fail_too_large(own_bytes, err);
        return NULL;
    }
    /* Own bytes make one piece before each shared one, and one at the end. */
    size_t header = sizeof(struct reply) + (2 * shared_count + 1) * sizeof(struct piece);
    const size_t charge = own_bytes >= CHARGED_AT_ONCE_BYTES ? own_bytes : 0;
    if (charge > 0 && !budget_take(charge, err))
        return NULL;
    struct reply *reply = malloc(header + GRPC_PREFIX_BYTES + own_bytes);
    if (!reply) {
        budget_release(charge);
        return fail_null(err, ERR_EXHAUSTED, "out of memory");
    }
    uint8_t *prefix = (uint8_t *)reply + header;
    *reply = (struct reply){.size = GRPC_PREFIX_BYTES,
                            .charge = charge,
                            .room = prefix + GRPC_PREFIX_BYTES,
                            .piece_count = 1};
    reply->pieces[0] = (struct piece){prefix, GRPC_PREFIX_BYTES, NULL};
    return reply;
}

uint8_t *reply_extend(struct reply *reply, size_t size)
{
    uint8_t *place = reply->room;
    if (reply->pieces[reply->piece_count - 1].owner)
        reply->pieces[reply->piece_count++] = (struct piece){.data = place};
    reply->pieces[reply->piece_count - 1].size += size;
    reply->room += size;
    reply->size += size;
    return place;
}

void reply_share(struct reply *reply, const void *data, size_t size, struct blob *owner)
{
    if (size == 0)
        return;
    reply->pieces[reply->piece_count++] = (struct piece){data, size, blob_ref(owner)};
    reply->skipped_bytes += owner ? (size_t)((const char *)data - (char *)owner->data) : 0;
    reply->size += size;
}

struct reply *reply_of_blob(struct blob *blob, size_t size, struct error *err)
{
    struct reply *reply = reply_new(0, 1, err);
    if (reply)
        reply_share(reply, blob->data, size, blob);
    blob_unref(blob);
    return reply;
}

bool reply_seal(struct reply *reply, enum grpc_flag flag, struct error *err)
{
    size_t size = reply->size - GRPC_PREFIX_BYTES;
    if (size > MESSAGE_MAX_BYTES)
        return fail_too_large(size, err);
    grpc_write_prefix((uint8_t *)reply->pieces[0].data, flag, (uint32_t)size);
    return true;
}

void reply_seal_bare(struct reply *reply)
{
    reply->pieces[0].data += GRPC_PREFIX_BYTES;
    reply->pieces[0].size -= GRPC_PREFIX_BYTES;
    reply->size -= GRPC_PREFIX_BYTES;
}

void reply_charge(struct reply *reply)
{
    const size_t full = MAX(sizeof *reply + reply->size + reply->skipped_bytes, reply->charge);
    budget_add(full - reply->charge);
    reply->charge = full;
}

size_t reply_send(struct reply *reply, struct write_vector *vector, size_t limit)
{
    size_t total = MIN(limit, reply->size);
    for (size_t left = total; left > 0;) {
        struct piece *piece = &reply->pieces[reply->sent_pieces];
        size_t size = MIN(left, piece->size);
        write_vector_add(vector, piece->data, size, piece->owner);
        piece->data += size;
        piece->size -= size;
        reply->sent_pieces += piece->size == 0;
        left -= size;
    }
    reply->size -= total;
    return total;
}

void reply_free(struct reply *reply)
{
    if (!reply)
        return;
    if (reply->charge > 0)
        budget_release(reply->charge);
    for (size_t i = 0; i < reply->piece_count; i++)
        blob_unref(reply->pieces[i].owner);
    free(reply);
}

void grpc_write_prefix(uint8_t prefix[GRPC_PREFIX_BYTES], enum grpc_flag flag, uint32_t size)
{
    prefix[0] = (uint8_t)flag;
    for (int i = GRPC_PREFIX_BYTES - 1; i > 0; i--, size >>= 8)
        prefix[i] = (uint8_t)size;
}
