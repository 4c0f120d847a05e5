"""BYTES tensors by every protocol, with Triton's own clients as the judges."""

import json
import queue
import struct

import grpc
import ml_dtypes
import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from numpy.testing import assert_array_equal
from onnx.helper import make_node
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from support import serving_models
from support.client import Client, refused, to_array, to_tensor
from support.daemon import PATIENCE_SECONDS
from support.native_graphs import one_layer_graph
from support.onnx_models import make_model, one_node_model
from support.rest import Rest
from support.stubs import runtime_pb2

INVALID = grpc.StatusCode.INVALID_ARGUMENT
INFER = "/v2/models/words-turned/infer"
TEXTS = np.array([["", 'q"\\/]', "tab\t\n\x1b"], ["né 😀", "a\0b\0", "é" * 20_000]], object)
TEXT = np.vectorize(str.encode, [object])(TEXTS)
BINARY = np.array([[b"\xff\xfe", b"ok", bytes(range(256))]], object)
MANY = np.array([[b"%d" % i, b""] for i in range(3000)], object)
NONE = np.empty((0, 3), object)


@pytest.fixture
def rest(daemon, client):
    """With a model that transposes, so that an answer cannot be the request's own bytes."""
    model = one_node_model("Transpose", {"x": TEXT}, shapes={"x": ["rows", "columns"]})
    client.load(model, "words-turned")
    return Rest(daemon.address)


@pytest.fixture
def stub(rest, client):
    return service_pb2_grpc.GRPCInferenceServiceStub(client.channel)


def as_input(module, array, **options):
    return module.InferInput("x", array.shape, "BYTES").set_data_from_numpy(array, **options)


def request(shape, raw=(), **contents):
    tensor = {"name": "x", "datatype": "BYTES", "shape": shape, "contents": contents or None}
    return service_pb2.ModelInferRequest(
        model_name="words-turned", inputs=[tensor], raw_input_contents=raw
    )


def json_body(data, shape):
    tensor = {"name": "x", "datatype": "BYTES", "shape": shape, "data": "@"}
    return json.dumps({"inputs": [tensor]}).encode().replace(b'"@"', data)


def test_execute(rest, client):
    for x in (TEXTS, np.array([["a", b"\xff"]], object), NONE):
        assert_array_equal(client.execute("words-turned", {"x": x})["y"], x.T, strict=True)


def test_grpc_raw_typed_and_streamed(rest, stub):
    replies = queue.Queue()
    with triton_grpc.InferenceServerClient(rest.address) as server:
        server.start_stream(lambda result, error: replies.put(error or result))
        for x in (TEXT, BINARY, MANY, NONE):
            inputs = [as_input(triton_grpc, x)]
            server.async_stream_infer("words-turned", inputs)
            typed = stub.ModelInfer(request(x.shape, bytes_contents=x.ravel().tolist()))
            for result in (
                server.infer("words-turned", inputs),
                triton_grpc.InferResult(typed),
                replies.get(timeout=PATIENCE_SECONDS),
            ):
                assert result.get_output("y").datatype == "BYTES"
                assert_array_equal(result.as_numpy("y"), x.T)


@pytest.mark.parametrize("binary_in", [False, True])
@pytest.mark.parametrize("binary_out", [False, True])
def test_http(rest, binary_in, binary_out):
    outputs = [triton_http.InferRequestedOutput("y", binary_data=binary_out)]
    with triton_http.InferenceServerClient(rest.address) as server:
        inputs = [as_input(triton_http, TEXT, binary_data=binary_in)]
        y = server.infer("words-turned", inputs, outputs=outputs).as_numpy("y")
    assert_array_equal(y, (TEXT if binary_out else TEXTS).T)


def test_json_may_be_nested_and_escaped_or_not(rest):
    for escaped in (False, True):
        body = json_body(json.dumps(TEXTS.tolist(), ensure_ascii=escaped).encode(), [2, 3])
        assert rest.post(INFER, body).json()["outputs"][0]["data"] == TEXTS.T.ravel().tolist()


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b'["a", 1]', "element 1: expected a string"),
        (b'["a", null]', "element 1: expected a string"),
        (b'["a"]', "needs 2 values, but 1 came"),
        (b'["a", "b", "c"]', "needs 2 values, but 3 came"),
        (b'["a", "caf\xe9"]', "UTF-8"),
        (b'["a", "\\ud83d"]', "UTF-8"),
    ],
)
def test_json_mistakes(rest, data, phrase):
    rest.post(INFER, json_body(data, [1, 2])).check_refused(400, '"x"', phrase)


def test_an_output_that_is_not_utf8_needs_binary(rest):
    inputs = [as_input(triton_http, BINARY)]
    with triton_http.InferenceServerClient(rest.address) as server:
        assert_array_equal(server.infer("words-turned", inputs).as_numpy("y"), BINARY.T)
        outputs = [triton_http.InferRequestedOutput("y", binary_data=False)]
        with pytest.raises(InferenceServerException, match=r"string 0 is not UTF-8.*binary_data"):
            server.infer("words-turned", inputs, outputs=outputs)


@pytest.mark.parametrize("body", [b"", b"\xffbare", b"long" * 9000], ids=len)
def test_a_body_with_no_json_is_one_string(rest, body):
    answer = rest.post(INFER, body, {"Inference-Header-Content-Length": "0"})
    size = int(answer.headers["Inference-Header-Content-Length"])
    assert json.loads(answer.body[:size])["outputs"][0]["shape"] == [1, 1]
    assert answer.body[size:] == struct.pack("<I", len(body)) + body


@pytest.mark.parametrize(
    ("bad", "phrase"),
    [
        (request([1, 1], [b"no length"]), "must follow its length"),
        (request([1, 2], [b"\4\0\0\0abcd"]), "ends after 1"),
        (request([1, 1], [bytes(8)]), "4 bytes are left"),
        (request([1 << 20, 1 << 19], [bytes(8)]), "only 8 bytes"),
        (request([1, 2], bytes_contents=[b"a"]), "2 values in bytes_contents"),
    ],
)
def test_malformed_strings_are_refused(stub, bad, phrase):
    with refused(INVALID, '"x"', phrase):
        stub.ModelInfer(bad)


def test_strings_have_no_classification(stub):
    asking = request([1, 1], bytes_contents=[b"a"])
    asking.outputs.add(name="y").parameters["classification"].int64_param = 1
    with refused(INVALID, '"y" is BYTES'):
        stub.ModelInfer(asking)


def test_metadata_and_config(start_daemon, tmp_path):
    for name, spelling in (("right", "TYPE_STRING"), ("wrong", "TYPE_UINT8")):
        (tmp_path / name / "1").mkdir(parents=True)
        onnx.save(serving_models.echo(object), tmp_path / name / "1" / "model.onnx")
        config = f'input {{ name: "x" data_type: {spelling} dims: -1 }}'
        (tmp_path / name / "config.pbtxt").write_text(config)
    daemon = start_daemon("--model-repository", tmp_path)
    rest = Rest(daemon.address)
    assert rest.get("/v2/models/right").json()["inputs"][0]["datatype"] == "BYTES"
    assert rest.get("/v2/models/right/config").json()["output"][0]["data_type"] == "TYPE_STRING"
    assert "the model has TYPE_STRING" in daemon.log()


def test_a_tap_holds_strings(client):
    nodes = [make_node("Transpose", ["x"], ["turned"]), make_node("Shape", ["turned"], ["y"])]
    client.load(make_model(nodes, {"x": TEXT}), "words-tapped")
    taps = {"patterns": ["turned"], "with_data": True}
    asking = runtime_pb2.ExecuteRequest(
        model="words-tapped", inputs=[to_tensor("x", TEXT)], taps=taps
    )
    (tap,) = client.stub.Execute(asking).taps
    assert_array_equal(to_array(tap.tensor), TEXTS.T)


def test_a_native_graph_has_constants_of_strings(client):
    words, at = TEXTS.ravel(), np.array([5, 0, 4, 3])
    graph, inputs = one_layer_graph("Gather", [words, at], words[at], requested=[1])
    client.load_graph(graph, "words-native")
    assert_array_equal(client.execute("words-native", inputs)["y"], words[at])
    graph.constants[0].data = graph.constants[0].data[:-1]
    with refused(INVALID, "string 5"):
        client.load_graph(graph, "words-native")


def test_an_output_may_be_an_input_or_a_constant(client):
    nodes = [make_node("Identity", ["fixed"], ["y"])]
    model = make_model(nodes, {"x": TEXT}, {"fixed": TEXTS[1]}, ["x", "y", "fixed"])
    client.load(model, "words-passed")
    outputs = client.execute("words-passed", {"x": TEXT})
    assert_array_equal(outputs["x"], TEXTS)
    assert outputs["y"].tolist() == outputs["fixed"].tolist() == TEXTS[1].tolist()


def test_a_compact_type_travels_packed_and_only_in_binary(daemon, client):
    client.load(serving_models.echo(ml_dtypes.int4), "nibbles")
    rest, path = Rest(daemon.address), "/v2/models/nibbles/infer"
    answer = rest.post(path, b"\x8f\x07", {"Inference-Header-Content-Length": "0"})
    size = int(answer.headers["Inference-Header-Content-Length"])
    (output,) = json.loads(answer.body[:size])["outputs"]
    assert (output["datatype"], output["shape"], answer.body[size:]) == ("INT4", [4], b"\x8f\x07")
    tensor = {"name": "x", "datatype": "INT4", "shape": [1], "data": [1]}
    rest.post(path, json.dumps({"inputs": [tensor]}).encode()).check_refused(400, "binary data")
    odd = np.array([-1, -8, 7], ml_dtypes.int4)
    assert client.execute("nibbles", {"x": odd})["y"].tolist() == [-1, -8, 7]
    assert "less than a byte" in client.describe("nibbles").unbatched_reason


def test_repeated_strings_count_against_the_limit(start_daemon):
    daemon = start_daemon("--max-request-memory", "16MiB")
    model = one_node_model("Expand", {"x": TEXT[0, :1]}, {"shape": np.array([1000])})
    with Client(daemon.address) as client:
        client.load(model, "m")
        assert client.execute("m", {"x": ["ab"]})["y"].tolist() == ["ab"] * 1000
        with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "--max-request-memory"):
            client.execute("m", {"x": ["a" * 20_000]})
