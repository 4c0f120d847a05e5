#include "ops/tensor/formats.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "base/checkpoint.h"
#include "ops/vectorised.h"

enum { POWER_BIAS = 127, POWER_NAN = 0xFF, CODES_AT_ONCE = 512 };

ALWAYS_INLINE void unpack_bits(const uint8_t *restrict bytes, uint64_t first, uint64_t step,
                               int64_t count, uint8_t *restrict codes, unsigned bits)
{
    const unsigned mask = (1U << bits) - 1;
    const int64_t in_byte = 8 / bits;
    int64_t i = 0;
    if (step == 1 && 8 % bits == 0 && first % in_byte == 0) {
        const uint8_t *whole = bytes + first / in_byte;
        for (int64_t byte = 0; byte < count / in_byte; byte++)
            for (int64_t part = 0; part < in_byte; part++)
                codes[byte * in_byte + part] = (uint8_t)(whole[byte] >> part * bits & mask);
        i = count - count % in_byte;
    }
    for (; i < count; i++) {
        const uint64_t bit = (first + i * step) * bits;
        unsigned word = bytes[bit / 8];
        if (8 % bits != 0 && bit % 8 + bits > 8)
            word |= (unsigned)bytes[bit / 8 + 1] << 8;
        codes[i] = (uint8_t)(word >> bit % 8 & mask);
    }
}

/* ONNX's packing: one stream of bits, which fills each byte from its low end. */
static void low_first(const struct block_format *format, const uint8_t *blocks, int64_t first,
                      int64_t step, int64_t count, uint8_t *codes)
{
    if (format->bits == 2)
        unpack_bits(blocks, first, step, count, codes, 2);
    else if (format->bits == 4)
        unpack_bits(blocks, first, step, count, codes, 4);
    else if (format->bits == 6)
        unpack_bits(blocks, first, step, count, codes, 6);
    else
        unpack_bits(blocks, first, step, count, codes, 8);
}

static void high_nibble_first(const struct block_format *format, const uint8_t *blocks,
                              int64_t first, int64_t step, int64_t count, uint8_t *codes)
{
    (void)format;
    for (int64_t i = 0, at = first; i < count; i++, at += step)
        codes[i] = at % 2 ? blocks[at / 2] & 0xF : blocks[at / 2] >> 4;
}

/* The levels of bitsandbytes: its own 4-bit float, and quantiles of the normal distribution. */
static const float bnb_fp4[] = {
    0,     1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
    -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F,
};
static const float bnb_nf4[] = {
    -1.0F,         -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.184773430F,
    -0.091050036F, 0.0F,          0.079580300F,  0.160930201F,  0.246112302F,  0.337915242F,
    0.440709829F,  0.562617004F,  0.722956836F,  1.0F,
};

static inline double power_of_two(int exponent)
{
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The exponent of a number that is not negative; -1023 for 0, and 1024 if it is not finite. */
static inline int exponent_of(double size)
{
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    return (int)(bits >> 52) - 1023;
}

static inline int sign_bit(const struct block_format *format)
{
    return 1 << (format->bits - 1);
}

static inline int largest_finite_code(const struct block_format *format)
{
    if (format->specials == SPECIALS_IEEE)
        return sign_bit(format) - (1 << format->mantissa_bits) - 1;
    return sign_bit(format) - (format->specials == SPECIALS_LAST ? 2 : 1);
}

static float float_value(const struct block_format *format, uint8_t code)
{
    const int size = code & (sign_bit(format) - 1);
    const int beyond = size - largest_finite_code(format);
    const float sign = code & sign_bit(format) ? -1 : 1;
    if (format->specials == SPECIALS_MINUS_ZERO && code == sign_bit(format))
        return NAN;
    if (beyond > 0)
        return copysignf(format->specials == SPECIALS_IEEE && beyond == 1 ? INFINITY : NAN, sign);
    const int exponent = MAX(size >> format->mantissa_bits, 1);
    const int steps = size - ((exponent - 1) << format->mantissa_bits);
    return sign * (float)(steps * power_of_two(exponent - format->bias - format->mantissa_bits));
}

float format_value(const struct block_format *format, uint8_t code)
{
    switch (format->kind) {
    case CODE_UNSIGNED:
        return code;
    case CODE_SIGNED:
        return (float)((code ^ sign_bit(format)) - sign_bit(format));
    case CODE_FLOAT:
        return float_value(format, code);
    case CODE_POWER:
        return code == POWER_NAN ? NAN : (float)power_of_two(code - POWER_BIAS);
    default:
        return format->levels[code];
    }
}

void format_values(const struct block_format *format, float values[MOST_CODES])
{
    for (int code = 0; code < 1 << format->bits; code++)
        values[code] = format_value(format, (uint8_t)code);
}

static inline int nan_code(const struct block_format *format, int sign)
{
    if (format->specials == SPECIALS_NONE)
        return 0;
    if (format->specials == SPECIALS_MINUS_ZERO)
        return sign_bit(format);
    return sign | (sign_bit(format) - (format->specials == SPECIALS_IEEE ? 2 : 1));
}

static int float_code(const struct block_format *format, double value, bool saturate)
{
    const double rounder = 0x1.8p52; /* doubles of this size are integers */
    const int sign = signbit(value) ? sign_bit(format) : 0;
    if (isnan(value))
        return nan_code(format, sign);
    const double size = MIN(fabs(value), 0x1p30);
    const int exponent = MAX(exponent_of(size), 1 - format->bias);
    const double steps = size * power_of_two(format->mantissa_bits - exponent) + rounder - rounder;
    /* A mantissa that rounds up to 2 carries into the exponent. */
    const int code = ((exponent + format->bias - 1) << format->mantissa_bits) + (int)steps;
    const int largest = largest_finite_code(format);
    if (code <= largest)
        return code == 0 && format->specials == SPECIALS_MINUS_ZERO ? 0 : sign | code;
    if (saturate || format->specials == SPECIALS_NONE)
        return sign | largest;
    return format->specials == SPECIALS_IEEE ? sign | (largest + 1) : nan_code(format, sign);
}

static uint8_t to_float(const struct block_format *format, double value, struct narrowing narrowing)
{
    return (uint8_t)float_code(format, value, !narrowing.overflows);
}

static uint8_t to_power(const struct block_format *format, double value, struct narrowing narrowing)
{
    (void)format;
    const double size = fabs(value);
    if (isnan(size))
        return POWER_NAN;
    if (size < power_of_two(-POWER_BIAS))
        return narrowing.overflows ? POWER_NAN : 0;
    if (size > power_of_two(POWER_BIAS))
        return narrowing.overflows ? POWER_NAN : POWER_NAN - 1;
    const double below = power_of_two(exponent_of(size));
    const bool goes_up = narrowing.mode == ROUND_NEAREST
                             ? size >= 1.5 * below
                             : narrowing.mode == ROUND_UP && size > below;
    return (uint8_t)(exponent_of(size) + POWER_BIAS + goes_up);
}

static uint8_t to_integer(const struct block_format *format, double value,
                          struct narrowing narrowing)
{
    (void)narrowing;
    const double low = format->kind == CODE_SIGNED ? -sign_bit(format) : 0;
    const double high = low + (1 << format->bits) - 1;
    return isnan(value) ? 0 : (uint8_t)(int)fmin(fmax(value, low), high);
}

static const struct block_format formats[] = {
    [DT_U8] = {1, 1, low_first, to_integer, 8, CODE_UNSIGNED},
    [DT_I8] = {1, 1, low_first, to_integer, 8, CODE_SIGNED},
    [DT_U4] = {2, 1, low_first, to_integer, 4, CODE_UNSIGNED},
    [DT_I4] = {2, 1, low_first, to_integer, 4, CODE_SIGNED},
    [DT_U2] = {4, 1, low_first, to_integer, 2, CODE_UNSIGNED},
    [DT_I2] = {4, 1, low_first, to_integer, 2, CODE_SIGNED},
    [DT_F8_E4M3] = {1, 1, low_first, to_float, 8, CODE_FLOAT, 3, 7, SPECIALS_LAST},
    [DT_F8_E4M3_UZ] = {1, 1, low_first, to_float, 8, CODE_FLOAT, 3, 8, SPECIALS_MINUS_ZERO},
    [DT_F8_E5M2] = {1, 1, low_first, to_float, 8, CODE_FLOAT, 2, 15, SPECIALS_IEEE},
    [DT_F8_E5M2_UZ] = {1, 1, low_first, to_float, 8, CODE_FLOAT, 2, 16, SPECIALS_MINUS_ZERO},
    [DT_F6_E2M3] = {4, 3, low_first, to_float, 6, CODE_FLOAT, 3, 1},
    [DT_F6_E3M2] = {4, 3, low_first, to_float, 6, CODE_FLOAT, 2, 3},
    [DT_F4_E2M1] = {2, 1, low_first, to_float, 4, CODE_FLOAT, 1, 1},
    [DT_F8_E8M0] = {1, 1, low_first, to_power, 8, CODE_POWER},
    [FORMAT_BNB_FP4] = {2, 1, high_nibble_first, NULL, 4, CODE_LEVEL, .levels = bnb_fp4},
    [FORMAT_BNB_NF4] = {2, 1, high_nibble_first, NULL, 4, CODE_LEVEL, .levels = bnb_nf4},
};

const struct block_format *block_format_of(int64_t number)
{
    const bool is_listed = number >= 0 && number < (int64_t)COUNT_OF(formats);
    return is_listed && formats[number].unpack ? &formats[number] : NULL;
}

void compact_read(const struct tensor *tensor, int64_t start, int64_t count, double *values)
{
    const struct block_format *format = &formats[tensor->type];
    uint8_t codes[CODES_AT_ONCE];
    for (int64_t done = 0; done < count; done += CODES_AT_ONCE) {
        const int64_t some = MIN(count - done, CODES_AT_ONCE);
        format->unpack(format, tensor->data, start + done, 1, some, codes);
        for (int64_t i = 0; i < some; i++)
            values[done + i] = format_value(format, codes[i]);
        checkpoint_poll(some);
    }
}

void compact_write(const struct tensor *tensor, int64_t start, int64_t count, const double *values,
                   struct narrowing narrowing)
{
    const struct block_format *format = &formats[tensor->type];
    uint8_t codes[CODES_AT_ONCE];
    for (int64_t done = 0; done < count; done += CODES_AT_ONCE) {
        const int64_t some = MIN(count - done, CODES_AT_ONCE);
        for (int64_t i = 0; i < some; i++)
            codes[i] = format->encode(format, values[done + i], narrowing);
        compact_write_codes(tensor, start + done, some, codes);
    }
}

void compact_write_codes(const struct tensor *tensor, int64_t start, int64_t count,
                         const uint8_t *codes)
{
    const unsigned bits = (unsigned)formats[tensor->type].bits;
    uint8_t *bytes = (uint8_t *)tensor->data + start * bits / 8;
    /* Bits that are not yet stored: at first, those that come before `start` in its byte. */
    unsigned held = (unsigned)(start * bits % 8);
    unsigned word = held ? *bytes & ((1U << held) - 1) : 0;
    for (int64_t i = 0; i < count; i++) {
        word |= (codes[i] & ((1U << bits) - 1)) << held;
        held += bits;
        if (held >= 8) {
            *bytes++ = (uint8_t)word;
            word >>= 8;
            held -= 8;
        }
    }
    const bool is_last = start + count == tensor_count(tensor);
    if (held)
        *bytes = (uint8_t)(word | (is_last ? 0 : *bytes >> held << held));
    checkpoint_poll(count);
}
