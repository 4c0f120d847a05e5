#include "serving/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/limit.h"
#include "serving/model_source.h"

enum { MAX_NAME_LENGTH = 128 };

static _Thread_local struct pool *disposer;

bool model_check_name(const char *name, struct error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    size_t length = strlen(name);
    if (length == 0)
        return fail(err, ERR_INVALID, "the model needs a name");
    if (length > MAX_NAME_LENGTH)
        return fail(err, ERR_INVALID, "the model name has %zu bytes; the limit is %d", length,
                    MAX_NAME_LENGTH);
    if (name[0] == '.' || strspn(name, allowed) != length)
        return fail(
            err, ERR_INVALID,
            "model name \"%s\" may hold only letters, digits, '.', '_' and '-', and may not "
            "start with '.'",
            name);
    return true;
}

int64_t model_parse_version(const char *text)
{
    size_t length = strlen(text);
    if (length == 0 || length > 18 || (text[0] == '0' && length > 1) ||
        strspn(text, "0123456789") != length)
        return NO_VERSION;
    return strtoll(text, NULL, 10);
}

static bool index_ports(struct map *names, const struct port *ports, size_t count)
{
    /* Backwards, so that the first port wins where two share a name. */
    for (size_t i = count; i-- > 0;)
        if (!map_put(names, ports[i].name, (void *)&ports[i]) ||
            (ports[i].alias && !map_put(names, ports[i].alias, (void *)&ports[i])))
            return false;
    return true;
}

static bool share_other_signatures(struct model *model)
{
    const struct model_source *source = model->source;
    if (source->other_count == 0)
        return true;
    model->others = calloc(source->other_count, sizeof(struct model *));
    if (!model->others)
        return false;
    const struct model description = {.name = model->name,
                                      .version = model->version,
                                      .persistent = model->persistent,
                                      .statistics = model->statistics};
    for (size_t i = 0; i < source->other_count; i++) {
        if (!source->others[i].model)
            continue;
        model->others[i] = model_share(source->others[i].model, description, IGNORE_ERROR);
        if (!model->others[i])
            return false;
    }
    return true;
}

struct model *model_new(struct model *description, struct error *err)
{
    struct model *model = malloc(sizeof *model);
    struct model_queue *queue = malloc(sizeof *queue);
    char *name = strdup(description->name);
    struct statistics *statistics =
        description->statistics ? statistics_ref(description->statistics) : statistics_new();
    if (!model || !queue || !name || !statistics) {
        if (!description->original)
            description->kind->unload(description);
        statistics_unref(statistics);
        free(model);
        free(queue);
        free(name);
        return fail_null_memory(err);
    }
    const struct signature *signature = &description->source->signature;
    *queue = (struct model_queue){&model->scheduling, name, statistics_waiting(statistics),
                                  .references = 1};
    *model = (struct model){
        .kind = description->kind,
        .name = name,
        .version = description->version,
        .format = description->format,
        .persistent = description->persistent,
        .load_ns = description->load_ns,
        .source = model_source_ref(description->source),
        .loaded = graph_ref(description->loaded),
        .statistics = statistics,
        .ports = description->ports,
        .program = description->program,
        .join_obstacle = description->join_obstacle,
        .original = description->original ? model_ref(description->original) : NULL,
        .options = *program_options(description->program),
        .config = &model->own_config,
        .input_views = signature->inputs,
        .output_views = signature->outputs,
        .scheduling = signature->scheduling,
        .queue = queue,
        .references = 1,
        .own_config = *signature->config,
    };
    model->own_config.name = name;
    const struct ports *ports = &model->ports;
    if (index_ports(&model->inputs_by_name, ports->inputs, ports->input_count) &&
        index_ports(&model->outputs_by_name, ports->outputs, ports->output_count) &&
        share_other_signatures(model))
        return model;
    model_unref(model);
    return fail_null_memory(err);
}

struct model *model_share(struct model *loaded, struct model description, struct error *err)
{
    description.kind = loaded->kind;
    description.format = loaded->format;
    description.load_ns = loaded->load_ns;
    description.source = loaded->source;
    description.loaded = loaded->loaded;
    description.ports = loaded->ports;
    description.program = loaded->program;
    description.join_obstacle = loaded->join_obstacle;
    description.original = loaded->original ? loaded->original : loaded;
    return model_new(&description, err);
}

void model_trim(struct model *model)
{
    model->kind->trim(model);
    for (size_t i = 0; i < model->source->other_count; i++)
        if (model->others[i])
            model_trim(model->others[i]);
}

bool model_is_batched(const struct model *model, const char **why)
{
    const char *obstacle = NULL;
    if (model->scheduling.batching == BATCHING_OFF)
        obstacle = "its config says that the first dimension is no batch";
    else if (model->join_obstacle)
        obstacle = model->join_obstacle;
    else if (model->scheduling.max_rows == 1)
        obstacle = "its max_batch_size is 1";
    else if (model->scheduling.batching != BATCHING_DECLARED && limits.batch_rows == 1)
        obstacle = "--max-batch-size is 1";
    if (why)
        *why = obstacle;
    return !obstacle;
}

struct model *model_ref(struct model *model)
{
    atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
    return model;
}

static void dispose(struct task *task, struct team *team)
{
    (void)team;
    struct model *model = CONTAINER_OF(task, struct model, disposal);
    for (size_t i = 0; model->others && i < model->source->other_count; i++)
        model_unref(model->others[i]);
    free((void *)model->others);
    map_free(&model->inputs_by_name);
    map_free(&model->outputs_by_name);
    if (model->original)
        model_unref(model->original);
    else
        model->kind->unload(model);
    model_queue_unref(model->queue);
    graph_unref(model->loaded);
    model_source_unref(model->source);
    statistics_unref(model->statistics);
    free(model->name);
    free(model);
}

void model_unref(struct model *model)
{
    if (!model || atomic_fetch_sub_explicit(&model->references, 1, memory_order_acq_rel) != 1)
        return;
    model->disposal.run = dispose;
    if (disposer)
        pool_submit(disposer, &model->disposal);
    else
        dispose(&model->disposal, NULL);
}

void model_delegate_freeing(struct pool *pool)
{
    disposer = pool;
}
