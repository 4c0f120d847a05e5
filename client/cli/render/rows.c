#include "cli/render/rows.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/formats/element.h"
#include "cli/formats/strings.h"
#include "cli/pool.h"
#include "cli/render/ranking.h"
#include "cli/render/table.h"
#include "cli/text.h"

/* One value of each row of an output, or its best classes. */
struct column {
    const struct output *output;
    const struct inferd_string *strings; /* of the whole output, or NULL for numbers */
    size_t index, width;
    struct score *scores; /* room to rank a row, or NULL */
};

static size_t width_of(const struct output *output, size_t rows)
{
    return element_count(output->tensor) / rows;
}

static size_t add_values(struct column *columns, const struct output *output, size_t rows)
{
    const struct inferd_tensor *tensor = output->tensor;
    const struct inferd_string *strings = tensor->type == INFERD_BYTES ? strings_of(tensor) : NULL;
    const size_t width = width_of(output, rows);
    for (size_t i = 0; i < width; i++)
        columns[i] = (struct column){output, strings, i, width};
    return width;
}

static const char *heading_of(const struct column *column)
{
    const struct output *output = column->output;
    if (column->scores || column->width == 1)
        return output->tensor->name;
    if (output->labels)
        return format("%s[%s]", output->tensor->name, output->labels[column->index]);
    return format("%s[%zu]", output->tensor->name, column->index);
}

static const char *best_classes(const struct column *column, size_t row)
{
    const struct output *output = column->output;
    const char **items = pool_array(output->top, sizeof *items);
    rank_row(output->tensor, row, column->scores);
    for (size_t i = 0; i < output->top; i++) {
        const struct score *score = &column->scores[i];
        items[i] = format(
            "%s: %s", output->labels ? output->labels[score->index] : format("%zu", score->index),
            value_text(output->tensor, score->value));
    }
    return join(items, output->top);
}

static const char *cell_of(const struct column *column, size_t row)
{
    const size_t index = row * column->width + column->index;
    if (column->scores)
        return best_classes(column, row);
    if (column->strings)
        return string_printable(column->strings[index]);
    return value_text(column->output->tensor, element_real(column->output->tensor, index));
}

void rows_print(const struct output *outputs, size_t count, size_t rows)
{
    enum { ROOM = TABLE_MAX_COLUMNS - 1 };
    struct column columns[ROOM];
    bool *is_shown = pool_array(count, sizeof *is_shown);
    size_t used = 0;
    for (size_t i = 0; i < count && used < ROOM; i++) {
        const struct output *output = &outputs[i];
        const size_t width = output->is_by_row ? width_of(output, rows) : 0;
        const bool fits = width <= MAX_VALUES_BY_ROW && width <= ROOM - used;
        const size_t before = used;
        if (width > 1 && output->top > 0 && (output->top < width || !fits))
            columns[used++] =
                (struct column){output, .scores = pool_array(width, sizeof(struct score))};
        else if (width > 0 && fits)
            used += add_values(columns + used, output, rows);
        is_shown[i] = used > before;
    }

    char alignment[TABLE_MAX_COLUMNS + 1] = "r";
    const char *cells[TABLE_MAX_COLUMNS] = {"#"};
    for (size_t i = 0; i < used; i++) {
        alignment[i + 1] = columns[i].strings || columns[i].scores ? 'l' : 'r';
        cells[i + 1] = heading_of(&columns[i]);
    }
    struct table table = {"", alignment};
    for (size_t row = 0; used > 0 && row <= rows; row++) {
        table_add_row(&table, cells);
        cells[0] = format("%zu", row + 1);
        for (size_t i = 0; row < rows && i < used; i++)
            cells[i + 1] = cell_of(&columns[i], row);
    }
    table_print(&table);
    for (size_t i = 0; i < count; i++)
        if (is_shown[i])
            output_print_remarks(&outputs[i], format("%s: ", printable(outputs[i].tensor->name)));
        else
            output_print(&outputs[i]);
}

static void write_text(struct inferd_string text, bool is_terminal)
{
    if (is_terminal) {
        text.data = string_printable(text);
        text.size = strlen(text.data);
    }
    bool needs_quotes = text.size == 0 || text.data[0] == ' ' || text.data[text.size - 1] == ' ';
    for (size_t i = 0; i < text.size; i++)
        needs_quotes |= strchr(",;\t\"\r\n", text.data[i]) != NULL;
    fputs(needs_quotes ? "\"" : "", stdout);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"')
            putchar('"');
        putchar(text.data[i]);
    }
    fputs(needs_quotes ? "\"" : "", stdout);
}

static void write_number(const struct inferd_tensor *tensor, long double value)
{
    if (isnan(value) || (!type_is_float(tensor->type) && !tensor->quantization)) {
        printf(isnan(value) ? "NaN" : "%.0Lf", value);
        return;
    }
    const bool is_double = tensor->type == INFERD_FP64;
    char text[40];
    for (int digits = is_double ? DBL_DIG : FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, (double)value);
        if ((is_double ? strtod(text, NULL) : strtof(text, NULL)) == value)
            break;
    }
    fputs(text, stdout);
}

void rows_print_csv(const struct output *outputs, size_t count, size_t rows)
{
    size_t width = 0;
    for (size_t i = 0; i < count; i++)
        width += width_of(&outputs[i], rows);
    struct column *columns = pool_array(width, sizeof *columns);
    for (size_t i = 0, used = 0; i < count; i++)
        used += add_values(columns + used, &outputs[i], rows);

    const bool is_terminal = isatty(STDOUT_FILENO);
    for (size_t i = 0; i < width; i++) {
        const char *heading = heading_of(&columns[i]);
        write_text((struct inferd_string){heading, strlen(heading)}, is_terminal);
        putchar(i + 1 < width ? ',' : '\n');
    }
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < width; i++) {
            const struct inferd_tensor *tensor = columns[i].output->tensor;
            const size_t index = row * columns[i].width + columns[i].index;
            if (columns[i].strings)
                write_text(columns[i].strings[index], is_terminal);
            else
                write_number(tensor, element_real(tensor, index));
            putchar(i + 1 < width ? ',' : '\n');
        }
    }
}
