"""Layers that go through their data in blocks, with more than one block."""

import numpy as np
import pytest

from differential import Case, Draw, by_onnxruntime, check_case


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_of_many_channels(client, mode):
    rois = np.float32([[0.5, 1, 4, 3.5], [2, 0, 5, 2]])
    operands = [Draw(1).tensor([2, 300, 5, 6]), rois, np.int64([1, 0])]
    attributes = {"mode": mode, "output_height": 2, "output_width": 3}
    case = Case("RoiAlign", operands, attributes, opset=21, tolerance=1e-5)
    check_case(client, case, by_onnxruntime(case))


def test_suppression_that_keeps_many_boxes(client):
    draw = Draw(2)
    corners = draw.tensor([1, 2500, 2], low=0, high=40)
    boxes = np.concatenate([corners, corners + 1], axis=2)
    operands = [boxes, draw.tensor([1, 1, 2500]), np.int64([2500]), np.float32([0.3])]
    case = Case("NonMaxSuppression", operands)
    expected = by_onnxruntime(case)
    assert 1200 < len(expected[0]) < 2000
    check_case(client, case, expected)


def agrees(client, op, operands, outputs=1, tolerance=1e-5, **attributes):
    case = Case(op, operands, attributes, outputs=outputs, opset=21, tolerance=tolerance)
    check_case(client, case, by_onnxruntime(case))


def test_roi_align_of_many_bins(client):
    operands = [Draw(3).tensor([1, 9, 12, 11]), np.float32([[0.5, 1, 9, 10]]), np.int64([0])]
    agrees(client, "RoiAlign", operands, output_height=19, output_width=35)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_of_many_points(client, mode):
    draw = Draw(4)
    operands = [draw.tensor([2, 6, 9, 7]), draw.tensor([2, 23, 25, 2], low=-1.3, high=1.3)]
    agrees(client, "GridSample", operands, mode=mode, tolerance=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [[2, 2], [3, 4], [0.5, 2], [0.25, 0.5]])
def test_resize_of_a_large_image(client, mode, scales):
    operands = [Draw(5).tensor([1, 2, 96, 100]), None, np.float32([1, 1, *scales])]
    agrees(client, "Resize", operands, mode=mode, tolerance=1e-4)


@pytest.mark.parametrize(
    ("op", "data", "indices", "attributes"),
    [
        ("Gather", [70, 5], [700], {"axis": 1}),
        ("Gather", [20000, 5], [3], {"axis": 1}),
        ("Gather", [5, 300], [200], {}),
        ("GatherElements", [40, 5, 300], [39, 3, 299], {"axis": 1}),
        ("GatherND", [3, 5, 5, 2], [3, 700, 2], {"batch_dims": 1}),
    ],
)
def test_gathers_of_many_indices(client, op, data, indices, attributes):
    draw = Draw(6)
    agrees(client, op, [draw.tensor(data), draw.rng.integers(-5, 5, indices)], **attributes)


@pytest.mark.parametrize("length", [1, 3, 700])
@pytest.mark.parametrize(
    ("rows", "updates", "repeats"), [(99, 4, False), (99, 4, True), (9, 600, True)]
)
def test_scatters_that_add(client, length, rows, updates, repeats):
    draw = Draw(7)
    indices = draw.rng.choice(3 if repeats else rows, (updates, 1), replace=repeats)
    data, added = (
        draw.rng.integers(-9, 9, (n, length)).astype(np.float32) for n in (rows, updates)
    )
    agrees(client, "ScatterND", [data, indices, added], reduction="add")


@pytest.mark.parametrize("shape", [[2, 1500, 1], [700, 3, 1], [90, 4, 3], [2, 400, 3], [2, 5, 600]])
def test_searches_and_totals_along_an_axis(client, shape):
    x = Draw(8).rng.integers(-20, 20, shape).astype(np.float32)
    for last in (0, 1):
        agrees(client, "ArgMax", [x], axis=1, select_last_index=last)
        agrees(client, "CumSum", [x, np.array(1)], exclusive=last, reverse=last)
    agrees(client, "TopK", [x, np.int64([2])], outputs=2, axis=1)
    agrees(client, "LpNormalization", [x], axis=1, p=1)
    agrees(client, "ReduceLogSumExp", [x, np.int64([1])])
    agrees(client, "ReduceL2", [np.tile(x, (9, 1, 1)), np.int64([1])])


def test_selections_from_many_elements(client):
    rng = Draw(9).rng
    x = np.float32(rng.integers(-300, 300, (3, 7, 90)) * (rng.random((3, 7, 90)) < 0.2))
    agrees(client, "NonZero", [x])
    agrees(client, "Compress", [x.reshape(3, 630), rng.random(630) < 0.5], axis=1)
    agrees(client, "Unique", [x.astype(np.int64)], outputs=4)


@pytest.mark.parametrize("length", [31 * 4, 37, 2 * 101, 400, 512, 16411])
@pytest.mark.parametrize("inverse", [0, 1])
def test_transforms_of_any_length(client, length, inverse):
    x = Draw(10).tensor([2, length, 2], np.float64)
    spectrum = (np.fft.ifft if inverse else np.fft.fft)(x[..., 0] + 1j * x[..., 1])
    case = Case("DFT", [x], {"inverse": inverse}, opset=21, tolerance=1e-9)
    check_case(client, case, [np.stack([spectrum.real, spectrum.imag], -1)])


@pytest.mark.parametrize("width", [1, 300])
def test_gather_within_rows_goes_on_past_a_negative_index(client, width):
    draw = Draw(11)
    indices = draw.rng.integers(0, 50, (3, 40, width))
    indices[2, 7, 0] = -3
    agrees(client, "GatherElements", [draw.tensor([4, 41, 50]), indices], axis=-1)
