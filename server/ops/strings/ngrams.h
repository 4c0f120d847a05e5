/* The n-grams that a TfIdfVectorizer knows, and counting them in a row of tokens. */
#pragma once

#include "ops/op.h"
#include "ops/strings/table.h"

enum { NO_WORD = -1 };

/* A TfIdfVectorizer's node.compiled. Each distinct item of the pool is a word with a number, and
 * the n-grams are a trie of words. A word's number is that of its own node. */
struct ngrams {
    struct key_table *words;
    struct key_table *edges; /* from a node and the next word, to a longer n-gram's node */
    struct ngram_node *nodes;
    int64_t columns, longest, most_skipped;
    bool is_binary; /* an n-gram counts once at most */
};

const void *ngrams_compile(const struct node *n, struct arena *arena, struct error *err);

/* An integer is given as the bytes of an int64_t. */
static inline int32_t word_of(const struct ngrams *ngrams, struct string item)
{
    return (int32_t)key_table_find(ngrams->words, item);
}

/* Fills one row of `y` from a row of words. `totals` is room for one number a column. */
void ngrams_count(const struct ngrams *ngrams, const int32_t *words, int64_t length, double *totals,
                  const struct tensor *y, int64_t row);
