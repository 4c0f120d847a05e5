#include "runtime/plan/row_layout.h"

#include <string.h>

#include "ops/tensor/codec.h"
#include "ops/tensor/formats.h"
#include "ops/tensor/strings.h"

struct shape row_shape(const struct shape *shape, struct row_layout layout)
{
    struct shape part = *shape;
    if (layout.rows)
        part.dims[layout.axis] /= layout.rows;
    return part;
}

int64_t row_elements(const struct shape *shape, struct row_layout layout)
{
    if (!layout.rows)
        return shape_count(shape);
    return layout.run * shape_span(shape, layout.axis + 1, shape->rank);
}

bool row_layout_reshape(struct row_layout *layout, const struct shape *from, const struct shape *to)
{
    if (shape_count(from) == 0)
        return false;
    const int64_t elements = row_elements(from, *layout);
    for (int axis = 0; axis < to->rank; axis++) {
        const int64_t step = shape_span(to, axis + 1, to->rank);
        if (elements % step == 0 && to->dims[axis] % (elements / step * layout->rows) == 0) {
            layout->axis = axis;
            layout->run = elements / step;
            return true;
        }
    }
    return false;
}

static bool rows_have_equal_strings(const struct tensor *constant, struct row_layout layout)
{
    const int64_t row = row_elements(&constant->shape, layout);
    for (int64_t i = 0, count = tensor_count(constant); i < count; i++)
        if (i / row % layout.rows > 0 &&
            !string_equal(tensor_get_string(constant, i), tensor_get_string(constant, i - row)))
            return false;
    return true;
}

bool rows_are_equal(const struct tensor *constant, struct row_layout layout)
{
    if (constant->type == DT_STRING)
        return rows_have_equal_strings(constant, layout);
    if (dtype_in(constant->type, TYPES_SUB_BYTE))
        return false;
    const char *data = constant->data;
    const size_t size = tensor_bytes(constant);
    const size_t row = (size_t)row_elements(&constant->shape, layout) * dtype_size(constant->type);
    const size_t all_rows = row * (size_t)layout.rows;
    for (size_t at = 0; at < size; at += all_rows)
        if (memcmp(data + at, data + at + row, all_rows - row) != 0)
            return false;
    return !quant_is_per_axis(constant->quant);
}

bool rows_index_themselves(const struct tensor *indices, struct row_layout layout, int64_t length,
                           int64_t place, int64_t run)
{
    const int64_t elements = row_elements(&indices->shape, layout);
    const int64_t count = tensor_count(indices);
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = i / elements % layout.rows;
        const int64_t first = tensor_get_int(indices, i - row * elements);
        const bool moves = i % length == place;
        if (moves && (first < 0 || first >= run))
            return false;
        if (tensor_get_int(indices, i) != first + (moves ? row * run : 0))
            return false;
    }
    return true;
}
