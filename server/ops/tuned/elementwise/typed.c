/* Elementwise operators on typed loops. Those take only adjacent elements, so an operand that is
 * broadcast is first spread out in tile scratch, a chunk at a time. */
#include "ops/elementwise/broadcast.h"
#include "ops/movement/copy.h"
#include "ops/tuned/elementwise/typed_loops.h"
#include "ops/tuned/family.h"
#include "ops/tuned/tiling.h"

enum {
    CHUNK = 2048, /* elements */
    CHUNK_BYTES = 8192,
    LONG_RUN = 128, /* shorter runs are joined into chunks */
};

static const struct form {
    const struct op *op;
    enum typed_function function;
    int operand_count;
    int inputs[TYPED_OPERANDS]; /* that are the operands */
} forms[] = {
    {&op_abs, TYPED_ABSOLUTE, 1},
    {&op_add, TYPED_ADD, 2, {0, 1}},
    {&op_and, TYPED_AND, 2, {0, 1}},
    {&op_bit_shift, TYPED_SHIFT_LEFT, 2, {0, 1}},
    {&op_bitwise_and, TYPED_AND, 2, {0, 1}},
    {&op_bitwise_not, TYPED_INVERT, 1},
    {&op_bitwise_or, TYPED_OR, 2, {0, 1}},
    {&op_bitwise_xor, TYPED_XOR, 2, {0, 1}},
    {&op_ceil, TYPED_CEILING, 1},
    {&op_clip, TYPED_CLAMP, 3, {0, 1, 2}},
    {&op_cos, TYPED_COS, 1},
    {&op_div, TYPED_DIVIDE, 2, {0, 1}},
    {&op_equal, TYPED_EQUAL, 2, {0, 1}},
    {&op_exp, TYPED_EXP, 1},
    {&op_floor, TYPED_FLOOR, 1},
    {&op_greater, TYPED_LESS, 2, {1, 0}},
    {&op_greater_or_equal, TYPED_AT_MOST, 2, {1, 0}},
    {&op_is_inf, TYPED_IS_INFINITE, 1},
    {&op_is_nan, TYPED_IS_NAN, 1},
    {&op_less, TYPED_LESS, 2, {0, 1}},
    {&op_less_or_equal, TYPED_AT_MOST, 2, {0, 1}},
    {&op_log, TYPED_LOG, 1},
    {&op_max, TYPED_MAXIMUM, 2, {0, 1}},
    {&op_mean, TYPED_ADD, 2, {0, 1}},
    {&op_min, TYPED_MINIMUM, 2, {0, 1}},
    {&op_mod, TYPED_FLOORED_REMAINDER, 2, {0, 1}},
    {&op_mul, TYPED_MULTIPLY, 2, {0, 1}},
    {&op_neg, TYPED_NEGATE, 1},
    {&op_not, TYPED_NOT, 1},
    {&op_or, TYPED_OR, 2, {0, 1}},
    {&op_pow, TYPED_POWER, 2, {0, 1}},
    {&op_reciprocal, TYPED_RECIPROCAL, 1},
    {&op_relu, TYPED_RELU, 1},
    {&op_round, TYPED_ROUND, 1},
    {&op_sign, TYPED_SIGN, 1},
    {&op_sin, TYPED_SIN, 1},
    {&op_sqrt, TYPED_SQUARE_ROOT, 1},
    {&op_sub, TYPED_SUBTRACT, 2, {0, 1}},
    {&op_sum, TYPED_ADD, 2, {0, 1}},
    {&op_tanh, TYPED_TANH, 1},
    {&op_where, TYPED_SELECT, 3, {0, 1, 2}},
    {&op_xor, TYPED_XOR, 2, {0, 1}},
};

static bool is_square(const struct node *pow)
{
    const struct tensor *exponent = node_input(pow, 1);
    return exponent && tensor_is_constant(exponent) && exponent->data &&
           tensor_count(exponent) == 1 && tensor_get(exponent, 0) == 2 &&
           (tensor_is_real(pow->in[0]) || !tensor_is_real(exponent));
}

/* Adapts an operator's form to a node's attributes and inputs. False if no loop does that. */
static bool adapt_form(const struct node *n, struct form *form)
{
    if (n->op == &op_bit_shift && attr_choice(n, "direction"))
        form->function = TYPED_SHIFT_RIGHT;
    if (n->op == &op_mod && attr_int(n, "fmod", 0))
        form->function = TYPED_TRUNCATED_REMAINDER;
    if (n->op == &op_clip && !node_input(n, 1))
        *form = (struct form){n->op, TYPED_MINIMUM, 2, {0, 2}};
    else if (n->op == &op_clip && !node_input(n, 2))
        *form = (struct form){n->op, TYPED_MAXIMUM, 2, {0, 1}};
    if (n->op == &op_is_inf)
        return attr_int(n, "detect_negative", 1) && attr_int(n, "detect_positive", 1);
    if (n->op == &op_pow && is_square(n))
        *form = (struct form){n->op, TYPED_MULTIPLY, 2, {0, 0}};
    if (n->op->max_inputs == ANY_COUNT && n->input_count > 2)
        *form = (struct form){n->op, form->function, 3, {0, 1, 2}};
    /* The walk has room for no more operands, so any others must need no broadcasting. */
    for (int i = TYPED_OPERANDS; i < n->input_count; i++)
        if (n->in[i]->type != n->in[0]->type || n->in[i]->quant ||
            tensor_count(n->in[i]) != tensor_count(n->out[0]))
            return false;
    return !n->epilogue.clamps && !n->epilogue.bias && !n->epilogue.residual;
}

/* FP16 is cast by way of FP32. That rounds once, as it holds every integer in FP16's range. */
static typed_loop *cast_loop(const struct node *n)
{
    const enum dtype from = n->in[0]->type;
    const enum dtype to = n->out[0]->type;
    if (from == DT_F16)
        return to == DT_F32 ? NULL : typed_cast_of(DT_F32, to);
    if (to == DT_F16)
        return dtype_in(from, TYPES_FLOAT) ? NULL : typed_cast_of(from, DT_F32);
    return typed_cast_of(from, to);
}

/* NULL if there is none. */
static typed_loop *loop_of(const struct node *n, struct form *form)
{
    *form = (struct form){n->op, TYPED_FUNCTIONS, 1};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].op == n->op)
            *form = forms[i];
    if ((form->function == TYPED_FUNCTIONS && n->op != &op_cast) || !adapt_form(n, form) ||
        n->out[0]->quant)
        return NULL;
    const int first = n->op == &op_where; /* of the operands that have the loop's type */
    const enum dtype type = n->in[form->inputs[first]]->type;
    for (int i = 0; i < form->operand_count; i++) {
        const struct tensor *operand = node_input(n, form->inputs[i]);
        if (!operand || operand->quant || (i >= first && operand->type != type))
            return NULL;
    }
    if (n->op == &op_cast)
        return cast_loop(n);
    return n->out[0]->type == type || n->out[0]->type == DT_BOOL
               ? typed_loop_of(form->function, type)
               : NULL;
}

struct typed {
    typed_loop *loop;
    struct form form;
    convert_kernel *widen, *narrow; /* around a cast from or to FP16 */
    typed_loop *next_loop;          /* combines the result with each operand after the second */
    typed_loop *divide;             /* of a mean */
    typed_loop *find_nonzero;       /* if the second operand must have no zeros */
    struct broadcast walk;
    int64_t sizes[TYPED_OPERANDS], output_size; /* of an element */
    int64_t chunk_length;
    size_t count, tiles;
};

/* Some whole runs of the walk, or a part of one. */
struct chunk {
    int64_t rows, length;
};

/* An operand's room in tile scratch, and which of its elements are there. */
struct stage {
    _Alignas(CACHE_LINE) uint64_t room[CHUNK];
    struct tensor tensor; /* of the room */
    int64_t offset;
    struct chunk chunk;
};

struct typed_scratch {
    struct stage stages[TYPED_OPERANDS];
    struct stage divisors;
    float wide[CHUNK];
};

static void *element_at(const struct tensor *tensor, int64_t index)
{
    return (char *)tensor->data + index * (int64_t)dtype_size(tensor->type);
}

/* An operand's elements for a chunk, side by side. */
static inline const void *spread(const struct tensor *tensor, int64_t size, int64_t offset,
                                 int64_t step, int64_t row_step, struct chunk chunk,
                                 struct stage *stage)
{
    if (step == 1 && (chunk.rows == 1 || row_step == chunk.length))
        return (const char *)tensor->data + offset * size;
    const bool is_there = offset == stage->offset && chunk.rows <= stage->chunk.rows &&
                          (chunk.rows == 1 ? chunk.length <= stage->chunk.length
                                           : chunk.length == stage->chunk.length);
    if (is_there)
        return stage->room;
    if (chunk.rows == 1 && step == 0 && size == 1)
        memset(stage->room, ((const uint8_t *)tensor->data)[offset], (size_t)chunk.length);
    else if (chunk.rows == 1)
        copy_stepped(&(struct copier){&stage->tensor, tensor, (size_t)size}, 0, 1, offset, step,
                     chunk.length);
    else
        view_copy((struct view){&stage->tensor, 0, {chunk.length, 1}},
                  (struct view){tensor, offset, {row_step, step}},
                  &(struct shape){2, {chunk.rows, chunk.length}});
    stage->offset = offset;
    stage->chunk = chunk;
    return stage->room;
}

struct typed_call {
    const struct typed *typed;
    const struct node *node;
};

static void run_chunk(const struct typed_call *call, const void *operands[TYPED_OPERANDS],
                      int64_t start, size_t count, struct typed_scratch *own)
{
    const struct typed *typed = call->typed;
    void *output = (char *)call->node->out[0]->data + start * typed->output_size;
    if (typed->widen) {
        typed->widen(&(struct convert_job){operands[0], own->wide, count});
        operands[0] = own->wide;
    }
    typed->loop(operands, typed->narrow ? own->wide : output, count);
    if (typed->narrow)
        typed->narrow(&(struct convert_job){own->wide, output, count});
    for (int i = 2; typed->next_loop && i < call->node->input_count; i++) {
        const void *next = i == 2 ? operands[i] : element_at(call->node->in[i], start);
        typed->next_loop((const void *[TYPED_OPERANDS]){output, next}, output, count);
        checkpoint_poll((int64_t)count);
    }
    if (typed->divide)
        typed->divide((const void *[TYPED_OPERANDS]){output, own->divisors.room}, output, count);
}

static void run_tile(const void *context, size_t tile, void *scratch)
{
    const struct typed_call *call = context;
    const struct typed *typed = call->typed;
    const struct broadcast *walk = &typed->walk;
    struct typed_scratch *own = scratch;
    for (int k = 0; k < typed->form.operand_count; k++) {
        struct stage *stage = &own->stages[k];
        stage->tensor =
            (struct tensor){call->node->in[typed->form.inputs[k]]->type, .data = stage->room};
        stage->offset = -1;
    }
    if (typed->divide)
        view_fill(
            (struct view){
                &(struct tensor){call->node->out[0]->type, .data = own->divisors.room}, 0, {1}},
            &(struct shape){1, {CHUNK}},
            &(struct tensor){DT_I32, .data = &(int32_t){call->node->input_count}}, 0);
    const struct range part = range_part_in_units(typed->count, CACHE_LINE, typed->tiles, tile);
    struct broadcast_cursor at = broadcast_seek(walk, (int64_t)part.first);
    for (int64_t start = (int64_t)part.first; start < (int64_t)part.end;) {
        const int64_t room = MIN((int64_t)part.end - start, typed->chunk_length);
        struct chunk chunk = {1, MIN(at.left, room)};
        if (walk->rank > 1 && chunk.length == walk->dims[0] && chunk.length < LONG_RUN)
            chunk.rows = MIN(walk->dims[1] - at.index[1], room / chunk.length);
        const void *operands[TYPED_OPERANDS] = {0};
        for (int k = 0; k < typed->form.operand_count; k++)
            operands[k] =
                spread(call->node->in[typed->form.inputs[k]], typed->sizes[k], at.offsets[k],
                       broadcast_step(walk, k), walk->strides[1][k], chunk, &own->stages[k]);
        run_chunk(call, operands, start, (size_t)(chunk.rows * chunk.length), own);
        start += chunk.rows * chunk.length;
        if (chunk.rows > 1)
            at = broadcast_seek(walk, start);
        else
            broadcast_advance(walk, &at, chunk.length);
    }
}

static bool has_zero(const struct tensor *tensor, typed_loop *find_nonzero)
{
    uint8_t nonzero[CHUNK];
    for (int64_t start = 0; start < tensor_count(tensor); start += CHUNK) {
        const size_t count = (size_t)MIN(CHUNK, tensor_count(tensor) - start);
        find_nonzero((const void *[TYPED_OPERANDS]){element_at(tensor, start)}, nonzero, count);
        if (memchr(nonzero, 0, count))
            return true;
        checkpoint_poll((int64_t)count);
    }
    return false;
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    const struct typed *typed = state;
    if (typed->find_nonzero && has_zero(d->node.in[1], typed->find_nonzero))
        return fail(err, ERR_INVALID, "integer division by zero");
    team_run(d->team, typed->tiles, run_tile, &(struct typed_call){typed, &d->node});
    return true;
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct typed typed = {.count = tensor_count(n->out[0])};
    typed.loop = loop_of(n, &typed.form);
    const struct shape *shapes[TYPED_OPERANDS];
    for (int k = 0; k < typed.form.operand_count; k++) {
        shapes[k] = &n->in[typed.form.inputs[k]]->shape;
        typed.sizes[k] = (int64_t)dtype_size(n->in[typed.form.inputs[k]]->type);
    }
    typed.output_size = (int64_t)dtype_size(n->out[0]->type);
    typed.chunk_length = MIN(CHUNK, CHUNK_BYTES / MAX(typed.sizes[0], typed.output_size));
    typed.walk = broadcast_make(&n->out[0]->shape, shapes, typed.form.operand_count);
    const bool is_slow = typed.form.function == TYPED_POWER ||
                         (typed.form.function >= TYPED_EXP && n->op != &op_cast) ||
                         n->op == &op_div || n->op == &op_mod;
    typed.tiles = tiles_for((double)typed.count * ELEMENT_WORK * (is_slow ? 8 : 1),
                            preparation->threads, divide_up(typed.count, CACHE_LINE));
    if (n->op->max_inputs == ANY_COUNT && n->input_count > 2)
        typed.next_loop = typed.loop;
    if (n->op == &op_mean)
        typed.divide = typed_loop_of(TYPED_DIVIDE, n->out[0]->type);
    if (n->op == &op_cast && n->in[0]->type == DT_F16)
        typed.widen = kernels->widen_f16;
    if (n->op == &op_cast && n->out[0]->type == DT_F16)
        typed.narrow = kernels->narrow_f16;
    if ((n->op == &op_div || n->op == &op_mod) && !tensor_is_real(n->in[0]))
        typed.find_nonzero = typed_cast_of(n->in[0]->type, DT_BOOL);
    workload->kernel = n->op == &op_cast ? "cast" : "typed_loop";
    return set_run(preparation, workload, run, &typed, sizeof typed, err);
}

static const char *declines(const struct node *n)
{
    struct form form;
    if (!loop_of(n, &form))
        return "there is no tuned kernel for these types and operands";
    return node_has_work(n) ? NULL : "a tensor is empty";
}

static bool covers(const struct op *op)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].op == op)
            return true;
    return op == &op_cast;
}

const struct family family_typed = {declines, prepare, .covers = covers};
