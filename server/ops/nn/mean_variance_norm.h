#pragma once

#include "ops/op.h"

/* The input's shape with 1 along the axes that the statistics are taken over. */
bool statistics_shape(const struct node *n, struct shape *shape, struct error *err);
