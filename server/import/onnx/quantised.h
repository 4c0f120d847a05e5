/* What the lowerings of quantised operators share. Each becomes its float operator between
 * DequantizeLinear and QuantizeLinear, which is its definition, and which the optimizer folds into
 * one integer layer. */
#pragma once

#include "import/onnx/mapping.h"

/* Marks a tensor as internal, so that it is never tapped and cannot prevent folding. */
struct slot *hidden(struct slot *slot);

/* An absent one is noted as a problem. */
struct slot *required_input(struct emitter *e, const struct layer_draft *draft, int index);

/* Integers with their scale and zero point, which are the draft's next two inputs. */
struct quantised_operand {
    struct slot *values, *scale, *zero_point;
};

/* Only the zero point may be absent. The scale becomes fp32. */
struct quantised_operand take_operand(struct emitter *e, const struct layer_draft *draft,
                                      int first);

/* `axis` matters only where there are many scales. */
struct slot *emit_dequantised(struct emitter *e, struct quantised_operand operand, int64_t axis);

/* The same by arithmetic, for parameters of any shape that is broadcast to the values. */
struct slot *emit_dequantised_broadcast(struct emitter *e, struct quantised_operand operand);

/* The layers that the dynamic quantiser writes, and that ONNX Runtime's optimizer joins. The bias
 * may be NULL. */
struct slot *emit_scaled_product(struct emitter *e, struct quantised_operand a,
                                 struct quantised_operand b, struct slot *bias);

/* Emits the draft as another operator on these inputs, and gives its first output. */
struct slot *emit_real(struct emitter *e, struct layer_draft *draft, const char *op,
                       struct operands inputs);

/* Quantises `real` into the draft's output. The scale and zero point are the inputs from `first`
 * on. Without a zero point, the output has the type of `like`. */
void emit_result(struct emitter *e, struct layer_draft *draft, struct slot *real, int first,
                 const struct slot *like);

void lower_qlinear_conv(struct emitter *e, struct layer_draft *draft);
