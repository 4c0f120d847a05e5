/* Adds sliding blocks, given as columns, back into an image. */
#include <inttypes.h>

#include "base/checked.h"
#include "ops/elementwise/broadcast.h"
#include "ops/elementwise/number.h"
#include "ops/movement/operands.h"
#include "ops/vectorised.h"

enum { COLUMNS, IMAGE, BLOCK };

struct sliding {
    struct shape image, block;
    struct shape positions; /* how many blocks fit along each axis */
    int64_t before[MAX_RANK], strides[MAX_RANK], dilations[MAX_RANK];
};

static bool require_list(const struct node *n, const char *name, int count, int64_t least,
                         struct error *err)
{
    struct int_list list;
    if (!list_from_attr(n, name, &list, err) ||
        (attr_find(n, name) && !list_require_count(&list, name, count, err)))
        return false;
    for (int i = 0; i < list.count; i++)
        if (!require_within(list.at[i], name, least, MAX_ELEMENTS, err))
            return false;
    return true;
}

static bool slide_along(const struct node *n, struct sliding *s, int axis, struct error *err)
{
    size_t at = (size_t)axis;
    s->before[axis] = attr_int_at(n, "pads", at, 0);
    s->strides[axis] = attr_int_at(n, "strides", at, 1);
    s->dilations[axis] = attr_int_at(n, "dilations", at, 1);
    int64_t padded = s->before[axis] + s->image.dims[axis] +
                     attr_int_at(n, "pads", at + (size_t)s->image.rank, 0);
    int64_t reach;
    if (!checked_mul(s->block.dims[axis] - 1, s->dilations[axis], &reach) || reach < 0 ||
        reach >= padded)
        return fail(err, ERR_INVALID, "expected blocks that fit the padded image %s, got %s",
                    shape_text(&s->image).chars, shape_text(&s->block).chars);
    s->positions.dims[axis] = (padded - reach - 1) / s->strides[axis] + 1;
    return true;
}

static bool sliding_resolve(const struct node *n, struct sliding *s, struct error *err)
{
    *s = (struct sliding){0};
    if (!shape_read(n, IMAGE, "image_shape", &s->image, err) ||
        !shape_read(n, BLOCK, "block_shape", &s->block, err))
        return false;
    int rank = s->image.rank;
    if (!require_shape(n, BLOCK, "block_shape", (struct shape){1, {rank}}, err) ||
        !require_list(n, "pads", 2 * rank, 0, err) || !require_list(n, "strides", rank, 1, err) ||
        !require_list(n, "dilations", rank, 1, err))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (!slide_along(n, s, axis, err))
            return false;
    return shape_make(&s->positions, s->positions.dims, (size_t)rank, err);
}

static bool col2im_infer(struct node *n, struct error *err)
{
    struct sliding s;
    if (!require_rank(n, COLUMNS, "an input", 3, 3, err) || !sliding_resolve(n, &s, err))
        return false;
    const struct shape *in = &n->in[COLUMNS]->shape;
    int64_t taps = shape_count(&s.block);
    if (in->dims[1] % taps != 0 || in->dims[2] != shape_count(&s.positions))
        return fail(err, ERR_INVALID,
                    "expected an input of shape [N,C*%" PRId64 ",%" PRId64 "], got %s", taps,
                    shape_count(&s.positions), shape_text(in).chars);
    n->out[0]->shape = (struct shape){2, {in->dims[0], in->dims[1] / taps}};
    return shape_append(&n->out[0]->shape, &s.image, 0, s.image.rank, err);
}

/* The sums of one image, and one tap's value at each position. */
static size_t col2im_scratch(const struct node *n)
{
    const struct shape *out = &n->out[0]->shape;
    return scratch_for(shape_span(out, 2, out->rank) + n->in[COLUMNS]->shape.dims[2],
                       sizeof(union number));
}

/* The positions at which one tap of the block is not in the padding. */
struct tap_region {
    struct shape extent;
    int64_t first_pixel, first_position;
    int64_t pixel_strides[MAX_RANK], position_strides[MAX_RANK];
};

static struct tap_region region_of(const struct sliding *s, int64_t tap)
{
    struct tap_region region = {.extent = s->positions};
    for (int64_t axis = s->image.rank - 1, pixels = 1, positions = 1; axis >= 0; axis--) {
        const int64_t stride = s->strides[axis];
        const int64_t origin = tap % s->block.dims[axis] * s->dilations[axis] - s->before[axis];
        const int64_t first = (int64_t)divide_up(MAX(-origin, 0), stride);
        const int64_t end = (int64_t)divide_up(MAX(s->image.dims[axis] - origin, 0), stride);
        const int64_t count = MIN(end, s->positions.dims[axis]) - first;
        if (count <= 0)
            return (struct tap_region){.extent = {1, {0}}};
        region.extent.dims[axis] = count;
        region.first_pixel += (origin + first * stride) * pixels;
        region.first_position += first * positions;
        region.pixel_strides[axis] = count > 1 ? stride * pixels : 0;
        region.position_strides[axis] = positions;
        pixels *= s->image.dims[axis];
        positions *= s->positions.dims[axis];
        tap /= s->block.dims[axis];
    }
    return region;
}

/* One tap's value at each position: FP32 as it is stored, or else decoded. */
struct tap_values {
    const float *floats;
    const union number *numbers;
    bool real;
};

ALWAYS_INLINE void add_row(union number *restrict sums, int64_t sum_step, struct tap_values values,
                           int64_t first, int64_t value_step, int64_t count)
{
    FOR_EACH_POLLED (i, count)
        if (values.floats)
            ((double *)sums)[i * sum_step] += values.floats[first + i * value_step];
        else if (values.real)
            sums[i * sum_step].real += values.numbers[first + i * value_step].real;
        else
            sums[i * sum_step].bits += values.numbers[first + i * value_step].bits;
}

VECTORISED_WIDELY static void add_tap(const struct tap_region *region, struct tap_values values,
                                      union number *sums)
{
    enum { PIXEL, POSITION };
    const struct broadcast walk = broadcast_strided(
        &region->extent, (const int64_t *[]){region->pixel_strides, region->position_strides}, 2);
    const int64_t *steps = walk.strides[0];
    const int64_t rows = walk.rank > 1 ? walk.dims[1] : 1;
    const int64_t count = shape_count(&region->extent);
    for (int64_t done = 0; done < count; done += rows * walk.dims[0]) {
        const struct broadcast_cursor at = broadcast_seek(&walk, done);
        for (int64_t row = 0; row < rows; row++) {
            union number *to =
                sums + region->first_pixel + at.offsets[PIXEL] + row * walk.strides[1][PIXEL];
            const int64_t from =
                region->first_position + at.offsets[POSITION] + row * walk.strides[1][POSITION];
            if (values.floats && steps[PIXEL] == 1 && steps[POSITION] == 1)
                add_row(to, 1, values, from, 1, walk.dims[0]);
            else
                add_row(to, steps[PIXEL], values, from, steps[POSITION], walk.dims[0]);
        }
    }
}

static bool col2im_reference(const struct descriptor *d, struct error *err)
{
    const struct node *n = &d->node;
    struct sliding s;
    if (!sliding_resolve(n, &s, err))
        return false;
    const enum domain domain = domain_of(n->in[COLUMNS]);
    const int64_t pixels = shape_count(&s.image);
    const int64_t positions = shape_count(&s.positions);
    const int64_t taps = shape_count(&s.block);
    union number *sums = d->scratch;
    union number *decoded = sums + pixels;
    for (int64_t plane = 0; plane < shape_span(&n->out[0]->shape, 0, 2); plane++) {
        numbers_fill(sums, pixels, (union number){0});
        for (int64_t tap = 0; tap < taps; tap++) {
            const struct tap_region region = region_of(&s, tap);
            const int64_t first = (plane * taps + tap) * positions;
            struct tap_values values = {.numbers = decoded, .real = domain == DOMAIN_REAL};
            if (n->in[COLUMNS]->type == DT_F32)
                values.floats = (const float *)n->in[COLUMNS]->data + first;
            else
                numbers_read(n->in[COLUMNS], domain, first, positions, decoded);
            add_tap(&region, values, sums);
        }
        numbers_write(n->out[0], domain, plane * pixels, pixels, sums);
    }
    return true;
}

const struct op op_col2im = {
    .name = "Col2Im",
    .min_inputs = 3,
    .max_inputs = 3,
    .types = TYPES_ALL,
    .value_inputs = INPUT_BIT(IMAGE) | INPUT_BIT(BLOCK),
    .attrs = ATTRS({"dilations", ATTR_INTS}, {"pads", ATTR_INTS}, {"strides", ATTR_INTS}),
    .check = check_index_inputs,
    .infer = col2im_infer,
    .reference = col2im_reference,
    .scratch = col2im_scratch,
    .row_axis = rows_of_first_input,
};
