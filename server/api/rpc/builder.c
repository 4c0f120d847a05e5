#include "api/rpc/builder.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "formats/json/encode.h"

/* A tag and a length. */
enum { FIELD_HEADER_MAX_BYTES = 5 + 10 };

void *builder_array(struct builder *builder, size_t count, size_t element_size)
{
    void *array = arena_array(builder->arena, count, element_size);
    builder->failed |= !array;
    return array;
}

void *builder_message(struct builder *builder, const ProtobufCMessageDescriptor *type)
{
    void *message = builder_array(builder, 1, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

void *builder_messages(struct builder *builder, const ProtobufCMessageDescriptor *type,
                       size_t count)
{
    void **messages = builder_array(builder, count, sizeof *messages);
    for (size_t i = 0; messages && i < count; i++)
        if (!(messages[i] = builder_message(builder, type)))
            return NULL;
    return messages;
}

static char *copy_text(struct builder *builder, const char *text)
{
    char *copy = arena_string(builder->arena, text);
    builder->failed |= !copy;
    return copy ? copy : "";
}

char *builder_text(struct builder *builder, const char *text)
{
    if (!text)
        return "";
    if (utf8_is_valid(text))
        return (char *)text;
    char *copy = copy_text(builder, text);
    utf8_repair(copy);
    return copy;
}

char *builder_decimal(struct builder *builder, int64_t number)
{
    char digits[sizeof "-9223372036854775808"];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    return copy_text(builder, digits);
}

struct span tensor_wire(const struct tensor *tensor)
{
    const uint8_t *data = tensor->data;
    const size_t bytes = tensor_bytes(tensor);
    if (tensor->type != DT_STRING)
        return (struct span){data, bytes};
    assert(data == tensor->blob->data);
    assert(bytes == 0 || *(const uint8_t *const *)tensor->data == data + bytes);
    return (struct span){data + bytes, tensor->blob->size - bytes};
}

struct field_header {
    uint8_t bytes[FIELD_HEADER_MAX_BYTES];
    size_t size;
};

static void add_varint(struct field_header *header, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        header->bytes[header->size++] = (uint8_t)(value | 0x80);
    header->bytes[header->size++] = (uint8_t)value;
}

static struct field_header field_header(uint32_t number, size_t payload_size)
{
    struct field_header header = {0};
    add_varint(&header, (uint64_t)number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    add_varint(&header, payload_size);
    return header;
}

static void append_header(struct reply *reply, struct field_header header)
{
    memcpy(reply_extend(reply, header.size), header.bytes, header.size);
}

static size_t payload_size(const struct attachment *attachment)
{
    size_t bytes = tensor_wire(attachment->tensor).size;
    if (!attachment->wrapper)
        return bytes;
    return protobuf_c_message_get_packed_size(attachment->wrapper) +
           field_header(attachment->inner_number, bytes).size + bytes;
}

static void append_attachment(struct reply *reply, const struct attachment *attachment)
{
    const struct span wire = tensor_wire(attachment->tensor);
    append_header(reply, field_header(attachment->number, payload_size(attachment)));
    if (attachment->wrapper) {
        const size_t wrapper_size = protobuf_c_message_get_packed_size(attachment->wrapper);
        protobuf_c_message_pack(attachment->wrapper, reply_extend(reply, wrapper_size));
        append_header(reply, field_header(attachment->inner_number, wire.size));
    }
    reply_share(reply, wire.data, wire.size, attachment->tensor->blob);
}

bool builder_check(const struct builder *builder, struct error *err)
{
    return !builder->failed || fail_memory(err);
}

struct reply *builder_pack_inside(const struct builder *builder, uint32_t number,
                                  const ProtobufCMessage *message,
                                  const struct attachment *attachments, size_t count,
                                  struct error *err)
{
    if (!builder_check(builder, err))
        return NULL;
    size_t packed = protobuf_c_message_get_packed_size(message);
    size_t size = packed, shared = 0;
    for (size_t i = 0; i < count; i++) {
        size_t payload = payload_size(&attachments[i]);
        size += field_header(attachments[i].number, payload).size + payload;
        shared += tensor_wire(attachments[i].tensor).size;
    }
    struct reply *reply = reply_new(FIELD_HEADER_MAX_BYTES + size - shared, count, err);
    if (!reply)
        return NULL;
    if (number != 0)
        append_header(reply, field_header(number, size));
    protobuf_c_message_pack(message, reply_extend(reply, packed));
    for (size_t i = 0; i < count; i++)
        append_attachment(reply, &attachments[i]);
    return reply;
}

struct reply *builder_pack_with(const struct builder *builder, const ProtobufCMessage *message,
                                const struct attachment *attachments, size_t count,
                                struct error *err)
{
    return builder_pack_inside(builder, 0, message, attachments, count, err);
}

static struct reply *pack(const struct builder *builder, const ProtobufCMessage *message, bool bare,
                          struct error *err)
{
    if (!builder->http)
        return builder_pack_with(builder, message, NULL, 0, err);
    if (!builder_check(builder, err))
        return NULL;
    struct buffer json = {0};
    if (bare)
        json_encode_field(&json, message, message->descriptor->fields);
    else
        json_encode(&json, message);
    return buffer_reply(&json, 0, err);
}

struct reply *builder_pack(const struct builder *builder, const ProtobufCMessage *message,
                           struct error *err)
{
    return pack(builder, message, false, err);
}

struct reply *builder_pack_bare(const struct builder *builder, const ProtobufCMessage *message,
                                struct error *err)
{
    return pack(builder, message, true, err);
}

struct reply *buffer_reply(struct buffer *buffer, size_t shared_count, struct error *err)
{
    struct blob *blob = buffer_finish(buffer, err);
    struct reply *reply = blob ? reply_new(0, 1 + shared_count, err) : NULL;
    if (reply)
        reply_share(reply, blob->data, buffer->size, blob);
    blob_unref(blob);
    return reply;
}

const char **builder_service_names(struct builder *builder, const struct service *const *services,
                                   size_t *count)
{
    size_t most = 0;
    while (services[most])
        most++;
    const char **names = builder_array(builder, most, sizeof *names);
    *count = 0;
    for (size_t i = 0; names && i < most; i++)
        if (services[i]->name)
            names[(*count)++] = services[i]->name;
    return names;
}
