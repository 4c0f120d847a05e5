/* Matrix products whose weights stay in blocks of codes. */
#include "ops/tuned/gemm/block_panels.h"
#include "ops/tuned/gemm/product.h"

struct tuned_block_matmul {
    struct product product;
    struct block_panels panels;
    bool has_groups;
    size_t rounding_tiles;
};

struct rounding_call {
    const struct tuned_block_matmul *state;
    const float *input;
    float *output;
};

static void round_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct rounding_call *call = context;
    const struct product *product = &call->state->product;
    const struct block_panels *panels = &call->state->panels;
    const struct range rows = range_part(product->rows, call->state->rounding_tiles, tile);
    product->weights.kernels->round_blocks(
        &(struct round_blocks_job){call->input + rows.first * panels->depth,
                                   (char *)(call->output + rows.first * product->depth),
                                   rows.end - rows.first, panels->depth, panels->input_block});
}

static bool run(const void *opaque, const struct descriptor *d, struct error *err)
{
    const struct tuned_block_matmul *state = opaque;
    struct block_panels panels = state->panels;
    if (state->has_groups) {
        struct block_product_shape shape;
        if (!block_product_resolve(&d->node, &shape, err) ||
            !block_weights_check_groups(&shape.weights, err))
            return false;
        panels.groups = shape.weights.groups->data;
    }
    struct product_call call = {&state->product, input_floats(&d->node, BLOCK_INPUT), &panels,
                                d->node.out[0]->data, epilogue_of(&d->node)};
    if (panels.input_block) {
        team_run(d->team, state->rounding_tiles, round_tile,
                 &(struct rounding_call){state, call.a, d->scratch});
        call.a = d->scratch;
    }
    product_run(&call, d->team);
    return true;
}

static struct product_place locate(const struct product *product, size_t matrix)
{
    (void)product;
    (void)matrix;
    return (struct product_place){0};
}

static uint32_t weight_inputs(const struct block_weights *w)
{
    return INPUT_BIT(BLOCK_CODES) | INPUT_BIT(BLOCK_SCALES) |
           (w->zero_points ? INPUT_BIT(BLOCK_ZERO_POINTS) : 0);
}

static bool prepare(const struct kernels *kernels, struct preparation *preparation,
                    const struct node *n, struct workload *workload, struct error *err)
{
    struct block_product_shape shape;
    struct tuned_block_matmul state = {0};
    if (!block_product_resolve(n, &shape, err) ||
        !block_panels_prepare(&state.panels, &shape, kernels->panel_width, preparation, err))
        return false;
    state.has_groups = shape.weights.groups != NULL;
    state.product = (struct product){
        .weights = {.kernels = kernels,
                    .layout = {1, shape.columns, 1, shape.depth},
                    .type = DT_F32,
                    .coding = shape.input_block ? CODED_FOR_BYTES : CODED_FOR_FLOATS,
                    .panels = divide_up(shape.columns, kernels->panel_width),
                    .panel_size = shape.depth * kernels->panel_width},
        .matrices = 1,
        .rows = shape.rows,
        .runs = 1,
        .depth = shape.depth,
        .c_step = shape.columns,
        .rows_adjoin = true,
        .activation = activation_of(kernels, n),
        .locate = locate,
        .gather = product_gather_adjoining,
    };
    product_plan(&state.product, preparation->threads);
    if (shape.input_block) {
        const size_t row_bytes = divide_up(shape.depth, shape.input_block) *
                                 (shape.input_block + sizeof(struct rounded_block));
        state.product.depth = row_bytes / sizeof(float);
        reserve_scratch(workload, shape.rows * row_bytes);
        state.rounding_tiles = tiles_for((double)tensor_count(n->in[BLOCK_INPUT]) * ELEMENT_WORK,
                                         preparation->threads, shape.rows);
    }
    workload->kernel = shape.input_block ? "block_gemm_int8" : "block_gemm";
    workload->absorbed_inputs = weight_inputs(&shape.weights);
    return set_run(preparation, workload, run, &state, sizeof state, err);
}

static const char *declines(const struct node *n)
{
    struct block_product_shape shape;
    if (!block_product_resolve(n, &shape, IGNORE_ERROR) || shape.depth == 0)
        return "there are no weights";
    const uint32_t weights = weight_inputs(&shape.weights);
    for (int i = 0; i < n->input_count; i++)
        if ((weights & INPUT_BIT(i)) && !tensor_is_constant(n->in[i]))
            return "the tuned kernel takes only constant weights";
    if (shape.depth > MOST_CODED_DEPTH)
        return "the tuned kernel takes sums of at most 32,000 terms";
    return unless_fp32(n, weights | (shape.weights.groups ? INPUT_BIT(BLOCK_GROUPS) : 0));
}

const struct family family_block_matmul = {declines, prepare, .covers = op_multiplies_blocks};
