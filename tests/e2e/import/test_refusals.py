"""A model that cannot run is refused at load, with every reason in one message."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import zipfile

import grpc
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

from support.client import refused
from support.onnx_models import make_model, one_node_model

UNSUPPORTED = grpc.StatusCode.UNIMPLEMENTED
INVALID = grpc.StatusCode.INVALID_ARGUMENT
X = np.zeros((1, 1, 4), np.float32)


def subgraph(*nodes, inputs=()):
    ports = [helper.make_empty_tensor_value_info(name) for name in inputs]
    result = helper.make_empty_tensor_value_info(nodes[-1].output[0])
    return helper.make_graph(nodes, "inner", ports, [result])


def test_everything_unsupported_is_in_one_message(client):
    body = subgraph(make_node("InLoop", ["v", "x"], ["r"]), inputs=["i", "go", "v"])
    body.output.insert(0, helper.make_empty_tensor_value_info("go"))
    branches = {
        "then_branch": subgraph(make_node("InBranch", ["x"], ["t"])),
        "else_branch": subgraph(make_node("InOther", ["x"], ["e"])),
    }
    nodes = [
        make_node("Loop", ["", "", "x"], ["l"], body=body),
        make_node(
            "Repeat", ["l"], ["a"], name="loop", body=subgraph(make_node("InAny", [], ["n"]))
        ),
        make_node("Relu", ["a"], ["b"], name="after", slope=1.0, shift=2),
        make_node("Pad", ["b", "b"], ["c"], mode="spiral"),
        make_node("Conv", ["c"], ["d"], name="fused", domain="com.microsoft.nchwc"),
        make_node("Conv", ["d"], ["f"], domain="com.microsoft.nchwc"),
        make_node("Whitener", ["f"], ["g"], domain="ai.onnx.ml"),
        make_node("Adam", ["g"], ["h"], domain="ai.onnx.preview.training"),
        make_node("Cast", ["h"], ["j"], to=TensorProto.COMPLEX128),
        make_node("If", ["j"], ["k"], **branches),
        make_node("Mine", ["k"], ["y"], name="call", domain="local"),
    ]
    model = make_model(nodes, {"x": X})
    model.graph.input.append(helper.make_tensor_sequence_value_info("list", 1, None))
    model.graph.initializer.add(name="pairs", data_type=TensorProto.COMPLEX64, raw_data=bytes(8))
    inner = [make_node("InFunction", ["i"], ["o"], name="inner")]
    model.functions.append(helper.make_function("local", "Mine", ["i"], ["o"], inner, []))
    with refused(
        UNSUPPORTED,
        'Repeat (in layer "loop")',
        "InAny",
        "InLoop",
        "InBranch",
        "InOther",
        'InFunction (in layer "call/inner")',
        'com.microsoft.nchwc.Conv (2 times, first in layer "fused")',
        "ai.onnx.ml.Whitener",
        "ai.onnx.preview.training.Adam",
        'Relu.slope (in layer "after")',
        "Relu.shift",
        'Pad.mode="spiral"',
        'sequence (in input "list")',
        "COMPLEX64",
        "COMPLEX128",
    ):
        client.load(model, "m")


def test_layers_after_an_unsupported_one_are_checked_by_their_declared_types(client):
    nodes = [make_node("Mystery", ["x"], ["a"]), make_node("Sin", ["a"], ["y"], name="sine")]
    model = make_model(nodes, {"x": X})
    model.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.BOOL, None))
    with refused(UNSUPPORTED, "Mystery", 'layer "sine" (Sin)', "BOOL"):
        client.load(model, "m")


def mysteries(count):
    names = [f"Mystery{i:03}" for i in range(count)]
    nodes = [make_node(name, ["x"], [f"/encoder/block/{name}_output_0"]) for name in names]
    return make_model(nodes, {"x": X}), names


def test_a_long_list_drops_its_examples_and_keeps_its_names(client):
    model, names = mysteries(120)
    with refused(UNSUPPORTED, *names):
        client.load(model, "m")


def test_a_list_that_cannot_fit_counts_the_rest(client):
    with pytest.raises(grpc.RpcError) as caught:
        client.load(mysteries(1000)[0], "m")
    message = caught.value.details()
    assert message.endswith(f"and {1000 - message.count('Mystery')} more")


def test_the_optimizers_own_layers_are_not_onnx(client):
    with refused(UNSUPPORTED, "Conv.channels_last"):
        client.load(one_node_model("Conv", {"x": X}, {"w": X}, channels_last=1), "m")
    with refused(UNSUPPORTED, "ConvertFp32ToFp16", "use Cast"):
        client.load(one_node_model("ConvertFp32ToFp16", {"x": X}), "m")


def zipped():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("archive/data.pkl", pickle.dumps({}))
    return archive.getvalue()


def safetensors(header_size):
    header = b'{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}'.ljust(header_size)
    return struct.pack("<Q", header_size) + header + bytes(4)


MODEL = one_node_model("Add", {"x": X}, {"w": np.ones(5000, np.float32)}).SerializeToString()
OTHER_FILES = [
    ("empty", b""),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
    ("HTML page", b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"),
    ("XML", b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'),
    ("JSON", b'{"error": "Entry not found"}'),
    ("plain text", b"404: Not Found"),
    ("PyTorch", zipped()),
    ("PyTorch", pickle.dumps({"w": 1}, protocol=2)),
    ("pickle", pickle.dumps({"w": 1}, protocol=4)),
    ("safetensors", safetensors(64)),
    ("safetensors", safetensors(0x808)),  # begins with the same two bytes as an ONNX file
    ("GGUF", b"GGUF\3\0\0\0" + bytes(16)),
    ("HDF5", b"\x89HDF\r\n\x1a\n" + bytes(16)),
    ("gzip", gzip.compress(MODEL)),
    ("xz", lzma.compress(MODEL)),
    ("bzip2", bz2.compress(MODEL)),
    ("cut off", MODEL[: len(MODEL) // 2]),
    ("cut off", MODEL[:-1]),
    ("neither an ONNX nor a TFLite model", bytes(range(256))),
]


@pytest.mark.parametrize(("kind", "content"), OTHER_FILES, ids=[kind for kind, _ in OTHER_FILES])
def test_a_file_that_is_something_else_is_named(client, kind, content):
    with refused(INVALID, kind):
        client.load(content, "m")


def test_tflite_is_told_by_its_content(client):
    with refused(INVALID, "TFLite model"):
        client.load(b"\x1c\0\0\0TFL3" + bytes(32), "m")
