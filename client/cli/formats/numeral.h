/* Numbers as spreadsheets write them. */
#pragma once

#include <stdbool.h>

/* Reads a number whose decimal mark is '.' or ','. Its digits may be grouped by the other mark, by
 * spaces or by apostrophes. Also reads the words for infinity, true and false. Whole numbers of 64
 * bits stay exact. */
bool numeral_read(const char *text, char decimal_mark, long double *value);

/* Whether a cell is empty, or has one of the usual words for a missing value. */
bool numeral_is_missing(const char *text);
