#include "formats/json/encode.h"

#include <assert.h>

#include "base/checked.h"
#include "base/text.h"
#include "formats/json/number.h"
#include "formats/protobuf/fields.h"

/* Text is escaped in parts, since room for the worst case is several times its size. */
enum { ESCAPED_PART_BYTES = 16 << 10 };

void json_write_text(struct buffer *out, const char *text, size_t length)
{
    buffer_add(out, "\"", 1);
    for (size_t done = 0; done < length; done += ESCAPED_PART_BYTES) {
        const size_t part = MIN(length - done, ESCAPED_PART_BYTES);
        char *room = buffer_room(out, part * JSON_ESCAPE_BYTES);
        if (!room)
            return;
        out->size += (size_t)(json_escape(room, text + done, part) - room);
    }
    buffer_add(out, "\"", 1);
}

void json_write_string(struct buffer *out, const char *string)
{
    json_write_text(out, string, strlen(string));
}

static char *write_number(char *out, ProtobufCType type, const void *value)
{
    switch (type) {
    case PROTOBUF_C_TYPE_FLOAT:
        return number_write_float(out, *(const float *)value);
    case PROTOBUF_C_TYPE_DOUBLE:
        return number_write_double(out, *(const double *)value);
    case PROTOBUF_C_TYPE_UINT32:
        return number_write_unsigned(out, *(const uint32_t *)value);
    case PROTOBUF_C_TYPE_UINT64:
        return number_write_unsigned(out, *(const uint64_t *)value);
    case PROTOBUF_C_TYPE_INT64:
        return number_write_signed(out, *(const int64_t *)value);
    default:
        return number_write_signed(out, *(const int32_t *)value);
    }
}

static void write_element(struct buffer *out, const ProtobufCFieldDescriptor *field,
                          const void *value)
{
    assert(field_size(field) > 0);
    const ProtobufCEnumValue *named =
        field->type == PROTOBUF_C_TYPE_ENUM
            ? protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int32_t *)value)
            : NULL;
    char digits[NUMBER_ROOM];
    if (named)
        json_write_string(out, named->name);
    else if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        json_encode(out, *(const ProtobufCMessage *const *)value);
    else if (field->type == PROTOBUF_C_TYPE_STRING)
        json_write_string(out, *(const char *const *)value);
    else if (field->type == PROTOBUF_C_TYPE_BOOL)
        buffer_add_text(out, *(const protobuf_c_boolean *)value ? "true" : "false");
    else
        buffer_add(out, digits, (size_t)(write_number(digits, field->type, value) - digits));
}

static void write_entry(struct buffer *out, const ProtobufCMessage *entry)
{
    const ProtobufCFieldDescriptor *fields = entry->descriptor->fields;
    const char *quote = fields[MAP_KEY].type == PROTOBUF_C_TYPE_STRING ? "" : "\"";
    buffer_add_text(out, quote);
    json_encode_field(out, entry, &fields[MAP_KEY]);
    buffer_add_text(out, quote);
    buffer_add_text(out, ":");
    json_encode_field(out, entry, &fields[MAP_VALUE]);
}

void json_encode_field(struct buffer *out, const ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        write_element(out, field, field_value(message, field));
        return;
    }
    bool is_map = field_is_map(field);
    const char *array = *(void **)field_value(message, field);
    buffer_add_text(out, is_map ? "{" : "[");
    for (size_t i = 0; i < *field_count(message, field); i++) {
        const void *element = array + i * field_size(field);
        buffer_add_text(out, i > 0 ? "," : "");
        if (is_map)
            write_entry(out, *(const ProtobufCMessage *const *)element);
        else
            write_element(out, field, element);
    }
    buffer_add_text(out, is_map ? "}" : "]");
}

static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const uint32_t *choice = field_choice(message, field);
    if (choice)
        return *choice == field->id;
    return field->type != PROTOBUF_C_TYPE_MESSAGE || field->label == PROTOBUF_C_LABEL_REPEATED ||
           *(void **)field_value(message, field);
}

void json_encode(struct buffer *out, const ProtobufCMessage *message)
{
    buffer_add_text(out, "{");
    const char *separator = "";
    for (size_t i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!is_present(message, field))
            continue;
        buffer_printf(out, "%s\"%s\":", separator, field->name);
        json_encode_field(out, message, field);
        separator = ",";
    }
    buffer_add_text(out, "}");
}
