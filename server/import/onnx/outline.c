#include "import/onnx/outline.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/limit.h"
#include "formats/protobuf/bulk.h"

/* Fields of a Tensor. Packed floats and doubles are stored just as raw_data is. */
enum { FLOAT_DATA = 4, RAW_DATA = 9, DOUBLE_DATA = 10, DETACHED = 536870911 };

/* Fields of an Attribute. */
enum { FLOATS = 7, INTS = 8, STRINGS = 9, STRING_RUNS = 536870911 };

enum {
    LEAST_DETACHED_BYTES = 4 << 10,
    WINDOW_BYTES = 8 << 10,
    LONGEST_HEAD = 20, /* a tag, and a length or a number */
    VARINT_BYTES = 5,  /* of those written here, which are padded so as to be filled in later */
};

struct detached {
    struct blob *blob;
    uint32_t field;
};

/* Some bytes of the file. */
struct extent {
    size_t start, end;
};

struct field {
    uint32_t number;
    ProtobufCWireType type;
    size_t value_bytes;           /* of a number, which ends the field */
    struct extent whole, payload; /* the payload is empty unless it has a length prefix */
};

struct walk {
    struct outline *outline;
    struct file *file;
    struct error *err;

    uint8_t window[WINDOW_BYTES]; /* saves a system call for each small field */
    struct extent in_window;

    uint8_t *encoded; /* the outline so far */
    size_t size, capacity;
};

static size_t length_of(struct extent extent)
{
    return extent.end - extent.start;
}

/* Reading */

static const uint8_t *from_window(const struct walk *walk, struct extent extent)
{
    const bool is_inside =
        extent.start >= walk->in_window.start && extent.end <= walk->in_window.end;
    return is_inside ? walk->window + (extent.start - walk->in_window.start) : NULL;
}

/* Takes the first field off `rest`, without reading its payload. */
static bool next_field(struct walk *walk, struct extent *rest, struct field *field)
{
    const struct extent head = {rest->start, rest->start + MIN(length_of(*rest), LONGEST_HEAD)};
    if (!from_window(walk, head)) {
        const size_t size = MIN(walk->file->size - head.start, WINDOW_BYTES);
        if (!file_read(walk->file, head.start, size, walk->window, walk->err))
            return false;
        walk->in_window = (struct extent){head.start, head.start + size};
    }
    const uint8_t *bytes = walk->window + (head.start - walk->in_window.start);
    struct wire_reader reader = {.at = bytes, .end = bytes + length_of(head)};
    struct wire_field wire;
    if (!wire_next_head(&reader, &wire))
        return fail(walk->err, ERR_INVALID, "a field is malformed");
    const size_t payload = head.start + (size_t)(reader.at - bytes);
    const uint64_t length = wire.type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ? wire.value : 0;
    if (length > rest->end - payload)
        return fail(walk->err, ERR_INVALID, "a field is cut off");
    rest->start = payload + length;
    *field = (struct field){
        wire.number, wire.type, wire.size, {head.start, rest->start}, {payload, rest->start}};
    return true;
}

/* Writing */

static uint8_t *extend(struct walk *walk, size_t size)
{
    if (size > INT_MAX - walk->size)
        return fail_null(walk->err, ERR_EXHAUSTED,
                         "without the raw data of its tensors the model has over %d bytes, which "
                         "is the most that protobuf allows",
                         INT_MAX);
    if (size > walk->capacity - walk->size) {
        const size_t capacity = MAX(walk->size + size, MAX(2 * walk->capacity, WINDOW_BYTES));
        uint8_t *larger = realloc(walk->encoded, capacity);
        if (!larger)
            return fail_null_memory(walk->err);
        walk->encoded = larger;
        walk->capacity = capacity;
    }
    walk->size += size;
    return walk->encoded + walk->size - size;
}

static void put_varint(uint8_t *to, uint32_t value)
{
    for (int i = 0; i < VARINT_BYTES; i++, value >>= 7)
        to[i] = (uint8_t)((value & 0x7F) | (i < VARINT_BYTES - 1 ? 0x80 : 0));
}

static bool add_head(struct walk *walk, uint32_t number, ProtobufCWireType type, uint32_t value)
{
    uint8_t *to = extend(walk, (size_t)2 * VARINT_BYTES);
    if (!to)
        return false;
    put_varint(to, number << 3 | type);
    put_varint(to + VARINT_BYTES, value);
    return true;
}

static bool copy_field(struct walk *walk, struct extent whole)
{
    uint8_t *to = extend(walk, length_of(whole));
    if (!to)
        return false;
    const uint8_t *from = from_window(walk, whole);
    if (from)
        memcpy(to, from, length_of(whole));
    return from || file_read(walk->file, whole.start, length_of(whole), to, walk->err);
}

/* The data is copied even from a spool, since a protobuf field is seldom aligned. */
static bool detach(struct walk *walk, const struct field *field)
{
    struct outline *outline = walk->outline;
    struct detached *all = arena_grow(&outline->decoder.arena, outline->detached,
                                      outline->detached_count, sizeof *all);
    if (!all)
        return fail_memory(walk->err);
    outline->detached = all;
    struct blob *blob =
        file_copy_range(walk->file, field->payload.start, length_of(field->payload), walk->err);
    if (!blob)
        return false;
    all[outline->detached_count++] = (struct detached){blob, field->number};
    return add_head(walk, DETACHED, PROTOBUF_C_WIRE_TYPE_VARINT, (uint32_t)outline->detached_count);
}

/* ONNX gives each element of a list a field of its own, and protobuf-c takes some 50 bytes for each
 * field. A forest has tens of millions. So elements that follow each other become one field. */
struct list_run {
    uint32_t number; /* 0 if no run is open */
    size_t start;    /* of its payload in the outline */
};

static bool is_list_element(const struct field *field)
{
    return (field->number == FLOATS && field->type == PROTOBUF_C_WIRE_TYPE_32BIT) ||
           (field->number == INTS && field->type == PROTOBUF_C_WIRE_TYPE_VARINT) ||
           (field->number == STRINGS && field->type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

/* Numbers are packed. Strings cannot be, and keep their fields inside the run's. */
static bool add_to_run(struct walk *walk, struct list_run *run, const struct field *field)
{
    const bool is_string = field->number == STRINGS;
    if (run->number != field->number) {
        if (!add_head(walk, is_string ? STRING_RUNS : field->number,
                      PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 0))
            return false;
        *run = (struct list_run){field->number, walk->size};
    }
    const struct extent value = {field->whole.end - field->value_bytes, field->whole.end};
    if (!copy_field(walk, is_string ? field->whole : value))
        return false;
    put_varint(walk->encoded + run->start - VARINT_BYTES, (uint32_t)(walk->size - run->start));
    return true;
}

/* Walking */

static bool is_data(const struct field *field)
{
    return field->number == RAW_DATA || field->number == FLOAT_DATA || field->number == DOUBLE_DATA;
}

/* Data that comes in several fields is left to protobuf-c, which knows how they combine. */
static bool check_one_data_field(struct walk *walk, struct extent tensor, bool *has_one)
{
    int count = 0;
    for (struct field field; count < 2 && length_of(tensor) > 0; count += is_data(&field))
        if (!next_field(walk, &tensor, &field))
            return false;
    *has_one = count == 1;
    return true;
}

static bool walk_message(struct walk *walk, const ProtobufCMessageDescriptor *type,
                         struct extent rest, size_t depth);

static bool walk_submessage(struct walk *walk, const ProtobufCMessageDescriptor *type,
                            const struct field *field, size_t depth)
{
    if (!add_head(walk, field->number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 0))
        return false;
    const size_t start = walk->size;
    if (!walk_message(walk, type, field->payload, depth + 1))
        return false;
    put_varint(walk->encoded + start - VARINT_BYTES, (uint32_t)(walk->size - start));
    return true;
}

static bool walk_message(struct walk *walk, const ProtobufCMessageDescriptor *type,
                         struct extent rest, size_t depth)
{
    if (depth > limits.nesting)
        return fail(walk->err, ERR_INVALID, "messages are nested too deep");
    bool may_detach = false;
    if (type == &onnx__tensor__descriptor && !check_one_data_field(walk, rest, &may_detach))
        return false;
    struct list_run run = {0};
    while (length_of(rest) > 0) {
        struct field field;
        if (!next_field(walk, &rest, &field))
            return false;
        if (type == &onnx__attribute__descriptor && is_list_element(&field)) {
            if (!add_to_run(walk, &run, &field))
                return false;
            continue;
        }
        run.number = 0;
        const ProtobufCFieldDescriptor *schema =
            protobuf_c_message_descriptor_get_field(type, field.number);
        if (!schema)
            continue;
        const bool is_large = length_of(field.payload) >= LEAST_DETACHED_BYTES;
        bool ok;
        if (is_large && schema->type == PROTOBUF_C_TYPE_MESSAGE)
            ok = walk_submessage(walk, schema->descriptor, &field, depth);
        else if (is_large && may_detach && is_data(&field))
            ok = detach(walk, &field);
        else
            ok = copy_field(walk, field.whole);
        if (!ok)
            return false;
    }
    return true;
}

bool outline_read(struct outline *outline, struct file *file, struct error *err)
{
    struct walk walk = {outline, file, err};
    if (walk_message(&walk, &onnx__model__descriptor, (struct extent){0, file->size}, 0))
        outline->model = decode_message(&outline->decoder, &onnx__model__descriptor,
                                        walk.size ? walk.encoded : walk.window, walk.size, err);
    free(walk.encoded);
    return outline->model != NULL;
}

struct blob *outline_data(const struct outline *outline, const Onnx__Tensor *message)
{
    /* A file could have the field too. */
    if (message->detached == 0 || message->detached > outline->detached_count)
        return NULL;
    const struct detached *data = &outline->detached[message->detached - 1];
    const bool suits_type = data->field == RAW_DATA ||
                            message->data_type == (data->field == FLOAT_DATA ? DT_F32 : DT_F64);
    return suits_type ? data->blob : NULL;
}

size_t outline_strings(const Onnx__Attribute *message, struct span *strings)
{
    size_t count = 0;
    for (; count < message->n_strings; count++)
        if (strings)
            strings[count] =
                (struct span){message->strings[count].data, message->strings[count].len};
    for (size_t i = 0; i < message->n_string_runs; i++) {
        const ProtobufCBinaryData *run = &message->string_runs[i];
        struct wire_reader reader = read_span((struct span){run->data, run->len});
        for (struct wire_field field; wire_next(&reader, &field); count++)
            if (strings)
                strings[count] = (struct span){field.data, field.size};
    }
    return count;
}

void outline_free(struct outline *outline)
{
    for (size_t i = 0; i < outline->detached_count; i++)
        blob_unref(outline->detached[i].blob);
    decoder_free(&outline->decoder);
    *outline = (struct outline){0};
}
