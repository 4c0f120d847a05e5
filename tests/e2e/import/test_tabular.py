"""Whole tabular pipelines in the shapes that converters write, and what is refused of them."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from onnx.helper import make_node

from support.ml_models import (
    CLASSES,
    CUSTOMER_FEATURES,
    boosted_pipeline,
    classifier_pipeline,
    customers,
    listed_trees,
    ml_model,
    ml_node,
    pipeline,
    table,
    unzipped,
)
from support.onnx_models import run_onnxruntime
from support.rest import Rest


def uniform(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def logistic_regression():
    return classifier_pipeline(
        "LinearClassifier",
        coefficients=uniform(3 * CUSTOMER_FEATURES),
        intercepts=uniform(3),
        post_transform="SOFTMAX",
    )


def random_forest():
    rng = np.random.default_rng(2)

    def leaf(_):
        return dict(enumerate(rng.dirichlet([1, 1, 1]) / 4))

    lists = listed_trees(rng, "class", leaf, 4, 10, CUSTOMER_FEATURES, ["BRANCH_LEQ"])
    return classifier_pipeline("TreeEnsembleClassifier", **lists)


def support_vectors():
    return classifier_pipeline(
        "SVMClassifier",
        kernel_type="RBF",
        kernel_params=[0.3, 0.0, 3.0],
        vectors_per_class=[2, 3, 4],
        support_vectors=uniform(9 * CUSTOMER_FEATURES),
        coefficients=uniform(18),
        rho=uniform(3),
        prob_a=[-1.0, -2.0, -1.5],
        prob_b=uniform(3),
    )


def nearest_neighbour():
    nodes = [
        make_node(
            "CDist", ["features", "points"], ["far"], domain="com.microsoft", metric="euclidean"
        ),
        make_node("ArgMin", ["far"], ["nearest"], axis=1),
        ml_node("ArrayFeatureExtractor", ["classes", "nearest"], ["row"]),
        make_node("Reshape", ["row", "line"], ["label"]),
    ]
    classes = np.array(CLASSES * 3, object)
    return pipeline(
        nodes, ["label"], points=uniform(9, CUSTOMER_FEATURES), classes=classes, line=[-1]
    )


def ordinal_regressor():
    """As LightGBM has categories: by their numbers, which nodes test for equality."""
    rng = np.random.default_rng(3)
    modes = ["BRANCH_LEQ", "BRANCH_EQ"]
    lists = listed_trees(rng, "target", lambda _: {0: rng.normal()}, 9, 5, 8, modes)
    nodes = [
        ml_node(
            "LabelEncoder", ["city"], ["id"], keys_strings=["Oslo", ""], values_floats=[0.0, 1]
        ),
        ml_node("Normalizer", ["features"], ["unit"], norm="MAX"),
        ml_node("FeatureVectorizer", ["id", "age", "unit"], ["all"], inputdimensions=[1, 2, 5]),
        ml_node("TreeEnsembleRegressor", ["all"], ["y"], n_targets=1, **lists),
    ]
    return pipeline(nodes, ["y"])


PIPELINES = [
    boosted_pipeline,
    logistic_regression,
    nearest_neighbour,
    ordinal_regressor,
    random_forest,
    support_vectors,
]


def assert_agree(actual, expected):
    assert actual.keys() == expected.keys()
    for name, y in expected.items():
        if y.dtype == object:
            assert_array_equal(actual[name], y, strict=True)
        else:
            assert_allclose(actual[name], y, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("make", PIPELINES)
def test_a_pipeline_agrees_with_onnx_runtime_and_is_batched(client, make):
    model, name = make(), f"tabular_{make.__name__}"
    client.load(model, name)
    for backend in ("tuned", "reference"):
        client.optimize(name, backend)
        for rows in (1, 200):
            inputs = customers(rows)
            assert_agree(client.execute(name, inputs), unzipped(run_onnxruntime(model, inputs)))
        assert client.describe(name).batched, client.describe(name).unbatched_reason
    assert all(len(y) == 0 for y in client.execute(name, customers(0)).values())


def test_a_rows_answer_has_the_same_bits_in_any_batch(client):
    rng = np.random.default_rng(4)
    lists = listed_trees(rng, "target", lambda _: {0: rng.normal()}, 40, 6, 4)
    x = table(rng, 700, 4)
    model = ml_model(
        [ml_node("TreeEnsembleRegressor", ["x"], ["y"], n_targets=1, **lists)], {"x": x}
    )
    client.load(model, "tabular_bits")
    expected = run_onnxruntime(model, {"x": x})["y"]
    for rows in (1, 7, 65, 700):
        assert_array_equal(client.execute("tabular_bits", {"x": x[-rows:]})["y"], expected[-rows:])


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8"])
def test_no_precision_moves_a_value_across_a_threshold(client, precision):
    nodes = [
        make_node("MatMul", ["x", "w"], ["same"]),
        ml_node("TreeEnsembleRegressor", ["same"], ["y"], **stump(nodes_values=[1.0, 0, 0])),
    ]
    x = np.float32([[1, 0], [1.0001, 0]])
    client.load(ml_model(nodes, {"x": x}, {"w": np.eye(2, dtype=np.float32)}), "tabular_exact")
    client.optimize("tabular_exact", precision=precision)
    assert_array_equal(client.execute("tabular_exact", {"x": x})["y"], np.float32([[0.1], [0.2]]))


def test_zip_map_is_a_table_whose_classes_have_names(client, daemon):
    model, inputs = boosted_pipeline(), customers(2)
    client.load(model, "tabular_zip")
    assert not client.describe("tabular_zip").warnings
    body = {
        "inputs": [
            {
                "name": name,
                "datatype": "BYTES" if x.dtype == object else "FP32",
                "shape": x.shape,
                "data": x.tolist(),
            }
            for name, x in inputs.items()
        ],
        "outputs": [{"name": "output_probability", "parameters": {"classification": 1}}],
    }
    best = Rest(daemon.address).post("/v2/models/tabular_zip/infer", body).json()["outputs"][0]
    assert best["shape"] == [2, 1]
    expected = run_onnxruntime(model, inputs)["output_label"]
    assert [text.split(":")[2] for text in best["data"]] == list(expected)


def test_a_missing_number_is_no_category(client):
    nodes = [
        make_node("Cast", ["x"], ["whole"], to=TensorProto.INT64),
        ml_node("OneHotEncoder", ["whole"], ["y"], cats_int64s=[0, 1]),
    ]
    x = np.float32([0, np.nan, 1.5, np.inf])
    client.load(ml_model(nodes, {"x": x}), "tabular_nan")
    assert client.execute("tabular_nan", {"x": x})["y"].tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]


def test_an_unknown_category_is_named_if_the_model_allows_none(client):
    node = ml_node("OneHotEncoder", ["x"], ["y"], cats_strings=["Oslo"], zeros=0)
    x = np.array(["Oslo", "Quito"], object)
    client.load(ml_model([node], {"x": x}), "tabular_unknown")
    with pytest.raises(grpc.RpcError, match=r"Quito.* is not a category that the model knows"):
        client.execute("tabular_unknown", {"x": x})


@pytest.mark.parametrize("op", ["DictVectorizer", "CastMap"])
def test_a_map_as_input_is_refused_with_the_way_out(client, op):
    given = {"int64_vocabulary": [1]} if op == "DictVectorizer" else {"max_map": 2}
    model = ml_model([ml_node(op, ["x"], ["y"], **given)], {"x": np.float32([0])})
    value = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(TensorProto.INT64, value))
    with pytest.raises(grpc.RpcError, match=f"{op} .no protocol can carry.*ColumnTransformer"):
        client.load(model, "tabular_refused")


def stump(**changes):
    return {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0, 0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [0.1, 0.2],
    } | changes


def test_nodes_may_be_listed_in_any_order_after_the_root(client):
    lists = stump(nodes_nodeids=[9, 2, 1], target_nodeids=[2, 1])
    x = np.float32([[-1], [1]])
    client.load(
        ml_model([ml_node("TreeEnsembleRegressor", ["x"], ["y"], **lists)], {"x": x}), "any"
    )
    assert_array_equal(client.execute("any", {"x": x})["y"], np.float32([[0.2], [0.1]]))


def test_long_lists_of_small_numbers_load(client):
    """Each element has two bytes in the file, and would cost protobuf-c thirty times that."""
    count = (1 << 18) + 100
    given = {"keys_int64s": [*[0] * count, -1, 300], "values_strings": [*[""] * count, "né", "b"]}
    x = np.array([300, -1, 0, 1])
    client.load(ml_model([ml_node("LabelEncoder", ["x"], ["y"], **given)], {"x": x}), "long_lists")
    assert client.execute("long_lists", {"x": x})["y"].tolist() == ["b", "né", "", "_Unused"]


@pytest.mark.parametrize("base", [0.0, -0.15])
def test_boosted_trees_with_no_negative_leaf_pick_the_likelier_class(client, base):
    lists = {name.replace("target_", "class_"): value for name, value in stump().items()}
    del lists["n_targets"]
    lists |= {"classlabels_int64s": [0, 1], "base_values": [base], "post_transform": "LOGISTIC"}
    x = np.float32([[-1], [1]])
    node = ml_node("TreeEnsembleClassifier", ["x"], ["label", "p"], **lists)
    client.load(ml_model([node], {"x": x}), "tabular_positive")
    answer = client.execute("tabular_positive", {"x": x})
    margins = np.array([0.1, 0.2]) + base
    assert_allclose(answer["p"][:, 1], 1 / (1 + np.exp(-margins)), rtol=1e-6)
    assert_array_equal(answer["label"], margins > 0)


TREES = "TreeEnsembleRegressor"
MALFORMED = [
    (TREES, stump(nodes_truenodeids=[0, 0, 0]), "form a cycle"),
    (TREES, stump(nodes_truenodeids=[7, 0, 0]), "tree 0 has no node 7"),
    (TREES, stump(nodes_nodeids=[0, 1, 1]), "lists node 1 twice"),
    (TREES, stump(nodes_featureids=[-1, 0, 0]), "feature -1 is outside"),
    (TREES, stump(nodes_featureids=[2, 0, 0]), "read 3 features, but a row has 2"),
    (TREES, stump(nodes_values=[0.0]), "expected 3 entries in nodes_values"),
    (TREES, stump(nodes_modes=["BRANCH", "LEAF", "LEAF"]), "nodes_modes=.*BRANCH"),
    (TREES, stump(target_ids=[0, 1]), "target 1 is outside"),
    (TREES, stump(target_nodeids=[1]), "expected 2 entries"),
    (TREES, stump(n_targets=1 << 40), "expected 1 to 131072 targets"),
    (TREES, stump(base_values=[1.0, 2.0]), "expected 1 entries in base_values"),
    ("Scaler", {"offset": [1.0] * 3, "scale": [1.0] * 3}, "broadcast"),
    ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2}, "do not make 2 rows"),
    ("LinearRegressor", {"coefficients": [1.0], "post_transform": "CUBE"}, "CUBE"),
    ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys, but 2 values"),
    ("LabelEncoder", {"keys_strings": ["a"], "values_int64s": [1]}, "the keys are BYTES"),
    ("LabelEncoder", {"keys_floats": [1.0], "keys_int64s": [1]}, "it has both"),
    ("SVMRegressor", {"coefficients": [1.0], "rho": [0.0], "n_supports": 1}, "no support_vectors"),
    ("ZipMap", {"classlabels_int64s": [1, 2, 3]}, "3 labels for scores of shape"),
]


@pytest.mark.parametrize(("op", "attributes", "message"), MALFORMED)
def test_parameters_that_do_not_fit_are_refused(client, op, attributes, message):
    x = {"x": np.zeros((1, 2), np.float32)}
    with pytest.raises(grpc.RpcError, match=message):
        client.load(ml_model([ml_node(op, ["x"], ["y"], **attributes)], x), "tabular_refused")
        client.execute("tabular_refused", x)
