/* protobuf-c's decoder under a memory budget and a depth limit; it has neither of its own. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/blob.h"

/* Owns all that was decoded through it. A zeroed one is ready for use. */
struct decoder {
    struct arena arena;
    struct blob **blobs; /* the large allocations */
    size_t blob_count;
    bool for_request; /* decoding then counts against --max-memory while it lasts */
};

/* Returns the message, or NULL with ERR_INVALID or ERR_EXHAUSTED. It may take memory in proportion
 * to `size`. Every string field of the result is valid UTF-8 and had no NUL inside. */
void *decode_message(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                     const void *data, size_t size, struct error *err);

/* A reference to the content of a decoded bytes field, which outlives the decoder. A large field
 * is not copied. NULL when memory runs out. */
struct blob *decoder_share(const ProtobufCBinaryData *field);

void decoder_free(struct decoder *decoder);

/* Walks the fields of an encoded message without copying them. */
struct wire_reader {
    const uint8_t *at, *end;
    bool malformed;
};

struct wire_field {
    uint32_t number;
    ProtobufCWireType type;
    uint64_t value;       /* of a varint */
    const uint8_t *start; /* of the tag */
    const uint8_t *data;  /* the payload, which ends the field */
    size_t size;
};

/* False at the end, or with `malformed` set. */
bool wire_next(struct wire_reader *reader, struct wire_field *field);

/* The same, but it stops before a length-prefixed payload, whose length it puts in `value`. */
bool wire_next_head(struct wire_reader *reader, struct wire_field *field);
