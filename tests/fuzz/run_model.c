#include "fuzz/run_model.h"

#include <stdalign.h>
#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/limit.h"
#include "fuzz/refusal.h"
#include "ops/tensor/codec.h"
#include "ops/tensor/strings.h"
#include "runtime/diagnosis/trial.h"
#include "runtime/graph/edit.h"
#include "runtime/plan/specialise.h"

enum { MOST_BYTES = 256 << 10, MOST_PORTS = 32, MOST_FLOPS = 1 << 21, RUN_NS = 100 * 1000 * 1000 };

void use_small_limits(void)
{
    limits.request_bytes = limits.fold_bytes = MOST_BYTES;
    limits.fold_work = MOST_FLOPS;
    limits.layers = 1000;
}

static bool make_input(const struct port *port, size_t choice, struct tensor *input)
{
    struct error err;
    struct shape shape = port->declared.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == FREE_DIM)
            shape.dims[axis] = (int64_t)(1 + (choice >> axis) % 3);
    *input = (struct tensor){.type = port->declared.type};
    if (!shape_make(&input->shape, shape.dims, (size_t)shape.rank, &err) ||
        tensor_bytes(input) > MOST_BYTES || !tensor_allocate(input, &err))
        return false;
    /* Small values are valid as indices and sizes more often than random ones. */
    static const char *const strings[] = {NULL,
                                          "\1\0\0\0"
                                          "3",
                                          "\6\0\0\0"
                                          "a b,\303\211",
                                          "\2\0\0\0"
                                          "x\377"};
    for (int64_t i = 0; i < tensor_count(input); i++) {
        const size_t small = (choice / 7 + (size_t)i * 5) % 4;
        if (input->type == DT_STRING)
            ((const char **)input->data)[i] = strings[small];
        else
            tensor_set(input, i, (double)small);
    }
    return true;
}

/* A workload cannot be stopped midway, so a model that asks for much work is left out. */
static bool is_quick(struct graph *loaded, const struct tensor *inputs)
{
    struct error err;
    struct graph *copy = graph_copy(loaded, &err);
    struct pass_context context = {
        .graph = copy, .options = &(struct program_options){0}, .err = &err};
    double flops = 0;
    if (copy && graph_specialise(&context, inputs))
        FOR_EACH_LAYER (layer, copy)
            if (layer->node.output_count > 0 && layer->outputs->shaped)
                flops += node_flops(&layer->node);
    graph_unref(copy);
    return flops <= MOST_FLOPS;
}

/* Reading every byte lets the sanitizer check that the output has them. */
static void check_output(const struct tensor *output, const struct port *port)
{
    REQUIRE(output->type == port->declared.type, "output \"%s\"\n", port->name);
    struct tensor clone;
    if (tensor_clone(&clone, output, IGNORE_ERROR))
        blob_unref(clone.blob);
}

static void run_program(struct program *program, struct graph *loaded, size_t choice)
{
    static alignas(CACHE_LINE) char scratch[TILE_SCRATCH_BYTES];
    const struct program_info *info = program_info(program);
    struct tensor inputs[MOST_PORTS] = {0};
    bool ok = info->input_count <= MOST_PORTS;
    for (size_t i = 0; ok && i < info->input_count; i++)
        ok = make_input(&info->inputs[i], choice, &inputs[i]);
    if (ok && is_quick(loaded, inputs)) {
        struct trial_context context = {.team = &(struct team){.scratch = scratch},
                                        .deadline = clock_now() + RUN_NS};
        struct outcome outcome;
        struct error err = {0};
        if (trial_run(&context, program, (struct execution){.inputs = inputs}, &outcome, &err))
            for (size_t i = 0; i < info->output_count; i++)
                check_output(&outcome.outputs[i], &info->outputs[i]);
        else
            check_refusal(&err);
        outcome_free(&outcome);
    }
    for (size_t i = 0; i < MOST_PORTS; i++)
        blob_unref(inputs[i].blob);
    REQUIRE(budget_used() == 0, "%zu bytes\n", budget_used());
}

void run_imported(struct graph *graph, struct error *err, size_t choice)
{
    if (!graph) {
        check_refusal(err);
        return;
    }
    REQUIRE(graph_verify(graph, err), "%s\n", err->message);
    struct program_options options = {.threads = 1 + (int)(choice % 2)};
    struct program *tuned = program_new(graph, &options, err);
    if (tuned) {
        run_program(tuned, graph, choice);
        options.backend = choice % 3 ? BACKEND_REFERENCE : BACKEND_TUNED;
        options.precision = (enum precision)(choice % (PRECISION_INT8 + 1));
        struct program *other = program_derive(tuned, &options, err);
        other ? run_program(other, graph, choice) : check_refusal(err);
        program_free(other);
    } else {
        check_refusal(err);
    }
    program_free(tuned);
    graph_unref(graph);
}

static struct file *open_any(void *file, const char *path, struct error *err)
{
    (void)err;
    REQUIRE(path[0] != '/' && strncmp(path, "../", 3) != 0 && !strstr(path, "/../"), "%s\n", path);
    return file;
}

void run_file(const char *format, const uint8_t *data, size_t size)
{
    bool is_tflite = size >= 8 && memcmp(data + 4, "TFL3", 4) == 0;
    if (is_tflite != (strcmp(format, "tflite") == 0))
        return;
    use_small_limits();
    struct error err = {0};
    static const char weights[256] = {1, 2, 3};
    struct file model = file_of_bytes(data, size), beside = file_of_bytes(weights, sizeof weights);
    struct model_files files = {&model, open_any, &beside};
    run_imported(import_file(&files, &format, &err), &err, size);
}
