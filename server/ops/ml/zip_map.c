/* ZipMap. ONNX makes a map from class to score of each row, which no protocol can carry. Here the
 * scores stay a table, and the labels become those of the model's output. */
#include "ops/ml/ml.h"
#include "ops/movement/copy.h"

static bool zip_map_check(struct node *n, struct error *err)
{
    const enum dtype type = attr_find(n, "labels")->tensor->type;
    return type == DT_I64 || type == DT_STRING ||
           fail(err, ERR_INVALID, "the labels must be INT64 or BYTES, but are %s",
                dtype_name(type));
}

static bool zip_map_infer(struct node *n, struct error *err)
{
    const struct shape *x = &n->in[0]->shape;
    const size_t classes = (size_t)tensor_count(attr_find(n, "labels")->tensor);
    if (x->rank < 1 || x->rank > 2 || (uint64_t)x->dims[x->rank - 1] != classes)
        return fail(err, ERR_INVALID, "there are %zu labels for scores of shape %s", classes,
                    shape_text(x).chars);
    n->out[0]->shape = (struct shape){2, {x->rank == 2 ? x->dims[0] : 1, (int64_t)classes}};
    return true;
}

static bool zip_map_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    copy_whole(d->node.out[0], d->node.in[0]);
    return true;
}

const struct op op_zip_map = {
    .name = "ZipMap",
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_MOVES_DATA | OP_VIEW,
    .types = TYPES_FLOAT,
    .attrs = ATTRS({"labels", ATTR_TENSOR, true}),
    .check = zip_map_check,
    .infer = zip_map_infer,
    .reference = zip_map_reference,
};
