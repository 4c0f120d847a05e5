#pragma once

#include "runtime/passes/pass.h"

/* Whether a layer dequantises weights for a reader that keep-compact may give their codes. */
bool awaits_keep_compact(const struct layer *layer);
