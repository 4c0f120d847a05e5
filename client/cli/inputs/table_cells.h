/* From the cells of a table to tensors. */
#pragma once

#include "cli/inputs/table_header.h"

/* Gives each tensor, which has its shape, the cells of its feed: as strings, in the input's own
 * type, or as fp64 for an input that is quantised. `decimal_mark` may be '\0', for the numbers to
 * show it. */
bool sheet_read(const struct sheet *sheet, const struct feed *feeds, size_t feed_count,
                char decimal_mark, struct inferd_tensor *tensors);

/* Sets one element from a number's text. A missing value is NaN. */
bool number_store(const char *text, char decimal_mark, enum inferd_type type, void *data,
                  size_t index);
