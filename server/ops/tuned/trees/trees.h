/* The workload for decision trees. */
#pragma once

#include "ops/tuned/family.h"

extern const struct family family_trees;
