"""Plans by shape, segments, fusions that must not happen, and what is told of a model at load."""

import grpc
import numpy as np
import pytest
from onnx import TensorProto, helper

from support.client import refused
from support.diagnosis import BACKENDS, execute, image, layer, small_network
from support.onnx_models import make_model, run_onnxruntime

INVALID = grpc.StatusCode.INVALID_ARGUMENT
both_backends = pytest.mark.parametrize("backend", BACKENDS)


def row(*values):
    return np.float32(values).reshape(1, 1, 1, -1)


def serve(client, model, backend="tuned"):
    client.load(model, "m")
    return client.optimize("m", backend)


def assert_agrees(client, model, inputs):
    got = client.execute("m", inputs)
    for name, expected in run_onnxruntime(model, inputs).items():
        assert got[name].shape == expected.shape
        np.testing.assert_allclose(got[name], expected, rtol=1e-4, atol=1e-4)


def test_a_network_is_fused_and_changes_layout_once(client):
    report = serve(client, small_network())
    assert [
        (each.name, list(each.replaced)) for each in report.layers if each.kernel != "view"
    ] == [
        ("to_channels_last-x", []),
        ("conv1", ["bn1", "relu1"]),
        ("conv2", []),
        ("conv3", ["relu3"]),
        ("conv4", ["add"]),
        ("pool", []),
        ("mean", []),
        ("dense", []),
    ]
    assert not any(each.fallback_reason for each in report.layers)


@pytest.mark.parametrize("precision", ["unspecified", "bf16-weights"])
def test_a_weight_in_many_layouts_stays_tuned_and_is_kept_four_times_at_most(client, precision):
    rng = np.random.default_rng(1)
    depths = [32, 64, 128, 256, 512, 1024]
    weights = rng.integers(-3, 4, 32 * 1024).astype(np.float32)
    inputs = {f"x{k}": rng.integers(-3, 4, (3, k)).astype(np.float32) for k in depths}
    constants = {"w": weights, **{f"shape{k}": np.int64([k, -1]) for k in depths}}
    nodes = [layer("Reshape", ["w", f"shape{k}"], f"w{k}") for k in depths]
    nodes += [layer("MatMul", [f"x{k}", f"w{k}_out"], f"y{k}") for k in depths]
    client.load(make_model(nodes, inputs, constants, [f"y{k}_out" for k in depths]), "m")
    report = client.optimize("m", precision=precision)
    assert [each.fallback_reason for each in report.layers] == [""] * len(depths)
    assert report.after.weight_bytes <= 5 * weights.nbytes
    got = client.execute("m", inputs)
    for k in depths:
        np.testing.assert_array_equal(got[f"y{k}_out"], inputs[f"x{k}"] @ weights.reshape(k, -1))


MANY = 1 << 23


@pytest.mark.parametrize(
    ("op", "dtype", "x", "w", "attributes"),
    [
        ("Conv", np.float32, [1, MANY, 1, 1], [1, MANY, 1, 1], {}),
        ("Conv", np.float32, [1, MANY, 1, 1], [MANY, 1, 1, 1], {"group": MANY}),
        ("ConvInteger", np.uint8, [1, 1, 1, 1], [MANY, 1, 1, 1], {}),
        ("MatMulInteger", np.uint8, [1, 1], [1, MANY], {}),
    ],
)
def test_a_tuned_plan_does_not_grow_with_declared_weights(client, op, dtype, x, w, attributes):
    node = helper.make_node(op, ["x", "w"], ["y"], name="wide", **attributes)
    inputs = {"x": dtype([0]), "w": dtype([0])}
    report = serve(client, make_model([node], inputs, shapes={"x": x, "w": w}))
    (wide,) = (each for each in report.layers if each.name == "wide")
    assert wide.fallback_reason == "there are too many channels"


@both_backends
def test_a_tensor_that_is_needed_is_not_fused_away(client, backend):
    x = {"x": row(-1, 2)}
    nodes = [layer("Conv", ["x", "w"], "c"), layer("Relu", ["c_out"], "r")]
    serve(client, make_model(nodes, x, {"w": row(2)}, outputs=["c_out", "r_out"]), backend)
    got = client.execute("m", x)
    assert (got["c_out"].ravel().tolist(), got["r_out"].ravel().tolist()) == ([-2, 4], [0, 4])
    nodes.append(layer("Add", ["c_out", "r_out"], "sum"))
    serve(client, make_model(nodes, x, {"w": row(2)}), backend)
    assert client.execute("m", x)["sum_out"].ravel().tolist() == [-2, 8]


@both_backends
def test_a_one_sided_pad_folds_into_its_convolution(client, backend):
    x = {"x": row(1, 2, 3, 4)}
    nodes = [
        layer("Pad", ["x", "pads"], "pad"),
        layer("Conv", ["pad_out", "w"], "c", strides=[1, 2]),
    ]
    constants = {"pads": [0, 0, 0, 0, 0, 0, 0, 1], "w": row(1, 10, 100)}
    report = serve(client, make_model(nodes, x, constants), backend)
    assert "pad" not in [each.name for each in report.layers]
    assert client.execute("m", x)["c_out"].ravel().tolist() == [321, 43]


def test_more_shapes_than_the_cache_holds(client):
    model = small_network()
    client.load(model, "m")
    for batch in [*range(40), 3, 1]:
        assert client.execute("m", image(batch=batch))["dense_out"].shape == (batch, 10)
    assert_agrees(client, model, image(batch=2))


def test_an_exporters_shape_chain_folds_away(client):
    x = {"x": np.zeros((2, 3, 4), np.float32)}
    nodes = [
        layer("Shape", ["x"], "shape"),
        layer("Gather", ["shape_out", "first"], "rows"),
        layer("Concat", ["rows_out", "rest"], "target", axis=0),
        layer("Reshape", ["x", "target_out"], "flat"),
    ]
    model = make_model(nodes, x, {"first": [0], "rest": [-1]}, shapes={"x": ["n", 3, 4]})
    report = serve(client, model)
    assert [each.name for each in report.layers] == ["flat"]
    assert report.model.outputs[0].shape.dims == [-1, 12]
    assert_agrees(client, model, {"x": np.arange(60, dtype=np.float32).reshape(5, 3, 4)})


@both_backends
def test_values_of_the_run_cut_a_plan_into_segments(client, backend):
    def inputs(values, columns):
        return {"x": np.float32(values), "columns": np.int64([columns])}

    nodes = [
        layer("Relu", ["x"], "positive"),
        layer("NonZero", ["positive_out"], "where"),
        layer("Gather", ["x", "where_out"], "picked"),
        layer("Concat", ["any", "columns"], "target", axis=0),
        layer("Reshape", ["picked_out", "target_out"], "table"),
        layer("Softmax", ["table_out"], "softmax"),
    ]
    outputs = ["softmax_out", "positive_out", "x"]
    model = make_model(nodes, inputs([0] * 6, 1), {"any": [-1]}, outputs=outputs)
    serve(client, model, backend)
    cases = [([1, 2, 3, 4, 5, 6], 3), ([1, 2, 3, 4, 5, 6], 2), ([1, -2, 3, -4, 5, 6], 2)]
    for case in cases * 2:
        assert_agrees(client, model, inputs(*case))
    assert execute(client, "m", inputs(*cases[0]), profile=True).profile.planning_ns == 0
    with refused(INVALID, 'layer "table" (Reshape)', '"picked_out" [1,6]'):
        client.execute("m", inputs([1] * 6, 4))


def test_a_branch_that_is_not_taken_is_not_checked(client):
    def branch(node):
        result = helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None)
        return helper.make_graph([node], node.name, [], [result])

    x = np.float32([1, 2, 3])
    nodes = [
        layer("ReduceSum", ["x"], "sum", keepdims=0),
        layer("Greater", ["sum_out", "zero"], "positive"),
        layer(
            "If",
            ["positive_out"],
            "if",
            then_branch=branch(layer("Neg", ["x"], "fine")),
            else_branch=branch(layer("Reshape", ["x", "five"], "impossible")),
        ),
    ]
    client.load(make_model(nodes, {"x": x}, {"zero": np.float32(0), "five": [5]}), "m")
    assert client.execute("m", {"x": x})["if_out"].tolist() == [-1, -2, -3]
    with refused(INVALID, '"impossible"'):
        client.execute("m", {"x": -x})


def test_outputs_that_no_workload_writes(client):
    x = {"x": np.float32([[1, 2]])}
    nodes = [
        layer("Neg", ["x"], "neg"),
        layer("Identity", ["neg_out"], "again"),
        layer("Squeeze", ["neg_out"], "view"),
        layer("Squeeze", ["x"], "input_view"),
        layer("Neg", ["k"], "folded"),
    ]
    outputs = [node.output[0] for node in nodes]
    model = make_model(nodes, x, {"k": np.float32([5])}, outputs=outputs)
    client.load(model, "m")
    assert_agrees(client, model, x)
    assert_agrees(client, model, {"x": np.float32([[3, 4]])})


def test_a_stale_shape_is_a_warning_and_is_corrected(client):
    model = make_model(
        [layer("Neg", ["x"], "neg")], {"x": np.float32([[1]])}, shapes={"x": ["n", 4]}
    )
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("neg_out", TensorProto.FLOAT, [1, 5])
    )
    info = client.load(model, "m")
    assert info.warnings == ['tensor "neg_out" is declared with shape [1,5], but has [1,4]']
    assert info.outputs[0].shape.dims == [-1, 4]


def test_shapes_that_cannot_fit_are_refused_at_load(client):
    x = {"x": np.zeros((1, 3), np.float32)}
    model = make_model([layer("MatMul", ["x", "w"], "d")], x, {"w": np.zeros((4, 2), np.float32)})
    with refused(INVALID, 'layer "d" (MatMul)', '"x" [1,3]', '"w" [4,2]'):
        client.load(model, "m")


def test_a_request_that_needs_too_much_memory_is_refused(client):
    inputs = {"x": np.float32([1]), "size": np.int64([1 << 36])}
    client.load(make_model([layer("Expand", ["x", "size"], "huge")], inputs), "m")
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, '"huge"', "4096 MiB"):
        client.execute("m", inputs)


def test_an_endless_chain_of_segments_is_refused(client):
    nodes = [layer("Identity", ["x"], "0")]
    nodes += [layer("Compress", [f"{i}_out", "x"], str(i + 1)) for i in range(20000)]
    inputs = {"x": np.array([True])}
    client.load(make_model(nodes, inputs), "m")
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "depend on data"):
        client.execute("m", inputs)
    client.unload("m")


def test_a_long_chain_of_segments_is_planned_once(client):
    nodes = [layer("Identity", ["x"], "0")]
    nodes += [layer("Compress", [f"{i}_out", "x"], str(i + 1)) for i in range(80)]
    inputs = {"x": np.array([True])}
    client.load(make_model(nodes, inputs), "m")
    client.execute("m", inputs)
    assert execute(client, "m", inputs, profile=True).profile.planning_ns == 0


def test_a_model_that_is_too_small_for_the_sample_size_is_served(client):
    x = {"x": np.ones((1, 5, 256), np.float32)}
    nodes = [
        layer("Shape", ["x"], "shape"),
        layer("Gather", ["shape_out", "one"], "length"),
        layer("Range", ["zero", "length_out", "one"], "positions"),
        layer("Gather", ["table", "positions_out"], "embedding"),
        layer("Add", ["x", "embedding_out"], "sum"),
    ]
    table = np.arange(77 * 256, dtype=np.float32).reshape(77, 256)
    constants = {"zero": np.int64(0), "one": np.int64(1), "table": table}
    model = make_model(nodes, x, constants, shapes={"x": [1, "length", 256]})
    (warning,) = client.load(model, "m").warnings
    assert '"embedding"' in warning
    assert_agrees(client, model, x)


def test_a_batch_on_another_axis_is_known_by_its_name(client):
    inputs = {"x": np.zeros((1, 3), np.float32), "state": np.zeros((2, 1, 3), np.float32)}
    nodes = [
        layer("Unsqueeze", ["x", "axes"], "step"),
        layer("Concat", ["state", "step_out"], "joined", axis=0),
    ]
    shapes = {"x": ["n", 3], "state": [2, "n", 3]}
    info = client.load(make_model(nodes, inputs, {"axes": [0]}, shapes=shapes), "m")
    assert (info.warnings, info.outputs[0].shape.dims) == ([], [3, -1, 3])
