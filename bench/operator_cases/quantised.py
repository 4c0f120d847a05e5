"""Quantisation, and the operators on bytes. Weights have 7 bits, so that no engine saturates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from operator_cases.case import I8, I64, IMAGE, TOKENS, U8, Case, Data, data, mask, uniform, weights

MAP = (1, 64, 28, 28)
BYTES = (0.05, np.array(50, U8))  # a scale and a zero point
WEIGHTS = (0.002, np.array(0, I8))


def microsoft(op: str, *operands: object, **attributes: int | list[int] | float) -> Case:
    case = Case(f"com.microsoft.{op}", *operands, steps=1)
    case.attributes = attributes
    return case


def any_bytes(*shape: int) -> Data:
    return replace(uniform(shape, 0, 256, U8), constant=True)


def block_cases() -> Iterator[Case]:
    sizes = {"K": 1024, "N": 1024, "block_size": 32}
    scales = weights(1024, 32)
    for rows in (data((1, 1024)), data((128, 1024))):
        for bits, level in product((2, 4, 8), (0, 4)):
            codes = any_bytes(1024, 32, 4 * bits)
            case = microsoft("MatMulNBits", rows, codes, scales, bits=bits, **sizes)
            case.attributes["accuracy_level"] = level
            case.tolerance = 0.02 if level else 0  # an engine need not round its input
            yield case
        yield microsoft("MatMulBnb4", rows, any_bytes(2**19), weights(2**15), quant_type=1, **sizes)
    ids = uniform((1, 384), 0, 1024, I64)
    yield microsoft("GatherBlockQuantized", any_bytes(1024, 512), ids, scales, block_size=32)


def cases() -> Iterator[Case]:
    x, rows, matrix = data(IMAGE, U8), data((128, 384), U8), weights(384, 384, dtype=I8)
    yield Case("QuantizeLinear", data(IMAGE), *BYTES, steps=1)
    yield Case("DequantizeLinear", x, *BYTES)
    yield Case("QuantizeLinear", data(IMAGE), [0.05] * 64, np.zeros(64, I8), steps=1)
    yield Case("DequantizeLinear", data(IMAGE, I8), [0.05] * 64, np.zeros(64, I8))
    yield Case("DynamicQuantizeLinear", data(TOKENS), outputs=3, steps=1)
    yield Case("MatMulInteger", rows, matrix, BYTES[1])
    yield Case("QLinearMatMul", rows, *BYTES, matrix, *WEIGHTS, *BYTES, steps=1)
    filters = weights(64, 64, 3, 3, dtype=I8)
    yield Case("ConvInteger", data(MAP, U8), filters, BYTES[1])
    yield Case("QLinearConv", data(MAP, U8), *BYTES, filters, *WEIGHTS, *BYTES, steps=1)

    yield microsoft("QLinearAdd", x, *BYTES, x, *BYTES, *BYTES)
    yield microsoft("QLinearMul", x, *BYTES, data((64, 1, 1), U8), *BYTES, *BYTES)
    yield microsoft("QLinearSigmoid", x, *BYTES, *BYTES)
    yield microsoft("QLinearLeakyRelu", x, *BYTES, *BYTES, alpha=0.1)
    yield microsoft("QLinearAveragePool", x, *BYTES, *BYTES, kernel_shape=[2, 2], strides=[2, 2])
    yield microsoft("QLinearGlobalAveragePool", x, *BYTES, *BYTES)
    yield microsoft("QLinearConcat", *BYTES, x, *BYTES, x, 0.03, BYTES[1], axis=1)
    yield microsoft("QLinearWhere", mask(IMAGE), x, *BYTES, x, 0.03, BYTES[1], *BYTES)
    for axis in (1, 3):
        case = microsoft("QLinearSoftmax", x, *BYTES, 1 / 256, np.array(0, U8), axis=axis)
        case.attributes["opset"] = 13
        yield case
    yield microsoft("QGemm", rows, *BYTES, matrix, *WEIGHTS, None, *BYTES)
    yield microsoft("MatMulIntegerToFloat", rows, matrix, BYTES[0], WEIGHTS[0], BYTES[1])
    yield microsoft("DynamicQuantizeMatMul", data((128, 384)), matrix, *WEIGHTS)
    yield microsoft("MatMulInteger16", data((64, 128), np.int16), weights(128, 128, dtype=np.int16))
    yield from block_cases()
    w, r = weights(1, 64, 512, dtype=I8), weights(1, 128, 512, dtype=I8)
    scaling = [[WEIGHTS[0]], np.zeros(1, I8)] * 2
    # ONNX Runtime also rounds the activations to bytes, and inferd does not.
    operands = data((50, 1, 64)), w, r, *[None] * 5, *scaling
    yield Case("com.microsoft.DynamicQuantizeLSTM", *operands, hidden_size=128, tolerance=0.05)
