"""The calls and models that the tests of precision, taps and comparison share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from support.client import Client, to_tensor
from support.daemon import PATIENCE_SECONDS
from support.onnx_models import make_model
from support.stubs import runtime_pb2

BACKENDS = ["tuned", "reference"]
PRECISIONS = ["fp16-weights", "bf16-weights", "bf16", "fp16"]


def tensors(inputs: Mapping[str, Any]) -> list[Any]:
    return [to_tensor(name, value) for name, value in inputs.items()]


def as_samples(requests: Iterable[Mapping[str, Any]]) -> list[Any]:
    return [runtime_pb2.Sample(inputs=tensors(inputs)) for inputs in requests]


def layer(op: str, inputs: Sequence[str], name: str, **attributes: Any) -> onnx.NodeProto:
    """A node whose one output is called NAME_out."""
    return helper.make_node(op, inputs, [f"{name}_out"], name=name, **attributes)


def execute(client: Client, model: str, inputs: Mapping[str, Any], **fields: Any) -> Any:
    """Returns the whole ExecuteResponse."""
    request = runtime_pb2.ExecuteRequest(model=model, inputs=tensors(inputs), **fields)
    return client.stub.Execute(request, PATIENCE_SECONDS)


def tap(client: Client, model: str, inputs: Mapping[str, Any], *patterns: str) -> Any:
    return execute(client, model, inputs, taps={"patterns": patterns, "with_data": True})


def compare(client: Client, model: str, inputs: Mapping[str, Any], **fields: Any) -> Any:
    request = runtime_pb2.CompareRequest(model=model, inputs=tensors(inputs), **fields)
    return client.stub.Compare(request, PATIENCE_SECONDS)


def first_past_tolerance(comparison: Any) -> Any:
    return next((row for row in comparison.layers if row.past_tolerance), None)


def image(seed: int = 0, batch: int = 1) -> dict[str, np.ndarray]:
    """An input for small_network."""
    return {"x": np.random.default_rng(seed).standard_normal((batch, 3, 12, 12), np.float32)}


def small_network(gain: float = 1) -> onnx.ModelProto:
    """A residual network in which conv3 amplifies by `gain`, and conv4 takes that back."""
    rng = np.random.default_rng(7)

    def weights(*shape: int, scale: float = 1) -> np.ndarray:
        fan_in = int(np.prod(shape[1:]))
        return np.asarray(rng.standard_normal(shape) * scale * np.sqrt(2 / fan_in), np.float32)

    constants = {
        "w1": weights(16, 3, 3, 3),
        "w2": weights(16, 1, 3, 3),
        "w3": weights(24, 16, 3, 3, scale=gain),
        "w4": weights(16, 24, 1, 1, scale=1 / gain),
        "w5": weights(10, 16),
        **{name: rng.uniform(0.5, 1.5, 16).astype(np.float32) for name in ("g", "b", "m", "v")},
    }
    nodes = [
        layer("Conv", ["x", "w1"], "conv1", pads=[1] * 4),
        layer("BatchNormalization", ["conv1_out", "g", "b", "m", "v"], "bn1"),
        layer("Relu", ["bn1_out"], "relu1"),
        layer("Conv", ["relu1_out", "w2"], "conv2", pads=[1] * 4, group=16),
        layer("Conv", ["conv2_out", "w3"], "conv3", pads=[1] * 4),
        layer("Relu", ["conv3_out"], "relu3"),
        layer("Conv", ["relu3_out", "w4"], "conv4"),
        layer("Add", ["conv4_out", "relu1_out"], "add"),
        layer("MaxPool", ["add_out"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        layer("GlobalAveragePool", ["pool_out"], "mean"),
        layer("Flatten", ["mean_out"], "flatten"),
        layer("Gemm", ["flatten_out", "w5"], "dense", transB=1),
    ]
    return make_model(nodes, image(), constants, shapes={"x": ["batch", 3, 12, 12]})


def overflowing_network() -> onnx.ModelProto:
    """Its weights fit fp16, but what conv3 computes from them does not."""
    return small_network(gain=4e4)
