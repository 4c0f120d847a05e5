/* Finds the name that a mistyped one was meant to be. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Set `typed`, and zero the rest. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL if nothing was close */
    size_t distance;
    bool is_exact; /* it was not mistyped */
};

void suggestion_offer(struct suggestion *suggestion, const char *name);

/* For the end of a message: "; did you mean \"NAME\"?", or "". */
const char *suggestion_text(const struct suggestion *suggestion);
