/* Tensors of strings.
 *
 * An element is a pointer to a string in its wire form: a little-endian length of 32 bits, and then
 * that many bytes, with no terminator and no alignment. NULL is the empty string. So a request's
 * strings are read where they arrived, and operators that only move data move pointers.
 *
 * The strings lie in a request, a constant or a run's heap. A tensor that must outlive those is
 * made by tensor_clone, and holds its own. */
#pragma once

#include <string.h>

#include "ops/heap.h"
#include "ops/tensor/tensor.h"

enum { STRING_PREFIX_BYTES = 4 };

struct string {
    const char *bytes; /* never NULL */
    size_t length;
};

static inline struct string string_of(const char *terminated)
{
    return (struct string){terminated, strlen(terminated)};
}

static inline bool string_equal(struct string a, struct string b)
{
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* By bytes, which for UTF-8 is by code point. */
int string_compare(struct string a, struct string b);

/* Does not poll the checkpoint. */
static inline struct string tensor_get_string(const struct tensor *tensor, int64_t index)
{
    const char *stored = ((const char *const *)tensor->data)[index];
    if (!stored)
        return (struct string){"", 0};
    uint32_t length;
    memcpy(&length, stored, sizeof length);
    return (struct string){stored + STRING_PREFIX_BYTES, length};
}

/* Makes an element a string of `length` bytes, and returns them for the caller to fill. */
char *tensor_new_string(const struct tensor *tensor, int64_t index, size_t length,
                        struct heap *heap, struct error *err);
bool tensor_set_string(const struct tensor *tensor, int64_t index, struct string value,
                       struct heap *heap, struct error *err);

/* Points the elements at the strings in `wire`, which must hold exactly one for each. */
bool strings_from_wire(const struct tensor *tensor, const void *wire, size_t size,
                       struct error *err);

/* The size of the elements in wire form, end to end; SIZE_MAX on overflow. */
size_t strings_wire_size(const struct tensor *tensor);

/* Writes that form to `wire`, and points `elements` at each string in it. */
void strings_to_wire(const struct tensor *tensor, char *wire, const char **elements);
