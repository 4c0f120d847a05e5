"""Forms that the standard does not allow, but that ONNX Runtime runs and exported models have."""

import numpy as np
import pytest

from differential import Case, by_onnxruntime, check_case, compare

SQUARE = np.float32([[[[1, 2], [3, 4]]]])
NOTHING = np.int64([])
OVERHANGING = {"kernel_shape": [3, 2], "strides": [3, 2]}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (Case("AveragePool", [SQUARE], OVERHANGING), [[[[2.5]]]]),
        (Case("MaxPool", [SQUARE], OVERHANGING), [[[[4]]]]),
        (Case("MaxPool", [SQUARE], {"kernel_shape": [2, 2], "auto_pad": ""}), [[[[4]]]]),
        (Case("Conv", [SQUARE, SQUARE], {"auto_pad": ""}), [[[[30]]]]),
        (Case("Squeeze", [np.float32([[[1], [2]]]), NOTHING]), [1, 2]),
        (Case("Unsqueeze", [SQUARE, NOTHING]), SQUARE),
        (Case("ReduceSum", [SQUARE, NOTHING], {"keepdims": 0}), 10),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
@pytest.mark.parametrize("constant", [False, True])
def test_it_runs_as_in_onnxruntime(client, case, expected, constant):
    np.testing.assert_array_equal(by_onnxruntime(case)[0], np.float32(expected), strict=True)
    check_case(client, case, [np.float32(expected)], [False] + [constant] * 4)


def overhanging_pool(draw, op):
    sizes = [draw.integer(1, 5) for _ in range(draw.integer(1, 3))]
    strides = [draw.integer(2, 4) for _ in sizes]
    pads = [draw.integer(0, 1) if size > 2 else 0 for size in sizes * 2]
    padded = np.add(sizes, np.reshape(pads, (2, -1)).sum(0)).tolist()
    kernel = [
        size + draw.integer(1, stride - 1) if draw.chance(0.7) else min(size, 2)
        for size, stride in zip(padded, strides, strict=True)
    ]
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    if op == "AveragePool":
        attributes["count_include_pad"] = draw.integer(0, 1)
    dtype = np.uint8 if op == "MaxPool" and draw.chance(0.3) else np.float32
    x = draw.tensor([draw.integer(1, 2), draw.choice([1, 3, 17]), *sizes], dtype)
    return Case(op, [x], attributes, tolerance=1e-5)


@pytest.mark.parametrize("op", ["AveragePool", "LpPool", "MaxPool"])
def test_a_window_larger_than_its_input(client, op):
    compare(client, op, overhanging_pool)
