#include "runtime/exec/working_memory.h"

#include <stdlib.h>

#include "base/budget.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

static void expose(void *data, size_t size, bool open)
{
#ifdef __SANITIZE_ADDRESS__
    (open ? __asan_unpoison_memory_region : __asan_poison_memory_region)(data, size);
#else
    (void)data, (void)size, (void)open;
#endif
}

static size_t size_of(const struct blob *blob)
{
    return blob ? blob->size : 0;
}

static size_t counted_bytes(const struct working_memory *memory)
{
    size_t bytes = size_of(memory->arena) + size_of(memory->tables);
    for (size_t i = 0; i < BODY_MEMORIES && memory->inner[i]; i++)
        bytes += counted_bytes(memory->inner[i]);
    return bytes;
}

static bool reserve(struct blob **blob, size_t bytes, struct error *err)
{
    if (*blob && (*blob)->size >= bytes)
        return true;
    const size_t old_bytes = size_of(*blob);
    blob_unref(*blob);
    *blob = NULL;
    budget_release(old_bytes);
    if (!budget_take(bytes, err))
        return false;
    *blob = blob_new(bytes);
    if (*blob)
        return true;
    budget_release(bytes);
    return fail(err, ERR_EXHAUSTED, "out of memory for %zu bytes of working memory", bytes);
}

static void bind_values(struct working_memory *memory, const struct segment *segment)
{
    for (size_t i = 0; i < segment->value_count; i++) {
        const struct value *root = &segment->values[segment->values[i].root];
        struct tensor *tensor = &memory->values[i];
        *tensor = segment->values[i].tensor;
        tensor->blob = NULL;
        tensor->is_constant = false;
        tensor->data = root->storage == STORAGE_ARENA ? (char *)memory->arena->data + root->offset
                                                      : root->tensor.data;
    }
}

static void bind_descriptors(struct working_memory *memory, const struct segment *segment,
                             struct tensor **slots)
{
    for (size_t at = 0; at < segment->step_count; at++) {
        const struct segment_step *step = &segment->steps[at];
        const struct layer *layer = step->layer;
        struct descriptor *descriptor = &memory->descriptors[at];
        *descriptor = (struct descriptor){
            .node = layer->node,
            .scratch = (char *)memory->arena->data + step->scratch_offset,
        };
        descriptor->node.in = slots;
        for (int i = 0; i < layer->node.input_count; i++)
            *slots++ = layer->node.in[i] ? &memory->values[layer_source(layer, i)->value] : NULL;
        descriptor->node.out = slots;
        for (int i = 0; i < layer->node.output_count; i++)
            *slots++ = &memory->values[layer->outputs[i].value];
    }
}

bool working_memory_bind(struct working_memory *memory, const struct segment *segment,
                         struct error *err)
{
    if (memory->bound == segment->serial)
        return true;
    memory->bound = 0;
    size_t table_bytes = segment->value_count * sizeof(struct tensor) +
                         segment->step_count * sizeof(struct descriptor) +
                         segment->slot_count * sizeof(struct tensor *);
    if (!reserve(&memory->arena, segment->arena_bytes, err) ||
        !reserve(&memory->tables, table_bytes, err))
        return false;
    expose(memory->arena->data, memory->arena->size, false);
    memory->values = memory->tables->data;
    memory->descriptors = (void *)(memory->values + segment->value_count);
    bind_values(memory, segment);
    bind_descriptors(memory, segment, (void *)(memory->descriptors + segment->step_count));
    memory->bound = segment->serial;
    memory->sharing = (struct sharing){0};
    return true;
}

struct working_memory *working_memory_inner(struct working_memory *memory, size_t index)
{
    if (!memory->inner[index])
        memory->inner[index] = calloc(1, sizeof *memory);
    return memory->inner[index];
}

void working_memory_expose(const struct working_memory *memory, const struct segment *segment,
                           size_t step, bool open)
{
#ifdef __SANITIZE_ADDRESS__
    const struct descriptor *descriptor = &memory->descriptors[step];
    /* The outputs follow the inputs in one table. */
    for (int i = 0; i < descriptor->node.input_count + descriptor->node.output_count; i++) {
        const struct tensor *tensor = descriptor->node.in[i];
        if (tensor &&
            segment->values[segment->values[tensor - memory->values].root].storage == STORAGE_ARENA)
            expose(tensor->data, tensor_bytes(tensor), open);
    }
    expose(descriptor->scratch, segment->steps[step].workload.scratch, open);
#else
    (void)memory, (void)segment, (void)step, (void)open;
#endif
}

static void free_memory(struct working_memory *memory)
{
    const size_t bytes = size_of(memory->arena) + size_of(memory->tables);
    for (size_t i = 0; i < BODY_MEMORIES && memory->inner[i]; i++)
        free_memory(memory->inner[i]);
    blob_unref(memory->arena);
    blob_unref(memory->tables);
    free(memory);
    budget_release(bytes);
}

/* Frees a list of idle working memories, and returns the bytes freed. */
static size_t free_idle(struct working_memory *first)
{
    size_t bytes = 0;
    for (struct working_memory *memory = first, *next; memory; memory = next) {
        next = memory->next;
        bytes += counted_bytes(memory);
        budget_unkeep(counted_bytes(memory));
        free_memory(memory);
    }
    return bytes;
}

static void count_stock(struct holders *holders, struct census *census)
{
    struct memory_stock *stock = CONTAINER_OF(holders, struct memory_stock, holders);
    struct stake stake = {.is_idle = true};
    pthread_mutex_lock(&stock->lock);
    for (const struct working_memory *memory = stock->idle; memory; memory = memory->next)
        stake.bytes += counted_bytes(memory);
    pthread_mutex_unlock(&stock->lock);
    census_add(census, stock, stake);
}

static size_t empty_stock(struct holders *holders, const void *holder)
{
    (void)holder;
    struct memory_stock *stock = CONTAINER_OF(holders, struct memory_stock, holders);
    pthread_mutex_lock(&stock->lock);
    struct working_memory *idle = stock->idle;
    stock->idle = NULL;
    pthread_mutex_unlock(&stock->lock);
    return free_idle(idle);
}

void memory_stock_init(struct memory_stock *stock)
{
    *stock = (struct memory_stock){PTHREAD_MUTEX_INITIALIZER, NULL, {count_stock, empty_stock}};
    eviction_add_holders(&stock->holders);
}

struct working_memory *memory_stock_take(struct memory_stock *stock)
{
    pthread_mutex_lock(&stock->lock);
    struct working_memory *memory = stock->idle;
    if (memory)
        stock->idle = memory->next;
    pthread_mutex_unlock(&stock->lock);
    if (!memory)
        return calloc(1, sizeof *memory);
    budget_unkeep(counted_bytes(memory));
    return memory;
}

void memory_stock_give_back(struct memory_stock *stock, struct working_memory *memory)
{
    if (!budget_keep(counted_bytes(memory))) {
        free_memory(memory);
        return;
    }
    memory->used_lately = true;
    pthread_mutex_lock(&stock->lock);
    memory->next = stock->idle;
    stock->idle = memory;
    pthread_mutex_unlock(&stock->lock);
}

void memory_stock_trim(struct memory_stock *stock)
{
    pthread_mutex_lock(&stock->lock);
    struct working_memory **link = &stock->idle;
    for (; *link && (*link)->used_lately; link = &(*link)->next)
        (*link)->used_lately = false;
    struct working_memory *rested = *link;
    *link = NULL;
    pthread_mutex_unlock(&stock->lock);
    free_idle(rested);
}

void memory_stock_free(struct memory_stock *stock)
{
    eviction_remove_holders(&stock->holders);
    free_idle(stock->idle);
}
