/* The operators of ai.onnx.ml that prepare features, and those that make or read maps. */
#include <math.h>

#include "import/onnx/ml/scores.h"
#include "ops/tensor/codec.h"

/* Parameters are for each feature, so the input must not be broadcast to them. */
static struct slot *shaped_like(struct emitter *e, struct slot *y, struct slot *x)
{
    return emit(e, "Reshape", OPERANDS(y, emit(e, "Shape", OPERANDS(x))));
}

static void lower_extractor(struct emitter *e, struct layer_draft *draft)
{
    struct slot *indices = emit(e, "Reshape", OPERANDS(draft->inputs[1], emit_one_int(e, -1)));
    draft->outputs[0] = emit_with(e, "Gather", OPERANDS(emit_rows(e, draft->inputs[0]), indices),
                                  SETTINGS(int_attr("axis", -1)));
}

static void lower_binarizer(struct emitter *e, struct layer_draft *draft)
{
    const enum dtype type = widest_float(draft);
    struct slot *x = draft->inputs[0];
    struct slot *threshold = emit_scalar(e, type, draft_take_float(draft, "threshold", 0));
    struct slot *is_above = emit(e, "Greater", OPERANDS(emit_cast(e, x, type), threshold));
    draft->outputs[0] = emit_cast(e, is_above, x->tensor.type);
}

/* Each input is cut, or padded with zeros, to its stated width. */
static void lower_feature_vectorizer(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor widths = take_ints(e, draft, "inputdimensions");
    if (!require_length(e, &widths, "inputdimensions", draft->input_count))
        return;
    for (int i = 0; i < draft->input_count; i++) {
        const int64_t width = tensor_get_int(&widths, i);
        if (!draft->inputs[i] || width < 0) {
            problem_add(e->problems, PROBLEM_MALFORMED, "input %d is absent, or its width negative",
                        i);
            return;
        }
        struct slot *rows = emit_rows(e, emit_cast(e, draft->inputs[i], DT_F32));
        struct slot *table = emit(e, "Flatten", OPERANDS(rows));
        struct slot *given = emit_with(e, "Shape", OPERANDS(table), SETTINGS(int_attr("start", 1)));
        struct slot *more = emit(e, "Sub", OPERANDS(emit_one_int(e, width), given));
        struct slot *pads =
            emit_with(e, "Concat", OPERANDS(emit_ints(e, (const int64_t[]){0, 0, 0}, 3), more),
                      SETTINGS(int_attr("axis", 0)));
        draft->inputs[i] = emit(e, "Pad", OPERANDS(table, pads));
    }
    draft->outputs[0] = emit_with(e, "Concat", (struct operands){draft->inputs, draft->input_count},
                                  SETTINGS(int_attr("axis", 1)));
}

static void lower_imputer(struct emitter *e, struct layer_draft *draft)
{
    struct slot *x = draft->inputs[0], *is_missing;
    const struct tensor values =
        TAKE_LIST(e, draft, TYPES_NUMBER, "imputed_value_floats", "imputed_value_int64s");
    const float real = draft_take_float(draft, "replaced_value_float", 0);
    int64_t integer = draft_take_int(draft, "replaced_value_int64", 0);
    if (!require_entries(e, &values, "imputed values"))
        return;
    if (!tensor_is_real(&x->tensor)) {
        struct slot *mark = emit_constant(e, NULL, &(struct tensor){DT_I64, .data = &integer});
        is_missing = emit(e, "Equal", OPERANDS(emit_cast(e, x, DT_I64), mark));
    } else if (isnan(real)) {
        is_missing = emit(e, "IsNaN", OPERANDS(x));
    } else {
        is_missing = emit(e, "Equal", OPERANDS(x, emit_scalar(e, x->tensor.type, real)));
    }
    struct slot *imputed = emit_list(e, &values, x->tensor.type);
    draft->outputs[0] = shaped_like(e, emit(e, "Where", OPERANDS(is_missing, imputed, x)), x);
}

/* A row whose norm is zero stays as it is. MAX is the highest value, not the largest magnitude. */
static void lower_normalizer(struct emitter *e, struct layer_draft *draft)
{
    const int p = take_choice(e, draft, "norm", CHOICES("MAX", "L1", "L2"));
    struct slot *x = emit_cast(e, draft->inputs[0], DT_F32);
    if (p > 0) {
        draft->outputs[0] = emit_with(e, "LpNormalization", OPERANDS(x),
                                      SETTINGS(int_attr("axis", -1), int_attr("p", p)));
        return;
    }
    struct slot *lowest = emit_scalar(e, DT_F32, -INFINITY);
    struct slot *numbers = emit(e, "Where", OPERANDS(emit(e, "IsNaN", OPERANDS(x)), lowest, x));
    struct slot *highest = emit(e, "ReduceMax", OPERANDS(numbers, emit_one_int(e, -1)));
    struct slot *is_zero = emit(e, "Equal", OPERANDS(highest, emit_scalar(e, DT_F32, 0)));
    struct slot *norm = emit(e, "Where", OPERANDS(is_zero, emit_scalar(e, DT_F32, 1), highest));
    draft->outputs[0] = emit(e, "Div", OPERANDS(x, norm));
}

static void lower_scaler(struct emitter *e, struct layer_draft *draft)
{
    const enum dtype type = widest_float(draft);
    const struct tensor offset = take_floats(e, draft, "offset");
    const struct tensor scale = take_floats(e, draft, "scale");
    struct slot *y = emit_cast(e, draft->inputs[0], type);
    if (list_length(&offset) > 0)
        y = emit(e, "Sub", OPERANDS(y, emit_list(e, &offset, type)));
    if (list_length(&scale) > 0)
        y = emit(e, "Mul", OPERANDS(y, emit_list(e, &scale, type)));
    draft->outputs[0] = shaped_like(e, emit_cast(e, y, DT_F32), draft->inputs[0]);
}

/* What an element that is not a key becomes, where the values have this type. */
static struct tensor take_default(struct emitter *e, struct layer_draft *draft, enum dtype type)
{
    const struct tensor given = TAKE_LIST(e, draft, TYPES_MOVABLE, "default_tensor");
    const char *text = draft_take_string(draft, "default_string", "_Unused");
    const int64_t integer = draft_take_int(draft, "default_int64", -1);
    const float real = draft_take_float(draft, "default_float", -0.0F);
    if (list_length(&given) > 0 || type == DT_NONE)
        return given;
    if (type == DT_STRING)
        return list_of_strings(e, &text, 1);
    const struct tensor fallback = new_list(e, type, 1);
    if (list_length(&fallback) > 0 && tensor_is_real(&fallback))
        tensor_set(&fallback, 0, real);
    else if (list_length(&fallback) > 0)
        tensor_set_int(&fallback, 0, integer);
    return fallback;
}

/* Converters cast a column of floats to look it up among integers. The encoders truncate by
 * themselves, and so a missing value stays unknown, where the cast would make it category 0. */
static struct slot *before_truncation(struct slot *x)
{
    if (!x->layer || x->layer->node.op != &op_cast || x->tensor.type != DT_I64)
        return x;
    struct slot *source = layer_source(x->layer, 0);
    return dtype_in(source->tensor.type, TYPES_FLOAT) ? source : x;
}

static void emit_look_up(struct emitter *e, struct layer_draft *draft, const struct tensor *keys,
                         const struct tensor *values)
{
    const struct tensor fallback = take_default(e, draft, values->type);
    if (require_entries(e, keys, "keys") && require_entries(e, values, "values"))
        draft->outputs[0] = emit_with(
            e, "LabelEncoder", OPERANDS(before_truncation(draft->inputs[0])),
            SETTINGS(tensor_attr("keys_tensor", keys), tensor_attr("values_tensor", values),
                     tensor_attr("default_tensor", &fallback)));
}

static void lower_label_encoder(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor keys = TAKE_LIST(e, draft, TYPES_MOVABLE, "keys_tensor", "keys_strings",
                                         "keys_int64s", "keys_floats");
    const struct tensor values = TAKE_LIST(e, draft, TYPES_MOVABLE, "values_tensor",
                                           "values_strings", "values_int64s", "values_floats");
    emit_look_up(e, draft, &keys, &values);
}

/* The input's type says which way to go. */
static void emit_two_way(struct emitter *e, struct layer_draft *draft, const struct tensor *strings,
                         const struct tensor *integers)
{
    if (draft->inputs[0]->tensor.type == DT_STRING)
        emit_look_up(e, draft, strings, integers);
    else
        emit_look_up(e, draft, integers, strings);
}

static void lower_first_label_encoder(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor strings = TAKE_LIST(e, draft, TYPE_BIT(DT_STRING), "classes_strings");
    const struct tensor indices = new_list(e, DT_I64, list_length(&strings));
    for (int64_t i = 0; i < list_length(&indices); i++)
        tensor_set_int(&indices, i, i);
    emit_two_way(e, draft, &strings, &indices);
}

static void lower_category_mapper(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor strings = TAKE_LIST(e, draft, TYPE_BIT(DT_STRING), "cats_strings");
    const struct tensor integers = take_ints(e, draft, "cats_int64s");
    emit_two_way(e, draft, &strings, &integers);
}

static void lower_one_hot_encoder(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor keys = TAKE_LIST(e, draft, TYPES_LABEL, "cats_int64s", "cats_strings");
    const int64_t zeros = draft_take_int(draft, "zeros", 1);
    if (require_entries(e, &keys, "categories"))
        draft->outputs[0] =
            emit_with(e, "OneHotEncoder", OPERANDS(before_truncation(draft->inputs[0])),
                      SETTINGS(tensor_attr("keys_tensor", &keys), int_attr("zeros", zeros)));
}

static void lower_zip_map(struct emitter *e, struct layer_draft *draft)
{
    const struct tensor labels =
        TAKE_LIST(e, draft, TYPES_LABEL, "classlabels_int64s", "classlabels_strings");
    if (require_entries(e, &labels, "class labels"))
        draft->outputs[0] = emit_with(e, "ZipMap", OPERANDS(draft->inputs[0]),
                                      SETTINGS(tensor_attr("labels", &labels)));
}

/* A map can only be an input of the model. */
static void refuse_map(struct emitter *e, struct layer_draft *draft)
{
    problem_add(e->problems, PROBLEM_OPERATOR,
                "ai.onnx.ml.%s [no protocol can carry its input, a map; export the steps after it, "
                "or use a ColumnTransformer with an input for each column]",
                draft->op);
    draft->attr_count = 0;
}

const struct mapping onnx_ml_features[] = {
    ML("ArrayFeatureExtractor", lower_extractor, 2, 2),
    ML("Binarizer", lower_binarizer, 1, 1),
    ML("CastMap", refuse_map, 1, 1),
    ML("CategoryMapper", lower_category_mapper, 1, 1),
    ML("DictVectorizer", refuse_map, 1, 1),
    ML("FeatureVectorizer", lower_feature_vectorizer, 1, ANY_COUNT),
    ML("Imputer", lower_imputer, 1, 1),
    ML("LabelEncoder", lower_first_label_encoder, 1, 1, .before = 2),
    ML("LabelEncoder", lower_label_encoder, 1, 1, .since = 2),
    ML("Normalizer", lower_normalizer, 1, 1),
    ML("OneHotEncoder", lower_one_hot_encoder, 1, 1),
    ML("Scaler", lower_scaler, 1, 1),
    ML("ZipMap", lower_zip_map, 1, 1),
    {0},
};
