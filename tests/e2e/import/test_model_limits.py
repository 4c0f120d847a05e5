"""The limits on what a model may ask of the importers and the optimizer."""

import grpc
import numpy as np
import onnx
import pytest
from onnx import helper

from support.client import Client, refused
from support.daemon import Daemon
from support.diagnosis import layer
from support.onnx_models import make_model, one_node_model

X = {"x": np.ones(2, np.float32)}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    flags = ["--max-nesting=9", "--max-rank=3", "--max-layers=12"]
    flags += ["--max-fold-memory=100000", "--max-fold-work=1000000"]
    daemon = Daemon(tmp_path_factory.mktemp("daemon") / "log", *flags)
    with Client(daemon.address) as connection:
        yield connection
    daemon.stop()


def chain(length):
    nodes = [layer("Neg", [f"n{i - 1}_out" if i else "x"], f"n{i}") for i in range(length)]
    return make_model(nodes, X)


def test_layers(strict):
    strict.load(chain(10), "m")  # its input and its output are layers too
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "12 layers", "--max-layers"):
        strict.load(chain(11), "m")


def test_layers_of_a_tflite_model(strict, test_data):
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "--max-layers"):
        strict.load(test_data / "tiny_vww_int8.tflite", "m")


def test_rank(strict):
    cube = {"x": np.ones((1, 2, 3), np.float32)}
    strict.load(one_node_model("Neg", cube), "m")
    with refused(grpc.StatusCode.UNIMPLEMENTED, "rank 4", "--max-rank"):
        strict.load(one_node_model("Neg", {"x": cube["x"][None]}), "m")
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "rank 4", "--max-rank"):
        strict.load(one_node_model("Unsqueeze", cube, {"axes": [0]}), "m")


def branches(depth):
    node = layer("Neg", ["x"], "leaf")
    for i in range(depth):
        inner, plain = (
            helper.make_graph([each], "branch", [], [onnx.ValueInfoProto(name=each.output[0])])
            for each in (node, layer("Abs", ["x"], f"else{i}"))
        )
        node = layer("If", ["c"], f"if{i}", then_branch=inner, else_branch=plain)
    return make_model([node], X | {"c": True})


def test_nesting(strict):
    strict.load(branches(2), "m")
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "--max-nesting"):
        strict.load(branches(3), "m")


@pytest.mark.parametrize(
    ("op", "constants", "flag"),
    [
        ("Expand", {"a": np.float32(2), "b": [200, 200]}, "--max-fold-memory"),
        ("MatMul", dict.fromkeys("ab", np.ones((90, 90), np.float32)), "--max-fold-work"),
    ],
)
def test_what_is_too_dear_to_fold_is_left_to_requests(strict, client, op, constants, flag):
    nodes = [layer(op, ["a", "b"], "dear"), layer("Add", ["dear_out", "x"], "sum")]
    inputs = {"x": np.float32(1)}
    model = make_model(nodes, inputs, constants)
    assert not client.load(model, "m").warnings
    (warning,) = strict.load(model, "m").warnings
    assert flag in warning
    assert '"dear"' in warning
    assert op in [planned.op for planned in strict.optimize("m").layers]
    result = strict.execute("m", inputs)["sum_out"]
    assert (result == {"Expand": 3, "MatMul": 91}[op]).all()


def test_folded_strings_count_by_their_length(strict):
    """Each Expand makes 80 bytes of pointers and 60 kB of text, so the third is left."""
    nodes = [layer("Expand", ["text", "count"], f"many{i}") for i in range(3)]
    text = "a" * 6000
    constants = {"text": np.array([text], object), "count": [10]}
    model = make_model(nodes, X, constants, [node.output[0] for node in nodes])
    (warning,) = strict.load(model, "m").warnings
    assert "--max-fold-memory" in warning
    assert '"many2"' in warning
    results = strict.execute("m", X)
    assert [len(each) for each in results["many2_out"]] == [len(text)] * 10
