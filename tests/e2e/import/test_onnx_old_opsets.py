"""Operators whose form or meaning changed between opsets, against ONNX Runtime."""

import grpc
import numpy as np
import pytest
from onnx import helper

from support.client import refused
from support.onnx_models import make_model, one_node_model, run_onnxruntime

rng = np.random.default_rng(7)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def case(op, opset, *inputs, outputs=1, constants=(), **attributes):
    return pytest.param(op, opset, inputs, constants, outputs, attributes, id=f"{op}-{opset}")


X = normal(2, 4, 3, 5)
NO_FLOATS = floats()
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]
TF_NEAREST = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}

CASES = [
    case("Clip", 7, X, min=-0.5, max=0.25),
    case("Clip", 10, floats(-np.inf, 0, np.inf), max=0.25),
    case("Pad", 7, X, pads=[0, 0, 1, 2, 0, 1, 0, 1], value=1.5),
    case("Pad", 10, X, pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
    case("Slice", 7, X, starts=[1, -3], ends=[2, 1000]),
    case("Slice", 9, X, starts=[1, 0], ends=[-1, 2], axes=[3, 1]),
    case("Squeeze", 7, normal(1, 3, 1, 2)),
    case("Squeeze", 12, normal(1, 3, 1, 2), axes=[-2]),
    case("Unsqueeze", 12, X, axes=[0, -1]),
    case("Split", 7, X, outputs=2, axis=1),
    case("Split", 12, X, outputs=2, axis=-1, split=[1, 4]),
    case("Split", 17, X, outputs=3, axis=2),
    case("Split", 13, X, outputs=2, axis=1, constants=[[3, 1]]),
    case("ReduceSum", 12, X, axes=[1, -1], keepdims=0),
    case("ReduceSum", 13, X, constants=[[2]]),
    case("ReduceMean", 7, X),
    *(case(f"Reduce{kind}", 17, abs(X), axes=[0, 2]) for kind in REDUCTIONS),
    case("TopK", 9, X, outputs=2, k=2, axis=1),
    case("Dropout", 7, X, ratio=0.3),
    case("Dropout", 11, X, ratio=0.3),
    *(
        case(op, opset, X, **axis)
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for opset, axis in [
            (7, {}),
            (9, {"axis": 0}),
            (11, {"axis": -2}),
            (11, {"axis": -1}),
            (12, {"axis": 3}),
            (13, {"axis": 1}),
        ]
    ),
    case("Softmax", 11, normal(0, 3, 2)),
    case("Upsample", 7, X, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", 8, X, scales=[1.0, 1.0, 2.0, 3.0], mode="linear"),
    case("Upsample", 9, X, floats(1, 1, 2.5, 3)),
    case("Resize", 10, X, constants=[floats(1, 1, 2.5, 0.6)]),
    case("Resize", 10, X, floats(1, 1, 0.75, 1.5)),
    case("Resize", 10, X, constants=[floats(1, 1, 2, 0.6)], mode="linear"),
    case("Resize", 11, X, constants=[NO_FLOATS, NO_FLOATS, [2, 4, 7, 3]], mode="linear"),
    case("Resize", 11, X, constants=[NO_FLOATS, floats(1, 1, 2.5, 0.5)], **TF_NEAREST),
    case(
        "Resize",
        12,
        X,
        constants=[NO_FLOATS, NO_FLOATS, [2, 4, 8, 2]],
        nearest_mode="floor",
        **TF_NEAREST,
    ),
    case("Scatter", 9, normal(2, 3), [[2], [0]], normal(2, 1), axis=1),
    case("OneHot", 9, [0, 2, 7], constants=[3, floats(-1, 5)]),
    case("GridSample", 16, X, normal(2, 3, 3, 2), mode="bilinear"),
    case("GridSample", 19, X, normal(2, 3, 3, 2), mode="bicubic"),
    case("BatchNormalization", 7, X, constants=abs(normal(4, 4)), spatial=1),
    case("BatchNormalization", 8, X, constants=abs(normal(4, 4, 3, 5)), spatial=0),
    case("BatchNormalization", 9, X, constants=abs(normal(4, 4)), momentum=0.5),
    case("RoiAlign", 10, X, [floats(0.5, 0, 3, 2)], [1], output_height=2, output_width=2),
    case("DFT", 17, normal(2, 4, 3, 1)),
    case("DFT", 19, normal(2, 4, 3, 2), axis=2, inverse=1),
]


@pytest.mark.parametrize(("op", "opset", "inputs", "constants", "outputs", "attributes"), CASES)
def test_agrees_with_onnx_runtime(client, op, opset, inputs, constants, outputs, attributes):
    inputs = {f"x{i}": value for i, value in enumerate(inputs)}
    constants = {f"c{i}": value for i, value in enumerate(constants)}
    names = [f"y{i}" for i in range(outputs)]
    model = one_node_model(op, inputs, constants, names, opset, **attributes)
    client.load(model, "old")
    actual = client.execute("old", inputs)
    for name, expected in run_onnxruntime(model, inputs).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-5, strict=True)


def run_one(client, op, opset, x, constants=None, outputs=("y",), **attributes):
    client.load(one_node_model(op, {"x": x}, constants, outputs, opset, **attributes), "old")
    return client.execute("old", {"x": x})


# ONNX Runtime lacks the following, or departs from the text of the opset.


def test_group_normalization_18_scales_each_group(client):
    scale, bias = floats(2, -3), floats(10, 20)
    y = run_one(client, "GroupNormalization", 18, X, {"s": scale, "b": bias}, num_groups=2)["y"]
    groups = X.reshape(2, 2, -1)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = (unit * scale[:, None] + bias[:, None]).reshape(X.shape)
    np.testing.assert_allclose(y, expected, rtol=1e-5)


def test_a_negative_index_selects_nothing_in_one_hot_9(client):
    constants = {"depth": 2, "values": floats(0, 1)}
    assert run_one(client, "OneHot", 9, [-1, 1], constants)["y"].tolist() == [[0, 0], [0, 1]]
    assert run_one(client, "OneHot", 11, [-1, 1], constants)["y"].tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(("opset", "dtype"), [(7, np.float32), (10, np.bool_)])
def test_the_dropout_mask_has_the_type_of_its_opset(client, opset, dtype):
    mask = run_one(client, "Dropout", opset, X, outputs=("y", "mask"))["mask"]
    np.testing.assert_array_equal(mask, np.ones(X.shape, dtype), strict=True)


def test_old_softmax_refuses_an_axis_past_the_end(client):
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "4"):
        run_one(client, "Softmax", 11, X, axis=4)


def test_each_opset_takes_only_its_own_form(client):
    with refused(grpc.StatusCode.UNIMPLEMENTED, "Squeeze.axes"):
        run_one(client, "Squeeze", 13, X, axes=[0])
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "at most 1 inputs in this opset"):
        run_one(client, "Squeeze", 12, X, {"axes": [0]})
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "attribute pads is required"):
        run_one(client, "Pad", 10, X)


def test_old_batch_normalization_with_training_outputs_is_refused(client):
    constants = dict(zip("sbmv", abs(normal(4, 4)), strict=True))
    with refused(grpc.StatusCode.UNIMPLEMENTED, "training"):
        run_one(client, "BatchNormalization", 9, X, constants, ("y", "mean", "var"))


def test_there_is_no_opset_0(client):
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "opset 0, and the first is 1"):
        run_one(client, "Relu", 0, X)


def test_a_future_opset_runs_settled_operators_with_a_warning(client):
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], {"x": X})
    model.opset_import[0].version = 99
    assert "opset 99" in client.load(model, "new").warnings[0]
    np.testing.assert_array_equal(client.execute("new", {"x": X})["y"], np.maximum(X, 0))
    model.graph.node[0].op_type = "Swish"
    with refused(grpc.StatusCode.UNIMPLEMENTED, "Swish [beyond opset"):
        client.load(model, "new")
