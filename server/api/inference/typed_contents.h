/* The Open Inference Protocol's tensors as lists of numbers or strings. */
#pragma once

#include "inference/inference.pb-c.h"
#include "serving/request.h"

/* Sets the data of an input whose type and shape are set. The data then lies in `contents` or in
 * `arena`. `contents` may be NULL, for no elements. */
bool read_typed_contents(const Inference__InferTensorContents *contents, struct arena *arena,
                         struct offered_input *input, struct error *err);
