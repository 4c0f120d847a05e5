"""Functions, arithmetic, logic and casts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import helper

from operator_cases.case import (
    BOOL,
    BOXES,
    F16,
    F32,
    F64,
    I8,
    I32,
    I64,
    IMAGE,
    TOKENS,
    U8,
    Case,
    data,
    mask,
    uniform,
)

ANY_ARGUMENT = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
IsInf IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish
Tanh ThresholdedRelu"""
DOMAINS = {
    **dict.fromkeys(("Acos", "Asin", "Atanh", "Tan"), (-0.99, 0.99)),
    **dict.fromkeys(("Acosh", "Log", "Reciprocal", "Sqrt"), (1.0, 50.0)),
}
BROADCASTS = [
    (IMAGE, IMAGE),
    (IMAGE, ()),
    (IMAGE, (64, 1, 1)),
    (TOKENS, (768,)),
    (TOKENS, (384, 1)),
    ((512, 1), (1, 512)),
    (BOXES, (4,)),
    (BOXES, (50000, 1)),
    ((300, 1, 2), (1, 300, 2)),
]
CASTS = {
    F32: (F16, F64, I64, I32, I8, U8, BOOL),
    F16: (F32, I64),
    F64: (F32, I64),
    I64: (F32, F16, F64, I32, BOOL),
    I32: (F32, I64, U8, BOOL),
    U8: (F32, F16, I32, I64),
    I8: (F32, I32),
    BOOL: (F32, F16, I64, I32, U8),
}


def functions() -> Iterator[Case]:
    for op in ANY_ARGUMENT.split():
        yield Case(op, data(IMAGE), opset=24 if op == "Swish" else 21)
    for op, bounds in DOMAINS.items():
        yield Case(op, uniform(IMAGE, *bounds), opset=21)
    yield Case("Gelu", data(TOKENS), approximate="tanh")
    for op in ("Abs", "Neg", "Sign"):
        yield from (Case(op, data(IMAGE, dtype)) for dtype in (I64, I32, F64))
    for op in ("Exp", "Log", "Sqrt", "Reciprocal", "Floor", "Relu", "Sigmoid", "Tanh", "Sin"):
        yield from (Case(op, uniform(IMAGE, 0.1, 3, dtype), opset=21) for dtype in (F16, F64))
    yield Case("Not", mask(IMAGE))
    yield Case("BitwiseNot", data(IMAGE, I32))
    for dtype in (F32, F16, F64, I64, I32, U8):
        yield Case("Clip", data(IMAGE, dtype), np.array(0, dtype), np.array(2, dtype))


def arithmetic() -> Iterator[Case]:
    for a, b in BROADCASTS:
        yield from (Case("Add", data(a, dtype), data(b, dtype)) for dtype in (F32, I64))
        yield Case("Less", data(a), data(b))
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Mod"):
        for dtype in (F32, F16, F64, I64, I32, U8):
            fmod: dict[str, Any] = {"fmod": 1} if op == "Mod" and dtype.kind == "f" else {}
            yield Case(op, data(IMAGE, dtype), uniform(IMAGE, 1, 50, dtype), **fmod)
    for op in ("Mul", "Div", "Mod"):
        yield from (Case(op, data(IMAGE, dtype), np.array(7, dtype)) for dtype in (I64, I32))
    for op in ("Sum", "Mean", "Max"):
        yield Case(op, *[data(IMAGE)] * 3)
    yield Case("PRelu", data(IMAGE), data((64, 1, 1)))
    for exponent in (2.0, 3.0, 0.5, -1.0, 1.7, 2):
        yield Case("Pow", uniform(TOKENS, 0.1, 9), exponent)
    yield Case("Pow", uniform(IMAGE, 0.1, 9), data(IMAGE))
    yield Case("Pow", 10000.0, uniform(IMAGE, 0, 1))
    yield Case("Pow", data(IMAGE, F64), np.array(2, F64))
    yield Case("Pow", data(IMAGE, I64), 2)


def logic() -> Iterator[Case]:
    for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
        yield from (Case(op, data(IMAGE, dtype), data((), dtype)) for dtype in (F32, I64))
    for dtype in (F16, F64, I32, U8):
        yield Case("Greater", data(IMAGE, dtype), data(IMAGE, dtype))
    for op in ("And", "Or", "Xor", "Equal"):
        yield Case(op, mask(IMAGE), mask(IMAGE))
    yield Case("And", mask((8, 1, 256, 256)), mask((8, 1, 1, 256)))
    yield Case("Or", mask((1024, 1)), mask((1, 1024)))
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield from (Case(op, data(IMAGE, dtype), data(IMAGE, dtype)) for dtype in (I64, I32, U8))
    for dtype in (U8, np.dtype("uint32"), np.dtype("uint64")):
        yield Case("BitShift", data(IMAGE, dtype), np.array(3, dtype), direction="RIGHT")
    yield Case("BitShift", data(IMAGE, U8), uniform(IMAGE, 0, 8, U8), direction="LEFT")
    for dtype in (F32, F16, I64, I32, U8):
        yield Case("Where", mask(IMAGE), data(IMAGE, dtype), data(IMAGE, dtype))
    yield Case("Where", mask((1, 1, 128, 128)), data((1, 12, 128, 128)), -1e9)
    yield Case("Where", mask((2, 1, 1, 128)), 0.0, data((2, 12, 128, 128)))
    yield Case("Where", mask((384, 1)), data(TOKENS), data(TOKENS))
    yield Case("Where", mask((512, 512)), 0.0, -1e9)


def cases() -> Iterator[Case]:
    yield from functions()
    yield from arithmetic()
    yield from logic()
    for source, targets in CASTS.items():
        x = mask(IMAGE) if source == BOOL else uniform(IMAGE, 0, 100, source)
        for target in targets:
            yield Case("Cast", x, to=helper.np_dtype_to_tensor_dtype(target))
    yield Case("CastLike", data(IMAGE, I64), 0.0)
    yield Case("BitCast", data(IMAGE), to=helper.np_dtype_to_tensor_dtype(I32), opset=26)
