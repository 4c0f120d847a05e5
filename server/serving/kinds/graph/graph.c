#include <limits.h>

#include "base/checked.h"
#include "serving/kinds/graph/batch.h"

/* A plan's estimate of its work cannot know how long the strings are, so those must be short. */
enum { INLINE_INPUT_BYTES = 16 << 10, INLINE_STRING_BYTES = 512 };

static bool any_shares_bytes(const struct port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (dtype_bytes(ports[i].declared.type, CHAR_BIT) < CHAR_BIT)
            return true;
    return false;
}

static bool load(struct model *model, const struct model_parts *parts, struct error *err)
{
    const struct program *sibling = parts->sibling ? parts->sibling->program : NULL;
    model->program = parts->base ? program_derive(parts->base->program, parts->options, err)
                                 : program_new_beside(sibling, parts->graph, parts->options, err);
    if (!model->program)
        return false;
    const struct program_info *info = program_info(model->program);
    model->ports =
        (struct ports){info->inputs, info->outputs, info->input_count, info->output_count};
    if (!info->rows_independent)
        model->join_obstacle =
            info->row_obstacle ? info->row_obstacle : "its rows are not proven independent";
    else if (parts->options->debug)
        model->join_obstacle = "it has debug layers, whose taps are of one request alone";
    else if (any_shares_bytes(info->inputs, info->input_count) ||
             any_shares_bytes(info->outputs, info->output_count))
        model->join_obstacle = "an input or output has elements of less than a byte";
    return true;
}

static void unload(struct model *model)
{
    program_free(model->program);
}

/* The first dimension that all inputs share, where the model takes a batch; otherwise 0. */
static int64_t count_rows(const struct request *request)
{
    const struct model *model = request->model;
    const bool takes_batch =
        model->config->max_batch_size > 0 || program_info(model->program)->rows_independent;
    if (!takes_batch || model->scheduling.batching == BATCHING_OFF || model->ports.input_count == 0)
        return 0;
    const int64_t rows = request->inputs->shape.dims[0];
    for (size_t i = 0; i < model->ports.input_count; i++)
        if (request->inputs[i].shape.rank == 0 || request->inputs[i].shape.dims[0] != rows)
            return 0;
    return rows;
}

static bool submit(struct request *request, struct scheduler *scheduler, struct error *err)
{
    const struct model *model = request->model;
    const int64_t rows = count_rows(request);
    request->counted_rows = rows ? rows : 1;
    request->step.rows = model_is_batched(model, NULL) && !request_is_observed(request) ? rows : 0;
    return scheduler_submit(scheduler, &request->step,
                            priority_of(&model->scheduling, request->priority), err);
}

static bool runs_inline(const struct step *step)
{
    const struct request *request = CONTAINER_OF(step, struct request, step);
    return request->input_bytes <= INLINE_INPUT_BYTES &&
           request->string_bytes <= INLINE_STRING_BYTES && !request_is_observed(request) &&
           program_runs_inline(request->model->program, request->inputs);
}

/* Withdraws a queued request. A running one sees its `cancelled` flag at the next checkpoint. */
static void cancel(struct request *request, struct scheduler *scheduler)
{
    scheduler_withdraw(scheduler, &request->step);
}

static void trim(struct model *model)
{
    program_trim(model->program);
}

const struct model_kind graph_kind = {
    .load = load,
    .unload = unload,
    .submit = submit,
    .step = {batch_run, request_drop, runs_inline},
    .cancel = cancel,
    .trim = trim,
};
