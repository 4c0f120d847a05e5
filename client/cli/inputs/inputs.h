/* The tensors that --input, --text and their options ask for. */
#pragma once

#include <inferd/client.h>

#include "cli/inputs/input_file.h"

// clang-format off
#define INPUT_OPTION_SPECS \
    {"--input", "[TENSOR=]FILE", ".npy, .npz, JSON, CSV, text, an image or raw bytes; may be repeated", true}, \
    {"--text", "[TENSOR=]VALUE", "a string or a number; repeat it for more rows", true}, \
    {"--shape", "[TENSOR=]N,N...", "the shape of random or raw data; may be repeated", true}, \
    TABLE_OPTION_SPECS
// clang-format on

/* One for each input of the model, in the pool, or NULL on a problem. With no --input they are
 * random, and the same every time. `table_rows` gets the number of rows if a table or text gave
 * them, and else 0. */
const struct inferd_tensor *inputs_prepare(const struct arguments *arguments,
                                           const struct inferd_model *model, size_t *table_rows);

/* The same for as many requests as `*count` says, one set after another. There may be fewer, and
 * there is one if files are given. */
const struct inferd_tensor *inputs_prepare_varied(const struct arguments *arguments,
                                                  const struct inferd_model *model, size_t *count);
