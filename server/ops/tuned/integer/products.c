/* What the ways of multiplying share: finding operands, and the epilogue. */
#include "ops/tuned/integer/products.h"

#include "ops/quant/integer.h"
#include "ops/tensor/codec.h"

struct image_operands layer_operands(const struct layer_call *call, size_t image)
{
    const struct integer_layer *layer = call->layer;
    int64_t input = (int64_t)image;
    int64_t matrix = 0;
    if (layer->batched)
        matmul_operands(&layer->shape, input, &input, &matrix);
    const size_t image_bytes = image_size(&layer->image) * dtype_size(call->input->type);
    const size_t matrix_bytes = layer_panels(layer) * layout_panel_size(&layer->panels.layout);
    return (struct image_operands){(const uint8_t *)call->input->data + input * image_bytes,
                                   call->weights + matrix * matrix_bytes};
}

struct panel_place panel_place(const struct integer_layer *layer, size_t index)
{
    const struct panel_layout *layout = &layer->panels.layout;
    const size_t group = layer->groups > 1 ? index / layout_panels(layout) : 0;
    const size_t column = (group ? index % layout_panels(layout) : index) * layout->width;
    return (struct panel_place){index, group, column, MIN(layout->width, layout->columns - column)};
}

static size_t first_output(const struct integer_layer *layer, const struct panel_place *place,
                           struct range pixels)
{
    return (pixels.first * layer->groups + place->group) * layer->panels.layout.columns +
           place->column;
}

struct requantize_job layer_ending(const struct layer_call *call, const struct panel_place *place,
                                   struct range pixels)
{
    struct requantize_job job = call->layer->epilogue;
    job.scales = call->columns[place->index].scales;
    job.pixels = pixels.end - pixels.first;
    job.columns = place->columns;
    job.output = call->output + first_output(call->layer, place, pixels) * job.element_size;
    return job;
}

struct scale_sums_job layer_float_ending(const struct layer_call *call,
                                         const struct panel_place *place, struct range pixels)
{
    const size_t first = first_output(call->layer, place, pixels);
    const size_t channel = place->group * call->layer->panels.layout.columns + place->column;
    struct scale_sums_job job = call->to_floats;
    job.pixels = pixels.end - pixels.first;
    job.columns = place->columns;
    job.scales += job.scales_vary ? channel : 0;
    job.row_scales = job.row_scales ? job.row_scales + pixels.first : NULL;
    job.bias = job.bias ? job.bias + channel : NULL;
    job.residual = job.residual ? job.residual + first : NULL;
    job.output += first;
    return job;
}

void layer_apply_epilogue(const struct layer_call *call, const struct panel_place *place,
                          void *sums, struct range pixels)
{
    if (call->layer->ending == ENDING_FLOATS) {
        struct scale_sums_job job = layer_float_ending(call, place, pixels);
        job.sums = sums;
        call->layer->kernels->scale_sums(&job);
    } else {
        struct requantize_job job = layer_ending(call, place, pixels);
        job.sums = sums;
        call->layer->end(&job);
    }
}

void layer_zero_points(const struct integer_layer *layer, const struct node *n,
                       struct columns *columns)
{
    const struct tensor *weights = n->in[INTEGER_WEIGHTS];
    const struct quant *quant = weights->quant;
    const struct tensor *given = quant ? NULL : node_input(n, INTEGER_WEIGHTS_ZERO);
    const struct panel_layout *layout = &layer->panels.layout;
    for (size_t channel = 0; channel < output_channels(layer); channel++) {
        const int64_t zero_point =
            quant   ? quant->zero_points[channel % quant->count]
            : given ? tensor_get_int(given, (int64_t)channel % tensor_count(given))
                    : 0;
        const size_t place = place_of(layer, channel);
        int16_t *pair = columns[place / layout->width].zero_points + place % layout->width * 2;
        pair[0] = pair[1] = (int16_t)(zero_point - layout_shift(layout, weights->type));
    }
}
