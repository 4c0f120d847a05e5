/* How the regressors and classifiers of ai.onnx.ml begin and end. Where the specification is
 * silent, as it is about two classes with one score, the answers are ONNX Runtime's. */
#pragma once

#include "import/onnx/mapping.h"
#include "import/onnx/ml/lists.h"

/* The numbers are those of TreeEnsemble. */
enum post_transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
};

enum post_transform take_transform(struct emitter *e, struct layer_draft *draft);

/* A vector becomes a table of one row. Any other shape stays. */
struct slot *emit_rows(struct emitter *e, struct slot *x);

/* The same for the draft's input, which must be numbers, as FP32 or FP64. */
struct slot *emit_features(struct emitter *e, const struct layer_draft *draft, enum dtype type);

/* FP64 if the draft's input is, and otherwise FP32. */
enum dtype widest_float(const struct layer_draft *draft);

/* Of scores [rows, width]. In the operators before TreeEnsemble, which use the second, only PROBIT
 * changes a lone score. */
struct slot *emit_any_transform(struct emitter *e, struct slot *scores,
                                enum post_transform transform);
struct slot *emit_transform(struct emitter *e, struct slot *scores, int64_t width,
                            enum post_transform transform);

/* Two classes' scores from the second's, s, which is [rows, 1]. They are (-s, s) for a margin or
 * before LOGISTIC, and otherwise (1 - s, s). No softmax is applied to them. */
struct slot *emit_pair(struct emitter *e, struct slot *score, bool is_margin,
                       enum post_transform transform);

/* The index of each row's class: that of its first highest score, or of one score [rows, 1],
 * whether it is above a threshold. */
struct slot *emit_highest(struct emitter *e, struct slot *scores);
struct slot *emit_is_above(struct emitter *e, struct slot *score, double threshold);

/* Gives a classifier its outputs. */
void finish_classifier(struct emitter *e, struct layer_draft *draft, const struct tensor *labels,
                       struct slot *winners, struct slot *scores);

#define TYPES_LABEL (TYPE_BIT(DT_I64) | TYPE_BIT(DT_STRING))

/* A row of a table of mappings. */
#define ML(...)                                                                                    \
    {                                                                                              \
        __VA_ARGS__, .domain = "ai.onnx.ml"                                                        \
    }
