/* A product in bf16 writes its output in bf16 if every reader would round it anyway, which halves
 * the traffic. Results are unchanged. */
#include "ops/tuned/backend.h"
#include "runtime/passes/pass.h"

enum { MOST_VIEWS = 8 }; /* in a row between the writer and a reader */

static bool is_view(const struct input_slot *use)
{
    return (use->layer->node.op->flags & OP_VIEW) && use_index(use) == 0;
}

/* Sets the type of a tensor and of its views. */
static void set_type(struct slot *slot, enum dtype type, int views)
{
    slot->tensor.type = type;
    FOR_EACH_USE (use, slot)
        if (is_view(use) && views < MOST_VIEWS)
            set_type(use->layer->outputs, type, views + 1);
}

static bool readers_take_it(const struct slot *slot, int views)
{
    FOR_EACH_USE (use, slot) {
        const struct node *reader = &use->layer->node;
        if (is_view(use) && views < MOST_VIEWS) {
            if (!readers_take_it(use->layer->outputs, views + 1))
                return false;
        } else if (!(reader->rounded_inputs & INPUT_BIT(use_index(use))) ||
                   tuned_declines(reader)) {
            return false;
        }
    }
    return true;
}

static enum rewrite store_in_bf16(struct pass_context *context, struct layer *layer)
{
    (void)context;
    struct slot *output = layer->outputs;
    if (!layer->node.rounded_inputs || output->tensor.type != DT_F32)
        return REWRITE_NO_MATCH;
    set_type(output, DT_BF16, 0);
    if (!tuned_declines(&layer->node) && readers_take_it(output, 0))
        return REWRITE_DONE;
    set_type(output, DT_F32, 0);
    return REWRITE_NO_MATCH;
}

const struct pass pass_store_in_bf16 = {.name = "store-in-bf16", .rewrite = store_in_bf16};
