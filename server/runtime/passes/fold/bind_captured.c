/* Tells a loop's body what the graph around it knows. The constants that the loop captures, or
 * carries unchanged, become the body's own, where they can be folded and packed. So does the
 * condition input, which is true in every iteration. The body also learns which of its results feed
 * a shape. Results are unchanged. */
#include "runtime/graph/loop.h"
#include "runtime/passes/fold/fold.h"

static struct layer *result_layer(const struct graph *body, int index)
{
    return body->outputs[BODY_FIRST_RESULT + index];
}

static bool is_carried_constant(const struct layer *loop, int index)
{
    const struct graph *body = loop_body(&loop->node);
    const struct slot *input = body->inputs[LOOP_FIRST_CARRIED + index]->outputs;
    const struct slot *result = result_layer(body, index)->inputs->source;
    while (result->layer->node.op == &op_identity)
        result = result->layer->inputs->source;
    return result == input && !slot_has_one_use(input) &&
           slot_is_constant(layer_source(loop, LOOP_FIRST_CARRIED + index));
}

static bool has_news(const struct layer *loop)
{
    const struct node *n = &loop->node;
    const struct graph *body = loop_body(n);
    const int carried = loop_carried_count(n);
    for (int i = LOOP_FIRST_CARRIED + carried; i < n->input_count; i++)
        if (slot_is_constant(layer_source(loop, i)))
            return true;
    for (int i = 0; i < n->output_count; i++)
        if ((i < carried && is_carried_constant(loop, i)) ||
            (loop->outputs[i].feeds_shape && !layer_source(result_layer(body, i), 0)->feeds_shape))
            return true;
    return body->inputs[LOOP_CONDITION]->outputs->uses != NULL;
}

/* The body's plans may outlive the graph around it, so the constant borrows nothing from that. */
static bool bind_input(struct graph *body, int index, const struct tensor *value, struct error *err)
{
    struct layer *input = body->inputs[index];
    struct slot *constant = graph_add_constant(body, input->node.name, value, err);
    if (!constant)
        return false;
    graph_move_layer(body, constant->layer, input);
    slot_redirect(input->outputs, constant);
    return true;
}

/* Each is still handed from input to output, which costs nothing. */
static bool bind_carried(const struct layer *loop, struct graph *body, struct error *err)
{
    for (int i = 0; i < loop_carried_count(&loop->node); i++) {
        const int input = LOOP_FIRST_CARRIED + i;
        if (!is_carried_constant(loop, i))
            continue;
        if (!bind_input(body, input, loop->node.in[input], err))
            return false;
        layer_connect(result_layer(body, i), 0, body->inputs[input]->outputs);
    }
    return true;
}

/* The loop and the body lose those inputs. */
static bool bind_constants(struct pass_context *context, struct layer *loop, struct graph *body)
{
    const int count = loop->node.input_count;
    int kept = LOOP_FIRST_CARRIED + loop_carried_count(&loop->node);
    for (int i = kept; i < count; i++) {
        struct slot *source = layer_source(loop, i);
        layer_connect(loop, i, NULL);
        if (!slot_is_constant(source)) {
            body->inputs[kept] = body->inputs[i];
            layer_connect(loop, kept++, source);
            continue;
        }
        if (!bind_input(body, i, &source->tensor, context->err))
            return false;
        graph_remove_layer(body, body->inputs[i]);
        release_constant(context->graph, source);
    }
    body->input_count = (size_t)kept;
    loop->node.input_count = MIN(kept, count);
    return true;
}

static bool inform(struct pass_context *context, struct layer *loop, struct graph *body)
{
    const struct tensor truth = {DT_BOOL, .data = &(bool){true}};
    if (!bind_input(body, LOOP_CONDITION, &truth, context->err) ||
        !bind_carried(loop, body, context->err) || !bind_constants(context, loop, body))
        return false;
    for (int i = 0; i < loop->node.output_count; i++)
        layer_source(result_layer(body, i), 0)->feeds_shape |= loop->outputs[i].feeds_shape;
    loop_mark_shape_feeds(body, loop_carried_count(&loop->node));
    return true;
}

static enum rewrite bind_captured(struct pass_context *context, struct layer *loop)
{
    if (loop->node.op != &op_loop || !has_news(loop))
        return REWRITE_NO_MATCH;
    struct graph *body = graph_copy(loop_body(&loop->node), context->err);
    const struct attr attr = {"body", ATTR_GRAPH, .graph = body};
    const bool ok = body && inform(context, loop, body) &&
                    layer_set_attr(context->graph, loop, &attr, context->err);
    graph_unref(body);
    return done_if(ok);
}

const struct pass pass_bind_captured = {.name = "bind-captured", .rewrite = bind_captured};
