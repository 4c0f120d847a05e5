"""Operators that work along an axis: reductions, searches, softmax and normalisation."""

from collections.abc import Iterator

from operator_cases.case import (
    BOOL,
    BOXES,
    F16,
    F32,
    F64,
    I32,
    I64,
    IMAGE,
    TOKENS,
    U8,
    Case,
    data,
    uniform,
    weights,
)

SCORES = (1, 21, 128, 128)
AXES = [
    (TOKENS, [2]),
    (TOKENS, [1]),
    (IMAGE, [2, 3]),
    (BOXES, [2]),
    (BOXES, [1]),
    ((8, 32, 32, 32), [0, 2, 3]),
    (IMAGE, [0, 1, 2, 3]),
]
LANES = [(TOKENS, 2), (TOKENS, 1), (SCORES, 1), (BOXES, 2), ((1, 150000), 1), ((1, 2, 400, 400), 1)]


def reducing() -> Iterator[Case]:
    for op in ("Sum", "Mean", "Max", "Min", "L2"):
        yield from (Case(f"Reduce{op}", data(shape), axes) for shape, axes in AXES)
    for op in ("Prod", "L1", "SumSquare", "LogSum", "LogSumExp"):
        yield from (Case(f"Reduce{op}", uniform(TOKENS, 0.9, 1.1), [axis]) for axis in (1, 2))
    for op, dtypes in (
        ("Sum", (F16, F64, I64, I32)),
        ("Max", (F64, I64, I32, U8, BOOL)),
        ("Mean", (F64, I32)),
    ):
        for dtype in dtypes:
            yield from (Case(f"Reduce{op}", data(TOKENS, dtype), [axis]) for axis in (1, 2))


def searching() -> Iterator[Case]:
    for shape, axis in LANES:
        yield Case("ArgMax", data(shape), axis=axis)
        yield Case("CumSum", data(shape), axis)
    for dtype in (F64, I32, U8):
        yield from (Case("ArgMax", data(shape, dtype), axis=axis) for shape, axis in LANES[:3:2])
    yield Case("ArgMin", data(TOKENS), axis=2, select_last_index=1)
    yield Case("Hardmax", data(TOKENS))
    for dtype in (F64, I64, I32):
        yield from (Case("CumSum", data(TOKENS, dtype), axis) for axis in (1, 2))
    yield Case("CumSum", data(TOKENS), 2, exclusive=1, reverse=1)
    yield Case("CumProd", uniform(TOKENS, 0.9, 1.1), 2, opset=26)
    for shape, k in (
        ((1, 150000), 1),
        ((1, 150000), 50),
        ((1, 150000), 2000),
        ((1, 20000), 20000),
        ((256, 1000), 5),
        ((4096, 64), 2),
        ((512, 512), 20),
        ((512, 256), 256),
    ):
        yield Case("TopK", data(shape), [k], outputs=2)
    yield Case("TopK", data(SCORES), [3], axis=1, outputs=2)
    yield Case("TopK", data((64, 4000), I64), [100], largest=0, outputs=2)


def normalising() -> Iterator[Case]:
    for op in ("Softmax", "LogSoftmax"):
        yield from (Case(op, data(shape), axis=axis) for shape, axis in LANES)
    yield Case("Softmax", data((1, 50000, 4)), axis=1)
    yield Case("Softmax", data((1, 12, 197, 197)))
    yield Case("Softmax", data((4000, 49)))
    yield from (Case("Softmax", data(TOKENS, dtype)) for dtype in (F16, F64))
    for op in ("LayerNormalization", "RMSNormalization"):
        yield from (Case(op, data(TOKENS, t), weights(768, dtype=t)) for t in (F32, F16))
        yield Case(op, data((8192, 32)), weights(32))
    yield Case("LayerNormalization", data(TOKENS), weights(768), weights(768), outputs=3)
    yield Case("LayerNormalization", data(IMAGE), weights(64, 56, 56), axis=1)
    yield Case("LayerNormalization", data(TOKENS, F64), weights(768, dtype=F64))
    for shape in (IMAGE, (1, 3, 320, 320), (1, 64, 4000), (512, 512)):
        each = weights(shape[1])
        yield Case("BatchNormalization", data(shape), each, each, each, [1.5] * shape[1])
        if len(shape) > 2:
            yield Case("InstanceNormalization", data(shape), each, each)
    yield Case("GroupNormalization", data(IMAGE), weights(64), weights(64), num_groups=32)
    yield Case("LpNormalization", data(TOKENS), opset=21)
    yield Case("LpNormalization", data(IMAGE), axis=1, p=1, opset=21)
    yield Case("MeanVarianceNormalization", data(IMAGE))
    yield Case("LRN", data(IMAGE), size=5)
    labels = uniform((256,), 0, 1000, I64)
    yield Case("NegativeLogLikelihoodLoss", data((256, 1000)), labels)
    yield Case("SoftmaxCrossEntropyLoss", data((256, 1000)), labels)


def cases() -> Iterator[Case]:
    yield from reducing()
    yield from searching()
    yield from normalising()
