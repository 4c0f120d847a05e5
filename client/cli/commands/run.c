#include <stdio.h>
#include <string.h>

#include "cli/clock.h"
#include "cli/commands.h"
#include "cli/formats/arrays.h"
#include "cli/formats/element.h"
#include "cli/formats/labels.h"
#include "cli/formats/npy.h"
#include "cli/inputs/inputs.h"
#include "cli/problem.h"
#include "cli/render/model.h"
#include "cli/render/outputs.h"
#include "cli/render/profile.h"
#include "cli/render/ranking.h"
#include "cli/render/rows.h"
#include "cli/render/taps.h"
#include "cli/render/trace.h"
#include "cli/server.h"
#include "cli/text.h"

enum { DEFAULT_TOP = 5, DEFAULT_TOP_BY_ROW = 3 };

struct run_command {
    size_t top; /* 0 if not given */
    const char *folder;
    const char *labels_path;
    struct labels labels;
    const char **globs;
    size_t glob_count;
    const char *trace_path;
    bool as_csv;

    const struct inferd_model *model;
    size_t rows; /* that the answer has a line for; 0 if it is shown tensor by tensor */
    const struct inferd_result *result;
    struct output *outputs;
    const char **tap_files; /* NULL for one that was not saved */
    int64_t round_trip_ns;
};

static bool read_options(struct run_command *run, const struct arguments *arguments)
{
    if (!option_whole(arguments, "--top", 1, INT32_MAX, &run->top))
        return false;
    run->folder = option_value(arguments, "--out");
    run->globs = option_values(arguments, "--debug", &run->glob_count);
    run->trace_path = option_value(arguments, "--profile");
    run->as_csv = option_value(arguments, "--csv") != NULL;
    if (run->as_csv &&
        (option_value(arguments, "--json") || run->top || run->glob_count > 0 || run->trace_path))
        return problem("--csv cannot go with --json, --top, --debug or --profile");
    run->labels_path = option_value(arguments, "--labels");
    if (!run->labels_path)
        return true;
    struct bytes content;
    return read_file(run->labels_path, &content) &&
           (labels_parse(content, &run->labels) || problem_in("%s", run->labels_path));
}

static bool execute(struct run_command *run, const struct server *server,
                    const struct inferd_tensor *inputs)
{
    const struct inferd_model *model = run->model;
    struct inferd_execute_options options = {
        .struct_size = sizeof options,
        .timeout_ms = server->timeout_ms,
        .profile = run->trace_path != NULL,
        .tap_data = run->folder && (run->glob_count > 0 || model->debug),
        .taps = run->globs,
        .tap_count = run->glob_count,
        .signature = server->signature,
    };
    struct inferd_result *result = NULL;
    int64_t start = now_ns();
    enum inferd_status status =
        inferd_execute(server->client, model->name, inputs, model->input_count, &options, &result);
    run->round_trip_ns = now_ns() - start;
    if (!server_check(server, status))
        return false;
    run->result = pool_adopt(result, inferd_free);
    run->outputs = pool_array(result->output_count, sizeof *run->outputs);
    for (size_t i = 0; i < result->output_count; i++)
        run->outputs[i].tensor = &result->outputs[i];
    run->tap_files = pool_array(result->tap_count, sizeof *run->tap_files);
    return !run->trace_path || result->profile || problem("the daemon sent no profile");
}

static const char *file_of_output(const struct run_command *run, const char *name)
{
    for (size_t i = 0; i < run->result->output_count; i++)
        if (strcmp(run->outputs[i].tensor->name, name) == 0)
            return run->outputs[i].file;
    return NULL;
}

/* Outputs come first, so that taps never change their files' names. A tapped output is saved once.
 */
static bool save_tensors(struct run_command *run)
{
    if (!run->folder)
        return true;
    const struct inferd_result *result = run->result;
    size_t outputs = result->output_count;
    struct inferd_tensor *tensors = pool_array(outputs + result->tap_count, sizeof *tensors);
    for (size_t i = 0; i < outputs + result->tap_count; i++)
        tensors[i] = i < outputs ? result->outputs[i] : result->taps[i - outputs]->tensor;

    const char **stems = file_stems(tensors, outputs + result->tap_count);
    for (size_t i = 0; i < outputs + result->tap_count; i++) {
        const char **file = i < outputs ? &run->outputs[i].file : &run->tap_files[i - outputs];
        *file = file_of_output(run, tensors[i].name);
        if (*file || (!tensors[i].data && element_count(&tensors[i]) > 0))
            continue;
        *file = format("%s/%s.npy", run->folder, stems[i]);
        if (!npy_write(*file, &tensors[i]))
            return false;
    }
    return true;
}

/* Whether an output keeps its length however many rows come, as a list of the classes does. A
 * length of 1 does not count, since converters declare it for labels of any number. */
static bool ignores_rows(const struct inferd_model *model, const char *name)
{
    bool takes_any_rows = false;
    for (size_t i = 0; i < model->input_count; i++)
        takes_any_rows |= model->inputs[i].rank > 0 && model->inputs[i].shape[0] == INFERD_DIM_FREE;
    const struct inferd_tensor *declared = tensor_named(model->outputs, model->output_count, name);
    return takes_any_rows && declared && declared->rank > 0 && declared->shape[0] > 1;
}

/* With --csv, inputs that came in any form have their rows too. */
static bool find_rows(struct run_command *run)
{
    const struct inferd_result *result = run->result;
    if (run->as_csv && run->rows == 0 && result->output_count > 0 && result->outputs->rank > 0)
        run->rows = (size_t)result->outputs->shape[0];
    for (size_t i = 0; i < result->output_count; i++) {
        const struct inferd_tensor *tensor = &result->outputs[i];
        run->outputs[i].is_by_row = run->rows > 0 && tensor->rank > 0 &&
                                    (size_t)tensor->shape[0] == run->rows &&
                                    !ignores_rows(run->model, tensor->name);
        if (run->as_csv && !run->outputs[i].is_by_row)
            return problem("output \"%s\" is %s, which does not have the table's rows",
                           tensor->name, tensor_text(tensor)) ||
                   advise("Use --json or --out in place of --csv.");
    }
    return true;
}

/* A vector with a value for each row has no classes. */
static size_t classes_of(const struct output *output)
{
    return output->is_by_row && output->tensor->rank == 1 ? 0 : class_count(output->tensor);
}

/* Plain integers are seldom scores, so they are ranked only on request. */
static void choose_rankings(struct run_command *run)
{
    bool any = false;
    for (size_t i = 0; i < run->result->output_count; i++) {
        struct output *output = &run->outputs[i];
        const struct inferd_tensor *tensor = output->tensor;
        size_t classes = classes_of(output), top = run->top ? run->top : DEFAULT_TOP;
        if (output->is_by_row && !run->top)
            top = classes <= MAX_VALUES_BY_ROW ? classes : DEFAULT_TOP_BY_ROW;
        if (type_is_float(tensor->type) || tensor->quantization || run->top || run->labels_path)
            output->top = top < classes ? top : classes;
        any |= output->top > 0;
    }
    if (run->top && !any)
        note("--top needs an output of shape [classes] or [batch, classes], and there is none");
}

static bool attach_labels(struct run_command *run)
{
    if (!run->labels_path)
        return true;
    const struct inferd_result *result = run->result;
    bool any = false;
    for (size_t i = 0; i < result->output_count; i++) {
        struct output *output = &run->outputs[i];
        size_t classes = classes_of(output);
        output->labels = classes > 0 ? labels_for(&run->labels, classes) : NULL;
        if (output->labels && output->labels != run->labels.lines)
            note("%s: %zu labels for %zu classes, so the first, \"%s\", is left out",
                 run->labels_path, run->labels.count, classes, run->labels.lines[0]);
        any |= output->labels != NULL;
    }
    return any ||
           problem("%s has %zu label%s, and no output has that many classes: %s", run->labels_path,
                   run->labels.count, plural(run->labels.count),
                   tensors_text(result->outputs, result->output_count)) ||
           advise("A labels file has one line for each class, in order, and no heading.");
}

static void print_run(const struct run_command *run)
{
    if (run->result->tap_count > 0)
        taps_print(run->result, run->folder);
    if (run->trace_path)
        profile_print(run->result, run->trace_path);
    rows_print(run->outputs, run->result->output_count, run->rows);
    printf("Ran in %.3f ms (%.3f ms with the round trip)\n", (double)run->result->run_ns / 1e6,
           (double)run->round_trip_ns / 1e6);
}

static json_object *run_json(const struct run_command *run)
{
    json_object *root = json_object_new_object();
    json_set(root, "model", json_text(run->model->name));
    json_set(root, "version", json_text(run->result->version));
    json_set(root, "queue_ns", json_number(run->result->queue_ns));
    json_set(root, "run_ns", json_number(run->result->run_ns));
    json_set(root, "round_trip_ns", json_number(run->round_trip_ns));
    json_object *outputs = json_set(root, "outputs", json_object_new_array());
    for (size_t i = 0; i < run->result->output_count; i++)
        json_push(outputs, output_json(&run->outputs[i]));
    if (run->result->tap_count > 0)
        json_set(root, "taps", taps_json(run->result, run->tap_files));
    if (run->trace_path)
        json_set(root, "profile", profile_json(run->result->profile, run->trace_path));
    return root;
}

static bool run_model(const struct arguments *arguments)
{
    struct run_command run = {0};
    struct server server;
    if (!read_options(&run, arguments) || !server_connect(&server, arguments))
        return false;
    run.model = server_describe(&server, arguments->operand);
    const struct inferd_tensor *inputs =
        run.model ? inputs_prepare(arguments, run.model, &run.rows) : NULL;
    if (!inputs || (run.folder && !make_folder(run.folder)) || !execute(&run, &server, inputs) ||
        !find_rows(&run) || !save_tensors(&run) || !attach_labels(&run))
        return false;
    if (run.trace_path && !json_save(run.trace_path, trace_json(run.model->name, run.result)))
        return false;

    choose_rankings(&run);
    if (option_value(arguments, "--json"))
        json_print(run_json(&run));
    else if (run.as_csv)
        rows_print_csv(run.outputs, run.result->output_count, run.rows);
    else
        print_run(&run);
    return true;
}

const struct command run_command = {
    .name = "run",
    .operand = "NAME",
    .summary = "Run a model once, and show its answer",
    .options =
        (const struct option_spec[]){
            INPUT_OPTION_SPECS,
            {"--out", "DIR", "save each output and tapped tensor there as a .npy file"},
            {"--csv", NULL, "print the outputs as CSV, with a line for each row"},
            {"--top", "K", "how many classes to show; default 5"},
            {"--labels", "FILE", "the names of the classes, one a line"},
            {"--debug", "GLOB", "tap the layers or tensors that match; may be repeated", true},
            {"--profile", "FILE", "time every layer, and write a trace for ui.perfetto.dev"},
            SIGNATURE_OPTION_SPEC,
            IMAGE_OPTION_SPECS,
            {0},
        },
    .details =
        "With no --input the data is random, and the same every time. An image is stretched\n"
        "to the model's input, unless an option crops it; its channels and their place come\n"
        "from the input's shape. An 8-bit input takes the pixels as they are. A .npz or JSON\n"
        "file may hold several inputs by name. Raw bytes need a name that ends in .bin or .raw.\n"
        "A CSV file gives each input the column of its name, and the answer has a line for each\n"
        "row. A model with one matrix for its input takes all columns in the file's order, or\n"
        "those of --columns. A text file gives an input of strings one for each line.\n",
    .examples =
        "inferctl run resnet18 --input cat.jpg --imagenet --labels labels.txt\n"
        "inferctl run detector --input street.png --resize 320x240 --mean 0.5 --std 0.5\n"
        "inferctl run bert --input input_ids=ids.npy --input attention_mask=mask.npy --out out\n"
        "inferctl run bert --input sentence.npz\n"
        "inferctl run churn --input customers.csv --csv\n"
        "inferctl run iris --input flowers.csv --columns length,width,height,depth\n"
        "inferctl run spam --text 'You have won' --text 'Lunch at one?'\n"
        "inferctl run resnet18 --debug '*layer4*' --out tensors\n"
        "inferctl run resnet18 --profile trace.json\n",
    .run = run_model,
};
