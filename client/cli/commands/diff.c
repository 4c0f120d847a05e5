#include "cli/commands.h"
#include "cli/diff/listing.h"
#include "cli/diff/page.h"
#include "cli/formats/arrays.h"
#include "cli/inputs/inputs.h"
#include "cli/inputs/samples.h"
#include "cli/problem.h"
#include "cli/server.h"

static bool parse_tolerance(const char *text, const double **tolerance)
{
    double *value = pool_array(1, sizeof *value);
    *tolerance = text ? value : NULL;
    return !text || (parse_numbers(text, 0, value, 1) && *value >= 0) ||
           problem("--tolerance needs a number from 0 up, not \"%s\"", text);
}

/* Sets either the samples of the options, or `inputs`. */
static bool read_inputs(const struct arguments *arguments, const struct inferd_model *model,
                        struct inferd_compare_options *options, struct inferd_sample *inputs)
{
    const char *folder = option_value(arguments, "--samples");
    if (!folder) {
        *inputs = (struct inferd_sample){inputs_prepare(arguments, model, &(size_t){0}),
                                         model->input_count};
        return inputs->inputs != NULL;
    }
    if (option_value(arguments, "--input") || option_value(arguments, "--text") ||
        option_value(arguments, "--shape"))
        return problem("--samples takes the place of --input, --text and --shape");
    return samples_read(folder, arguments, model, &options->samples, &options->sample_count);
}

static bool compare(const struct arguments *arguments, struct diff *diff)
{
    struct inferd_compare_options options = {sizeof options, .baseline = arguments->second_operand,
                                             .rank = true};
    struct server server;
    if (!parse_tolerance(option_value(arguments, "--tolerance"), &options.tolerance) ||
        !server_connect(&server, arguments))
        return false;
    options.timeout_ms = server.timeout_ms;
    options.taps = option_values(arguments, "--debug", &options.tap_count);

    diff->model = server_describe(&server, arguments->operand);
    if (diff->model && options.baseline)
        diff->baseline = server_describe(&server, options.baseline);
    if (!diff->model || (options.baseline && !diff->baseline))
        return false;

    struct inferd_sample inputs = {0};
    struct inferd_comparison *comparison = NULL;
    if (!read_inputs(arguments, diff->model, &options, &inputs) ||
        !server_check(&server, inferd_compare(server.client, diff->model->name, inputs.inputs,
                                              inputs.input_count, &options, &comparison)))
        return false;
    diff->comparison = pool_adopt(comparison, inferd_free);
    diff->sample_count = options.sample_count;
    return true;
}

/* With as many outputs on each side, those that differ in name are paired by their places. */
static void note_unpaired_outputs(const struct inferd_model *model,
                                  const struct inferd_model *other)
{
    if (model->output_count == other->output_count)
        return;
    for (size_t i = 0; i < model->output_count; i++)
        if (!tensor_named(other->outputs, other->output_count, model->outputs[i].name))
            note("%s has no output \"%s\", so that one is not compared", other->name,
                 model->outputs[i].name);
}

static bool run_diff(const struct arguments *arguments)
{
    struct diff diff = {0};
    const char *page_path = option_value(arguments, "--html");
    if (!compare(arguments, &diff) || (page_path && !page_save(page_path, &diff)))
        return false;
    if (diff.comparison->layer_count == 0)
        note("no inner tensor has the same name and shape in both, so only outputs are compared");
    if (diff.baseline) {
        note_unpaired_outputs(diff.model, diff.baseline);
        note_unpaired_outputs(diff.baseline, diff.model);
    }

    if (option_value(arguments, "--json"))
        json_print(diff_json(&diff, page_path));
    else
        diff_print(&diff, page_path);
    if (diff_culprit(&diff))
        exit_status_set(EXIT_DIFFERENT);
    return true;
}

const struct command diff_command = {
    .name = "diff",
    .operand = "NAME",
    .second_operand = "OTHER",
    .summary = "Find the layer at which a model goes wrong",
    .options =
        (const struct option_spec[]){
            INPUT_OPTION_SPECS,
            {"--samples", "DIR", "compare on all of these inputs, and show each layer's worst"},
            {"--tolerance", "T", "the largest relative error that passes; default 0.05"},
            {"--debug", "GLOB", "compare just these, even inside fused layers; may be repeated",
             true},
            {"--html", "FILE", "also write a page with a plot and histograms"},
            IMAGE_OPTION_SPECS,
            {0},
        },
    .details =
        "Runs NAME and a baseline on one input, and compares them layer by layer. The baseline is\n"
        "OTHER, or else NAME itself in fp32, unoptimised, on the reference backend. A relative\n"
        "error is the largest difference as a share of the tensor's largest magnitude.\n"
        "If NAME has a precision or came quantised, its layers are also ranked by the error that\n"
        "each adds to the outputs: those at the top are the ones for optimize --keep-fp32.\n"
        "The exit status is 1 if a layer or an output is past the tolerance. The last line names\n"
        "the first of those, or with --samples the top of the ranking.\n",
    .examples = "inferctl diff half --input cat.jpg --imagenet --html diff.html\n"
                "inferctl diff half resnet18 --tolerance 0.001 --debug '*layer4*'\n"
                "inferctl diff minilm-int8 minilm --samples sentences\n",
    .run = run_diff,
};
