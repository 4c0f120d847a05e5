"""--precision bf16 on whole blocks of layers, whose roundings the tuned kernels do themselves."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.client import to_array
from support.diagnosis import BACKENDS, execute, image, layer, small_network, tap
from support.onnx_models import make_model, run_onnxruntime
from support.stubs import graph_pb2

FP32 = np.float32
native = pytest.mark.skipif(
    not re.search(r"\b(avx512_bf16|bf16)\b", Path("/proc/cpuinfo").read_text()),
    reason="this processor does not multiply bf16",
)


def rounded(values):
    return np.asarray(values, FP32).astype(ml_dtypes.bfloat16).astype(FP32)


def seeded(**shapes):
    rng = np.random.default_rng(0)
    return {
        name: rng.standard_normal(shape, FP32) / FP32(np.sqrt(np.prod(shape[1:])))
        for name, shape in shapes.items()
    }


def noise(*shape):
    return {"x": np.random.default_rng(1).standard_normal(shape, FP32)}


def bottleneck():
    nodes = [
        layer("Conv", ["x", "w1"], "squeeze"),
        layer("Relu", ["squeeze_out"], "relu"),
        layer("Conv", ["relu_out", "w2"], "window", pads=[1, 0, 1, 0]),
        layer("Conv", ["window_out", "w3"], "widen"),
        layer("Add", ["widen_out", "x"], "sum"),
    ]
    weights = seeded(w1=(24, 37, 1, 1), w2=(24, 24, 3, 1), w3=(37, 24, 1, 1))
    return nodes, noise(2, 37, 9, 11), weights


def inverted_residual():
    nodes = [
        layer("Conv", ["x", "w1"], "expand"),
        layer("HardSwish", ["expand_out"], "swish"),
        layer("Conv", ["swish_out", "w2"], "depthwise", pads=[1] * 4, group=48),
        layer("Conv", ["depthwise_out", "w3"], "project"),
    ]
    weights = seeded(w1=(48, 16, 1, 1), w2=(48, 1, 3, 3), w3=(16, 48, 1, 1))
    return nodes, noise(1, 16, 20, 20), weights


def branches():
    nodes = [
        layer("Conv", ["x", "w1"], "left"),
        layer("Conv", ["x", "w2"], "right", pads=[1, 0, 1, 0]),
        layer("Concat", ["left_out", "right_out"], "both", axis=1),
        layer("MaxPool", ["both_out"], "pool", kernel_shape=[3, 3], pads=[1] * 4),
        layer("Conv", ["pool_out", "w3"], "mix"),
    ]
    weights = seeded(w1=(32, 16, 1, 1), w2=(16, 16, 3, 1), w3=(16, 48, 1, 1))
    return nodes, noise(1, 16, 12, 12), weights


def feed_forward():
    nodes = [
        layer("MatMul", ["x", "w1"], "up"),
        layer("Sigmoid", ["up_out"], "gate"),
        layer("MatMul", ["gate_out", "w2"], "down"),
    ]
    return nodes, noise(2, 19, 40), seeded(w1=(40, 96), w2=(96, 40))


def attention():
    nodes = [
        *(layer("MatMul", ["x", f"w{name}"], name) for name in "qkv"),
        layer("Transpose", ["k_out"], "keys", perm=[0, 1, 3, 2]),
        layer("MatMul", ["q_out", "keys_out"], "scores"),
        layer("Softmax", ["scores_out"], "weights"),
        layer("MatMul", ["weights_out", "v_out"], "mix"),
    ]
    return nodes, noise(1, 2, 21, 32), seeded(wq=(32, 32), wk=(32, 32), wv=(32, 32))


def in_bf16(client, block, backend):
    nodes, inputs, weights = block
    client.load(make_model(nodes, inputs, weights), "m")
    report = client.optimize("m", backend, "bf16")
    (output,) = client.execute("m", inputs).values()
    return output, report


def by_onnxruntime_with_roundings(block):
    """Each operand of a product goes through a Cast to bf16 and back."""
    nodes, inputs, weights = block
    spelled_out = []
    for node in nodes:
        if node.op_type in ("Conv", "MatMul"):
            name = f"{node.name}_operand"
            spelled_out.append(layer("Cast", node.input[:1], f"{name}16", to=16))
            spelled_out.append(layer("Cast", [f"{name}16_out"], name, to=1))
            node.input[0] = f"{name}_out"
        spelled_out.append(node)
    constants = {name: rounded(value) for name, value in weights.items()}
    (output,) = run_onnxruntime(make_model(spelled_out, inputs, constants), inputs).values()
    return output


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("block", [bottleneck, branches, inverted_residual, feed_forward])
def test_every_operand_is_rounded_and_nothing_else(client, block, backend):
    got, _ = in_bf16(client, block(), backend)
    error = np.abs(got - by_onnxruntime_with_roundings(block()))
    # A missed or a stray rounding would move nearly every output by about 1e-3. A sum that falls
    # beside a tie moves a few by a step of bf16.
    assert np.percentile(error, 90) < 2e-6
    assert error.max() < 2**-7 * np.abs(got).max()


@pytest.mark.parametrize("backend", BACKENDS)
def test_attention_rounds_its_queries_keys_and_values(client, backend):
    _, inputs, weights = block = attention()
    got, _ = in_bf16(client, block, backend)
    q, k, v = (
        rounded(rounded(inputs["x"]).astype(np.float64) @ rounded(weights[f"w{name}"]))
        for name in "qkv"
    )
    scores = np.exp(q.astype(np.float64) @ k.swapaxes(-1, -2))
    shares = scores / scores.sum(-1, keepdims=True)
    # The softmax's results may be rounded too, each by 2^-8 at most.
    assert np.all(np.abs(got - shares @ v) <= 2**-8 * (shares @ np.abs(v)))


@native
@pytest.mark.parametrize(
    "block", [bottleneck, branches, inverted_residual, feed_forward, attention]
)
def test_no_converter_remains(client, block):
    _, report = in_bf16(client, block(), "tuned")
    assert not [each.name for each in report.layers if each.op.startswith("Convert")]
    products = [each for each in report.layers if re.search("Conv|MatMul|Attention", each.op)]
    assert products
    assert all(each.kernel.endswith("_bf16") for each in products)


@native
@pytest.mark.parametrize(
    ("make_block", "narrow"),
    [(feed_forward, {"up"}), (branches, {"left", "right", "both", "pool"})],
)
def test_a_tensor_that_only_products_read_is_stored_in_bf16(client, make_block, narrow):
    block = make_block()
    in_bf16(client, block, "tuned")
    layers = [each.layer for each in execute(client, "m", block[1], profile=True).profile.workloads]
    assert {x.name for x in layers if x.outputs[0].type == graph_pb2.DATA_TYPE_BF16} == narrow


def test_a_tap_sees_a_tensor_before_its_reader_rounds_it(client):
    block = feed_forward()
    in_bf16(client, block, "tuned")
    (tapped,) = tap(client, "m", block[1], "gate_out").taps
    values = to_array(tapped.tensor)
    assert values.dtype == FP32
    assert (values != rounded(values)).mean() > 0.9


def test_an_empty_batch_gives_an_empty_result(client):
    client.load(small_network(), "m")
    client.optimize("m", precision="bf16")
    (output,) = client.execute("m", image(batch=0)).values()
    assert output.shape == (0, 10)
