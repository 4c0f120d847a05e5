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

/* The name or alias that "TENSOR=VALUE" starts with, or NULL. Either part may hold '=' itself. */
static const char *leading_name(const struct inferd_model *model, const char *value)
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

static bool refuse_name(const struct inferd_model *model, const char *value)
{
    return refuse_input_name(model, format("%.*s", (int)strcspn(value, "="), value));
}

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
        return refuse_name(model, value);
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

/* Files with no name come last, and go to the inputs that remain. */
static bool read_files(struct input_reader *reader, const char **values, size_t count,
                       struct inferd_tensor *tensors)
{
    const struct inferd_model *model = reader->model;
    for (size_t i = 0; i < count; i++)
        if (!leading_name(model, values[i]) && strchr(values[i], '=') &&
            access(values[i], F_OK) != 0)
            return refuse_name(model, values[i]);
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
           problem("input \"%s\" is missing: add --input %s=FILE", missing->name, missing->name) ||
           advise_inputs(model);
}

static bool prepare(const struct arguments *arguments, const struct inferd_model *model,
                    struct inferd_tensor *tensors, size_t *set_count)
{
    size_t count = 0;
    const char **values = option_values(arguments, "--input", &count);
    if (count == 0 && image_options_given(arguments))
        return problem("the image options need an image: add --input FILE");
    struct input_reader reader;
    if (!input_reader_open(&reader, arguments, model))
        return false;
    if (count == 0)
        return make_random(model, tensors, set_count);
    *set_count = 1;
    return read_files(&reader, values, count, tensors) && input_reader_finish(&reader);
}

const struct inferd_tensor *inputs_prepare_varied(const struct arguments *arguments,
                                                  const struct inferd_model *model, size_t *count)
{
    struct inferd_tensor *tensors = pool_array(model->input_count * *count, sizeof *tensors);
    const struct inferd_model *shaped = with_shapes(arguments, model);
    return shaped && prepare(arguments, shaped, tensors, count) ? tensors : NULL;
}

const struct inferd_tensor *inputs_prepare(const struct arguments *arguments,
                                           const struct inferd_model *model)
{
    return inputs_prepare_varied(arguments, model, &(size_t){1});
}
