#pragma once

#include "ops/strings/ngrams.h"
#include "ops/strings/tokenizer.h"

/* The node.compiled of a TextVectorizer, which is a Tokenizer, a Flatten and a TfIdfVectorizer in
 * one. Its shape is known beforehand, as that of the tokens is not. */
struct text_vectorizer {
    const struct tokenizer *tokenizer;
    const struct ngrams *ngrams;
};
