"""The operators of ai.onnx.ml on random parameters, against ONNX Runtime."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from onnx import helper, numpy_helper

from differential import Case, Difference, by_onnxruntime, compare
from support.ml_models import ML, linked_trees, listed_trees, table

INPUTS = (np.float32, np.float64, np.int64, np.int32)
WORDS = np.array(["", "a", "ab", "b", "né", "a longer word than the rest"], object)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
SUMMED = 2e-5
# ONNX Runtime computes it in fp32, in which it cancels near 0.5.
PROBIT = 2e-3


@dataclass
class MlCase(Case):
    version: int = 3
    domain: str = ML

    def build(self, constant=()):
        model, inputs = super().build(constant)
        model.graph.node[0].domain = self.domain
        model.opset_import.append(helper.make_opsetid(self.domain, self.version))
        return model, inputs


def floats(draw, count, low=-1, high=1):
    return draw.tensor([count], np.float32, low, high).tolist()


def rows(draw, features, types=INPUTS, missing=False):
    """A table, or now and then one row as a vector."""
    count, dtype = draw.choice([1, 2, 9, 70]), draw.dtype(types)
    x = (
        table(draw.rng, count, features, dtype)
        if missing
        else draw.tensor([count, features], dtype)
    )
    return x[0] if draw.chance(0.15) else x


def words(draw, shape):
    return draw.rng.choice(WORDS, shape)


def labels(draw, count, integers="classlabels_ints"):
    if draw.chance():
        return {"classlabels_strings": [f"class {i}" for i in range(count)]}
    return {integers: [int(x) for x in draw.rng.permutation(20)[:count] - 5]}


def extractor(draw, op):
    shape = draw.shape(1, 3)
    x = words(draw, shape) if draw.chance(0.3) else draw.tensor(shape, draw.dtype(INPUTS))
    return MlCase(op, [x, draw.tensor(draw.shape(0, 2), np.int64, 0, shape[-1] - 1)])


def binarizer(draw, op):
    return MlCase(op, [np.nan_to_num(table(draw.rng, 9, 3))], draw.some(threshold=0.5))


def category_mapper(draw, op):
    x = words(draw, draw.shape(1)) if draw.chance() else draw.tensor(draw.shape(1), np.int64)
    defaults = draw.some(default_int64=77, default_string="none")
    if op == "LabelEncoder":
        return MlCase(op, [x], {"classes_strings": list(WORDS[:4]), **defaults}, version=1)
    return MlCase(op, [x], {"cats_strings": WORDS[:4], "cats_int64s": [3, -1, 0, 2], **defaults})


def feature_vectorizer(draw, op):
    count, dtype = draw.integer(1, 9), draw.dtype(INPUTS)
    shapes = [[count, *draw.shape(1, 2)] for _ in range(draw.integer(1, 3))]
    widths = [int(np.prod(x[1:])) if draw.chance() else draw.integer(1, 9) for x in shapes]
    return MlCase(op, [draw.tensor(x, dtype) for x in shapes], {"inputdimensions": widths})


def imputer(draw, op):
    features = draw.integer(1, 9)
    x, count = rows(draw, features, (np.float32, np.int64), True), draw.choice([1, features])
    if x.dtype == np.int64:
        values = {"imputed_value_int64s": list(range(9, 9 + count)), "replaced_value_int64": -1}
    else:
        mark = draw.choice([np.nan, 0.0, 1.5])
        values = {"imputed_value_floats": floats(draw, count), "replaced_value_float": mark}
    return MlCase(op, [x], values)


LISTS = {"strings": list(WORDS[:4]), "int64s": [3, -1, 0, 2], "floats": [0.5, np.nan, 0.0, -2.0]}
DEFAULTS = {"strings": ("string", "none"), "int64s": ("int64", 77), "floats": ("float", 7.5)}


def label_encoder(draw, op):
    if draw.chance(0.15):
        return category_mapper(draw, op)
    keys, values = draw.choice(list(LISTS)), draw.choice(list(LISTS))
    x = table(draw.rng, 9, 3, np.int64 if keys == "int64s" else np.float32)
    x = words(draw, draw.shape(1)) if keys == "strings" else x
    name, default = DEFAULTS[values]
    given = {f"keys_{keys}": LISTS[keys], f"values_{values}": LISTS[values]}
    if keys == "floats" or draw.chance():
        given |= draw.some(**{f"default_{name}": default})
        # Against the specification, ONNX Runtime finds no NaN among the keys before version 4.
        return MlCase(op, [x], given, version=4 if keys == "floats" else draw.choice([2, 4]))
    given = {
        "keys_tensor": np.array(LISTS[keys], x.dtype),
        "values_tensor": np.array(LISTS["floats"], np.float64),
        "default_tensor": np.array([7.5]),
    }
    return MlCase(op, [x], {k: numpy_helper.from_array(v) for k, v in given.items()}, version=4)


def normalizer(draw, op):
    x = rows(draw, draw.integer(1, 19))
    x[0] *= draw.chance()
    return MlCase(op, [x], {"norm": draw.choice(["MAX", "L1", "L2"])}, tolerance=SUMMED)


def one_hot_encoder(draw, op):
    if draw.chance(0.4):
        return MlCase(op, [words(draw, draw.shape(1, 3))], {"cats_strings": WORDS[:4]})
    x = draw.tensor(draw.shape(1, 3), draw.dtype(INPUTS[:3]))
    return MlCase(op, [x], {"cats_int64s": [3, -1, 0, draw.choice([2, 1 << 40])]})


def scaler(draw, op):
    """A tree's threshold may lie next to a scaled value, so these must be equal."""
    features = draw.integer(1, 19)
    count = draw.choice([1, features])
    given = {"offset": floats(draw, count), "scale": floats(draw, count)}
    return MlCase(op, [rows(draw, features)], given)


def linear_classifier(draw, op):
    features, classes = draw.integer(1, 19), draw.integer(2, 5)
    width = 1 if classes == 2 and draw.chance() else classes
    given = {"coefficients": floats(draw, width * features), "intercepts": floats(draw, width)}
    given |= draw.some(post_transform=draw.choice(TRANSFORMS), multi_class=1)
    return MlCase(op, [rows(draw, features)], given | labels(draw, classes), 2, tolerance=SUMMED)


def linear_regressor(draw, op):
    features, width = draw.integer(1, 19), draw.integer(1, 3)
    given = {"coefficients": floats(draw, width * features), "targets": width}
    given |= draw.some(post_transform=draw.choice(TRANSFORMS), intercepts=floats(draw, width))
    return MlCase(op, [rows(draw, features, [np.float32])], given, tolerance=SUMMED)


def kernel(draw, vectors, features):
    return {
        "kernel_type": draw.choice(["LINEAR", "POLY", "RBF", "SIGMOID"]),
        "kernel_params": [0.1, draw.choice([0.0, 0.5]), float(draw.integer(1, 4))],
        "support_vectors": floats(draw, vectors * features),
    }


def svm_classifier(draw, op):
    features, classes = draw.integer(1, 9), draw.integer(2, 4)
    pairs = classes * (classes - 1) // 2
    given = labels(draw, classes) | draw.some(post_transform=draw.choice(TRANSFORMS[:3]))
    if classes > 2 and draw.chance(0.2):  # of two, ONNX Runtime may pick the lower score
        given |= {"coefficients": floats(draw, classes * features), "rho": floats(draw, 1)}
        given |= {"kernel_params": [0.0] * 3}
    else:
        counts = [draw.integer(1, 6) for _ in range(classes)]
        given |= kernel(draw, sum(counts), features) | {"vectors_per_class": counts}
        given |= {"coefficients": floats(draw, (classes - 1) * sum(counts))}
        given |= {"rho": floats(draw, pairs)}
        if draw.chance():
            given |= {"prob_a": floats(draw, pairs, -2, -0.5), "prob_b": floats(draw, pairs)}
    return MlCase(op, [rows(draw, features)], given, 2, tolerance=SUMMED)


def svm_regressor(draw, op):
    features, vectors = draw.integer(1, 9), draw.integer(0, 9)
    given = {"coefficients": floats(draw, vectors or features), "rho": floats(draw, 1)}
    given |= kernel(draw, vectors or 1, features) | {"n_supports": vectors}
    given |= {"one_class": int(draw.chance(0.3))}
    return MlCase(op, [rows(draw, features, [np.float32])], given, tolerance=SUMMED)


def forest(draw, prefix, leaf, features):
    return listed_trees(draw.rng, prefix, leaf, draw.integer(4, 8), draw.integer(1, 4), features)


def in_doubles(draw, x, given):
    """Version 3 has tensors for the parameters of a model that takes doubles."""
    if x.dtype != np.float64 or draw.chance():
        return given
    for name in [key for key in given if key.endswith(("_values", "_weights", "_hitrates"))]:
        given[f"{name}_as_tensor"] = numpy_helper.from_array(np.float64(given.pop(name)))
    return given


def tree_classifier(draw, op):
    """A random forest has a weight for each class in a leaf, and boosting a tree for each class.
    With two classes both have only one score."""
    features, classes = draw.integer(1, 5), draw.choice([2, 2, 3, 5])
    width, is_boosted = 1 if classes == 2 else classes, draw.chance()

    def leaf(tree):
        if is_boosted:
            return {tree % width: floats(draw, 1)[0]}
        return dict(enumerate(floats(draw, width, 0, 0.2)))

    given = forest(draw, "class", leaf, features) | labels(draw, classes, "classlabels_int64s")
    if is_boosted:
        given |= draw.some(base_values=floats(draw, width))
    if width > 1:  # or ONNX Runtime passes over a class that no tree has reached
        given.setdefault("base_values", [0.0] * width)
    elif "base_values" not in given and draw.chance(0.2):
        given["class_ids"] = [1] * len(given["class_ids"])
    given |= draw.some(post_transform=draw.choice(TRANSFORMS[:3]))
    x = np.atleast_2d(rows(draw, features, missing=True))
    return MlCase(op, [x], in_doubles(draw, x, given), 2, tolerance=SUMMED)


def tree_regressor(draw, op):
    features, width = draw.integer(1, 5), draw.choice([1, 1, 3])

    def leaf(tree):
        # ONNX Runtime leaves out the base value of a target that no tree has reached.
        return {i: floats(draw, 1)[0] for i in range(width) if i * tree == 0 or draw.chance()}

    given = forest(draw, "target", leaf, features) | {"n_targets": width}
    given |= draw.some(
        aggregate_function=draw.choice(["SUM", "AVERAGE", "MIN", "MAX"]),
        base_values=floats(draw, width),
        post_transform=draw.choice(TRANSFORMS),
    )
    x = np.atleast_2d(rows(draw, features, INPUTS[:2], missing=True))
    return MlCase(op, [x], in_doubles(draw, x, given), tolerance=SUMMED)


def tree_ensemble(draw, op):
    features, dtype = draw.integer(1, 5), draw.dtype(INPUTS[:2])
    given = linked_trees(
        draw.rng, dtype, draw.integer(1, 3), draw.integer(1, 5), draw.integer(1, 4), features
    )
    given |= draw.some(aggregate_function=draw.integer(0, 3), post_transform=draw.integer(0, 2))
    x = table(draw.rng, draw.choice([1, 9, 70]), features, dtype)
    return MlCase(op, [x], given, version=5, tolerance=SUMMED)


def cdist(draw, op):
    features, dtype = draw.integer(1, 9), draw.dtype(INPUTS[:2])
    points = [draw.tensor([draw.choice([1, 9, 300]), features], dtype) for _ in range(2)]
    metric = {"metric": draw.choice(["euclidean", "sqeuclidean"])}
    # ONNX Runtime takes |a|² - 2ab + |b|², which cancels.
    return MlCase(op, points, metric, version=1, domain="com.microsoft", tolerance=3e-3)


def transformed_by_numpy(case):
    [sums] = by_onnxruntime(replace(case, attributes=case.attributes | {"post_transform": 0}))
    is_softmax, powers = case.attributes["post_transform"] == 1, np.exp(sums)
    return [powers / (powers.sum(axis=1, keepdims=True) if is_softmax else 1 + powers)]


SWAPPED_TRANSFORMS = Difference(
    "ONNX Runtime has the numbers of SOFTMAX and LOGISTIC the wrong way round",
    lambda case: case.attributes.get("post_transform") in (1, 2),
    transformed_by_numpy,
)


def has_only_positive_margins(case):
    given = case.attributes
    if case.op != "TreeEnsembleClassifier" or given.get("post_transform") != "LOGISTIC":
        return False
    weights = given.get("class_weights") or numpy_helper.to_array(given["class_weights_as_tensor"])
    return len(classes_of(case)) == 2 and min(weights) >= 0


def classes_of(case):
    given = case.attributes
    if "classlabels_strings" in given:
        return np.array(given["classlabels_strings"], object)
    return np.int64(given["classlabels_int64s"])


def labelled_by_probability(case):
    _, probabilities = by_onnxruntime(case)
    return [classes_of(case)[probabilities.argmax(axis=1)], probabilities]


UNLIKELY_LABEL = Difference(
    "ONNX Runtime compares a margin with 0.5 if no leaf is negative, and so may pick the less "
    "likely class",
    has_only_positive_margins,
    labelled_by_probability,
)

CASES = {
    "ArrayFeatureExtractor": extractor,
    "Binarizer": binarizer,
    "CategoryMapper": category_mapper,
    "CDist": cdist,
    "FeatureVectorizer": feature_vectorizer,
    "Imputer": imputer,
    "LabelEncoder": label_encoder,
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "Normalizer": normalizer,
    "OneHotEncoder": one_hot_encoder,
    "Scaler": scaler,
    "SVMClassifier": svm_classifier,
    "SVMRegressor": svm_regressor,
    "TreeEnsemble": tree_ensemble,
    "TreeEnsembleClassifier": tree_classifier,
    "TreeEnsembleRegressor": tree_regressor,
}


@pytest.mark.parametrize("op", CASES)
def test_operator(client, op):
    rounds = 20 if op.endswith("Classifier") else 10
    compare(client, op, CASES[op], [SWAPPED_TRANSFORMS, UNLIKELY_LABEL], rounds=rounds)


def test_probit(client):
    def probabilities(draw, op):
        width = draw.integer(1, 3)
        given = {"coefficients": floats(draw, width, 0.05, 1), "targets": width}
        x = draw.tensor([9, 1], np.float32, 0.05, 0.95)
        return MlCase(op, [x], given | {"post_transform": "PROBIT"}, tolerance=PROBIT)

    compare(client, "LinearRegressor", probabilities, rounds=3)
