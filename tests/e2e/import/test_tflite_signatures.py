"""The functions of a TFLite file, and their tensors' names. LiteRT's signature runner judges."""

import json

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from grpc import StatusCode
from numpy.testing import assert_array_equal
from tritonclient.utils import InferenceServerException

from support.client import Client, refused
from support.diagnosis import BACKENDS
from support.inferctl import Inferctl
from support.repositories import adder, triton_client, write
from support.rest import Rest
from support.tflite_models import (
    Function,
    Operator,
    Tensor,
    constant,
    fed,
    make_functions,
    pack,
    run_signature,
)

X = np.float32([1])
INVALID = StatusCode.INVALID_ARGUMENT
FUNCTIONS = {
    "decode": ("ADD", 100),
    "encode": ("SUB", 100),
    "serving_default": ("MUL", 2),
    "train": ("FlexPow", 2),
}


def named(name):
    return Tensor(np.float32, fields={"name": name, "shape": [1]})


def function(key):
    """Its tensors are named as TensorFlow names them."""
    op, number = FUNCTIONS[key]
    x, y = fed(X, fields={"name": f"{key}_x:0"}), named(f"{key}_call:0")
    return Function([Operator(op, [x, constant([number], np.float32)], [y])], {"x": x}, {"y": y})


def functions(*keys):
    return make_functions({key: function(key) for key in keys})


def assert_serves(client, name, content, key, signature=""):
    expected = run_signature(content, {"x": X}, key)
    actual = client.execute(name, {"x": X}, signature=signature)
    assert actual.keys() == expected.keys()
    assert_array_equal(actual["y"], expected["y"], strict=True)


def naming(key):
    return json.dumps({"parameters": {"inferd.signature": {"string_value": key}}})


@pytest.fixture
def three(client):
    content = pack(functions("decode", "serving_default", "encode"))
    client.load(content, "functions")
    return content


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("signed", "key"),
    [([0, 1], "serving_default"), ([1, 2, 0], "serving_default"), ([2], "encode")],
)
def test_the_default_or_only_signature_is_served(client, signed, key, backend):
    model = functions("decode", "serving_default", "encode")
    model.signatureDefs = [model.signatureDefs[index] for index in signed]
    client.load(pack(model), "functions")
    client.optimize("functions", backend)
    assert_serves(client, "functions", pack(model), key)


def test_a_request_names_its_signature(client, three):
    client.optimize("functions", precision="fp16", publish_as="functions-copy")
    client.unload("functions")
    for key in ("decode", "serving_default", "encode"):
        assert_serves(client, "functions-copy", three, key, signature=key)
        info = client.describe("functions-copy", signature=key)
        assert (info.name, info.signature) == ("functions-copy", key)
        assert info.signatures == ["serving_default", "decode", "encode"]
        assert (info.inputs[0].name, info.inputs[0].alias) == (f"{key}_x:0", "x")
        assert (info.outputs[0].name, info.outputs[0].alias) == (f"{key}_call:0", "y")
    with refused(INVALID, 'no signature "encod"', '"serving_default", "decode", "encode"'):
        client.execute("functions-copy", {"x": X}, signature="encod")
    with refused(INVALID, 'no signature "encod"'):
        client.describe("functions-copy", signature="encod")
    client.unload("functions-copy")


def test_a_model_without_signatures_refuses_one(client):
    client.load(adder(1), "unsigned")
    with refused(INVALID, "has no signatures"):
        client.execute("unsigned", {}, signature="decode")


@pytest.mark.parametrize(
    ("given", "asked", "returned"),
    [
        ("x", [], "y"),
        ("decode_x:0", [], "decode_call:0"),
        ("", [], "decode_call:0"),
        ("x", ["decode_call:0"], "decode_call:0"),
        ("decode_x:0", ["y"], "y"),
    ],
)
def test_outputs_are_named_as_the_request_names_things(client, three, given, asked, returned):
    assert client.execute("functions", {given: X}, asked, signature="decode") == {returned: [101]}


def test_both_names_are_one_tensor(client, three):
    with refused(INVALID, "given twice"):
        client.execute("functions", {"x": X, "serving_default_x:0": X})
    with refused(INVALID, "asked for twice"):
        client.execute("functions", {"x": X}, ["y", "serving_default_call:0"])
    with refused(INVALID, 'no input "decode_x:0"', '"serving_default_x:0" (or "x")'):
        client.execute("functions", {"decode_x:0": X})


@pytest.mark.parametrize("protocol", [tritonclient.grpc, tritonclient.http])
def test_tritons_clients_name_a_signature(daemon, three, protocol):
    def count():
        with triton_client(daemon) as judge:
            stats = judge.get_inference_statistics("functions").model_stats[0]
        return stats.inference_stats.success.count

    before = count()
    x = protocol.InferInput("x", [1], "FP32").set_data_from_numpy(X)
    with protocol.InferenceServerClient(daemon.address) as triton:
        assert triton.infer("functions", [x]).as_numpy("y") == [2]
        result = triton.infer("functions", [x], parameters={"signature": "encode"})
        assert result.as_numpy("y") == [-99]
        with pytest.raises(InferenceServerException, match='"signature" must be a string'):
            triton.infer("functions", [x], parameters={"signature": 1})
    assert count() == before + 2


def test_inferctl(daemon, three, tmp_path):
    inferctl = Inferctl(daemon.address, tmp_path)
    text = inferctl("describe", "functions", "--signature", "decode").stdout
    for part in (
        "decode_x:0 (x)",
        "decode_call:0 (y)",
        "decode, of serving_default, decode, encode",
    ):
        assert part in text
    described = inferctl.json("describe", "functions")
    assert (described["signature"], described["inputs"][0]["alias"]) == ("serving_default", "x")
    assert "decode_x:0" in inferctl("graph", "functions", "--signature", "decode").stdout

    np.save(tmp_path / "one.npy", X)
    np.savez(tmp_path / "named.npz", x=X, unused=X)
    files = {"x=one.npy": "y", "named.npz": "y", "decode_x:0=one.npy": "decode_call%3A0"}
    for index, (given, stem) in enumerate(files.items()):
        inferctl("run", "functions", "--signature", "decode", "--input", given, "--out", index)
        assert np.load(tmp_path / str(index) / f"{stem}.npy") == [101]
    brief = ("--duration", 0.05, "--warmup", 0, "--input", "encode_x:0=one.npy")
    inferctl("bench", "functions", "--signature", "encode", *brief)


def test_with_no_default_each_request_must_choose(start_daemon, tmp_path):
    content = pack(functions("decode", "encode"))
    for is_first in (True, False):
        daemon = start_daemon("--state-dir", tmp_path / "state")
        with Client(daemon.address) as client:
            if is_first:
                assert "must name one" in client.load(content, "m").warnings[0]
            for key in ("decode", "encode"):
                assert_serves(client, "m", content, key, signature=key)
            with refused(INVALID, "no default signature", '"decode", "encode"'):
                client.execute("m", {"x": X})
        bare = {"Inference-Header-Content-Length": "0"}
        answer = Rest(daemon.address).post("/v2/models/m/infer", X.tobytes(), bare)
        answer.check_refused(400, "no default signature")
        assert "--signature" in Inferctl(daemon.address, tmp_path).error("run", "m")
        daemon.stop()


def test_a_config_must_name_the_default_if_the_file_has_none(client, daemon):
    content = pack(functions("decode", "encode"))
    files = {"file:1/model.tflite": content}
    with triton_client(daemon) as triton:
        with pytest.raises(
            InferenceServerException, match=r'inferd\.signature.*"decode", "encode"'
        ):
            triton.load_model("functions", config="{}", files=files)
        with pytest.raises(InferenceServerException, match='no signature "encod"'):
            triton.load_model("functions", config=naming("encod"), files=files)
        triton.load_model("functions", config=naming("encode"), files=files)
    assert_serves(client, "functions", content, "encode")


def test_a_config_chooses_the_default_and_may_use_its_names(start_daemon, tmp_path):
    content = pack(functions("serving_default", "decode"))
    config = """
        parameters { key: "inferd.signature" value { string_value: "decode" } }
        input { name: "x" data_type: TYPE_FP32 dims: 1 }
        output { name: "y" data_type: TYPE_FP32 dims: 1 }
    """
    write(tmp_path / "m", {"1/model.tflite": content, "config.pbtxt": config})
    daemon = start_daemon("--model-repository", tmp_path)
    with Client(daemon.address) as client:
        assert_serves(client, "m", content, "decode")
        assert_serves(client, "m", content, "serving_default", signature="serving_default")
    metadata = Rest(daemon.address).get("/v2/models/m").json()
    assert (metadata["inputs"][0]["name"], metadata["outputs"][0]["name"]) == ("x", "y")


def test_a_signature_that_cannot_be_served_spares_the_others(client):
    info = client.load(pack(functions("train", "serving_default", "decode")), "functions")
    assert info.signatures == ["serving_default", "decode"]
    (warning,) = info.warnings
    assert 'signature "train" is not served' in warning
    assert client.execute("functions", {"x": X}, signature="decode") == {"y": [101]}
    with refused(StatusCode.UNIMPLEMENTED, '"train" is not served', "FlexPow"):
        client.execute("functions", {"x": X}, signature="train")


def test_a_tensor_that_is_returned_under_two_names(client):
    twice = function("serving_default")
    twice.outputs["z"] = twice.outputs["y"]
    content = pack(make_functions({"serving_default": twice}))
    client.load(content, "functions")
    assert client.execute("functions", {"x": X}) == run_signature(content, {"x": X})


def test_a_tensors_own_name_wins_over_anothers_alias(client):
    a, b, y = fed(X, fields={"name": "a"}), fed(X, fields={"name": "b"}), named("y")
    crossed = Function([Operator("SUB", [a, b], [y])], {"b": a, "c": b}, {"y": y})
    info = client.load(pack(make_functions({"serving_default": crossed})), "functions")
    assert [port.alias for port in info.inputs] == ["", "c"]
    assert "that name means another input" in info.warnings[0]
    assert client.execute("functions", {"a": 3 * X, "b": X}) == {"y": [2]}


def test_a_signature_of_a_subgraph_that_is_not_there_is_refused(client):
    model = functions("serving_default")
    model.signatureDefs[0].subgraphIndex = 1
    with refused(INVALID, "one of 1 subgraphs"):
        client.load(pack(model), "functions")
