"""What TFLite files do besides their operators: storage, names, free sizes, and being broken."""

import copy
import struct

import grpc
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from differential import BACKENDS
from support.client import refused
from support.tflite_models import (
    Operator,
    Tensor,
    assert_within,
    constant,
    fed,
    make_model,
    options,
    pack,
    run_litert,
    table,
)
from tflite_cases import RELU6, SAME, TANH, VALID, detection, given, ints, one, state, window

UNSUPPORTED = grpc.StatusCode.UNIMPLEMENTED
INVALID = grpc.StatusCode.INVALID_ARGUMENT
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
f32, i8, u8 = np.float32, np.int8, np.uint8


def noise(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(f32)


def results(client, content, inputs):
    """The only output, from each backend."""
    client.load(content, "m")
    for backend in BACKENDS:
        client.optimize("m", backend)
        (output,) = client.execute("m", inputs).values()
        yield output


def assert_agrees(client, content, inputs, allowed=1e-5):
    (expected,) = run_litert(content, inputs).values()
    for actual in results(client, content, inputs):
        assert_within(actual, expected, allowed)


def row(values):
    return np.reshape(f32(values), (1, 1, -1, 1))


def depthwise(x, kernel, stride=1, **fields):
    settings = window("DepthwiseConv2D", SAME, (1, stride), **fields)
    inputs = [fed(x), constant(kernel), constant(np.zeros(kernel.shape[3], f32))]
    return [Operator("DEPTHWISE_CONV_2D", inputs, [Tensor(f32)], settings)]


def padded_convolution():
    padded = Tensor(f32)
    kernel = constant(row([1, 10, 100]))
    return [
        Operator("PAD", [fed(row([1, 2, 3, 4])), ints((0, 0), (0, 0), (0, 1), (0, 0))], [padded]),
        Operator("CONV_2D", [padded, kernel, None], [Tensor(f32)], window("Conv2D", VALID, (1, 2))),
    ]


def rescaled(value):
    inputs = [fed([[[[value]]]], u8, scale=1), constant([[[[5]]]], u8, scale=1), None]
    return [Operator("CONV_2D", inputs, [Tensor(u8, scale=0.25)], window("Conv2D", SAME, (1, 1)))]


def mean(*axes):
    x = fed(np.reshape([0, 2, 10, 12, 20, 22, 30, 32], (1, 2, 2, 2)), i8, scale=1)
    return [Operator("MEAN", [x, ints(*axes)], [Tensor(i8, scale=1)])]


def wide_pool():
    x = fed(np.full((1, 33, 33, 16), 200), u8, scale=1)
    settings = window("Pool2D", VALID, (1, 1), filterHeight=33, filterWidth=33)
    return [Operator("AVERAGE_POOL_2D", [x], [Tensor(u8, scale=1)], settings)]


def dense(x, matrix, output):
    return [Operator("FULLY_CONNECTED", [x, matrix, None], [output])]


KNOWN = {
    "SAME with dilation": (
        depthwise(row([1, 2, 3, 4, 5]), row([1, 10, 100]), dilationWFactor=2),
        [310, 420, 531, 42, 53],
    ),
    "SAME with dilation and stride": (
        depthwise(row([1, 2, 3, 4, 5, 6]), row([1, 10, 100]), 2, dilationWFactor=2),
        [420, 642, 64],
    ),
    "negative SAME padding": (depthwise(row(range(1, 9)), row([1]), 4), [1, 5]),
    "one-sided pad": (padded_convolution(), [321, 43]),
    "depth multiplier": (
        depthwise(f32([[[[1, 10]]]]), f32([[[[1, 2, 3, 4]]]]), depthMultiplier=2),
        [1, 2, 30, 40],
    ),
    "narrow sums": (wide_pool(), [200] * 16),
    "per-channel dense": (
        dense(
            fed([[10, 20]], i8, scale=1),
            constant(np.ones((2, 2)), i8, scale=[1, 0.1]),
            Tensor(i8, scale=1),
        ),
        [30, 3],
    ),
    "a channel with scale 0": (
        dense(
            fed([[10, 20]], i8, scale=1),
            constant([[1, 1], [0, 0]], i8, scale=[1, 0]),
            Tensor(i8, scale=1, zero_point=4),
        ),
        [34, 4],
    ),
    "mean of channels": (mean(3), [1, 11, 21, 31]),
    "mean of places": (mean(1, 2), [15, 17]),
    "rescale above 1": (rescaled(3), [60]),
    "rescale that saturates": (rescaled(30), [255]),
    "empty slice": (
        [
            Operator(
                "STRIDED_SLICE", [fed([1, 2, 3], f32), ints(2), ints(1), ints(1)], [Tensor(f32)]
            )
        ],
        [],
    ),
    "absent bias": (dense(fed([[1, 2]], f32), constant([[3, 4]], f32), Tensor(f32)), [11]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_value(client, name):
    operators, expected = KNOWN[name]
    model, inputs = make_model(*operators)
    for actual in results(client, pack(model), inputs):
        assert actual.ravel().tolist() == expected


def test_a_move_copies_integers_whatever_the_scales(client):
    x = fed([[-100, 3], [7, 90]], i8, scale=0.5, zero_point=1)
    moved = Tensor(i8, scale=2, zero_point=-9)
    model, inputs = make_model(
        Operator("RESHAPE", [x, ints(4)], [moved]), Operator("DEQUANTIZE", [moved], [Tensor(f32)])
    )
    assert_agrees(client, pack(model), inputs)


def test_detections_that_are_not_found_are_zeros(client):
    case = detection("f32", max_detections=3, num_classes=1)
    anchors = constant([[0.5, 0.5, 1, 1], [0.5, 0.5, 1, 0.9], [3, 3, 2, 2]], f32)
    tensors = [fed(np.zeros((1, 3, 4), f32)), fed([[[0.5], [0.75], [0.25]]], f32), anchors]
    model, inputs = make_model(
        Operator(case.name, tensors, [Tensor(f32) for _ in range(4)], case.options)
    )
    client.load(pack(model), "m")
    boxes, classes, scores, count = client.execute("m", inputs).values()
    assert_within(boxes, f32([[[0, 0.05, 1, 0.95], [0] * 4, [0] * 4]]), 1e-6)
    assert (classes.tolist(), scores.tolist(), count.tolist()) == ([[0] * 3], [[0.75, 0, 0]], [1])


def listed(segments, indices):
    vectors = {
        "arraySegmentsType": schema.SparseIndexVector.Int32Vector,
        "arraySegments": table("Int32Vector", values=segments),
        "arrayIndicesType": schema.SparseIndexVector.Uint8Vector,
        "arrayIndices": table("Uint8Vector", values=indices),
    }
    return table("DimensionMetadata", format=schema.DimensionType.SPARSE_CSR, **vectors)


def sparse_weights(blocks):
    """A [4, 6] matrix, as single elements or as blocks of [2, 3]."""
    whole = [table("DimensionMetadata", denseSize=size) for size in (4, 2, 2, 3)]
    layout = (
        {"blockMap": [0, 1], "dimMetadata": [whole[1], listed([0, 1, 2], [1, 0]), *whole[2:]]}
        if blocks
        else {"dimMetadata": [whole[0], listed([0, 6, 6, 8, 12], [*range(6), 1, 4, 0, 2, 3, 5])]}
    )
    order = list(range(len(layout["dimMetadata"])))
    sparsity = table("SparsityParameters", traversalOrder=order, **layout)
    return constant(noise(12), fields={"shape": [4, 6], "sparsity": sparsity})


def sparse_model(blocks):
    matrix = Tensor(f32, fields={"shape": [4, 6]})
    densify = Operator("DENSIFY", [sparse_weights(blocks)], [matrix])
    return make_model(densify, *dense(fed(noise(2, 6)), matrix, Tensor(f32)))


@pytest.mark.parametrize("blocks", [False, True])
def test_sparse_weights(client, blocks):
    model, inputs = sparse_model(blocks)
    assert_agrees(client, pack(model), inputs)


def test_weights_of_four_bits(client):
    fields = {"shape": [4, 6], "type": schema.TensorType.INT4}
    matrix = constant(np.arange(12) * 23 + 1, u8, scale=0.1, fields=fields)
    x = fed(noise(3, 6) * 127, i8, scale=0.01, zero_point=3)
    model, inputs = make_model(*dense(x, matrix, Tensor(i8, scale=0.02)))
    assert_agrees(client, pack(model), inputs, 1)


def test_old_hybrid_weights_are_signed(client):
    matrix = constant(i8([[100, -50], [-127, 1]]).view(u8), scale=0.01)
    model, inputs = make_model(*dense(fed([[1, -1]], f32), matrix, Tensor(f32)))
    assert_agrees(client, pack(model), inputs)


def small_model():
    hidden = Tensor(f32, fields={"name": "hidden", "shape": [1, 3, 3, 2]})
    kernel = [constant(noise(2, 2, 2, 3), fields={"name": "kernel"}), constant(noise(2))]
    x = fed(noise(1, 3, 3, 3), fields={"name": "image"})
    return make_model(
        Operator("CONV_2D", [x, *kernel], [hidden], window("Conv2D", SAME, (1, 1), RELU6)),
        Operator("TANH", [hidden], [Tensor(f32, fields={"name": "result"})]),
    )


def with_buffers_after(model, gap):
    """As in a file of over 2 GiB. The size of the FlatBuffer does not depend on the offsets."""
    model = copy.deepcopy(model)
    tail = b""
    for buffer in model.buffers[1:]:
        tail += bytes(gap)
        buffer.offset, buffer.size = 2 + len(tail), len(buffer.data)
        tail += buffer.data.tobytes()
        buffer.data = None
    start = len(pack(model))
    for buffer in model.buffers[1:]:
        buffer.offset += start - 2
    return pack(model) + tail


def test_buffers_after_the_flatbuffer_and_no_alignment(client):
    model, inputs = small_model()
    content = pack(model)
    (expected,) = run_litert(content, inputs).values()
    # Offsets are relative, so a byte after the header moves everything but the root's.
    (root,) = struct.unpack_from("<I", content)
    shifted = struct.pack("<I", root + 1) + b"TFL3\0" + content[8:]
    for form in (with_buffers_after(model, gap=1), shifted):
        for actual in results(client, form, inputs):
            assert_within(actual, expected, 1e-5)
    with refused(INVALID, "cut off"):
        client.load(with_buffers_after(model, gap=1)[:-1], "m")


def test_layers_are_named_after_their_outputs_and_activations_fuse(client):
    client.load(pack(small_model()[0]), "m")
    layers = client.optimize("m").layers
    (fused,) = (layer for layer in layers if layer.op not in ("Input", "Output", "Constant"))
    assert (fused.name, fused.op) == ("hidden", "Conv")
    assert "result" in fused.replaced


def test_names_that_are_missing_repeated_or_not_text(client):
    model, inputs = small_model()
    (expected,) = run_litert(pack(model), inputs).values()
    for tensor, name in zip(
        model.subgraphs[0].tensors, [b"a\xff", *[b"a\xff"] * 3, ""], strict=True
    ):
        tensor.name = name
    info = client.load(pack(model), "m")
    assert (info.inputs[0].name, info.outputs[0].name) == ("a?", "#4")
    assert_within(client.execute("m", {"a?": inputs["image"]})["#4"], expected, 1e-5)


def test_free_dimensions(client):
    """As the converter writes a Keras decoder, which works out its sizes from the input's."""

    def image(channels, **fields):
        shapes = {"shape": [1, 1, 1, channels], "shapeSignature": [-1, -1, -1, channels]}
        return Tensor(f32, fields=shapes | fields)

    x, small, grown, y = image(3, name="x"), image(4), image(2), image(2)
    x.data = noise(1, 1, 1, 3)
    shape, front, doubled, wanted = (Tensor(np.int32, fields={"shape": [n]}) for n in (4, 3, 3, 4))
    model, _ = make_model(
        Operator(
            "CONV_2D",
            [x, constant(noise(4, 3, 3, 3)), constant(noise(4))],
            [small],
            window("Conv2D", SAME, (2, 2)),
        ),
        Operator("SHAPE", [small], [shape], options("Shape", outType=schema.TensorType.INT32)),
        Operator("STRIDED_SLICE", [shape, ints(0), ints(3), ints(1)], [front]),
        Operator("MUL", [front, ints(1, 2, 2)], [doubled], options("Mul")),
        Operator("CONCATENATION", [doubled, ints(2)], [wanted]),
        Operator(
            "TRANSPOSE_CONV",
            [wanted, constant(noise(2, 4, 4, 4)), small],
            [grown],
            window("TransposeConv", SAME, (2, 2)),
        ),
        Operator("SPACE_TO_BATCH_ND", [grown, ints(2, 2), ints((0, 0), (2, 0))], [y]),
    )
    for sizes in [(1, 6, 6), (3, 9, 4), (2, 1, 15)]:
        assert_agrees(client, pack(model), {"x": noise(*sizes, 3)})
    assert list(client.describe("m").inputs[0].shape.dims) == [-1, -1, -1, 3]
    assert not client.describe("m").warnings


def test_a_fused_recurrent_layer_warns_that_it_keeps_no_state(client):
    operands = [constant(noise(4, 4)), constant(noise(4, 4)), constant(noise(4)), state(2, 4)]
    settings = options("SequenceRNN", fusedActivationFunction=TANH)
    model, _ = make_model(
        Operator(
            "UNIDIRECTIONAL_SEQUENCE_RNN", [fed(noise(2, 1, 4)), *operands], [Tensor(f32)], settings
        )
    )
    (warning,) = client.load(pack(model), "m").warnings
    assert "zeros in each request" in warning


def test_recurrent_layers_that_share_their_state_are_refused(client):
    operands = [constant(noise(4, 4)), constant(noise(4, 4)), constant(noise(4)), state(2, 4)]
    between = Tensor(f32)
    model, _ = make_model(
        *(
            Operator("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *operands], [y], settings)
            for settings in [options("SequenceRNN", fusedActivationFunction=TANH)]
            for x, y in ((fed(noise(2, 6, 4)), between), (between, Tensor(f32)))
        )
    )
    with refused(UNSUPPORTED, "shares its state"):
        client.load(pack(model), "m")


def test_everything_unsupported_is_in_one_message(client):
    x = fed(noise(2, 2))
    a, b, c, d, e, f, g, h = (Tensor(f32, fields={"name": name}) for name in "abcdefgh")
    text = Tensor(u8, np.zeros(1, u8), fields={"name": "text", "type": schema.TensorType.STRING})
    model, _ = make_model(
        Operator("SVDF", [x], [a]),
        Operator("SVDF", [a], [b]),
        Operator("FlexErf", [b], [c]),
        Operator("edgetpu-custom-op", [c], [d]),
        Operator("GATHER", [text, one(0)], [e]),
        Operator("ADD", [d, state(2)], [f]),
        Operator("MUL", [f, f], [g], options("Mul", fusedActivationFunction=TANH)),
        Operator("TRANSPOSE", [g, given([1, 0])], [h]),
        Operator("SVDF", [h], [Tensor(f32)]),
    )
    model.operatorCodes[-1].builtinCode = 9999
    with refused(
        UNSUPPORTED,
        'SVDF (2 times, first in layer "a")',
        "FlexErf [needs TensorFlow]",
        "Convert the model with only TFLITE_BUILTINS",
        "edgetpu-custom-op [custom]",
        "TFLite builtin 9999",
        'STRING (in tensor "text")',
        'variable tensors (in layer "f"',
        "MUL with a fused activation other than a ReLU",
        "TRANSPOSE without constant order of axes",
    ):
        client.load(pack(model), "m")


MALFORMED = {
    "one of 5 tensors, got 5": lambda graph: setattr(graph.operators[1], "inputs", [5]),
    "one of 3 buffers, got 3": lambda graph: setattr(graph.tensors[1], "buffer", 3),
    "one of 2 operator codes, got 2": lambda graph: setattr(graph.operators[1], "opcodeIndex", 2),
    "takes 192 bytes, but the data has 96": lambda graph: setattr(
        graph.tensors[1], "shape", [4, 2, 2, 3]
    ),
    "weights of rank 4": lambda graph: setattr(graph.tensors[1], "shape", [24]),
    'earlier operator defines tensor "hidden"': lambda graph: graph.operators.reverse(),
    '"image" is defined twice': lambda graph: setattr(graph.operators[1], "outputs", [0]),
    "input 1 is required": lambda graph: setattr(graph.operators[0], "inputs", [0, -1]),
    "expected 1 outputs, got 0": lambda graph: setattr(graph.operators[1], "outputs", []),
    "strides from 1": lambda graph: setattr(graph.operators[0].builtinOptions, "strideW", 0),
    "no outputs": lambda graph: setattr(graph, "outputs", []),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed(client, message):
    model, _ = small_model()
    MALFORMED[message](model.subgraphs[0])
    with refused(INVALID, message):
        client.load(pack(model), "m")


def test_offsets_that_share_their_data_do_not_multiply_the_work(client):
    model, _ = small_model()
    model.buffers += [table("Buffer", offset=2, size=1 << 20)] * 1000
    with refused(EXHAUSTED, "out of proportion"):
        client.load(pack(model) + bytes(1 << 20), "m")


def test_every_truncation_is_named(client):
    content = pack(small_model()[0])
    # The last bytes may be padding, which nothing refers to.
    for size in range(8, len(content.rstrip(b"\0"))):
        with refused(INVALID, "cut off"):
            client.load(content[:size], "m")


def busy_model():
    """Has one of most things that the reader handles."""
    sliced, stored, boxes = Tensor(f32), Tensor(i8, scale=0.1), Tensor(i8, scale=0.2)
    matrix = Tensor(f32, fields={"shape": [4, 6]})
    kernel = [constant(noise(4, 6) * 99, i8, scale=[0.01] * 4), constant([1, 2, 3, 4], np.int32)]
    bounds = [ints(0, 0), ints(1, 4), ints(1, 1)]
    case = detection("f32")
    model, inputs = make_model(
        Operator("DENSIFY", [sparse_weights(blocks=True)], [matrix]),
        Operator("QUANTIZE", [fed(noise(1, 4, 6))], [stored]),
        Operator(
            "FULLY_CONNECTED",
            [stored, *kernel],
            [boxes],
            options("FullyConnected", keepNumDims=True),
        ),
        Operator("STRIDED_SLICE", [matrix, *bounds], [sliced], options("StridedSlice", endMask=1)),
        Operator(case.name, [boxes, boxes, sliced], [Tensor(f32) for _ in range(4)], case.options),
    )
    return model, inputs


@pytest.mark.parametrize(("make", "step"), [(small_model, 1), (busy_model, 3)])
def test_no_changed_byte_crashes(client, make, step):
    model, inputs = make()
    assert_survives_damage(client, pack(model), inputs, step)


def assert_survives_damage(client, content, inputs, step):
    client.load(content, "m")
    client.execute("m", inputs)
    random = np.random.default_rng(1)
    loaded = 0
    places = range(0, len(content), step)
    for at in places:
        old = content[at]
        new = random.choice([0xFF, 0x80, old + 1, old - 1, old + 4, old ^ 2]) & 0xFF
        try:
            client.load(content[:at] + bytes([new]) + content[at + 1 :], "m")
            loaded += 1
            client.execute("m", inputs)
        except grpc.RpcError as error:
            assert error.code() in (INVALID, UNSUPPORTED, EXHAUSTED), f"byte {at} = {new}: {error}"
    # Both outcomes must be common, or the sweep is not getting past the reader.
    assert len(places) / 10 < loaded < len(places) * 0.9
