#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Into the pool, with a NUL after the end. A pipe will do. */
bool read_file(const char *path, struct bytes *content);

/* Replaces the file with what `write` makes of `content`. */
bool write_file(const char *path, void (*write)(FILE *stream, const void *content),
                const void *content);

/* With the folders above it. */
bool make_folder(const char *path);

/* In either case. */
bool has_extension(const char *path, const char *extension);

bool starts_with(struct bytes content, const char *magic);

#define WHITE_SPACE " \t\r\n"

/* Without the UTF-8 byte-order mark, if it has one. */
struct bytes without_mark(struct bytes content);

/* A copy in the pool, less any byte-order mark. Refuses what cannot be UTF-8 text. */
bool text_of(struct bytes content, char **text);
