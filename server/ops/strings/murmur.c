/* com.microsoft.MurmurHash3: the 32-bit hash of each element's bytes, as scikit-learn's
 * FeatureHasher takes it. */
#include "ops/elementwise/map.h"
#include "ops/op.h"
#include "ops/strings/elements.h"

static uint32_t rotate_left(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static uint32_t scramble(uint32_t word)
{
    return rotate_left(word * 0xCC9E2D51U, 15) * 0x1B873593U;
}

static uint32_t murmur_hash(struct string key, uint32_t hash)
{
    uint32_t word;
    FOR_EACH_POLLED (i, (int64_t)(key.length / sizeof word)) {
        memcpy(&word, key.bytes + (size_t)i * sizeof word, sizeof word);
        hash = rotate_left(hash ^ scramble(word), 13) * 5 + 0xE6546B64U;
    }
    word = 0;
    for (size_t at = key.length; at % sizeof word != 0; at--)
        word = word << 8 | (unsigned char)key.bytes[at - 1];
    hash ^= scramble(word) ^ (uint32_t)key.length;
    hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
    return hash ^ hash >> 16;
}

static bool murmur_check(struct node *n, struct error *err)
{
    n->out[0]->type = attr_int(n, "positive", 1) == 1 ? DT_U32 : DT_I32;
    return !n->in[0]->quant ||
           fail(err, ERR_UNSUPPORTED, "expected a plain input, got a quantised one");
}

static bool murmur_reference(const struct descriptor *d, struct error *err)
{
    (void)err;
    const struct tensor *x = d->node.in[0];
    const uint32_t seed = (uint32_t)attr_int(&d->node, "seed", 0);
    const size_t size = dtype_size(x->type);
    uint32_t *hashes = d->node.out[0]->data;
    FOR_EACH_POLLED (i, tensor_count(x)) {
        const struct string element = {(const char *)x->data + (size_t)i * size, size};
        hashes[i] = murmur_hash(x->type == DT_STRING ? tensor_get_string(x, i) : element, seed);
    }
    return true;
}

const struct op op_murmur_hash3 = {
    .name = "MurmurHash3",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = TYPES_INDEX | TYPE_BIT(DT_U32) | TYPE_BIT(DT_U64) | TYPE_BIT(DT_F32) |
             TYPE_BIT(DT_F64) | TYPE_BIT(DT_STRING),
    .setting_inputs = INPUT_BIT(0),
    .attrs = ATTRS({"seed", ATTR_INT}, {"positive", ATTR_INT}),
    .check = murmur_check,
    .infer = infer_like_input,
    .reference = murmur_reference,
    .row_axis = rows_broadcast,
};
