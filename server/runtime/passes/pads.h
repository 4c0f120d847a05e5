/* What the passes that remove a Pad share. */
#pragma once

#include "runtime/passes/pass.h"

enum { PAD_AMOUNTS = 1, PAD_VALUE, PAD_AXES };

/* Whether a Pad fills with zeros, and has constant amounts for each of `rank` axes. */
bool pads_with_zeros(const struct node *pad, int rank);
