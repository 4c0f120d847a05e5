/* Layers as inferd.v1.LayerView messages. */
#include "api/runtime/messages.h"

#include <inttypes.h>

#include "base/text.h"

enum { SHOWN_LIST_ITEMS = 8 };

static void add_list(struct text *text, const struct attr *attr)
{
    text_add(text, "[");
    for (size_t i = 0; i < MIN(attr->count, SHOWN_LIST_ITEMS); i++) {
        const char *comma = i ? "," : "";
        if (attr->kind == ATTR_INTS)
            text_add(text, "%s%" PRId64, comma, attr->ints[i]);
        else if (attr->kind == ATTR_FLOATS)
            text_add(text, "%s%g", comma, attr->floats[i]);
        else
            text_add(text, "%s%s", comma, attr->strings[i]);
    }
    text_add(text, attr->count > SHOWN_LIST_ITEMS ? ",...]" : "]");
}

static void add_attr(struct text *text, const struct attr *attr)
{
    text_add_item(text, "%s=", attr->name);
    switch (attr->kind) {
    case ATTR_INT:
        text_add(text, "%" PRId64, attr->i);
        break;
    case ATTR_FLOAT:
        text_add(text, "%g", attr->f);
        break;
    case ATTR_STRING:
        text_add(text, "%s", attr->s);
        break;
    case ATTR_TENSOR:
        text_add(text, "%s%s", dtype_name(attr->tensor->type),
                 shape_text(&attr->tensor->shape).chars);
        break;
    case ATTR_GRAPH:
        text_add(text, "%zu layers", attr->graph->layer_count);
        break;
    default:
        add_list(text, attr);
    }
}

static char *write_parameters(struct builder *builder, const struct node *n)
{
    struct text text = {0};
    for (int i = 0; i < n->attr_count; i++)
        add_attr(&text, &n->attrs[i]);
    if (n->rounded_inputs)
        text_add_item(&text, "in bf16");
    if (n->epilogue.bias)
        text_add_item(&text, "+bias");
    if (n->epilogue.residual)
        text_add_item(&text, "+residual");
    if (n->epilogue.clamps)
        text_add_item(&text, "clamp=[%g,%g]", n->epilogue.low, n->epilogue.high);
    if (n->epilogue.activation)
        text_add_item(&text, "+%s", n->epilogue.activation->op->name);
    const char *copy = arena_string(builder->arena, text.chars);
    builder->failed |= !copy;
    return builder_text(builder, copy);
}

static void write_inputs(struct builder *builder, const struct layer *layer,
                         Inferd__V1__LayerView *message)
{
    message->inputs = builder_messages(builder, &inferd__v1__layer_view__input__descriptor,
                                       (size_t)layer->node.input_count);
    for (int i = 0; message->inputs && i < layer->node.input_count; i++) {
        const struct slot *source = layer_source(layer, i);
        if (!source)
            continue;
        Inferd__V1__LayerView__Input *input = message->inputs[message->n_inputs++];
        input->tensor = write_slot(builder, source);
        input->source_id = source->layer->id;
        input->source_slot = (uint32_t)(source - source->layer->outputs);
    }
}

Inferd__V1__LayerView *write_layer_view(struct builder *builder, const struct layer *layer)
{
    Inferd__V1__LayerView *message = builder_message(builder, &inferd__v1__layer_view__descriptor);
    if (!message)
        return NULL;
    const struct node *n = &layer->node;
    message->id = layer->id;
    message->name = builder_text(builder, n->name);
    message->op = builder_text(builder, n->op->name);
    message->parameters = write_parameters(builder, n);
    write_inputs(builder, layer, message);
    message->outputs =
        builder_array(builder, (size_t)n->output_count, sizeof(Inferd__V1__TensorInfo *));
    for (int i = 0; message->outputs && i < n->output_count; i++)
        message->outputs[message->n_outputs++] = write_slot(builder, &layer->outputs[i]);
    message->inserted = layer->inserted;
    message->replaced = write_names(builder, layer->replaced, &message->n_replaced);
    message->kernel = builder_text(builder, layer->kernel);
    return message;
}

Inferd__V1__LayerView **write_graph(struct builder *builder, const struct graph *graph,
                                    size_t *count)
{
    Inferd__V1__LayerView **messages =
        builder_array(builder, graph->layer_count, sizeof(Inferd__V1__LayerView *));
    *count = 0;
    for (const struct layer *layer = graph->first; messages && layer; layer = layer->next)
        messages[(*count)++] = write_layer_view(builder, layer);
    return messages;
}
