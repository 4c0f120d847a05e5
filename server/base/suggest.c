#include "base/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"

enum { MAX_LENGTH = 64 };

/* Levenshtein's distance, whatever the case. */
static size_t count_edits(const char *a, const char *b, size_t b_length)
{
    size_t row[MAX_LENGTH + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            size_t replaced = diagonal + differ;
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *name)
{
    size_t length = strlen(name);
    if (length > MAX_LENGTH || strlen(suggestion->given) > MAX_LENGTH)
        return;
    size_t edits = count_edits(suggestion->given, name, length);
    if (edits <= (length + 2) / 3 && (!suggestion->best || edits < suggestion->edits)) {
        suggestion->best = name;
        suggestion->edits = edits;
    }
}

struct suggestion_text suggestion_text(const struct suggestion *suggestion)
{
    struct suggestion_text text = {""};
    if (suggestion->best)
        (void)snprintf(text.chars, sizeof text.chars, " (did you mean \"%s\"?)", suggestion->best);
    return text;
}
