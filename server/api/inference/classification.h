/* Triton's classification: an output's highest elements, as "value:index" or "value:index:label".
 */
#pragma once

#include "serving/model.h"

/* Makes a tensor of strings, to be released by blob_unref: [rows, count] for a model that batches,
 * and else [count]. It has at most `wanted` for each row, highest first. NaN ranks last, and ties
 * go by index. */
bool classify(const struct model *model, const char *name, const struct tensor *scores,
              uint64_t wanted, struct tensor *classes, struct error *err);
