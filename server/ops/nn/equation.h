/* Einsum's equation. A label is a letter, or one of the axes that an ellipsis stands for. */
#pragma once

#include "ops/op.h"

enum { LETTER_LABELS = 52, LABELS = LETTER_LABELS + MAX_RANK, MAX_OPERANDS = 32 };

struct term {
    int rank;
    int labels[MAX_RANK];
};

/* Sets of labels. */
#define LABEL_BIT(label) (UINT64_C(1) << (label))

static inline uint64_t labels_of(const struct term *term)
{
    uint64_t labels = 0;
    for (int axis = 0; axis < term->rank; axis++)
        labels |= LABEL_BIT(term->labels[axis]);
    return labels;
}

struct equation {
    struct term operands[MAX_OPERANDS], output;
    int64_t sizes[LABELS]; /* 1 for a label that is not used */
};

/* Checks what can be checked without shapes. */
bool equation_check(const struct node *n, struct error *err);

/* Gives each axis of the operands and the output its label, and each label its size. */
bool equation_resolve(const struct node *n, struct equation *equation, struct error *err);
