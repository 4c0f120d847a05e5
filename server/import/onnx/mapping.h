/* How ONNX operators reach the operator set. A node of the standard's domain with no mapping
 * becomes the operator of its name. A node of any other domain needs a mapping. */
#pragma once

#include "import/emit.h"

/* Native graphs, stored ones too, mean opset 29 for good. An operator that a later opset redefines
 * must be mapped onto that meaning. */
enum { OLDEST_OPSET = 1, NEWEST_OPSET = 29 };

#define MICROSOFT_DOMAIN "com.microsoft"

struct mapping {
    const char *name;
    /* Either edits the draft and emits it, or emits helpers and sets the draft's outputs. The
     * importer then names the outputs, and refuses the attributes that are left. */
    void (*map)(struct emitter *e, struct layer_draft *draft);
    /* What the importer checks first. The first min_inputs are never absent, but any input may be
     * UNKNOWN_SLOT. There is at least one output, and max_outputs of 0 means 1. */
    int min_inputs, max_inputs, max_outputs;
    int since, before;  /* the opsets that it is for; 0 leaves that end open */
    const char *domain; /* NULL for the standard's */
};

/* A row for an operator of ONNX Runtime's domain. */
#define MICROSOFT(...)                                                                             \
    {                                                                                              \
        __VA_ARGS__, .domain = MICROSOFT_DOMAIN                                                    \
    }

/* Each table ends with a zeroed row. */
extern const struct mapping onnx_old_opsets[], onnx_lowerings[], onnx_quantised[], onnx_microsoft[];
extern const struct mapping onnx_ml_features[], onnx_ml_linear[], onnx_ml_trees[];
extern const struct mapping onnx_ort_attention[], onnx_ort_fused[], onnx_ort_norms[];

/* The way out for a model that has an operator, or a variant of one, that inferd lacks. May be
 * NULL. */
const char *onnx_advice(const char *domain, const char *op);

extern const struct mapping onnx_compact[];
extern const struct mapping onnx_early_opsets[];

/* Softmax, LogSoftmax and Hardmax before opset 13. */
void onnx_map_old_softmax(struct emitter *e, struct layer_draft *draft);

/* All tables, NULL-terminated. */
extern const struct mapping *const onnx_mapping_tables[];

/* NULL if there is none. The standard's domain is "". */
const struct mapping *onnx_find_mapping(const char *domain, const char *name, int64_t opset);

/* Whether an operator of the standard has kept its meaning for so long that it can be trusted in
 * an opset beyond NEWEST_OPSET. A new attribute, input or type is refused in any case. */
bool onnx_op_is_settled(const char *name);

/* Notes a problem unless inferd has this ONNX element type. */
bool onnx_check_type(struct emitter *e, int64_t number);
