/* The proof that requests may be joined: what it accepts is true, and it says why it refuses. */
#include <math.h>
#include <string.h>

#include "unit/random_rows.h"

#include "runtime/passes/pass.h"

#ifdef __SANITIZE_ADDRESS__
enum { SEEDS = 600 }; /* planning is some fifty times slower there */
#else
enum { SEEDS = 6000 };
#endif

/* How many rows each of the joined requests has. */
static const int64_t batches[][3] = {{1, 1}, {1, 2}, {2, 1, 1}, {3, 3}};

static uint64_t signature_of(struct program *program, const struct tensor *input)
{
    struct error err;
    struct plan_facts facts;
    return program_plan(program, input, &facts, &err) ? facts.row_signature : 0;
}

static struct tensor run(struct program *program, const struct tensor *input)
{
    struct error err;
    struct tensor output;
    const struct execution execution = {.inputs = input, .outputs = &output};
    ASSERT_OK(program_run(program, &execution, lone_team(), &err), &err);
    return output;
}

static struct tensor some_rows(struct tensor tensor, int64_t first, int64_t count)
{
    tensor.data = (float *)tensor.data + first * shape_span(&tensor.shape, 1, tensor.shape.rank);
    tensor.shape.dims[0] = count;
    return tensor;
}

static bool are_equal(const struct tensor *a, const struct tensor *b)
{
    const float *left = a->data;
    const float *right = b->data;
    bool equal = shape_equal(&a->shape, &b->shape);
    for (int64_t i = 0; equal && i < tensor_count(a); i++)
        equal = left[i] == right[i] || (isnan(left[i]) && isnan(right[i]));
    return equal;
}

/* As the daemon does, it joins a request only if its plan has the signature of the joined one. */
static bool check_batch(struct program *program, struct random *random, struct shape shape,
                        const int64_t *members, int seed)
{
    shape.dims[0] = members[0] + members[1] + members[2];
    struct tensor input = random_tensor(random, shape, -2, 2);
    const uint64_t signature = signature_of(program, &input);
    struct tensor joined = signature ? run(program, &input) : (struct tensor){0};
    bool was_joined = false;
    for (int64_t i = 0, row = 0; signature && row < shape.dims[0]; row += members[i++]) {
        const struct tensor own = some_rows(input, row, members[i]);
        if (signature_of(program, &own) != signature)
            continue;
        struct tensor alone = run(program, &own);
        const struct tensor share = some_rows(joined, row, members[i]);
        ck_assert_msg(joined.shape.dims[0] == shape.dims[0] && are_equal(&alone, &share),
                      "seed %d: row %d of %d differs when joined", seed, (int)row,
                      (int)shape.dims[0]);
        release_tensors(&alone, 1);
        was_joined = true;
    }
    release_tensors(&joined, 1);
    release_tensors(&input, 1);
    return was_joined;
}

static bool is_in_plan(const struct program *program, const struct op *op)
{
    FOR_EACH_LAYER (layer, program_info(program)->planned)
        if (layer->node.op == op)
            return true;
    return false;
}

START_TEST(joined_rows_get_the_answers_that_they_get_alone)
{
    static const struct op *const wanted[] = {
        &op_transpose,
        &op_softmax,
        &op_arg_max,
        &op_reduce_sum,
        &op_cum_sum,
        &op_top_k,
        &op_one_hot,
        &op_layer_normalization,
        &op_concat,
        &op_split,
        &op_slice,
        &op_pad,
        &op_tile,
        &op_trilu,
        &op_strided_slice,
        &op_list_write,
        &op_mul,
        &op_matmul,
        &op_gemm,
        &op_einsum,
        &op_gather,
        &op_gather_elements,
        &op_gather_nd,
        &op_scatter_elements,
        &op_conv,
        &op_attention,
        &op_reverse_sequence,
        &op_rnn,
    };
    /* With no fusion, which may depend on the sizes, the answers are equal to the bit. */
    const struct program_options plain = {BACKEND_REFERENCE, .skipped_passes = optional_passes()};
    bool was_proven[COUNT_OF(wanted)] = {0};
    int proven = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct random random = {(uint64_t)seed};
        struct shape row;
        struct graph *graph = random_rows_graph(&random, &row);
        struct program *program = new_program(graph, plain);
        const struct program_info *info = program_info(program);
        ck_assert(info->rows_independent == !info->row_obstacle);
        bool was_joined = false;
        for (size_t i = 0; i < COUNT_OF(batches); i++)
            was_joined |= check_batch(program, &random, row, batches[i], seed);
        ck_assert_msg(was_joined == info->rows_independent, "seed %d", seed);
        for (size_t i = 0; was_joined && i < COUNT_OF(wanted); i++)
            was_proven[i] |= is_in_plan(program, wanted[i]);
        proven += was_joined;
        program_free(program);
        graph_unref(graph);
    }
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        ck_assert_msg(was_proven[i], "no graph with %s was proven", wanted[i]->name);
    ck_assert_int_gt(proven, SEEDS / 4);
    ck_assert_int_lt(proven, SEEDS * 3 / 4);
}
END_TEST

static struct slot *row_count(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_shape, IN(x), WITH(INT("end", 1)));
}

static struct slot *as_float(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_cast, IN(x), WITH(INT("to", DT_F32)));
}

static struct slot *transposed(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_neg, IN(add_layer(graph, &op_transpose, IN(x), NULL)), NULL);
}

static struct slot *normalised_over_rows(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_softmax, IN(x), WITH(INT("axis", 0)));
}

static struct slot *divided_by_count(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_div, IN(x, as_float(graph, row_count(graph, x))), NULL);
}

static struct slot *numbered(struct graph *graph, struct slot *x)
{
    struct slot *one = add_ints(graph, (int64_t[]){1}, 1);
    struct slot *zero = add_ints(graph, (int64_t[]){0}, 1);
    struct slot *numbers = add_layer(graph, &op_range, IN(zero, row_count(graph, x), one), NULL);
    struct slot *column = add_layer(graph, &op_unsqueeze, IN(numbers, one), NULL);
    return add_layer(graph, &op_add, IN(x, as_float(graph, column)), NULL);
}

static struct slot *selected(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_non_zero, IN(x), NULL);
}

static struct slot *made_for_one_row(struct graph *graph, struct slot *x)
{
    return add_layer(graph, &op_reshape, IN(x, add_ints(graph, (int64_t[]){1, 4}, 2)), NULL);
}

static struct slot *badly_named(struct graph *graph, struct slot *x)
{
    struct slot *y = normalised_over_rows(graph, x);
    y->layer->node.name = "caf\xe9/2";
    return y;
}

static const struct {
    int64_t first_size;
    struct slot *(*build)(struct graph *graph, struct slot *x);
    const char *obstacle; /* how it begins */
} refusals[] = {
    {FREE_DIM, transposed, "layer \"Transpose1\" (Transpose) moves the rows off the first axis"},
    {FREE_DIM, normalised_over_rows, "layer \"Softmax1\" (Softmax) mixes the rows"},
    {FREE_DIM, divided_by_count, "layer \"Div3\" (Div) depends on the number of rows"},
    {FREE_DIM, numbered, "layer \"Add7\" (Add) treats a row by its place in the batch"},
    {FREE_DIM, selected, "layer \"NonZero1\" (NonZero) has a shape or a branch that depends on"},
    {FREE_DIM, made_for_one_row, "a batch of 3 fails at layer \"Reshape2\" (Reshape): cannot"},
    {FREE_DIM, badly_named, "layer \"caf?\" (Softmax) mixes the rows"},
    {1, transposed, "the first dimension of input \"x\" is fixed at 1"},
};

START_TEST(a_refusal_names_its_cause)
{
    struct error err;
    struct graph *graph = new_graph();
    add_output(graph,
               refusals[_i].build(graph, add_input(graph, "x", SHAPE(refusals[_i].first_size, 4))));
    struct program *base = new_program(graph, (struct program_options){0});
    const char *expected = refusals[_i].obstacle;
    struct program *derived =
        program_derive(base, &(struct program_options){BACKEND_REFERENCE}, &err);
    ASSERT_OK(derived, &err);
    ck_assert_str_eq(program_info(base)->row_obstacle, program_info(derived)->row_obstacle);
    program_free(base);
    const char *obstacle = program_info(derived)->row_obstacle;
    ck_assert_msg(strncmp(obstacle, expected, strlen(expected)) == 0, "%s", obstacle);
    program_free(derived);
    graph_unref(graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, joined_rows_get_the_answers_that_they_get_alone);
    tcase_add_loop_test(tests, a_refusal_names_its_cause, 0, COUNT_OF(refusals));
}
