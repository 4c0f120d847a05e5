/* Any elementwise function of one quantised byte, by a table that the reference fills. */
#include <string.h>

#include "ops/tuned/integer/family.h"
#include "ops/tuned/tiling.h"

enum { ENTRIES = 256, MOST_INPUTS = 3 };

struct integer_table {
    const struct kernels *kernels;
    uint8_t entries[ENTRIES];
    bool only_adds; /* the table just adds entries[0], as between UINT8 and INT8 */
    int input;
    size_t count, tiles;
};

struct integer_table_call {
    const struct integer_table *table;
    const uint8_t *input;
    uint8_t *output;
};

static void run_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct integer_table_call *call = context;
    const struct integer_table *table = call->table;
    const struct range part = range_part_in_units(table->count, CACHE_LINE, table->tiles, tile);
    const uint8_t *input = call->input + part.first;
    uint8_t *output = call->output + part.first;
    const size_t count = part.end - part.first;
    if (table->only_adds)
        table->kernels->centre_bytes(
            &(struct centre_job){input, output, 1, count, .zero_point = -table->entries[0]});
    else
        table->kernels->look_up(&(struct look_up_job){input, table->entries, output, count});
}

static bool run(const void *state, const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct integer_table *table = state;
    const struct integer_table_call call = {table, d->node.in[table->input]->data,
                                            d->node.out[0]->data};
    team_run(d->team, table->tiles, run_tile, &call);
    return true;
}

/* The only input that is not a single constant; -1 if there is not just one. */
static int varying_input(const struct node *n)
{
    int found = -1;
    for (int i = 0; i < n->input_count; i++) {
        if (!n->in[i] || (tensor_is_constant(n->in[i]) && tensor_count(n->in[i]) == 1))
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    return found;
}

static bool fill(struct integer_table *table, const struct node *n, struct error *err)
{
    uint8_t every_byte[ENTRIES];
    for (size_t i = 0; i < ENTRIES; i++)
        every_byte[i] = (uint8_t)i;
    struct tensor inputs[MOST_INPUTS];
    struct tensor *in[MOST_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++) {
        if (!n->in[i])
            continue;
        inputs[i] = *n->in[i];
        inputs[i].shape = (struct shape){1, {i == table->input ? ENTRIES : 1}};
        if (i == table->input)
            inputs[i].data = every_byte;
        in[i] = &inputs[i];
    }
    struct tensor output = {n->out[0]->type, {1, {ENTRIES}}, n->out[0]->quant, table->entries};
    struct descriptor d = {.node = *n, .team = &(struct team){0}};
    d.node.in = in;
    d.node.out = (struct tensor *[]){&output};
    return n->op->reference(&d, err);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct integer_table table = {kernels, .count = tensor_count(n->out[0]), .only_adds = true};
    if (n->op == &op_look_up) {
        memcpy(table.entries, n->in[1]->data, ENTRIES);
    } else {
        table.input = varying_input(n);
        if (!fill(&table, n, err))
            return false;
    }
    for (size_t i = 0; i < ENTRIES; i++)
        table.only_adds &= table.entries[i] == (uint8_t)(table.entries[0] + i);
    table.tiles = tiles_for((double)table.count * BYTE_WORK, preparation->threads,
                            divide_up(table.count, CACHE_LINE));
    workload->kernel = "byte_table";
    return set_run(preparation, workload, run, &table, sizeof table, err);
}

static bool covers(const struct op *op)
{
    return (op->flags & OP_ELEMENTWISE) && !op->scratch;
}

static bool has_uniform_bytes(const struct tensor *tensor)
{
    return dtype_size(tensor->type) == 1 && !quant_is_per_axis(tensor->quant);
}

bool table_fits(const struct node *n)
{
    if (n->op == &op_look_up)
        return tensor_is_constant(n->in[1]);
    if (!covers(n->op) || n->input_count > MOST_INPUTS || n->output_count != 1 ||
        n->epilogue.bias || n->epilogue.residual || !has_uniform_bytes(n->out[0]))
        return false;
    const int input = varying_input(n);
    return input >= 0 && n->in[input]->quant && has_uniform_bytes(n->in[input]) &&
           tensor_count(n->in[input]) == tensor_count(n->out[0]);
}

static const char *declines(const struct node *n)
{
    (void)n;
    return NULL;
}

const struct family family_integer_table = {declines, prepare, .covers = covers};
