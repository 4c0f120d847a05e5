#include "cli/formats/csv.h"

#include <string.h>
#include <strings.h>

#include "cli/pool.h"

struct splitter {
    char *next;
    char separator;
    bool was_quoted; /* the last cell */
};

static bool ends_cell(const struct splitter *splitter, char c)
{
    return c == splitter->separator || c == '\n' || c == '\0';
}

/* The length of the space, tab or no-break space that starts here, or 0. */
static size_t space_length(const struct splitter *splitter, const char *at)
{
    if (at[0] == '\xC2' && at[1] == '\xA0')
        return 2;
    return (*at == ' ' || *at == '\t') && *at != splitter->separator;
}

static void skip_spaces(struct splitter *splitter)
{
    for (size_t length; (length = space_length(splitter, splitter->next)) > 0;)
        splitter->next += length;
}

static void set_defect(struct csv_row *row, const char *defect)
{
    if (!row->defect) {
        row->defect = defect;
        row->defective = row->count;
    }
}

/* Moves the text between the quotes to where the first one was, and returns its end. */
static char *unquote(struct splitter *splitter, struct csv_row *row)
{
    char *out = splitter->next, *in = out + 1;
    while (*in && (in[0] != '"' || in[1] == '"')) {
        in += *in == '"';
        *out++ = *in++;
    }
    splitter->next = *in ? in + 1 : in;
    if (!*in)
        set_defect(row, "its quote is never closed");
    skip_spaces(splitter);
    if (!ends_cell(splitter, *splitter->next))
        set_defect(row, "text follows its closing quote; a quote inside quotes must be doubled");
    while (!ends_cell(splitter, *splitter->next))
        splitter->next++;
    return out;
}

/* Returns the end of the cell, less any spaces. */
static char *pass_unquoted(struct splitter *splitter)
{
    char *end = splitter->next;
    while (!ends_cell(splitter, *splitter->next)) {
        end = ++splitter->next;
        skip_spaces(splitter);
    }
    return end;
}

/* Adds a cell to the row, and returns the character that ended it. */
static char split_cell(struct splitter *splitter, struct csv_row *row)
{
    skip_spaces(splitter);
    const char *start = splitter->next;
    splitter->was_quoted = *start == '"';
    char *end = splitter->was_quoted ? unquote(splitter, row) : pass_unquoted(splitter);
    const char ending = *splitter->next;
    splitter->next += ending != '\0';
    *end = '\0';
    row->cells[row->count++] = start;
    return ending;
}

struct csv csv_split(char *text, char separator, size_t most_rows)
{
    size_t lines = 1, separators = 0;
    for (const char *at = text; *at; at++) {
        lines += *at == '\n';
        separators += *at == separator;
    }
    struct csv csv = {pool_array(lines < most_rows ? lines : most_rows, sizeof *csv.rows)};
    const char **cells = pool_array(lines + separators, sizeof *cells);
    struct splitter splitter = {.separator = separator};
    splitter.next = text;
    for (size_t number = 1; *splitter.next && csv.count < most_rows; number++) {
        struct csv_row row = {cells, .number = number};
        char ending;
        do
            ending = split_cell(&splitter, &row);
        while (ending != '\n' && ending != '\0');
        if (csv_row_width(&row) > 0 || row.defect || (row.count == 1 && splitter.was_quoted)) {
            csv.rows[csv.count++] = row;
            cells += row.count;
        }
    }
    return csv;
}

char csv_take_separator(char *text)
{
    static const char key[] = "sep=";
    const char *hint = text + (*text == '"');
    if (strncasecmp(hint, key, strlen(key)) != 0)
        return '\0';
    const char separator = hint[strlen(key)];
    const size_t length = strcspn(text, "\n");
    /* A spreadsheet that has taken the line for a cell saves it in quotes, or with empty cells. */
    const size_t known = (size_t)(hint - text) + strlen(key) + 1;
    if (known > length || separator == '"' || (separator & 0x80) ||
        known + strspn(text + known, "\",;\t ") < length)
        return '\0';
    for (size_t i = 0; i < length; i++)
        text[i] = separator == ' ' ? '\t' : ' ';
    return separator;
}

size_t csv_row_width(const struct csv_row *row)
{
    size_t width = row->count;
    while (width > 0 && !row->cells[width - 1][0])
        width--;
    return width;
}
