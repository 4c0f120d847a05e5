/* Walking through strings as UTF-8. */
#pragma once

#include "ops/strings/elements.h"

/* Whether the bytes are well-formed UTF-8. It polls the checkpoint. */
bool string_is_text(struct string value);

/* Reads an element, and refuses it unless it is UTF-8. */
bool read_text(const struct tensor *tensor, int64_t index, struct string *text, struct error *err);

/* Decodes the character at an offset inside a string, and returns its length. A byte that begins
 * no valid character counts as one, with a code point of -1. */
size_t decode_beyond_ascii(struct string value, size_t at, int32_t *point);

static inline size_t decode_character(struct string value, size_t at, int32_t *point)
{
    *point = (unsigned char)value.bytes[at];
    return *point < 0x80 ? 1 : decode_beyond_ascii(value, at, point);
}

/* The length of the character at an offset of valid text; 1 at its end. */
static inline size_t character_length(struct string text, size_t at)
{
    const unsigned first = at < text.length ? (unsigned char)text.bytes[at] : 0;
    return 1U + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0);
}

static inline struct string substring(struct string value, size_t start, size_t end)
{
    return (struct string){value.bytes + start, end - start};
}
