/* Sequences and optionals. To a plan a container is a scalar of no bytes, so one plan serves
 * whatever it holds. It is never a constant, and never an input or output of a model.
 *
 * A sequence's `blob` is a list of tensors, and its `data` points past the last one that is its
 * own. Sequences share a list where one is the start of another, so appending copies nothing. An
 * optional has no data if it is empty. Otherwise it is the sequence that it holds, or a sequence of
 * its one tensor. */
#pragma once

#include "base/text.h"
#include "ops/op.h"

#define TYPES_SEQUENCE TYPE_BIT(DT_SEQUENCE)

/* The planner gives this attribute to a layer that is the last reader of the sequence in its input
 * 0. The layer may then take that reference, and edit the list in place if it is the only one. */
#define LAST_READER "last_reader"

static inline bool tensor_is_container(const struct tensor *tensor)
{
    return tensor && dtype_in(tensor->type, TYPES_CONTAINER);
}

bool node_makes_containers(const struct node *n);
bool node_has_containers(const struct node *n);

/* A type in full: that of a tensor's elements, or that of a container and of what it holds. */
bool type_equal(const struct tensor *a, const struct tensor *b);
void type_copy(struct tensor *to, const struct tensor *from);
struct text type_text(const struct tensor *tensor); /* such as "a sequence of FP32" */

/* For `check`: an input must be a tensor that a container can hold. */
bool require_holdable(const struct node *n, int input, struct error *err);

/* For `check`: reads the type of a container's tensors from the attribute "dtype". */
bool held_type_from_attr(struct node *n, struct error *err);

/* A shape rule for an operator whose output is a container, or another scalar. */
bool infer_scalar(struct node *n, struct error *err);

int64_t sequence_length(const struct tensor *sequence);
const struct tensor *sequence_at(const struct tensor *sequence, int64_t index);

/* These are for a workload, and write to its output. The executor releases that output's blob,
 * after a failure too. They may poll. */

/* Makes an empty sequence. */
bool sequence_start(struct tensor *sequence, int64_t capacity, struct heap *heap,
                    struct error *err);

/* Makes output 0 hold what input 0 does. */
void container_pass_on(const struct node *n);

/* Inserts a copy of `value` before `index`, and returns it. With no data in `value`, the caller
 * must fill it. Other sequences that share the list do not change. */
const struct tensor *sequence_insert(struct tensor *sequence, int64_t index,
                                     const struct tensor *value, struct heap *heap,
                                     struct error *err);
bool sequence_erase(struct tensor *sequence, int64_t index, struct heap *heap, struct error *err);

/* Moves the strings of a tensor, if it has any, to the heap. Call it on what has been copied out
 * of a container or a loop's body, which may be freed before the segment ends. */
bool keep_strings(const struct tensor *tensor, struct heap *heap, struct error *err);

/* Copies an element of a container to an output. */
bool copy_element(const struct tensor *to, const struct tensor *element, struct heap *heap,
                  struct error *err);
