#include "ops/tuned/conv/stage.h"

#include "ops/tuned/conv/padding.h"

bool stage_prepare(struct stage *stage, const struct kernels *kernels, struct stage_source source,
                   struct preparation *preparation, struct workload *workload, struct error *err)
{
    const struct conv *conv = source.conv;
    const struct kernel_epilogue epilogue = epilogue_of(source.node);
    *stage = (struct stage){
        .bias =
            node_input(source.node, CONV_BIAS) ? source.weights + 1 : source.node->epilogue.bias,
        .bounds = {.low = epilogue.low, .high = epilogue.high},
        .activation = activation_of(kernels, source.node),
    };
    const struct weights_layout layout = {1,
                                          conv->output_channels,
                                          conv->taps,
                                          conv->group_inputs,
                                          .has_summary = conv_needs_summary(conv),
                                          .paired = source.paired};
    struct weights *weights = &stage->weights;
    if (!weights_prepare_from(source.weights, weights, kernels, layout, preparation, source.owner,
                              workload, err) ||
        !check_padding(conv, weights, err))
        return false;
    if (weights_are_narrow(weights))
        stage->wide_at =
            reserve_scratch(workload, weights->panels * weights->panel_size * sizeof(float));
    return true;
}

struct stage_call stage_bind(const struct stage *stage, const struct descriptor *d)
{
    const struct weights *weights = &stage->weights;
    struct stage_call call = {weights_get(weights, d), stage->bounds};
    if (stage->bias)
        call.epilogue.bias = input_floats(&d->node, stage->bias);
    call.may_flush = epilogue_may_flush(&call.epilogue, weights->layout.columns);
    if (weights_are_narrow(weights)) {
        float *wide = (float *)d->scratch + stage->wide_at / sizeof(float);
        weights_widen(weights, call.weights, weights->panels, wide);
        call.weights = wide;
    }
    return call;
}
