#include "import/onnx/mapping.h"

#include <string.h>

const struct mapping *const onnx_mapping_tables[] = {onnx_early_opsets,
                                                     onnx_old_opsets,
                                                     onnx_lowerings,
                                                     onnx_quantised,
                                                     onnx_compact,
                                                     onnx_microsoft,
                                                     onnx_ort_attention,
                                                     onnx_ort_fused,
                                                     onnx_ort_norms,
                                                     onnx_ml_features,
                                                     onnx_ml_linear,
                                                     onnx_ml_trees,
                                                     NULL};

static bool mapping_fits(const struct mapping *mapping, const char *domain, int64_t opset)
{
    return strcmp(mapping->domain ? mapping->domain : "", domain) == 0 && opset >= mapping->since &&
           (mapping->before == 0 || opset < mapping->before);
}

const struct mapping *onnx_find_mapping(const char *domain, const char *name, int64_t opset)
{
    for (const struct mapping *const *table = onnx_mapping_tables; *table; table++)
        for (const struct mapping *mapping = *table; mapping->name; mapping++)
            if (strcmp(mapping->name, name) == 0 && mapping_fits(mapping, domain, opset))
                return mapping;
    return NULL;
}

bool onnx_op_is_settled(const char *name)
{
    /* Introduced or redefined since opset 21. */
    static const char *const unsettled[] = {
        "Attention",
        "BitCast",
        "CausalConvWithState",
        "CumProd",
        "DequantizeLinear",
        "DequantizePacked",
        "Expm1",
        "GeGLU",
        "GroupNormalization",
        "GroupedMatMul",
        "HammingWindow",
        "LinearAttention",
        "Log1p",
        "LogCumSumExp",
        "Pack",
        "QuantizeLinear",
        "RMSNormalization",
        "RotaryEmbedding",
        "SwiGLU",
        "Swish",
        "TensorScatter",
        "Unpack",
    };
    for (size_t i = 0; i < COUNT_OF(unsettled); i++)
        if (strcmp(unsettled[i], name) == 0)
            return false;
    return true;
}
