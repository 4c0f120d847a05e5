#include "cli/render/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/render/table.h"
#include "cli/text.h"

struct cost {
    const char *op;
    size_t workloads;
    double ns, flops;
};

/* Tighter than shape_text(), as a row holds several. */
static const char *dims_text(const struct inferd_tensor *tensor)
{
    return tensor->rank == 0
               ? "scalar"
               : escaped(shape_text(tensor), "[], ", (const char *[]){"", "", "x", ""});
}

const char *layer_shapes_text(const struct inferd_layer_view *layer)
{
    const char **inputs = pool_array(layer->input_count, sizeof *inputs);
    const char **outputs = pool_array(layer->output_count, sizeof *outputs);
    for (size_t i = 0; i < layer->input_count; i++)
        inputs[i] = dims_text(&layer->inputs[i]->tensor);
    for (size_t i = 0; i < layer->output_count; i++)
        outputs[i] = dims_text(&layer->outputs[i]);
    return format("%s%s%s", join(inputs, layer->input_count), layer->output_count > 0 ? " -> " : "",
                  join(outputs, layer->output_count));
}

static void add_cost(struct cost *cost, const struct inferd_workload *workload)
{
    cost->workloads++;
    cost->ns += (double)(workload->end_ns - workload->start_ns);
    cost->flops += workload->flops;
}

static const char *time_text(double ns)
{
    return format("%.1f us", ns / 1e3);
}

static const char *share_text(struct cost cost, struct cost total)
{
    return format("%.1f%%", total.ns > 0 ? 100 * cost.ns / total.ns : 0);
}

static const char *rate_text(struct cost cost)
{
    return cost.flops > 0 && cost.ns > 0 ? format("%.1f", cost.flops / cost.ns) : "";
}

static void print_workloads(const struct inferd_profile *profile, struct cost total)
{
    struct table table = {"", "llrrrll"};
    table_add(&table, "LAYER", "KERNEL", "TIME", "SHARE", "GFLOP/s", "SHAPES", "PARAMETERS");
    for (size_t i = 0; i < profile->workload_count; i++) {
        const struct inferd_layer_view *layer = profile->workloads[i]->layer;
        struct cost cost = {0};
        add_cost(&cost, profile->workloads[i]);
        const uint64_t runs = profile->workloads[i]->runs;
        const char *name =
            runs > 1 ? format("%s (%" PRIu64 " runs)", layer->name, runs) : layer->name;
        table_add(&table, name, layer->kernel, time_text(cost.ns), share_text(cost, total),
                  rate_text(cost), layer_shapes_text(layer), layer->parameters);
    }
    table_print(&table);
}

static int slowest_first(const void *a, const void *b)
{
    double first = ((const struct cost *)a)->ns;
    double second = ((const struct cost *)b)->ns;
    return (first < second) - (first > second);
}

static void print_operators(const struct inferd_profile *profile, struct cost total)
{
    struct cost *costs = pool_array(profile->workload_count + 1, sizeof *costs);
    size_t count = 0;
    for (size_t i = 0; i < profile->workload_count; i++) {
        const char *op = profile->workloads[i]->layer->op;
        size_t at = 0;
        while (at < count && strcmp(costs[at].op, op) != 0)
            at++;
        if (at == count)
            costs[count++].op = op;
        add_cost(&costs[at], profile->workloads[i]);
    }
    qsort(costs, count, sizeof *costs, slowest_first);
    costs[count++] = total;

    struct table table = {"", "lrrrr"};
    table_add(&table, "OP", "LAYERS", "TIME", "SHARE", "GFLOP/s");
    for (size_t i = 0; i < count; i++)
        table_add(&table, costs[i].op, format("%zu", costs[i].workloads), time_text(costs[i].ns),
                  share_text(costs[i], total), rate_text(costs[i]));
    table_print(&table);
}

void profile_print(const struct inferd_result *result, const char *trace_path)
{
    const struct inferd_profile *profile = result->profile;
    struct cost total = {.op = "all"};
    for (size_t i = 0; i < profile->workload_count; i++)
        add_cost(&total, profile->workloads[i]);
    print_workloads(profile, total);
    putchar('\n');
    print_operators(profile, total);
    printf("\nBesides, %s in the queue and %s of planning\n", time_text((double)result->queue_ns),
           time_text((double)profile->planning_ns));
    printf("Saved the trace as %s; ui.perfetto.dev opens it\n\n", printable(trace_path));
}

static json_object *with_times(uint64_t start_ns, uint64_t end_ns)
{
    json_object *object = json_object_new_object();
    json_set(object, "start_ns", json_number(start_ns));
    json_set(object, "end_ns", json_number(end_ns));
    return object;
}

static json_object *workload_json(const struct inferd_workload *workload)
{
    json_object *object = with_times(workload->start_ns, workload->end_ns);
    json_set(object, "runs", json_number(workload->runs));
    json_set(object, "flops", json_number(workload->flops));
    json_set(object, "layer", layer_view_json(workload->layer));
    json_object *helpers = json_set(object, "helpers", json_object_new_array());
    for (size_t i = 0; i < workload->helper_count; i++) {
        const struct inferd_helper *helper = workload->helpers[i];
        json_set(json_push(helpers, with_times(helper->start_ns, helper->end_ns)), "worker",
                 json_number(helper->worker));
    }
    return object;
}

json_object *profile_json(const struct inferd_profile *profile, const char *trace_path)
{
    json_object *object = json_object_new_object();
    json_set(object, "planning_ns", json_number(profile->planning_ns));
    json_object *workloads = json_set(object, "workloads", json_object_new_array());
    for (size_t i = 0; i < profile->workload_count; i++)
        json_push(workloads, workload_json(profile->workloads[i]));
    json_set(object, "file", json_text(trace_path));
    return object;
}
