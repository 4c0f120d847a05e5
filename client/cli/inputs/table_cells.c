#include "cli/inputs/table_cells.h"

#include <math.h>
#include <string.h>

#include "cli/formats/element.h"
#include "cli/formats/numeral.h"
#include "cli/formats/strings.h"
#include "cli/problem.h"
#include "cli/text.h"

struct cell {
    const struct csv_row *row; /* NULL for none */
    size_t column;
};

/* The first number of each kind. */
struct survey {
    struct cell point, comma; /* that reads with only that decimal mark, as 1.5 and 1,5 do */
    struct cell either_with_point, either_with_comma; /* 1.234 and 1,234 */
    struct cell missing;
    size_t missing_count;
};

static const char *text_in(struct cell cell)
{
    return cell.row->cells[cell.column];
}

static const char *cell_text(const struct sheet *sheet, struct cell cell)
{
    return format("%s in %s", quoted(text_in(cell)), cell_place(sheet, cell.row, cell.column));
}

static void survey_cell(struct survey *survey, struct cell cell)
{
    const char *text = text_in(cell);
    struct cell *kind = NULL;
    if (numeral_is_missing(text)) {
        survey->missing_count++;
        kind = &survey->missing;
    } else if (strpbrk(text, ".,")) {
        const bool with_point = numeral_read(text, '.', &(long double){0});
        const bool with_comma = numeral_read(text, ',', &(long double){0});
        if (with_point && with_comma)
            kind = strchr(text, '.') ? &survey->either_with_point : &survey->either_with_comma;
        else if (with_point || with_comma)
            kind = with_point ? &survey->point : &survey->comma;
    }
    if (kind && !kind->row)
        *kind = cell;
}

static struct survey survey_numbers(const struct sheet *sheet, const struct feed *feeds,
                                    size_t feed_count)
{
    struct survey survey = {0};
    for (size_t row = 0; row < sheet->row_count; row++)
        for (const struct feed *feed = feeds; feed < feeds + feed_count; feed++)
            for (size_t i = 0; feed->input->type != INFERD_BYTES && i < feed->count; i++)
                survey_cell(&survey, (struct cell){&sheet->rows[row], feed->columns[i]});
    return survey;
}

static bool refuse_ambiguous(const struct sheet *sheet, struct cell cell)
{
    const char mark = *strpbrk(text_in(cell), ".,");
    return problem("%s: the \"%c\" in %s could be a decimal mark, or separate thousands",
                   cell_place(sheet, cell.row, cell.column), mark, quoted(text_in(cell))) ||
           advise("Name the decimal mark: --decimal point, or --decimal comma.");
}

/* A file has one decimal mark. Where no number shows it, a plain CSV file has points. */
static bool choose_decimal_mark(const struct sheet *sheet, const struct survey *survey, char *mark)
{
    if (survey->point.row && survey->comma.row)
        return problem("its numbers have two decimal marks: %s, and %s",
                       cell_text(sheet, survey->point), cell_text(sheet, survey->comma));
    const bool is_plain = sheet->separator == ',' || sheet->separator == '\0';
    const struct cell proof = survey->comma.row ? survey->comma : survey->point;
    *mark = survey->comma.row ? ',' : '.';
    const struct cell grouped =
        *mark == ',' ? survey->either_with_point : survey->either_with_comma;
    if (grouped.row && (!proof.row || (is_plain && *mark == ',')))
        return refuse_ambiguous(sheet, grouped);
    if (!proof.row && !is_plain && survey->either_with_point.row)
        return refuse_ambiguous(sheet, survey->either_with_point);
    if (grouped.row)
        note("%s: %s is read as thousands, since %s shows the decimal mark", sheet->origin,
             cell_text(sheet, grouped), cell_text(sheet, proof));
    return true;
}

bool number_store(const char *text, char decimal_mark, enum inferd_type type, void *data,
                  size_t index)
{
    long double value = NAN;
    if (numeral_is_missing(text))
        return element_set(type, data, index, value) ||
               problem("the value is missing, and %s has no NaN to stand for it",
                       inferd_type_name(type));
    if (!numeral_read(text, decimal_mark, &value)) {
        const bool has_other_mark = numeral_read(text, decimal_mark == '.' ? ',' : '.', &value);
        return problem("%s is not a number%s", quoted(text),
                       !has_other_mark       ? ""
                       : decimal_mark == '.' ? " with a decimal point"
                                             : " with a decimal comma");
    }
    /* By way of a double, as in pandas, so that a value on a tree's threshold falls the same way.
     */
    if (type_is_float(type) && isfinite((double)value))
        value = (double)value;
    return element_set(type, data, index, value) ||
           problem("%s does not fit %s", quoted(text), inferd_type_name(type));
}

static bool read_numbers(const struct sheet *sheet, const struct feed *feed, char decimal_mark,
                         struct inferd_tensor *tensor)
{
    tensor->type = feed->input->quantization ? INFERD_FP64 : feed->input->type;
    void *data = tensor_allocate(tensor);
    for (size_t i = 0; data && i < sheet->row_count * feed->count; i++) {
        const struct cell cell = {&sheet->rows[i / feed->count], feed->columns[i % feed->count]};
        if (!number_store(text_in(cell), decimal_mark, tensor->type, data, i))
            return problem_in("%s", cell_place(sheet, cell.row, cell.column));
    }
    return data != NULL;
}

static bool read_strings(const struct sheet *sheet, const struct feed *feed,
                         struct inferd_tensor *tensor)
{
    struct inferd_string *strings = pool_array(sheet->row_count * feed->count, sizeof *strings);
    for (size_t i = 0; i < sheet->row_count * feed->count; i++) {
        const char *text = sheet->rows[i / feed->count].cells[feed->columns[i % feed->count]];
        strings[i] = (struct inferd_string){text, strlen(text)};
    }
    return strings_store(tensor, strings);
}

bool sheet_read(const struct sheet *sheet, const struct feed *feeds, size_t feed_count,
                char decimal_mark, struct inferd_tensor *tensors)
{
    const struct survey survey = survey_numbers(sheet, feeds, feed_count);
    if (!decimal_mark && !choose_decimal_mark(sheet, &survey, &decimal_mark))
        return false;
    for (size_t i = 0; i < feed_count; i++)
        if (feeds[i].input->type == INFERD_BYTES
                ? !read_strings(sheet, &feeds[i], &tensors[i])
                : !read_numbers(sheet, &feeds[i], decimal_mark, &tensors[i]))
            return false;
    if (survey.missing.row)
        note("%s: NaN stands for %s; the first is in %s", sheet->origin,
             counted(survey.missing_count, "missing number"),
             cell_place(sheet, survey.missing.row, survey.missing.column));
    return true;
}
