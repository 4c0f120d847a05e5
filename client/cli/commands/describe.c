#include "cli/commands.h"
#include "cli/render/model.h"
#include "cli/server.h"

static bool describe(const struct arguments *arguments)
{
    struct server server;
    if (!server_connect(&server, arguments))
        return false;
    const struct inferd_model *model = server_describe(&server, arguments->operand);
    if (!model)
        return false;
    if (option_value(arguments, "--json"))
        json_print(model_json(model));
    else
        model_print("", model);
    return true;
}

const struct command describe_command = {
    .name = "describe",
    .operand = "NAME",
    .summary = "Show what a model takes and gives, and how it is optimised",
    .options = (const struct option_spec[]){SIGNATURE_OPTION_SPEC, {0}},
    .details = "A name or ? in a shape is a dimension that may change with each request. A tensor\n"
               "of a TFLite file also answers to the name in brackets, which is its signature's.\n",
    .examples = "inferctl describe resnet18\n"
                "inferctl describe resnet18 --json | jq '.inputs[0].shape'\n",
    .run = describe,
};
