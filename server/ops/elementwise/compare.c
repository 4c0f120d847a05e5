/* Operators that answer with bool. */
#include "ops/elementwise/map.h"

/* The outcomes of comparing two numbers. With NaN, none of these holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4 };

struct comparison_rule {
    block_fn *run;
    unsigned accepted;
};

#define ORDER(a, b) (((a) < (b) ? LESS : 0) | ((a) == (b) ? EQUAL : 0) | ((a) > (b) ? GREATER : 0))

static unsigned order(enum domain domain, union number a, union number b)
{
    if (domain == DOMAIN_REAL)
        return ORDER(a.real, b.real);
    return domain == DOMAIN_SIGNED ? ORDER(a.whole, b.whole) : ORDER(a.bits, b.bits);
}

static uint8_t *block_answers(const struct block *block)
{
    return (uint8_t *)block->node->out[0]->data + block->start;
}

static bool compare_block(const struct block *block)
{
    const struct comparison_rule *comparison = block->node->op->detail;
    enum domain domain = domain_of(block->node->in[0]);
    union number a[NUMBER_BLOCK];
    union number b[NUMBER_BLOCK];
    block_read(block, 0, domain, a);
    block_read(block, 1, domain, b);
    uint8_t *answers = block_answers(block);
    for (int64_t i = 0; i < block->count; i++)
        answers[i] = (order(domain, a[i], b[i]) & comparison->accepted) != 0;
    return true;
}

static bool is_nan_block(const struct block *block)
{
    union number x[NUMBER_BLOCK];
    block_read(block, 0, DOMAIN_REAL, x);
    uint8_t *answers = block_answers(block);
    for (int64_t i = 0; i < block->count; i++)
        answers[i] = isnan(x[i].real) != 0;
    return true;
}

static bool is_inf_block(const struct block *block)
{
    bool negative = attr_int(block->node, "detect_negative", 1) != 0;
    bool positive = attr_int(block->node, "detect_positive", 1) != 0;
    union number x[NUMBER_BLOCK];
    block_read(block, 0, DOMAIN_REAL, x);
    uint8_t *answers = block_answers(block);
    for (int64_t i = 0; i < block->count; i++)
        answers[i] = isinf(x[i].real) && (x[i].real < 0 ? negative : positive);
    return true;
}

#define PREDICATE(name, types, ...)                                                                \
    ELEMENTWISE(name, types, (&(const struct comparison_rule){__VA_ARGS__})),                      \
        .check = check_predicate
#define COMPARISON(name, types, accepted)                                                          \
    PREDICATE(name, types, compare_block, accepted), TWO_OPERANDS, .flags = OP_ELEMENTWISE,        \
                                                                   .infer = infer_broadcast

const struct op op_equal = {COMPARISON("Equal", TYPES_MOVABLE, EQUAL)};
const struct op op_less = {COMPARISON("Less", TYPES_NUMBER, LESS)};
const struct op op_less_or_equal = {COMPARISON("LessOrEqual", TYPES_NUMBER, LESS | EQUAL)};
const struct op op_greater = {COMPARISON("Greater", TYPES_NUMBER, GREATER)};
const struct op op_greater_or_equal = {COMPARISON("GreaterOrEqual", TYPES_NUMBER, GREATER | EQUAL)};
const struct op op_is_nan = {PREDICATE("IsNaN", TYPES_FLOAT, is_nan_block), ONE_OPERAND};
const struct op op_is_inf = {
    PREDICATE("IsInf", TYPES_FLOAT, is_inf_block),
    ONE_OPERAND,
    .attrs = ATTRS({"detect_negative", ATTR_INT}, {"detect_positive", ATTR_INT}),
};
