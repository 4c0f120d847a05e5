/* Finds a table in the text of a CSV file: its separator, its header, and each input's columns. */
#pragma once

#include <inferd/client.h>

#include "cli/formats/csv.h"

/* The columns that make one input. */
struct feed {
    const struct inferd_tensor *input;
    size_t count;             /* 0 if the input takes any number */
    const char *const *names; /* one for each; NULL for an input that takes all that there are */
    bool is_chosen;           /* the names are the user's, and not the input's own */
    size_t *columns;
};

struct sheet {
    const char *origin;           /* for notes */
    char separator;               /* '\0' if there is one column */
    const struct csv_row *header; /* or NULL */
    struct csv_row *rows;         /* of data; each has every column that a feed has */
    size_t row_count;
};

/* Sets the rest of a sheet that has its origin, and each feed's `columns` and `count`. Only a lone
 * feed may lack names. The text is changed. */
bool sheet_find(char *text, struct feed *feeds, size_t feed_count, struct sheet *sheet);

/* "row 3, column \"age\"" */
const char *cell_place(const struct sheet *sheet, const struct csv_row *row, size_t column);
