"""Networks as ONNX Runtime's quantiser writes them, and the patterns that must or must not fold."""

import numpy as np
import onnx
import pytest
from grpc import StatusCode
from onnx import helper, numpy_helper

from support.client import refused, to_array
from support.diagnosis import BACKENDS, compare, first_past_tolerance, image, layer, tap
from support.onnx_models import make_model, one_node_model, run_onnxruntime
from support.published_onnx import INPUTS
from support.quantised_models import (
    QDQ,
    QOPERATOR,
    attention_network,
    cut_into_layers,
    decoder_network,
    integer_tensors,
    quantise,
    quantise_dynamically,
    random_weights,
    vision_network,
)
from support.stubs import graph_pb2

f32, i8, i32, u8 = np.float32, np.int8, np.int32, np.uint8
FP32 = graph_pb2.DATA_TYPE_FP32


def assert_agrees(actual, expected):
    for name, value in expected.items():
        allowed = 0.05 * np.abs(value).max()
        np.testing.assert_allclose(actual[name], value, 0, allowed, strict=True, err_msg=name)


def float_layers(report):
    return [
        each.op
        for each in report.layers
        if each.type == FP32 and each.op not in ("Reshape", "Transpose")
    ]


STATIC = [
    (vision_network, QDQ, "u8 s8", True, {}),
    (vision_network, QDQ, "u8 u8", False, {"DedicatedQDQPair": True}),
    (vision_network, QDQ, "s8 s8", True, {"ActivationSymmetric": True}),
    (vision_network, QDQ, "s8 s8", False, {"QDQKeepRemovableActivations": True}),
    (vision_network, QDQ, "u8 s8", True, {"AddQDQPairToWeight": True, "QuantizeBias": False}),
    (vision_network, QDQ, "s16 s8", True, {"UseQDQContribOps": True}),
    (vision_network, QOPERATOR, "u8 u8", False, {}),
    (vision_network, QOPERATOR, "u8 s8", True, {}),
    (vision_network, QOPERATOR, "s8 s8", True, {}),
    (attention_network, QDQ, "u8 s8", True, {}),
    (attention_network, QDQ, "s8 s8", False, {}),
    (attention_network, QOPERATOR, "u8 u8", True, {}),
    (decoder_network, QDQ, "u8 s8", True, {"ForceQuantizeNoInputCheck": True}),
]


@pytest.mark.parametrize(("network", "form", "types", "per_channel", "options"), STATIC)
def test_static(client, tmp_path, network, form, types, per_channel, options):
    model = quantise(network(), tmp_path, form, types, per_channel, **options)
    inputs = image(9, 2)
    inside = integer_tensors(model, inputs)
    given = {f"given {name}": value for name, value in inside.items()}
    client.load(model, "whole")
    client.load(cut_into_layers(model, inside), "cut")
    for backend in BACKENDS:
        report = client.optimize("whole", backend)
        # The tuned kernels take 16 bits only with a zero point in the middle, and so use floats.
        stays_quantised = backend == "reference" or not types.startswith("s16")
        assert (float_layers(report) == ["Dequantize"]) == stays_quantised
        if network is vision_network:
            assert sum(each.op == "Transpose" for each in report.layers) == 1
        assert_agrees(client.execute("whole", inputs), run_onnxruntime(model, inputs))

        cut = client.optimize("cut", backend)
        assert (float_layers(cut) == ["Dequantize"]) == stays_quantised
        actual = client.execute("cut", inputs | given)
        for name, expected in inside.items():
            assert actual[name].dtype == expected.dtype
            steps = np.abs(i32(actual[name]) - expected)
            assert steps.max() <= 1, name


@pytest.mark.parametrize(
    ("network", "weights", "per_channel", "op"),
    [
        (vision_network, "u8", False, "ConvInteger"),
        (attention_network, "u8", False, "MatMulInteger"),
        (attention_network, "s8", True, "MatMulInteger"),
    ],
)
def test_dynamic(client, tmp_path, network, weights, per_channel, op):
    model = quantise_dynamically(network(), tmp_path, weights, per_channel)
    client.load(model, "dynamic")
    for backend in BACKENDS:
        planned = [each.op for each in client.optimize("dynamic", backend).layers]
        planned_op = f"Scaled{op}"
        written = [node.op_type for node in model.graph.node]
        assert planned.count(planned_op) == written.count(op) > 0
        assert_agrees(client.execute("dynamic", image(9, 2)), run_onnxruntime(model, image(9, 2)))


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_lstm(client, tmp_path, per_channel):
    inputs = {"x": image()["x"][0]}
    constants = random_weights(w=(2, 20, 12), r=(2, 20, 5), b=(2, 40))
    constants["w"] *= 4
    lstm = one_node_model(
        "LSTM", inputs, constants, ["y", "h", "c"], 13, hidden_size=5, direction="bidirectional"
    )
    model = quantise_dynamically(lstm, tmp_path, "s8", per_channel)
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    client.load(model, "lstm")
    assert_agrees(client.execute("lstm", inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("backend", BACKENDS)
def test_antispoof(client, test_data, backend):
    path = test_data / "antispoof_int8.onnx"
    client.load(path, "antispoof")
    client.optimize("antispoof", backend)
    answers = []
    for inputs in INPUTS[path.name](test_data):
        answers.append(run_onnxruntime(path, inputs))
        assert_agrees(client.execute("antispoof", inputs), answers[-1])
    with pytest.raises(AssertionError):
        assert_agrees(*answers)


@pytest.mark.parametrize(("form", "suffix"), [(QDQ, ""), (QOPERATOR, "_quantized")])
def test_compare_finds_the_layer_with_a_bad_range(client, tmp_path, form, suffix):
    model = quantise(vision_network(), tmp_path, form, "u8 u8")
    client.load(vision_network(), "float")
    client.load(model, "int8")
    inputs = image(0, 3)
    sound = compare(client, "int8", inputs, baseline_model="float", tolerance=0.1)
    assert first_past_tolerance(sound) is None
    # The quantiser drops Relu and Clip, and names what is left after one side or the other.
    clamped = ["relu1", "clip2"] if form == QDQ else ["conv1", "conv2"]
    names = {f"{name}_out{suffix}" for name in (*clamped, "conv3", "swish", "conv4", "mean")}
    assert names <= {row.tensor for row in sound.layers}
    # Against its own unoptimised graph, too, both sides are seen after quantisation.
    assert first_past_tolerance(compare(client, "int8", inputs, tolerance=0.02)) is None

    scale = next(each for each in model.graph.initializer if each.name == "conv4_out_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) / f32(4), scale.name))
    client.load(model, "int8")
    row = first_past_tolerance(
        compare(client, "int8", inputs, baseline_model="float", tolerance=0.1)
    )
    assert (row.tensor, row.op) == (f"conv4_out{suffix}", "Conv")


def test_taps_see_the_tensors_of_the_file(client, tmp_path):
    model = quantise(vision_network(), tmp_path)
    client.load(model, "int8")
    taps = {t.tensor.name: to_array(t.tensor) for t in tap(client, "int8", image(), "relu1_*").taps}
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in taps)
    expected = run_onnxruntime(model, image())
    assert [x.dtype for x in taps.values()] == [f32, u8, f32]
    assert expected["relu1_out"].min() < 0  # the quantiser left the Relu to saturation
    np.testing.assert_allclose(taps["relu1_out"], expected["relu1_out"], atol=1e-5)
    assert_agrees(taps, expected)


def pair(name, source, parameters=("s", "z")):
    return [
        helper.make_node("QuantizeLinear", [source, *parameters], [f"{name}_q"]),
        helper.make_node("DequantizeLinear", [f"{name}_q", *parameters], [name]),
    ]


def conv_model(after=(), outputs=("y",), axis=0, **changed):
    """Scales are powers of two, so floats and integers give the very same results."""
    rng = np.random.default_rng(5)
    constants = {
        "s": f32(2**-4), "z": u8(100), "ws": f32([2**-7, 2**-8, 2**-9]),
        "w": rng.integers(-128, 128, (3, 3, 3, 3), i8),
        "b": rng.integers(-999, 999, 3, i32), "bs": f32([2**-11, 2**-12, 2**-13]),
        "low": f32(-0.3), "high": f32(1.3), "other": f32(2**-3),
    }  # fmt: skip
    nodes = [
        *pair("in", "x"),
        helper.make_node("DequantizeLinear", ["w", "ws"], ["weights"], axis=axis),
        helper.make_node("DequantizeLinear", ["b", "bs"], ["bias"], axis=0),
        layer("Conv", ["in", "weights", "bias"], "conv", pads=[1] * 4),
        *(after or pair("y", "conv_out")),
    ]
    return make_model(nodes, image(), constants | changed, outputs)


def then(op, *inputs, source="conv_out", **attributes):
    return layer(op, [source, *inputs], op, **attributes)


ROUNDED = pair("y", "conv_out")
PLAIN = [then("Cast", source="y_q", to=FP32), then("Add", "y_q", source="y_q")]
EXPORTED = [
    helper.make_node("Constant", [], ["number"], value_int=100),
    helper.make_node("Cast", ["number"], ["zero"], to=graph_pb2.DATA_TYPE_UINT8),
    helper.make_node("QuantizeLinear", ["conv_out", "s", "zero"], ["q"]),
    helper.make_node("Cast", ["q"], ["same"], to=graph_pb2.DATA_TYPE_UINT8),
    helper.make_node("DequantizeLinear", ["same", "s", "zero"], ["y"]),
]
REREAD = [ROUNDED[0], helper.make_node("DequantizeLinear", ["y_q", "other"], ["y"])]
TWO_WAYS = [*ROUNDED, *pair("y2", "conv_out", ["other", "z"])]

# fmt: off
PATTERNS = {
    "plain": (True, conv_model()),
    "relu": (True, conv_model([then("Relu"), *pair("y", "Relu_out")])),
    "clip": (True, conv_model([then("Clip", "low", "high"), *pair("y", "Clip_out")])),
    "read as integers": (True, conv_model(ROUNDED + PLAIN, ["y", "y_q", "Cast_out", "Add_out"])),
    "read with another scale": (True, conv_model(REREAD)),
    "computed parameters": (True, conv_model(EXPORTED)),
    "bias in coarser units": (True, conv_model(bs=f32([2**-8] * 3))),
    "bias too large for the sum": (False, conv_model(b=i32([2**23, 1, 2]), bs=f32([1, 1, 1]))),
    "bias too fine for the sum": (False, conv_model(w=np.ones((3, 3, 3, 3), i8), ws=f32([1] * 3))),
    "scales along the inputs": (False, conv_model(axis=1)),
    "a scale of zero": (False, conv_model(ws=f32([2**-7, 0, 2**-9]))),
    "also read as floats": (False, conv_model(outputs=["y", "conv_out"])),
    "quantised in two ways": (False, conv_model(TWO_WAYS, ["y", "y2"])),
}
# fmt: on


@pytest.mark.parametrize("pattern", PATTERNS)
def test_pattern(client, pattern):
    folds, model = PATTERNS[pattern]
    client.load(model, "pattern")
    for backend in BACKENDS:
        report = client.optimize("pattern", backend)
        assert ("Conv" not in float_layers(report)) == folds
        assert not {"Relu", "Clip"} & {each.op for each in report.layers}
        actual = client.execute("pattern", image())
        for name, expected in run_onnxruntime(model, image()).items():
            np.testing.assert_array_equal(actual[name], expected, strict=True, err_msg=name)


def test_a_pair_inside_a_branch(client):
    def branch(name, scale):
        outputs = [helper.make_tensor_value_info(name, FP32, None)]
        return helper.make_graph(pair(name, "x", [scale, "z"]), name, [], outputs)

    node = layer("If", ["c"], "if", then_branch=branch("a", "s"), else_branch=branch("b", "t"))
    constants = {"s": f32(0.1), "t": f32(0.7), "z": u8(9)}
    model = make_model([node], image() | {"c": True}, constants)
    client.load(model, "branch")
    for inputs in (image() | {"c": True}, image() | {"c": False}):
        expected = run_onnxruntime(model, inputs)["if_out"]
        np.testing.assert_array_equal(client.execute("branch", inputs)["if_out"], expected)


X, BYTES = np.ones((2, 4), f32), np.ones((2, 4), u8)

# fmt: off
REFUSALS = [
    ("QuantizeLinear", [X, f32([1, 2, 3])], {}, "a scale"),
    ("QuantizeLinear", [X, f32([1, 2]), u8([1, 2, 3])], {"axis": 0}, "a zero point"),
    ("QuantizeLinear", [X, f32(1), u8([1, 2])], {}, "a zero point"),
    ("QuantizeLinear", [X, f32([1, 2])], {"axis": 2}, "axis"),
    ("QuantizeLinear", [X, np.ones((2, 2), f32)], {"block_size": 4}, "a scale"),
    ("QuantizeLinear", [X, f32(1)], {"block_size": -1}, "block_size"),
    ("DequantizeLinear", [BYTES, f32([])], {}, "a scale"),
    ("MatMulInteger", [BYTES, BYTES.T, u8([1, 2, 3, 4])], {}, "one for each row"),
    ("MatMulInteger", [BYTES, BYTES.T, u8(1), BYTES.T], {}, "one for each column"),
    ("ConvInteger", [BYTES[None], BYTES[None], u8([1, 2])], {}, "one zero point"),
]
# fmt: on


@pytest.mark.parametrize(("op", "operands", "attributes", "phrase"), REFUSALS)
def test_parameters_that_do_not_fit(client, op, operands, attributes, phrase):
    named = {f"x{i}": x for i, x in enumerate(operands)}
    for request in (named, {"x0": operands[0]}, {}):
        constants = {name: x for name, x in named.items() if name not in request}
        with refused(StatusCode.INVALID_ARGUMENT, phrase):
            client.load(one_node_model(op, request, constants, **attributes), "unfit")
            client.execute("unfit", request)
