#include "ops/tuned/reduce/folds.h"

#include "ops/elementwise/combine.h"
#include "ops/polled.h"
#include "ops/vectorised.h"

enum { PARTIAL_BYTES = 128 }; /* enough results side by side that no step waits for the last */

/* NOLINTBEGIN(*-macro-parentheses, *-narrowing-conversions, misc-redundant-expression) */
#define FOLD_ROWS(name, type, formula)                                                             \
    ALWAYS_INLINE void name##_into(type *restrict partials, const type *restrict more,             \
                                   size_t count)                                                   \
    {                                                                                              \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) partials[i] =                   \
            formula(more[i], partials[i]);                                                         \
    }                                                                                              \
    VECTORISED static void name(const void *input, void *output, size_t rows, size_t length)       \
    {                                                                                              \
        enum { WIDTH = PARTIAL_BYTES / sizeof(type) };                                             \
        const type *row = input;                                                                   \
        for (size_t r = 0; r < rows; r++, row += length) {                                         \
            type partials[WIDTH];                                                                  \
            const type *rest = row;                                                                \
            size_t left = length;                                                                  \
            if (length >= WIDTH) {                                                                 \
                memcpy(partials, row, sizeof partials);                                            \
                for (size_t at = WIDTH; at + WIDTH <= length;                                      \
                     checkpoint_poll((int64_t)MIN(length, POLLED_BYTES)))                          \
                    for (const size_t end = MIN(length, at + POLLED_BYTES); at + WIDTH <= end;     \
                         at += WIDTH)                                                              \
                        name##_into(partials, row + at, WIDTH);                                    \
                name##_into(partials, row + length - length % WIDTH, length % WIDTH);              \
                name##_into(partials, partials + WIDTH / 2, WIDTH / 2);                            \
                name##_into(partials, partials + WIDTH / 4, WIDTH / 4);                            \
                name##_into(partials, partials + WIDTH / 8, WIDTH / 8);                            \
                rest = partials;                                                                   \
                left = WIDTH / 8;                                                                  \
            }                                                                                      \
            type result = rest[0];                                                                 \
            for (size_t i = 1; i < left; i++)                                                      \
                result = formula(result, rest[i]);                                                 \
            ((type *)output)[r] = result;                                                          \
        }                                                                                          \
    }

#define SUM(a, b) ((a) + (b))
#define FOLD_EXTREMES(s, type)                                                                     \
    FOLD_ROWS(max_##s, type, MAX_OR_NAN) FOLD_ROWS(min_##s, type, MIN_OR_NAN)

FOLD_EXTREMES(u8, uint8_t)
FOLD_EXTREMES(i8, int8_t)
FOLD_EXTREMES(i32, int32_t)
FOLD_EXTREMES(i64, int64_t)
FOLD_EXTREMES(f32, float)
FOLD_EXTREMES(f64, double)
FOLD_ROWS(sum_u32, uint32_t, SUM)
FOLD_ROWS(sum_u64, uint64_t, SUM)
FOLD_ROWS(sum_f32, float, SUM)
FOLD_ROWS(sum_f64, double, SUM)
/* NOLINTEND(*-macro-parentheses, *-narrowing-conversions, misc-redundant-expression) */

bool fold_find(enum typed_function function, enum dtype type, struct fold *fold)
{
    static void (*const rows[DT_BF16 + 1][3])(const void *, void *, size_t, size_t) = {
        [DT_BOOL] = {max_u8, min_u8},
        [DT_U8] = {max_u8, min_u8},
        [DT_I8] = {max_i8, min_i8},
        [DT_I32] = {max_i32, min_i32, sum_u32},
        [DT_I64] = {max_i64, min_i64, sum_u64},
        [DT_F32] = {max_f32, min_f32, sum_f32},
        [DT_F64] = {max_f64, min_f64, sum_f64},
    };
    const int kind = function == TYPED_MAXIMUM ? 0 : function == TYPED_MINIMUM ? 1 : 2;
    *fold = (struct fold){dtype_size(type), typed_loop_of(function, type), rows[type][kind]};
    return fold->rows != NULL;
}

static void fold_into(const struct fold *fold, char *totals, const char *more, size_t count)
{
    fold->combine((const void *[TYPED_OPERANDS]){totals, more}, totals, count);
    checkpoint_poll((int64_t)count);
}

void fold_columns(const struct fold *fold, const char *input, char *output, size_t size,
                  size_t columns, size_t step)
{
    enum { STRIP_BYTES = 8 << 10, JOINED_BYTES = 1024, SHORT_BYTES = 128 };
    const size_t row_bytes = columns * fold->element_size;
    if (step == columns && row_bytes <= SHORT_BYTES &&
        size * row_bytes >= (size_t)2 * JOINED_BYTES) {
        /* Short rows are joined into longer ones, whose parts are folded at the end. */
        _Alignas(CACHE_LINE) char joined[JOINED_BYTES];
        const size_t group = JOINED_BYTES / row_bytes;
        memcpy(joined, input, group * row_bytes);
        for (size_t row = group; row < size; row += group)
            fold_into(fold, joined, input + row * row_bytes, MIN(group, size - row) * columns);
        fold_columns(fold, joined, output, group, columns, columns);
        return;
    }
    for (size_t at = 0; at < row_bytes; at += STRIP_BYTES) {
        const size_t bytes = MIN(STRIP_BYTES, row_bytes - at);
        memcpy(output + at, input + at, bytes);
        for (size_t row = 1; row < size; row++)
            fold_into(fold, output + at, input + row * step * fold->element_size + at,
                      bytes / fold->element_size);
    }
}
