"""The compact types, against ml_dtypes, the standard's evaluator and the standard's own tables."""

import grpc
import ml_dtypes as ml
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

from differential import BACKENDS, Case, Draw, by_standard
from support.client import data_type, refused
from support.onnx_models import make_model

FP8 = (ml.float8_e4m3fn, ml.float8_e4m3fnuz, ml.float8_e5m2, ml.float8_e5m2fnuz)
SMALL_FLOATS = (ml.float4_e2m1fn, ml.float6_e2m3fn, ml.float6_e3m2fn)
SMALL_INTEGERS = (ml.int4, ml.uint4, ml.int2, ml.uint2)
STORED = (*FP8, *SMALL_FLOATS, *SMALL_INTEGERS)
POWERS = ml.float8_e8m0fnu
OPSET = 28


def every_code(dtype):
    bits = (ml.iinfo if dtype in SMALL_INTEGERS else ml.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def finite_values(dtype):
    values = every_code(dtype).astype(np.float32)
    return np.unique(values[np.isfinite(values)])


def assert_same_numbers(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def check(client, model, inputs, expected):
    client.load(model, "compact")
    for backend in BACKENDS:
        client.optimize("compact", backend)
        (actual,) = client.execute("compact", inputs).values()
        assert_same_numbers(actual, expected)


def check_cast(client, x, expected, **attributes):
    case = Case("Cast", [x], {"to": data_type(expected.dtype), **attributes}, opset=OPSET)
    check(client, *case.build(), expected)


@pytest.mark.parametrize("dtype", [*STORED, POWERS])
def test_every_code_has_its_value(client, dtype):
    codes = every_code(dtype)[1:]  # an odd number, which ends inside a byte
    check_cast(client, codes, codes.astype(np.float32))


@pytest.mark.parametrize("dtype", FP8 + SMALL_FLOATS)
@pytest.mark.parametrize("saturate", [0, 1])
def test_floats_round_to_nearest_even(client, dtype, saturate):
    values = finite_values(dtype)
    beyond = 2 * values[-1] - values[-2]
    steps = np.float32([-beyond, *values, beyond])
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.concatenate([steps, ties, *(np.nextafter(ties, end) for end in np.float32([-1e9, 1e9]))])
    x = np.append(x, np.float32([-0.0, 1e-40, 1e30, np.inf, -np.inf] + [np.nan] * (dtype in FP8)))
    expected = (np.clip(x, values[0], values[-1]) if saturate else x).astype(dtype)
    check_cast(client, x, expected, saturate=saturate)


def test_a_double_is_rounded_once(client):
    just_past_a_tie = np.float64([1.0625 + 2**-40])
    check_cast(client, just_past_a_tie, np.array([1.125], ml.float8_e4m3fn))


@pytest.mark.parametrize(
    ("mode", "exponents"),
    [("up", [0, 1, 1, 1, -3]), ("down", [0, 0, 0, 0, -4]), ("nearest", [0, 0, 1, 1, -3])],
)
@pytest.mark.parametrize("saturate", [0, 1])
def test_powers_of_two(client, mode, exponents, saturate):
    x = np.float32([1, 1.25, 1.5, 1.99, 0.1, 0, 1e-40, np.inf, 3e38, np.nan])
    ends = [2.0**-127] * 2 + [2.0**127] * 2 if saturate else [np.nan] * 4
    expected = np.array([*np.exp2(exponents), *ends, np.nan]).astype(POWERS)
    check_cast(client, x, expected, round_mode=mode, saturate=saturate)


@pytest.mark.parametrize("dtype", SMALL_INTEGERS)
def test_integers_wrap(client, dtype):
    x = np.arange(-20_000, 20_001, dtype=np.int32)  # enough for several threads
    check_cast(client, x, x.astype(dtype))


def draw_codes(draw, shape, dtype):
    return draw.rng.choice(finite_values(dtype), shape).astype(dtype)


@pytest.mark.parametrize("dtype", STORED)
@pytest.mark.parametrize("op", ["QuantizeLinear", "DequantizeLinear"])
def test_linear(client, op, dtype):
    draw = Draw(data_type(dtype))
    for each, attributes in [
        ((), {}),
        ((5,), {"axis": -1}),
        ((3, 3, 5), {"axis": 1, "block_size": 3}),
    ]:
        scale = draw.tensor(each, np.float32, 0.01, 1)
        is_integer = dtype in SMALL_INTEGERS
        zero_point = draw_codes(draw, each, dtype) if is_integer else np.zeros(each, dtype)
        x = draw.tensor((3, 7, 5)) if op == "QuantizeLinear" else draw_codes(draw, (3, 7, 5), dtype)
        case = Case(op, [x, scale, zero_point], attributes, opset=OPSET)
        (expected,) = by_standard(case)
        check(client, *case.build([False, draw.chance(), draw.chance()]), expected)


def test_quantising_without_saturation(client):
    operands = [np.float32([1e6, -1e6, 3]), np.float32(2), np.zeros((), ml.float8_e5m2)]
    case = Case("QuantizeLinear", operands, {"saturate": 0}, opset=OPSET)
    check(client, *case.build(), np.array([np.inf, -np.inf, 1.5], ml.float8_e5m2))


def test_microscaling(client):
    x = np.array([[0.5, -6, 3, 1]], ml.float4_e2m1fn)
    attributes = {"block_size": 2, "output_dtype": TensorProto.FLOAT}
    case = Case("DequantizeLinear", [x, np.array([[4, 0.125]], POWERS)], attributes, opset=OPSET)
    check(client, *case.build(), np.float32([[2, -24, 0.375, 0.125]]))


@pytest.mark.parametrize("dtype", [ml.int4, ml.uint2, ml.float6_e2m3fn, ml.float8_e5m2])
def test_constants_in_lists_and_moved(client, dtype):
    codes = draw_codes(Draw(0), (3, 5), dtype)
    fill = helper.make_tensor("fill", data_type(dtype), [1], np.ones(1, dtype))
    nodes = [
        make_node("Transpose", ["codes"], ["turned"]),
        make_node("Pad", ["turned", "pads"], ["padded"]),
        make_node("Shape", ["padded"], ["shape"]),
        make_node("ConstantOfShape", ["shape"], ["ones"], value=fill),
        make_node("Flatten", ["padded"], ["flat"], axis=0),
    ]
    inputs = {"pads": np.int64([0, 1, 0, 1])}
    padded = np.pad(codes.T.astype(np.float32), [(0, 0), (1, 1)]).astype(dtype)
    for name, expected in {"flat": padded.reshape(1, -1), "ones": np.ones((5, 5), dtype)}.items():
        model = make_model(nodes, inputs, outputs=[name], opset=OPSET)
        model.graph.initializer.append(helper.make_tensor("codes", fill.data_type, (3, 5), codes))
        check(client, model, inputs, expected)


def test_changes_of_layout_stop_at_a_compact_tensor(client):
    x = {"x": np.arange(2 * 3 * 16 * 17, dtype=np.float32).reshape(2, 3, 16, 17) % 7}
    nodes = [
        make_node("MaxPool", ["x"], ["pooled"], kernel_shape=[1, 1]),
        make_node("Cast", ["pooled"], ["codes"], to=TensorProto.INT4),
        make_node("Cast", ["codes"], ["wide"], to=TensorProto.FLOAT),
        make_node("Gather", ["wide", "one"], ["y"], axis=1),
    ]
    check(client, make_model(nodes, x, {"one": np.int64(1)}), x, x["x"][:, 1])


@pytest.mark.parametrize(
    "case",
    [
        Case("Add", [np.zeros(2, ml.int4)] * 2),
        Case("Gather", [np.zeros(2, ml.int4), np.int64([0])]),
        Case("Pow", [np.float32([1]), np.zeros(1, ml.int4)]),
        Case("OneHot", [np.int64([0]), np.int64(3), np.zeros(2, ml.int4)]),
        Case("EyeLike", [np.zeros((3, 3), np.float32)], {"dtype": TensorProto.INT4}),
    ],
    ids=lambda case: case.op,
)
def test_other_operators_refuse_them(client, case):
    with refused(grpc.StatusCode.UNIMPLEMENTED, case.op, "INT4"):
        client.load(case.build()[0], "compact")
