/* What the lowerings of ONNX Runtime's own operators share. They come before any shape is known, so
 * sizes are layers too, which fold when a plan is made. */
#pragma once

#include "import/onnx/quantised.h"

/* These refuse, by name, an input that is present, an output that is wanted, and an attribute that
 * has another value than the one that inferd implements. */
void refuse_input(struct emitter *e, const struct layer_draft *draft, int index, const char *name);
void refuse_output(struct emitter *e, const struct layer_draft *draft, int index, const char *name);
void refuse_unless_int(struct emitter *e, struct layer_draft *draft, const char *name,
                       int64_t implemented);

/* A required attribute such as num_heads. It gives 1 after noting a problem. */
int64_t take_count(struct emitter *e, struct layer_draft *draft, const char *name);

/* The rank of a constant, or the one that the model declares; otherwise -1. */
int known_rank(const struct slot *slot);

/* One of a tensor's dimensions, as a list of one. */
struct slot *emit_size(struct emitter *e, struct slot *x, int64_t axis);

/* 0, 1, ... up to such a size. */
struct slot *emit_count_up(struct emitter *e, struct slot *size);

struct slot *emit_concat(struct emitter *e, struct operands parts, int64_t axis);
struct slot *emit_transposed(struct emitter *e, struct slot *x, const int64_t *order, size_t rank);

/* Cuts the last axis into `count` parts, which are equal if `sizes` is NULL. */
void emit_split(struct emitter *e, struct slot *x, struct slot *sizes, struct slot **parts,
                int count);

/* x itself if the addend is NULL. */
struct slot *emit_plus(struct emitter *e, struct slot *x, struct slot *addend);

/* A helper layer of an operator that models cannot name. */
struct slot *emit_internal(struct emitter *e, const struct op *op, struct operands operands,
                           struct layer_settings settings);

#define ORDER(...) LIST_OF(const int64_t, __VA_ARGS__)
