/* Recurrent layers over a whole sequence. An interpreter keeps their state in variables from one
 * run to the next. Requests are independent, so here each starts as a first run does: at zero. */
#include <math.h>

#include "import/tflite/lowering.h"

/* The inputs of an LSTM. Gates come in the order input, forget, cell, output. */
enum {
    DATA,
    INPUT_WEIGHTS,
    STATE_WEIGHTS = 5,
    PEEPHOLES = 9, /* the cell gate has none */
    BIASES = 12,
    PROJECTION = 16,
    HIDDEN_STATE = 18,
    CELL_STATE,
    LAYER_NORMS,
    LSTM_INPUTS = 24,
};

/* Where ONNX's gates (input, output, forget, cell) are among those of the file. */
static const int gate_order[] = {0, 3, 1, 2};
static const int peephole_order[] = {0, 2, 1};

/* NULL, after noting the problem, unless it has an ONNX name. */
static const char *activation_name(struct tfl_op *o, int field)
{
    enum { RELU = 1, TANH = 4 };
    uint64_t kind = fb_uint(o->options, field, 1);
    if (kind == RELU || kind == TANH)
        return kind == RELU ? "Relu" : "Tanh";
    tfl_unsupported(o, "with an activation other than RELU or TANH");
    return NULL;
}

static struct attr activations_attr(const char *const *names, size_t count)
{
    return (struct attr){
        .name = "activations", .kind = ATTR_STRINGS, .strings = names, .count = count};
}

/* Joins the gates' tensors under an axis for the direction. An absent input gate is coupled to the
 * forget gate: it is 1 - sigmoid(f), which is sigmoid(-f). */
static struct slot *join_gates(struct tfl_op *o, int first, const int *order, int count)
{
    struct slot *x = tfl_input(o, DATA);
    struct slot *parts[COUNT_OF(gate_order)];
    for (int i = count - 1; i >= 0; i--) {
        if (tfl_operand(o, first + order[i]))
            parts[i] = tfl_weights(o, first + order[i], NULL, x);
        else if (i == 0)
            parts[i] = emit(o->e, "Neg", OPERANDS(parts[2]));
        else
            return tfl_malformed(o, "input %d is required", first + order[i]);
    }
    return tfl_unsqueeze(o, tfl_concat(o, (struct operands){parts, count}, 0), 0);
}

/* ONNX has a second bias, for the state. */
static struct slot *with_zero_bias(struct tfl_op *o, struct slot *bias)
{
    struct slot *zeros = emit(o->e, "ConstantOfShape", OPERANDS(tfl_sizes(o, bias, 0, 2)));
    return tfl_concat(o, OPERANDS(bias, zeros), 1);
}

static struct slot *drop_direction(struct tfl_op *o, struct slot *y, bool time_major)
{
    return emit(o->e, "Squeeze", OPERANDS(y, emit_one_int(o->e, time_major ? 1 : 2)));
}

static bool is_plain_recurrence(struct tfl_op *o, int first_state, int states)
{
    if (o->inputs[DATA]->declared.type != DT_F32) {
        tfl_unsupported(o, "on integers");
        return false;
    }
    /* In a loop, its state would have to carry over from one iteration to the next. */
    if (o->importer->depth > 0) {
        tfl_unsupported(o, "inside WHILE or IF");
        return false;
    }
    for (int i = first_state; i < first_state + states; i++) {
        if (!tfl_operand(o, i) || !o->inputs[i]->variable) {
            (void)tfl_malformed(o, "expected a variable for the state in input %d", i);
            return false;
        }
        /* A shared state would have to carry over from the other layer. */
        if (o->inputs[i]->is_state) {
            tfl_unsupported(o, "that shares its state with another layer");
            return false;
        }
        o->inputs[i]->is_state = true;
    }
    graph_warn(o->e->graph,
               "%s starts from a state of zeros in each request, where LiteRT keeps its state "
               "until reset_all_variables(); send each sequence whole",
               o->builtin->name);
    return true;
}

static struct slot *lower_lstm(struct tfl_op *o)
{
    enum { ACTIVATION_FIELD, CELL_CLIP, TIME_MAJOR = 3, DIAGONAL = 5 };
    const char *activation = activation_name(o, ACTIVATION_FIELD);
    if (tfl_operand(o, PROJECTION) || tfl_operand(o, LAYER_NORMS + 1) || tfl_flag(o, DIAGONAL))
        return tfl_unsupported(o, "with a projection, layer normalisation or diagonal weights");
    if (!is_plain_recurrence(o, HIDDEN_STATE, 2) || !activation)
        return UNKNOWN_SLOT;
    struct slot *weights = join_gates(o, INPUT_WEIGHTS, gate_order, 4);
    struct slot *recurrence = join_gates(o, STATE_WEIGHTS, gate_order, 4);
    struct slot *bias = with_zero_bias(o, join_gates(o, BIASES, gate_order, 4));
    struct slot *peepholes =
        tfl_operand(o, PEEPHOLES + 1) ? join_gates(o, PEEPHOLES, peephole_order, 3) : NULL;
    float cell_clip = fb_float(o->options, CELL_CLIP);
    const char *const activations[] = {"Sigmoid", activation, activation};
    bool time_major = tfl_flag(o, TIME_MAJOR);
    struct slot *y = tfl_layer(
        o, "LSTM",
        OPERANDS(tfl_input(o, DATA), weights, recurrence, bias, NULL, NULL, NULL, peepholes),
        SETTINGS(int_attr("layout", !time_major), activations_attr(activations, 3),
                 float_attr("cell_clip", cell_clip > 0 ? cell_clip : INFINITY)));
    return drop_direction(o, y, time_major);
}

static struct slot *lower_rnn(struct tfl_op *o)
{
    enum { TIME_MAJOR, ACTIVATION_FIELD };
    enum { WEIGHTS = 1, RECURRENCE, BIAS, STATE };
    const char *activation = activation_name(o, ACTIVATION_FIELD);
    if (!is_plain_recurrence(o, STATE, 1) || !activation)
        return UNKNOWN_SLOT;
    struct slot *x = tfl_input(o, DATA);
    struct slot *weights = tfl_unsqueeze(o, tfl_weights(o, WEIGHTS, NULL, x), 0);
    struct slot *recurrence = tfl_unsqueeze(o, tfl_weights(o, RECURRENCE, NULL, x), 0);
    struct slot *bias = with_zero_bias(o, tfl_unsqueeze(o, tfl_input(o, BIAS), 0));
    bool time_major = tfl_flag(o, TIME_MAJOR);
    struct slot *y =
        tfl_layer(o, "RNN", OPERANDS(x, weights, recurrence, bias),
                  SETTINGS(int_attr("layout", !time_major), activations_attr(&activation, 1)));
    return drop_direction(o, y, time_major);
}

const struct tfl_builtin tfl_recurrent_layers[] = {
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 1, LSTM_INPUTS, lower_lstm, .options = 71,
     .note = "Float or hybrid, with no projection or layer normalisation. The state starts at "
             "zero in each request."},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 5, 5, lower_rnn, .options = 31,
     .note = "Float or hybrid. The state starts at zero in each request."},
    {0},
};
