/* Operators on the compact types, and on weights that are quantised in blocks. */
#include "import/onnx/quantised.h"
#include "ops/staged.h"
#include "ops/tensor/formats.h"

/* Elements of a compact type are moved in a wider one that holds all their values. */
static void lower_move(struct emitter *e, struct layer_draft *draft)
{
    const enum dtype type = draft->inputs[0]->tensor.type;
    if (!dtype_in(type, TYPES_COMPACT)) {
        emit_draft(e, draft);
        return;
    }
    const enum dtype wide = dtype_in(type, TYPES_COMPACT_INTEGER) ? DT_I8 : DT_F32;
    for (int i = 0; i < draft->input_count; i++)
        if (draft->inputs[i] && draft->inputs[i]->tensor.type == type)
            draft->inputs[i] = emit_cast(e, draft->inputs[i], wide);
    emit_draft(e, draft);
    draft->outputs[0] = emit_with(e, "Cast", OPERANDS(hidden(draft->outputs[0])),
                                  SETTINGS(int_attr("to", type), int_attr("saturate", 0)));
}

const struct mapping onnx_compact[] = {
    {"Pad", lower_move, 2, 4, .since = 21},
    {"Transpose", lower_move, 1, 1, .since = 21},
    {0},
};
