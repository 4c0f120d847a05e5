#include "ops/elementwise/map.h"

#include <inttypes.h>

#include "base/checked.h"
#include "ops/elementwise/broadcast.h"
#include "ops/strings/elements.h"

enum { TILE_ELEMENTS = 32 * NUMBER_BLOCK };

/* In the checkpoint's units of work: fmod of a huge number by a tiny one takes microseconds. */
enum { SLOWEST_FUNCTION = 16 };

struct map_job {
    const struct node *node;
    block_fn *run;
    int64_t count;
    atomic_bool *failed;
};

static void map_tile(const void *context, size_t tile, void *scratch)
{
    (void)scratch;
    const struct map_job *mapping = context;
    int64_t start = (int64_t)tile * TILE_ELEMENTS;
    int64_t end = MIN(start + TILE_ELEMENTS, mapping->count);
    for (; start < end; start += NUMBER_BLOCK) {
        const struct block block = {mapping->node, start, MIN(NUMBER_BLOCK, end - start)};
        if (!mapping->run(&block))
            atomic_store(mapping->failed, true);
        checkpoint_poll(block.count * SLOWEST_FUNCTION);
    }
}

bool map_blocks(const struct descriptor *d, struct error *err)
{
    if (node_has_strings(&d->node))
        return map_strings(d, err);
    atomic_bool failed = false;
    block_fn *const *run = d->node.op->detail;
    struct map_job mapping = {&d->node, *run, tensor_count(d->node.out[0]), &failed};
    team_run(d->team, divide_up((size_t)mapping.count, TILE_ELEMENTS), map_tile, &mapping);
    if (atomic_load(&failed))
        return fail(err, ERR_INVALID, "integer division by zero");
    return true;
}

void block_read(const struct block *block, int input, enum domain domain, union number *values)
{
    const struct tensor *x = block->node->in[input];
    struct broadcast walk =
        broadcast_make(&block->node->out[0]->shape, (const struct shape *[]){&x->shape}, 1);
    struct broadcast_cursor at = broadcast_seek(&walk, block->start);
    for (int64_t done = 0; done < block->count;) {
        int64_t count = MIN(at.left, block->count - done);
        if (broadcast_step(&walk, 0) == 0)
            numbers_fill(values + done, count, number_get(x, domain, at.offsets[0]));
        else
            numbers_read(x, domain, at.offsets[0], count, values + done);
        broadcast_advance(&walk, &at, count);
        done += count;
    }
}

void block_write(const struct block *block, enum domain domain, const union number *values)
{
    numbers_write(block->node->out[0], domain, block->start, block->count, values);
}

bool infer_broadcast(struct node *n, struct error *err)
{
    struct shape shape = n->in[0]->shape;
    for (int i = 1; i < n->input_count; i++)
        if (!shape_broadcast(&shape, &shape, &n->in[i]->shape, err))
            return false;
    n->out[0]->shape = shape;
    return true;
}

bool infer_broadcast_to_first(struct node *n, struct error *err)
{
    if (!infer_broadcast(n, err))
        return false;
    if (!shape_equal(&n->out[0]->shape, &n->in[0]->shape))
        return fail(err, ERR_INVALID, "expected input 1 to broadcast to %s, got %s",
                    shape_text(&n->in[0]->shape).chars, shape_text(&n->in[1]->shape).chars);
    return true;
}

bool check_predicate(struct node *n, struct error *err)
{
    (void)err;
    n->out[0]->type = DT_BOOL;
    return true;
}

bool output_type_from_attr(struct node *n, const char *name, struct error *err)
{
    int64_t type = attr_int(n, name, n->out[0]->type);
    if (!dtype_is_valid(type))
        return fail(err, ERR_UNSUPPORTED,
                    "attribute \"%s\": expected a bool, integer, float or string type, got type "
                    "%" PRId64,
                    name, type);
    n->out[0]->type = (enum dtype)type;
    return true;
}
