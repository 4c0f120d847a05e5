#include "ops/movement/copy.h"

#include <string.h>

#include "ops/elementwise/broadcast.h"
#include "ops/polled.h"
#include "ops/vectorised.h"

struct copier copier_make(const struct tensor *to, const struct tensor *from)
{
    bool alike = to->type == from->type && quant_equal(to->quant, from->quant) &&
                 !quant_is_per_axis(to->quant);
    return (struct copier){to, from, alike ? dtype_size(to->type) : 0};
}

enum { LONG_PIECE = 1024 }; /* bytes from which one piece is worth a poll */

/* Pieces of bytes that are evenly spaced on either side. */
struct pieces {
    char *to;
    const char *from;
    int64_t to_step, from_step, count;
};

/* Inlined with a constant `move`, each memcpy is a load and a store. A piece is at least one move
 * long and at most two, so a second move that ends with it covers the rest. */
ALWAYS_INLINE void move_pieces(struct pieces p, size_t size, size_t move)
{
    for (int64_t i = 0; size == move && i < p.count; i++)
        memcpy(p.to + i * p.to_step, p.from + i * p.from_step, move);
    for (int64_t i = 0; size > move && i < p.count; i++) {
        char *to = p.to + i * p.to_step;
        const char *from = p.from + i * p.from_step;
        memcpy(to, from, move);
        memcpy(to + size - move, from + size - move, move);
    }
}

ALWAYS_INLINE void move_spaced(char *restrict to, const char *restrict from, int64_t count,
                               int64_t size, int64_t step)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + i * step * size, size);
}

/* Pieces of one move, into a dense row. With these steps as constants, the loops use vectors. */
ALWAYS_INLINE void move_elements(struct pieces p, int64_t size)
{
    char *restrict to = p.to;
    const char *restrict from = p.from;
    if (p.to_step == size && p.from_step == 0) {
        char value[sizeof(uint64_t)];
        memcpy(value, from, size);
        for (int64_t i = 0; i < p.count; i++)
            memcpy(to + i * size, value, size);
    } else if (p.to_step == size && p.from_step == -size) {
        move_spaced(to, from, p.count, size, -1);
    } else if (p.to_step == size && p.from_step == 2 * size) {
        move_spaced(to, from, p.count, size, 2);
    } else if (p.to_step == size && p.from_step == 3 * size) {
        move_spaced(to, from, p.count, size, 3);
    } else if (p.to_step == size && p.from_step == 4 * size) {
        move_spaced(to, from, p.count, size, 4);
    } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < p.count; i++)
            memcpy(to + i * p.to_step, from + i * p.from_step, size);
    }
}

VECTORISED static void copy_short_pieces(struct pieces p, size_t size)
{
    if (size == 1)
        move_elements(p, 1);
    else if (size == 2)
        move_elements(p, 2);
    else if (size == 4)
        move_elements(p, 4);
    else if (size == 8)
        move_elements(p, 8);
    else if (size < 4)
        move_pieces(p, size, 2);
    else if (size < 8)
        move_pieces(p, size, 4);
    else if (size < 16)
        move_pieces(p, size, 8);
    else if (size < 32)
        move_pieces(p, size, 16);
    else if (size <= 64)
        move_pieces(p, size, 32);
    else
        move_pieces(p, size, size);
}

static void copy_pieces(struct pieces p, size_t size)
{
    for (int64_t i = 0; size >= LONG_PIECE && i < p.count; i++)
        polled_copy(p.to + i * p.to_step, p.from + i * p.from_step, size);
    for (int64_t i = 0; size < LONG_PIECE && i < p.count; i += POLLED_STEPS) {
        const struct pieces some = {p.to + i * p.to_step, p.from + i * p.from_step, p.to_step,
                                    p.from_step, MIN(p.count - i, POLLED_STEPS)};
        copy_short_pieces(some, size);
        checkpoint_poll(some.count * (int64_t)(1 + size / BYTES_PER_WORK));
    }
}

static struct pieces pieces_at(const struct copier *copier, int64_t to, int64_t to_step,
                               int64_t from, int64_t from_step, int64_t count)
{
    const int64_t size = (int64_t)copier->size;
    return (struct pieces){(char *)copier->to->data + to * size,
                           (const char *)copier->from->data + from * size, to_step * size,
                           from_step * size, count};
}

static void copy_element(char *to, const char *from, size_t size)
{
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, size);
}

static bool is_zero(const char *element, size_t size)
{
    char bits = 0;
    for (size_t i = 0; i < size; i++)
        bits = (char)(bits | element[i]);
    return bits == 0;
}

void copy_stepped(const struct copier *copier, int64_t to, int64_t to_step, int64_t from,
                  int64_t from_step, int64_t count)
{
    checkpoint_poll(1);
    if (copier->size == 0 || count == 0) {
        for (int64_t i = 0; i < count; i++)
            tensor_set(copier->to, to + i * to_step,
                       tensor_get(copier->from, from + i * from_step));
        return;
    }
    const struct pieces elements = pieces_at(copier, to, to_step, from, from_step, count);
    if (count == 1)
        copy_element(elements.to, elements.from, copier->size);
    else if (to_step == 1 && from_step == 1)
        polled_copy(elements.to, elements.from, (size_t)count * copier->size);
    else if (to_step == 1 && from_step == 0 && is_zero(elements.from, copier->size))
        polled_fill(elements.to, 0, (size_t)count * copier->size);
    else
        copy_pieces(elements, copier->size);
}

/* Pieces of `size` bytes, which adjoin on one side and are at `offsets` elements on the other. */
struct indexed_pieces {
    char *to;
    const char *from;
    const int64_t *offsets;
    int64_t count, element_size;
};

ALWAYS_INLINE void move_indexed(struct indexed_pieces p, int64_t size, bool gathers)
{
#pragma GCC unroll 2
    for (int64_t i = 0; i < p.count; i++) {
        const int64_t offset = p.offsets[i] * p.element_size;
        memcpy(p.to + (gathers ? i * size : offset), p.from + (gathers ? offset : i * size), size);
    }
}

ALWAYS_INLINE void copy_indexed(const struct copier *copier, const struct scattered *runs,
                                int64_t adjacent, bool gathers)
{
    const int64_t size = runs->length * (int64_t)copier->size;
    const int64_t to = gathers ? adjacent : runs->base;
    const int64_t from = gathers ? runs->base : adjacent;
    if (size == 0 || size >= LONG_PIECE) {
        for (int64_t i = 0; i < runs->count; i++)
            copy_run(copier, to + (gathers ? i * runs->length : runs->offsets[i]),
                     from + (gathers ? runs->offsets[i] : i * runs->length), runs->length);
        return;
    }
    for (int64_t done = 0; done < runs->count; done += POLLED_STEPS) {
        const int64_t moved = done * runs->length;
        const struct pieces at =
            pieces_at(copier, to + (gathers ? moved : 0), 1, from + (gathers ? 0 : moved), 1, 0);
        const struct indexed_pieces p = {at.to, at.from, runs->offsets + done,
                                         MIN(runs->count - done, POLLED_STEPS), at.to_step};
        switch (size) {
        case 1:
            move_indexed(p, 1, gathers);
            break;
        case 2:
            move_indexed(p, 2, gathers);
            break;
        case 3:
            move_indexed(p, 3, gathers);
            break;
        case 4:
            move_indexed(p, 4, gathers);
            break;
        case 8:
            move_indexed(p, 8, gathers);
            break;
        case 12:
            move_indexed(p, 12, gathers);
            break;
        case 16:
            move_indexed(p, 16, gathers);
            break;
        default:
            move_indexed(p, size, gathers);
        }
        checkpoint_poll(p.count * (1 + size / BYTES_PER_WORK));
    }
}

void copy_gathering(const struct copier *copier, int64_t to, const struct scattered *from)
{
    copy_indexed(copier, from, to, true);
}

void copy_scattering(const struct copier *copier, const struct scattered *to, int64_t from)
{
    copy_indexed(copier, to, from, false);
}

/* Takes an element from each of `ways` rows in turn. The rows start `from_step` bytes apart. */
ALWAYS_INLINE void interleave(struct pieces p, int64_t size, int64_t ways)
{
    char *restrict to = p.to;
    const char *restrict from = p.from;
    FOR_EACH_POLLED (i, p.count)
#pragma GCC unroll 4
        for (int64_t way = 0; way < ways; way++)
            memcpy(to + (i * ways + way) * size, from + way * p.from_step + i * size, size);
}

ALWAYS_INLINE void interleave_sized(struct pieces p, int64_t size, int64_t ways)
{
    if (ways == 2)
        interleave(p, size, 2);
    else if (ways == 3)
        interleave(p, size, 3);
    else
        interleave(p, size, 4);
}

VECTORISED void copy_interleaving(const struct copier *copier, int64_t to, int64_t from,
                                  int64_t from_step, int64_t ways, int64_t count)
{
    const struct pieces p = pieces_at(copier, to, 1, from, from_step, count);
    const size_t size = ways >= 2 && ways <= 4 ? copier->size : 0;
    if (size == 1)
        interleave_sized(p, 1, ways);
    else if (size == 2)
        interleave_sized(p, 2, ways);
    else if (size == 4)
        interleave_sized(p, 4, ways);
    else if (size == 8)
        interleave_sized(p, 8, ways);
    else
        for (int64_t way = 0; way < ways; way++)
            copy_stepped(copier, to + way, ways, from + way * from_step, 1, count);
}

enum { STAGED = 256 };

/* Room in which spaced elements are put side by side. Quantised ones are held as real numbers. */
static struct tensor stage_for(const struct tensor *tensor, double *room)
{
    return (struct tensor){tensor->quant ? DT_F64 : tensor->type, .data = room};
}

void read_stepped(const struct tensor *tensor, enum domain domain, int64_t start, int64_t step,
                  int64_t count, union number *values)
{
    if (step == 1) {
        numbers_read(tensor, domain, start, count, values);
        return;
    }
    double room[STAGED];
    const struct tensor stage = stage_for(tensor, room);
    const struct copier copier = copier_make(&stage, tensor);
    for (int64_t done = 0; done < count; done += STAGED) {
        copy_stepped(&copier, 0, 1, start + done * step, step, MIN(STAGED, count - done));
        numbers_read(&stage, domain, 0, MIN(STAGED, count - done), values + done);
    }
}

void write_stepped(const struct tensor *tensor, enum domain domain, int64_t start, int64_t step,
                   int64_t count, const union number *values)
{
    double room[STAGED];
    const struct tensor stage = stage_for(tensor, room);
    const struct copier copier = copier_make(tensor, &stage);
    for (int64_t done = 0; done < count; done += STAGED) {
        numbers_write(&stage, domain, 0, MIN(STAGED, count - done), values + done);
        copy_stepped(&copier, start + done * step, step, 0, 1, MIN(STAGED, count - done));
    }
}

void copy_whole(const struct tensor *to, const struct tensor *from)
{
    struct copier copier = copier_make(to, from);
    if (dtype_in(from->type, TYPES_COMPACT))
        polled_copy(to->data, from->data, tensor_bytes(from));
    else if (to->data != from->data)
        copy_run(&copier, 0, 0, tensor_count(from));
}

struct view view_as(const struct tensor *tensor, const struct shape *shape)
{
    struct view view = {.tensor = tensor};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    return view;
}

struct view view_of(const struct tensor *tensor)
{
    return view_as(tensor, &tensor->shape);
}

struct view view_along(struct view view, int axis, int64_t start, int64_t step)
{
    view.offset += start * view.strides[axis];
    view.strides[axis] *= step;
    return view;
}

struct view view_permuted(struct view view, const int64_t *order, int rank)
{
    struct view permuted = view;
    for (int axis = 0; axis < rank; axis++)
        permuted.strides[axis] = view.strides[order[axis]];
    return permuted;
}

enum { TO, FROM };

/* Copies a walk's two innermost axes. If runs are short, the longer axis is the inner loop. */
static void copy_plane(const struct copier *copier, const struct broadcast *walk, int64_t to,
                       int64_t from)
{
    enum { SHORT_RUN = 8, CACHED_ROWS = 512 };
    const int64_t *run = walk->strides[0];
    const int64_t *row = walk->strides[1];
    if (copier->size && run[TO] == 1 && run[FROM] == 1) {
        copy_pieces(pieces_at(copier, to, row[TO], from, row[FROM], walk->dims[1]),
                    (size_t)walk->dims[0] * copier->size);
        return;
    }
    if (walk->dims[0] <= 4 && run[TO] == 1 && row[TO] == walk->dims[0] && row[FROM] == 1) {
        copy_interleaving(copier, to, from, run[FROM], walk->dims[0], walk->dims[1]);
        return;
    }
    if (walk->dims[0] > SHORT_RUN || walk->dims[0] >= walk->dims[1]) {
        /* In a transposition, the next rows read the same cache lines. */
        const int64_t most = row[FROM] == 1 && run[FROM] > 1 ? CACHED_ROWS : walk->dims[0];
        for (int64_t first = 0; first < walk->dims[0]; first += most)
            for (int64_t i = 0; i < walk->dims[1]; i++)
                copy_stepped(copier, to + i * row[TO] + first * run[TO], run[TO],
                             from + i * row[FROM] + first * run[FROM], run[FROM],
                             MIN(most, walk->dims[0] - first));
        return;
    }
    for (int64_t first = 0; first < walk->dims[1]; first += CACHED_ROWS)
        for (int64_t i = 0; i < walk->dims[0]; i++)
            copy_stepped(copier, to + first * row[TO] + i * run[TO], row[TO],
                         from + first * row[FROM] + i * run[FROM], row[FROM],
                         MIN(CACHED_ROWS, walk->dims[1] - first));
}

/* A plane is the walk's first two axes. If it is tiny, a longer axis takes the second place. */
static void choose_plane(struct broadcast *walk)
{
    enum { TINY_PLANE = 32 };
    int best = 1;
    for (int axis = 2; axis < walk->rank; axis++)
        if (walk->dims[0] * walk->dims[best] < TINY_PLANE && walk->dims[axis] > walk->dims[best])
            best = axis;
    const struct broadcast old = *walk;
    walk->dims[1] = old.dims[best];
    walk->dims[best] = old.dims[1];
    memcpy(walk->strides[1], old.strides[best], sizeof *old.strides);
    memcpy(walk->strides[best], old.strides[1], sizeof *old.strides);
}

void view_copy(struct view to, struct view from, const struct shape *extent)
{
    int64_t count = shape_count(extent);
    checkpoint_poll(MAX_RANK);
    if (count == 0)
        return;
    struct copier copier = copier_make(to.tensor, from.tensor);
    struct broadcast walk =
        broadcast_strided(extent, (const int64_t *[]){to.strides, from.strides}, 2);
    if (walk.rank == 1) {
        copy_stepped(&copier, to.offset, walk.strides[0][TO], from.offset, walk.strides[0][FROM],
                     count);
        return;
    }
    choose_plane(&walk);
    struct broadcast planes = walk;
    planes.dims[0] = planes.dims[1] = 1;
    struct broadcast_cursor at = broadcast_seek(&planes, 0);
    for (; count > 0; count -= walk.dims[0] * walk.dims[1], broadcast_advance(&planes, &at, 1))
        copy_plane(&copier, &walk, to.offset + at.offsets[TO], from.offset + at.offsets[FROM]);
}

struct shared_copy {
    struct view to, from;
    const struct shape *extent;
    int axis;       /* that is cut into tiles */
    int64_t length; /* of a tile along it */
};

static void copy_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct shared_copy *copy = context;
    const int64_t first = (int64_t)tile * copy->length;
    struct shape part = *copy->extent;
    part.dims[copy->axis] = MIN(copy->length, part.dims[copy->axis] - first);
    view_copy(view_along(copy->to, copy->axis, first, 1),
              view_along(copy->from, copy->axis, first, 1), &part);
}

void view_copy_shared(struct team *team, struct view to, struct view from,
                      const struct shape *extent)
{
    enum { TILE_BYTES = 128 << 10, MOST_TILES = 64, ENOUGH_TILES = 8 };
    const int64_t bytes = shape_count(extent) * (int64_t)dtype_size(to.tensor->type);
    const int64_t tiles = MIN(bytes / TILE_BYTES, MOST_TILES);
    if (tiles < 2 || !team->spread) {
        view_copy(to, from, extent);
        return;
    }
    /* The outermost axis that is long enough, or else the longest. */
    int axis = 0;
    for (int i = 1; i < extent->rank && extent->dims[axis] < MIN(tiles, ENOUGH_TILES); i++)
        axis = extent->dims[i] > extent->dims[axis] ? i : axis;
    const size_t length = divide_up(extent->dims[axis], tiles);
    team_run(team, divide_up(extent->dims[axis], length), copy_tile,
             &(struct shared_copy){to, from, extent, axis, (int64_t)length});
}

void view_fill(struct view to, const struct shape *extent, const struct tensor *value,
               int64_t index)
{
    /* The value is converted once, unless each channel stores it in its own way. */
    double storage = 0;
    struct tensor filler = {.type = DT_F64, .data = &storage};
    if (!quant_is_per_axis(to.tensor->quant)) {
        filler.type = to.tensor->type;
        filler.quant = to.tensor->quant;
    }
    if (value) {
        struct copier copier = copier_make(&filler, value);
        copy_run(&copier, 0, index, 1);
    } else if (filler.type != DT_STRING) { /* whose zero bits are the empty string */
        tensor_set(&filler, 0, 0);
    }
    view_copy(to, (struct view){.tensor = &filler}, extent);
}
