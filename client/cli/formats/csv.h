/* Splits text into rows of cells, as RFC 4180 and spreadsheets do. It gives them no meaning. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct csv_row {
    const char **cells; /* without their quotes, or the spaces outside those */
    size_t count;
    size_t number;      /* in the file, from 1; empty rows count */
    const char *defect; /* what is wrong with the quotes of a cell, or NULL */
    size_t defective;   /* that cell */
};

struct csv {
    struct csv_row *rows; /* in the pool; empty rows are left out */
    size_t count;
};

/* The text is changed, and the cells point into it. Its lines end with "\n". With '\0' as the
 * separator each row has one cell. A row that is only "" is an empty cell, and not an empty row. */
struct csv csv_split(char *text, char separator, size_t most_rows);

/* If the first line is Excel's "sep=X", returns X and makes that line an empty one. Else '\0'. */
char csv_take_separator(char *text);

/* Without the empty cells at its end. */
size_t csv_row_width(const struct csv_row *row);
