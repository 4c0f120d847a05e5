#include "cli/commands.h"
#include "cli/pool.h"
#include "cli/render/dot.h"
#include "cli/render/model.h"
#include "cli/server.h"

static json_object *graph_json(const struct inferd_graph_view *view, const char *stage)
{
    json_object *root = json_object_new_object();
    json_set(root, "model", model_json(view->model));
    json_set(root, "stage", json_text(stage));
    json_object *layers = json_set(root, "layers", json_object_new_array());
    for (size_t i = 0; i < view->layer_count; i++)
        json_push(layers, layer_view_json(view->layers[i]));
    return root;
}

static bool graph(const struct arguments *arguments)
{
    bool planned = option_value(arguments, "--planned") != NULL;
    struct server server;
    struct inferd_graph_view *view = NULL;
    if (!server_connect(&server, arguments) ||
        !server_check(&server,
                      inferd_describe_graph(server.client, arguments->operand,
                                            planned ? INFERD_GRAPH_PLANNED : INFERD_GRAPH_LOADED,
                                            server_call_options(&server), &view)))
        return false;
    pool_adopt(view, inferd_free);
    const char *stage = planned ? "planned" : "loaded";
    if (option_value(arguments, "--json"))
        json_print(graph_json(view, stage));
    else
        dot_print(view, stage);
    return true;
}

const struct command graph_command = {
    .name = "graph",
    .operand = "NAME",
    .summary = "Write a model's graph in Graphviz's DOT language",
    .options =
        (const struct option_spec[]){
            {"--planned", NULL, "as it runs, after fusion and conversion; default as loaded"},
            SIGNATURE_OPTION_SPEC,
            {0},
        },
    .details = "Edges carry types and shapes. Layers that the optimizer inserted are dashed.\n",
    .examples = "inferctl graph resnet18 | dot -Tsvg > loaded.svg\n"
                "inferctl graph resnet18 --planned | dot -Tsvg > planned.svg\n",
    .run = graph,
};
