/* Linear models, support vector machines, and the distances that nearest neighbours need. */
#include "import/onnx/ml/scores.h"
#include "ops/tensor/codec.h"

/* The product of each row of x with each row of the weights. The bias may be NULL. */
static struct slot *emit_products(struct emitter *e, struct slot *x, struct slot *weights,
                                  struct slot *bias)
{
    return emit_with(e, "Gemm", OPERANDS(x, weights, bias), SETTINGS(int_attr("transB", 1)));
}

static struct slot *emit_linear(struct emitter *e, struct layer_draft *draft,
                                const struct tensor *intercepts, int64_t width)
{
    const struct tensor coefficients = take_floats(e, draft, "coefficients");
    struct slot *weights = emit_matrix(e, &coefficients, "coefficients", width), *bias = NULL;
    if (list_length(intercepts) > 0 && require_length(e, intercepts, "intercepts", width))
        bias = emit_list(e, intercepts, DT_F32);
    return emit_products(e, emit_features(e, draft, DT_F32), weights, bias);
}

static void lower_linear_regressor(struct emitter *e, struct layer_draft *draft)
{
    const int64_t width = draft_take_int(draft, "targets", 1);
    const struct tensor intercepts = take_floats(e, draft, "intercepts");
    struct slot *scores = emit_linear(e, draft, &intercepts, width);
    draft->outputs[0] = emit_transform(e, scores, width, take_transform(e, draft));
}

static struct tensor take_labels(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor labels =
        TAKE_LIST(e, draft, TYPES_LABEL, "classlabels_ints", "classlabels_strings");
    require_entries(e, &labels, "class labels");
    return labels;
}

static void lower_linear_classifier(struct emitter *e, struct layer_draft *draft)
{
    draft_take_int(draft, "multi_class", 0); /* says how it was trained */
    const enum post_transform transform = take_transform(e, draft);
    const struct tensor intercepts = take_floats(e, draft, "intercepts");
    const struct tensor labels = take_labels(e, draft);
    const int64_t width = list_length(list_length(&intercepts) > 0 ? &intercepts : &labels);
    struct slot *scores = emit_linear(e, draft, &intercepts, width);
    if (width == 1 && list_length(&labels) == 2) {
        struct slot *pair = emit_pair(e, scores, false, transform);
        finish_classifier(e, draft, &labels, emit_is_above(e, scores, 0), pair);
    } else if (require_length(e, &labels, "the class labels", width)) {
        struct slot *winners = emit_highest(e, scores);
        finish_classifier(e, draft, &labels, winners, emit_transform(e, scores, width, transform));
    }
}

static struct slot *emit_distances(struct emitter *e, struct slot *x, struct slot *points)
{
    return emit(e, "SquaredDistances", OPERANDS(x, emit(e, "Transpose", OPERANDS(points))));
}

static void lower_cdist(struct emitter *e, struct layer_draft *draft)
{
    const bool is_root = take_choice(e, draft, "metric", CHOICES("sqeuclidean", "euclidean"));
    struct slot *squares = emit_distances(e, draft->inputs[0], draft->inputs[1]);
    draft->outputs[0] = is_root ? emit(e, "Sqrt", OPERANDS(squares)) : squares;
}

struct svm {
    enum { KERNEL_LINEAR, KERNEL_POLY, KERNEL_RBF, KERNEL_SIGMOID } kernel;
    double gamma, coef0, degree;
    struct tensor vectors, coefficients, rho;
    enum post_transform transform;
};

static bool take_svm(struct emitter *e, struct layer_draft *draft, struct svm *svm)
{
    const struct tensor parameters = take_floats(e, draft, "kernel_params");
    *svm = (struct svm){0};
    svm->kernel = take_choice(e, draft, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
    svm->vectors = take_floats(e, draft, "support_vectors");
    svm->coefficients = take_floats(e, draft, "coefficients");
    svm->rho = take_floats(e, draft, "rho");
    svm->transform = take_transform(e, draft);
    if (list_length(&parameters) > 0) {
        if (!require_length(e, &parameters, "kernel_params", 3))
            return false;
        svm->gamma = tensor_get(&parameters, 0);
        svm->coef0 = tensor_get(&parameters, 1);
        svm->degree = tensor_get(&parameters, 2);
    }
    return require_entries(e, &svm->rho, "rho");
}

/* The kernel's value for each row and each of `count` support vectors. */
static struct slot *emit_kernel(struct emitter *e, const struct svm *svm, struct slot *x,
                                int64_t count)
{
    struct slot *vectors = emit_matrix(e, &svm->vectors, "support_vectors", count);
    if (svm->kernel == KERNEL_RBF) {
        struct slot *squares = emit_distances(e, x, vectors);
        struct slot *exponent =
            emit(e, "Mul", OPERANDS(squares, emit_scalar(e, DT_F32, -svm->gamma)));
        return emit(e, "Exp", OPERANDS(exponent));
    }
    struct slot *products = emit_products(e, x, vectors, NULL);
    if (svm->kernel == KERNEL_LINEAR)
        return products;
    struct slot *scaled = emit(e, "Mul", OPERANDS(products, emit_scalar(e, DT_F32, svm->gamma)));
    struct slot *shifted = emit(e, "Add", OPERANDS(scaled, emit_scalar(e, DT_F32, svm->coef0)));
    if (svm->kernel == KERNEL_SIGMOID)
        return emit(e, "Tanh", OPERANDS(shifted));
    return emit(e, "Pow", OPERANDS(shifted, emit_scalar(e, DT_F32, svm->degree)));
}

/* Weighs the columns of x, which are features or values of the kernel. */
static struct slot *emit_decisions(struct emitter *e, const struct svm *svm, struct slot *x,
                                   int64_t width)
{
    struct slot *weights = emit_matrix(e, &svm->coefficients, "coefficients", width);
    return emit_products(e, x, weights, emit_scalar(e, DT_F32, tensor_get(&svm->rho, 0)));
}

static void lower_svm_regressor(struct emitter *e, struct layer_draft *draft)
{
    const int64_t count = draft_take_int(draft, "n_supports", 0);
    const bool finds_outliers = draft_take_int(draft, "one_class", 0);
    struct svm svm;
    if (!take_svm(e, draft, &svm))
        return;
    struct slot *x = emit_features(e, draft, DT_F32);
    struct slot *y = emit_decisions(e, &svm, count > 0 ? emit_kernel(e, &svm, x, count) : x, 1);
    if (finds_outliers) {
        struct slot *is_inlier = emit(e, "Greater", OPERANDS(y, emit_scalar(e, DT_F32, 0)));
        struct slot *inlier = emit_scalar(e, DT_F32, 1), *outlier = emit_scalar(e, DT_F32, -1);
        y = emit(e, "Where", OPERANDS(is_inlier, inlier, outlier));
    }
    draft->outputs[0] = y;
}

static struct attr floats_attr(const char *name, const struct tensor *list)
{
    return (struct attr){name, ATTR_FLOATS, (size_t)list_length(list), .floats = list->data};
}

static void lower_svm_classifier(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor labels = take_labels(e, draft);
    const struct tensor counts = take_ints(e, draft, "vectors_per_class");
    const struct tensor slopes = take_floats(e, draft, "prob_a");
    const struct tensor shifts = take_floats(e, draft, "prob_b");
    const int64_t classes = list_length(&labels);
    struct svm svm;
    if (!take_svm(e, draft, &svm) || !require_length(e, &shifts, "prob_b", list_length(&slopes)))
        return;
    int64_t total = 0;
    for (int64_t i = 0; i < list_length(&counts); i++)
        if (!checked_add(total, tensor_get_int(&counts, i), &total))
            total = INT64_MAX;
    struct slot *x = emit_features(e, draft, DT_F32);
    if (total == 0) {
        struct slot *scores = emit_decisions(e, &svm, x, classes);
        struct slot *winners = emit_highest(e, scores);
        finish_classifier(e, draft, &labels, winners,
                          emit_transform(e, scores, classes, svm.transform));
        return;
    }
    if (!require_length(e, &counts, "vectors_per_class", classes))
        return;

    const bool has_probabilities = list_length(&slopes) > 0;
    struct attr attrs[] = {list_attr("vectors_per_class", &counts),
                           floats_attr("coefficients", &svm.coefficients),
                           floats_attr("rho", &svm.rho), floats_attr("prob_a", &slopes),
                           floats_attr("prob_b", &shifts)};
    struct slot *kernel = emit_kernel(e, &svm, x, total), *results[2];
    struct layer_draft votes = {.inputs = &kernel,
                                .input_count = 1,
                                .attrs = attrs,
                                .attr_count = has_probabilities ? 5 : 3,
                                .outputs = results,
                                .output_count = 2};
    emit_draft_as(e, &votes, &op_one_vs_one);
    struct slot *scores = results[0];
    if (has_probabilities || classes > 2)
        scores = emit_transform(e, scores, classes, svm.transform);
    else
        scores = emit_pair(e, scores, svm.transform == TRANSFORM_NONE, svm.transform);
    finish_classifier(e, draft, &labels, results[1], scores);
}

const struct mapping onnx_ml_linear[] = {
    ML("LinearClassifier", lower_linear_classifier, 1, 1, 2),
    ML("LinearRegressor", lower_linear_regressor, 1, 1),
    ML("SVMClassifier", lower_svm_classifier, 1, 1, 2),
    ML("SVMRegressor", lower_svm_regressor, 1, 1),
    MICROSOFT("CDist", lower_cdist, 2, 2),
    {0},
};
