"""DeformConv and MelWeightMatrix on random shapes and attributes, against ONNX Runtime."""

import math

import numpy as np
import pytest

from differential import Case, by_onnxruntime, check_case, compare


def deform_operands(draw, rank, dtype=np.float32):
    def each(low, high):
        return np.array([draw.integer(low, high) for _ in range(rank)])

    batch, groups, offset_groups = draw.integer(1, 2), draw.integer(1, 2), draw.integer(1, 3)
    channels = math.lcm(groups, offset_groups) * draw.integer(1, 3)
    outputs = groups * draw.integer(1, 9)
    kernel, strides, dilations = each(1, 3), each(1, 2), each(1, 2)
    pads = np.concatenate([each(0, 2), each(0, 2)])
    reach = (kernel - 1) * dilations + 1
    sizes = reach + each(1, draw.choice([4, 4, 25]) if rank < 3 else 3)
    windows = (sizes + pads[:rank] + pads[rank:] - reach) // strides + 1
    planes = offset_groups * math.prod(kernel)
    operands = [
        draw.tensor([batch, channels, *sizes], dtype),
        draw.tensor([outputs, channels // groups, *kernel], dtype, -1, 1),
        draw.tensor([batch, planes * rank, *windows], dtype, -3, 3),
        draw.tensor([outputs], dtype) if draw.chance() else None,
        draw.tensor([batch, planes, *windows], dtype, 0, 1) if draw.chance() else None,
    ]
    lists = {"strides": strides, "dilations": dilations, "pads": pads}
    attributes = {name: x.tolist() for name, x in lists.items()} | {"group": groups}
    return operands, attributes | {"offset_group": offset_groups}


def deform_conv(draw, op):
    operands, attributes = deform_operands(draw, 2, draw.choice([np.float32, np.float64]))
    attributes |= draw.some(kernel_shape=list(operands[1].shape[2:]))
    return Case(op, operands, attributes, tolerance=1e-4, data=(0, 2, 4))


def mel_weights(draw, op):
    whole = draw.choice([np.int32, np.int64])
    rate = draw.choice([8000, 16000, 22050, 44100])
    sizes = [draw.integer(1, 80), draw.choice([16, 255, 400, 512]), rate]
    edges = [draw.choice([0, 20, 125.5]), rate / draw.choice([2.01, 2.5, 4])]
    attributes = draw.some(output_datatype=draw.choice([1, 11]))
    return Case(op, [*map(whole, sizes), *map(np.float32, edges)], attributes, tolerance=1e-6)


@pytest.mark.parametrize(
    ("op", "draw_case"), [("DeformConv", deform_conv), ("MelWeightMatrix", mel_weights)]
)
def test_agrees_with_onnxruntime(client, op, draw_case):
    compare(client, op, draw_case)


@pytest.mark.parametrize("rank", [1, 3])
def test_deform_conv_by_half_a_pixel_is_the_mean_of_two_convolutions(client, rank):
    """No other engine has these ranks."""
    rng = np.random.default_rng(rank)
    x = rng.standard_normal([2, 3, *[5] * rank], np.float32)
    w = rng.standard_normal([4, 3, *[2] * rank], np.float32)
    offsets = np.zeros([2, 2**rank * rank, *[4] * rank], np.float32)
    offsets[:, ::rank] = 0.5  # along the first spatial axis
    shifted = np.concatenate([x[:, :, 1:], np.zeros_like(x[:, :, :1])], 2)
    expected = by_onnxruntime(Case("Conv", [(x + shifted) / 2, w]))
    check_case(client, Case("DeformConv", [x, w, offsets], tolerance=1e-5), expected)


def test_deform_conv_reads_zeros_far_outside(client):
    offsets = np.float32([np.inf, -1e30, np.nan, -1, -3.75]).reshape(1, 1, 5)
    operands = [np.float32([[[np.inf, 2, 3, 4, 5]]]), np.float32([[[1]]]), offsets]
    check_case(client, Case("DeformConv", operands), [np.float32([[[0, 0, 0, 3, np.inf]]])])
