/* From the encodings in which files come to UTF-8. */
#pragma once

#include "cli/files.h"

/* Into the pool, with a NUL after the end. `encoding` is a name that iconv knows. */
bool recode(struct bytes content, const char *encoding, struct bytes *utf8);

/* Whether it could be text: it has no NUL, or starts with UTF-16's byte-order mark. */
bool is_text(struct bytes content);

/* A text file as UTF-8 in the pool, with no byte-order mark and with "\n" for each line end. With
 * no `encoding` it is one that a spreadsheet saves: UTF-16 with its mark, UTF-8, or else
 * Windows-1252, which gets a note that names `origin`. */
bool decode_text(struct bytes content, const char *encoding, const char *origin, char **text);
