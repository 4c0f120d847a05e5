"""A request that nobody wants any more gives up its worker, even in the middle of one layer."""

import time

import grpc
import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from support.client import Client, to_tensor
from support.daemon import PATIENCE_SECONDS, Daemon
from support.onnx_models import make_model, one_node_model
from support.stubs import runtime_pb2

X = {"x": np.float32([0.5])}


def layer(op, *operands, **attributes):
    """One layer. An operand that is a list stands for x, expanded to that shape."""
    nodes, constants, names = [], {}, []
    for index, operand in enumerate(operands):
        names.append(f"operand{index}")
        if isinstance(operand, list):
            constants[f"shape{index}"] = np.int64(operand)
            nodes.append(make_node("Expand", ["x", f"shape{index}"], [names[-1]]))
        else:
            constants[names[-1]] = operand
    return make_model([*nodes, make_node(op, names, ["y"], **attributes)], X, constants)


def suppression(count):
    """The boxes are apart, so each is compared with all before it."""
    corners = np.arange(count, dtype=np.float32).reshape(1, count, 1) * 2
    boxes = corners + np.float32([0, 0, 1, 1])
    return layer("NonMaxSuppression", boxes, [1, 20, count], np.int64([count]))


def lstm(steps, hidden):
    weights = [np.zeros((1, 4 * hidden, width), np.float32) for width in (1, hidden)]
    nodes = [
        make_node("Expand", ["x", "shape"], ["sequence"]),
        make_node("LSTM", ["sequence", "w", "r"], ["", "y"], hidden_size=hidden),
    ]
    constants = {"shape": np.int64([steps, 1, 1]), "w": weights[0], "r": weights[1]}
    return make_model(nodes, X, constants)


def search(count):
    """Each search reads to the end of the text, from every start."""
    nodes = [
        make_node("Cast", ["x"], ["number"], to=TensorProto.STRING),
        make_node("StringConcat", ["number", "letters"], ["text"]),
        make_node("Expand", ["text", "shape"], ["texts"]),
        make_node(
            "Tokenizer",
            ["texts"],
            ["y"],
            domain="com.microsoft",
            tokenexp="a+b",
            mark=0,
            mincharnum=1,
            pad_value="",
        ),
    ]
    return make_model(nodes, X, {"letters": np.array("a" * 2000, object), "shape": [count]})


# Each would take minutes at least, and most of them within one tile.
LONG = 1 << 21
LAYERS = {
    "Conv": lambda: layer("Conv", [1, 1, 2 * LONG], [1, 1, LONG]),
    "ConvTranspose": lambda: layer("ConvTranspose", [1, 1, LONG], [1, 1, LONG]),
    "LRN": lambda: layer("LRN", [1, LONG, 1], size=LONG),
    "LSTM": lambda: lstm(steps=50_000, hidden=1024),
    "LpPool": lambda: layer("LpPool", [1, 1, 2 * LONG], kernel_shape=[LONG]),
    "MaxPool": lambda: layer("MaxPool", [1, 1, 2 * LONG], kernel_shape=[LONG]),
    "NonMaxSuppression": lambda: suppression(200_000),
    "RoiAlign": lambda: layer(
        "RoiAlign",
        [1, 1, 1024, 1024],
        np.tile(np.float32([0, 0, 1024, 1024]), (50_000, 1)),
        np.zeros(50_000, np.int64),
    ),
    "Tokenizer": lambda: search(50_000),
}


@pytest.fixture
def one_worker(tmp_path):
    daemon = Daemon(tmp_path / "log", "--threads", "1")
    yield daemon
    daemon.stop()


def cpu_ticks(daemon):
    with open(f"/proc/{daemon.process.pid}/stat") as stat:
        return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))


@pytest.mark.parametrize("backend", ["reference", "tuned"])
@pytest.mark.parametrize("op", LAYERS)
def test_a_cancelled_layer_frees_its_worker(one_worker, op, backend):
    with Client(one_worker.address) as client:
        client.load(LAYERS[op](), "long")
        client.optimize("long", backend)
        client.load(one_node_model("Neg", X), "next")
        request = runtime_pb2.ExecuteRequest(model="long", inputs=[to_tensor("x", X["x"])])
        # The layers before the long one take far less than a quarter of a second.
        under_way = cpu_ticks(one_worker) + 25
        call = client.stub.Execute.future(request)
        give_up = time.monotonic() + PATIENCE_SECONDS
        while cpu_ticks(one_worker) < under_way:
            assert not call.done(), call.exception()
            assert time.monotonic() < give_up
            time.sleep(0.01)
        assert call.cancel()
        assert call.code() == grpc.StatusCode.CANCELLED
        # A quick request could get in at a checkpoint, but only a free worker lets the daemon stop.
        assert client.execute("next", X, timeout=20)["y"] == -0.5
    one_worker.stop()
