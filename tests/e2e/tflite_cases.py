"""One-operator TFLite models. A case is written once, in real numbers, and stored in each of the
ways that it lists."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from support.tflite_models import Tensor, constant, fed, options

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
FLOAT = "f32"
BYTES = "f32 i8 u8"
SIGNED = "f32 i8 i16"
ALL = "f32 i8 u8 i16"
WHOLE = "f32 i32"


@dataclass
class Real:
    """A tensor of random numbers. Weights are quantised along `axis`, where that is allowed."""

    shape: tuple[int, ...]
    role: str = "input"
    low: float = -3
    high: float = 4
    axis: int | None = None


def x(*shape: int, low: float = -3, high: float = 4) -> Real:
    return Real(shape, low=low, high=high)


def positive(*shape: int) -> Real:
    return x(*shape, low=1, high=5)


def weights(*shape: int, axis: int | None = 0) -> Real:
    return Real(shape, "weights", -1, 1, axis)


def bias(count: int) -> Real:
    return Real((count,), "bias")


def ints(*values: Any) -> Tensor:
    return constant(values, np.int32)


def one(value: int) -> Tensor:
    return constant(value, np.int32)


def given(values: Any, dtype: Any = np.int32) -> Tensor:
    """Integers that only a request brings."""
    return fed(values, dtype)


def flags(*shape: int) -> Tensor:
    return fed(np.random.default_rng(sum(shape)).random(shape) < 0.5)


def state(*shape: int) -> Tensor:
    return Tensor(np.float32, fields={"shape": shape, "isVariable": True})


@dataclass
class Case:
    """An output is a NumPy type, or says how a real one is quantised: "own", "same" as the inputs,
    or one of the ranges that TFLite prescribes."""

    name: str
    inputs: list[Any]
    storages: str = FLOAT
    options: Any = None
    outputs: list[Any] = field(default_factory=lambda: ["own"])


def moves(name: str, inputs: list[Any], storages: str = ALL, settings: Any = None) -> Case:
    return Case(name, inputs, storages, settings, ["same"])


def gives(dtype: Any, name: str, inputs: list[Any], storages: str = FLOAT, **more: Any) -> Case:
    return Case(name, inputs, storages, outputs=[dtype], **more)


def window(kind: str, padding: int, strides: tuple[int, int], fused: int = 0, **more: Any) -> Any:
    sizes = {"strideH": strides[0], "strideW": strides[1]}
    return options(kind, padding=padding, fusedActivationFunction=fused, **sizes, **more)


def convolutions() -> list[Case]:
    image = x(2, 7, 8, 4, low=-2, high=2.5)
    cases = []
    for padding, strides, fused, dilation in [
        (SAME, (1, 1), 0, 1),
        (SAME, (2, 3), RELU6, 1),
        (VALID, (2, 1), RELU, 1),
        (SAME, (1, 1), RELU_N1_TO_1, 2),
    ]:
        plain = window("Conv2D", padding, strides, fused, dilationHFactor=dilation)
        cases.append(Case("CONV_2D", [image, weights(5, 3, 2, 4), bias(5)], ALL + " hybrid", plain))
        for multiplier in (1, 2):
            more = {"depthMultiplier": multiplier, "dilationWFactor": dilation}
            kernel = [weights(1, 2, 3, 4 * multiplier, axis=3), bias(4 * multiplier)]
            settings = window("DepthwiseConv2D", padding, strides, fused, **more)
            cases.append(Case("DEPTHWISE_CONV_2D", [image, *kernel], ALL + " hybrid", settings))
    grouped = [image, weights(6, 3, 3, 2), bias(6)]
    cases.append(Case("CONV_2D", grouped, SIGNED, window("Conv2D", SAME, (1, 1))))
    cases.append(
        Case("CONV_2D", [image, x(3, 2, 2, 4), x(3)], FLOAT, window("Conv2D", VALID, (1, 1)))
    )
    for shape, (padding, strides, sizes) in product(
        (ints, lambda *values: given(values)),
        [
            (SAME, (2, 2), (6, 8)),
            (SAME, (2, 3), (5, 10)),
            (VALID, (2, 1), (7, 7)),
            (VALID, (2, 5), (8, 20)),
        ],
    ):
        inputs = [shape(2, *sizes, 5), weights(5, 3, 4, 2), x(2, 3, 4, 2), bias(5)]
        settings = window("TransposeConv", padding, strides, RELU * padding)
        cases.append(Case("TRANSPOSE_CONV", inputs, ALL, settings))
    volume = x(2, 4, 5, 6, 3)
    for padding, sizes in [(SAME, (8, 5, 18)), (VALID, (8, 7, 18))]:
        settings = window("Conv3D", padding, (1, 3), RELU, strideD=2)
        inputs = [ints(2, *sizes, 4), weights(2, 3, 2, 4, 3), volume, bias(4)]
        cases.append(Case("CONV_3D_TRANSPOSE", inputs, FLOAT, settings))
        settings = window("Conv3D", padding, (1, 2), RELU, strideD=2, dilationHFactor=2)
        cases.append(Case("CONV_3D", [volume, weights(2, 3, 2, 3, 4), bias(4)], FLOAT, settings))
    return cases


def products() -> list[Case]:
    def dense(data: Real, axis: int | None, storages: str, **fields: Any) -> Case:
        inputs = [data, weights(7, 12, axis=axis), bias(7)]
        return Case("FULLY_CONNECTED", inputs, storages, options("FullyConnected", **fields))

    cases = [
        dense(x(3, 12), None, ALL + " hybrid"),
        dense(x(3, 12), 0, "i8 i16 hybrid", fusedActivationFunction=RELU),
        dense(x(2, 2, 3, 4), None, BYTES, fusedActivationFunction=RELU6),
        dense(x(2, 3, 12), None, ALL, keepNumDims=True),
        Case("FULLY_CONNECTED", [x(3, 4), x(5, 4), None], FLOAT, options("FullyConnected")),
        Case("BATCH_MATMUL", [x(2, 3, 8), weights(8, 5, axis=None)], "f32 i8 hybrid"),
    ]
    for left, right in product((False, True), repeat=2):
        inputs = [x(2, 1, *((4, 3) if left else (3, 4))), x(3, *((5, 4) if right else (4, 5)))]
        cases.append(
            Case("BATCH_MATMUL", inputs, SIGNED, options("BatchMatMul", adjX=left, adjY=right))
        )
    inputs = [x(2, 3, 8), weights(5, 8, axis=None)]
    return [*cases, Case("BATCH_MATMUL", inputs, "f32 i8", options("BatchMatMul", adjY=True))]


def recurrences() -> list[Case]:
    def lstm(coupled: bool, peepholes: bool, storages: str, **fields: Any) -> Case:
        def gates(count: int, make: Any) -> list[Any]:
            return [None if coupled else make(), *(make() for _ in range(count - 1))]

        batch = 6 if fields.get("timeMajor") else 2
        inputs = [
            x(2, 6, 3, low=-1, high=1),
            *gates(4, lambda: weights(4, 3, axis=None)),
            *gates(4, lambda: weights(4, 4, axis=None)),
            *gates(3, lambda: weights(4, axis=None) if peepholes else None),
            *gates(4, lambda: bias(4)),
            *[None, None, state(batch, 4), state(batch, 4), None, None, None, None],
        ]
        settings = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, **fields)
        return Case("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, storages, settings)

    def rnn(batch: int, **fields: Any) -> Case:
        matrices = [weights(4, 3, axis=None), weights(4, 4, axis=None)]
        inputs = [x(2, 6, 3, low=-1, high=1), *matrices, bias(4), state(batch, 4)]
        settings = options("SequenceRNN", **fields)
        return Case("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "f32 hybrid", settings)

    return [
        lstm(False, False, "f32 hybrid"),
        lstm(False, True, FLOAT, timeMajor=True),
        lstm(True, True, FLOAT),
        lstm(False, False, FLOAT, cellClip=0.3),
        rnn(2, fusedActivationFunction=TANH),
        rnn(6, fusedActivationFunction=RELU, timeMajor=True),
    ]


def images() -> list[Case]:
    image = x(2, 6, 8, 4)
    cases = []
    for padding, fused in [(SAME, 0), (VALID, RELU_N1_TO_1)]:
        settings = window("Pool2D", padding, (2, 3), fused, filterHeight=3, filterWidth=4)
        cases += [
            moves(name, [image], ALL, settings) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
        ]
        cases.append(Case("L2_POOL_2D", [x(2, 6, 8, 4, low=-1, high=2)], FLOAT, settings))
    for size, (corners, centres) in product(
        (ints(12, 16), given([5, 11])), [(False, False), (True, False), (False, True)]
    ):
        fields = {"alignCorners": corners, "halfPixelCenters": centres}
        cases.append(
            moves("RESIZE_BILINEAR", [image, size], BYTES, options("ResizeBilinear", **fields))
        )
        nearest = options("ResizeNearestNeighbor", **fields)
        cases.append(moves("RESIZE_NEAREST_NEIGHBOR", [image, size], ALL, nearest))
    lrn = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.6)
    return [
        *cases,
        Case("LOCAL_RESPONSE_NORMALIZATION", [x(2, 3, 2, 9)], FLOAT, lrn),
        moves("DEPTH_TO_SPACE", [x(2, 3, 2, 12)], BYTES, options("DepthToSpace", blockSize=2)),
        moves("SPACE_TO_DEPTH", [image], BYTES, options("SpaceToDepth", blockSize=2)),
        moves("SPACE_TO_BATCH_ND", [image, ints(2, 3), ints((1, 1), (0, 1))]),
        moves("SPACE_TO_BATCH_ND", [x(2, 5, 3), ints(3), given([[1, 3]])]),
        moves("BATCH_TO_SPACE_ND", [x(12, 3, 2, 2), ints(2, 3), ints((1, 0), (2, 1))]),
        moves("BATCH_TO_SPACE_ND", [x(6, 3, 2), ints(3), given([[1, 2]])]),
    ]


def elementwise() -> list[Case]:
    data, pair = [x(3, 23)], [x(2, 3, 7), x(3, 1)]
    divided = [x(2, 3, 7, low=-20, high=20), fed([[3], [-2], [7]], np.int32)]
    bits = [given([-70000, -5, 0, 9, 1 << 30]), given([3, 1, 40, -2, 30])]
    axes = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], np.float32)
    cases = [
        *(Case(name, data) for name in ("CEIL", "COS", "FLOOR", "SIN", "SQUARE")),
        *(Case(name, data, WHOLE) for name in ("NEG", "SIGN")),
        *(Case(name, data, ALL) for name in ("RELU", "RELU6")),
        *(Case(name, data, BYTES) for name in ("HARD_SWISH", "RELU_0_TO_1", "RELU_N1_TO_1")),
        *(Case(name, [positive(3, 23)], SIGNED) for name in ("LOG", "RSQRT", "SQRT")),
        Case("ABS", data, SIGNED + " i32"),
        Case("ELU", data, "f32 i8"),
        Case("EXP", data, SIGNED),
        Case("ROUND", [fed([-2.5, -1.5, -0.4, 0.5, 1.5, 1.7], np.float32)]),
        Case("LEAKY_RELU", data, ALL, options("LeakyRelu", alpha=0.3)),
        Case("LOGISTIC", data, ALL, outputs=["unit"]),
        Case("TANH", data, ALL, outputs=["symmetric"]),
        *(Case("GELU", data, BYTES, options("Gelu", approximate=flag)) for flag in (False, True)),
        Case("PRELU", pair, BYTES),
        Case("POW", [positive(2, 3, 7), x(3, 1)]),
        Case("SQUARED_DIFFERENCE", pair, "f32 i8 i32"),
        Case("ADD_N", data * 3, WHOLE),
        Case("ATAN2", data * 2),
        Case("ATAN2", [fed(np.repeat(axes, 7)), fed(np.tile(axes, 7))]),
        Case(
            "DIV",
            [x(2, 3, 7), positive(3, 1)],
            "f32 u8",
            options("Div", fusedActivationFunction=RELU),
        ),
        *(Case(name, divided, "i32") for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")),
        *(Case(name, pair) for name in ("FLOOR_DIV", "FLOOR_MOD")),
        *(moves(name, pair, ALL + " i32") for name in ("MAXIMUM", "MINIMUM")),
        *(gives(np.int32, name, bits) for name in ("BITWISE_XOR", "RIGHT_SHIFT")),
        *(gives(bool, name, [flags(3, 5), flags(5)]) for name in ("LOGICAL_AND", "LOGICAL_OR")),
        gives(bool, "LOGICAL_NOT", [flags(3, 5)]),
        moves("SELECT", [flags(3, 23), *data * 2]),
        moves("SELECT", [flags(4), x(4, 4, 4), x(4, 4, 4)]),
        moves("SELECT_V2", [flags(7), *pair], ALL + " i32"),
    ]
    for name, fused in product(("ADD", "SUB", "MUL"), (0, RELU, RELU6)):
        settings = options(name.title(), fusedActivationFunction=fused)
        cases.append(Case(name, pair, ALL + " i32", settings))
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        cases.append(gives(bool, name, pair, BYTES + " i32"))
    return cases


def conversions() -> list[Case]:
    stored = fed(np.arange(-128, 128, 5), np.int8, scale=0.1, zero_point=-7)
    wide = fed(np.arange(-30000, 30000, 997), np.int16, scale=0.001)
    per_row = constant([[1, -2, 3], [40, 50, -60]], np.int8, scale=[0.5, 0.01])
    return [
        Case("DEQUANTIZE", [x(3, 23)], "i8 u8 i16", outputs=[np.float32]),
        gives(np.float32, "DEQUANTIZE", [fed([0.1, -2, 6e4], np.float16)]),
        gives(np.float32, "DEQUANTIZE", [per_row]),
        *(
            Case("QUANTIZE", [source], outputs=[Tensor(dtype, scale=scale, zero_point=zero)])
            for source, dtype, scale, zero in [
                (x(3, 23), np.int8, 0.02, -5),
                (x(3, 23), np.uint8, 0.02, 100),
                (x(3, 23), np.int16, 0.001, 0),
                (stored, np.uint8, 0.1, 121),
                (stored, np.int8, 0.07, 3),
                (wide, np.int8, 0.2, 3),
                (wide, np.int32, 0.0005, 0),
            ]
        ),
        *(gives(dtype, "CAST", [x(3, 23)], WHOLE) for dtype in (np.int64, np.float32, bool)),
        gives(np.float32, "CAST", [stored]),
        gives(np.float32, "CAST", [flags(9)]),
        gives(np.uint32, "BITCAST", [given([-1, 0, 7])]),
        Case("FAKE_QUANT", [x(3, 23)], FLOAT, options("FakeQuant", min=-1.1, max=3.0, numBits=4)),
    ]


def reductions() -> list[Case]:
    data = x(2, 3, 4, 5)
    cases = []
    for axes, keep in [
        (ints(1, 2), True),
        (ints(1, 2), False),
        (one(-1), False),
        (given([0, 3, 0]), True),
    ]:
        settings = options("Reducer", keepDims=keep)
        cases += [
            Case("MEAN", [data, axes], ALL + " i32", settings),
            Case("SUM", [data, axes], SIGNED + " i32", settings),
            Case("REDUCE_PROD", [x(2, 3, 4, 5, low=0.8, high=1.2), axes], FLOAT, settings),
            *(moves(name, [data, axes], ALL, settings) for name in ("REDUCE_MAX", "REDUCE_MIN")),
        ]
    for name in ("REDUCE_ALL", "REDUCE_ANY"):
        cases.append(gives(bool, name, [flags(9, 2), one(1)], options=options("Reducer")))
    for kind, (dtype, code, axis) in product(("Max", "Min"), [(np.int32, 2, 1), (np.int64, 4, -1)]):
        settings = options("Arg" + kind, outputType=code)
        cases.append(
            gives(dtype, "ARG_" + kind.upper(), [data, one(axis)], BYTES + " i32", options=settings)
        )
    for exclusive, reverse in product((False, True), repeat=2):
        settings = options("Cumsum", exclusive=exclusive, reverse=reverse)
        cases.append(Case("CUMSUM", [data, one(-2)], WHOLE, settings))
    buckets = options("Bucketize", boundaries=[-1.0, 0.0, 2.5])
    return [
        *cases,
        Case("SUM", [data, ints()], FLOAT, options("Reducer")),
        *(
            Case("SOFTMAX", [data], ALL, options("Softmax", beta=beta), ["unit"])
            for beta in (1, 0.4)
        ),
        Case("LOG_SOFTMAX", [data], BYTES, outputs=["logarithm"]),
        Case("L2_NORMALIZATION", [data], BYTES, options("L2Norm"), ["symmetric"]),
        Case(
            "L2_NORMALIZATION", [fed([[0, 0], [3e-8, 4e-8]], np.float32)], FLOAT, options("L2Norm")
        ),
        Case("TOPK_V2", [x(3, 20), one(4)], ALL + " i32", outputs=["same", np.int32]),
        gives(np.int32, "BUCKETIZE", [data], WHOLE, options=buckets),
        gives(np.int32, "BUCKETIZE", [fed([np.nan, np.inf, 2.5], np.float32)], options=buckets),
    ]


def shaping() -> list[Case]:
    data = x(2, 1, 3, 4)
    return [
        moves("RESHAPE", [data, ints(4, -1)]),
        moves("RESHAPE", [data, given([-1, 2, 3])]),
        moves("RESHAPE", [data], FLOAT, options("Reshape", newShape=[6, 4])),
        moves("RESHAPE", [x(1, 1)], FLOAT, options("Reshape", newShape=[0])),
        moves("RESHAPE", [x(1, 1), ints()], FLOAT),
        moves("SQUEEZE", [x(1, 3, 1)], ALL, options("Squeeze")),
        moves("SQUEEZE", [x(1, 3, 1)], FLOAT, options("Squeeze", squeezeDims=[-1])),
        *(moves("EXPAND_DIMS", [data, axis]) for axis in (one(-1), given([1]))),
        moves("TRANSPOSE", [data, ints(3, 0, 2, 1)]),
        moves("TILE", [data, ints(1, 2, 3, 1)]),
        moves("BROADCAST_TO", [data, ints(2, 2, 5, 3, 4)]),
        gives(np.int32, "BROADCAST_ARGS", [given([5, 1, 3]), given([4, 1])]),
        moves(
            "CONCATENATION", [data, x(2, 1, 5, 4)], ALL + " i32", options("Concatenation", axis=-2)
        ),
        Case(
            "CONCATENATION", [data, x(2, 1, 3, 2, high=9)], "u8", options("Concatenation", axis=3)
        ),
        *(moves("PACK", [data] * 3, ALL, options("Pack", valuesCount=3, axis=a)) for a in (0, -1)),
        gives(np.int32, "PACK", [given(3), one(4)], options=options("Pack", valuesCount=2)),
        gives(np.int32, "SHAPE", [data], ALL, options=options("Shape", outType=2)),
        gives(np.int64, "SHAPE", [data], options=options("Shape", outType=4)),
        gives(np.int32, "RANK", [data]),
        moves("FILL", [given([2, 3]), x()], SIGNED + " i32"),
        Case("ZEROS_LIKE", [data], WHOLE),
        gives(np.int32, "RANGE", [given(9), one(-2), one(-3)]),
        Case("RANGE", [constant(value, np.float32) for value in (0.5, 3, 0.75)]),
    ]


def slicing() -> list[Case]:
    data = x(4, 5, 6)

    def strided(begin: Any, end: Any, steps: Any, storages: str = FLOAT, **masks: Any) -> Case:
        # LiteRT crashes on offsets that are not constant.
        inputs = [data, ints(*begin), ints(*end) if "offset" in masks else given(end), ints(*steps)]
        return moves("STRIDED_SLICE", inputs, storages, options("StridedSlice", **masks))

    amounts = [[1, 0], [0, 0], [2, 3]]
    cases = [
        strided([1, -4, 0], [3, 99, -1], [1, 2, 3], ALL + " i32"),
        strided([3, -1, 99], [0, -99, 1], [-1, -2, -3]),
        strided([2, 2, 2], [3, 3, 3], [1, -1, 2], beginMask=0b011, endMask=0b110),
        strided([-1, 2], [0, 3], [1, 1], shrinkAxisMask=0b11),
        strided([1, 0, 2], [3, 0, 3], [1, 1, 1], ellipsisMask=0b010, shrinkAxisMask=0b100),
        strided([0, 0, 1], [0, 0, 4], [1, 1, 2], ellipsisMask=0b001, newAxisMask=0b010),
        strided([0, 1, 0], [0, 3, 0], [1, 1, 1], newAxisMask=0b101),
        strided([1, 2, 5], [2, 2, -3], [1, 1, -1], offset=True),
        *(
            moves(
                "STRIDED_SLICE",
                [data, given([-2, 1, 3]), given([-1, 3, 4]), ints(1, 1, 1)],
                BYTES,
                options("StridedSlice", shrinkAxisMask=0b101, beginMask=0b010, endMask=end_mask),
            )
            for end_mask in (0b010, 0)
        ),
        moves("SLICE", [data, ints(1, 0, 2), ints(2, -1, 3)], ALL + " i32"),
        moves("SLICE", [data, given([1, 4, 2], np.int64), given([-1, 1, -1], np.int64)]),
        Case("SPLIT", [one(-1), data], ALL, options("Split", numSplits=3), ["same"] * 3),
        Case(
            "SPLIT_V",
            [data, ints(1, -1, 2), one(-1)],
            ALL,
            options("SplitV", numSplits=3),
            ["same"] * 3,
        ),
        Case(
            "SPLIT_V",
            [data, given([4, 1]), one(1)],
            FLOAT,
            options("SplitV", numSplits=2),
            ["same"] * 2,
        ),
        Case("UNPACK", [data], ALL, options("Unpack", num=5, axis=-2), ["same"] * 5),
        moves("REVERSE_V2", [data, ints(1)]),
        moves("REVERSE_V2", [data, ints(1, 2)], FLOAT),
        *(moves("PAD", [data, pads]) for pads in (ints(*amounts), given(amounts))),
        moves("PADV2", [data, ints(*amounts), x(1)]),
    ]
    for mode in (0, 1):
        inputs = [data, ints((3 + mode, 0), (0, 0), (2, 5 + mode))]
        cases.append(moves("MIRROR_PAD", inputs, ALL, options("MirrorPad", mode=mode)))
    for time, batch, lengths in [(1, 0, [5, 1, 3, 2]), (0, 2, [4, 1, 3, 2, 2, 4])]:
        settings = options("ReverseSequence", seqDim=time, batchDim=batch)
        cases.append(moves("REVERSE_SEQUENCE", [data, given(lengths)], "f32 u8", settings))
    return cases


def indexing() -> list[Case]:
    data = x(2, 3, 4, 5)
    picks = given([[[2, 0]], [[1, 1]]])
    levels = [constant(2.5, np.float32), constant(-1, np.float32)]
    cases = [
        moves("GATHER", [data, picks], ALL + " i32", options("Gather", axis=axis, batchDims=batch))
        for axis, batch in [(1, 0), (-1, 0), (1, 1), (3, 1), (2, -2)]
    ]
    for kind in ("MAX", "MIN", "PROD", "SUM"):
        inputs = [x(5, 3), given([2, 0, -1, 2, 0]), one(4)]
        cases.append(Case("UNSORTED_SEGMENT_" + kind, inputs, WHOLE))
    return [
        *cases,
        moves("GATHER", [data, given(1, np.int64)], FLOAT, options("Gather")),
        moves("GATHER_ND", [data, given([[1, 2], [0, 0], [1, 0]])]),
        Case("EMBEDDING_LOOKUP", [given([3, 0, 3]), weights(5, 6, axis=None)], "f32 hybrid"),
        Case("EMBEDDING_LOOKUP", [given([4, 1]), weights(5, 2, 3)], "hybrid"),
        moves("EMBEDDING_LOOKUP", [given([4, 1]), x(5, 6)], "i8"),
        *(
            Case(
                "ONE_HOT",
                [given([[0, 2], [-1, 3]]), one(3), *levels],
                FLOAT,
                options("OneHot", axis=axis),
            )
            for axis in (-1, 0)
        ),
        Case("SCATTER_ND", [given([[3], [0], [3]]), x(3, 2), ints(5, 2)], WHOLE),
        Case("SEGMENT_SUM", [x(5, 3), given([0, 0, 1, 2, 2])], WHOLE),
        Case(
            "SPARSE_TO_DENSE",
            [given([[0, 1], [2, 0]]), ints(3, 2), x(2), x()],
            WHOLE,
            options("SparseToDense"),
        ),
        Case(
            "SPARSE_TO_DENSE", [given([1, 3]), ints(5), x(), x()], FLOAT, options("SparseToDense")
        ),
        moves("DYNAMIC_UPDATE_SLICE", [data, x(1, 2, 4, 2), given([1, -1, 0, 4])], "f32 i8 i32"),
        gives(np.int64, "WHERE", [flags(3, 5)]),
        Case("UNIQUE", [x(20)], WHOLE, options("Unique"), ["same", np.int32]),
    ]


def detection(storages: str, columns: int = 4, **settings: Any) -> Case:
    """LiteRT leaves unused detections undefined, so these settings all fill the outputs."""
    scales = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
    common = {"num_classes": 3, "max_detections": 12, "max_classes_per_detection": 1}
    thresholds = {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    packed = bytes(flexbuffers.Dumps(scales | common | thresholds | settings))
    inputs = [x(1, 90, 4), x(1, 90, columns, low=0, high=1), x(90, 4, low=0.2, high=0.8)]
    return Case("TFLite_Detection_PostProcess", inputs, storages, packed, [np.float32] * 4)


def suppressions() -> list[Case]:
    # The first two boxes overlap by exactly one half.
    corners = [
        [0, 0, 2, 2],
        [0, 0, 2, 1],
        [1, 1, 3, 3],
        [6, 6, 5, 5],
        [0, 0.1, 2, 2.1],
        [8, 8, 9, 9],
    ]
    candidates = [fed(corners, np.float32), fed([0.9, 0.8, 0.5, 0.95, 0.7, 0.25], np.float32)]
    cases = []
    for most, overlap in [(one(5), 0.5), (given(2), 0.6), (one(8), 0.6), (one(3), 0)]:
        limits = [constant(value, np.float32) for value in (overlap, 0.25, 0)]
        inputs = [*candidates, most, *limits]
        cases += [
            Case("NON_MAX_SUPPRESSION_V4", inputs[:5], outputs=[np.int32] * 2),
            Case("NON_MAX_SUPPRESSION_V5", inputs, outputs=[np.int32, np.float32, np.int32]),
        ]
    return cases


CASES = [
    *convolutions(),
    *products(),
    *recurrences(),
    *images(),
    *elementwise(),
    *conversions(),
    *reductions(),
    *shaping(),
    *slicing(),
    *indexing(),
    *suppressions(),
    detection("f32 u8"),
    detection(FLOAT, columns=3, max_classes_per_detection=2),
    detection("f32 u8", use_regular_nms=True, detections_per_class=5),
    detection(FLOAT, use_regular_nms=True, nms_score_threshold=0.97),
]
