#include "cli/inputs/table_input.h"

#include <string.h>

#include "cli/formats/element.h"
#include "cli/formats/encoding.h"
#include "cli/formats/strings.h"
#include "cli/inputs/column_name.h"
#include "cli/inputs/input_file.h"
#include "cli/inputs/table_cells.h"
#include "cli/problem.h"
#include "cli/text.h"

enum { MAX_TEXT_BYTES = 256 << 20 };

static bool parse_choice(const struct inferd_model *model, const char *value,
                         struct column_choice *choice)
{
    const char *name = leading_name(model, value);
    if (!name && model->input_count != 1)
        return strchr(value, '=')
                   ? refuse_named_value(model, value)
                   : problem("--columns needs an input's name: --columns TENSOR=%s", value) ||
                         advise_inputs(model);
    struct csv list =
        csv_split(format("%s", name ? value + strlen(name) + 1 : value), ',', SIZE_MAX);
    if (list.count != 1 || list.rows->defect)
        return problem("--columns needs names such as a,b,\"c, d\", not %s", value);
    const struct inferd_tensor *input = name ? input_named(model, name) : model->inputs;
    *choice = (struct column_choice){input_alias(model, input), list.rows->cells, list.rows->count};
    return true;
}

static const struct column_choice *choice_for(const struct table_options *options,
                                              const char *tensor)
{
    for (size_t i = 0; i < options->choice_count; i++)
        if (strcmp(options->choices[i].tensor, tensor) == 0)
            return &options->choices[i];
    return NULL;
}

bool table_options_parse(const struct arguments *arguments, const struct inferd_model *model,
                         struct table_options *options)
{
    size_t count = 0;
    const char **values = option_values(arguments, "--columns", &count);
    *options = (struct table_options){.encoding = option_value(arguments, "--encoding"),
                                      .choices = pool_array(count, sizeof *options->choices)};
    for (; options->choice_count < count; options->choice_count++) {
        struct column_choice *choice = &options->choices[options->choice_count];
        if (!parse_choice(model, values[options->choice_count], choice))
            return false;
        if (choice_for(options, choice->tensor))
            return problem("--columns is given twice for input \"%s\"", choice->tensor);
    }
    const char *mark = option_value(arguments, "--decimal");
    if (mark && (strcmp(mark, "point") == 0 || strcmp(mark, ".") == 0))
        options->decimal_mark = '.';
    else if (mark && (strcmp(mark, "comma") == 0 || strcmp(mark, ",") == 0))
        options->decimal_mark = ',';
    return !mark || options->decimal_mark ||
           problem("--decimal needs point or comma, not \"%s\"", mark);
}

bool table_options_given(const struct table_options *options)
{
    return options->encoding || options->decimal_mark || options->choice_count > 0;
}

/* How many values a row of the input has; 0 if that is free. */
static size_t row_width(const struct inferd_tensor *input)
{
    long double width = input->rank == INFERD_RANK_UNKNOWN ? 0 : 1;
    for (int32_t i = 1; i < input->rank; i++)
        width *= input->shape[i] == INFERD_DIM_FREE ? 0 : input->shape[i];
    return width <= INT32_MAX ? (size_t)width : INT32_MAX;
}

static struct inferd_tensor shaped_as_rows(const struct inferd_tensor *input, size_t rows,
                                           size_t width)
{
    const bool is_declared = input->rank > 0 && width == row_width(input);
    const int32_t rank = is_declared ? input->rank : input->rank == 0 && rows == 1 ? 0 : 2;
    int64_t *shape = pool_array((size_t)rank, sizeof *shape);
    for (int32_t i = 0; i < rank; i++)
        shape[i] = i == 0 ? (int64_t)rows : is_declared ? input->shape[i] : (int64_t)width;
    return (struct inferd_tensor){input->name, input->type, rank, shape};
}

bool texts_to_input(const char *const *texts, size_t count, const struct inferd_tensor *input,
                    struct inferd_tensor *tensor)
{
    const size_t width = row_width(input) ? row_width(input) : 1;
    if (count % width != 0)
        return problem("input \"%s\" takes %zu values a row, and %zu came", input->name, width,
                       count);
    *tensor = shaped_as_rows(input, count / width, width);
    if (input->type == INFERD_BYTES) {
        struct inferd_string *strings = pool_array(count, sizeof *strings);
        for (size_t i = 0; i < count; i++)
            strings[i] = (struct inferd_string){texts[i], strlen(texts[i])};
        return strings_store(tensor, strings);
    }
    tensor->type = input->quantization ? INFERD_FP64 : input->type;
    void *data = tensor_allocate(tensor);
    for (size_t i = 0; data && i < count; i++) {
        if (strchr(texts[i], ','))
            return problem("input \"%s\": write %s as one number, with no comma", input->name,
                           quoted(texts[i]));
        if (!number_store(texts[i], '.', tensor->type, data, i))
            return problem_in("input \"%s\"", input->name);
    }
    return data != NULL;
}

/* A spreadsheet's "text" has tabs between its columns, or else only the input's name on top. */
static bool is_lines(const char *text, struct arrays inputs, const struct table_options *options)
{
    const struct inferd_tensor *input = inputs.items;
    if (inputs.count != 1 || input->type != INFERD_BYTES || row_width(input) > 1 ||
        choice_for(options, input->name))
        return false;
    const struct column_name first = column_name_of(format("%.*s", (int)strcspn(text, "\n"), text));
    const struct column_name name = column_name_of(input->name);
    return !strchr(first.text, '\t') && column_likeness(&first, &name) < SAME_IDENTIFIER;
}

static bool read_lines(char *text, const struct inferd_tensor *input, struct inferd_tensor *tensor)
{
    size_t size = strlen(text), count = 1;
    while (size > 0 && text[size - 1] == '\n')
        text[--size] = '\0';
    for (size_t i = 0; i < size; i++)
        count += text[i] == '\n';
    const char **lines = pool_array(count, sizeof *lines);
    for (size_t i = 0; i < count; i++)
        lines[i] = strsep(&text, "\n");
    return texts_to_input(lines, count, input, tensor);
}

static bool make_feed(const struct inferd_tensor *input, bool is_alone,
                      const struct table_options *options, struct feed *feed)
{
    const struct column_choice *choice = choice_for(options, input->name);
    const size_t width = row_width(input);
    if (choice)
        *feed = (struct feed){input, choice->count, choice->names, .is_chosen = true};
    else if (width == 1 || (width == 0 && !is_alone))
        *feed = (struct feed){input, 1, &input->name};
    else
        *feed = (struct feed){input, width};
    if (choice && width && choice->count != width)
        return problem("--columns names %s, and input \"%s\" is %s",
                       counted(choice->count, "column"), input->name, tensor_text(input));
    return feed->names || is_alone ||
           problem("input \"%s\" takes %zu columns, and the model does not name them", input->name,
                   width) ||
           advise("Name them, in the model's order: --columns %s=A,B...", input->name);
}

bool table_to_inputs(struct bytes content, struct arrays inputs, bool may_be_lines,
                     const struct table_options *options, const char *origin, struct arrays *arrays)
{
    if (content.size > MAX_TEXT_BYTES)
        return problem("it is above the limit of %s for text", size_text(MAX_TEXT_BYTES)) ||
               advise("Split it into several files.");
    char *text = NULL;
    if (!decode_text(content, options->encoding, origin, &text))
        return false;
    *arrays = (struct arrays){pool_array(inputs.count, sizeof *arrays->items), inputs.count};
    if (may_be_lines && is_lines(text, inputs, options))
        return read_lines(text, inputs.items, arrays->items);

    struct feed *feeds = pool_array(inputs.count, sizeof *feeds);
    for (size_t i = 0; i < inputs.count; i++)
        if (!make_feed(&inputs.items[i], inputs.count == 1, options, &feeds[i]))
            return false;
    struct sheet sheet = {origin};
    if (!sheet_find(text, feeds, inputs.count, &sheet))
        return false;
    for (size_t i = 0; i < inputs.count; i++)
        arrays->items[i] = shaped_as_rows(feeds[i].input, sheet.row_count, feeds[i].count);
    return sheet_read(&sheet, feeds, inputs.count, options->decimal_mark, arrays->items);
}
