"""The ways in which an ONNX file may say the same thing."""

import grpc
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from support.client import Client, data_type, refused
from support.large_models import field_head
from support.onnx_models import make_model, run_onnxruntime

INVALID = grpc.StatusCode.INVALID_ARGUMENT
X = np.array([1, -2, 3], np.float32)


def run(client, model, files=None, **inputs):
    client.load(model, "m", files)
    return {name: value.tolist() for name, value in client.execute("m", inputs).items()}


def check_with_peer(client, model, **inputs):
    expected = {name: value.tolist() for name, value in run_onnxruntime(model, inputs).items()}
    assert run(client, model, **inputs) == expected


def model_giving(tensor):
    """Its output is the initializer, which must be named w."""
    model = make_model([make_node("Identity", ["w"], ["y"])], {})
    dense = isinstance(tensor, TensorProto)
    (model.graph.initializer if dense else model.graph.sparse_initializer).append(tensor)
    return model


def extremes(dtype):
    if dtype is np.bool_:
        return np.array([True, False])
    limits = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else ml_dtypes.finfo(dtype)
    return np.array([limits.min, 1, limits.max], dtype)


INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, np.bool_])
def test_typed_and_raw_data(client, dtype, raw):
    value = extremes(dtype)
    data = value.tobytes() if raw else value
    client.load(
        model_giving(helper.make_tensor("w", data_type(dtype), value.shape, data, raw)), "m"
    )
    y = client.execute("m", {})["y"]
    assert (y.dtype, y.tobytes()) == (value.dtype, value.tobytes())


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.bool_])
def test_large_data_in_a_node_of_a_branch(client, dtype, raw):
    """From 4 KiB on, data takes another way than the rest of the file."""
    value = (np.arange(4099) % 7).astype(dtype)
    data = value.tobytes() if raw else value
    tensor = helper.make_tensor("w", data_type(dtype), value.shape, data, raw)
    nodes = [make_node("Constant", [], ["w"], value=tensor), make_node("Cast", ["w"], ["a"], to=1)]
    otherwise = branch(make_node("Constant", [], ["b"], value_floats=[1.0]))
    model = make_model([if_node("c", "y", branch(*nodes), otherwise)], {"c": True})
    assert run(client, model, c=True) == {"y": np.float32(value).tolist()}


def test_a_list_may_come_in_several_parts(client):
    halves = [range(1024), range(1024, 2048)]
    parts = [TensorProto(float_data=half).SerializeToString() for half in halves]
    tensor = TensorProto(name="w", data_type=1, dims=[2048]).SerializeToString() + b"".join(parts)
    graph = field_head(5, len(tensor)) + tensor
    model = make_model([make_node("Identity", ["w"], ["y"])], {}).SerializeToString()
    assert run(client, model + field_head(7, len(graph)) + graph) == {"y": list(range(2048))}


@pytest.mark.parametrize("data", [{"raw_data": b"\0\2\xff"}, {"int32_data": [0, 2, 256]}])
def test_any_nonzero_bool_is_one(client, data):
    client.load(model_giving(TensorProto(name="w", data_type=9, dims=[3], **data)), "m")
    assert client.execute("m", {})["y"].tobytes() == b"\0\1\1"


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"data_type": 1, "dims": [2], "raw_data": bytes(7)}, "takes 8 bytes, but the data has 7"),
        ({"data_type": 1, "dims": [2], "float_data": [1]}, "2 elements, but the data has 1"),
        ({"data_type": 1, "dims": [1], "int64_data": [1]}, "1 elements, but the data has 0"),
        ({"data_type": 6, "dims": [1024], "float_data": [1] * 1024}, "but the data has 0"),
        ({"data_type": 1, "dims": [1024], "raw_data": bytes(4097)}, "but the data has 4097"),
        ({"data_type": 1, "dims": [1 << 39]}, "but the data has 0"),
        ({"data_type": 1, "dims": [1 << 32, 1 << 32], "raw_data": bytes(16)}, "above the limit"),
        ({"data_type": 1, "dims": [-1, 4], "raw_data": bytes(16)}, "negative"),
        ({"data_type": 2, "dims": [1], "int32_data": [256]}, "256, which is not UINT8"),
        ({"dims": [1], "raw_data": bytes(4)}, "element type"),
    ],
)
def test_data_must_fit_its_shape_and_type(client, fields, phrase):
    with refused(INVALID, 'initializer "w"', phrase):
        client.load(model_giving(TensorProto(name="w", **fields)), "m")


def sparse(indices):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 2])


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_initializers(client, indices):
    assert run(client, model_giving(sparse(indices))) == {"y": [[0, 5], [7, 0]]}


@pytest.mark.parametrize("indices", [[1, 4], [-1, 2], [[0, 1], [0, 2]], [1, 2, 3]])
def test_bad_sparse_indices(client, indices):
    with refused(INVALID, "sparse ind"):
        client.load(model_giving(sparse(indices)), "m")


def test_a_small_sparse_tensor_cannot_claim_all_memory(client):
    tensor = sparse([1, 2])
    tensor.dims[:] = [1 << 18, 1 << 18]
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "sparse tensors expand"):
        client.load(model_giving(tensor), "m")


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ({"value": numpy_helper.from_array(np.int8([[1, 2]]))}, np.int8([[1, 2]])),
        ({"value": numpy_helper.from_array(np.zeros((0, 2)))}, np.zeros((0, 2))),
        ({"sparse_value": sparse([0, 3])}, np.float32([[5, 0], [0, 7]])),
        ({"value_int": 2**62 + 1}, np.int64(2**62 + 1)),
        ({"value_ints": [1, -2]}, np.int64([1, -2])),
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.5]}, np.float32([1.5])),
    ],
)
def test_constant_in_each_form(client, attribute, expected):
    client.load(make_model([make_node("Constant", [], ["y"], **attribute)], {}), "m")
    np.testing.assert_array_equal(client.execute("m", {})["y"], expected, strict=True)


def external(**entries):
    tensor = TensorProto(name="w", data_type=1, dims=[3], data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return model_giving(tensor)


WEIGHTS = bytes(13) + X.tobytes() + bytes(2)


@pytest.mark.parametrize("length", [{}, {"length": 12}])
def test_external_data_at_an_odd_offset(client, length):
    model = external(location="data/w..bin", offset=13, **length)
    assert run(client, model, {"data/w..bin": WEIGHTS}) == {"y": X.tolist()}


def test_external_data_is_found_beside_a_model_in_a_repository(start_daemon, tmp_path):
    folder = tmp_path / "m" / "1"
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(external(location="w.bin", offset=13).SerializeToString())
    (folder / "w.bin").write_bytes(WEIGHTS)
    with Client(start_daemon("--model-repository", tmp_path).address) as client:
        assert client.execute("m", {})["y"].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("entries", "phrase"),
    [
        ({"location": "/w.bin"}, "inside the model's folder"),
        ({"location": "../w.bin"}, "inside the model's folder"),
        ({"location": "a/../../w.bin"}, "inside the model's folder"),
        ({"location": "a\\..\\w.bin"}, "inside the model's folder"),
        ({}, "no location"),
        ({"location": "other.bin"}, '"other.bin"'),
        ({"location": "w.bin", "offset": 16}, "has only 27"),
        ({"location": "w.bin", "offset": 2**64 - 4}, "has only 27"),
        ({"location": "w.bin", "offset": 2**64}, "expected a number"),
        ({"location": "w.bin", "offset": -1}, "expected a number"),
        ({"location": "w.bin", "length": 8}, "takes 12 bytes"),
    ],
)
def test_bad_external_data(client, entries, phrase):
    with refused(INVALID, 'initializer "w"', phrase):
        client.load(external(**entries), "m", {"w.bin": WEIGHTS})


def test_tied_weights_share_their_external_data(client):
    model = external(location="w.bin")
    for i in range(20):
        model.graph.initializer.append(model.graph.initializer[0])
        model.graph.initializer[-1].name = f"tied{i}"
    assert run(client, model, {"w.bin": X.tobytes()}) == {"y": X.tolist()}


def test_an_initializer_listed_as_an_input_is_a_constant(client):
    model = make_model([make_node("Add", ["x", "w"], ["y"])], {"w": X, "x": X}, {"w": X * 10})
    assert [port.name for port in client.load(model, "m").inputs] == ["x"]
    check_with_peer(client, model, x=X)


def test_outputs_may_be_inputs_or_constants_or_repeated(client):
    model = make_model([make_node("Neg", ["x"], ["y"])], {"x": X}, {"w": [4]}, ["y", "x", "w", "y"])
    assert run(client, model, x=X) == {"y": [-1, 2, -3], "x": [1, -2, 3], "w": [4]}


def test_scalars_and_empty_tensors(client):
    nodes = [make_node("Mul", ["s", "s"], ["a"]), make_node("Concat", ["e", "w"], ["b"], axis=0)]
    inputs = {"s": np.float32(3), "e": X[:0]}
    check_with_peer(client, make_model(nodes, inputs, {"w": X[:0]}, ["a", "b"]), **inputs)


def test_a_long_chain_in_reverse_order(client):
    count = 20_001
    nodes = [make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(count))]
    model = make_model(nodes, {"t0": X}, outputs=[f"t{count}"])
    assert run(client, model, t0=X) == {f"t{count}": [-1, 2, -3]}


def test_faults_of_wiring_are_listed_together(client):
    nodes = [
        make_node("Add", ["x", "b"], ["a"]),
        make_node("Neg", ["a"], ["b"]),
        make_node("Neg", ["nowhere"], ["c"], name="lost"),
        make_node("Abs", ["x"], ["x"]),
    ]
    phrases = "cycle", 'layer "lost"', '"nowhere"', '"x" is defined twice', 'output "y"'
    with refused(INVALID, *phrases):
        client.load(make_model(nodes, {"x": X}, outputs=["y"]), "m")


def test_empty_names_leave_inputs_and_outputs_out(client):
    nodes = [
        make_node("Clip", ["x", "", "top"], ["a"]),
        make_node("Clip", ["a", "", ""], ["b"]),
        make_node("Dropout", ["b"], ["c", ""]),
        make_node("Split", ["c"], ["", "y", ""], num_outputs=3),
    ]
    assert run(client, make_model(nodes, {"x": X}, {"top": np.float32(-5)}), x=X) == {"y": [-5]}


def test_layers_keep_their_names(client):
    nodes = [
        make_node("Sin", ["x"], ["a"], name="first"),
        make_node("Cos", ["a"], ["b"]),
        make_node("Softmax", ["b"], ["y"], name="old", axis=-1),
    ]
    client.load(make_model(nodes, {"x": X}, opset=11), "m")
    layers = client.optimize("m", "reference").layers
    assert [layer.name for layer in layers] == ["first", "b", "old"]


def test_stale_declarations_only_warn(client):
    model = make_model([make_node("Neg", ["x"], ["a"]), make_node("Abs", ["a"], ["y"])], {"x": X})
    model.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.INT8, [3]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [7]))
    warnings = "\n".join(client.load(model, "m").warnings)
    assert '"a" is declared as INT8' in warnings
    assert '"y"' in warnings
    assert "[7]" in warnings
    assert client.execute("m", {"x": X})["y"].tolist() == [1, 2, 3]


def test_equal_symbols_need_not_be_equal_sizes(client):
    nodes = [make_node("Neg", ["x"], ["a"]), make_node("Concat", ["x", "x"], ["b"], axis=0)]
    model = make_model(nodes, {"x": X}, outputs=["a", "b"], shapes={"x": ["n"]})
    for output in model.graph.output:
        output.type.CopyFrom(model.graph.input[0].type)
    assert run(client, model, x=X[:1]) == {"a": [-1], "b": [1, 1]}


def test_minus_one_is_a_free_dimension(client):
    model = make_model([make_node("Neg", ["x"], ["y"])], {"x": X}, shapes={"x": [-1]})
    assert run(client, model, x=X[:2]) == {"y": [-1, 2]}


def test_domains_by_either_name_and_unused_ones(client):
    model = make_model([make_node("Neg", ["x"], ["y"], domain="ai.onnx")], {"x": X})
    model.opset_import.extend([helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("x", 1)])
    assert run(client, model, x=X) == {"y": [-1, 2, -3]}


def branch(*nodes, output=None, constants=()):
    result = helper.make_tensor_value_info(output or nodes[-1].output[0], TensorProto.FLOAT, None)
    return helper.make_graph(nodes, "branch", [], [result], constants)


def if_node(condition, output, then, otherwise):
    return make_node("If", [condition], [output], then_branch=then, else_branch=otherwise)


@pytest.mark.parametrize(("p", "q"), [(True, True), (True, False), (False, True)])
def test_nested_branches_read_tensors_from_outside(client, p, q):
    own = numpy_helper.from_array(np.float32(100), "own")
    inner = if_node(
        "q",
        "i",
        branch(make_node("Mul", ["late", "w"], ["a"])),
        branch(make_node("Add", ["middle", "own"], ["b"]), constants=[own]),
    )
    outer = if_node(
        "p",
        "y",
        branch(make_node("Abs", ["x"], ["middle"]), inner),
        branch(make_node("Concat", ["x", "w"], ["c"], axis=0)),
    )
    inputs = {"p": p, "q": q, "x": X}
    nodes = [outer, make_node("Neg", ["x"], ["late"])]
    check_with_peer(client, make_model(nodes, inputs, {"w": X * 10}, ["y"]), **inputs)


def test_a_branch_may_hand_on_an_outer_tensor_or_hide_one(client):
    node = if_node("p", "y", branch(output="a"), branch(make_node("Abs", ["x"], ["a"])))
    model = make_model([make_node("Neg", ["x"], ["a"]), node], {"p": True, "x": X})
    assert run(client, model, p=True, x=X) == {"y": [-1, 2, -3]}
    assert run(client, model, p=False, x=X) == {"y": [1, 2, 3]}


def test_a_branch_that_is_not_taken_is_not_shape_checked(client):
    node = if_node("p", "y", branch(output="x"), branch(make_node("Add", ["x", "w"], ["a"])))
    model = make_model([node], {"p": True, "x": X}, {"w": X[:2]})
    assert run(client, model, p=True, x=X) == {"y": X.tolist()}


def function(name, inputs, *nodes, opset=21, **fields):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, nodes[-1].output, nodes, opsets, **fields)


def call(name, inputs, output, **attributes):
    return make_node(name, inputs, [output], domain="local", **attributes)


def referring(node, **arguments):
    for name, argument in arguments.items():
        node.attribute.add(name=name, ref_attr_name=argument, type=onnx.AttributeProto.FLOAT)
    return node


def with_functions(nodes, functions, inputs=None, **fields):
    model = make_model(nodes, inputs or {"x": X}, **fields)
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.functions.extend(functions)
    return model


def test_functions_pass_attributes_on_and_have_defaults(client):
    leak = referring(make_node("LeakyRelu", ["i"], ["o"]), alpha="slope")
    functions = [
        function("Leak", ["i"], leak, attribute_protos=[helper.make_attribute("slope", 8.0)]),
        function("Bare", ["i"], leak, attributes=["slope"]),
        function("Outer", ["i"], referring(call("Leak", ["i"], "o"), slope="k"), attributes=["k"]),
    ]
    nodes = [
        call("Outer", ["x"], "a", k=0.5),
        call("Leak", ["x"], "b"),
        call("Bare", ["x"], "c"),
        call("Outer", ["x"], "d"),
    ]
    results = run(client, with_functions(nodes, functions, outputs=list("abcd")), x=X)
    assert [value[1] for value in results.values()] == pytest.approx([-1, -16, -0.02, -16])


def test_function_names_overloads_and_absent_inputs(client):
    limit = make_node("Clip", ["y", "low"], ["x"])
    functions = [
        function("F", ["y", "low"], limit),
        function("F", ["y"], make_node("Neg", ["y"], ["x"]), overload="other"),
    ]
    nodes = [call("F", ["x"], "a"), call("F", ["a", "zero"], "b"), call("F", ["b"], "y")]
    nodes[-1].overload = "other"
    model = with_functions(nodes, functions, constants={"zero": np.float32(0)})
    check_with_peer(client, model, x=X)


def test_a_function_has_its_own_opset_and_may_branch(client):
    old_clip = branch(make_node("Clip", ["i"], ["a"], min=0.0))
    functions = [
        function("F", ["c", "i"], if_node("c", "o", old_clip, branch(output="i")), opset=9)
    ]
    model = with_functions([call("F", ["p", "x"], "y")], functions, {"p": True, "x": X})
    assert run(client, model, p=True, x=X) == {"y": [1, 0, 3]}
    assert run(client, model, p=False, x=X) == {"y": [1, -2, 3]}


def tower(height, width):
    """Each function calls the one below it `width` times, and the lowest does nothing."""
    functions = [helper.make_function("local", "F0", ["t0"], ["t0"], [], [])]
    for level in range(1, height + 1):
        calls = [call(f"F{level - 1}", [f"t{i}"], f"t{i + 1}") for i in range(width)]
        functions.append(function(f"F{level}", ["t0"], *calls))
    return with_functions([call(f"F{height}", ["x"], "y")], functions)


def test_the_expansion_of_functions_is_bounded(client):
    assert run(client, tower(8, 2), x=X) == {"y": X.tolist()}
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "functions", "expand"):
        client.load(tower(20, 10), "m")
    with refused(grpc.StatusCode.UNIMPLEMENTED, "nested more than 33 deep", "--max-nesting"):
        client.load(tower(40, 1), "m")


def test_recursion_is_refused(client):
    functions = [function(a, ["i"], call(b, ["i"], "o")) for a, b in ("FG", "GF")]
    with refused(INVALID, 'function "F" calls itself'):
        client.load(with_functions([call("F", ["x"], "y")], functions), "m")
