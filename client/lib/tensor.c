#include "lib/tensor.h"

#include <limits.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tensors travel little-endian, and are sent as they lie in memory."
#endif

bool type_is_known(enum inferd_type type)
{
    return type == INFERD_BYTES || inferd_type_bits(type) > 0;
}

bool tensor_expected_size(const struct inferd_tensor *tensor, size_t *size)
{
    uint64_t bits =
        tensor->type == INFERD_BYTES ? sizeof(uint32_t) * CHAR_BIT : inferd_type_bits(tensor->type);
    if (tensor->rank < 0)
        return false;
    bool overflowed = false;
    bool empty = false;
    for (int32_t i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] < 0)
            return false;
        empty |= tensor->shape[i] == 0;
        overflowed |= __builtin_mul_overflow(bits, tensor->shape[i], &bits);
    }
    overflowed |= __builtin_add_overflow(bits / CHAR_BIT, (int)(bits % CHAR_BIT > 0), size);
    return empty || !overflowed;
}

bool tensor_has_its_strings(const struct inferd_tensor *tensor)
{
    size_t count = 0, offset = 0, expected = 0;
    for (struct inferd_string string; inferd_strings_next(tensor, &offset, &string);)
        count++;
    return tensor_expected_size(tensor, &expected) && count * sizeof(uint32_t) == expected &&
           offset == (tensor->data ? tensor->size : 0);
}

bool check_array(const void *items, size_t count, const char *what, struct failure *failure)
{
    return items || count == 0 || fail_argument(failure, "%s is NULL, with %zu items", what, count);
}

static const char *name_of(const struct inferd_tensor *tensor)
{
    return tensor->name ? tensor->name : "";
}

bool check_description(const struct inferd_tensor *tensor, const char *role,
                       struct failure *failure)
{
    if (!tensor)
        return fail_argument(failure, "the %s is NULL", role);
    if (tensor->rank < INFERD_RANK_UNKNOWN || (tensor->rank > 0 && !tensor->shape))
        return fail_argument(failure, "%s \"%s\" has rank %d and no shape to match", role,
                             name_of(tensor), tensor->rank);
    const struct inferd_quantization *quantization = tensor->quantization;
    if (quantization && (quantization->count == 0 || !quantization->scales))
        return fail_argument(failure, "%s \"%s\" has a quantization with no scales", role,
                             name_of(tensor));
    return true;
}

bool check_tensor(const struct inferd_tensor *tensor, const char *role, struct failure *failure)
{
    if (!check_description(tensor, role, failure))
        return false;
    size_t expected = 0;
    if (!type_is_known(tensor->type))
        return fail_argument(failure, "%s \"%s\" has type %d, which is not an inferd_type", role,
                             name_of(tensor), (int)tensor->type);
    if (!tensor_expected_size(tensor, &expected))
        return fail_argument(failure, "%s \"%s\" has a shape that is open, negative or too large",
                             role, name_of(tensor));
    if (tensor->type == INFERD_BYTES)
        return tensor_has_its_strings(tensor) ||
               fail_argument(failure,
                             "the data of %s \"%s\" is not the %zu strings of its shape, each "
                             "after its length; see inferd_strings_pack()",
                             role, name_of(tensor), expected / sizeof(uint32_t));
    size_t size = tensor->data ? tensor->size : 0;
    if (size != expected)
        return fail_argument(failure,
                             "%s \"%s\" has %zu bytes of data; its shape needs %zu bytes of %s",
                             role, name_of(tensor), size, expected, inferd_type_name(tensor->type));
    return true;
}

bool check_inputs(const struct inferd_tensor *inputs, size_t count, struct failure *failure)
{
    if (!check_array(inputs, count, "inputs", failure))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!check_tensor(&inputs[i], "input", failure))
            return false;
    return true;
}
