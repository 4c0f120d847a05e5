#include "cli/formats/convert.h"

#include <math.h>
#include <string.h>

#include "cli/formats/element.h"
#include "cli/formats/strings.h"
#include "cli/problem.h"
#include "cli/text.h"

/* The end of a calibrated range is often one step outside the type, as 1.0 is for a scale of
 * 1/128. Further out, the data is not what the model expects. */
static long double clamp_last_step(enum inferd_type type, long double stored)
{
    if (stored == type_highest(type) + 1)
        return stored - 1;
    return stored == type_lowest(type) - 1 ? stored + 1 : stored;
}

/* JSON has some numbers only as strings. */
static bool words_to_numbers(struct inferd_tensor *tensor)
{
    const struct inferd_string *words = strings_of(tensor);
    tensor->type = INFERD_FP64;
    void *data = tensor_allocate(tensor);
    for (size_t i = 0, count = element_count(tensor); data && i < count; i++) {
        long double number = 0;
        if (!word_as_number(words[i], &number))
            return problem("element %zu is %s, not a number", i,
                           quoted(string_printable(words[i])));
        element_set(INFERD_FP64, data, i, number);
    }
    return data != NULL;
}

bool convert_type(struct inferd_tensor *tensor, enum inferd_type type,
                  const struct inferd_quantization *quantization)
{
    if (type == INFERD_BYTES && tensor->type != INFERD_BYTES)
        return element_count(tensor) == 0 ? strings_store(tensor, NULL)
                                          : problem("it takes strings, and these are numbers");
    if (type == INFERD_BYTES)
        return true;
    if (tensor->type == INFERD_BYTES && !words_to_numbers(tensor))
        return false;
    struct inferd_tensor result = *tensor;
    result.type = type;
    result.quantization = quantization;
    void *data = tensor_allocate(&result);
    if (!data)
        return false;

    bool must_be_exact = !type_is_float(tensor->type);
    for (size_t i = 0, count = element_count(tensor); i < count; i++) {
        long double value = element_get(tensor, i);
        long double stored =
            quantization ? clamp_last_step(type, element_quantize(&result, i, value)) : value;
        if (!element_set(type, data, i, stored) ||
            (must_be_exact && element_get(&result, i) != stored))
            return problem("element %zu is %.*Lg, which does not fit %s%s", i,
                           must_be_exact ? 20 : 9, value, inferd_type_name(type),
                           quantization ? " at the input's scale" : "");
    }
    *tensor = result;
    return true;
}

bool shape_fits(const struct inferd_tensor *tensor, const struct inferd_tensor *input)
{
    if (input->rank == INFERD_RANK_UNKNOWN)
        return true;
    if (tensor->rank != input->rank)
        return false;
    for (int32_t i = 0; i < input->rank; i++)
        if (input->shape[i] != INFERD_DIM_FREE && input->shape[i] != tensor->shape[i])
            return false;
    return true;
}

static struct inferd_tensor with_batch_axis(struct inferd_tensor tensor)
{
    int64_t *shape = pool_array((size_t)tensor.rank + 1, sizeof *shape);
    shape[0] = 1;
    if (tensor.rank > 0)
        memcpy(shape + 1, tensor.shape, (size_t)tensor.rank * sizeof *shape);
    tensor.shape = shape;
    tensor.rank++;
    return tensor;
}

/* A vector or a scalar as [rows, 1], which is how a tabular model takes a column. */
static struct inferd_tensor as_column(struct inferd_tensor tensor)
{
    int64_t *shape = pool_array(2, sizeof *shape);
    shape[0] = (int64_t)element_count(&tensor);
    shape[1] = 1;
    tensor.shape = shape;
    tensor.rank = 2;
    return tensor;
}

bool fit_to_input(struct inferd_tensor *tensor, const struct inferd_tensor *input,
                  const char *origin)
{
    if (!shape_fits(tensor, input)) {
        struct inferd_tensor batched = with_batch_axis(*tensor);
        if (!shape_fits(&batched, input) && tensor->rank < 2)
            batched = as_column(*tensor);
        if (!shape_fits(&batched, input))
            return problem("its shape is %s, and input \"%s\" needs %s", shape_text(tensor),
                           input->name, shape_text(input));
        *tensor = batched;
    }
    if (tensor->type == input->type)
        return true;

    enum inferd_type given = tensor->type;
    bool quantize = type_is_float(given) && input->quantization;
    if (!convert_type(tensor, input->type, quantize ? input->quantization : NULL))
        return problem_in("input \"%s\" is %s", input->name, inferd_type_name(input->type));
    if (origin)
        note("%s: %s %s to %s for input \"%s\"", origin, quantize ? "quantised" : "converted",
             inferd_type_name(given), inferd_type_name(input->type), input->name);
    return true;
}
