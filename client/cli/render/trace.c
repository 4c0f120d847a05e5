#include "cli/render/trace.h"

#include <inttypes.h>

#include "cli/pool.h"
#include "cli/render/profile.h"

/* Tracks are shown in the order of these numbers. Worker N has track OWNER_TRACK + N. */
enum { PROCESS_ID = 1, QUEUE_TRACK = 2, OWNER_TRACK = 3 };

struct trace {
    json_object *events;
    uint64_t origin_ns;        /* when a worker took the request */
    json_object *named_tracks; /* as a set */
};

static json_object *add_event(struct trace *trace, const char *phase, uint64_t track,
                              const char *name)
{
    json_object *event = json_push(trace->events, json_object_new_object());
    json_set(event, "name", json_text(name));
    json_set(event, "ph", json_text(phase));
    json_set(event, "pid", json_number(PROCESS_ID));
    json_set(event, "tid", json_number(track));
    return event;
}

static void add_name(struct trace *trace, const char *kind, uint64_t track, const char *name)
{
    json_object *event = add_event(trace, "M", track, kind);
    json_set(json_set(event, "args", json_object_new_object()), "name", json_text(name));
}

static uint64_t track_of(struct trace *trace, uint32_t worker)
{
    uint64_t track = OWNER_TRACK + (uint64_t)worker;
    const char *name = format("worker %" PRIu32, worker);
    if (!json_object_object_get_ex(trace->named_tracks, name, NULL)) {
        json_set(trace->named_tracks, name, NULL);
        add_name(trace, "thread_name", track, name);
    }
    return track;
}

/* Returns the slice's arguments. The format counts in microseconds. */
static json_object *add_slice(struct trace *trace, uint64_t track, const char *category,
                              const char *name, uint64_t start_ns, uint64_t duration_ns)
{
    json_object *event = add_event(trace, "X", track, name);
    json_set(event, "cat", json_text(category));
    json_set(event, "ts", json_number((long double)start_ns / 1000));
    json_set(event, "dur", json_number((long double)duration_ns / 1000));
    return json_set(event, "args", json_object_new_object());
}

static void add_workload(struct trace *trace, const struct inferd_workload *workload)
{
    const struct inferd_layer_view *layer = workload->layer;
    json_object *arguments =
        add_slice(trace, OWNER_TRACK, layer->op, layer->name, trace->origin_ns + workload->start_ns,
                  workload->end_ns - workload->start_ns);
    json_set(arguments, "kernel", json_text(layer->kernel));
    json_set(arguments, "shapes", json_text(layer_shapes_text(layer)));
    json_set(arguments, "parameters", json_text(layer->parameters));
    json_set(arguments, "runs", json_number(workload->runs));
    json_set(arguments, "flops", json_number(workload->flops));
    json_set(arguments, "replaced", json_texts(layer->replaced, layer->replaced_count));
    for (size_t i = 0; i < workload->helper_count; i++) {
        const struct inferd_helper *helper = workload->helpers[i];
        add_slice(trace, track_of(trace, helper->worker), layer->op, layer->name,
                  trace->origin_ns + helper->start_ns, helper->end_ns - helper->start_ns);
    }
}

json_object *trace_json(const char *model_name, const struct inferd_result *result)
{
    const struct inferd_profile *profile = result->profile;
    json_object *root = json_object_new_object();
    struct trace trace = {
        .events = json_set(root, "traceEvents", json_object_new_array()),
        .origin_ns = result->queue_ns,
        .named_tracks = json_object_new_object(),
    };
    json_set(root, "displayTimeUnit", json_text("ns"));
    add_name(&trace, "process_name", PROCESS_ID, format("inferd: %s", model_name));
    add_name(&trace, "thread_name", QUEUE_TRACK, "queue");
    add_slice(&trace, QUEUE_TRACK, "request", "queued", 0, result->queue_ns);

    /* Planning is known only as a sum, so it has no slice: it is the gaps between the workloads. */
    json_object *arguments = add_slice(&trace, track_of(&trace, 0), "request", model_name,
                                       trace.origin_ns, result->run_ns);
    json_set(arguments, "planning_ns", json_number(profile->planning_ns));
    for (size_t i = 0; i < profile->workload_count; i++)
        add_workload(&trace, profile->workloads[i]);
    json_object_put(trace.named_tracks);
    return root;
}
