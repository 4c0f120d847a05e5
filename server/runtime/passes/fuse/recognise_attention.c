/* Softmax between two matrix products becomes FusedAttention, with the scaling and masking around
 * it and the layers that cut its operands into heads. The scores then never leave the cache.
 * Results change by rounding. */
#include "ops/movement/operands.h"
#include "runtime/passes/fuse/tracing.h"

/* Factors are multiplied into one, which must not over- or underflow where they would not. */
#define MOST_SCALE 0x1p20

struct matched_attention {
    struct match match;
    struct attention_form form;
    struct slot *inputs[FUSED_Y];
    struct shape scores;
    double scale;
    enum dtype type; /* of the result */
};

static bool take_factor(struct matched_attention *a, struct slot **slot)
{
    double factor;
    struct slot *source = scaled_source(*slot, &factor);
    if (!source || fabs(a->scale * factor) > MOST_SCALE ||
        fabs(a->scale * factor) < 1 / MOST_SCALE || !match_add(&a->match, (*slot)->layer))
        return false;
    a->scale *= factor;
    *slot = source;
    return true;
}

/* PyTorch guards against queries whose keys are all masked with Where(IsNaN(p), 0, p). */
static struct slot *skip_nan_guard(struct matched_attention *a, struct slot *weights)
{
    const struct layer *guard = match_producer(&a->match, weights, &op_where);
    if (!guard)
        return weights;
    struct layer *test = producer_of(layer_source(guard, 0), &op_is_nan);
    double zero;
    a->form.nan_to_zero = true;
    return test && layer_source(test, 0) == layer_source(guard, 2) &&
                   slot_scalar(layer_source(guard, 1), &zero) && zero == 0 &&
                   match_add(&a->match, test)
               ? layer_source(guard, 2)
               : NULL;
}

/* A 16-bit model may take its Softmax in fp32, as the fused layer does anyway. */
static bool changes_width(const struct matched_attention *a, const struct node *n)
{
    return n->op == &op_cast && fits_fp32(n->in[0]) && a->type != DT_F32 &&
           (n->in[0]->type == a->type || n->out[0]->type == a->type);
}

/* Skips those Casts, and the views with which old opsets flatten a tensor for Softmax. Accepts
 * NULL. */
static struct slot *skip_views(struct matched_attention *a, struct slot *slot)
{
    while (slot &&
           ((slot->layer->node.op->flags & OP_VIEW) || changes_width(a, &slot->layer->node)) &&
           match_producer(&a->match, slot, slot->layer->node.op))
        slot = layer_source(slot->layer, 0);
    return slot;
}

static bool take_mask(struct matched_attention *a, int input, const struct layer *masking, int side)
{
    struct slot *mask = layer_source(masking, side);
    if (!shape_equal(&masking->outputs->tensor.shape, &a->scores))
        return false;
    a->inputs[input] = mask;
    a->form.strides[input] = strided_broadcast(&mask->tensor.shape);
    return a->form.strides[input].steps[AT_COLUMN] == 1 || a->scores.dims[a->scores.rank - 1] == 1;
}

/* The product of queries and keys, behind any selection and factors. */
static const struct layer *match_product(struct matched_attention *a, struct slot *scores)
{
    const struct layer *where = match_producer(&a->match, scores, &op_where);
    if (where) {
        double fill;
        a->form.masked_if = slot_scalar(layer_source(where, 1), &fill);
        if ((!a->form.masked_if && !slot_scalar(layer_source(where, 2), &fill)) ||
            !take_mask(a, FUSED_MASK, where, 0))
            return NULL;
        a->form.fill = (float)fill;
        scores = layer_source(where, a->form.masked_if ? 2 : 1);
    }
    scores = skip_views(a, scores);
    while (take_factor(a, &scores))
        scores = skip_views(a, scores);
    return shape_equal(&scores->tensor.shape, &a->scores)
               ? match_producer(&a->match, scores, &op_matmul)
               : NULL;
}

static const struct layer *match_scores(struct matched_attention *a, struct slot *scores)
{
    const struct layer *sum = match_producer(&a->match, scores, &op_add);
    if (!sum)
        return match_product(a, scores);
    for (int side = 0; side < 2; side++) {
        struct matched_attention trial = *a;
        const struct layer *product = match_product(&trial, layer_source(sum, side));
        if (product && take_mask(&trial, FUSED_BIAS, sum, !side)) {
            *a = trial;
            return product;
        }
    }
    return NULL;
}

static int64_t size_from_end(const struct shape *shape, int back)
{
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

static struct trace trace_of(const struct matched_attention *a, struct slot *slot)
{
    const struct shape *shape = &slot->tensor.shape;
    return (struct trace){
        slot,
        {a->form.batch, a->form.heads, size_from_end(shape, 2), size_from_end(shape, 1)},
        strided_broadcast(shape)};
}

static bool adjoins(const struct trace *trace, int axis)
{
    return trace->strides.steps[axis] == 1 || trace->sizes[axis] == 1;
}

/* Absorbs the layers before an operand while the kernels can still read it through strides. Layers
 * with other readers stay in the graph. */
static void take_operand(struct matched_attention *a, int input, struct slot *slot)
{
    struct matched_attention deeper = *a;
    struct trace trace = trace_of(a, slot);
    for (;;) {
        if (adjoins(&trace, AT_COLUMN) || (input == FUSED_K && adjoins(&trace, AT_ROW))) {
            deeper.inputs[input] = trace.slot;
            deeper.form.strides[input] = trace.strides;
            *a = deeper;
        }
        if (input != FUSED_V && take_factor(&deeper, &trace.slot))
            continue;
        struct layer *crossed = trace_back(&trace);
        if (!crossed || !match_add(&deeper.match, crossed))
            return;
    }
}

/* Returns the last layer whose result can be written directly. */
static struct layer *take_result(struct matched_attention *a, struct layer *last)
{
    struct trace trace = trace_of(a, last->outputs);
    for (struct layer *next = last;
         next && adjoins(&trace, AT_COLUMN) && match_add(&a->match, next);
         next = trace_forward(&trace)) {
        a->form.strides[FUSED_Y] = trace.strides;
        last = next;
    }
    return last;
}

/* Neither product may add or drop an axis, and V may not enlarge the batch. */
static bool take_sizes(struct matched_attention *a, const struct node *first,
                       const struct node *second)
{
    const struct shape *y = &second->out[0]->shape;
    struct attention_form *form = &a->form;
    form->batch = size_from_end(&a->scores, 4);
    form->heads = size_from_end(&a->scores, 3);
    form->queries = size_from_end(&a->scores, 2);
    form->keys = size_from_end(&a->scores, 1);
    form->size = size_from_end(&first->in[0]->shape, 1);
    form->value_size = size_from_end(y, 1);
    return first->in[0]->shape.rank > 1 && first->in[1]->shape.rank > 1 &&
           second->in[1]->shape.rank > 1 && y->rank == a->scores.rank &&
           shape_count(y) / form->value_size == shape_count(&a->scores) / form->keys &&
           form->size > 0 && MAX(form->size, form->value_size) <= FUSED_MOST_LENGTH &&
           form->keys <= FUSED_MOST_LENGTH;
}

static bool match_core(struct matched_attention *a, struct layer *second,
                       const struct layer **first)
{
    if (!match_producer(&a->match, second->outputs, &op_matmul))
        return false;
    struct slot *weights = layer_source(second, 0);
    const struct layer *softmax = match_producer(
        &a->match, skip_views(a, skip_nan_guard(a, skip_views(a, weights))), &op_softmax);
    a->scores = weights->tensor.shape;
    if (!softmax || a->scores.rank < 2 || a->scores.rank > STRIDED_AXES)
        return false;
    const struct around lanes =
        around_axis(&softmax->outputs->tensor.shape, axis_of(&softmax->node, -1));
    if (lanes.inner != 1 || lanes.size != size_from_end(&a->scores, 1))
        return false;
    *first = match_scores(a, skip_views(a, layer_source(softmax, 0)));
    /* Constant keys or values are weights, which a product packs once and may narrow. */
    return *first && !tensor_is_constant((*first)->node.in[1]) &&
           !tensor_is_constant(second->node.in[1]) &&
           take_sizes(a, &(*first)->node, &second->node) && match_is_closed(&a->match, second);
}

static bool set_form(struct pass_context *context, struct layer *fused,
                     const struct attention_form *form)
{
    struct attention_attrs written;
    attention_form_write(form, &fused->outputs->tensor.shape, &written);
    for (int i = 0; i < FUSED_ATTRS; i++)
        if (!layer_set_attr(context->graph, fused, &written.attrs[i], context->err))
            return false;
    return true;
}

static enum rewrite recognise_attention(struct pass_context *context, struct layer *second)
{
    if (second->node.op != &op_matmul)
        return REWRITE_NO_MATCH;
    struct matched_attention a = {.scale = 1, .type = second->outputs->tensor.type};
    const struct layer *first;
    if (!match_core(&a, second, &first))
        return REWRITE_NO_MATCH;
    struct layer *last = take_result(&a, second);
    take_operand(&a, FUSED_Q, layer_source(first, 0));
    take_operand(&a, FUSED_K, layer_source(first, 1));
    take_operand(&a, FUSED_V, layer_source(second, 1));
    /* The product took K with a column for each key. */
    int64_t *steps = a.form.strides[FUSED_K].steps;
    const int64_t key_step = steps[AT_COLUMN];
    steps[AT_COLUMN] = steps[AT_ROW];
    steps[AT_ROW] = key_step;
    a.form.scale = (float)a.scale;
    struct layer *fused =
        match_replace(context, &a.match, last, &op_fused_attention, a.inputs, FUSED_Y);
    return done_if(fused && set_form(context, fused, &a.form));
}

const struct pass pass_recognise_attention = {.name = "recognise-attention",
                                              .rewrite = recognise_attention};
