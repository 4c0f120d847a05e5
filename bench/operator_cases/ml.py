"""The operators of ai.onnx.ml, on a table of some thousands of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operator_cases.case import F32, I64, Case, data, uniform, weights
from support.ml_models import ML, linked_trees, listed_trees

FEATURES = 32
TABLE = (4000, FEATURES)
COLUMN = (20000, 1)


def ml_case(op: str, *operands: Any, **attributes: Any) -> Case:
    return Case(f"{ML}.{op}", *operands, **attributes)


def cases() -> Iterator[Case]:
    rng, x = np.random.default_rng(0), data(TABLE)

    def floats(count: int) -> Any:
        return rng.uniform(-1, 1, count).astype(F32).tolist()

    codes, keys = uniform(COLUMN, 0, 60, I64), list(range(50))
    yield ml_case("ArrayFeatureExtractor", x, [3, 1, 30, 7])
    yield ml_case("Binarizer", x, threshold=0.5)
    yield ml_case("CategoryMapper", codes, cats_int64s=keys, cats_strings=list(map(str, keys)))
    yield ml_case("FeatureVectorizer", x, x, inputdimensions=[FEATURES] * 2)
    yield ml_case("Imputer", x, imputed_value_floats=floats(FEATURES), replaced_value_float=np.nan)
    yield ml_case("LabelEncoder", codes, keys_int64s=keys, values_floats=floats(50))
    yield ml_case("Normalizer", x, norm="L2")
    yield ml_case("OneHotEncoder", codes, cats_int64s=keys)
    yield ml_case("Scaler", x, offset=floats(FEATURES), scale=floats(FEATURES))

    linear = {"coefficients": floats(3 * FEATURES), "intercepts": floats(3)}
    classes = {"outputs": 2, "classlabels_ints": [0, 1, 2]}
    yield ml_case("LinearClassifier", x, post_transform="SOFTMAX", **linear, **classes)
    yield ml_case("LinearRegressor", x, targets=3, **linear)
    kernel = {"kernel_type": "RBF", "kernel_params": [0.01, 0.0, 3.0], "rho": floats(3)}
    kernel["support_vectors"] = floats(300 * FEATURES)
    votes = {"coefficients": floats(600), "vectors_per_class": [100] * 3}
    yield ml_case("SVMClassifier", x, **kernel, **votes, **classes)
    yield ml_case("SVMRegressor", x, coefficients=floats(300), n_supports=300, **kernel)
    yield Case("com.microsoft.CDist", data((200, FEATURES)), weights(*TABLE), metric="euclidean")

    yield ml_case("TreeEnsemble", x, ml_opset=5, **linked_trees(rng, F32, 1, 50, 6, FEATURES))
    shape = (60, 6, FEATURES, ["BRANCH_LEQ"], 0.05)
    trees = listed_trees(rng, "target", lambda _: {0: rng.normal()}, *shape)
    yield ml_case("TreeEnsembleRegressor", x, n_targets=1, **trees)
    trees = listed_trees(rng, "class", lambda tree: {tree % 3: rng.normal()}, *shape)
    yield ml_case("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[0, 1, 2], **trees)
