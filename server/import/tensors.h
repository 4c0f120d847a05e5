/* Constants and declarations from the numbers in a model. */
#pragma once

#include "ops/tensor/strings.h"
#include "runtime/graph/graph.h"

/* Refuses a size other than the one that the tensor's type and shape call for. */
bool constant_check_size(const struct tensor *tensor, size_t size, struct error *err);

/* Makes a blob the data of a tensor that has its type and shape, and takes over the reference,
 * also on failure. NULL is taken as running out of memory. Any BOOL other than 0 becomes 1.
 * Strings come in their wire form. */
bool constant_adopt(struct tensor *tensor, struct blob *blob, struct error *err);

/* Sets a declared shape, in which FREE_DIM is the only negative size allowed. */
bool declare_shape(struct declaration *declared, const int64_t *dims, size_t rank,
                   struct error *err);

/* Gives a tensor of strings that has its shape a new blob, with a copy of each of the values. */
bool constant_of_strings(struct tensor *tensor, const struct string *values, struct error *err);
