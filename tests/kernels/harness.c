#include "harness.h"

#include <float.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "ops/nn/conv_chain.h"
#include "ops/quant/block_weights.h"
#include "ops/tensor/codec.h"

size_t first_level;
const struct kernels *under_test;
static size_t level_index;

#define SPY(name, job)                                                                             \
    static atomic_bool name##_called[MOST_LEVELS];                                                 \
    static void spy_on_##name(const struct job *arguments)                                         \
    {                                                                                              \
        atomic_store_explicit(&name##_called[level_index], true, memory_order_relaxed);            \
        under_test->name(arguments);                                                               \
    }
FOR_EACH_KERNEL(SPY)

struct kernels spy_on(size_t level)
{
    under_test = isa_level(level);
    level_index = level;
    struct kernels spy = *under_test;
#define INSTALL(name, job) spy.name = spy.name ? spy_on_##name : NULL;
    FOR_EACH_KERNEL(INSTALL)
    return spy;
}

/* Which kernels a level has of its own. It shares the rest with a level before it. */
enum own_kernels { OWN_ALL, OWN_DOT, OWN_BF16 };

static enum own_kernels own_kernels(size_t level)
{
    if (isa_level(level)->gemm_pairs)
        return OWN_BF16;
    return isa_level(level)->quad_depthwise ? OWN_DOT : OWN_ALL;
}

bool level_takes(size_t level, const struct trial *t)
{
    const enum own_kernels own = own_kernels(level);
    if (t->node.rounded_inputs)
        return own == OWN_BF16;
    const bool has_integers = !dtype_in(t->in[0]->type, TYPES_FLOAT) ||
                              attr_int(&t->node, "accuracy_level", 0) == ACCURACY_INT8;
    return own == OWN_ALL || (own == OWN_DOT && has_integers);
}

/* Checks the levels that have such kernels of their own. `place` is the kernel's offset in a table,
 * where it may be NULL. */
static void require_called(atomic_bool *called, const char *kernel, size_t place,
                           enum own_kernels kind, const char *by)
{
    typedef void any_kernel(const void *job);
    for (size_t level = first_level; isa_level(level); level++) {
        const enum own_kernels own = own_kernels(level);
        const bool is_own = own == kind || (own == OWN_ALL && kind == OWN_DOT);
        if (is_own && KERNEL_AT(any_kernel, isa_level(level), place) &&
            !atomic_exchange(&called[level], false))
            STOP("%s on %s is not reached by %s", kernel, isa_level(level)->isa, by);
    }
}

#define REQUIRE_CALLED(name, job) require_called(name##_called, NAMED_KERNEL(name), OWN_ALL, by);
#define REQUIRE_DOT_CALLED(name, job)                                                              \
    require_called(name##_called, NAMED_KERNEL(name), OWN_DOT, by);
#define REQUIRE_BF16_CALLED(name, job)                                                             \
    require_called(name##_called, NAMED_KERNEL(name), OWN_BF16, by);

void require_float_kernels_called(const char *by)
{
    FOR_EACH_FLOAT_KERNEL(REQUIRE_CALLED)
}

void require_bf16_kernels_called(const char *by)
{
    FOR_EACH_BF16_KERNEL(REQUIRE_BF16_CALLED)
}

void require_integer_kernels_called(const char *by)
{
    FOR_EACH_INTEGER_KERNEL(REQUIRE_CALLED)
    FOR_EACH_DOT_KERNEL(REQUIRE_DOT_CALLED)
}

static void *help(void *opaque)
{
    const struct pair *pair = opaque;
    for (size_t tile = 0; tile < pair->tiles; tile += 2)
        pair->run(pair->context, tile, pair->helper_scratch);
    return NULL;
}

static void spread(struct team *team, size_t tiles, tile_fn *run, const void *context)
{
    struct pair *pair = CONTAINER_OF(team, struct pair, team);
    *pair = (struct pair){*team, pair->helper_scratch, tiles, run, context, pair->spreads + 1};
    pthread_t helper;
    REQUIRE(pthread_create(&helper, NULL, help, pair) == 0);
    for (size_t tile = 1; tile < tiles; tile += 2)
        run(context, tile, team->scratch);
    pthread_join(helper, NULL);
}

struct pair pair_new(struct trial *owner)
{
    trial_begin(owner, 1);
    return (struct pair){{spread, trial_buffer(owner, TILE_SCRATCH_BYTES)},
                         trial_buffer(owner, TILE_SCRATCH_BYTES)};
}

struct tensor **run_reference(struct trial *t, struct team *team)
{
    const struct workload workload = workload_reference(&t->node);
    const struct descriptor d = trial_descriptor(t, &workload, team);
    trial_run(t, &workload, &d);
    return d.node.out;
}

static void make_linear(struct node *n)
{
    n->epilogue.clamps = false;
    n->epilogue.activation = NULL;
}

const struct tensor *run_on_magnitudes(struct trial *t, struct team *team, uint32_t inputs)
{
    const struct workload workload = workload_reference(&t->node);
    struct descriptor d = trial_descriptor(t, &workload, team);
    make_linear(&d.node);
    if (d.node.rounded_inputs) {
        d.node.out[0]->type = DT_F32;
        d.node.out[0]->data = trial_buffer(t, tensor_bytes(d.node.out[0]));
    }
    struct node linear_stages[CHAIN_STAGES];
    const struct node *stages[CHAIN_STAGES] = {0};
    for (int i = 0; t->node.stages && i < CHAIN_STAGES; i++) {
        if (!t->node.stages[i])
            continue;
        linear_stages[i] = *t->node.stages[i];
        make_linear(&linear_stages[i]);
        stages[i] = &linear_stages[i];
        d.node.stages = stages;
    }
    for (int i = 0; i < d.node.input_count; i++) {
        struct tensor *input = d.node.in[i];
        if (!input || !tensor_is_real(input) || !(inputs & INPUT_BIT(i)))
            continue;
        if (input->type != DT_BF16)
            input->type = DT_F32;
        input->data = trial_buffer(t, tensor_bytes(input));
        const struct tensor sizes = {input->type, input->shape, .data = input->data};
        for (int64_t at = tensor_count(input) - 1; at >= 0; at--)
            tensor_set(&sizes, at, fabs(tensor_get(t->in[i], at)));
    }
    if (op_multiplies_blocks(t->node.op))
        return block_magnitudes(t, &d);
    trial_run(t, &workload, &d);
    return d.node.out[0];
}

double rounding_share(int64_t terms)
{
    return (4 + sqrt((double)terms)) * FLT_EPSILON / 2;
}

double rounding_growth(const struct workload *workload)
{
    return strcmp(workload->kernel, "conv_winograd") == 0 ? 6 : 1;
}

bool is_same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

void fail_element(const struct trial *t, const struct workload *workload,
                  const struct tensor *actual, int64_t index, double expected, double allowed)
{
    trial_fail(t, "%s on %s: element %" PRId64 " of %s is %.9g; expected %.9g +- %g",
               workload->kernel, under_test->isa, index, shape_text(&actual->shape).chars,
               tensor_get(actual, index), expected, allowed);
}
