"""Opsets 1 to 6, which ONNX Runtime does not run. The answers are the specification's, in NumPy."""

import numpy as np
import pytest

from differential import Case, check_case

rng = np.random.default_rng(6)
X = rng.standard_normal((2, 3, 4, 3), np.float32)
V = np.float32([0.5, 2, 3])
CHANNELS = V[:, None, None]
M = X[0, :, :, 0]


def case(op, opset, operands, *expected, **attributes):
    drawn = Case(op, operands, attributes, len(expected), opset, tolerance=1e-6)
    return pytest.param(drawn, expected, id=f"{op}-{opset}")


CASES = [
    case("Add", 6, [X, V], X + V, broadcast=1),
    case("Add", 1, [X, X], X + X, consumed_inputs=[0, 0]),
    case("Mul", 6, [X, V], X * CHANNELS, broadcast=1, axis=1),
    case("Sub", 6, [X, M], X - M[:, :, None], broadcast=1, axis=1),
    case("Div", 6, [X, V[:2]], X / V[:2, None, None, None], broadcast=1, axis=0),
    case("Pow", 1, [abs(X), V], abs(X) ** CHANNELS, broadcast=1, axis=1),
    case("Less", 1, [X, V], X < CHANNELS, broadcast=1, axis=1),
    case("Xor", 1, [X > 0, V > 1], (X > 0) ^ (CHANNELS > 1), broadcast=1, axis=1),
    case("PRelu", 6, [X, V], np.where(X < 0, X * CHANNELS, X)),
    case("PRelu", 6, [-V, V[:1]], -V / 2),
    case("Gemm", 6, [M.T, M, M[0]], M.T @ M + M[0], broadcast=1),
    case(
        "BatchNormalization",
        6,
        [X, V, V, V, V],
        (X - CHANNELS) / np.sqrt(CHANNELS + np.float32(1e-5)) * CHANNELS + CHANNELS,
        is_test=1,
        spatial=1,
    ),
    case("Dropout", 6, [X], X, is_test=1, ratio=0.5),
    case("Cast", 1, [V], np.int32([0, 2, 3]), to="INT32"),
    case("Clip", 1, [X], X.clip(-1, 0), min=-1.0, max=0.0, consumed_inputs=[0]),
    case("Concat", 1, [X, X], np.concatenate([X, X], 1)),
    case("GlobalLpPool", 1, [X], abs(X).sum((2, 3), keepdims=True), p=1.0),
    case("Pad", 1, [M], np.pad(M, [(0, 2), (1, 0)]), paddings=[0, 1, 2, 0]),
    case("Reshape", 1, [X], X.reshape(2, -1), shape=[0, -1]),
    case("Selu", 1, [X], 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
    case("Split", 1, [V, np.float32([1, 2])], V[:1], V[1:], axis=0),
    case("Split", 1, [V], V[:2], V[2:], split=[2, 1]),
    case("Tile", 1, [M, np.float32(3), np.float32(1)], np.tile(M, (1, 3))),
    case("Upsample", 1, [X], X.repeat(2, 2).repeat(3, 3), height_scale=2.0, width_scale=3.0),
]


@pytest.mark.parametrize(("case", "expected"), CASES)
def test_it_means_what_its_opset_says(client, case, expected):
    check_case(client, case, expected, [False] + [True] * 4)
