"""Sums of products: convolutions, matrices, attention, recurrent layers and transforms."""

from collections.abc import Iterator

from operator_cases.case import F16, F32, F64, I32, I64, IMAGE, Case, data, uniform, weights

MAP = (1, 64, 28, 28)
EQUATIONS = {
    "bhqd,bhkd->bhqk": ((1, 8, 128, 64), (1, 8, 128, 64)),
    "bqc,bchw->bqhw": ((1, 50, 64), (1, 64, 40, 40)),
    "bhwc,hkc->bhwk": ((12, 14, 14, 64), (14, 14, 64)),
    "bnd,bnd->bn": ((8, 256, 128), (8, 256, 128)),
    "i,j->ij": ((512,), (512,)),
    "bij,j->bij": ((8, 128, 256), (256,)),
    "bij->bji": ((8, 128, 256),),
    "bij->bi": ((8, 128, 256),),
    "bii->bi": ((16, 128, 128),),
    "bi,ijk,bk->bj": ((32, 64), (64, 32, 64), (32, 64)),
}


def convolutions() -> Iterator[Case]:
    yield Case("Conv", data(MAP), weights(64, 64, 3, 3), pads=[1] * 4)
    yield Case("Conv", data(IMAGE), weights(64, 64, 1, 1))
    yield Case("Conv", data(IMAGE), weights(64, 1, 3, 3), pads=[1] * 4, group=64)
    yield Case("Conv", data(MAP), weights(64, 4, 3, 3), pads=[1] * 4, group=16)
    yield Case("Conv", data(MAP), weights(64, 64, 3, 3), pads=[2] * 4, dilations=[2, 2])
    yield Case("Conv", data((1, 3, 224, 224)), weights(32, 3, 3, 3), strides=[2, 2])
    yield Case("Conv", data((1, 1, 256, 256)), weights(1, 1, 5, 5))
    yield Case("Conv", data((1, 64, 1000)), weights(64, 64, 5))
    yield Case("Conv", data((1, 16, 8, 16, 16)), weights(16, 16, 3, 3, 3), pads=[1] * 6)
    yield Case("Conv", data(MAP), data((1, 64, 7, 7)))
    yield Case("ConvTranspose", data(MAP), weights(64, 32, 2, 2), strides=[2, 2])
    yield Case("ConvTranspose", data(MAP), weights(64, 32, 4, 4), strides=[2, 2], pads=[1] * 4)
    yield Case("ConvTranspose", data(MAP), weights(64, 1, 4, 4), strides=[2, 2], group=64)
    yield Case("ConvTranspose", data((1, 64, 200)), weights(64, 32, 16), strides=[8])
    yield Case("ConvTranspose", data((1, 16, 8, 8, 8)), weights(16, 16, 2, 2, 2), strides=[2] * 3)


def matrices() -> Iterator[Case]:
    for dtype in (F32, F16, F64, I32):
        yield Case("MatMul", data((128, 256), dtype), weights(256, 256, dtype=dtype))
    yield Case("MatMul", data((1, 768)), weights(768, 768))
    yield Case("MatMul", data((12, 128, 64)), data((12, 64, 128)))
    yield Case("MatMul", data((1000, 256)), data((256,)))
    yield Case("MatMul", data((10000, 3, 3)), data((10000, 3, 3)))
    yield Case("MatMul", weights(256, 256), data((256, 128)))
    yield Case("Gemm", data((64, 512)), weights(512, 512), weights(512), transB=1)
    yield Case("Gemm", data((256, 128)), data((256, 128)), data((128, 128)), transA=1, alpha=0.5)
    for equation, shapes in EQUATIONS.items():
        yield Case("Einsum", *map(data, shapes), equation=equation)
    yield from (Case("Det", data(shape)) for shape in ((5000, 3, 3), (16, 24, 24)))


def sequences() -> Iterator[Case]:
    heads = data((1, 8, 128, 64))
    yield Case("Attention", heads, heads, heads, opset=23)
    yield Case("Attention", heads, heads, heads, is_causal=1, opset=23)
    yield Case("Attention", heads, heads, heads, data((128, 128)), opset=23)
    yield Case("Attention", *[data((1, 128, 512))] * 3, q_num_heads=8, kv_num_heads=8, opset=23)
    new, past = data((1, 2, 1, 64)), data((1, 2, 512, 64))
    yield Case("Attention", data((1, 8, 1, 64)), new, new, None, past, past, outputs=3, opset=23)
    table, positions = weights(512, 32), uniform((1, 256), 0, 512, I64)
    for interleaved in (0, 1):
        x = data((1, 12, 256, 64))
        yield Case("RotaryEmbedding", x, table, table, positions, interleaved=interleaved)
    for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for batch, ways, direction in ((1, 1, "forward"), (8, 2, "bidirectional")):
            w, r = weights(ways, gates * 128, 64), weights(ways, gates * 128, 128)
            bias = weights(ways, gates * 256)
            yield Case(op, data((50, batch, 64)), w, r, bias, hidden_size=128, direction=direction)
    w, r = weights(1, 512, 64), weights(1, 512, 128)
    yield Case("LSTM", data((50, 4, 64)), w, r, None, uniform((4,), 25, 51, I32), hidden_size=128)
    yield from (Case("STFT", data((1, 16000, 1)), 160, weights(size)) for size in (400, 512))
    taps = weights(1024, 1, 4)
    yield Case(
        "CausalConvWithState", data((1, 1024, 128)), taps, activation="silu", outputs=2, opset=27
    )
    tokens, decay = uniform((1, 64, 512), -0.1, 0.1), uniform((1, 64, 8), -1, 0)
    operands = tokens, tokens, tokens, None, decay, uniform((1, 64, 8), 0, 1)
    yield Case("LinearAttention", *operands, q_num_heads=8, kv_num_heads=8, outputs=2, opset=27)
    yield Case("DFT", data((64, 1024, 1)), onesided=1)
    yield Case("DFT", data((32, 400, 2)), inverse=1)
    yield Case("DFT", data((4, 64, 64, 2)), None, 1)
    yield Case("DFT", data((4, 1009, 2)))


def cases() -> Iterator[Case]:
    yield from convolutions()
    yield from matrices()
    yield from sequences()
