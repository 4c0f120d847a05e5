#include "ops/tensor/strings.h"

#include <inttypes.h>

#include "base/checked.h"

int string_compare(struct string a, struct string b)
{
    const int order = memcmp(a.bytes, b.bytes, MIN(a.length, b.length));
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

/* Returns where the string's bytes go. */
static char *write_prefix(char *stored, size_t length)
{
    const uint32_t prefix = (uint32_t)length;
    return mempcpy(stored, &prefix, sizeof prefix);
}

char *tensor_new_string(const struct tensor *tensor, int64_t index, size_t length,
                        struct heap *heap, struct error *err)
{
    if (length > UINT32_MAX)
        return fail_null(err, ERR_EXHAUSTED, "a string of %zu bytes is above the limit of 4 GiB",
                         length);
    char *stored = heap_alloc_bytes(heap, STRING_PREFIX_BYTES + length, err);
    if (!stored)
        return NULL;
    ((const char **)tensor->data)[index] = stored;
    return write_prefix(stored, length);
}

bool tensor_set_string(const struct tensor *tensor, int64_t index, struct string value,
                       struct heap *heap, struct error *err)
{
    char *bytes = tensor_new_string(tensor, index, value.length, heap, err);
    if (bytes)
        memcpy(bytes, value.bytes, value.length);
    return bytes != NULL;
}

bool strings_from_wire(const struct tensor *tensor, const void *wire, size_t size,
                       struct error *err)
{
    const char *next = wire;
    const int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        if (size < STRING_PREFIX_BYTES)
            return fail(err, ERR_INVALID,
                        "expected %" PRId64
                        " strings for shape %s, but the data ends after %" PRId64,
                        count, shape_text(&tensor->shape).chars, i);
        ((const char **)tensor->data)[i] = next;
        size -= STRING_PREFIX_BYTES;
        const size_t length = tensor_get_string(tensor, i).length;
        if (length > size)
            return fail(err, ERR_INVALID,
                        "string %" PRId64 " has a length of %zu, but %zu bytes are left; each "
                        "string must follow its length, as 4 bytes in little-endian order",
                        i, length, size);
        next += STRING_PREFIX_BYTES + length;
        size -= length;
    }
    return size == 0 ||
           fail(err, ERR_INVALID, "%zu bytes are left after the %" PRId64 " strings of shape %s",
                size, count, shape_text(&tensor->shape).chars);
}

size_t strings_wire_size(const struct tensor *tensor)
{
    size_t size = 0;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        if (__builtin_add_overflow(size, STRING_PREFIX_BYTES + tensor_get_string(tensor, i).length,
                                   &size))
            return SIZE_MAX;
    return size;
}

void strings_to_wire(const struct tensor *tensor, char *wire, const char **elements)
{
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        const struct string value = tensor_get_string(tensor, i);
        elements[i] = wire;
        wire = mempcpy(write_prefix(wire, value.length), value.bytes, value.length);
    }
}
