/* The rule of a com.microsoft.Tokenizer, which is its node.compiled. */
#pragma once

#include "ops/strings/regex.h"

struct tokenizer {
    /* With neither separators nor an expression, each character is a token. */
    const struct regex *expression;
    const struct regex **separators;
    size_t separator_count;
    int64_t least_characters;
    bool marks; /* the start and the end of each string, with a token each */
    struct string padding;
};

#define START_MARK "\002"
#define END_MARK "\003"

struct token_sink {
    /* Gets each token in order, but not the marks. It may be NULL, to only count them. */
    bool (*take)(struct token_sink *sink, struct string token, struct error *err);
    int64_t count;
};

/* Gives the sink the tokens of one element, and sets its count. */
bool tokenize(const struct tokenizer *tokenizer, struct matcher *matcher, const struct tensor *x,
              int64_t index, struct token_sink *sink, struct error *err);

/* The length to which every string's tokens are padded. It is 0, even with marks, if no string has
 * a token. */
bool tokenizer_width(const struct tokenizer *tokenizer, const struct tensor *x, int64_t *width,
                     struct error *err);
