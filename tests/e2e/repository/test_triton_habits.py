"""What Triton's repositories and clients rely on: version 0, optional inputs, and columns."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc import StatusCode
from onnx.helper import make_node

from support.client import Client, refused
from support.daemon import Daemon
from support.onnx_models import make_model, one_node_model
from support.repositories import NO_POLL, addend_of, adder, index, served, triton_client, write
from support.rest import Rest

X = np.float32([1, 2])
ALL_VERSIONS = "version_policy { all {} }"


def plus_default(default, shapes=None, x=X):
    """x + b, where b is an input and an initializer."""
    inputs = {"x": x, "b": np.float32(default)}
    nodes = [make_node("Add", ["x", "b"], ["y"])]
    return make_model(nodes, inputs, {"b": inputs["b"]}, shapes=shapes).SerializeToString()


VECTOR = one_node_model("Neg", {"x": X}, shapes={"x": ["n"]}).SerializeToString()
OPTIONAL = 'input {{ name: "b" optional: true {} }}\n'.format
MODELS = {
    "optional": (plus_default([3, 4]), OPTIONAL("dims: [2]")),
    "listed": (plus_default([3, 4]), 'input { name: "b" }'),
    "unlisted": (plus_default([3, 4]), 'input { name: "x" optional: true }'),
    "scalar": (plus_default(5), OPTIONAL("dims: [1]")),
    "reshaped": (
        plus_default([3, 4], {"b": ["n"]}),
        OPTIONAL("dims: [1, -1, 1] reshape { shape: [-1] }"),
    ),
    "batched": (
        plus_default([[3, 4]], {"x": ["n", 2], "b": ["n", 2]}, X[None]),
        OPTIONAL("dims: [2]") + "max_batch_size: 4",
    ),
    "misfit": (plus_default([3, 4], {"b": ["n"]}), OPTIONAL("dims: [1]")),
    "vector": (VECTOR, None),
    "stated": (VECTOR, 'input { name: "x" dims: [-1] }'),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    files = {f"{name}/1/model.onnx": model for name, (model, _) in MODELS.items()}
    files |= {f"{name}/config.pbtxt": text for name, (_, text) in MODELS.items() if text}
    folder = tmp_path_factory.mktemp("habits")
    started = Daemon(folder / "log", "--model-repository", write(folder / "models", files))
    yield started
    started.stop()


def y_of(client, name, **inputs):
    return client.execute(name, {k: np.float32(x) for k, x in inputs.items()})["y"].tolist()


def optional_inputs(daemon, name):
    with triton_client(daemon) as client:
        return [port.name for port in client.get_model_config(name).config.input if port.optional]


@pytest.mark.parametrize("backend", ["tuned", "reference"])
def test_an_optional_input_overrides_its_initializer(daemon, client, backend):
    client.optimize("optional", backend)
    assert y_of(client, "optional", x=X, b=[10, 20]) == [11, 22]
    assert y_of(client, "optional", x=X) == [4, 6]
    assert optional_inputs(daemon, "optional") == ["b"]
    with refused(StatusCode.INVALID_ARGUMENT, 'missing input: "x"'):
        y_of(client, "optional", b=X)


def test_a_default_fits_the_config(daemon, client):
    assert y_of(client, "scalar", x=X) == [6, 7]
    assert y_of(client, "scalar", x=X, b=[10]) == [11, 12]
    assert y_of(client, "reshaped", x=X) == [4, 6]
    assert y_of(client, "reshaped", x=X, b=[[[10]]]) == [11, 12]
    assert y_of(client, "batched", x=[X, -X]) == [[4, 6], [2, 2]]
    assert "its initializer is FP32 [2], which does not fit" in index(daemon)["misfit/1"][1]


def test_only_an_initializer_that_is_listed_as_optional_is(daemon, client):
    assert y_of(client, "listed", x=X, b=[10, 20]) == [11, 22]
    with refused(StatusCode.INVALID_ARGUMENT, 'missing input: "b"'):
        y_of(client, "listed", x=X)
    with refused(StatusCode.INVALID_ARGUMENT, 'no input "b"'):
        y_of(client, "unlisted", x=X, b=X)
    assert "has no initializer, so it is required" in client.describe("unlisted").warnings[0]
    assert optional_inputs(daemon, "listed") == optional_inputs(daemon, "unlisted") == []


def test_a_vector_may_come_as_a_column_unless_a_config_gives_its_dims(daemon, client):
    assert y_of(client, "vector", x=X) == y_of(client, "vector", x=X[:, None]) == [-1, -2]
    column = triton.InferInput("x", [2, 1], "FP32").set_data_from_numpy(X[:, None])
    with triton_client(daemon) as other:
        assert other.infer("vector", [column]).as_numpy("y").tolist() == [-1, -2]
    for name, x in [("vector", X[None]), ("stated", X[:, None])]:
        with refused(StatusCode.INVALID_ARGUMENT, "expected shape [-1]"):
            y_of(client, name, x=x)


def test_version_0_is_a_version_like_any_other(start_daemon, tmp_path):
    files = {
        "alone/0/model.onnx": adder(5),
        "alone/00/model.onnx": adder(6),
        "both/0/model.onnx": adder(7),
        "both/1/model.onnx": adder(8),
        "both/config.pbtxt": ALL_VERSIONS,
        "broken/0/model.onnx": b"junk",
    }
    root = write(tmp_path / "models", files)
    arguments = ("--model-repository", root, "--state-dir", tmp_path / "state", *NO_POLL)
    daemon = start_daemon(*arguments)
    assert served(daemon) == {"alone/0": 5, "both/0": 7, "both/1": 8}
    assert index(daemon)["broken/0"][0] == "UNAVAILABLE"
    assert Rest(daemon.address).metrics()['inferd_model_load_failed{model="broken",version="0"}']
    with Client(daemon.address) as client:
        assert (addend_of(client, "alone"), addend_of(client, "both")) == (5, 8)
        with refused(StatusCode.NOT_FOUND, 'no version "00"'):
            addend_of(client, "both", "00")
        client.unload("both", "0")
        client.load(adder(9), "alone")
    daemon.stop()
    assert served(start_daemon(*arguments)) == {"alone/0": 9, "both/1": 8}
