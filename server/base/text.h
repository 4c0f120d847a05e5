/* Building messages, and making outside text safe to pass on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A bounded string for lists inside messages. A zeroed one is empty. Once full it ends with
 * "..." and ignores more. */
struct text {
    size_t length;
    char chars[ERROR_MESSAGE_SIZE - 256];
};

void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* As text_add, with ", " first unless the text is empty. */
void text_add_item(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

bool utf8_is_valid(const char *string);

/* The same for bytes that have no terminator, and may hold NUL. */
bool utf8_bytes_are_valid(const char *bytes, size_t size);

/* Replaces each byte that is not part of a valid sequence with '?'. */
void utf8_repair(char *string);

/* Writes a code point of at most U+10FFFF as one to four bytes, and returns their end. */
char *utf8_write(char *out, uint32_t point);

/* Escapes text for a JSON string, writing at most JSON_ESCAPE_BYTES for each input byte. Returns
 * the end of the output, which is not NUL-terminated. */
enum { JSON_ESCAPE_BYTES = 6 };
char *json_escape(char *out, const char *text, size_t length);
