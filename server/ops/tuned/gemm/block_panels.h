/* Packing weights that stay in blocks of codes. Every format becomes one of a few forms, so a new
 * one needs no kernel. */
#pragma once

#include "ops/quant/block_weights.h"
#include "ops/tuned/family.h"

/* Fills all of `panels` but its groups, from constant weights. Fails with ERR_UNSUPPORTED if a code
 * stands for an infinity or NaN. */
bool block_panels_prepare(struct block_panels *panels, const struct block_product_shape *product,
                          size_t width, struct preparation *preparation, struct error *err);
