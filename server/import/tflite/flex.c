#include "import/tflite/flex.h"

#include <string.h>

#include "base/checked.h"
#include "formats/flatbuffers/flexbuffer.h"
#include "formats/protobuf/bulk.h"

/* Field numbers of TensorFlow's NodeDef, of an entry in its map of attributes, and of AttrValue. */
enum { NODE_ATTRIBUTES = 5 };
enum { ENTRY_KEY = 1, ENTRY_VALUE };
enum { VALUE_BOOL = 5, VALUE_TYPE };

/* Zeroed if it is absent. */
static struct wire_field find_field(struct wire_field message, uint32_t number)
{
    struct wire_field found = {0};
    if (message.type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return found;
    struct wire_reader reader = read_span((struct span){message.data, message.size});
    for (struct wire_field field; wire_next(&reader, &field);)
        if (field.number == number)
            found = field;
    return found;
}

/* 0 if it is absent. */
static uint64_t number_attr(struct fb_vector options, const char *name, uint32_t value_field)
{
    struct fb_vector node;
    if (!flex_string_at(options, 1, &node))
        return 0;
    struct wire_reader reader = read_span((struct span){node.bytes, node.count});
    for (struct wire_field entry; wire_next(&reader, &entry);) {
        const struct wire_field key = find_field(entry, ENTRY_KEY);
        if (entry.number != NODE_ATTRIBUTES || !key.data || key.size != strlen(name) ||
            memcmp(key.data, name, key.size) != 0)
            continue;
        const struct wire_field value = find_field(find_field(entry, ENTRY_VALUE), value_field);
        return value.type == PROTOBUF_C_WIRE_TYPE_VARINT ? value.value : 0;
    }
    return 0;
}

bool flex_bool_attr(struct fb_vector options, const char *name)
{
    return number_attr(options, name, VALUE_BOOL) != 0;
}

enum dtype flex_type_attr(struct fb_vector options, const char *name)
{
    /* By TensorFlow's DataType. */
    static const enum dtype types[] = {
        [1] = DT_F32,  [2] = DT_F64,  [3] = DT_I32,   [4] = DT_U8,    [5] = DT_I16,
        [6] = DT_I8,   [9] = DT_I64,  [10] = DT_BOOL, [14] = DT_BF16, [17] = DT_U16,
        [19] = DT_F16, [22] = DT_U32, [23] = DT_U64,
    };
    const uint64_t code = number_attr(options, name, VALUE_TYPE);
    return code < COUNT_OF(types) ? types[code] : DT_NONE;
}
