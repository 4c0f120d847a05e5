"""Operators that copy, pick and generate elements."""

from collections.abc import Iterator

import numpy as np

from operator_cases.case import (
    BOOL,
    BOXES,
    F16,
    F32,
    I32,
    I64,
    IMAGE,
    TOKENS,
    U8,
    Case,
    Data,
    data,
    distinct,
    given,
    mask,
    uniform,
)

END = 1 << 30
PHOTO = (1, 3, 320, 320)


def reshaping() -> Iterator[Case]:
    yield Case("Identity", data(IMAGE))
    yield Case("Dropout", data(IMAGE))
    yield Case("Flatten", data(IMAGE))
    yield Case("Reshape", data(IMAGE), [64, -1])
    yield Case("Squeeze", data(IMAGE), [0])
    yield Case("Unsqueeze", data(IMAGE), [0])
    for dtype in (F32, F16, I64, U8):
        yield Case("Transpose", data((500, 600), dtype))
        yield Case("Transpose", data(PHOTO, dtype), perm=[0, 2, 3, 1])
        yield Case("Transpose", data((1, 320, 320, 3), dtype), perm=[0, 3, 1, 2])
    yield Case("Transpose", data((1, 384, 12, 64)), perm=[0, 2, 1, 3])
    yield Case("Transpose", data((1, 384, 12, 64)), perm=[0, 2, 3, 1])
    yield Case("Transpose", data((1, 8, 7, 8, 7, 96)), perm=[0, 1, 3, 2, 4, 5])
    yield Case("Transpose", data((1, 16, 2, 2, 64, 64)), perm=[0, 1, 4, 2, 5, 3])
    yield Case("Transpose", data((300, 300, 2)), perm=[1, 0, 2])
    yield Case("Transpose", data((20000, 3, 3)), perm=[0, 2, 1])
    for mode in ("DCR", "CRD"):
        yield Case("DepthToSpace", data(IMAGE), blocksize=2, mode=mode)
    yield Case("DepthToSpace", data((1, 48, 64, 64), U8), blocksize=4)
    yield Case("SpaceToDepth", data(PHOTO), blocksize=2)


def cutting() -> Iterator[Case]:
    for axis in (0, 1, 3):
        yield Case("Concat", data(IMAGE), data(IMAGE), axis=axis)
        yield Case("Split", data((2, 64, 56, 56)), axis=axis, num_outputs=2, outputs=2)
    for dtype in (F32, I64, U8):
        yield Case("Concat", *[data((50000, 1), dtype)] * 4, axis=1)
        yield Case("Split", data(BOXES, dtype), axis=2, num_outputs=4, outputs=4)
        yield Case("Slice", data(IMAGE, dtype), [1, 1], [-1, -1], [2, 3])
        yield Case("Slice", data(PHOTO, dtype), [0, 0], [END, END], [2, 3], [2, 2])
        yield Case("Slice", data(IMAGE, dtype), [-1], [-END], [3], [-1])
        yield Case("Pad", data(IMAGE, dtype), [0, 0, 1, 1, 0, 0, 1, 1])
        yield Case("Expand", data((1, 384, 1), dtype), list(TOKENS))
        yield Case("Expand", data((1, 1, 768), dtype), list(TOKENS))
        yield Case("Tile", data((1, 64, 28, 28), dtype), [1, 1, 2, 2])
    yield Case("Concat", *[data((1, 8, 28, 28))] * 32, axis=1)
    yield Case("Slice", data(IMAGE), [16], [48], [1])
    yield Case("Slice", data(BOXES), [0], [2], [2])
    yield Case("Slice", data((320, 320, 3)), [-1], [-END], [2], [-1])
    for mode in ("reflect", "edge", "wrap"):
        yield Case("Pad", data(IMAGE), [0, 0, 3, 3, 0, 0, 3, 3], mode=mode)
    yield Case("Pad", data((1, 56, 56, 64)), [0, 1, 1, 0, 0, 1, 1, 0])
    yield Case("Pad", data((1, 160000)), [0, 200, 0, 200], mode="reflect")
    yield Case("Pad", data((320, 320, 3)), [0, 0, 0, 0, 0, 1])
    yield Case("CenterCropPad", data((400, 400, 3)), [320, 320], axes=[0, 1])
    yield Case("Expand", data((1, 4, 1, 256, 64)), [1, 4, 4, 256, 64])
    yield Case("Expand", data((50000, 1), I64), [50000, 4])
    yield Case("Expand", mask((8, 1, 1, 256)), [8, 1, 256, 256])
    yield Case("Tile", data((1, 100, 256)), [8, 1, 1])
    yield Case("Tile", data((50000, 1)), [1, 4])
    yield from (Case("Trilu", data((512, 512), dtype)) for dtype in (F32, I64, BOOL))
    yield Case("ReverseSequence", data((100, 8, 256)), uniform((8,), 50, 100, I64))
    yield Case("TensorScatter", data((1, 8, 512, 64)), data((1, 8, 4, 64)), given([100]))
    yield Case("Col2Im", data((1, 16 * 9, 1600)), [40, 40], [3, 3], pads=[1] * 4)


def indexing() -> Iterator[Case]:
    yield Case("Gather", data((1000, 384)), uniform((1, 512), 0, 1000, I64))
    yield Case("Gather", data(IMAGE), uniform((48,), 0, 64, I32), axis=1)
    yield Case("Gather", data(BOXES), uniform((20000,), 0, 50000, I64), axis=1)
    yield Case("Gather", data(BOXES), 2, axis=2)
    for dtype in (F32, I64, U8):
        yield Case("Gather", data((256,), dtype), uniform(IMAGE, 0, 256, I64))
        yield Case("Gather", data(TOKENS, dtype), uniform((500,), 0, 768, I64), axis=2)
    for axis in (0, 1, 2):
        x, size = (48, 64, 64), (48, 64, 64)[axis]
        yield Case("GatherElements", data(x), uniform(x, 0, size, I64), axis=axis)
        yield Case("ScatterElements", data(x), distinct(x, size, axis), data(x), axis=axis)
    yield Case("GatherElements", data((12, 128, 512)), uniform((12, 128, 128), 0, 512, I64), axis=2)
    yield Case("GatherElements", data(BOXES, I64), uniform((1, 9000, 4), 0, 9000, I32), axis=1)
    for reduction in ("add", "max"):
        edges = uniform((4000, 64), 0, 1000, I64)
        yield Case(
            "ScatterElements", data((1000, 64)), edges, data((4000, 64)), reduction=reduction
        )
    few = (1, 8, 768)
    yield Case("ScatterElements", data(TOKENS), distinct(few, 384, 1), data(few), axis=1)
    yield Case(
        "ScatterElements", data(TOKENS), distinct(few, 384, 1), data(few), axis=1, reduction="add"
    )
    yield Case("Scatter", data(TOKENS), distinct(few, 384, 1), data(few), axis=1, opset=10)
    yield Case("GatherND", data((512, 512)), uniform((50000, 2), 0, 512, I64))
    yield Case("GatherND", data((8, 500, 64)), uniform((8, 300, 1), 0, 500, I64), batch_dims=1)
    points = Data(
        (50000, 2), I64, lambda rng: np.stack(divmod(rng.permutation(1 << 18)[:50000], 512), 1)
    )
    for reduction in ("none", "add"):
        yield Case("ScatterND", data((512, 512)), points, data((50000,)), reduction=reduction)
        rows = distinct((500, 1), 1000, 0)
        yield Case("ScatterND", data((1000, 256)), rows, data((500, 256)), reduction=reduction)
    for share in (0.01, 0.5):
        yield Case("NonZero", mask((512, 512), share))
        yield Case("NonZero", mask((200000,), share, F32))
        yield Case("Compress", data((200000,)), mask((200000,), share))
    yield Case("NonZero", mask(IMAGE, 0.1, I64))
    yield Case("Compress", data(BOXES), mask((50000,)), axis=1)
    yield Case("Unique", uniform((50000,), 0, 1000, I64), outputs=4)
    yield Case("Unique", data((20000,)), sorted=0)


def generating() -> Iterator[Case]:
    yield Case("OneHot", uniform((512,), 0, 500, I64), 500, [0.0, 1.0])
    yield Case("OneHot", uniform((1, 128, 128), 0, 21, I64), 21, [0.0, 1.0], axis=1)
    yield Case("ConstantOfShape", given(IMAGE))
    yield from (Case("Range", *(given(x, t) for x in (0, 200000, 1))) for t in (I64, F32))
    yield Case("EyeLike", data((512, 512)))
    yield Case("RandomNormalLike", data(IMAGE), random=True, opset=21)
    yield Case("RandomUniformLike", data(IMAGE), random=True, opset=21)
    yield Case("Bernoulli", uniform(IMAGE, 0, 1), random=True, opset=21)
    yield Case("Multinomial", data((8, 32000)), sample_size=4, random=True, opset=21)
    yield Case("MelWeightMatrix", given(80), 512, 16000, 0.0, 7600.0)
    yield Case("RandomNormal", shape=IMAGE, random=True, opset=21)
    yield Case("RandomUniform", shape=IMAGE, random=True, opset=21)
    yield from (Case(f"{op}Window", given(4096)) for op in ("Blackman", "Hamming", "Hann"))


def cases() -> Iterator[Case]:
    yield from reshaping()
    yield from cutting()
    yield from indexing()
    yield from generating()
