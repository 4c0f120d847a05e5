"""Models with the operators of ai.onnx.ml, in the shapes that skl2onnx and onnxmltools write."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.onnx_models import Arrays, make_model

ML = "ai.onnx.ml"
MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")

# From a tree's number, a leaf's weights by target.
Leaf = Callable[[int], dict[int, float]]


def ml_node(op: str, inputs: Sequence[str], outputs: Sequence[str], **given: Any) -> onnx.NodeProto:
    return helper.make_node(op, inputs, outputs, domain=ML, **given)


def ml_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Arrays,
    constants: Arrays | None = None,
    outputs: Sequence[str] | None = None,
    version: int = 3,
) -> onnx.ModelProto:
    """As make_model, for any number of rows. The output of a ZipMap is declared as maps."""
    shapes = {name: ["rows", *np.shape(x)[1:]] for name, x in inputs.items()}
    model = make_model(nodes, inputs, constants, outputs, shapes=shapes)
    model.opset_import.extend(
        [helper.make_opsetid(ML, version), helper.make_opsetid("com.microsoft", 1)]
    )
    zipped = {node.output[0]: node for node in nodes if node.op_type == "ZipMap"}
    for output in model.graph.output:
        if node := zipped.get(output.name):
            key = TensorProto.STRING if node.attribute[0].strings else TensorProto.INT64
            score = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
            maps = helper.make_sequence_type_proto(helper.make_map_type_proto(key, score))
            output.type.CopyFrom(maps)
    return model


def unzipped(results: Arrays) -> dict[str, np.ndarray]:
    """ONNX Runtime's lists of maps as tables. It sorts the keys, as the converters do."""
    return {
        name: np.array([[row[key] for key in sorted(row)] for row in y], np.float32)
        if isinstance(y, list)
        else y
        for name, y in results.items()
    }


def table(rng: np.random.Generator, rows: int, features: int, dtype: Any = np.float32) -> Any:
    """Halves, which often equal a split. A tenth of floats are missing."""
    values = rng.integers(-6, 7, (rows, features)) / 2
    if np.issubdtype(dtype, np.floating):
        values[rng.random(values.shape) < 0.1] = np.nan
    return values.astype(dtype)


def listed_trees(
    rng: np.random.Generator,
    prefix: str,
    leaf: Leaf,
    trees: int,
    depth: int,
    features: int,
    modes: Sequence[str] = MODES,
    pruned: float = 0.2,
) -> dict[str, Any]:
    """The attributes of a TreeEnsembleClassifier, with the prefix "class", or of a regressor, with
    "target". `pruned` is the chance that a node is a leaf before that depth."""
    lists = defaultdict(list)
    for tree in range(trees):
        depths = [0]
        for node, own_depth in enumerate(depths):
            is_leaf = own_depth == depth or rng.random() < pruned
            fields = {
                "treeids": tree,
                "nodeids": node,
                "modes": "LEAF" if is_leaf else modes[int(rng.integers(len(modes)))],
                "featureids": int(rng.integers(features)),
                "values": float(rng.integers(-6, 7) / 2),
                "truenodeids": 0 if is_leaf else len(depths),
                "falsenodeids": 0 if is_leaf else len(depths) + 1,
                "missing_value_tracks_true": int(rng.integers(2)),
                "hitrates": 1.0,
            }
            for name, value in fields.items():
                lists[f"nodes_{name}"].append(value)
            if not is_leaf:
                depths += [own_depth + 1] * 2
                continue
            for target, weight in leaf(tree).items():
                entry = {"treeids": tree, "nodeids": node, "ids": target, "weights": weight}
                for name, value in entry.items():
                    lists[f"{prefix}_{name}"].append(value)
    return dict(lists)


def linked_trees(
    rng: np.random.Generator, dtype: Any, targets: int, trees: int, depth: int, features: int
) -> dict[str, Any]:
    """The attributes of a TreeEnsemble, with every mode."""
    lists: dict[str, list[Any]] = defaultdict(list)
    member = len(MODES)

    def add_leaf() -> int:
        lists["leaf_targetids"].append(int(rng.integers(targets)))
        lists["leaf_weights"].append(rng.uniform(-1, 1))
        return len(lists["leaf_weights"]) - 1

    def add_node(height: int) -> int:
        node = len(lists["nodes_modes"])
        lists["nodes_modes"].append(int(rng.integers(member + 1)))
        lists["nodes_featureids"].append(int(rng.integers(features)))
        lists["nodes_splits"].append(rng.integers(-6, 7) / 2)
        lists["nodes_missing_value_tracks_true"].append(int(rng.integers(2)))
        if lists["nodes_modes"][node] == member:
            lists["membership_values"] += [*rng.permutation(13)[: rng.integers(1, 10)] / 2, np.nan]
        for side in ("true", "false"):
            lists[f"nodes_{side}leafs"].append(int(height == 1 or rng.random() < 0.2))
            lists[f"nodes_{side}nodeids"].append(0)
        for side in ("true", "false"):
            is_leaf = lists[f"nodes_{side}leafs"][node]
            lists[f"nodes_{side}nodeids"][node] = add_leaf() if is_leaf else add_node(height - 1)
        return node

    roots = [add_node(depth) for _ in range(trees)]
    types = dict.fromkeys(["leaf_weights", "nodes_splits", "membership_values"], dtype)
    types["nodes_modes"] = np.uint8
    attributes = {
        name: numpy_helper.from_array(np.array(values, types[name])) if name in types else values
        for name, values in lists.items()
    }
    return {**attributes, "tree_roots": roots, "n_targets": targets}


CITIES = ["Lyon", "Oslo", "São Paulo"]
CLASSES = ["keep", "leave", "upgrade"]


def customers(rows: int, seed: int = 0) -> dict[str, np.ndarray]:
    """An input for each column, with missing values and a city that no model knows."""
    rng = np.random.default_rng(seed)
    return {
        "age": table(rng, rows, 1),
        "spend": table(rng, rows, 1),
        "city": rng.choice(np.array([*CITIES, "", "Quito"], object), (rows, 1)),
    }


CUSTOMER_FEATURES = 2 + len(CITIES)


def pipeline(
    model_nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], **constants: Any
) -> Any:
    """A ColumnTransformer for `customers`, which gives the model its input "features"."""
    nodes = [
        helper.make_node("Concat", ["age", "spend"], ["numbers"], axis=1),
        ml_node(
            "Imputer",
            ["numbers"],
            ["imputed"],
            imputed_value_floats=[0.5, -1.0],
            replaced_value_float=np.nan,
        ),
        ml_node("Scaler", ["imputed"], ["scaled"], offset=[0.3, -0.1], scale=[0.7, 1.3]),
        ml_node("OneHotEncoder", ["city"], ["hot"], cats_strings=CITIES, zeros=1),
        helper.make_node("Reshape", ["hot", "table_shape"], ["cities"]),
        helper.make_node("Concat", ["scaled", "cities"], ["features"], axis=1),
        *model_nodes,
    ]
    constants["table_shape"] = np.array([-1, len(CITIES)])
    return ml_model(nodes, customers(1), constants, outputs)


def classifier_pipeline(op: str, **attributes: Any) -> Any:
    """It ends in a ZipMap, as skl2onnx's do by default."""
    nodes = [
        ml_node(op, ["features"], ["label", "scores"], classlabels_strings=CLASSES, **attributes),
        helper.make_node("Identity", ["label"], ["output_label"]),
        ml_node("ZipMap", ["scores"], ["output_probability"], classlabels_strings=CLASSES),
    ]
    return pipeline(nodes, ["output_label", "output_probability"])


def boosted_pipeline(trees: int = 6, depth: int = 3) -> Any:
    rng = np.random.default_rng(1)

    def leaf(tree: int) -> dict[int, float]:
        return {tree % len(CLASSES): rng.uniform(-1, 1)}

    lists = listed_trees(rng, "class", leaf, trees, depth, CUSTOMER_FEATURES, ["BRANCH_LT"])
    return classifier_pipeline(
        "TreeEnsembleClassifier", post_transform="SOFTMAX", base_values=[0.5] * 3, **lists
    )
