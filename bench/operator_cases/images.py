"""Pooling, resampling and what detectors do with boxes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operator_cases.case import F32, I64, IMAGE, U8, Case, Data, data, given, uniform, weights

PHOTO = (1, 3, 480, 640)
MAP = (1, 64, 32, 32)


def boxes(shape: tuple[int, ...], extent: float) -> Data:
    """Two corners each, up to a fifth of the extent apart."""

    def make(rng: np.random.Generator) -> np.ndarray:
        low = rng.uniform(0, 0.8, (*shape, 2))
        return np.concatenate([low, low + rng.uniform(0.02, 0.2, low.shape)], -1) * extent

    return Data((*shape, 4), F32, make)


def pooling() -> Iterator[Case]:
    windows: list[tuple[tuple[int, ...], dict[str, Any]]] = [
        (IMAGE, {"kernel_shape": [2, 2], "strides": [2, 2]}),
        (IMAGE, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        (IMAGE, {"kernel_shape": [3, 3], "pads": [1] * 4}),
        ((1, 256, 20, 20), {"kernel_shape": [13, 13], "pads": [6] * 4}),
        ((1, 1, 480, 640), {"kernel_shape": [9, 9], "pads": [4] * 4}),
        ((1, 3, 320, 320), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ((1, 64, 4000), {"kernel_shape": [4], "strides": [4]}),
        ((1, 16, 16, 32, 32), {"kernel_shape": [2] * 3, "strides": [2] * 3}),
    ]
    for op in ("MaxPool", "AveragePool"):
        yield from (Case(op, data(shape), **window) for shape, window in windows)
    halving = windows[0][1]
    yield Case("MaxPool", data(IMAGE), outputs=2, **halving)
    yield Case("MaxPool", data(IMAGE, U8), **halving)
    yield Case("LpPool", data(IMAGE), **halving)
    corners = np.arange(64 * 64 * 64).reshape(1, 64, 64, 64)[..., ::2, ::2]
    yield Case("MaxUnpool", data(MAP), given(corners), **halving)
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield from (Case(op, data(shape), opset=21) for shape in (IMAGE, (1, 2048, 7, 7)))


def resizing() -> Iterator[Case]:
    double = [1.0, 1.0, 2.0, 2.0]
    for mode in ("nearest", "linear", "cubic"):
        yield Case("Resize", data(MAP), None, double, mode=mode)
        yield Case("Resize", data(PHOTO), None, None, [1, 3, 224, 224], mode=mode)
        yield Case("Resize", data((1, 21, 16, 16)), None, None, [1, 21, 129, 129], mode=mode)
    for mode in ("nearest", "linear"):
        yield Case("Resize", data((1, 32, 32, 64)), None, [1.0, 2.0, 2.0, 1.0], mode=mode)
        yield Case("Resize", data((1, 8, 16, 16, 16)), None, [*double, 2.0], mode=mode)
        yield Case("Resize", data(MAP, U8), None, double, mode=mode, steps=1)
        for dtype in (F32, U8):
            photo = data((1, 480, 640, 3), dtype)
            yield Case("Resize", photo, None, None, [1, 224, 224, 3], mode=mode, steps=1)
    yield Case("Resize", data((1, 64, 1000)), None, [1.0, 1.0, 4.0], mode="linear")
    yield Case(
        "Resize",
        data(MAP),
        None,
        double,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    yield Case(
        "Resize",
        data(MAP),
        None,
        double,
        mode="linear",
        coordinate_transformation_mode="align_corners",
    )
    for mode in ("linear", "cubic"):
        yield Case("Resize", data(PHOTO), None, None, [1, 3, 224, 224], mode=mode, antialias=1)
    yield Case(
        "Resize",
        data((1, 480, 640, 3), U8),
        None,
        None,
        [1, 224, 224, 3],
        mode="linear",
        antialias=1,
        steps=1,
    )
    yield Case("Resize", data((1, 21, 40, 40)), None, None, [1, 21, 320, 320], mode="linear")
    yield Case("Upsample", data(MAP), double, opset=9)


def sampling() -> Iterator[Case]:
    grid = uniform((1, 56, 56, 2), -1.1, 1.1)
    for mode in ("linear", "nearest", "cubic"):
        yield Case("GridSample", data(IMAGE), grid, mode=mode)
    yield Case(
        "GridSample",
        data((1, 3, 256, 256)),
        uniform((1, 256, 256, 2), -1, 1),
        padding_mode="border",
    )
    yield Case("GridSample", data((8, 32, 40, 40)), uniform((8, 300, 4, 2), -1, 1))
    yield Case("GridSample", data((1, 4, 32, 32, 32)), uniform((1, 32, 32, 32, 3), -1, 1))
    offsets, mask = data((1, 18, 32, 32)), uniform((1, 9, 32, 32), 0, 1)
    yield Case("DeformConv", data(MAP), weights(64, 64, 3, 3), offsets, None, mask, pads=[1] * 4)
    yield Case("AffineGrid", data((1, 2, 3)), [1, 3, 256, 256])
    for count, ratio in ((100, 2), (100, 0), (4, 2)):
        regions = boxes((count,), 50), uniform((count,), 0, 1, I64)
        yield Case(
            "RoiAlign",
            data((1, 128, 50, 50)),
            *regions,
            output_height=7,
            output_width=7,
            opset=21,
            sampling_ratio=ratio,
        )
    for count, classes, most, least_score in (
        (5000, 1, 5000, 0.0),
        (27000, 1, 300, 0.0),
        (8400, 80, 100, 0.99),
        (1000, 20, 200, 0.05),
    ):
        scores = uniform((1, classes, count), 0, 1)
        yield Case("NonMaxSuppression", boxes((1, count), 600), scores, most, 0.5, least_score)


def cases() -> Iterator[Case]:
    yield from pooling()
    yield from resizing()
    yield from sampling()
