#include "cli/inputs/inputs.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cli/formats/convert.h"
#include "cli/inputs/random_input.h"
#include "cli/problem.h"
#include "cli/render/model.h"
#include "cli/text.h"

enum { MAX_SHAPE_RANK = 32, MAX_VARIED_BYTES = 32 << 20 };

static bool parse_shape(const char *text, struct inferd_tensor *shaped)
{
    double sizes[MAX_SHAPE_RANK];
    size_t rank = parse_numbers(text, ',', sizes, MAX_SHAPE_RANK);
    int64_t *shape = pool_array(rank, sizeof *shape);
    bool ok = rank > 0;
    for (size_t i = 0; ok && i < rank; i++) {
        ok = sizes[i] >= 0 && sizes[i] <= INT32_MAX && sizes[i] == floor(sizes[i]);
        shape[i] = ok ? (int64_t)sizes[i] : 0;
    }
    *shaped = (struct inferd_tensor){.rank = (int32_t)rank, .shape = shape};
    return ok || problem("--shape needs sizes such as 1,3,224,224, not \"%s\"", text);
}

/* A shape with no name is for every input that it fits. */
static bool apply_shape(const struct inferd_model *model, const char *value,
                        struct inferd_tensor *inputs)
{
    const char *name = leading_name(model, value);
    const struct inferd_tensor *named = input_named(model, name);
    if (!named && strchr(value, '='))
        return refuse_named_value(model, value);
    struct inferd_tensor shaped;
    if (!parse_shape(name ? value + strlen(name) + 1 : value, &shaped))
        return false;
    bool any = false;
    for (size_t i = 0; i < model->input_count; i++) {
        if ((named && named != &model->inputs[i]) || !shape_fits(&shaped, &model->inputs[i]))
            continue;
        inputs[i].rank = shaped.rank;
        inputs[i].shape = shaped.shape;
        inputs[i].dim_names = NULL;
        any = true;
    }
    return any ||
           problem("--shape %s does not fit %s", value, named ? "that input" : "any input") ||
           advise_inputs(model);
}

/* The model as it is once --shape has settled its free dimensions. NULL on a problem. */
static const struct inferd_model *with_shapes(const struct arguments *arguments,
                                              const struct inferd_model *model)
{
    struct inferd_tensor *inputs = pool_array(model->input_count, sizeof *inputs);
    for (size_t i = 0; i < model->input_count; i++)
        inputs[i] = model->inputs[i];
    size_t count = 0;
    const char **values = option_values(arguments, "--shape", &count);
    for (size_t i = 0; i < count; i++)
        if (!apply_shape(model, values[i], inputs))
            return NULL;
    struct inferd_model *shaped = pool_array(1, sizeof *shaped);
    *shaped = *model;
    shaped->inputs = inputs;
    return shaped;
}

static bool make_random(const struct inferd_model *model, struct inferd_tensor *tensors,
                        size_t *count)
{
    uint64_t state = 1;
    size_t bytes = 0;
    size_t made = 0;
    for (; made < *count && bytes < MAX_VARIED_BYTES; made++) {
        struct inferd_tensor *set = tensors + made * model->input_count;
        for (size_t i = 0; i < model->input_count; i++) {
            if (!random_input(&model->inputs[i], &state, &set[i]))
                return false;
            bytes += set[i].size;
        }
    }
    *count = made;
    if (model->input_count > 0)
        note("no --input, so using random data: %s", tensors_text(tensors, model->input_count));
    return true;
}

/* The input for a --text that names none: the only one, or the only one of strings. */
static const struct inferd_tensor *text_input(const struct inferd_model *model)
{
    const struct inferd_tensor *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < model->input_count; i++) {
        if (model->inputs[i].type == INFERD_BYTES || model->input_count == 1) {
            found = &model->inputs[i];
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

static bool read_texts(struct input_reader *reader, const char **values, size_t count,
                       struct inferd_tensor *tensors)
{
    const struct inferd_model *model = reader->model;
    const struct inferd_tensor **targets = pool_array(count, sizeof(struct inferd_tensor *));
    for (size_t i = 0; i < count; i++) {
        const char *name = leading_name(model, values[i]);
        targets[i] = input_named(model, name);
        if (name)
            values[i] += strlen(name) + 1;
        else if (model->input_count > 1 && strchr(values[i], '='))
            return refuse_named_value(model, values[i]);
        else
            targets[i] = text_input(model);
        if (!targets[i])
            return problem("--text needs an input's name: --text TENSOR=VALUE") ||
                   advise_inputs(model);
    }
    const char **texts = pool_array(count, sizeof *texts);
    for (size_t input = 0; input < model->input_count; input++) {
        size_t own = 0;
        for (size_t i = 0; i < count; i++)
            if (targets[i] == &model->inputs[input])
                texts[own++] = values[i];
        if (own > 0 && !input_reader_take(reader, texts, own, &model->inputs[input], tensors))
            return false;
    }
    return true;
}

/* Files with no name come last, and go to the inputs that remain. */
static bool read_files(struct input_reader *reader, const char **values, size_t count,
                       struct inferd_tensor *tensors)
{
    const struct inferd_model *model = reader->model;
    for (size_t i = 0; i < count; i++)
        if (!leading_name(model, values[i]) && strchr(values[i], '=') &&
            access(values[i], F_OK) != 0)
            return refuse_named_value(model, values[i]);
    for (size_t i = 0; i < count; i++) {
        const char *name = leading_name(model, values[i]);
        if (!name)
            continue;
        const struct inferd_tensor *input = input_named(model, name);
        if (!input_reader_read(reader, values[i] + strlen(name) + 1, input, tensors))
            return false;
        tensors[input - model->inputs].name = name;
    }
    if (count > model->input_count)
        return problem("%s takes %s, not %zu", model->name, counted(model->input_count, "input"),
                       count) ||
               advise_inputs(model);
    for (size_t i = 0; i < count; i++)
        if (!leading_name(model, values[i]) && !input_reader_read(reader, values[i], NULL, tensors))
            return false;
    const struct inferd_tensor *missing = first_missing(model, tensors);
    return !missing ||
           problem("input \"%s\" is missing: add --%s %s=%s", missing->name,
                   count > 0 ? "input" : "text", missing->name, count > 0 ? "FILE" : "VALUE") ||
           advise_inputs(model);
}

static bool prepare(const struct arguments *arguments, const struct inferd_model *model,
                    struct inferd_tensor *tensors, size_t *set_count, size_t *table_rows)
{
    size_t count = 0, text_count = 0;
    const char **texts = option_values(arguments, "--text", &text_count);
    const char **values = option_values(arguments, "--input", &count);
    if (count == 0 && image_options_given(arguments))
        return problem("the image options need an image: add --input FILE");
    struct input_reader reader;
    if (!input_reader_open(&reader, arguments, model))
        return false;
    if (count + text_count == 0)
        return input_reader_finish(&reader) && make_random(model, tensors, set_count);
    *set_count = 1;
    if (!read_texts(&reader, texts, text_count, tensors) ||
        !read_files(&reader, values, count, tensors))
        return false;
    *table_rows = reader.table_rows;
    return input_reader_finish(&reader);
}

static const struct inferd_tensor *prepare_sets(const struct arguments *arguments,
                                                const struct inferd_model *model, size_t *count,
                                                size_t *table_rows)
{
    *table_rows = 0;
    struct inferd_tensor *tensors = pool_array(model->input_count * *count, sizeof *tensors);
    const struct inferd_model *shaped = with_shapes(arguments, model);
    return shaped && prepare(arguments, shaped, tensors, count, table_rows) ? tensors : NULL;
}

const struct inferd_tensor *inputs_prepare_varied(const struct arguments *arguments,
                                                  const struct inferd_model *model, size_t *count)
{
    return prepare_sets(arguments, model, count, &(size_t){0});
}

const struct inferd_tensor *inputs_prepare(const struct arguments *arguments,
                                           const struct inferd_model *model, size_t *table_rows)
{
    return prepare_sets(arguments, model, &(size_t){1}, table_rows);
}
