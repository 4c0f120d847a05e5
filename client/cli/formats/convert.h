/* Fits a tensor from a file to a model's input, changing only what is safe to change. */
#pragma once

#include <inferd/client.h>

/* Keeps the values, up to a float's rounding, or refuses. With a quantization, which may be NULL,
 * they are taken as real numbers and quantised. */
bool convert_type(struct inferd_tensor *tensor, enum inferd_type type,
                  const struct inferd_quantization *quantization);

bool shape_fits(const struct inferd_tensor *tensor, const struct inferd_tensor *input);

/* Adds a missing batch axis, or makes a column of a vector, and converts the type, with a note that
 * names `origin` unless that is NULL. */
bool fit_to_input(struct inferd_tensor *tensor, const struct inferd_tensor *input,
                  const char *origin);
