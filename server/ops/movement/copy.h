/* Moving elements between tensors. Bytes are copied where both sides store their elements alike;
 * otherwise, as between two quantisations, the real values are. */
#pragma once

#include "ops/elementwise/number.h"
#include "ops/team.h"

/* Copies runs from one tensor to another. */
struct copier {
    const struct tensor *to, *from;
    size_t size; /* of an element; 0 if elements must be converted */
};

struct copier copier_make(const struct tensor *to, const struct tensor *from);

/* `count` elements, which are `to_step` and `from_step` apart. */
void copy_stepped(const struct copier *copier, int64_t to, int64_t to_step, int64_t from,
                  int64_t from_step, int64_t count);

static inline void copy_run(const struct copier *copier, int64_t to, int64_t from, int64_t count)
{
    copy_stepped(copier, to, 1, from, 1, count);
}

/* Runs of one length that start at any elements of a tensor. */
struct scattered {
    int64_t base; /* is added to each offset */
    const int64_t *offsets;
    int64_t count, length;
};

/* Copy between such runs and as many adjacent elements on the other side, in order. */
void copy_gathering(const struct copier *copier, int64_t to, const struct scattered *from);
void copy_scattering(const struct copier *copier, const struct scattered *to, int64_t from);

/* Takes an element from each of `ways` rows in turn. They have `count` elements, and start
 * `from_step` apart; with a step of 0, each element is repeated. */
void copy_interleaving(const struct copier *copier, int64_t to, int64_t from, int64_t from_step,
                       int64_t ways, int64_t count);

/* numbers_read and numbers_write for elements that are `step` apart. */
void read_stepped(const struct tensor *tensor, enum domain domain, int64_t start, int64_t step,
                  int64_t count, union number *values);
void write_stepped(const struct tensor *tensor, enum domain domain, int64_t start, int64_t step,
                   int64_t count, const union number *values);

/* All of `from`. The two may share their data. */
void copy_whole(const struct tensor *to, const struct tensor *from);

/* Some of a tensor's elements: the one at index i is at offset + sum(i[axis] * strides[axis]). */
struct view {
    const struct tensor *tensor;
    int64_t offset;
    int64_t strides[MAX_RANK];
};

/* The whole tensor, under its own shape or under another with as many elements. */
struct view view_of(const struct tensor *tensor);
struct view view_as(const struct tensor *tensor, const struct shape *shape);

/* The view that starts at `start` on one axis and goes on from there in steps of `step`. */
struct view view_along(struct view view, int axis, int64_t start, int64_t step);

/* The view whose axis i is order[i] of this one. */
struct view view_permuted(struct view view, const int64_t *order, int rank);

/* Copies the indices inside `extent`. The elements read and written must be apart. */
void view_copy(struct view to, struct view from, const struct shape *extent);

/* The same, with the team's help if there is much to copy. Not to be called from a tile. */
void view_copy_shared(struct team *team, struct view to, struct view from,
                      const struct shape *extent);

/* Fills with one element of `value`, or if that is NULL with the real number 0 or the empty
 * string. */
void view_fill(struct view to, const struct shape *extent, const struct tensor *value,
               int64_t index);
