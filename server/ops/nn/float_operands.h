/* Helpers for reference workloads that decode their inputs once, into scratch, and work on doubles.
 * Counts are at most MAX_ELEMENTS, so a few of them add up without overflow. */
#pragma once

#include "ops/elementwise/number.h"
#include "ops/op.h"
#include "ops/polled.h"
#include "ops/require.h"
#include "ops/tensor/codec.h"

/* Checks that the inputs in [from, to) are absent, float or quantised. */
bool require_floats(const struct node *n, int from, int to, struct error *err);

/* A `check` for operators whose inputs are all real numbers. */
bool check_floats(struct node *n, struct error *err);

/* A `check` for operators whose inputs are all real numbers, or all of one integer type. */
bool check_floats_or_integers(struct node *n, struct error *err);

/* The flat index in `from` that broadcasting sends to a flat index in `to`. */
int64_t broadcast_source(const struct shape *from, const struct shape *to, int64_t index);

/* Bytes for `count` doubles; SIZE_MAX on overflow. */
size_t operands_size(int64_t count);

/* The elements of an input, or 0 if it is absent. */
int64_t input_count(const struct node *n, int input);

/* `scratch` for input 0 as doubles, and for all inputs. */
size_t scratch_for_first(const struct node *n);
size_t scratch_for_inputs(const struct node *n);

/* These take room from `*scratch` and move it on. An absent tensor gives NULL. */
double *operands_take(double **scratch, int64_t count);
double *operands_decode(double **scratch, const struct tensor *tensor);

/* Decodes a stack of [rows, columns] matrices into [columns, rows] ones. With `centred`, the
 * values of a quantised tensor are stored - zero point, with no scale. */
double *operands_decode_swapped(double **scratch, const struct tensor *tensor, int64_t rows,
                                int64_t columns, bool centred);

/* The same, which also takes integers as they are, widened to 64 bits. */
enum decoding { DECODE_REALS, DECODE_CENTRED, DECODE_INTEGERS };
union number *operands_decode_as(double **scratch, const struct tensor *tensor, int64_t rows,
                                 int64_t columns, enum decoding decoding);

/* An operand that is read element by element: in place if it is FP32, and otherwise decoded. */
struct float_operand {
    const void *data;
    bool is_fp32;
};

struct float_operand operands_borrow(double **scratch, const struct tensor *tensor);
size_t scratch_to_borrow_first(const struct node *n);

static inline double operand_get(struct float_operand operand, int64_t index)
{
    return operand.is_fp32 ? ((const float *)operand.data)[index]
                           : ((const double *)operand.data)[index];
}

void operands_encode(const struct tensor *tensor, const double *values);

/* Adds to sums[i] the dot product of `vector` with rows + i * row_step, in the order of depth. */
void add_dots(const double *vector, const double *rows, int64_t row_step, int64_t row_count,
              int64_t depth, double *sums);

/* Runs independent items of about `cost` operations each, grouped into tiles worth sharing. */
typedef void item_fn(const void *context, int64_t item, void *scratch);
void spread_items(struct team *team, int64_t items, double cost, item_fn *run, const void *context);
