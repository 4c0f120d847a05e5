/* Changes of type: by value, and by bits. */
#include <float.h>

#include "ops/elementwise/map.h"
#include "ops/op.h"
#include "ops/polled.h"
#include "ops/tensor/formats.h"

/* Rounds to odd: the last bit says whether any were lost, so that a second rounding, to a narrower
 * float, ends where a single one would. */
static double widen_for_narrowing(enum domain domain, union number x)
{
    bool negative = domain == DOMAIN_SIGNED && x.whole < 0;
    uint64_t size = negative ? 0 - x.bits : x.bits;
    const uint64_t lost = (UINT64_C(1) << (64 - DBL_MANT_DIG)) - 1;
    if (size >> DBL_MANT_DIG && (size & lost))
        size = (size & ~lost) | (lost + 1);
    return negative ? -(double)size : (double)size;
}

static bool cast_block(const struct block *block)
{
    const struct tensor *to = block->node->out[0];
    enum domain domain = to->type == DT_F64 ? DOMAIN_REAL : domain_of(block->node->in[0]);
    union number x[NUMBER_BLOCK];
    block_read(block, 0, domain, x);
    if (domain != DOMAIN_REAL && tensor_is_real(to)) {
        for (int64_t i = 0; i < block->count; i++)
            x[i].real = widen_for_narrowing(domain, x[i]);
        domain = DOMAIN_REAL;
    }
    block_write(block, domain, x);
    return true;
}

static bool compact_cast_block(const struct block *block)
{
    const struct node *n = block->node;
    const struct tensor *to = n->out[0];
    if (!dtype_in(to->type, TYPES_COMPACT))
        return cast_block(block);
    union number x[NUMBER_BLOCK];
    if (dtype_in(to->type, TYPES_COMPACT_INTEGER)) {
        /* A float out of range is left open by the standard, whose tests wrap it. */
        const enum domain domain = domain_of(n->in[0]);
        block_read(block, 0, domain, x);
        for (int64_t i = 0; domain == DOMAIN_REAL && i < block->count; i++)
            x[i].whole = fabs(x[i].real) < 0x1p63 ? (int64_t)x[i].real : 0;
        block_write(block, DOMAIN_SIGNED, x);
        return true;
    }
    const struct narrowing narrowing = {!attr_int(n, "saturate", 1), attr_choice(n, "round_mode")};
    block_read(block, 0, DOMAIN_REAL, x);
    compact_write(to, block->start, block->count, (const double *)x, narrowing);
    return true;
}

static bool cast_check(struct node *n, struct error *err)
{
    if (!output_type_from_attr(n, "to", err))
        return false;
    if (dtype_in(n->in[0]->type, TYPES_COMPACT) || dtype_in(n->out[0]->type, TYPES_COMPACT))
        n->op = &op_compact_cast;
    return true;
}

static bool require_same_width(const struct node *n, struct error *err)
{
    if (dtype_size(n->in[0]->type) != dtype_size(n->out[0]->type))
        return fail(err, ERR_INVALID, "expected a type as wide as %s, got %s",
                    dtype_name(n->in[0]->type), dtype_name(n->out[0]->type));
    return true;
}

static bool bit_cast_check(struct node *n, struct error *err)
{
    if (n->in[0]->quant)
        return fail(err, ERR_UNSUPPORTED, "expected a plain input, got a quantised one");
    if (attr_int(n, "to", DT_NONE) == DT_STRING)
        return fail(err, ERR_INVALID, "the bits of a number cannot be read as a string");
    return output_type_from_attr(n, "to", err) && require_same_width(n, err);
}

static bool bit_cast_reference(const struct descriptor *d, struct error *err)
{
    const struct tensor *to = d->node.out[0];
    if (!require_same_width(&d->node, err)) /* a change of precision may have retyped one side */
        return false;
    uint8_t *bytes = to->data;
    polled_copy(bytes, d->node.in[0]->data, tensor_bytes(to));
    if (to->type == DT_BOOL)
        FOR_EACH_POLLED (i, tensor_count(to))
            bytes[i] = bytes[i] != 0;
    return true;
}

/* "saturate" and "round_mode" matter only for 8-bit floats. */
static const struct attr_spec cast_attrs[] = {
    {"to", ATTR_INT, true},
    {"saturate", ATTR_INT},
    {"round_mode", ATTR_STRING, false, CHOICES("up", "down", "nearest")},
    {0},
};

const struct op op_cast = {
    ELEMENTWISE("Cast", TYPES_MOVABLE | TYPES_COMPACT, JUST(cast_block)),
    ONE_OPERAND,
    .attrs = cast_attrs,
    .check = cast_check,
};

/* What a Cast from or to a compact type becomes. It is not OP_ELEMENTWISE, so that no pass moves a
 * change of layout across it, to a type that no kernel moves. */
const struct op op_compact_cast = {
    ELEMENTWISE("CompactCast", TYPES_MOVABLE | TYPES_COMPACT, JUST(compact_cast_block)),
    .min_inputs = 1,
    .max_inputs = 1,
    .flags = OP_INTERNAL,
    .attrs = cast_attrs,
    .check = cast_check,
    .infer = infer_like_input,
};

const struct op op_bit_cast = {
    .name = "BitCast",
    ONE_OPERAND,
    .types = TYPES_ALL,
    .setting_inputs = INPUT_BIT(0),
    .attrs = ATTRS({"to", ATTR_INT, true}),
    .check = bit_cast_check,
    .reference = bit_cast_reference,
    .row_axis = rows_broadcast,
};
