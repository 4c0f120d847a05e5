#include "formats/protobuf/decode.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "base/limit.h"
#include "base/pages.h"
#include "base/text.h"

enum {
    LARGE_SIZE = 1 << 12, /* an allocation from this size on is a blob */
    MAX_FIELD_NUMBER = (1 << 29) - 1,

    /* Beyond its strings and arrays, a message may take this much for its structures. */
    STRUCTURE_FLOOR = 4 << 20,
    STRUCTURE_PER_BYTE = 32,
    STRUCTURE_CEILING = 512 << 20,

    CHARGE_STEP = 64 << 10,
};

static bool read_varint(struct wire_reader *reader, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool read_payload(struct wire_reader *reader, struct wire_field *field, uint64_t size)
{
    if (size > (uint64_t)(reader->end - reader->at))
        return false;
    field->data = reader->at;
    field->size = (size_t)size;
    reader->at += size;
    return true;
}

static inline bool read_field(struct wire_reader *reader, struct wire_field *field, bool only_head)
{
    uint64_t tag, size;
    if (!read_varint(reader, &tag) || tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return false;
    field->number = (uint32_t)(tag >> 3);
    field->type = (ProtobufCWireType)(tag & 7);
    switch (field->type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        field->data = reader->at;
        if (!read_varint(reader, &field->value))
            return false;
        field->size = (size_t)(reader->at - field->data);
        return true;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return read_payload(reader, field, 8);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return read_payload(reader, field, 4);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (only_head)
            return read_varint(reader, &field->value);
        return read_varint(reader, &size) && read_payload(reader, field, size);
    default:
        return false;
    }
}

static inline bool read_next(struct wire_reader *reader, struct wire_field *field, bool only_head)
{
    if (reader->malformed || reader->at == reader->end)
        return false;
    *field = (struct wire_field){.start = reader->at};
    reader->malformed = !read_field(reader, field, only_head);
    return !reader->malformed;
}

bool wire_next(struct wire_reader *reader, struct wire_field *field)
{
    return read_next(reader, field, false);
}

bool wire_next_head(struct wire_reader *reader, struct wire_field *field)
{
    return read_next(reader, field, true);
}

/* The most that a field's content takes once decoded. */
static uint64_t content_size(const ProtobufCFieldDescriptor *schema, size_t size)
{
    switch (schema ? schema->type : PROTOBUF_C_TYPE_BYTES) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
        return (uint64_t)size * sizeof(int64_t);
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_BOOL:
        return (uint64_t)size * sizeof(int32_t);
    default:
        return size;
    }
}

static bool check_text(const uint8_t *data, size_t size, struct error *err)
{
    size_t plain = 0;
    while (plain < size && data[plain] != 0 && data[plain] < 0x80)
        plain++;
    if (plain == size)
        return true;
    char *copy = strndup((const char *)data, size);
    if (!copy)
        return fail_memory(err);
    bool valid = strlen(copy) == size && utf8_is_valid(copy);
    free(copy);
    return valid || fail(err, ERR_INVALID, "expected UTF-8 text without NUL bytes");
}

/* A first walk over a message, for what protobuf-c does not check. */
struct scan {
    const uint8_t *origin;
    uint64_t content; /* bytes of strings and arrays */
    struct error *err;
};

static bool scan_message(struct scan *scan, const ProtobufCMessageDescriptor *type,
                         const uint8_t *data, size_t size, size_t depth)
{
    if (depth > limits.nesting)
        return fail(scan->err, ERR_INVALID,
                    "messages are nested more than %zu deep (--max-nesting)", limits.nesting);
    if (size == 0)
        return true;
    struct wire_reader reader = {.at = data, .end = data + size};
    struct wire_field field = {0};
    while (wire_next(&reader, &field)) {
        if (field.type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            continue;
        const ProtobufCFieldDescriptor *schema =
            protobuf_c_message_descriptor_get_field(type, field.number);
        if (schema && schema->type == PROTOBUF_C_TYPE_MESSAGE) {
            if (!scan_message(scan, schema->descriptor, field.data, field.size, depth + 1))
                return false;
            continue;
        }
        if (schema && schema->type == PROTOBUF_C_TYPE_STRING &&
            !check_text(field.data, field.size, scan->err))
            return wrap(scan->err, "%s.%s", type->short_name, schema->name);
        scan->content += content_size(schema, field.size);
    }
    if (reader.malformed)
        return fail(scan->err, ERR_INVALID, "a field of %s at byte %td is malformed or cut off",
                    type->short_name, field.start - scan->origin);
    return true;
}

static void *allocate_blob(struct decoder *decoder, size_t size)
{
    struct blob **blobs =
        arena_grow(&decoder->arena, decoder->blobs, decoder->blob_count, sizeof(struct blob *));
    if (!blobs)
        return NULL;
    decoder->blobs = blobs;
    struct blob *blob = decoder->for_request ? blob_new(size) : blob_new_bulk(size);
    if (!blob)
        return NULL;
    blobs[decoder->blob_count++] = blob;
    return blob->data;
}

struct unpacking {
    struct decoder *decoder;
    size_t allowed, used, charged;
    bool failed; /* for want of memory, which `err` explains */
    struct error *err;
};

static bool make_room(struct unpacking *unpacking, size_t size)
{
    size_t cost = round_up(size, _Alignof(max_align_t));
    if (MAX(size, cost) > unpacking->allowed - unpacking->used)
        return fail(unpacking->err, ERR_EXHAUSTED,
                    "it does not fit the %zu bytes allowed for decoding it", unpacking->allowed);
    unpacking->used += cost;
    size_t due = unpacking->used - unpacking->charged;
    if (!unpacking->decoder->for_request || due < CHARGE_STEP)
        return true;
    if (!budget_take(due, unpacking->err))
        return false;
    unpacking->charged += due;
    return true;
}

static void *allocate(void *context, size_t size)
{
    struct unpacking *unpacking = context;
    struct decoder *decoder = unpacking->decoder;
    void *memory = NULL;
    if (make_room(unpacking, size)) {
        memory =
            size >= LARGE_SIZE ? allocate_blob(decoder, size) : arena_alloc(&decoder->arena, size);
        if (!memory)
            (void)fail_memory(unpacking->err);
    }
    unpacking->failed |= !memory;
    return memory;
}

/* Nothing is refunded, so the allowance also bounds the copying when submessages are merged. */
static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *decode_message(struct decoder *decoder, const ProtobufCMessageDescriptor *type,
                     const void *data, size_t size, struct error *err)
{
    if (size > INT_MAX)
        return fail_null(err, ERR_EXHAUSTED, "%s takes %zu bytes, and protobuf allows at most %d",
                         type->short_name, size, INT_MAX);
    struct scan scan = {.origin = data, .err = err};
    if (!scan_message(&scan, type, data, size, 0))
        return NULL;

    uint64_t structure = STRUCTURE_FLOOR + (uint64_t)size * STRUCTURE_PER_BYTE;
    uint64_t allowed = scan.content + MIN(structure, STRUCTURE_CEILING);
    struct unpacking unpacking = {decoder, (size_t)MIN(allowed, SIZE_MAX), .err = err};
    ProtobufCAllocator allocator = {.alloc = allocate, .free = keep, .allocator_data = &unpacking};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    if (unpacking.charged)
        budget_release(unpacking.charged);
    if (message)
        return message;
    if (unpacking.failed)
        error_prefix(err, "%s of %zu bytes", type->short_name, size);
    else
        error_set(err, ERR_INVALID, "a field of %s does not have the type that its schema gives",
                  type->short_name);
    return NULL;
}

struct blob *decoder_share(const ProtobufCBinaryData *field)
{
    if (field->len >= LARGE_SIZE)
        return blob_ref(blob_of(field->data));
    return blob_copy_bulk(field->data, field->len);
}

void decoder_free(struct decoder *decoder)
{
    for (size_t i = 0; i < decoder->blob_count; i++)
        blob_unref(decoder->blobs[i]);
    arena_free(&decoder->arena);
    *decoder = (struct decoder){0};
}
