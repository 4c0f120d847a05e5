/* What the planner asks of the sequence operators, to replace them where it knows the elements. */
#pragma once

#include "ops/flow/container.h"

/* Reads an input that is a position in a sequence, and may count from the end. `places` is the
 * length, or one more for an insertion. An absent input gives the last place. */
bool position_read(const struct node *n, int input, int64_t length, int64_t places,
                   int64_t *position, struct error *err);

/* How a SplitToSequence divides its input. */
struct sequence_split {
    int axis;
    bool drops_axis;
    int64_t whole, count;
    const struct tensor *sizes; /* of the parts; if NULL, all but the last have `even_size` */
    int64_t even_size;
};

/* Needs the shape of the input, and the values of the sizes. */
bool split_read(const struct node *n, struct sequence_split *split, struct error *err);
int64_t split_size(const struct sequence_split *split, int64_t part);
