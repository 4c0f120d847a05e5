#include "ops/tuned/backend.h"

#include "ops/tuned/integer/family.h"
#include "ops/tuned/isa/isa.h"
#include "ops/tuned/trees/trees.h"

static const struct family *const families[] = {
    &family_attention,
    &family_binary,
    &family_block_matmul,
    &family_conv,
    &family_conv_chain,
    &family_depthwise_transpose,
    &family_conv_transpose,
    &family_convert,
    &family_group_norm,
    &family_map_channels,
    &family_matmul,
    &family_pool,
    &family_recurrent,
    &family_reduce,
    &family_resize,
    &family_rows,
    &family_transpose,
    &family_trees,
    &family_unary,
    &family_quantize_rows,
    &family_cumulative,
    &family_plane_norm,
    &family_typed,
    &family_cached_attention,
    &family_arg,
    &family_plane_pool,
    &family_squares,
};

static const struct family *integer_family_of(const struct node *n)
{
    static const struct family *const integer_families[] = {
        &family_integer_arithmetic, &family_integer_pool, &family_integer_product,
        &family_integer_softmax, &family_integer_fused_dequantize};
    const struct tensor *input = node_input(n, 0);
    if (!input)
        return NULL;
    if (family_covers(&family_integer_dynamic, n->op) &&
        (n->op != &op_cast || (input->type == DT_I32 && n->out[0]->type == DT_F32)))
        return &family_integer_dynamic;
    if (family_covers(&family_integer_linear, n->op))
        return &family_integer_linear;
    if (table_fits(n))
        return &family_integer_table;
    if (n->op == &op_resize && input->quant && !family_integer_resize.declines(n))
        return &family_integer_resize;
    const bool is_integer = input->quant || dtype_size(input->type) == 1;
    for (size_t i = 0; is_integer && i < COUNT_OF(integer_families); i++)
        if (family_covers(integer_families[i], n->op))
            return integer_families[i];
    return NULL;
}

/* The first family that takes the node, or else the first that is for its operator. */
static const struct family *family_of(const struct node *n)
{
    const struct family *first = integer_family_of(n);
    if (first && !first->declines(n))
        return first;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (!family_covers(families[i], n->op))
            continue;
        if (!families[i]->declines(n))
            return families[i];
        first = first ? first : families[i];
    }
    return first;
}

const char *tuned_declines(const struct node *n)
{
    const struct family *family = family_of(n);
    return family ? family->declines(n) : "there is no tuned kernel for this operator";
}

bool tuned_prepare_with(const struct kernels *kernels, struct preparation *preparation,
                        const struct node *n, struct workload *workload, struct error *err)
{
    const char *reason = tuned_declines(n);
    if (reason)
        return fail(err, ERR_UNSUPPORTED, "%s", reason);
    return family_of(n)->prepare(kernels, preparation, n, workload, err);
}

bool tuned_prepare(struct preparation *preparation, const struct node *n, struct workload *workload,
                   struct error *err)
{
    return tuned_prepare_with(isa_best(), preparation, n, workload, err);
}
