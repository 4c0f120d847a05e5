#include "cli/inputs/table_header.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "cli/formats/numeral.h"
#include "cli/inputs/column_name.h"
#include "cli/problem.h"
#include "cli/suggest.h"
#include "cli/text.h"

/* The header is looked for in the start of the file. One name alone could also be a value further
 * down, so it must come sooner. */
enum { HEAD_BYTES = 1 << 20, HEAD_ROWS = 50, HEAD_ROWS_FOR_ONE_NAME = 5, MAX_LISTED = 12 };

/* Commas come last, as they are the likeliest to be a part of a value. */
static const char usual_separators[] = "\t;|,";

struct wanted {
    struct column_name *names; /* of all feeds, in order */
    size_t count;
};

struct candidate {
    char separator;
    size_t matches, row_number, cell_count;
};

const char *cell_place(const struct sheet *sheet, const struct csv_row *row, size_t column)
{
    const struct csv_row *header = sheet->header;
    if (header && header != row && column < header->count && header->cells[column][0])
        return format("row %zu, column %s", row->number, quoted(header->cells[column]));
    return format("row %zu, column %zu", row->number, column + 1);
}

static const char *cells_text(const char *const *cells, size_t count)
{
    const char *shown[MAX_LISTED];
    for (size_t i = 0; i < count && i < MAX_LISTED; i++)
        shown[i] = quoted(cells[i]);
    if (count <= MAX_LISTED)
        return join(shown, count);
    return format("%s and %zu more", join(shown, MAX_LISTED), count - MAX_LISTED);
}

static struct csv split_head(const char *text, char separator, size_t rows)
{
    return csv_split(format("%.*s", HEAD_BYTES, text), separator, rows);
}

static struct column_name *headings_of(const struct csv_row *row)
{
    struct column_name *headings = pool_array(row->count, sizeof *headings);
    for (size_t i = 0; i < row->count; i++)
        headings[i] = column_name_of(row->cells[i]);
    return headings;
}

/* The column that is most like a name, and `rival` another that is as like it; or `count`. */
static size_t best_column(const struct column_name *headings, size_t count,
                          const struct column_name *name, size_t *rival)
{
    size_t best = *rival = count;
    enum likeness most = UNLIKE;
    for (size_t i = 0; i < count; i++) {
        enum likeness likeness = column_likeness(&headings[i], name);
        if (likeness > most) {
            most = likeness;
            best = i;
            *rival = count;
        } else if (likeness == most && most != UNLIKE) {
            *rival = i;
        }
    }
    return best;
}

static bool is_better(struct candidate a, struct candidate b)
{
    if (a.matches != b.matches)
        return a.matches > b.matches;
    return a.row_number != b.row_number ? a.row_number < b.row_number : a.cell_count > b.cell_count;
}

/* The separator and the row that give the most names. */
static struct candidate find_names(const char *text, const char *separators, struct wanted wanted)
{
    struct candidate best = {0};
    for (const char *separator = separators; *separator; separator++) {
        struct csv head =
            split_head(text, *separator, wanted.count > 1 ? HEAD_ROWS : HEAD_ROWS_FOR_ONE_NAME);
        for (const struct csv_row *row = head.rows; row < head.rows + head.count; row++) {
            struct candidate candidate = {*separator, 0, row->number, row->count};
            const struct column_name *headings = headings_of(row);
            for (size_t i = 0, rival; i < wanted.count; i++)
                candidate.matches +=
                    best_column(headings, row->count, &wanted.names[i], &rival) < row->count;
            best = is_better(candidate, best) ? candidate : best;
            if (candidate.matches == wanted.count)
                break;
        }
    }
    if (best.cell_count == 1)
        best.separator = '\0';
    return best;
}

static bool refuse_missing(const struct csv_row *header, const struct feed *feed, const char *name)
{
    struct suggestion suggestion = {name};
    for (size_t i = 0; i < header->count; i++)
        suggestion_offer(&suggestion, header->cells[i]);
    return problem("the header in row %zu has no column %s%s", header->number, quoted(name),
                   suggestion_text(&suggestion)) ||
           advise("It has %s. To use another, add --columns %s=COLUMN.",
                  cells_text(header->cells, csv_row_width(header)), feed->input->name);
}

static bool assign_by_name(const struct csv_row *header, struct wanted wanted, struct feed *feeds,
                           size_t feed_count)
{
    const struct column_name *headings = headings_of(header);
    const struct column_name *name = wanted.names;
    const char **takers = pool_array(header->count, sizeof *takers);
    for (struct feed *feed = feeds; feed < feeds + feed_count; feed++) {
        feed->columns = pool_array(feed->count, sizeof *feed->columns);
        for (size_t i = 0, rival; i < feed->count; i++, name++) {
            size_t column = feed->columns[i] = best_column(headings, header->count, name, &rival);
            if (column == header->count)
                return refuse_missing(header, feed, name->text);
            if (rival < header->count)
                return problem("row %zu: columns %zu and %zu could both be %s", header->number,
                               column + 1, rival + 1, quoted(name->text)) ||
                       advise("Give them different names, and choose with --columns %s=COLUMN.",
                              feed->input->name);
            if (takers[column] && !feed->is_chosen)
                return problem("row %zu: column %s could be either %s or %s", header->number,
                               quoted(header->cells[column]), quoted(takers[column]),
                               quoted(name->text)) ||
                       advise("Choose their columns with --columns TENSOR=COLUMN.");
            takers[column] = feed->is_chosen ? takers[column] : name->text;
        }
    }
    return true;
}

static bool is_comment(const struct csv_row *row)
{
    return row->cells[0][0] == '#' && (row->cells[0][1] == ' ' || row->cells[0][1] == '\0');
}

/* With no names to go by, the separator is the one that splits the most rows. A lone column has
 * none, though its values may have commas. */
static char guess_separator(const char *text, const char *separators, const struct feed *feed)
{
    char best = '\0';
    size_t most = 0;
    for (const char *separator = separators; *separator; separator++) {
        struct csv head = split_head(text, *separator, HEAD_ROWS);
        size_t split = 0, whole = 0;
        for (size_t i = 0; i < head.count; i++) {
            if (head.rows[i].count > 1)
                split++;
            else if (split == 0 && !is_comment(&head.rows[i]))
                whole++;
        }
        if (split > most && !(feed->count == 1 && whole > 0)) {
            most = split;
            best = *separator;
        }
    }
    return best;
}

/* Also one that cannot be read, such as 5%: it must be refused, and not be taken for a heading. */
static bool resembles_number(const char *cell)
{
    bool any_digit = false, any_letter = false;
    for (const char *c = cell; *c; c++) {
        any_digit |= isdigit((unsigned char)*c) != 0;
        any_letter |= isalpha((unsigned char)*c) && tolower((unsigned char)*c) != 'e';
    }
    return (any_digit && !any_letter && tolower((unsigned char)*cell) != 'e' && !(*cell & 0x80)) ||
           (*cell && numeral_is_missing(cell)) || numeral_read(cell, '.', &(long double){0}) ||
           numeral_read(cell, ',', &(long double){0});
}

static bool has_numbers(const struct csv_row *row)
{
    for (size_t i = 0; i < row->count && !is_comment(row); i++)
        if (resembles_number(row->cells[i]))
            return true;
    return csv_row_width(row) == 0;
}

static bool is_title(const struct csv_row *row, const struct feed *feed)
{
    size_t filled = 0;
    for (size_t i = 0; i < row->count; i++)
        filled += row->cells[i][0] != '\0';
    return is_comment(row) || (filled < 2 && feed->count != 1);
}

/* Whether the row is 0, 1, 2..., which is how pandas heads columns that have no names. */
static bool is_counting(const struct csv_row *row)
{
    const size_t first = !row->cells[0][0], width = csv_row_width(row);
    for (size_t i = first; i < width; i++)
        if (strcmp(row->cells[i], format("%zu", i - first)) != 0)
            return false;
    return width >= first + 2;
}

/* A table of strings always has a header. One of numbers has it just before them, or has none. */
static bool find_first_data(struct csv csv, const struct feed *feed, struct sheet *sheet)
{
    const bool has_strings = feed->input->type == INFERD_BYTES;
    size_t first = 0;
    while (first < csv.count &&
           (has_strings ? is_title(&csv.rows[first], feed) : !has_numbers(&csv.rows[first])))
        first++;
    if (first == csv.count)
        return problem("it has no row of %s for input \"%s\"", has_strings ? "names" : "numbers",
                       feed->input->name);
    const struct csv_row *row = &csv.rows[first];
    if (has_strings || (is_counting(row) && !row->cells[0][0]))
        sheet->header = &csv.rows[first++];
    else if (first > 0 && !is_title(row - 1, feed))
        sheet->header = row - 1;
    else if (is_counting(row))
        return problem("row %zu counts from 0, so it could be the header or data", row->number) ||
               advise("If it is the header, add --columns 0,1,... If not, put a header above it.");
    sheet->rows = csv.rows + first;
    return true;
}

static bool has_only_words(const struct sheet *sheet, size_t column)
{
    bool any = false;
    for (size_t i = 0; i < sheet->row_count; i++) {
        const char *cell = sheet->rows[i].cells[column];
        if (numeral_is_missing(cell))
            continue;
        if (resembles_number(cell))
            return false;
        any = true;
    }
    return any;
}

/* Columns with no heading before the first that has one are a margin, or pandas's index. If there
 * are too many for an input of numbers, those of words are left out. */
static bool assign_in_order(const struct sheet *sheet, struct feed *feed)
{
    const struct csv_row *rows = sheet->header ? sheet->header : sheet->rows;
    size_t first = SIZE_MAX, end = 0;
    for (size_t i = 0; i < (sheet->header ? 1 : sheet->row_count); i++) {
        const size_t width = csv_row_width(&rows[i]);
        end = width > end ? width : end;
        for (size_t column = 0; column < width && column < first; column++)
            first = rows[i].cells[column][0] ? column : first;
    }
    const size_t count = end > 0 ? end - first : 0;
    const bool drops_words =
        feed->input->type != INFERD_BYTES && feed->count && count > feed->count;
    const char **names = pool_array(count, sizeof *names);
    size_t taken = 0;
    feed->columns = pool_array(count, sizeof *feed->columns);
    for (size_t column = first; column < end; column++) {
        if (drops_words && has_only_words(sheet, column))
            continue;
        names[taken] = rows->cells[column];
        feed->columns[taken++] = column;
    }
    if (taken == 0 || (feed->count && taken != feed->count))
        return problem("it has %s, and input \"%s\" is %s", counted(count, "column"),
                       feed->input->name, tensor_text(feed->input)) ||
               (sheet->header && count > 0 &&
                advise("It has %s. Choose the model's, in its order, with --columns A,B...",
                       cells_text(rows->cells + first, count)));
    feed->count = taken;
    if (feed->input->type == INFERD_BYTES)
        note("%s: row %zu is taken as the header, and gets no answer; if it is data, put a header "
             "above it",
             sheet->origin, rows->number);
    note("%s: input \"%s\" takes the columns in the file's order: %s", sheet->origin,
         feed->input->name,
         sheet->header ? cells_text(names, taken) : format("%zu, with no header", taken));
    return true;
}

static bool check_quotes(const struct sheet *sheet, const struct csv_row *row)
{
    return !row->defect || problem("%s: %s", cell_place(sheet, row, row->defective), row->defect);
}

static bool refuse_cell_count(const struct sheet *sheet, const struct csv_row *row,
                              const struct csv_row *other)
{
    return problem("row %zu has %s, and row %zu has %zu", row->number, counted(row->count, "cell"),
                   other->number, other->count) ||
           advise("Each row needs a cell for each column, and a value with %s in it needs quotes.",
                  sheet->separator == '\t' ? "a tab" : format("\"%c\"", sheet->separator));
}

/* A stray or a lost separator would move values to other columns, so all rows must be as long.
 * Drops the comments among them. */
static bool check_rows(struct sheet *sheet)
{
    const struct csv_row *header = sheet->header;
    if (header && !check_quotes(sheet, header))
        return false;
    const size_t width = header ? csv_row_width(header) : 0;
    const struct csv_row *first = sheet->rows, *model = header ? header : first;
    size_t kept = 0;
    for (size_t i = 0; i < sheet->row_count; i++) {
        const struct csv_row *row = &sheet->rows[i];
        const bool is_blank = !row->defect && csv_row_width(row) == 0;
        if (row->count != model->count && (is_comment(row) || is_blank))
            continue;
        if (!check_quotes(sheet, row))
            return false;
        if (header && (row->count < width || csv_row_width(row) > width))
            return row->count != header->count
                       ? refuse_cell_count(sheet, row, header)
                       : problem("%s has a value, and the header has no name for it",
                                 cell_place(sheet, row, csv_row_width(row) - 1));
        if (kept > 0 && row->count != first->count)
            return refuse_cell_count(sheet, row, first);
        sheet->rows[kept++] = *row;
    }
    sheet->row_count = kept;
    return kept > 0 || problem("it has no rows below its header");
}

static void note_odd_rows(const struct sheet *sheet, struct csv csv)
{
    const struct csv_row *top = sheet->header ? sheet->header : sheet->rows;
    if (top > csv.rows)
        note("%s: the table starts in row %zu, and what is above it is left out", sheet->origin,
             top->number);
    for (size_t i = 1; i < sheet->row_count; i++) {
        if (sheet->rows[i].number > sheet->rows[i - 1].number + 1) {
            note("%s: rows with no data are left out; the first is row %zu", sheet->origin,
                 sheet->rows[i - 1].number + 1);
            break;
        }
    }
    const struct csv_row *last = &sheet->rows[sheet->row_count - 1];
    if (strcasecmp(last->cells[0], "total") == 0 || strcasecmp(last->cells[0], "grand total") == 0)
        note("%s: row %zu looks like a row of totals, but it is read as data", sheet->origin,
             last->number);
}

static struct wanted wanted_by(const struct feed *feeds, size_t feed_count)
{
    size_t count = 0;
    for (size_t i = 0; i < feed_count; i++)
        count += feeds[i].names ? feeds[i].count : 0;
    struct wanted wanted = {pool_array(count, sizeof *wanted.names)};
    for (size_t i = 0; i < feed_count; i++)
        for (size_t j = 0; feeds[i].names && j < feeds[i].count; j++)
            wanted.names[wanted.count++] = column_name_of(feeds[i].names[j]);
    return wanted;
}

static bool refuse_headless(struct wanted wanted)
{
    const char **names = pool_array(wanted.count, sizeof *names);
    for (size_t i = 0; i < wanted.count; i++)
        names[i] = wanted.names[i].text;
    return problem("it has no header: none of its first rows names a column that is wanted") ||
           advise("Those are %s. For others, add --columns TENSOR=COLUMN.",
                  cells_text(names, wanted.count));
}

bool sheet_find(char *text, struct feed *feeds, size_t feed_count, struct sheet *sheet)
{
    const char stated[] = {csv_take_separator(text), '\0'};
    const char *separators = stated[0] ? stated : usual_separators;
    const struct wanted wanted = wanted_by(feeds, feed_count);
    const struct candidate found =
        wanted.count > 0 ? find_names(text, separators, wanted) : (struct candidate){0};
    const bool is_by_name = found.matches > 0;
    if (!is_by_name && (feed_count > 1 || feeds->is_chosen))
        return refuse_headless(wanted);

    sheet->separator = found.separator;
    if (!is_by_name)
        sheet->separator = guess_separator(text, separators, feeds);
    const struct csv csv = csv_split(text, sheet->separator, SIZE_MAX);
    if (is_by_name) {
        sheet->rows = csv.rows;
        while (sheet->rows < csv.rows + csv.count && sheet->rows->number < found.row_number)
            sheet->rows++;
        if (sheet->rows == csv.rows + csv.count)
            return refuse_headless(wanted);
        sheet->header = sheet->rows++;
    } else if (!find_first_data(csv, feeds, sheet)) {
        return false;
    }
    sheet->row_count = csv.count - (size_t)(sheet->rows - csv.rows);
    if ((is_by_name && !assign_by_name(sheet->header, wanted, feeds, feed_count)) ||
        !check_rows(sheet) || (!is_by_name && !assign_in_order(sheet, feeds)))
        return false;
    note_odd_rows(sheet, csv);
    return true;
}
