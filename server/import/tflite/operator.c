/* One operator of the file: finding its row, checking its tensors, and finishing its results. */
#include <inttypes.h>
#include <string.h>

#include "base/limit.h"
#include "import/tflite/lowering.h"

enum { CODE_INDEX, INPUTS, OUTPUTS, OPTIONS_TYPE, OPTIONS, CUSTOM_OPTIONS };
enum { LARGE_OPTIONS_OFFSET = 9, LARGE_OPTIONS_SIZE };
enum { OLD_CODE, CUSTOM_CODE, CODE = 3 };
enum { CODE_CUSTOM = 32, ABSENT = -1, LONGEST_CUSTOM_NAME = 100 };
enum { FUSED_NONE, FUSED_RELU, FUSED_RELU_N1_TO_1, FUSED_RELU6 };

static const struct tfl_builtin *find_custom(struct tfl_op *o, struct fb_vector text)
{
    char name[LONGEST_CUSTOM_NAME + 1] = "(unnamed)";
    size_t length = MIN(text.count, sizeof name - 1);
    if (length) {
        memcpy(name, text.bytes, length);
        name[length] = '\0';
    }
    o->is_flex = strncmp(name, "Flex", strlen("Flex")) == 0;
    const struct tfl_builtin *row = tfl_builtin_find(o->is_flex ? name + strlen("Flex") : name);
    if (row && (o->is_flex ? row->flex : row->custom))
        return row;
    problem_add(o->e->problems, PROBLEM_OPERATOR, "%s [%s]", name,
                o->is_flex ? "needs TensorFlow" : "custom");
    problem_advise(o->e->problems, "Convert the model with only TFLITE_BUILTINS, and without "
                                   "SELECT_TF_OPS or custom operators, or export it to ONNX");
    return NULL;
}

/* NULL, after noting the problem, if the operator is unsupported. */
static const struct tfl_builtin *find_row(struct tfl_op *o, struct fb_table table)
{
    struct tfl_importer *importer = o->importer;
    uint64_t index = fb_uint(table, CODE_INDEX, sizeof(uint32_t));
    if (index >= importer->codes.count) {
        problem_add(&importer->problems, PROBLEM_MALFORMED,
                    "expected the index of one of %zu operator codes, got %" PRIu64,
                    importer->codes.count, index);
        return NULL;
    }
    /* Codes have an old 8-bit field and a newer 32-bit one. Writers fill in either or both. */
    struct fb_table entry = fb_table_at(importer->codes, index);
    int64_t code = MAX(fb_int(entry, OLD_CODE, 1, 0), fb_int(entry, CODE, sizeof(int32_t), 0));
    if (code == CODE_CUSTOM)
        return find_custom(o, fb_vector(entry, CUSTOM_CODE, 1));
    const char *name = tfl_builtin_name(code);
    const struct tfl_builtin *row = name ? tfl_builtin_find(name) : NULL;
    if (!name)
        problem_add(&importer->problems, PROBLEM_OPERATOR, "TFLite builtin %" PRId64, code);
    else if (!row)
        problem_add(&importer->problems, PROBLEM_OPERATOR, "%s", name);
    return row;
}

/* False if any of the tensors is unusable. Those that do not exist are left NULL. */
static bool read_values(struct tfl_op *o, struct fb_vector indices, struct tfl_value ***values,
                        int *count)
{
    if (indices.count > ANY_COUNT)
        return fail_problem(o->e->problems, PROBLEM_MALFORMED,
                            "expected at most %d tensors, got %zu", ANY_COUNT, indices.count);
    *values = emit_alloc(o->e, indices.count, sizeof(struct tfl_value *));
    /* Each tensor of a list may cost a layer, and many operators may share the list. */
    if (!*values || !fb_spend(indices.reader, indices.count * sizeof(struct slot)))
        return false;
    *count = (int)indices.count;
    bool usable = true;
    for (size_t i = 0; i < indices.count; i++) {
        if (fb_int_at(indices, i) == ABSENT)
            continue;
        struct tfl_value *value = (*values)[i] = tfl_value_at(o->importer, fb_int_at(indices, i));
        usable = usable && value && tfl_is_usable(value);
    }
    return usable;
}

static bool are_tensors(const struct tfl_op *o, struct tfl_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i] && !tfl_require_tensor(o->importer, values[i]))
            return false;
    return true;
}

static bool check_inputs(const struct tfl_op *o, struct error *err)
{
    const struct tfl_builtin *row = o->builtin;
    if (o->input_count < row->min_inputs || o->input_count > row->max_inputs)
        return fail(err, ERR_INVALID, "expected %d to %d inputs, got %d", row->min_inputs,
                    row->max_inputs, o->input_count);
    int required = row->max_inputs == ANY_COUNT ? o->input_count : row->min_inputs;
    for (int i = 0; i < required; i++)
        if (!o->inputs[i])
            return fail(err, ERR_INVALID, "input %d is required", i);
    return true;
}

static bool check_outputs(const struct tfl_op *o, struct error *err)
{
    const struct tfl_builtin *row = o->builtin;
    int expected = row->outputs == NO_OUTPUTS ? 0 : MAX(row->outputs, 1);
    if (row->outputs == ANY_COUNT) /* a subgraph may be called just to assign variables */
        expected = row->takes_handles ? o->output_count : MAX(o->output_count, 1);
    if (o->output_count != expected)
        return fail(err, ERR_INVALID, "expected %d outputs, got %d", expected, o->output_count);
    for (int i = 0; i < o->output_count; i++) {
        if (!o->outputs[i])
            return fail(err, ERR_INVALID, "output %d is required", i);
        if (o->outputs[i]->nibbles)
            return fail(err, ERR_UNSUPPORTED, "INT4 in a tensor that is not a constant");
    }
    return true;
}

/* As in TFLite, options of another operator's kind count as none. */
static void read_options(struct tfl_op *o, struct fb_table table)
{
    bool fit = (int)fb_uint(table, OPTIONS_TYPE, 1) == o->builtin->options;
    o->options = fit ? fb_table(table, OPTIONS) : (struct fb_table){.reader = table.reader};
    uint64_t offset = fb_uint(table, LARGE_OPTIONS_OFFSET, sizeof(uint64_t));
    uint64_t size = fb_uint(table, LARGE_OPTIONS_SIZE, sizeof(uint64_t));
    o->custom_options =
        offset > 1 ? fb_range(table.reader, offset, size) : fb_vector(table, CUSTOM_OPTIONS, 1);
}

/* The result keeps its quantisation, so that a plan can fuse the two layers again. */
static struct slot *activate(struct tfl_op *o, struct slot *sum)
{
    int field = o->builtin->activation - 1;
    uint64_t kind = field >= 0 ? fb_uint(o->options, field, 1) : FUSED_NONE;
    const struct tensor *stored = &sum->tensor;
    if (kind == FUSED_NONE)
        return sum;
    if (kind == FUSED_RELU)
        return tfl_emit_stored(o, "Relu", OPERANDS(sum), stored->type, stored->quant);
    if (kind > FUSED_RELU6)
        return tfl_unsupported(o, "with a fused activation other than a ReLU");
    struct slot *low = tfl_number_for(o, sum, kind == FUSED_RELU6 ? 0 : -1);
    struct slot *high = tfl_number_for(o, sum, kind == FUSED_RELU6 ? 6 : 1);
    return tfl_emit_stored(o, "Clip", OPERANDS(sum, low, high), stored->type, stored->quant);
}

/* A layer that computes has stored its result as the file says. One that moves data has not, and
 * in TFLite it copies the integers whatever the output's quantisation. */
static struct slot *store_as(struct tfl_op *o, struct slot *result, const struct tfl_value *output)
{
    const struct tensor *have = &result->tensor;
    enum dtype type = output->declared.type;
    const struct quant *quant = output->quant ? output->quant : output->wide_quant;
    if (result == UNKNOWN_SLOT || output->kind == TFL_LIST)
        return result;
    if (have->type == type)
        return tfl_reinterpret(o, result, output->quant);
    if (quant && tensor_is_real(have))
        return tfl_reinterpret(o, tfl_emit_stored(o, "Quantize", OPERANDS(result), type, quant),
                               output->quant);
    if (have->quant && type == DT_F32)
        return emit(o->e, "Dequantize", OPERANDS(result));
    problem_add(o->e->problems, PROBLEM_TYPE, "%s from %s to %s", o->builtin->name,
                dtype_name(have->type), dtype_name(type));
    return UNKNOWN_SLOT;
}

/* A result that already has a tensor's name gets an Identity. */
void tfl_define(struct tfl_op *o, struct tfl_value *output, struct slot *result)
{
    if (tfl_is_defined(output)) {
        problem_add(o->e->problems, PROBLEM_MALFORMED, "tensor \"%.120s\" is defined twice",
                    output->name);
        return;
    }
    result = store_as(o, result, output);
    if (result != UNKNOWN_SLOT && map_get(&o->importer->names, result->name))
        result = emit(o->e, "Identity", OPERANDS(result));
    if (result != UNKNOWN_SLOT &&
        emit_port(o->e, result, &(struct draft_port){.name = output->name}))
        output->slot = result;
}

static void lower(struct tfl_op *o, struct fb_table table)
{
    struct error err;
    o->results = emit_alloc(o->e, (size_t)o->output_count, sizeof(struct slot *));
    if (!o->results || !emit_check(o->e, check_inputs(o, &err) && check_outputs(o, &err), &err))
        return;
    if (!o->builtin->takes_handles && (!are_tensors(o, o->inputs, o->input_count) ||
                                       !are_tensors(o, o->outputs, o->output_count)))
        return;
    for (int i = 0; i < o->input_count; i++)
        if (o->inputs[i])
            o->inputs[i]->readers++;
    for (int i = 0; i < o->output_count; i++)
        o->results[i] = UNKNOWN_SLOT;
    read_options(o, table);
    struct slot *first = o->builtin->lower(o);
    if (!first)
        return;
    o->results[0] = activate(o, first);
    for (int i = 0; i < o->output_count; i++) {
        tfl_define(o, o->outputs[i], o->results[i]);
        o->outputs[i]->maker = o;
    }
}

static void import_operator(struct tfl_importer *importer, struct fb_table table)
{
    struct emitter *e = &importer->emitter;
    struct tfl_op *o = fb_spend(&importer->reader, sizeof *o) ? emit_alloc(e, 1, sizeof *o) : NULL;
    if (!o)
        return;
    *o = (struct tfl_op){importer, e};
    emit_begin(e, NULL, "model", NULL);
    bool usable =
        read_values(o, fb_vector(table, OUTPUTS, sizeof(int32_t)), &o->outputs, &o->output_count);
    /* Operators have no names of their own. */
    const char *name = o->output_count && o->outputs[0] ? o->outputs[0]->name : "(no output)";
    emit_begin(e, "layer", name, NULL);
    o->builtin = find_row(o, table);
    emit_begin(e, "layer", name, o->builtin ? o->builtin->name : NULL);
    usable &=
        read_values(o, fb_vector(table, INPUTS, sizeof(int32_t)), &o->inputs, &o->input_count);
    if (usable && o->builtin)
        lower(o, table);
    for (int i = 0; i < o->output_count; i++)
        if (o->outputs[i] && !tfl_is_defined(o->outputs[i]))
            tfl_stand_in(importer, o->outputs[i]);
}

void tfl_import_operators(struct tfl_importer *importer, struct fb_table subgraph)
{
    struct fb_vector operators = fb_vector(subgraph, SUBGRAPH_OPERATORS, FB_OFFSET);
    if (operators.count > limits.layers)
        error_set(&importer->reader.error, ERR_EXHAUSTED,
                  "the model has %zu operators, where the most is %zu (--max-layers)",
                  operators.count, limits.layers);
    for (size_t i = 0; i < operators.count && !tfl_has_stopped(importer); i++)
        import_operator(importer, fb_table_at(operators, i));
}
