"""The operators that ONNX Runtime's optimisers write."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operator_cases.case import I8, I32, I64, U8, Case, data, given, uniform, weights

LENGTH, WIDTH, HEADS = 128, 384, 12
TEXT = (1, LENGTH, WIDTH)


def own(op: str, *operands: Any, **options: Any) -> Case:
    return Case(f"com.microsoft.{op}", *operands, **options)


def attention() -> Iterator[Case]:
    x, seen = data(TEXT), given(np.arange(LENGTH)[None] < 100, I32)
    matrix, bias = weights(WIDTH, 3 * WIDTH), weights(3 * WIDTH)
    yield own("Attention", x, matrix, bias, seen, num_heads=HEADS)
    yield own("Attention", x, matrix, bias, num_heads=HEADS, unidirectional=1)
    quantised = data(TEXT, U8), weights(WIDTH, 3 * WIDTH, dtype=I8), bias, 0.01, 0.001
    yield own("QAttention", *quantised, seen, np.uint8(50), num_heads=HEADS)
    yield own("MultiHeadAttention", x, x, x, bias, seen, num_heads=HEADS)
    for tokens, past in (LENGTH, 0), (1, 511):
        new, cache = data((1, tokens, 128)), data((1, 2, past, 64))
        lengths = given([past + tokens - 1], I32), np.int32(past + tokens)
        operands = data((1, tokens, 512)), new, new, cache, cache, *lengths
        yield own("GroupQueryAttention", *operands, num_heads=8, kv_num_heads=2, outputs=3)
    table = weights(512, 16)
    yield own("RotaryEmbedding", x, uniform((1, LENGTH), 0, 512, I64), table, table)


def cases() -> Iterator[Case]:
    yield from attention()
    x, vector = data(TEXT), weights(WIDTH)
    yield from (own(op, x) for op in ("Gelu", "QuickGelu"))
    yield from (own(op, x, vector) for op in ("BiasGelu", "FastGelu"))
    yield Case("SimplifiedLayerNormalization", x, vector)
    yield own("SkipLayerNormalization", x, x, vector, vector)
    yield own("SkipSimplifiedLayerNormalization", x, x, vector)
    ids, tables = uniform((1, LENGTH), 0, 5000, I32), (weights(5000, WIDTH), weights(512, WIDTH))
    yield own("EmbedLayerNormalization", ids, None, *tables, None, vector, vector, outputs=2)
    yield own("FusedMatMul", data((12, LENGTH, 32)), data((12, LENGTH, 32)), transB=1, alpha=0.2)
    yield own("FusedGemm", data(TEXT[1:]), weights(WIDTH, WIDTH), vector, activation="Relu")
    yield own("FusedConv", data((1, 64, 28, 28)), weights(64, 64, 3, 3), activation="Relu")
