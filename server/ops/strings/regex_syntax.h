/* Rewrites a regular expression from RE2's syntax, which ONNX uses, to PCRE2's. */
#pragma once

#include "ops/tensor/strings.h"

enum { MOST_PATTERN_BYTES = 16 << 10 };

/* It keeps only which texts match: it captures nothing, and no repetition is lazy. */
struct pcre_pattern {
    struct string text;
    bool is_one_class; /* the whole is one character or class, and perhaps a + */
    bool repeats;      /* it has that + */
};

/* Refuses what RE2 does, such as back references and lookarounds. The result is in `arena`. */
bool regex_translate(struct string pattern, struct arena *arena, struct pcre_pattern *result,
                     struct error *err);
