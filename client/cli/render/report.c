#include "cli/render/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cli/pool.h"
#include "cli/render/model.h"
#include "cli/render/table.h"
#include "cli/text.h"

static const char *remark_on(const struct inferd_planned_layer *layer)
{
    const char *fused = "";
    if (layer->replaced_count > 0)
        fused = format("fuses %s", join(layer->replaced, layer->replaced_count));
    if (!layer->fallback_reason[0])
        return fused;
    return format("%s%sfell back: %s", fused, fused[0] ? "; " : "", layer->fallback_reason);
}

static void print_layers(const struct inferd_report *report)
{
    struct table table = {"", "llllll"};
    table_add(&table, "LAYER", "OP", "TYPE", "BACKEND", "KERNEL", "");
    for (size_t i = 0; i < report->layer_count; i++) {
        const struct inferd_planned_layer *layer = report->layers[i];
        table_add(&table, layer->name, layer->op, inferd_type_name(layer->type),
                  inferd_backend_name(layer->backend), layer->kernel, remark_on(layer));
    }
    table_print(&table);
}

static void print_passes(const struct inferd_report *report)
{
    struct table table = {"", "lr"};
    table_add(&table, "PASS", "REWRITES");
    for (size_t i = 0; i < report->pass_count; i++)
        table_add(&table, report->passes[i]->name, format("%" PRIu64, report->passes[i]->rewrites));
    table_print(&table);
}

static void print_memory(const struct inferd_report *report)
{
    struct table table = {"", "lrr"};
    table_add(&table, "MEMORY", "BEFORE", "AFTER");
    table_add(&table, "weights", size_text(report->weight_bytes_before),
              size_text(report->weight_bytes_after));
    table_add(&table, "each request", size_text(report->arena_bytes_before),
              size_text(report->arena_bytes_after));
    table_print(&table);
}

static void add_variant(struct table *table, const char *name, double error, uint64_t ns,
                        uint64_t fp32_ns)
{
    table_add(table, name, number_text(error, 3), ns ? format("%.3f ms", (double)ns / 1e6) : "-",
              ns ? format("%.2fx", (double)fp32_ns / (double)ns) : "-");
}

static void print_variants(const struct inferd_report *report)
{
    const struct inferd_guard *guard = report->guard;
    const enum inferd_precision precision = report->model->precision;
    const bool is_auto = precision == INFERD_PRECISION_AUTO;
    struct table table = {"", "lrrr"};
    table_add(&table, "ON THE SAMPLES", "ERROR", "ONE THREAD", "SPEED");
    add_variant(&table, "fp32", 0, guard->fp32_ns, guard->fp32_ns);
    if (is_auto || guard->error != guard->unguarded_error)
        add_variant(&table, format("all %s", is_auto ? "int8" : inferd_precision_name(precision)),
                    guard->unguarded_error, guard->unguarded_ns, guard->fp32_ns);
    add_variant(&table, "as served", guard->error, guard->served_ns, guard->fp32_ns);
    table_print(&table);
    putchar('\n');
}

static void print_guard(const struct inferd_report *report)
{
    const struct inferd_guard *guard = report->guard;
    const enum inferd_precision precision = report->model->precision;
    printf("Relative error on the samples: %s", number_text(guard->error, 3));
    if (isinf(guard->target_error))
        putchar('\n');
    else if (precision == INFERD_PRECISION_INT8 || precision == INFERD_PRECISION_AUTO)
        printf(", after %s; they were allowed %s, to leave a margin for other inputs\n",
               counted(guard->trials, "trial"), number_text(guard->target_error, 3));
    else if (guard->error == guard->unguarded_error)
        printf(", with no need to keep %s layer\n",
               report->model->keep_fp32_count > 0 ? "another" : "any");
    else
        printf(", down from %s, after %s\n", number_text(guard->unguarded_error, 3),
               counted(guard->trials, "trial"));
}

/* The long table comes first, so that the totals stay on the screen. */
static void print_plan(const struct inferd_report *report)
{
    void (*const sections[])(const struct inferd_report *) = {print_layers, print_passes,
                                                              print_memory};
    for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
        sections[i](report);
        putchar('\n');
    }
    if (report->guard)
        print_variants(report);
    size_t tuned = 0;
    for (size_t i = 0; i < report->layer_count; i++)
        tuned += report->layers[i]->backend == INFERD_BACKEND_TUNED;
    printf("Optimised %s (%s): %s, %zu tuned and %zu on the reference backend\n",
           printable(report->model->name), options_text(report->model),
           counted(report->layer_count, "layer"), tuned, report->layer_count - tuned);
    printf("Planned for %s\n",
           printable(tensors_text(report->planned_inputs, report->planned_input_count)));
}

void report_print(const struct inferd_report *report)
{
    if (report->planned_input_count == report->model->input_count)
        print_plan(report);
    else
        printf("Optimised %s (%s); it has no plan until a request gives its shapes\n",
               printable(report->model->name), options_text(report->model));
    model_print_serving(report->model);
    if (report->guard)
        print_guard(report);
    model_print_kept(report->model);
    model_print_warnings(report->model);
}

static json_object *layer_json(const struct inferd_planned_layer *layer)
{
    json_object *object = json_object_new_object();
    json_set(object, "name", json_text(layer->name));
    json_set(object, "op", json_text(layer->op));
    json_set(object, "type", json_text(inferd_type_name(layer->type)));
    json_set(object, "backend", json_text(inferd_backend_name(layer->backend)));
    json_set(object, "kernel", json_text(layer->kernel));
    json_set(object, "fallback_reason", json_text(layer->fallback_reason));
    json_set(object, "replaced", json_texts(layer->replaced, layer->replaced_count));
    return object;
}

static json_object *memory_json(uint64_t weight_bytes, uint64_t arena_bytes)
{
    json_object *object = json_object_new_object();
    json_set(object, "weight_bytes", json_number(weight_bytes));
    json_set(object, "arena_bytes", json_number(arena_bytes));
    return object;
}

json_object *report_json(const struct inferd_report *report)
{
    json_object *root = json_object_new_object();
    json_set(root, "model", model_json(report->model));
    json_set(root, "planned_inputs",
             tensors_json(report->planned_inputs, report->planned_input_count));
    json_object *passes = json_set(root, "passes", json_object_new_array());
    for (size_t i = 0; i < report->pass_count; i++) {
        json_object *pass = json_push(passes, json_object_new_object());
        json_set(pass, "name", json_text(report->passes[i]->name));
        json_set(pass, "rewrites", json_number(report->passes[i]->rewrites));
    }
    json_object *layers = json_set(root, "layers", json_object_new_array());
    for (size_t i = 0; i < report->layer_count; i++)
        json_push(layers, layer_json(report->layers[i]));
    json_set(root, "before", memory_json(report->weight_bytes_before, report->arena_bytes_before));
    json_set(root, "after", memory_json(report->weight_bytes_after, report->arena_bytes_after));
    if (report->guard) {
        json_object *guard = json_set(root, "guard", json_object_new_object());
        json_set(guard, "unguarded_error", json_number(report->guard->unguarded_error));
        json_set(guard, "error", json_number(report->guard->error));
        json_set(guard, "trials", json_number(report->guard->trials));
        json_set(guard, "target_error", json_number(report->guard->target_error));
        json_set(guard, "fp32_ns", json_number(report->guard->fp32_ns));
        json_set(guard, "unguarded_ns", json_number(report->guard->unguarded_ns));
        json_set(guard, "served_ns", json_number(report->guard->served_ns));
    }
    return root;
}
