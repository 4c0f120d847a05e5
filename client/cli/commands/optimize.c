#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/inputs/image_input.h"
#include "cli/inputs/samples.h"
#include "cli/problem.h"
#include "cli/render/report.h"
#include "cli/server.h"

enum { LOGGED_STEPS = 10 };

struct progress_display {
    bool on_terminal;
    bool keeps_in_fp32; /* `auto` may keep a layer in bf16 */
    enum inferd_search_stage stage;
    uint64_t next_step; /* elsewhere, a line for each tenth of the way is enough */
};

static bool parse_backend(const char *text, enum inferd_backend *backend)
{
    if (!text)
        return true;
    for (*backend = INFERD_BACKEND_TUNED; *backend <= INFERD_BACKEND_REFERENCE; ++*backend)
        if (strcmp(text, inferd_backend_name(*backend)) == 0)
            return true;
    return problem("--backend is tuned or reference, not \"%s\"", text);
}

static bool parse_precision(const char *text, enum inferd_precision *precision)
{
    if (!text)
        return true;
    for (*precision = INFERD_PRECISION_DEFAULT; *precision <= INFERD_PRECISION_AUTO; ++*precision)
        if (strcmp(text, inferd_precision_name(*precision)) == 0)
            return true;
    return problem(
               "--precision is fp16-weights, bf16-weights, bf16, fp16, int8 or auto, not \"%s\"",
               text) ||
           advise("Leave it out for the model's own types.");
}

static bool read_guard_options(const struct arguments *arguments,
                               struct inferd_optimize_options *options)
{
    const char *tolerance = option_value(arguments, "--tolerance");
    const bool has_samples = option_value(arguments, "--samples") != NULL;
    if (options->precision == INFERD_PRECISION_AUTO && !(has_samples && tolerance))
        return problem("--precision auto needs --samples DIR and --tolerance T");
    if (!has_samples)
        return (!tolerance && !image_options_given(arguments)) ||
               problem("%s --samples DIR",
                       tolerance ? "--tolerance needs" : "the image options need");
    if (!options->precision)
        return problem("--samples needs a --precision to guard");
    if (!tolerance && options->precision == INFERD_PRECISION_INT8)
        return true;
    if (!tolerance)
        return problem("--samples needs a --tolerance") ||
               advise("--tolerance 0.01 allows an error of 1%% of an output's largest value.");
    return (parse_numbers(tolerance, 0, &options->tolerance, 1) && options->tolerance > 0) ||
           problem("--tolerance needs a number above 0, not \"%s\"", tolerance);
}

static bool read_options(const struct arguments *arguments, struct inferd_optimize_options *options)
{
    options->publish_as = option_value(arguments, "--as");
    options->replace = option_value(arguments, "--replace") != NULL;
    if (options->replace && !options->publish_as)
        return problem("--replace needs --as NEW_NAME");
    options->debug = option_value(arguments, "--debug") != NULL;
    options->keep_fp32 = option_values(arguments, "--keep-fp32", &options->keep_fp32_count);
    return parse_backend(option_value(arguments, "--backend"), &options->backend) &&
           parse_precision(option_value(arguments, "--precision"), &options->precision) &&
           read_guard_options(arguments, options);
}

static bool read_samples(const struct arguments *arguments, const struct server *server,
                         struct inferd_optimize_options *options)
{
    const char *folder = option_value(arguments, "--samples");
    if (!folder)
        return true;
    const struct inferd_model *model = server_describe(server, arguments->operand);
    return model &&
           samples_read(folder, arguments, model, &options->samples, &options->sample_count);
}

static void print_progress(const struct inferd_search_progress *progress)
{
    const uint64_t done = progress->stage_done, total = progress->stage_total;
    if (progress->stage == INFERD_STAGE_CALIBRATING)
        fprintf(stderr, "Calibrating: sample %" PRIu64 " of %" PRIu64, done, total);
    else if (progress->stage == INFERD_STAGE_TIMING)
        fputs("Timing the layers", stderr);
    else if (progress->stage == INFERD_STAGE_RANKING)
        fprintf(stderr, "Measuring each layer's error: %" PRIu64 " of %" PRIu64, done, total);
    else
        fprintf(stderr,
                "Trial %" PRIu64 ": %" PRIu64 " of %" PRIu64 " layers settled, %" PRIu64 " kept",
                progress->trials, progress->settled_layers, progress->total_layers,
                progress->kept_layers);
}

static bool show_progress(void *context, const struct inferd_search_progress *progress)
{
    struct progress_display *display = context;
    const bool searches = progress->stage == INFERD_STAGE_SEARCHING;
    const uint64_t done = searches ? progress->settled_layers : progress->stage_done;
    const uint64_t total = searches ? progress->total_layers : progress->stage_total;
    const uint64_t step = total > 0 ? done * LOGGED_STEPS / total : 0;
    if (!display->on_terminal && progress->stage == display->stage && step < display->next_step)
        return true;
    display->stage = progress->stage;
    display->next_step = step + 1;
    fputs(display->on_terminal ? CLEAR_LINE : "", stderr);
    print_progress(progress);
    fputs(searches && display->keeps_in_fp32 ? " in fp32" : "", stderr);
    fputs(display->on_terminal ? "" : "\n", stderr);
    return true;
}

static bool optimize(const struct arguments *arguments)
{
    struct progress_display display = {.on_terminal = isatty(STDERR_FILENO)};
    struct inferd_optimize_options options = {sizeof options, .progress = show_progress,
                                              .progress_context = &display};
    struct server server;
    if (!read_options(arguments, &options) || !server_connect(&server, arguments) ||
        !read_samples(arguments, &server, &options))
        return false;
    options.timeout_ms = server.timeout_ms;
    display.keeps_in_fp32 = options.precision != INFERD_PRECISION_AUTO;

    struct inferd_report *report = NULL;
    enum inferd_status status =
        inferd_optimize(server.client, arguments->operand, &options, &report);
    if (display.on_terminal && options.sample_count > 0)
        fputs(CLEAR_LINE, stderr);
    if (!server_check(&server, status))
        return false;
    pool_adopt(report, inferd_free);
    if (option_value(arguments, "--json"))
        json_print(report_json(report));
    else
        report_print(report);
    return true;
}

const struct command optimize_command = {
    .name = "optimize",
    .operand = "NAME",
    .summary = "Optimise a model again, and show how it will run",
    .options =
        (const struct option_spec[]){
            {"--precision", "P", "fp16-weights, bf16-weights, bf16, fp16, int8 or auto",
             .choices = "fp16-weights bf16-weights bf16 fp16 int8 auto"},
            {"--keep-fp32", "LAYER", "leave this layer in fp32; may be repeated", true},
            {"--samples", "DIR", "inputs to calibrate int8 on, and to find the layers to keep"},
            {"--tolerance", "T", "the relative error that an output may have"},
            {"--backend", "BACKEND", "tuned (the default), or reference: slow, plain loops",
             .choices = "tuned reference"},
            {"--debug", NULL, "make every run report every tensor"},
            {"--as", "NEW_NAME", "serve the result under this name, and leave NAME as it is"},
            {"--replace", NULL,
             "let --as destroy an upload, or another model's copy, of that name"},
            IMAGE_OPTION_SPECS,
            {0},
        },
    .details =
        "A model is optimised when it is loaded. Use this to change how, or to see the plan.\n"
        "It starts afresh each time: an option that you leave out goes back to its default.\n"
        "A sample is a file as for --input, or a subfolder with a TENSOR.npy for each input.\n"
        "int8 needs samples for convolutions, and none for matrix products. auto is the fastest\n"
        "mixture of fp32, bf16 and int8 on this machine that stays within the tolerance.\n"
        "With no --precision, --keep-fp32 takes a layer of a quantised file out of integers.\n",
    .examples =
        "inferctl optimize resnet18 --precision fp16-weights\n"
        "inferctl optimize resnet18 --precision fp16 --samples cats --imagenet --tolerance 0.01\n"
        "inferctl optimize resnet18 --precision auto --samples cats --imagenet --tolerance 0.1\n"
        "inferctl optimize minilm --precision int8\n"
        "inferctl optimize resnet18 --backend reference --as resnet18-plain\n",
    .run = optimize,
};
