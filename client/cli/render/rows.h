/* The outputs of a run on a table, side by side, with a line for each row. */
#pragma once

#include "cli/render/outputs.h"

/* An output with more values in a row shows only its best classes. */
enum { MAX_VALUES_BY_ROW = 6 };

/* Outputs that are not by row, or do not fit in the table, follow it. */
void rows_print(const struct output *outputs, size_t count, size_t rows);

/* Every value, with enough digits to read it back. Each output must be by row. */
void rows_print_csv(const struct output *outputs, size_t count, size_t rows);
