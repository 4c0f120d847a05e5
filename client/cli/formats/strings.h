/* Tensors of strings. */
#pragma once

#include <inferd/client.h>

/* The elements, as an array in the pool that points into the tensor's data. */
const struct inferd_string *strings_of(const struct inferd_tensor *tensor);

/* Makes a tensor that has its shape one of these strings, which are copied to the pool. */
bool strings_store(struct inferd_tensor *tensor, const struct inferd_string *strings);

/* Reads "NaN", "Infinity" and "-Infinity", as `inferctl --json` and protobuf write them. */
bool word_as_number(struct inferd_string word, long double *number);
