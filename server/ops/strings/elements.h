/* What the general operators do where their elements are strings. */
#pragma once

#include "ops/op.h"
#include "ops/polled.h"
#include "ops/tensor/strings.h"

/* tensor_get_string for a loop that goes on to read the string: it polls for that work. */
static inline struct string polled_string(const struct tensor *tensor, int64_t index)
{
    const struct string value = tensor_get_string(tensor, index);
    checkpoint_poll(1 + (int64_t)(value.length / BYTES_PER_WORK));
    return value;
}

/* For `flops`. The work on a string goes by its length, which no plan knows. So it counts as that
 * of a long one, and the run is never taken for one that the event loop could do itself. */
double flops_of_strings(const struct node *n);

/* Whether any input or output holds strings. */
bool node_has_strings(const struct node *n);

/* The reference of Cast from or to strings, and of Equal and Where on them. */
bool map_strings(const struct descriptor *d, struct error *err);
