/* Whether a column's heading is the name of an input, which a converter may have rewritten. */
#pragma once

#include <stdbool.h>

struct column_name {
    const char *text;
    const char *composed; /* with accents joined to their letters */
    const char *letters;  /* only its letters and digits, in one case */
};

enum likeness {
    UNLIKE,
    SAME_LETTERS,    /* "Sepal Length" and sepal_length */
    SAME_IDENTIFIER, /* "2nd floor (m)" and _2nd_floor__m_, as skl2onnx writes it */
    SAME_TEXT,
};

/* The parts are in the pool. */
struct column_name column_name_of(const char *text);

enum likeness column_likeness(const struct column_name *heading, const struct column_name *wanted);
