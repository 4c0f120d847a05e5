#include "cli/inputs/input_file.h"

#include <limits.h>
#include <string.h>

#include "cli/formats/convert.h"
#include "cli/formats/element.h"
#include "cli/formats/encoding.h"
#include "cli/formats/image.h"
#include "cli/formats/json_in.h"
#include "cli/formats/npy.h"
#include "cli/formats/npz.h"
#include "cli/formats/strings.h"
#include "cli/problem.h"
#include "cli/render/model.h"
#include "cli/suggest.h"
#include "cli/text.h"

/* One file on its way to the inputs. */
struct source {
    const struct inferd_model *model;
    const char *path;
    bool is_untyped;               /* its numbers are text, so converting them needs no note */
    struct inferd_tensor *tensors; /* as in input_reader_read() */
};

const char *input_alias(const struct inferd_model *model, const struct inferd_tensor *input)
{
    const char *alias = model->input_aliases[input - model->inputs];
    return *alias ? alias : input->name;
}

const struct inferd_tensor *input_named(const struct inferd_model *model, const char *name)
{
    for (size_t i = 0; name && i < model->input_count; i++) {
        const struct inferd_tensor *input = &model->inputs[i];
        if (strcmp(input->name, name) == 0 || strcmp(input_alias(model, input), name) == 0)
            return input;
    }
    return NULL;
}

bool advise_inputs(const struct inferd_model *model)
{
    return advise("Its inputs are: %s.", tensors_text(model->inputs, model->input_count));
}

bool refuse_input_name(const struct inferd_model *model, const char *name)
{
    struct suggestion suggestion = {name};
    for (size_t i = 0; i < model->input_count; i++) {
        suggestion_offer(&suggestion, model->inputs[i].name);
        if (*model->input_aliases[i])
            suggestion_offer(&suggestion, model->input_aliases[i]);
    }
    return problem("%s has no input \"%s\"%s", model->name, name, suggestion_text(&suggestion)) ||
           advise_inputs(model);
}

const char *leading_name(const struct inferd_model *model, const char *value)
{
    const char *best = NULL;
    for (size_t i = 0; i < 2 * model->input_count; i++) {
        const struct inferd_tensor *input = &model->inputs[i / 2];
        const char *name = i % 2 ? input_alias(model, input) : input->name;
        size_t length = strlen(name);
        if (strncmp(value, name, length) == 0 && value[length] == '=' &&
            (!best || length > strlen(best)))
            best = name;
    }
    return best;
}

bool refuse_named_value(const struct inferd_model *model, const char *value)
{
    return refuse_input_name(model, format("%.*s", (int)strcspn(value, "="), value));
}

const struct inferd_tensor *first_missing(const struct inferd_model *model,
                                          const struct inferd_tensor *tensors)
{
    for (size_t i = 0; i < model->input_count; i++)
        if (!tensors[i].name)
            return &model->inputs[i];
    return NULL;
}

bool input_reader_open(struct input_reader *reader, const struct arguments *arguments,
                       const struct inferd_model *model)
{
    *reader = (struct input_reader){.model = model, .awaits_image = image_options_given(arguments)};
    for (size_t i = 0; i < model->input_count; i++)
        if (!type_is_readable(model->inputs[i].type))
            return problem("input \"%s\" has a type that is newer than this inferctl",
                           model->inputs[i].name);
    if (!table_options_parse(arguments, model, &reader->table_options))
        return false;
    reader->awaits_table = table_options_given(&reader->table_options);
    return image_options_parse(arguments, &reader->options);
}

bool input_reader_finish(const struct input_reader *reader)
{
    if (reader->awaits_table)
        return problem("--columns, --decimal and --encoding apply to CSV and text files only, and "
                       "no input is one");
    return !reader->awaits_image ||
           problem("the image options apply to images only, and no input is one");
}

/* The input that a tensor with no name goes to. NULL on a problem. */
static const struct inferd_tensor *next_input(const struct source *source)
{
    const struct inferd_tensor *input = first_missing(source->model, source->tensors);
    if (!input)
        problem_set(format("%s takes %s, and this is one too many", source->model->name,
                           counted(source->model->input_count, "input")));
    return input;
}

static bool place(const struct source *source, struct inferd_tensor tensor,
                  const struct inferd_tensor *input)
{
    struct inferd_tensor *slot = &source->tensors[input - source->model->inputs];
    if (slot->name)
        return problem("input \"%s\" is given twice", input->name);
    /* The daemon names the outputs in the way that the inputs were named. */
    const char *name = input_named(source->model, tensor.name) == input ? tensor.name : input->name;
    /* Text that says 16777217 means a float as much as text that says 0.1 does, so it may round. */
    if (source->is_untyped && type_is_float(input->type) &&
        !convert_type(&tensor, INFERD_FP64, NULL))
        return false;
    if (!fit_to_input(&tensor, input,
                      source->is_untyped && !input->quantization ? NULL : source->path))
        return false;
    *slot = tensor;
    slot->name = name;
    return true;
}

static const char *names_of(struct arrays arrays)
{
    const char **names = pool_array(arrays.count, sizeof *names);
    for (size_t i = 0; i < arrays.count; i++)
        names[i] = arrays.items[i].name ? arrays.items[i].name : "one with no name";
    return join(names, arrays.count);
}

static bool place_one(const struct source *source, struct arrays arrays,
                      const struct inferd_tensor *input)
{
    if (arrays.count == 1)
        return place(source, arrays.items[0], input);
    const struct inferd_tensor *array = tensor_named(arrays.items, arrays.count, input->name);
    if (!array)
        array = tensor_named(arrays.items, arrays.count, input_alias(source->model, input));
    if (!array)
        return problem("none of its arrays is named \"%s\"; it has: %s", input->name,
                       names_of(arrays));
    return place(source, *array, input);
}

/* Arrays go by their names. If the model knows none of those, the names must not matter. */
static bool place_all(const struct source *source, struct arrays arrays)
{
    const struct inferd_model *model = source->model;
    struct arrays unused = {pool_array(arrays.count, sizeof *arrays.items)};
    for (size_t i = 0; i < arrays.count; i++) {
        const struct inferd_tensor *input = input_named(model, arrays.items[i].name);
        if (!input)
            unused.items[unused.count++] = arrays.items[i];
        else if (!place(source, arrays.items[i], input))
            return false;
    }
    for (size_t i = 0; i < unused.count; i++) {
        const struct inferd_tensor *array = &unused.items[i];
        if (array->name && !first_missing(model, source->tensors)) {
            note("%s: \"%s\" is no input of %s, so it is left out", source->path, array->name,
                 model->name);
            continue;
        }
        if (array->name && (arrays.count > 1 || model->input_count > 1))
            return refuse_input_name(model, array->name);
        const struct inferd_tensor *input = next_input(source);
        if (!input || !place(source, *array, input))
            return false;
    }
    return true;
}

/* One free dimension follows from the size; with more, a leading one is a batch of 1. */
static bool shape_raw(size_t size, const struct inferd_tensor *input, struct inferd_tensor *tensor)
{
    if (input->rank == INFERD_RANK_UNKNOWN)
        return problem("input \"%s\" has no declared shape, so raw bytes need --shape",
                       input->name);
    int64_t *shape = pool_array((size_t)input->rank, sizeof *shape);
    int64_t *open = NULL;
    for (int32_t i = 0; i < input->rank; i++) {
        bool is_free = input->shape[i] == INFERD_DIM_FREE;
        if (is_free && open && open != shape)
            return problem("input \"%s\" has several free dimensions, so raw bytes need --shape",
                           input->name);
        shape[i] = is_free ? 1 : input->shape[i];
        open = is_free ? &shape[i] : open;
    }
    *tensor = (struct inferd_tensor){NULL, input->type, input->rank, shape, .size = size};
    long double unit = tensor_element_count(tensor) * inferd_type_bits(input->type) / CHAR_BIT;
    if (open && unit > 0)
        *open = (int64_t)(size / unit);
    return tensor_byte_count(tensor) == size ||
           problem("it has %zu bytes, and input \"%s\", %s, needs %s%.20Lg", size, input->name,
                   tensor_text(input), open ? "a multiple of " : "", unit);
}

static bool refuse_format(struct bytes content)
{
    if (content.size == 0)
        return problem("the file is empty");
    return problem("it is not a .npy, .npz, JSON or CSV file, nor a PNG, JPEG or BMP image") ||
           advise("For raw bytes, end the file's name in .bin or .raw.");
}

/* Any bytes could be raw ones, so only the name can say that they are. */
static bool is_raw(const char *path)
{
    return has_extension(path, ".bin") || has_extension(path, ".raw");
}

static bool read_pixels_or_bytes(struct input_reader *reader, const struct source *source,
                                 struct bytes content, const struct inferd_tensor *input)
{
    struct inferd_tensor tensor;
    if (input->type == INFERD_BYTES) {
        tensor = (struct inferd_tensor){0};
        if (!strings_store(&tensor, &(struct inferd_string){(char *)content.data, content.size}))
            return false;
    } else if (is_raw(source->path)) {
        if (!shape_raw(content.size, input, &tensor))
            return false;
        tensor.data = content.data;
    } else {
        reader->awaits_image = false;
        bool channels_last = strcmp(reader->model->format, "tflite") == 0;
        if (!image_to_input(content, input, channels_last, &reader->options, source->path, &tensor))
            return false;
    }
    return place(source, tensor, input);
}

static struct arrays missing_inputs(const struct source *source)
{
    const struct inferd_model *model = source->model;
    struct arrays missing = {pool_array(2 * model->input_count, sizeof *missing.items)};
    for (size_t i = 0; i < model->input_count; i++) {
        if (source->tensors[i].name)
            continue;
        missing.items[missing.count++] = model->inputs[i];
        if (*model->input_aliases[i]) {
            missing.items[missing.count] = model->inputs[i];
            missing.items[missing.count++].name = model->input_aliases[i];
        }
    }
    return missing;
}

static bool is_workbook(const char *path)
{
    return has_extension(path, ".xlsx") || has_extension(path, ".xls") ||
           has_extension(path, ".ods") || has_extension(path, ".numbers");
}

static bool is_named_as_table(const char *path)
{
    return has_extension(path, ".csv") || has_extension(path, ".tsv");
}

/* Text that starts with a bracket is JSON, unless its name says otherwise. */
static bool is_table(const struct input_reader *reader, const char *path, struct bytes content,
                     const struct inferd_tensor *input)
{
    if (content.size == 0 || has_extension(path, ".json"))
        return false;
    if (is_named_as_table(path) ||
        (has_extension(path, ".txt") && input && input->type == INFERD_BYTES))
        return true;
    return !is_json(content) && (is_text(content) || reader->table_options.encoding);
}

static bool read_table(struct input_reader *reader, const struct source *source,
                       struct bytes content, const struct inferd_tensor *input)
{
    if (!input && !next_input(source))
        return false;
    /* Columns have the names that the model's author knows. */
    const struct inferd_model *model = source->model;
    struct arrays inputs = {pool_array(model->input_count, sizeof *inputs.items)};
    for (size_t i = 0; i < model->input_count; i++) {
        if (input ? input != &model->inputs[i] : source->tensors[i].name != NULL)
            continue;
        inputs.items[inputs.count] = model->inputs[i];
        inputs.items[inputs.count++].name = input_alias(model, &model->inputs[i]);
    }
    struct arrays arrays;
    if (!table_to_inputs(content, inputs, !is_named_as_table(source->path), &reader->table_options,
                         source->path, &arrays))
        return false;
    reader->awaits_table = false;
    reader->table_rows = arrays.items->rank > 0 ? (size_t)arrays.items->shape[0] : 0;
    return place_all(source, arrays);
}

static bool read_content(struct input_reader *reader, struct source *source, struct bytes content,
                         const struct inferd_tensor *input)
{
    struct arrays arrays = {&(struct inferd_tensor){0}, 1};
    bool ok = false;
    if (is_npy(content)) {
        ok = npy_parse(content, arrays.items);
    } else if (is_raw(source->path) || is_image(content)) {
        input = input ? input : next_input(source);
        return input && read_pixels_or_bytes(reader, source, content, input);
    } else if (is_workbook(source->path) || (is_npz(content) && is_named_as_table(source->path))) {
        return problem("it is a spreadsheet's workbook") || advise("Save its sheet as CSV.");
    } else if (is_npz(content)) {
        ok = npz_parse(content, &arrays);
    } else if (is_table(reader, source->path, content,
                        input ? input : first_missing(source->model, source->tensors))) {
        return read_table(reader, source, content, input);
    } else if (is_json(content) || (content.size > 0 && has_extension(source->path, ".json"))) {
        source->is_untyped = true;
        ok = json_parse_arrays(content, input ? (struct arrays){0} : missing_inputs(source),
                               &arrays);
    } else {
        return refuse_format(content);
    }
    return ok && (input ? place_one(source, arrays, input) : place_all(source, arrays));
}

bool input_reader_read(struct input_reader *reader, const char *path,
                       const struct inferd_tensor *input, struct inferd_tensor *tensors)
{
    struct source source = {reader->model, path, .tensors = tensors};
    struct bytes content;
    if (read_file(path, &content))
        return read_content(reader, &source, content, input) || problem_in("%s", path);
    input = input ? input : first_missing(reader->model, tensors);
    return input && input->type == INFERD_BYTES &&
           advise("--input takes a file. For the string itself, use --text.");
}

bool input_reader_take(struct input_reader *reader, const char *const *texts, size_t count,
                       const struct inferd_tensor *input, struct inferd_tensor *tensors)
{
    const struct source source = {reader->model, "--text", .tensors = tensors};
    struct inferd_tensor tensor;
    if (!texts_to_input(texts, count, input, &tensor) || !place(&source, tensor, input))
        return problem_in("--text");
    reader->table_rows = tensor.rank > 0 ? (size_t)tensor.shape[0] : 0;
    return true;
}
