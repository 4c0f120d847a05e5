/* The proof that requests may be joined along their first axis. */
#pragma once

#include "runtime/graph.h"

/* For a specialised graph. It is 0 unless the operators' row rules prove that each index of the
 * inputs' first axis is an independent row. That is not enough, since the number of rows may have
 * chosen a branch or been folded into a constant: only graphs with equal signatures do the same to
 * a row. */
uint64_t graph_row_signature(const struct graph *graph);
