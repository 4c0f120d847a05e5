#include "serving/kinds/graph/split.h"

#include <string.h>

#include "base/budget.h"
#include "base/limit.h"

/* A part's working memory is about this large, or half the size of the weights if that is more,
 * since each part reads them all again. */
#define PART_BYTES ((size_t)4 << 20)

struct split {
    struct program *program;
    const struct program_info *info;
    const struct execution *whole;
    int64_t rows, part_rows;
    struct tensor *inputs, *outputs; /* of one part */
    size_t charged;                  /* for the whole's outputs */
    struct arena arena;

    /* The parts' outputs of strings, into which the whole's point until all parts have run. */
    struct blob **strings;
    size_t string_count, string_bytes;
};

static void select_rows(const struct split *split, int64_t first, int64_t count)
{
    for (size_t i = 0; i < split->info->input_count; i++) {
        const struct tensor *whole = &split->whole->inputs[i];
        struct tensor *part = &split->inputs[i];
        *part = *whole;
        part->blob = NULL;
        part->shape.dims[0] = count;
        part->data =
            (char *)whole->data + tensor_bytes(whole) / (size_t)split->rows * (size_t)first;
    }
}

static bool is_proven(const struct split *split, int64_t count, uint64_t signature)
{
    struct plan_facts facts;
    select_rows(split, 0, count);
    return program_plan(split->program, split->inputs, &facts, IGNORE_ERROR) &&
           facts.row_signature == signature;
}

/* Makes the whole's outputs like those of a part. */
static bool allocate_outputs(struct split *split, struct error *err)
{
    for (size_t i = 0; i < split->info->output_count; i++) {
        struct tensor whole = split->outputs[i];
        whole.shape.dims[0] = split->rows;
        if (!shape_make(&whole.shape, whole.shape.dims, (size_t)whole.shape.rank, err) ||
            !budget_take(tensor_bytes(&whole), err))
            return false;
        split->charged += tensor_bytes(&whole);
        if (!tensor_allocate(&whole, err))
            return false;
        split->whole->outputs[i] = whole;
    }
    return true;
}

static bool keep_strings(struct split *split, struct blob *blob, struct error *err)
{
    if (blob->size > limits.request_bytes - split->string_bytes)
        return fail(err, ERR_EXHAUSTED,
                    "the strings of the outputs would pass the limit of %zu MiB for a request "
                    "(--max-request-memory)",
                    limits.request_bytes >> 20);
    struct blob **strings =
        arena_grow(&split->arena, split->strings, split->string_count, sizeof(struct blob *));
    if (!strings)
        return fail_memory(err);
    split->strings = strings;
    if (!budget_take(blob->size, err))
        return false;
    split->string_bytes += blob->size;
    strings[split->string_count++] = blob_ref(blob);
    return true;
}

/* Gives the whole's outputs strings of their own. */
static bool own_strings(struct split *split, struct error *err)
{
    for (size_t i = 0; i < split->info->output_count; i++) {
        struct tensor *whole = &split->whole->outputs[i];
        if (whole->type != DT_STRING)
            continue;
        const size_t added = tensor_clone_bytes(whole) - tensor_bytes(whole);
        if (!budget_take(added, err))
            return false;
        split->charged += added;
        struct blob *pointers = whole->blob;
        if (!tensor_clone(whole, whole, err))
            return false;
        blob_unref(pointers);
    }
    return true;
}

static bool keep_outputs(struct split *split, int64_t first, int64_t count, struct error *err)
{
    for (size_t i = 0; i < split->info->output_count; i++)
        if (split->outputs[i].shape.rank == 0 || split->outputs[i].shape.dims[0] != count)
            return fail(err, ERR_INTERNAL, "an output does not have the batch's rows");
    if (first == 0 && !allocate_outputs(split, err))
        return false;
    for (size_t i = 0; i < split->info->output_count; i++) {
        const struct tensor *whole = &split->whole->outputs[i];
        const size_t row_bytes = tensor_bytes(whole) / (size_t)split->rows;
        memcpy((char *)whole->data + row_bytes * (size_t)first, split->outputs[i].data,
               row_bytes * (size_t)count);
        if (whole->type == DT_STRING && !keep_strings(split, split->outputs[i].blob, err))
            return false;
    }
    return true;
}

static bool run_part(struct split *split, int64_t first, struct team *team, struct error *err)
{
    const int64_t count = MIN(split->part_rows, split->rows - first);
    select_rows(split, first, count);
    const struct execution part = {split->inputs, split->outputs, split->whole->checkpoint};
    if (!program_run(split->program, &part, team, err))
        return false;
    const bool ok = keep_outputs(split, first, count, err);
    for (size_t i = 0; i < split->info->output_count; i++)
        blob_unref(split->outputs[i].blob);
    return ok;
}

static bool run_parts(struct split *split, struct team *team, struct error *err)
{
    struct tensor *outputs = split->whole->outputs;
    memset(outputs, 0, split->info->output_count * sizeof *outputs);
    bool ok = true;
    for (int64_t first = 0; ok && first < split->rows; first += split->part_rows)
        ok = run_part(split, first, team, err);
    ok = ok && own_strings(split, err);
    for (size_t i = 0; i < split->string_count; i++)
        blob_unref(split->strings[i]);
    if (split->string_bytes > 0)
        budget_release(split->string_bytes);
    if (ok) {
        *split->whole->charged += split->charged;
        return true;
    }
    for (size_t i = 0; i < split->info->output_count; i++) {
        blob_unref(outputs[i].blob);
        outputs[i] = (struct tensor){0};
    }
    budget_release(split->charged);
    return false;
}

/* Sets `part_rows`, to all the rows if they are best or must be run together. */
static bool plan_parts(struct split *split, struct error *err)
{
    const struct program_info *info = split->info;
    struct plan_facts facts;
    if (!program_plan(split->program, split->whole->inputs, &facts, err))
        return false;
    const size_t parts = facts.memory_bytes / MAX(PART_BYTES, info->weight_bytes / 2);
    if (!facts.row_signature || parts < 2)
        return true;
    split->inputs =
        arena_array(&split->arena, info->input_count + info->output_count, sizeof(struct tensor));
    if (!split->inputs)
        return fail_memory(err);
    split->outputs = split->inputs + info->input_count;
    const int64_t part_rows = (int64_t)divide_up((size_t)split->rows, parts);
    const int64_t last_rows = split->rows % part_rows;
    if (is_proven(split, part_rows, facts.row_signature) &&
        (last_rows == 0 || is_proven(split, last_rows, facts.row_signature)))
        split->part_rows = part_rows;
    return true;
}

bool split_run(struct program *program, const struct execution *execution, int64_t rows,
               struct team *team, struct error *err)
{
    struct split split = {program, program_info(program), execution, rows, rows};
    if (rows < 2 || !split.info->rows_independent)
        return program_run(program, execution, team, err);
    struct checkpoint_scope scope; /* for planning */
    checkpoint_enter(&scope, execution->checkpoint);
    bool ok = plan_parts(&split, err);
    checkpoint_leave(&scope);
    if (ok)
        ok = split.part_rows < rows ? run_parts(&split, team, err)
                                    : program_run(program, execution, team, err);
    arena_free(&split.arena);
    return ok;
}
