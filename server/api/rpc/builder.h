/* Building responses. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "formats/buffer.h"
#include "formats/span.h"
#include "net/call/call.h"
#include "ops/tensor/tensor.h"

/* Memory for the parts of one response. When it runs out the functions below return NULL, or an
 * empty string, and packing fails later; so whoever builds a message need only not crash. */
struct builder {
    struct arena *arena;
    bool failed;
    struct http_response *http; /* set for a route, whose messages are packed as JSON */
};

/* Initialised messages: one, and an array of pointers as a repeated field wants it. */
void *builder_message(struct builder *builder, const ProtobufCMessageDescriptor *type);
void *builder_messages(struct builder *builder, const ProtobufCMessageDescriptor *type,
                       size_t count);

void *builder_array(struct builder *builder, size_t count, size_t element_size);

/* `text` itself if it is valid UTF-8, which clients insist on, or else a repaired copy. NULL
 * becomes the empty string. */
char *builder_text(struct builder *builder, const char *text);
char *builder_decimal(struct builder *builder, int64_t number);

/* The bytes that stand for a tensor in a reply. One of strings must come from tensor_clone, as a
 * request's results do. */
struct span tensor_wire(const struct tensor *tensor);

/* A tensor's bytes at the end of a response, in field `number`. They are not copied. */
struct attachment {
    uint32_t number;
    const struct tensor *tensor;
    /* Optional: the field is this message, and the bytes are its field `inner_number`. */
    const ProtobufCMessage *wrapper;
    uint32_t inner_number;
};

/* All of these return NULL on failure. */
struct reply *builder_pack(const struct builder *builder, const ProtobufCMessage *message,
                           struct error *err);

/* For a message of one field. In JSON, only that field's value is written. */
struct reply *builder_pack_bare(const struct builder *builder, const ProtobufCMessage *message,
                                struct error *err);

/* Only for gRPC. */
struct reply *builder_pack_with(const struct builder *builder, const ProtobufCMessage *message,
                                const struct attachment *attachments, size_t count,
                                struct error *err);

/* The same, as field `number` of a message that has no other. */
struct reply *builder_pack_inside(const struct builder *builder, uint32_t number,
                                  const ProtobufCMessage *message,
                                  const struct attachment *attachments, size_t count,
                                  struct error *err);

/* Fails if the builder has run out of memory. */
bool builder_check(const struct builder *builder, struct error *err);

/* Ends a buffer as a reply, with room for `shared_count` calls of reply_share. */
struct reply *buffer_reply(struct buffer *buffer, size_t shared_count, struct error *err);

/* The names of the gRPC services among these, or NULL when memory runs out. */
const char **builder_service_names(struct builder *builder, const struct service *const *services,
                                   size_t *count);
