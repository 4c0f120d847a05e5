#include "cli/program.h"

#include "cli/commands.h"
#include "cli/server.h"

static const struct command *const commands[] = {
    &load_command,  &optimize_command, &run_command,  &bench_command,  &diff_command,
    &graph_command, &describe_command, &list_command, &unload_command, NULL,
};

static const struct option_spec global_options[] = {
    {"--server", "ADDRESS", "HOST:PORT or unix:PATH; default " DEFAULT_SERVER,
     .variable = "INFERD_SERVER"},
    {"--token", "TOKEN", "the bearer token; other users can see a command line",
     .variable = "INFERD_TOKEN"},
    {"--token-file", "FILE", "read the token from this file", .variable = "INFERD_TOKEN_FILE"},
    {"--tls", NULL, "use TLS, trusting the system's authorities", .variable = "INFERD_CLIENT_TLS"},
    {"--tls-ca", "FILE", "use TLS, trusting these authorities", .variable = "INFERD_CLIENT_TLS_CA"},
    {"--tls-cert", "FILE", "your certificate, for mutual TLS",
     .variable = "INFERD_CLIENT_TLS_CERT"},
    {"--tls-key", "FILE", "its private key", .variable = "INFERD_CLIENT_TLS_KEY"},
    {"--tls-name", "HOST", "the name that the daemon's certificate must have",
     .variable = "INFERD_CLIENT_TLS_NAME"},
    {"--timeout", "SECONDS", "give up on a call after this long; default never"},
    {"--json", NULL, "print the result as one line of JSON"},
    {"--help", NULL, "show help; after a command, that command's"},
    {"--version", NULL, "show the version"},
    {0},
};

const struct program inferctl = {
    .summary = "Load, optimise, run and debug models on an inferd daemon",
    .commands = commands,
    .options = global_options,
    .examples = "inferctl load resnet18.onnx\n"
                "inferctl run resnet18 --input cat.jpg --imagenet --labels labels.txt\n"
                "inferctl bench resnet18 --concurrency 8\n"
                "inferctl optimize resnet18 --precision fp16 --as half\n"
                "inferctl diff half --input cat.jpg --imagenet\n"
                "inferctl run --help\n",
    .exit_status =
        "The exit status is 0 on success, 1 if diff finds a difference, and 2 on any error.\n",
};
