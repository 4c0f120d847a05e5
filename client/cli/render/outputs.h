/* An output of a run, as text and as JSON. */
#pragma once

#include <inferd/client.h>

#include "cli/formats/json_out.h"

struct output {
    const struct inferd_tensor *tensor;
    size_t top;                /* how many classes to show for each row; 0 if it is not scores */
    const char *const *labels; /* or NULL */
    const char *file;          /* where it was saved, or NULL */
    bool is_by_row;            /* it has an answer for each row of a table that was the input */
};

/* A dequantised element of the tensor, with enough digits for a person. */
const char *value_text(const struct inferd_tensor *tensor, long double value);

/* Whether it has values that are not finite, and where it was saved. */
void output_print_remarks(const struct output *output, const char *prefix);

void output_print(const struct output *output);
json_object *output_json(const struct output *output);
