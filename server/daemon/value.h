/* The kinds of value that a setting can have: how each is read from text, and shown as text. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/text.h"

struct strings {
    const char **items;
    size_t count;
};

/* Each names the type of its field. */
enum value_kind {
    VALUE_SWITCH,   /* bool */
    VALUE_COUNT,    /* size_t */
    VALUE_SIZE,     /* size_t, in bytes */
    VALUE_DURATION, /* int64_t, in nanoseconds */
    VALUE_CHOICE,   /* an enum */
    VALUE_STRING,   /* const char *, NULL until it is set */
    VALUE_LIST,     /* struct strings; each value is added to it */
};

struct value_type {
    enum value_kind kind;
    uint64_t least, most;       /* of a count or a size; `most` may be 0 for no bound */
    const char *const *choices; /* in the enum's order, ended by NULL */
    bool (*check)(const char *text, struct error *err); /* of a string or an item; may be NULL */
};

/* Strings are copied into `arena`. */
bool value_parse(const struct value_type *type, const char *text, void *field, struct arena *arena,
                 struct error *err);

/* In a form that value_parse reads. Items of a list have commas between them. */
struct text value_text(const struct value_type *type, const void *field);
