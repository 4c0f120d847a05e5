"""Passes that merge or reorder layers fire where they should, and keep ONNX Runtime's answers."""

import numpy as np
import pytest

from support.client import to_array
from support.diagnosis import BACKENDS, compare, execute, first_past_tolerance, tap
from support.fusions import check
from support.onnx_builder import Builder
from support.onnx_models import make_model, run_onnxruntime

SIDE = 6
MOVES = {"Transpose", "Concat", "Split", "Slice", "Gather"}


def input_shapes(client, b, op):
    """Of the first input of each planned layer that has this operator."""
    workloads = execute(client, "fused", b.inputs, profile=True).profile.workloads
    return [x.layer.inputs[0].tensor.shape.dims for x in workloads if x.layer.op == op]


def pointwise(b, x, inputs, outputs):
    return b.Conv(x, b.random(outputs, inputs, 1, 1) / inputs**0.5, b.random(outputs))


def image(b, channels, side=SIDE):
    """With its channels last in the plan, behind one Transpose."""
    return pointwise(b, b.input(b.random(2, 3, side, side)), 3, channels)


def shuffled(b, x, groups):
    grouped = b.Transpose(b.Reshape(x, [0, groups, -1, SIDE, SIDE]), perm=[0, 2, 1, 3, 4])
    return b.Reshape(grouped, [0, -1, SIDE, SIDE])


def shuffle_block(b, x, half):
    kept, changed = b.Split(x, axis=1, num_outputs=2, outputs=2)
    return shuffled(b, b.Concat(kept, pointwise(b, changed, half, half), axis=1), 2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("channels", "groups"), [(6, 2), (58, 2), (60, 3), (64, 32), (120, 10)])
def test_a_channel_shuffle_keeps_the_layout(client, channels, groups, backend):
    b = Builder()
    pointwise(b, shuffled(b, image(b, channels), groups), channels, 4)
    ops = check(client, b, backend)
    move = "MapChannels" if backend == "tuned" and channels in (58, 60, 64) else "Transpose"
    assert ops == ["Transpose", "Conv", move, "Conv", "Transpose"]


def test_a_shuffle_joins_the_concat_and_split_around_it(client):
    b = Builder()
    pointwise(b, shuffle_block(b, shuffle_block(b, image(b, 58), 29), 29), 58, 4)
    ops = check(client, b)[1:-1]
    assert not MOVES & set(ops)
    assert ops.count("MapChannels") == 4


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int32, np.int64])
def test_channels_of_any_type_are_moved(client, dtype):
    b = Builder()
    parts = [b.input((40 * b.random(5, width)).astype(dtype)) for width in (17, 40)]
    b.Gather(b.Concat(*parts, axis=1), b.rng.permutation(57)[:33], axis=1)
    assert check(client, b) == (["Concat", "Gather"] if dtype == np.int64 else ["MapChannels"])


def test_a_slice_that_reverses_the_pixels_is_no_move_of_channels(client):
    b = Builder()
    joined = b.Concat(b.input(b.random(5, 20)), b.input(b.random(5, 20)), axis=1)
    b.Slice(joined, [-1, 2], [-9, 30], [0, 1], [-1, 1])
    assert check(client, b) == ["MapChannels", "Slice"]


def dense_layer(b, parts, channels):
    vectors = [b.random(channels) for _ in range(3)] + [b.random(channels) ** 2 + 0.5]
    normalised = b.BatchNormalization(b.Concat(*parts, axis=1), *vectors)
    return pointwise(b, b.Relu(normalised), channels, 20)


def densely_connected(b):
    first = image(b, 24)
    second = dense_layer(b, [first], 24)
    dense_layer(b, [first, second], 44)


def test_a_norm_of_a_concat_is_one_pass(client):
    b = Builder()
    densely_connected(b)
    assert check(client, b)[2:-1] == ["MapChannels", "Conv"] * 2


@pytest.mark.parametrize("shared", [False, True])
def test_transposes_merge_unless_the_first_is_needed(client, shared):
    b = Builder()
    first = b.Transpose(b.input(b.random(2, 6, 4, 5)), perm=[0, 2, 3, 1])
    second = b.Transpose(b.Reshape(first, [2, 20, 2, 3]), perm=[2, 0, 1, 3])
    ops = check(client, b, outputs=[second, first] if shared else None)
    assert ops == ["Transpose"] * (1 + shared)


def test_transposes_stay_apart_if_a_reshape_cuts_across_axes(client):
    b = Builder()
    b.Transpose(b.Reshape(b.Transpose(b.input(b.random(4, 6))), [4, 6]))
    assert check(client, b) == ["Transpose"] * 2


def test_tokens_become_an_image_and_back_without_a_copy(client):
    b = Builder()
    x = b.Reshape(b.Transpose(b.input(b.random(2, 36, 5)), perm=[0, 2, 1]), [2, 5, 6, 6])
    y = b.Conv(b.Resize(x, "", np.float32([1, 1, 2, 2])), b.random(5, 5, 3, 3) / 7)
    b.Transpose(b.Reshape(y, [2, 5, -1]), perm=[0, 2, 1])
    assert check(client, b) == ["Resize", "Conv"]


@pytest.mark.parametrize("shared", [False, True])
def test_an_activation_goes_before_a_transpose_that_only_it_reads(client, shared):
    b = Builder()
    x = b.Transpose(b.MatMul(b.input(b.random(2, 9, 5)), b.random(5, 6)), perm=[0, 2, 1])
    y = b.Conv(b.Tanh(b.Reshape(x, [2, 6, 9])), b.random(1, 6, 3))
    ops = check(client, b, outputs=[y, x] if shared else None)
    assert ("Tanh" in ops) == shared
    assert shared or ops == ["MatMul", "Conv"]


@pytest.mark.parametrize(
    ("op", "attributes", "channels"),
    [("DepthToSpace", {}, 3), ("DepthToSpace", {"mode": "CRD"}, 3), ("SpaceToDepth", {}, 48)],
)
def test_a_pixel_shuffle_between_convolutions_is_one_transpose(client, op, attributes, channels):
    b = Builder()
    pointwise(b, b.Relu(getattr(b, op)(image(b, 12), blocksize=2, **attributes)), channels, 4)
    assert check(client, b)[1:-1] == ["Conv", "Transpose", "Conv"]


@pytest.mark.parametrize(("axes", "fuses"), [([1], True), ([-3], True), ([1, 2], False)])
def test_a_norm_over_the_channels_keeps_the_layout(client, axes, fuses):
    b = Builder()
    x = image(b, 20)
    centred = b.Sub(x, b.ReduceMean(x, axes))
    y = b.Div(centred, b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2), axes), 1e-3)))
    pointwise(b, b.Add(b.Mul(b.random(20, 1, 1), y), b.random(20, 1, 1)), 20, 4)
    assert (check(client, b)[1:-1] == ["Conv", "LayerNormalization", "Conv"]) == fuses


def test_a_global_pool_by_itself_needs_no_transpose(client):
    b = Builder()
    b.GlobalAveragePool(b.input(b.random(2, 5, 4, 4)))
    assert check(client, b) == ["GlobalAveragePool"]


@pytest.mark.parametrize(("shape", "turns"), [((9, 40), 0), ((4, 6, 32), 0), ((9, 7), 1)])
def test_a_max_pool_by_itself_keeps_the_layout_if_its_rows_are_long(client, shape, turns):
    b = Builder()
    b.MaxPool(b.input(b.random(2, 5, *shape)), kernel_shape=[3] * len(shape))
    assert check(client, b) == ["Transpose"] * turns + ["MaxPool"] + ["Transpose"] * turns


POOLS = {
    "means": ("AveragePool", {}, True),
    "ragged means": ("AveragePool", {"ceil_mode": 1}, True),
    "means of padding": ("AveragePool", {"pads": [1] * 4, "count_include_pad": 1}, False),
    "maxima": ("MaxPool", {}, False),
}


@pytest.mark.parametrize("name", POOLS)
def test_an_average_goes_before_a_pointwise_convolution(client, name):
    op, attributes, moves = POOLS[name]
    b = Builder()
    x = pointwise(b, b.input(b.random(2, 64, 7, 7)), 64, 20)
    getattr(b, op)(x, kernel_shape=[2, 2], strides=[2, 2], **attributes)
    assert check(client, b)[1:-1] == ([op, "Conv"] if moves else ["Conv", op])


def test_exact_sums_are_made_before_they_are_averaged(client):
    b = Builder()
    x = b.Conv(b.input(b.random(1, 64, 6, 6) / 8), np.rint(b.random(20, 64, 1, 1)))
    b.AveragePool(x, kernel_shape=[3, 3], strides=[3, 3])
    assert check(client, b)[1:-1] == ["Conv", "AveragePool"]


def upsampled(b, channels, side, **attributes):
    sizes = [2, channels, SIDE, SIDE]
    return b.Resize(image(b, channels, side), "", "", sizes, **attributes)


def pyramid(b, with_full_size=True):
    parts = [upsampled(b, 40, 3, mode="linear"), upsampled(b, 48, 2, mode="nearest")]
    if with_full_size:
        parts = [image(b, 5), parts[0], image(b, 7), parts[1]]
    return b.Relu(pointwise(b, b.Concat(*parts, axis=1), 88 + 12 * with_full_size, 9))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("with_full_size", [False, True])
def test_a_pyramid_is_convolved_before_it_is_upsampled(client, with_full_size, backend):
    b = Builder()
    pyramid(b, with_full_size)
    check(client, b, backend)
    assert [shape[-1] for shape in input_shapes(client, b, "Resize")] == [9, 9]


def test_a_crop_that_fills_in_a_value_stays_before_the_convolution(client):
    b = Builder()
    x = b.Resize(
        image(b, 64, 3),
        np.float32([0, 0, -0.5, -0.5, 1, 1, 1, 1]),
        "",
        [2, 64, SIDE, SIDE],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=3.0,
    )
    pointwise(b, x, 64, 9)
    assert check(client, b)[-3:-1] == ["Resize", "Conv"]


def halves(value, *shape):
    return np.full(shape, value, np.float16)


def masked_scores(b, constant):
    mask = halves(-65504, 2, 1, 4)
    biased = b.Add(b.input(halves(64, 2, 3, 4)), halves(-32, 3, 4))
    b.Softmax(b.Add(biased, mask if constant else b.input(mask)))


def cancelling_parts(b):
    large = b.Resize(b.input(halves(2000, 1, 64, 2, 2)), "", "", [1, 64, 4, 4])
    b.Conv(b.Concat(large, b.input(halves(-1900, 1, 64, 4, 4)), axis=1), halves(0.7, 4, 128, 1, 1))


def einsum_of(b, equation, *operands):
    b.Einsum(*(b.input(np.float16(x)) for x in operands), equation=equation)


OVERFLOWS = {
    "constant mask": (lambda b: masked_scores(b, True), 0.25),
    "given mask": (lambda b: masked_scores(b, False), 0.25),
    "pyramid": (cancelling_parts, 64 * 0.7 * 100),
    "dot": (lambda b: einsum_of(b, "ij,ij->i", [[300, -300]], [[300, 299]]), 300),
    "sum": (lambda b: einsum_of(b, "ij,k->k", [[6e4, 6e4]], [0.01]), 1200),
    "chain": (lambda b: einsum_of(b, "ij,jk,kl->il", [[300]], [[300]], [[0.01]]), 900),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", OVERFLOWS)
def test_no_pass_adds_a_tensor_that_overflows_fp16(client, name, backend):
    spell, expected = OVERFLOWS[name]
    b = Builder()
    spell(b)
    client.load(make_model(b.nodes, b.inputs, b.constants), "halves")
    client.optimize("halves", backend=backend)
    (result,) = client.execute("halves", b.inputs).values()
    assert result.dtype == np.float16
    np.testing.assert_allclose(result, expected, rtol=2e-3)


def test_a_chain_of_moves_that_becomes_one_layer_lists_them_all(client):
    b = Builder()
    x = b.input(b.random(3, 32))
    for _ in range(31):
        x = b.Concat(*b.Split(x, [16, 16], axis=1, outputs=2)[::-1], axis=1)
    assert check(client, b) == ["MapChannels"]
    (layer,) = client.optimize("fused").layers
    assert {layer.name, *layer.replaced} == {node.name for node in b.nodes}


def test_an_enlarged_result_is_transposed_while_it_is_small(client):
    b = Builder()
    upsampled(b, 5, 2, mode="linear")
    assert check(client, b)[-2:] == ["Transpose", "Resize"]


@pytest.mark.parametrize(("pads", "kept"), [([0, 0, 0, 0], []), ([0, 1, 0, -1], ["Pad"])])
def test_a_pad_is_dropped_only_if_it_does_nothing(client, pads, kept):
    b = Builder()
    b.Abs(b.Resize(b.Pad(b.input(b.random(3, 4)), pads), "", "", [3, 4], mode="linear"))
    assert check(client, b) == [*kept, "Abs"]


def classifier(b, axis=1, norm_axis=-1):
    x = b.Tanh(b.input(b.random(2, 40, 40)))
    norm = b.LayerNormalization(x, b.random(*[40] * -norm_axis), axis=norm_axis)
    y = b.Add(x, b.Add(b.MatMul(norm, b.random(40, 40) / 6), b.random(40)))
    return b.Gather(y, np.array(-2), axis=axis)


@pytest.mark.parametrize(("axis", "norm_axis", "rows"), [(1, -1, 1), (1, -2, 1), (2, -1, 40)])
def test_only_the_token_that_is_read_is_computed(client, axis, norm_axis, rows):
    b = Builder()
    classifier(b, axis, norm_axis)
    ops = check(client, b)
    assert input_shapes(client, b, "MatMul") == [[2, rows, 40]]
    assert (ops[0] != "Tanh") == (axis == 1 and norm_axis == -1)


def scaled_layer(b, gamma):
    x = b.Add(b.MatMul(b.input(b.random(2, 7, 7, 5)), b.random(5, 7)), b.random(7))
    return b.Mul(b.Transpose(x, perm=[0, 3, 1, 2]), gamma.astype(np.float32))


@pytest.mark.parametrize(
    ("shape", "size", "folds"),
    [((7, 1, 1), 1e-6, True), ((7, 1), 1, False), ((7, 1, 1), 1e-37, False)],
)
def test_a_layer_scale_goes_into_the_weights_of_its_own_axis(client, shape, size, folds):
    b = Builder()
    b.Div(scaled_layer(b, size * b.rng.uniform(1, 2, shape)), size)
    assert ("Mul" not in check(client, b)) == folds


@pytest.mark.parametrize(
    ("spell", "op"),
    [
        (densely_connected, "BatchNormalization"),
        (pyramid, "Resize"),
        (classifier, "MatMul"),
        (lambda b: shuffle_block(b, image(b, 58), 29), "Concat"),
        (lambda b: scaled_layer(b, b.random(7, 1, 1)), "MatMul"),
    ],
)
def test_what_a_pass_would_skip_can_be_tapped_and_compared(client, spell, op):
    b = Builder()
    spell(b)
    check(client, b)
    inner = next(node.output[0] for node in b.nodes if node.op_type == op)
    expected = run_onnxruntime(make_model(b.nodes, b.inputs, b.constants, [inner]), b.inputs)
    (tapped,) = tap(client, "fused", b.inputs, inner).taps
    np.testing.assert_allclose(to_array(tapped.tensor), expected[inner], atol=1e-5)
    comparison = compare(client, "fused", b.inputs, tolerance=1e-5)
    assert comparison.layers
    assert first_past_tolerance(comparison) is None
