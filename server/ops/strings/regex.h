/* Regular expressions with RE2's syntax and meaning, on PCRE2.
 *
 * Unless a few steps of backtracking settle it, a match is found by PCRE2's automaton, which reads
 * the text once from each start. It polls the checkpoint, and fails at a limit that is linear in
 * the text. */
#pragma once

#include <stdalign.h>

#include "ops/tensor/strings.h"

struct regex;

/* It lives in the arena, and any number of threads may use it. NULL with `err` set. */
const struct regex *regex_compile(const char *pattern, struct arena *arena, struct error *err);

/* All the memory that matching takes. It goes on the stack, and needs no freeing. */
struct matcher {
    void *match_data, *automaton, *backtracking; /* PCRE2's, and its context for each method */
    uint64_t steps_left;
    size_t used;
    alignas(max_align_t) char memory[32 << 10];
    int states[24 << 10];
};

void matcher_init(struct matcher *matcher);

/* Call it for each string, before matching in it or in its parts. It renews the limit. */
void matcher_begin(struct matcher *matcher, struct string text);

/* In these, the text is valid UTF-8. False with `err` set at a limit. */

bool regex_matches_whole(const struct regex *regex, struct matcher *matcher, struct string text,
                         bool *matches, struct error *err);

struct text_range {
    size_t start, end;
};

/* Of the matches that start at `from` or later, finds the longest of those that start first. If
 * there is none, `found` starts past the end of the text. */
bool regex_find_longest(const struct regex *regex, struct matcher *matcher, struct string text,
                        size_t from, struct text_range *found, struct error *err);
