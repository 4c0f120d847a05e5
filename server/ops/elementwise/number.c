#include "ops/elementwise/number.h"

#include "ops/polled.h"
#include "ops/tensor/formats.h"
#include "ops/vectorised.h"

#define SIGN_BIT (UINT64_C(1) << 63)

enum domain domain_of(const struct tensor *tensor)
{
    if (tensor_is_real(tensor) || dtype_in(tensor->type, TYPES_COMPACT_FLOAT))
        return DOMAIN_REAL;
    return dtype_in(tensor->type, TYPES_SIGNED | TYPES_COMPACT_SIGNED) ? DOMAIN_SIGNED
                                                                       : DOMAIN_UNSIGNED;
}

void numbers_read(const struct tensor *tensor, enum domain domain, int64_t start, int64_t count,
                  union number *values)
{
    if (domain == DOMAIN_REAL)
        tensor_read(tensor, start, count, (double *)values);
    else
        tensor_read_ints(tensor, start, count, (int64_t *)values);
}

void numbers_write(const struct tensor *tensor, enum domain domain, int64_t start, int64_t count,
                   const union number *values)
{
    if (domain == DOMAIN_REAL)
        tensor_write(tensor, start, count, (const double *)values);
    else
        tensor_write_ints(tensor, start, count, (const int64_t *)values);
}

VECTORISED void numbers_fill(union number *values, int64_t count, union number value)
{
    FOR_EACH_POLLED (i, count)
        values[i].bits = value.bits;
}

union number number_get(const struct tensor *tensor, enum domain domain, int64_t index)
{
    if (domain == DOMAIN_REAL)
        return (union number){.real = tensor_get(tensor, index)};
    return (union number){.whole = tensor_get_int(tensor, index)};
}

ALWAYS_INLINE uint64_t key_of_real(const void *real)
{
    double value;
    uint64_t bits;
    memcpy(&value, real, sizeof value);
    memcpy(&bits, real, sizeof bits);
    const uint64_t key = value < 0 ? ~bits : bits | SIGN_BIT;
    return isnan(value) ? ORDER_KEY_NAN : key;
}

void order_keys(const struct tensor *tensor, int64_t start, int64_t count, union number *keys)
{
    numbers_read(tensor, domain_of(tensor), start, count, keys);
    numbers_to_keys(domain_of(tensor), count, keys);
}

VECTORISED void numbers_to_keys(enum domain domain, int64_t count, union number *keys)
{
    uint64_t *bits = (uint64_t *)keys;
    if (domain == DOMAIN_REAL)
        FOR_EACH_POLLED (i, count)
            bits[i] = key_of_real(bits + i);
    if (domain == DOMAIN_SIGNED)
        FOR_EACH_POLLED (i, count)
            bits[i] ^= SIGN_BIT;
}

void whole_mean_add(struct whole_mean *mean, enum domain domain, union number term, int64_t total)
{
    if (domain == DOMAIN_SIGNED) {
        mean->floor.bits += (uint64_t)(term.whole / total);
        mean->remainder += term.whole % total;
    } else {
        mean->floor.bits += term.bits / (uint64_t)total;
        mean->remainder += (int64_t)(term.bits % (uint64_t)total);
    }
    int64_t carry = (mean->remainder >= total) - (mean->remainder < 0);
    mean->floor.bits += (uint64_t)carry;
    mean->remainder -= carry * total;
}
