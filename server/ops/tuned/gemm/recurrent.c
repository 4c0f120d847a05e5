/* RNN, GRU and LSTM with their usual gates. One product covers the input at all steps; then a few
 * sequences at a time go through the steps together. */
#include "ops/nn/recurrent.h"

#include <string.h>

#include "ops/tuned/gemm/product.h"

/* Keeps a tile's states and gates within its scratch. */
enum { MOST_HIDDEN = 1 << 14, GROUP_ROWS = 4 };

/* One sequence in one direction. Gates are in the standard's order. */
struct sequence {
    const struct kernels *kernels;
    size_t hidden;
    float *h, *c;
    const float *from_input; /* W x plus its bias */
    float *from_state;       /* R h plus its bias */
};

struct recurrent {
    struct product input; /* a matrix for each direction */
    struct weights state_weights;
    struct recurrence size;
    void (*step)(const struct sequence *s);
    /* A GRU without linear_before_reset, which has a matrix of state weights for each gate. */
    bool resets_first;
    size_t gates_at; /* in descriptor scratch, as [way][token][gate unit] */
    size_t groups;   /* of sequences, in each direction */
};

static float *gate(const struct sequence *s, size_t index)
{
    return s->from_state + index * s->hidden;
}

static void combine(binary_kernel *kernel, const float *a, const float *b, float *result,
                    size_t count)
{
    kernel(&(struct binary_job){{a, true}, {b, true}, 1, count, result, EPILOGUE_NONE});
}

/* Adds the input's part to some gates' sums, and applies their activation in place. */
static void activate(const struct sequence *s, unary_kernel *function, size_t first, size_t gates)
{
    float *sums = gate(s, first);
    combine(s->kernels->add, sums, s->from_input + first * s->hidden, sums, gates * s->hidden);
    function(&(struct unary_job){sums, sums, gates * s->hidden});
}

static void rnn_step(const struct sequence *s)
{
    activate(s, s->kernels->hyperbolic_tangent, 0, 1);
    memcpy(s->h, gate(s, 0), s->hidden * sizeof(float));
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATES };

/* The rest of a step, once the candidate's sums have met the reset gate. */
static void gru_update(const struct sequence *s)
{
    const float *update = gate(s, GRU_UPDATE);
    const float *candidate = gate(s, GRU_CANDIDATE);
    activate(s, s->kernels->hyperbolic_tangent, GRU_CANDIDATE, 1);
    for (size_t i = 0; i < s->hidden; i++)
        s->h[i] = (1 - update[i]) * candidate[i] + update[i] * s->h[i];
}

static void gru_step(const struct sequence *s)
{
    float *candidate = gate(s, GRU_CANDIDATE);
    activate(s, s->kernels->sigmoid, GRU_UPDATE, 2);
    combine(s->kernels->multiply, candidate, gate(s, GRU_RESET), candidate, s->hidden);
    gru_update(s);
}

static void lstm_step(const struct sequence *s)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    const float *input = gate(s, INPUT);
    const float *forget = gate(s, FORGET);
    const float *candidate = gate(s, CANDIDATE);
    activate(s, s->kernels->sigmoid, INPUT, 3);
    activate(s, s->kernels->hyperbolic_tangent, CANDIDATE, 1);
    for (size_t i = 0; i < s->hidden; i++)
        s->c[i] = forget[i] * s->c[i] + input[i] * candidate[i];
    s->kernels->hyperbolic_tangent(&(struct unary_job){s->c, s->h, s->hidden});
    combine(s->kernels->multiply, s->h, gate(s, OUTPUT), s->h, s->hidden);
}

struct recurrent_call {
    const struct recurrent *state;
    const struct node *node;
    const float *from_input, *state_weights;
};

/* The rows of one tile. */
struct recurrent_group {
    int64_t way, first_row;
    size_t rows;
    struct sequence sequences[GROUP_ROWS];
    int64_t lengths[GROUP_ROWS];
};

static void copy_or_zero(float *to, const float *vectors, size_t index, size_t hidden)
{
    if (vectors)
        memcpy(to, vectors + index * hidden, hidden * sizeof(float));
    else
        memset(to, 0, hidden * sizeof(float));
}

static void put(const struct recurrent_call *call, int output, size_t index, const float *vector)
{
    const size_t hidden = call->state->size.hidden;
    if (output < call->node->output_count)
        copy_or_zero((float *)call->node->out[output]->data + index * hidden, vector, 0, hidden);
}

_Static_assert(sizeof(float) * GROUP_ROWS * (4 + 2) * MOST_HIDDEN <= TILE_SCRATCH_BYTES,
               "a group must fit");

static struct recurrent_group begin_group(const struct recurrent_call *call, size_t tile,
                                          float *scratch)
{
    const struct recurrent *state = call->state;
    const struct recurrence *size = &state->size;
    const struct range rows = range_part(size->batch, state->groups, tile % state->groups);
    struct recurrent_group group = {(int64_t)(tile / state->groups), (int64_t)rows.first,
                                    rows.end - rows.first};
    for (size_t i = 0; i < group.rows; i++) {
        const int64_t row = group.first_row + (int64_t)i;
        const size_t slot = recurrence_slot(size, group.way, row);
        float *h = scratch + group.rows * size->gate_units + 2 * i * size->hidden;
        float *c = h + size->hidden;
        copy_or_zero(h, input_floats(call->node, RNN_INITIAL_H), slot, size->hidden);
        copy_or_zero(c, input_floats(call->node, RNN_INITIAL_C), slot, size->hidden);
        group.sequences[i] = (struct sequence){state->state_weights.kernels, size->hidden, h, c,
                                               .from_state = scratch + i * size->gate_units};
        group.lengths[i] = recurrence_length(size, call->node, row);
    }
    return group;
}

/* Multiplies each sequence's state by one of its direction's matrices. A GRU that resets first
 * keeps the candidate's factor in `c`. */
static void multiply_states(const struct recurrent_call *call, const struct recurrent_group *group,
                            size_t matrix)
{
    const struct weights *weights = &call->state->state_weights;
    const size_t units = call->state->size.gate_units;
    const size_t columns = weights->layout.columns;
    const float *bias = input_floats(call->node, RNN_BIAS);
    const float *states[GROUP_ROWS];
    for (size_t i = 0; i < group->rows; i++)
        states[i] = matrix == GRU_CANDIDATE ? group->sequences[i].c : group->sequences[i].h;
    struct gemm_job job = {
        .rows = group->rows,
        .columns = columns,
        .runs = 1,
        .depth = call->state->size.hidden,
        .a = states,
        .b = call->state_weights +
             (group->way * (units / columns) + matrix) * weights->panels * weights->panel_size,
        .c = group->sequences[0].from_state + matrix * columns,
        .c_step = units,
        .epilogue = EPILOGUE_NONE,
    };
    job.epilogue.bias = bias ? bias + (2 * group->way + 1) * units + matrix * columns : NULL;
    weights->kernels->gemm_f32(&job);
}

/* Points a sequence that has not ended at its next input, and returns that step. */
static int64_t take_input(const struct recurrent_call *call, struct recurrent_group *group,
                          size_t index, int64_t done)
{
    const struct recurrence *size = &call->state->size;
    const int64_t step = recurrence_step(size, group->way, group->lengths[index], done);
    const int64_t token = group->way * size->steps * size->batch +
                          recurrence_token(size, group->first_row + (int64_t)index, step);
    group->sequences[index].from_input = call->from_input + token * size->gate_units;
    return step;
}

/* After the product for the update gate. */
static void reset_states(const struct recurrent_call *call, struct recurrent_group *group,
                         int64_t done)
{
    multiply_states(call, group, GRU_RESET);
    for (size_t i = 0; i < group->rows; i++) {
        const struct sequence *s = &group->sequences[i];
        if (done >= group->lengths[i])
            continue;
        take_input(call, group, i, done);
        activate(s, s->kernels->sigmoid, GRU_UPDATE, 2);
        combine(s->kernels->multiply, s->h, gate(s, GRU_RESET), s->c, s->hidden);
    }
    multiply_states(call, group, GRU_CANDIDATE);
}

/* Steps past a sequence's end are zeros. */
static void advance(const struct recurrent_call *call, struct recurrent_group *group, size_t index,
                    int64_t done)
{
    const struct recurrence *size = &call->state->size;
    const int64_t row = group->first_row + (int64_t)index;
    if (done >= group->lengths[index]) {
        put(call, RNN_OUT_Y, recurrence_result(size, group->way, row, done), NULL);
        return;
    }
    const int64_t step = take_input(call, group, index, done);
    call->state->step(&group->sequences[index]);
    put(call, RNN_OUT_Y, recurrence_result(size, group->way, row, step), group->sequences[index].h);
}

static void run_group(const void *context, size_t tile, void *scratch)
{
    const struct recurrent_call *call = context;
    const struct recurrence *size = &call->state->size;
    struct recurrent_group group = begin_group(call, tile, scratch);
    for (int64_t done = 0; done < size->steps; done++) {
        multiply_states(call, &group, 0);
        if (call->state->resets_first)
            reset_states(call, &group, done);
        for (size_t i = 0; i < group.rows; i++)
            advance(call, &group, i, done);
    }
    /* A sequence of length 0 has a final state of zeros. */
    for (size_t i = 0; i < group.rows; i++) {
        const size_t slot = recurrence_slot(size, group.way, group.first_row + (int64_t)i);
        put(call, RNN_OUT_H, slot, group.lengths[i] > 0 ? group.sequences[i].h : NULL);
        put(call, RNN_OUT_C, slot, group.lengths[i] > 0 ? group.sequences[i].c : NULL);
    }
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    const struct recurrent *state = opaque;
    const struct node *n = &d->node;
    if (!recurrence_check_lengths(n, err))
        return false;
    struct product_call input = {
        &state->input, input_floats(n, RNN_X), weights_get(&state->input.weights, d),
        (float *)d->scratch + state->gates_at / sizeof(float), EPILOGUE_NONE};
    input.epilogue.bias = input_floats(n, RNN_BIAS);
    product_run(&input, d->team);
    const struct recurrent_call call = {state, n, input.c, weights_get(&state->state_weights, d)};
    tiles_run_products(d->team, state->size.ways * state->groups, run_group, &call, true);
    return true;
}

static struct product_place locate(const struct product *product, size_t way)
{
    return (struct product_place){
        .b = way, .c = way * product->rows * product->c_step, .column = 2 * way * product->c_step};
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    const struct recurrence size = recurrence_of(n);
    struct recurrent state = {
        .input =
            {
                .matrices = size.ways,
                .rows = size.steps * size.batch,
                .runs = 1,
                .depth = size.features,
                .c_step = size.gate_units,
                .rows_adjoin = true,
                .locate = locate,
                .gather = product_gather_adjoining,
            },
        .size = size,
        .step = n->op == &op_rnn ? rnn_step : lstm_step,
        .resets_first = n->op == &op_gru && !attr_int(n, "linear_before_reset", 0),
        .groups = divide_up(size.batch, MIN(GROUP_ROWS, kernels->tile_rows)),
    };
    if (n->op == &op_gru)
        state.step = state.resets_first ? gru_update : gru_step;
    const int64_t parts = state.resets_first ? GRU_GATES : 1;
    const struct weights_layout w = {size.ways, size.gate_units, 1, size.features};
    const struct weights_layout r = {size.ways * parts, size.gate_units / parts, 1, size.hidden};
    if (!weights_prepare_from(RNN_W, &state.input.weights, kernels, w, preparation, n, workload,
                              err) ||
        !weights_prepare_from(RNN_R, &state.state_weights, kernels, r, preparation, n, workload,
                              err))
        return false;
    product_plan(&state.input, preparation->threads);
    state.gates_at =
        reserve_scratch(workload, size.ways * state.input.rows * size.gate_units * sizeof(float));
    workload->kernel = "recurrent";
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    if (!recurrence_has_usual_gates(n))
        return "the tuned kernel takes only the usual gates, without clips or peepholes";
    if (recurrence_of(n).hidden > MOST_HIDDEN)
        return "the state is too large";
    return unless_fp32(n, INPUT_BIT(RNN_LENGTHS));
}

const struct family family_recurrent = {declines, prepare, OPS(&op_rnn, &op_gru, &op_lstm)};
