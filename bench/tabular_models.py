"""Pipelines of scikit-learn, XGBoost and LightGBM, trained on made-up tables and exported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.common import shape_calculator
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

from cache import model_path

OPSETS = {"": 18, "ai.onnx.ml": 3}
NUMBERS = ["age", "income", "visits"]
CATEGORIES = ["city", "plan"]
CITIES = ["Lyon", "Oslo", "São Paulo", "東京", "Accra", "Perth", "Lima", "Pune", "Graz", "Cork"]
PLANS = ["free", "plus", "pro", ""]  # the last is how a string is missing
WORDS = ["slow", "late", "broken", "fine", "quick", "great", "the", "order", "was", "again"]
FEATURES = 32


def register_boosting_converters() -> None:
    """skl2onnx knows only scikit-learn. onnxmltools has the converters for the other two."""
    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    for classifier, regressor, convert in (
        (XGBClassifier, XGBRegressor, convert_xgboost),
        (LGBMClassifier, LGBMRegressor, convert_lightgbm),
    ):
        shapes = shape_calculator.calculate_linear_classifier_output_shapes
        update_registered_converter(
            classifier, classifier.__name__, shapes, convert, options=options
        )
        shapes = shape_calculator.calculate_linear_regressor_output_shapes
        update_registered_converter(
            regressor, regressor.__name__, shapes, convert, options={"split": None}
        )


def customers(rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """A table with missing values, and a score for each row that can be learnt from it."""
    rng = np.random.default_rng(seed)
    age, income = rng.uniform(18, 80, rows), rng.lognormal(10.5, 0.6, rows)
    visits = rng.poisson(4, rows)
    city, plan = rng.integers(len(CITIES), size=rows), rng.integers(len(PLANS), size=rows)
    words = rng.integers(len(WORDS), size=(rows, 5))
    score = np.sin(age / 9) + np.log(income / 36000) + visits / 4 * (plan - 1.5) / 2
    score += (city % 3 - 1) / 2 + (words < 3).sum(axis=1) / 4 + rng.normal(-0.4, 0.3, rows)
    columns = {"age": age, "income": income, "visits": visits}
    table = pd.DataFrame(
        {k: np.where(rng.random(rows) < 0.1, np.nan, x) for k, x in columns.items()}
    )
    table = table.astype(np.float32)
    table["city"] = pd.Series(np.array(CITIES)[city], dtype=object)
    table["plan"] = pd.Series(np.array(PLANS)[plan], dtype=object)
    table["review"] = pd.Series([" ".join(WORDS[i] for i in row) for row in words], dtype=object)
    return table, score


# Ways to prepare the numbers. Trees need no scaling, and most boosted ones take missing values.
RAW = "passthrough"
IMPUTED = SimpleImputer(strategy="median")
SCALED = make_pipeline(IMPUTED, StandardScaler())


def encoded(numbers: Any, ordinal: bool = False, text: bool = False) -> Any:
    categories = make_pipeline(
        SimpleImputer(missing_values="", strategy="constant", fill_value="none"),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        if ordinal
        else OneHotEncoder(handle_unknown="ignore"),
    )
    parts = [
        ("numbers", numbers, NUMBERS),
        ("categories", categories, CATEGORIES),
    ]
    words = [("words", TfidfVectorizer(ngram_range=(1, 2)), "review")] if text else []
    # XGBoost would take the zeros of a sparse matrix as missing.
    return ColumnTransformer([*parts, *words], sparse_threshold=0)


TARGETS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "value": lambda score: score,
    "0 or 1": lambda score: (score > 0).astype(np.int64),
    "0 to 2": lambda score: np.digitize(score, [-0.5, 0.5]),
    "two names": lambda score: np.where(score > 0, "leave", "stay"),
    "three names": lambda score: np.array(["low", "medium", "high"])[TARGETS["0 to 2"](score)],
}


@dataclass(frozen=True)
class Recipe:
    columns: Any
    model: Any
    target: str
    options: dict[str, Any] = field(default_factory=dict)  # of the converter
    fitting: dict[str, Any] = field(default_factory=dict)


BOOSTING: dict[str, Any] = {"n_estimators": 100, "n_jobs": 1, "random_state": 0}
PIPELINES = {
    "logistic_regression": Recipe(encoded(SCALED), LogisticRegression(), "two names"),
    "logistic_with_text": Recipe(encoded(SCALED, text=True), LogisticRegression(), "three names"),
    "random_forest": Recipe(
        encoded(IMPUTED), ensemble.RandomForestClassifier(50, random_state=0), "three names"
    ),
    "gradient_boosting": Recipe(
        encoded(IMPUTED, ordinal=True),
        ensemble.GradientBoostingClassifier(random_state=0),
        "two names",
    ),
    "histogram_boosting": Recipe(
        encoded(RAW), ensemble.HistGradientBoostingRegressor(random_state=0), "value"
    ),
    "support_vectors": Recipe(
        encoded(SCALED), SVC(probability=True, random_state=0), "three names"
    ),
    "nearest_neighbours": Recipe(
        encoded(SCALED), KNeighborsClassifier(), "0 to 2", {"optim": "cdist"}
    ),
    "perceptron": Recipe(
        encoded(SCALED), MLPClassifier(max_iter=30, random_state=0), "three names"
    ),
    "xgboost_classifier": Recipe(
        encoded(RAW), XGBClassifier(**BOOSTING), "0 or 1", {"zipmap": False}
    ),
    "xgboost_regressor": Recipe(encoded(RAW, ordinal=True), XGBRegressor(**BOOSTING), "value"),
    "lightgbm_classifier": Recipe(
        encoded(RAW), LGBMClassifier(verbose=-1, **BOOSTING), "three names"
    ),
    "lightgbm_categories": Recipe(
        encoded(RAW, ordinal=True),
        LGBMRegressor(verbose=-1, **BOOSTING),
        "value",
        fitting={"model__categorical_feature": [3, 4]},
    ),
}


def write(name: str, model: Any, sample: Any, options: Any = None) -> Path:
    path = model_path(f"tabular_{name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        to_onnx(model, sample, target_opset=OPSETS, options=options).SerializeToString()
    )
    return path


def export_pipeline(name: str, rows: int) -> tuple[Path, dict[str, np.ndarray], list[np.ndarray]]:
    """The file, inputs that it was not trained on, and the library's own answers to them."""
    recipe = PIPELINES[name]
    has_text = any(part[0] == "words" for part in recipe.columns.transformers)
    columns = NUMBERS + CATEGORIES + ["review"] * has_text
    table, score = customers(2000, seed=0)
    asked = customers(rows, seed=1)[0][columns]
    asked.loc[3::50, "city"] = "Atlantis"
    pipeline = Pipeline([("columns", recipe.columns), ("model", recipe.model)])
    pipeline.fit(table[columns], TARGETS[recipe.target](score), **recipe.fitting)
    answers = [pipeline.predict(asked)]
    answers += [pipeline.predict_proba(asked)] if is_classifier(recipe.model) else []
    # ONNX Runtime needs the locale to be installed, and its default often is not.
    options: dict[Any, Any] = {TfidfVectorizer: {"locale": "C.UTF-8"}}
    options |= {id(recipe.model): recipe.options} if recipe.options else {}
    inputs = {column: asked[[column]].to_numpy() for column in columns}
    return write(name, pipeline, table[columns][:1], options), inputs, answers


def features(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.standard_normal((rows, FEATURES), np.float32)


FORESTS = {
    "XGBoost, 500 trees of depth 8": XGBRegressor(
        n_estimators=500, max_depth=8, learning_rate=0.03, min_child_weight=0, n_jobs=1
    ),
    "LightGBM, 100 trees of 255 leaves": LGBMRegressor(num_leaves=255, verbose=-1, **BOOSTING),
    "LightGBM, 3 x 100 trees of 31 leaves": LGBMClassifier(verbose=-1, **BOOSTING),
    "Random forest, 50 full trees": ensemble.RandomForestClassifier(50, random_state=0),
}


def export_forest(title: str) -> Path:
    """These take a while to train, so the files are kept."""
    name = "".join(filter(str.isalnum, title.lower()))
    if model_path(f"tabular_{name}").exists():
        return model_path(f"tabular_{name}")
    rng, model = np.random.default_rng(0), FORESTS[title]
    x = features(rng, 30000)
    score = np.sin(x @ rng.normal(0, 0.3, (FEATURES, 8))).sum(axis=1) + x[:, 0] * x[:, 1]
    model.fit(x, TARGETS["0 to 2" if is_classifier(model) else "value"](score))
    return write(name, model, x[:1], {"zipmap": False} if is_classifier(model) else None)
