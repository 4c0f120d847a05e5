/* Mutations that keep a model file readable. Most of libFuzzer's own break a length or an offset,
 * and never reach an operator with an extreme size or attribute. */
#include <stdbool.h>
#include <string.h>

#include "base/checked.h"
#include "fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { VARINT_BYTES = 10, MOST_DEPTH = 12, HEAVIEST_FIELD = 64 };

static unsigned random_state;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&random_state) % limit;
}

/* Small, or beside a power of two at which arithmetic overflows. */
static uint64_t telling_number(void)
{
    static const int powers[] = {4, 5, 6, 7, 8, 15, 16, 20, 30, 31, 31, 32, 40, 62, 63, 63};
    if (below(2))
        return (uint64_t)below(12) - 3;
    uint64_t number = (UINT64_C(1) << powers[below(COUNT_OF(powers))]) + below(3) - 1;
    return below(4) ? number : -number;
}

static void replace_word(uint8_t *data, size_t size, size_t width)
{
    memcpy(data + width * below(size / width), &(uint64_t){telling_number()}, width);
}

static size_t write_varint(uint8_t *out, uint64_t value)
{
    size_t size = 0;
    for (; value > 127; value >>= 7)
        out[size++] = (uint8_t)(value | 128);
    out[size] = (uint8_t)value;
    return size + 1;
}

static bool read_varint(const uint8_t *data, size_t size, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < size; shift += 7) {
        *value |= (uint64_t)(data[*at] & 127) << shift;
        if (data[(*at)++] < 128)
            return true;
    }
    return false;
}

/* Offsets in its message. */
struct field {
    size_t start, after_tag, content, end;
    unsigned type;
};

static bool read_field(const uint8_t *data, size_t size, size_t at, struct field *field)
{
    uint64_t number;
    field->start = at;
    if (!read_varint(data, size, &at, &number) || number < 8)
        return false;
    field->type = number & 7;
    field->after_tag = at;
    if (field->type == FIXED64 || field->type == FIXED32)
        number = field->type == FIXED64 ? 8 : 4;
    else if ((field->type != VARINT && field->type != DELIMITED) ||
             !read_varint(data, size, &at, &number))
        return false;
    number = field->type == VARINT ? 0 : number;
    field->content = at;
    field->end = at + number;
    return number <= size - at;
}

/* False if the bytes are no protobuf message. Larger fields are likelier, up to a point. */
static bool pick_field(const uint8_t *data, size_t size, struct field *picked)
{
    size_t total = 0;
    for (struct field field = {0}; field.end < size;) {
        if (!read_field(data, size, field.end, &field))
            return false;
        size_t weight = MIN(field.end - field.start, HEAVIEST_FIELD);
        total += weight;
        if (below(total) < weight)
            *picked = field;
    }
    return total > 0;
}

struct bytes {
    uint8_t *data;
    size_t size, capacity;
};

/* Does nothing if the result would not fit. */
static void splice(struct bytes *bytes, size_t start, size_t end, const uint8_t *with, size_t size)
{
    if (bytes->size - (end - start) + size > bytes->capacity)
        return;
    memmove(bytes->data + start + size, bytes->data + end, bytes->size - end);
    memmove(bytes->data + start, with, size);
    bytes->size += size - (end - start);
}

/* It may be text, a tensor's data or packed numbers. */
static void mutate_leaf(struct bytes *leaf)
{
    uint8_t number[VARINT_BYTES];
    size_t at = below(leaf->size + 1);
    if (leaf->size > 0 && leaf->size % 4 == 0 && below(4))
        replace_word(leaf->data, leaf->size, leaf->size % 8 == 0 && below(4) ? 8 : 4);
    else if (below(2))
        splice(leaf, at, MIN(at + 1, leaf->size), number, write_varint(number, telling_number()));
    else
        leaf->size = LLVMFuzzerMutate(leaf->data, leaf->size, MIN(leaf->size + 16, leaf->capacity));
}

static bool mutate_message(struct bytes *message, int depth);

static void mutate_content(struct bytes *message, struct field field, int depth)
{
    uint8_t *copy = malloc(VARINT_BYTES + message->capacity);
    REQUIRE(copy, "out of memory\n");
    struct bytes content = {copy + VARINT_BYTES, field.end - field.content, message->capacity};
    memcpy(content.data, message->data + field.content, content.size);
    if (depth == MOST_DEPTH || below(32) == 0 || !mutate_message(&content, depth + 1))
        mutate_leaf(&content);
    size_t length_size = write_varint(copy, content.size);
    memmove(copy + length_size, content.data, content.size);
    splice(message, field.after_tag, field.end, copy, length_size + content.size);
    free(copy);
}

static bool mutate_message(struct bytes *message, int depth)
{
    struct field field = {0};
    if (!pick_field(message->data, message->size, &field))
        return false;
    uint8_t number[VARINT_BYTES];
    uint8_t *start = message->data + field.start;
    size_t way = below(16 + 16 * (depth < 2));
    if (way == 0)
        splice(message, field.start, field.end, start, 0);
    else if (way == 1)
        splice(message, field.end, field.end, start, field.end - field.start);
    else if (field.type == DELIMITED)
        mutate_content(message, field, depth);
    else if (field.type == VARINT)
        splice(message, field.after_tag, field.end, number, write_varint(number, telling_number()));
    else
        LLVMFuzzerMutate(message->data + field.content, 4, 4);
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    random_state = seed;
    struct bytes model = {data, size, capacity};
    if (size < 8 || size > capacity || below(4) == 0)
        return LLVMFuzzerMutate(data, size, capacity);
    if (memcmp(data + 4, "TFL3", 4) == 0)
        replace_word(data, size, 4);
    else if (!mutate_message(&model, 0))
        return LLVMFuzzerMutate(data, size, capacity);
    return model.size;
}
