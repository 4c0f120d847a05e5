/* The formats in which numbers are stored as codes of at most a byte: the compact types, bytes,
 * and those that only weights have. */
#pragma once

#include "ops/tensor/tensor.h"

#define TYPES_COMPACT_SIGNED (TYPE_BIT(DT_I4) | TYPE_BIT(DT_I2))
#define TYPES_COMPACT_INTEGER (TYPES_COMPACT_SIGNED | TYPE_BIT(DT_U4) | TYPE_BIT(DT_U2))
#define TYPES_COMPACT_FLOAT (TYPES_COMPACT & ~TYPES_COMPACT_INTEGER)

/* Elements of these types share bytes. Their dtype_size is 1, and says only how they align. */
#define TYPES_SUB_BYTE                                                                             \
    (TYPES_COMPACT_INTEGER | TYPE_BIT(DT_F4_E2M1) | TYPE_BIT(DT_F6_E2M3) | TYPE_BIT(DT_F6_E3M2))

/* A format that is a tensor's type has that type's number. These are the others. */
enum { FORMAT_BNB_FP4 = 32, FORMAT_BNB_NF4 };

/* What a code stands for. */
enum code_kind {
    CODE_UNSIGNED,
    CODE_SIGNED,
    CODE_FLOAT, /* a sign, an exponent and a mantissa */
    CODE_POWER, /* of two; the last code is NaN */
    CODE_LEVEL, /* an entry of a table */
};

/* Which codes of a float are not finite. */
enum special_codes {
    SPECIALS_NONE,
    SPECIALS_LAST,       /* the largest magnitude is NaN */
    SPECIALS_MINUS_ZERO, /* is NaN */
    SPECIALS_IEEE,       /* the largest exponent has the infinities and NaNs */
};

/* The order is that of Cast's choices. */
enum round_mode { ROUND_UP, ROUND_DOWN, ROUND_NEAREST };

/* How a number that a format lacks is stored. Zeroed, it is what Cast does by default. */
struct narrowing {
    bool overflows;       /* to an infinity or NaN, if the format has one; otherwise it saturates */
    enum round_mode mode; /* of CODE_POWER; floats round to nearest even */
};

struct block_format {
    int elements, bytes; /* of a block; an array's last block may be cut short */
    /* The decoder: the codes of `count` elements that are `step` apart. It does not poll. */
    void (*unpack)(const struct block_format *format, const uint8_t *blocks, int64_t first,
                   int64_t step, int64_t count, uint8_t *codes);
    /* The encoder, or NULL if nothing is written in this format. Integers truncate and saturate. A
     * format without NaN stores it as 0. */
    uint8_t (*encode)(const struct block_format *format, double value, struct narrowing narrowing);
    int bits; /* of a code */
    enum code_kind kind;
    int mantissa_bits, bias; /* of a float */
    enum special_codes specials;
    const float *levels; /* of CODE_LEVEL */
};

enum { MOST_CODES = 256 };

/* NULL if the number is not that of a format. */
const struct block_format *block_format_of(int64_t number);

static inline size_t format_bytes(const struct block_format *format, int64_t count)
{
    return (size_t)((count * format->bytes + format->elements - 1) / format->elements);
}

static inline bool format_is_integer(const struct block_format *format)
{
    return format->kind == CODE_UNSIGNED || format->kind == CODE_SIGNED;
}

/* The number that a code stands for, and those of all the format's codes. */
float format_value(const struct block_format *format, uint8_t code);
void format_values(const struct block_format *format, float values[MOST_CODES]);

/* Reading and writing tensors of the compact types; these poll. Threads may share the writing of a
 * tensor only at multiples of a block. The bits after its last element become zeros. */
void compact_read(const struct tensor *tensor, int64_t start, int64_t count, double *values);
void compact_write(const struct tensor *tensor, int64_t start, int64_t count, const double *values,
                   struct narrowing narrowing);

/* Stores the low bits of each code. */
void compact_write_codes(const struct tensor *tensor, int64_t start, int64_t count,
                         const uint8_t *codes);
