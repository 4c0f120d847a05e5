/* Text for people and for file names. Results are in the pool. */
#pragma once

#include <inferd/client.h>

/* Writes as \xNN whatever could steer a terminal or is not UTF-8. */
const char *printable(const char *text);

/* Puts U+FFFD for each byte that is not UTF-8. */
const char *valid_utf8(const char *text);

/* The same two for a string that may hold NUL. */
const char *string_printable(struct inferd_string string);
struct inferd_string string_as_utf8(struct inferd_string string);

/* The length of the character at the start of some bytes, or 0 if it is not UTF-8. */
size_t read_character(const char *text, size_t size, uint32_t *code);

bool is_utf8(struct inferd_string string);

/* For a message: printable, shortened and in quotes. */
const char *quoted(const char *text);

/* In characters. */
size_t text_width(const char *text);

/* With an ellipsis for its middle, if it has more characters than `width`. It must be UTF-8. */
const char *shortened(const char *text, size_t width);

/* Puts `escapes[i]` for each `specials[i]`. */
const char *escaped(const char *text, const char *specials, const char *const *escapes);

/* "a, b, c" */
const char *join(const char *const *items, size_t count);

/* "" or "s" */
const char *plural(size_t count);

/* "1 layer", "2 layers" */
const char *counted(size_t count, const char *noun);

/* To so many significant digits; or "inf", "-inf" or "NaN". */
const char *number_text(double value, int digits);

/* "44.6 MiB" */
const char *size_text(uint64_t bytes);

/* "[batch, 3, 224, ?]" */
const char *shape_text(const struct inferd_tensor *tensor);

/* "fp32 [1, 3]" */
const char *tensor_text(const struct inferd_tensor *tensor);

/* A file name, without its extension, for each tensor. Bytes other than letters, digits and "_.-"
 * become %XX. The names differ even where case does not count, and none is hidden or too long. */
const char **file_stems(const struct inferd_tensor *tensors, size_t count);
