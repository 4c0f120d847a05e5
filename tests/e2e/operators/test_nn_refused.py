"""Hostile attributes, shapes and values get an error that says what was wrong."""

import os

import numpy as np
import pytest
from grpc import RpcError, StatusCode
from test_differential_nn import OPERATORS

from differential import FLOATS, Case, Draw, check_case
from support.client import refused

MIN, MAX, HUGE = -(2**63), 2**63 - 1, 2**31 - 1
f32, i32, i64 = np.float32, np.int32, np.int64


def ones(*shape):
    return np.ones(shape, f32)


def bad(op, operands, phrase, outputs=1, code=StatusCode.INVALID_ARGUMENT, **attributes):
    case = Case(op, operands, attributes, outputs, opset=25)
    return pytest.param(case, code, phrase, id=f"{op}: {phrase}")


def unsupported(*arguments, **attributes):
    return bad(*arguments, code=StatusCode.UNIMPLEMENTED, **attributes)


IMAGE = ones(1, 4, 5, 5)
CONV = [IMAGE, ones(4, 4, 3, 3)]
RNN = [ones(3, 1, 2), ones(1, 4, 2), ones(1, 4, 4)]
HEADS = [ones(1, 2, 3, 4)] * 3
BOXES = [ones(1, 3, 4), ones(1, 1, 3), i64([2])]

# fmt: off
CASES = [
    bad("Conv", CONV, "expected strides from 1 to 2147483647, got 0", strides=[1, 0]),
    bad("Conv", CONV, f"expected dilations from 1 to 2147483647, got {MAX}", dilations=[MAX, 1]),
    bad("Conv", CONV, "expected pads from 0 to 2147483647, got -1", pads=[0, 0, -1, 0]),
    bad("Conv", CONV, "expected 4 values in pads", pads=[1, 1]),
    bad("Conv", CONV, "got both", pads=[1, 1, 1, 1], auto_pad="SAME_UPPER"),
    bad("Conv", CONV, "expected group from 1", group=0),
    bad("Conv", CONV, "multiple of group 3", group=3),
    bad("Conv", CONV, "expected 8 input channels", group=2),
    bad("Conv", CONV, "the weights' 3, got 2", kernel_shape=[3, 2]),
    bad("Conv", CONV, "at least 7 for the kernel, got 5", dilations=[3, 1]),
    bad("Conv", [*CONV, ones(3)], "a bias of shape [4], got [3]"),
    bad("Conv", [IMAGE, ones(4, 4, 3)], "weights of rank 4, got shape [4,4,3]"),
    bad("Conv", [IMAGE, ones(4, 4, 0, 3)], "kernel sizes from 1"),
    unsupported("Conv", [IMAGE, np.ones([4, 4, 1, 1], i32)], "input 1 has type INT32"),
    bad("ConvTranspose", CONV, "pads of at most 7 in all, got 8", pads=[4, 0, 4, 0]),
    bad("ConvTranspose", [ones(1, 1, 999), ones(1, 1, 1)], "too large", strides=[HUGE]),
    bad("MaxPool", [IMAGE], "expected kernel_shape from 1", kernel_shape=[0, 1]),
    bad("MaxPool", [IMAGE], "expected 2 values in kernel_shape", kernel_shape=[2]),
    unsupported("AveragePool", [ones(1, 1, 2, 2, 2, 2)], "1 to 3 spatial", kernel_shape=[1] * 4),
    bad("LpPool", [IMAGE], "p of 1 or more, got 0", kernel_shape=[1, 1], p=0),
    bad("GlobalMaxPool", [ones(3)], "rank 2 to 8, got shape [3]"),
    bad("MaxUnpool", [ones(1, 1, 1), i64([[[2]]])], "indices in [0, 2), got 2", kernel_shape=[2]),

    bad("MatMul", [ones(2, 3), ones(4, 2)], "cannot multiply [2,3] by [4,2]"),
    bad("MatMul", [ones(2, 1, 1), ones(3, 1, 1)], "cannot multiply [2,1,1] by [3,1,1]"),
    bad("MatMul", [ones(), ones(1)], "rank 1 or more"),
    bad("Gemm", [ones(2, 3), ones(3, 4), ones(3)], "broadcasts to [2,4], got shape [3]"),
    unsupported("Gemm", [i32([[1]]), i32([[1]])], "whole alpha and beta", alpha=0.5),
    bad("Einsum", [ones(2), ones(2)], "expected 2 terms, got 1", equation="i"),
    bad("Einsum", [ones(2)], 'got ",j"', equation="i,j"),
    bad("Einsum", [ones(2)], "repeated or in no operand", equation="i->ii"),
    bad("Einsum", [ones(2, 1)], "expected size 2 on axis 1", equation="ii"),
    bad("Einsum", [ones(2), ones(3)], "expected size 2 on axis 0", equation="i,i"),
    bad("Einsum", [ones(2)], "rank 2, got shape [2]", equation="ij..."),

    bad("Softmax", [IMAGE], f"axis {MIN} is outside rank 4", axis=MIN),
    bad("LayerNormalization", [IMAGE, ones(4)], "a scale that broadcasts to [1,4,5,5]"),
    bad("GroupNormalization", [IMAGE, ones(4), ones(4)], "num_groups 3, got 4", num_groups=3),
    bad("GroupNormalization", [IMAGE, ones(4), ones(4)], "1 or more, got 0", num_groups=0),
    bad("BatchNormalization", [IMAGE, *[ones(4)] * 3, ones(5)], "a variance of shape [4], got [5]"),
    unsupported("BatchNormalization", [IMAGE, *[ones(4)] * 4], "3 outputs", training_mode=1),
    bad("LRN", [IMAGE], "size of 1 or more, got 0", size=0),

    bad("Resize", [ones(2), None, f32([np.nan])], "positive finite scales, got nan"),
    bad("Resize", [ones(2), None, f32([1e30])], "got 2e+30"),
    bad("Resize", [ones(2), None, None, i64([-1])], "got -1"),
    bad("Resize", [ones(0), None, None, i64([1])], "an empty axis"),
    bad("Resize", [ones(2), None, f32([1]), i64([1])], "scales or sizes, got both"),
    bad("Resize", [IMAGE, None, f32([2, 2])], "scales of shape [4], got [2]"),
    bad("Resize", [IMAGE, None, f32([2, 2])], "axis 3 twice", axes=[3, -1]),
    bad("GridSample", [IMAGE, ones(1, 2, 2, 3)], "a grid of shape [1,2,2,2], got [1,2,2,3]"),
    bad("GridSample", [ones(1, 1, 0), ones(1, 2, 1)], "the empty shape [1,1,0]"),
    bad("AffineGrid", [ones(1, 2, 3), i64([2, 1, 2, 2])], "theta of shape [2,2,3]"),
    bad("RoiAlign", [IMAGE, ones(1, 4), i64([1])], "batch indices in [0, 1), got 1"),
    bad("RoiAlign", [IMAGE, ones(1, 4) * np.inf, i64([0])], "finite corners"),
    bad("RoiAlign", [IMAGE, ones(1, 4), i64([0])], "sampling_ratio from 0", sampling_ratio=MAX),

    bad("RNN", [*RNN, None, i32([4])], "sequence_lens from 0 to 3, got 4"),
    bad("RNN", RNN, "hidden_size 5", hidden_size=5),
    bad("GRU", RNN, "W of shape [1,12,2], got [1,4,2]"),
    bad("LSTM", RNN, "expected 3 activations, got 1", activations=["Tanh"]),
    unsupported("RNN", RNN, '"Swish"', activations=["Swish"]),
    bad("Attention", [ones(1, 3, 8)] * 3, "q_num_heads that divides", q_num_heads=0),
    bad("Attention", [ones(1, 3, 3, 4), *HEADS[1:]], "multiple of the 2 key heads, got 3"),
    bad("Attention", [*HEADS, ones(3, 4)], "attn_mask that broadcasts to [1,2,3,3]"),
    bad("Attention", [*HEADS, None, None, None, i64([MIN])], f"from 0 to 3, got {MIN}"),
    bad("RotaryEmbedding", [HEADS[0], ones(5, 2), ones(5, 2), i64([[0, 1, 5]])], "[0, 5), got 5"),
    bad("NonMaxSuppression", [*BOXES, f32([np.nan])], "iou_threshold from 0 to 1, got nan"),
    bad("NonMaxSuppression", [ones(1, 2, 4), *BOXES[1:]], "boxes of shape [1,3,4], got [1,2,4]"),
    bad("Det", [ones(2, 3)], "got [2,3]"),
    bad("DFT", [ones(1, 4, 1), i64(0)], "length from 1"),
    bad("DFT", [ones(1, 4, 1), i64(HUGE)], "memory", code=StatusCode.RESOURCE_EXHAUSTED),
    bad("STFT", [ones(1, 4, 1), i64(0)], "frame_step of 1 or more, got 0"),
    bad("STFT", [ones(1, 4, 1), i64(1), ones(8)], "at least 8 samples, got 4"),
]
# fmt: on


@pytest.mark.parametrize(("case", "code", "phrase"), CASES)
def test_refused(client, case, code, phrase):
    with refused(code, phrase):
        check_case(client, case, [])


EXTREMES = (0, 1, 2, -1, HUGE, 2**32, 2**40, MAX, MIN)
REFUSALS = (StatusCode.INVALID_ARGUMENT, StatusCode.UNIMPLEMENTED, StatusCode.RESOURCE_EXHAUSTED)


def spoil_attribute(draw, name, value):
    # A large pad or size is a fair request for a large output, which is only slow.
    extreme = draw.choice([x for x in EXTREMES if x != HUGE or name == "dilations"])
    if isinstance(value, float):
        return draw.choice([0.0, -1.0, 1e38, np.nan, np.inf])
    if isinstance(value, int):
        return MAX if extreme > HUGE else extreme
    if isinstance(value, list) and isinstance(value[0], int):
        return [extreme if draw.chance() else x for x in value]
    return value


def spoil_operand(draw, x, emptied):
    """Sizes equal to `emptied` go to 0 in all operands, so that the shapes often still agree."""
    shape = [0 if size == emptied else size for size in x.shape]
    if draw.chance(0.05):
        shape = draw.shape(empty=0.3)
    if x.dtype in FLOATS:
        return draw.extreme(shape, x.dtype)
    if x.dtype == i64 and draw.chance(0.3):
        return np.full(shape, draw.choice([0, -1, MAX, MIN]))
    return np.resize(x, shape)


@pytest.mark.parametrize(("op", "draw_case"), [pytest.param(*o[:2], id=o[0]) for o in OPERATORS])
def test_spoilt_layers_run_or_are_refused(client, op, draw_case):
    for round_number in range(8 * int(os.environ.get("INFERD_DIFFERENTIAL_SCALE", "1"))):
        draw = Draw(round_number, *op.encode())
        case = draw_case(draw, op)
        sizes = [size for x in case.operands if x is not None for size in x.shape]
        emptied = draw.choice(sizes) if draw.chance(0.6) else None
        case.operands = [x if x is None else spoil_operand(draw, x, emptied) for x in case.operands]
        for name, value in case.attributes.items():
            if draw.chance(0.2):
                case.attributes[name] = spoil_attribute(draw, name, value)
        outcome = None
        try:
            check_case(client, case, [], [draw.chance() for _ in case.operands])
        except RpcError as error:
            outcome = error.code()
        assert outcome in (None, *REFUSALS), f"round {round_number}: {case}"
