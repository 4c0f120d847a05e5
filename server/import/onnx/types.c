#include <inttypes.h>

#include "import/onnx/importer.h"
#include "import/onnx/mapping.h"
#include "import/tensors.h"

bool onnx_check_type(struct emitter *e, int64_t number)
{
    static const char *const names[] = {
        [14] = "COMPLEX64",
        [15] = "COMPLEX128",
    };
    if (dtype_is_valid(number))
        return true;
    if (number <= 0)
        problem_add(e->problems, PROBLEM_MALFORMED, "expected an element type, got %" PRId64,
                    number);
    else if (number < (int64_t)COUNT_OF(names) && names[number])
        problem_add(e->problems, PROBLEM_TYPE, "%s", names[number]);
    else
        problem_add(e->problems, PROBLEM_TYPE, "number %" PRId64, number);
    return false;
}

static const char *container_name(const Onnx__Type *type)
{
    if (type->sequence)
        return "sequence";
    if (type->map)
        return "map";
    if (type->optional_value)
        return "optional";
    if (type->sparse_tensor)
        return "sparse tensor";
    return type->opaque ? "opaque" : NULL;
}

bool onnx_check_value_type(struct emitter *e, const Onnx__Type *type)
{
    const char *container = type ? container_name(type) : NULL;
    if (container)
        return fail_problem(e->problems, PROBLEM_TYPE, "%s", container);
    return !type || !type->tensor || type->tensor->data_type == DT_NONE ||
           onnx_check_type(e, type->tensor->data_type);
}

bool onnx_read_declaration(const Onnx__Type *type, struct declaration *declared, struct error *err)
{
    *declared = (struct declaration){0};
    const Onnx__Type__Dense *tensor = type ? type->tensor : NULL;
    if (tensor && dtype_is_valid(tensor->data_type))
        declared->type = (enum dtype)tensor->data_type;
    if (!tensor || !tensor->shape)
        return true;
    int64_t dims[MAX_RANK] = {0};
    for (size_t i = 0; i < tensor->shape->n_dims && i < MAX_RANK; i++) {
        const Onnx__Type__Dimension *dim = tensor->shape->dims[i];
        /* Some exporters write -1 for a free dimension. */
        dims[i] = dim->has_size && dim->size >= 0 ? dim->size : FREE_DIM;
        if (dims[i] == FREE_DIM && dim->symbol && *dim->symbol)
            declared->dim_names[i] = dim->symbol;
    }
    return declare_shape(declared, dims, tensor->shape->n_dims, err);
}
