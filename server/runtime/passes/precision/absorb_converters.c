/* A product in bf16 rounds its operands as it reads them, where the tuned backend has a kernel that
 * does so. The converters before it then go. Results are unchanged. */
#include "ops/quant/convert.h"
#include "ops/tuned/backend.h"
#include "runtime/passes/precision/converters.h"

enum { MOST_INPUTS = 8 };

static struct layer *converter_of(const struct layer *layer, int input)
{
    return producer_of(layer_source(layer, input), &op_convert_fp32_to_bf16);
}

static uint32_t operand_bits(const struct node *n)
{
    return INPUT_BIT(operand_count(n)) - 1;
}

static bool tuned_takes(const struct layer *layer, uint32_t absorbed)
{
    struct tensor *inputs[MOST_INPUTS];
    struct node trial = layer->node;
    for (int i = 0; i < trial.input_count; i++)
        inputs[i] = absorbed & INPUT_BIT(i) ? converter_of(layer, i)->node.in[0] : trial.in[i];
    trial.in = inputs;
    trial.rounded_inputs = operand_bits(&trial);
    return !tuned_declines(&trial);
}

static enum rewrite absorb_converters(struct pass_context *context, struct layer *layer)
{
    struct node *n = &layer->node;
    if (context->options->backend != BACKEND_TUNED || context->options->all_fp32 ||
        !layer->narrowed || operand_count(n) == 0 || n->input_count > MOST_INPUTS)
        return REWRITE_NO_MATCH;
    uint32_t absorbed = 0;
    for (int i = 0; i < operand_count(n); i++) {
        if (n->in[i]->type != DT_BF16)
            return REWRITE_NO_MATCH;
        absorbed |= converter_of(layer, i) ? INPUT_BIT(i) : 0;
    }
    /* A convolution whose weights come with the request rounds only its image. */
    if (!tuned_takes(layer, absorbed)) {
        absorbed &= INPUT_BIT(0);
        if (!tuned_takes(layer, absorbed))
            return REWRITE_NO_MATCH;
    }
    n->rounded_inputs = operand_bits(n);
    for (int i = 0; i < operand_count(n); i++) {
        struct layer *converter = absorbed & INPUT_BIT(i) ? converter_of(layer, i) : NULL;
        if (!converter)
            continue;
        layer_connect(layer, i, layer_source(converter, 0));
        if (!layer_is_used(converter))
            graph_remove_layer(context->graph, converter);
    }
    return REWRITE_DONE;
}

const struct pass pass_absorb_converters = {.name = "absorb-converters",
                                            .rewrite = absorb_converters};
