/* Finding the name that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

/* Set `given`, zero the rest, and offer it each real name. */
struct suggestion {
    const char *given;
    const char *best; /* NULL while none is close */
    size_t edits;
};

void suggestion_consider(struct suggestion *suggestion, const char *name);

/* ` (did you mean "name"?)`, or nothing. Its chars last until the statement ends. */
struct suggestion_text {
    char chars[96];
};
struct suggestion_text suggestion_text(const struct suggestion *suggestion);
