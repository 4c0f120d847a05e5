#include "import/tensors.h"

#include <inttypes.h>

#include "base/limit.h"

bool constant_check_size(const struct tensor *tensor, size_t size, struct error *err)
{
    if (size == tensor_bytes(tensor))
        return true;
    return fail(err, ERR_INVALID, "%s %s takes %zu bytes, but the data has %zu",
                dtype_name(tensor->type), shape_text(&tensor->shape).chars, tensor_bytes(tensor),
                size);
}

/* A copy, as the blob may be shared. */
static bool normalise_bools(struct tensor *tensor, const uint8_t *bytes, struct error *err)
{
    if (!constant_allocate(tensor, err))
        return false;
    uint8_t *bools = tensor->data;
    for (size_t i = 0, count = tensor_bytes(tensor); i < count; i++)
        bools[i] = bytes[i] != 0;
    return true;
}

/* The blob has them in their wire form. */
static bool adopt_strings(struct tensor *tensor, struct blob *blob, struct error *err)
{
    struct tensor borrowed = *tensor;
    bool ok = false;
    if ((size_t)tensor_count(tensor) > blob->size / STRING_PREFIX_BYTES) {
        error_set(err, ERR_INVALID, "%zu bytes are too few for the strings of shape %s", blob->size,
                  shape_text(&tensor->shape).chars);
    } else if (tensor_allocate(&borrowed, err)) {
        ok = strings_from_wire(&borrowed, blob->data, blob->size, err) &&
             tensor_clone(tensor, &borrowed, err);
        blob_unref(borrowed.blob);
    }
    blob_unref(blob);
    return ok;
}

bool constant_adopt(struct tensor *tensor, struct blob *blob, struct error *err)
{
    if (!blob)
        return fail_memory(err);
    if (tensor->type == DT_STRING)
        return adopt_strings(tensor, blob, err);
    bool adopted = constant_check_size(tensor, blob->size, err);
    if (adopted && tensor->type == DT_BOOL) {
        adopted = normalise_bools(tensor, blob->data, err);
    } else if (adopted) {
        tensor->blob = blob_ref(blob);
        tensor->data = blob->data;
    }
    blob_unref(blob);
    return adopted;
}

bool constant_of_strings(struct tensor *tensor, const struct string *values, struct error *err)
{
    const int64_t count = tensor_count(tensor);
    size_t size = tensor_bytes(tensor);
    for (int64_t i = 0; i < count; i++) {
        if (values[i].length > UINT32_MAX)
            return fail(err, ERR_EXHAUSTED, "string %" PRId64 " is above the limit of 4 GiB", i);
        size += STRING_PREFIX_BYTES + values[i].length;
    }
    tensor->blob = blob_new(size);
    if (!tensor->blob)
        return fail_memory(err);
    tensor->data = tensor->blob->data;
    char *next = (char *)tensor->data + tensor_bytes(tensor);
    for (int64_t i = 0; i < count; i++) {
        ((const char **)tensor->data)[i] = next;
        next = mempcpy(next, &(uint32_t){(uint32_t)values[i].length}, STRING_PREFIX_BYTES);
        next = mempcpy(next, values[i].bytes, values[i].length);
    }
    return true;
}

bool declare_shape(struct declaration *declared, const int64_t *dims, size_t rank,
                   struct error *err)
{
    if (rank > limits.rank)
        return fail(err, ERR_UNSUPPORTED, "rank %zu, where the most is %zu (--max-rank)", rank,
                    limits.rank);
    int64_t smallest[MAX_RANK] = {0};
    for (size_t i = 0; i < rank; i++)
        smallest[i] = dims[i] == FREE_DIM ? 1 : dims[i];
    if (!shape_make(&declared->shape, smallest, rank, err))
        return false;
    for (size_t i = 0; i < rank; i++)
        declared->shape.dims[i] = dims[i];
    declared->has_shape = true;
    return true;
}
