"""The rewrites of quantised graphs fire, keep ONNX Runtime's answers and leave no slow layer."""

import numpy as np
import pytest
from onnx import helper

from support.diagnosis import BACKENDS
from support.onnx_models import make_model, run_onnxruntime

f32, i8, u8 = np.float32, np.int8, np.uint8
node = helper.make_node
STEP = 2**-4
RNG = np.random.default_rng(3)
CONSTANTS = {
    "s": f32(STEP), "fine": f32(2**-8), "z": u8(100), "bottom": u8(0),
    "zero": f32(0), "one": f32(1), "half": f32(0.5), "root": f32(2**0.5),
    "row": RNG.standard_normal(20, f32),
    "w": RNG.integers(-128, 128, (20, 20), i8), "ws": f32([2**-8, 2**-9] * 10),
    "kernel": RNG.integers(-128, 128, (6, 5, 4, 4), i8), "ks": f32(2**-9),
    "twice": f32([1, 1, 2, 2]),
    "blind": f32([[0], [-np.inf], *[[0]] * 5]),
}  # fmt: skip
INPUTS = {"x": RNG.standard_normal((2, 6, 7, 20), f32)}


def rounded(source, name, parameters=("s", "z")):
    return [
        node("QuantizeLinear", [source, *parameters], [f"{name}_q"]),
        node("DequantizeLinear", [f"{name}_q", *parameters], [name]),
    ]


WEIGHTS = node("DequantizeLinear", ["w", "ws"], ["weights"], axis=1)
PRODUCT = [WEIGHTS, node("MatMul", ["in", "weights"], ["sums"])]
KERNEL = node("DequantizeLinear", ["kernel", "ks"], ["weights"])


def resize(mode):
    return [node("Resize", ["in", "", "twice"], ["out"], mode=mode)]


# For each: the layers from "in" to "out", and the operators that the tuned plan has between its
# first Quantize and its last Dequantize.
CASES = {
    "silu": (
        [
            node("Sigmoid", ["in"], ["a"]),
            *rounded("a", "gate", ("fine", "bottom")),
            node("Mul", ["in", "gate"], ["out"]),
        ],
        ["LookUp"],
    ),
    "gelu, partly in floats": (
        [
            node("Div", ["in", "root"], ["a"]),
            node("Erf", ["a"], ["b"]),
            node("Add", ["b", "one"], ["c"]),
            *rounded("c", "gate"),
            node("Mul", ["in", "gate"], ["d"]),
            node("Mul", ["d", "half"], ["out"]),
        ],
        ["LookUp"],
    ),
    "two sources make no table": (
        [*PRODUCT, *rounded("sums", "a"), node("Mul", ["in", "a"], ["out"])],
        ["MatMul", "Mul"],
    ),
    "weights that are transposed once dequantised": (
        [
            node("DequantizeLinear", ["w", "ws"], ["stored"], axis=0),
            node("Transpose", ["stored"], ["weights"], perm=[1, 0]),
            node("MatMul", ["in", "weights"], ["out"]),
        ],
        ["MatMul"],
    ),
    "floats after a quantised product": (
        [
            *PRODUCT,
            *rounded("sums", "a"),
            node("Add", ["row", "a"], ["b"]),
            node("Add", ["b", "x"], ["c"]),
            node("Gelu", ["c"], ["out"]),
        ],
        ["MatMul", "FusedDequantize"],
    ),
    "a product that is not quantised after": (
        [*PRODUCT, node("Add", ["sums", "row"], ["a"]), node("Tanh", ["a"], ["out"])],
        ["MatMul", "Quantize"],
    ),
    "a guard against masked rows": (
        [
            node("Add", ["x", "blind"], ["scores"]),
            node("Softmax", ["scores"], ["p"]),
            node("IsNaN", ["p"], ["bad"]),
            node("Where", ["bad", "zero", "p"], ["out"]),
        ],
        ["Softmax", "Quantize"],
    ),
    "softmax off the last axis": ([node("Softmax", ["in"], ["out"], axis=1)], ["Softmax"]),
    "linear resize": (resize("linear"), ["Resize"]),
    "no integer kernel": (
        [node("Neg", ["x"], ["a"]), *rounded("a", "b"), node("Max", ["in", "b"], ["out"])],
        ["Neg", "Quantize", "Dequantize", "Dequantize", "Max", "Quantize"],
    ),
    "transposed convolution": (
        [KERNEL, node("ConvTranspose", ["in", "weights"], ["out"], strides=[2, 2], pads=[1] * 4)],
        ["Transpose", "ConvTranspose", "Transpose"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_rewrite(client, case):
    nodes, planned = CASES[case]
    model = make_model([*rounded("x", "in"), *nodes, *rounded("out", "y")], INPUTS, CONSTANTS)
    expected = run_onnxruntime(model, INPUTS)["y"]
    assert np.unique(expected).size > 3
    client.load(model, "case")
    for backend in BACKENDS:
        report = client.optimize("case", backend)
        if backend == "tuned":
            assert [each.op for each in report.layers][1:-1] == planned
            assert "reference" not in {each.kernel for each in report.layers}
        steps = np.abs(client.execute("case", INPUTS)["y"] - expected) / STEP
        assert steps.max() <= 1
        assert steps.mean() < 0.01


def test_a_product_with_no_quantize_after_it_runs_in_integers(client):
    model = make_model([*rounded("x", "in"), *PRODUCT], INPUTS, CONSTANTS)
    client.load(model, "case")
    assert client.optimize("case", "tuned").layers[-1].kernel == "integer_gemm"
    actual = client.execute("case", INPUTS)["sums"]
    np.testing.assert_array_equal(actual, run_onnxruntime(model, INPUTS)["sums"])
