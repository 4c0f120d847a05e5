"""Writes the seeds of the fuzz targets that read no model: python fuzz_seeds.py FOLDER

Each starts with a parser's letter and its choice, as tests/fuzz/fuzz.h describes.
"""

import base64
import gzip
import io
import json
import re
import struct
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import hpack
import numpy as np
from google.protobuf import json_format, text_format
from PIL import ExifTags, Image
from tritonclient.grpc import model_config_pb2, service_pb2

from support import SOURCE_ROOT, raw_http1
from support.client import to_tensor
from support.raw_http2 import EXECUTE, framed, prefix
from support.repositories import adder, external_adder
from support.seeds import write_seed
from support.stubs import graph_pb2, runtime_pb2

Seed = tuple[str, int, bytes | str]

X = np.arange(4, dtype=np.float32).reshape(1, 4)
RUNTIME, TRITON = "/inferd.v1.Runtime/", "/inference.GRPCInferenceService/"
INFER = "/v2/models/m/infer"
LABELS = "\ufeffbackground\r\ncat \ndog\ncafé\n\n"
CONFIGS = [
    """name: "m" platform: "onnxruntime_onnx" max_batch_size: 8  # a comment
    input [{ name: "x" data_type: TYPE_FP32 dims: [4] }]
    output [{ name: "sum" data_type: TYPE_FP32 dims: [4] label_filename: "labels.txt" }]""",
    """max_batch_size: 4 input < name: 'x', dims: 2, dims: 0x2 reshape: { shape: [4] } >
    output { name: "neg" "\\x61\\164ed"; dims: [-1, 2] reshape { shape: [-1] } }""",
    """max_batch_size: 8 version_policy { specific { versions: [1, 2] } }
    dynamic_batching { preferred_batch_size: [2, 4] max_queue_delay_microseconds: 100
      priority_levels: 2 default_priority_level: 1 default_queue_policy { max_queue_size: 3 } }
    instance_group [{ count: 2 kind: KIND_CPU }]""",
    """parameters { key: "inferd.precision" value { string_value: "fp16" } }
    model_warmup { name: "w" batch_size: 1 inputs { key: "x"
      value { data_type: TYPE_FP32 dims: [1, 4] zero_data: true } } }""",
]


def filled(kind: Any, depth: int = 0) -> Any:
    """A message with a plausible value in each field, so that a new field gets a seed too."""
    message = kind()
    if kind is graph_pb2.Tensor:
        return to_tensor("x", X)
    if kind is graph_pb2.Shape:
        return kind(dims=[-1, 4], names=["batch", ""])
    if kind is graph_pb2.Quantization:
        return kind(scales=[0.5], zero_points=[1])
    for field in message.DESCRIPTOR.fields:
        place = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            continue
        if field.message_type:
            place = place.add() if hasattr(place, "add") else place
            if depth < 5:
                place.CopyFrom(filled(type(place), depth + 1))
            continue
        plain = {field.TYPE_STRING: "m", field.TYPE_BYTES: b"m", field.TYPE_BOOL: True}
        value = field.enum_type.values[-1].number if field.enum_type else plain.get(field.type, 1)
        if hasattr(place, "extend"):
            place.extend([value, value])
        else:
            setattr(message, field.name, value)
    return message


def config_messages() -> list[Any]:
    kind = model_config_pb2.ModelConfig
    return [*(text_format.Parse(text, kind()) for text in CONFIGS), filled(kind)]


def field(number: int, value: int | bytes) -> bytes:
    """One field of a protobuf message that has no Python class here."""
    if isinstance(value, bytes):
        return bytes([number << 3 | 2]) + field(0, len(value))[1:] + value
    groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([number << 3, *(group | 128 for group in groups[:-1]), groups[-1]])


def state_records() -> Iterator[bytes]:
    """They name the files that tests/fuzz/files.c puts beside them."""
    header = (SOURCE_ROOT / "tests/repository/adder.h").read_text().partition("adder_onnx[]")[2]
    model = "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', header)).encode().decode("unicode_escape")
    contents = {b"m": model.encode("latin-1"), b"w": struct.pack("<f", 1)}
    version = field(1, 1) + field(2, b"m")
    for number, (path, content) in enumerate(contents.items(), 1):
        crc = b"\x25" + struct.pack("<I", zlib.crc32(content))
        version += field(4, field(1, path) + field(2, number) + field(3, len(content)) + crc)
    crc_sum = sum(map(zlib.crc32, contents.values()))
    tuning = field(1, 1) + field(2, crc_sum) + field(4, 4) + field(5, 1) + field(6, b"sum")
    yield field(1, 1) + field(2, 1) + field(5, b"\1\2")
    yield field(4, version) + field(6, tuning)
    for config in config_messages():
        yield field(3, config.SerializeToString()) + field(4, version)


def files() -> Iterator[Seed]:
    yield from (("c", 0, text) for text in CONFIGS)
    yield from (("c", 0, str(message)) for message in config_messages())
    yield from (("r", 0, record) for record in state_records())
    yield "l", 0, LABELS
    yield "t", 0, "\ufeff# tokens\r\ninfer abc # a comment\nadmin\tdef\r"
    sample = (SOURCE_ROOT / "deploy/inferd.conf").read_text()
    for key, value in re.findall(r"^#([a-z-]+) =(.*)$", sample, re.MULTILINE):
        yield "s", 0, key + " =" + (value or ' "a:1"') + " ; a comment\n"


def triton_calls() -> Iterator[tuple[str, Any]]:
    for method in service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods:
        request = getattr(service_pb2, method.input_type.name)()
        for name in {"name", "model_name"} & set(request.DESCRIPTOR.fields_by_name):
            setattr(request, name, "m")
        yield method.name, request
    tensor = {"name": "x", "datatype": "FP32", "shape": X.shape}
    top = {"name": "sum", "parameters": {"classification": {"int64_param": 2}}}
    urgent = {"priority": {"uint64_param": 1}, "timeout": {"int64_param": 10**9}}
    for fields in (
        {"inputs": [tensor], "raw_input_contents": [X.tobytes()], "outputs": [top], "id": "7"},
        {"inputs": [{**tensor, "contents": {"fp32_contents": X[0]}}], "parameters": urgent},
        {"inputs": [{**tensor, "datatype": "INT8", "contents": {"int_contents": [1, 2, 3, 4]}}]},
    ):
        for name in ("ModelInfer", "ModelStreamInfer"):
            yield name, service_pb2.ModelInferRequest(model_name="m", **fields)
    load = service_pb2.RepositoryModelLoadRequest(model_name="n")
    load.parameters["config"].string_param = '{"max_batch_size": 2}'
    load.parameters["file:1/model.onnx"].bytes_param = adder(1)
    yield "RepositoryModelLoad", load


def runtime_calls() -> Iterator[tuple[str, Any]]:
    run = {"model": "m", "inputs": [to_tensor("x", X)]}
    taps = {"patterns": ["s*"], "with_data": True}
    half = {"model": "m", "options": {"precision": "PRECISION_FP16"}}
    samples = [{"inputs": run["inputs"]}]
    yield "Execute", runtime_pb2.ExecuteRequest(**run)
    yield "Execute", runtime_pb2.ExecuteRequest(**run, taps=taps, profile=True, outputs=["sum"])
    yield "Compare", runtime_pb2.CompareRequest(**run, tolerance=0.1, patterns=["*"])
    yield "Optimize", runtime_pb2.OptimizeRequest(**half, publish_as="n")
    yield "Optimize", runtime_pb2.OptimizeRequest(**half, tolerance=1e-9, samples=samples)
    yield "Describe", runtime_pb2.DescribeRequest(model="m", version="1", graph=2)
    yield "Load", runtime_pb2.LoadRequest(name="n", total_size=len(adder(1)), chunk=adder(1))
    yield "Load", runtime_pb2.LoadRequest(name="n", graph=filled(graph_pb2.Graph))
    yield "Unload", runtime_pb2.UnloadRequest(model="m", version="1")
    yield "List", runtime_pb2.ListRequest()


def grpc_calls() -> Iterator[tuple[str, bytes]]:
    for service, calls in ((TRITON, triton_calls()), (RUNTIME, runtime_calls())):
        yield from ((service + name, message.SerializeToString()) for name, message in calls)
    for name in ("Check", "List", "Watch"):
        yield f"/grpc.health.v1.Health/{name}", b""
    questions = {3: b"inferd/v1/graph.proto", 4: b"inferd.v1.Runtime.Load", 6: b"a.B", 7: b""}
    for number, text in questions.items():
        yield "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", field(number, text)


def rest_calls() -> Iterator[tuple[str, Any, bytes]]:
    """The path, the JSON and the binary tensors after it."""
    tensor = {"name": "x", "datatype": "FP32", "shape": X.shape}
    top = {"name": "sum", "parameters": {"classification": 2, "binary_data": False}}
    binary = {**tensor, "parameters": {"binary_data_size": X.nbytes}}
    yield INFER, {"id": "é\n", "inputs": [{**tensor, "data": X.tolist()}], "outputs": [top]}, b""
    yield INFER, {"inputs": [binary], "parameters": {"binary_data_output": True}}, X.tobytes()
    upload = {"config": "{}", "file:1/model.onnx": base64.b64encode(adder(1)).decode()}
    yield "/v2/repository/models/n/load", {"parameters": upload}, b""
    yield "/v2/repository/models/m/unload", {"parameters": {"unload_dependents": False}}, b""
    yield "/v2/repository/index", {"ready": True}, b""


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def headers_frame(stream: int, headers: Mapping[str, str], ends: bool = False) -> bytes:
    """Without Huffman coding, which would hide the text from mutations."""
    return frame(1, 4 + ends, stream, hpack.Encoder().encode(list(headers.items()), huffman=False))


SETTINGS = frame(4, 0, 0, struct.pack(">HI", 4, 300)) + frame(4, 1, 0, b"")
PING, GOAWAY = frame(6, 0, 0, bytes(8)), frame(7, 0, 0, struct.pack(">II", 1, 0) + b"bye")


def http2_connection(path: str, bodies: Sequence[bytes], extra: Mapping[str, str]) -> bytes:
    headers = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": path}
    headers |= {"content-type": "application/grpc", "te": "trailers", **extra}
    sent = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SETTINGS
    for index, body in enumerate(bodies):
        stream = 2 * index + 1
        sent += headers_frame(stream, headers) + frame(0, 0, stream, body[:9])
        sent += frame(0, 1, stream, body[9:]) + frame(8, 0, stream, (9000).to_bytes(4))
    return sent + PING


def post(path: str, body: bytes, headers: Mapping[str, object]) -> bytes:
    return raw_http1.head("POST", path, {"Content-Length": len(body), **headers}) + body


def chunked(body: bytes) -> bytes:
    parts = (body[:9], body[9:], b"")
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts)


def connections() -> Iterator[bytes]:
    request = runtime_pb2.ExecuteRequest(model="m", inputs=[to_tensor("x", X)]).SerializeToString()
    for name, packed in {
        "gzip": gzip.compress(request, mtime=0),
        "deflate": zlib.compress(request),
    }.items():
        coding = {"grpc-encoding": name, "grpc-accept-encoding": name, "grpc-timeout": "5S"}
        yield http2_connection(EXECUTE, [prefix(len(packed), 1) + packed], coding)
    cancel = frame(3, 0, 1, (8).to_bytes(4))
    bearer = {"authorization": "Bearer i"}
    yield http2_connection(EXECUTE, [framed(request)] * 3, bearer) + cancel + GOAWAY
    parts: list[dict[str, Any]] = [{"name": "n"}, {"chunk": external_adder(1)[0]}]
    parts += [{"path": "weights.bin", "chunk": bytes(2)}] * 2
    upload = b"".join(framed(runtime_pb2.LoadRequest(**part).SerializeToString()) for part in parts)
    yield http2_connection(RUNTIME + "Load", [upload], {"authorization": "Bearer a"})

    text = raw_http1.json_body(X)
    yield http2_connection(INFER, [text], {"content-type": "application/json"})
    yield post(INFER, text, {"Expect": "100-continue", **bearer}) * 2
    large = gzip.compress(raw_http1.json_body(X.repeat(8, 0)) + b" " * 70_000, mtime=0)
    yield post(INFER, large, {"Content-Encoding": "gzip", "Accept-Encoding": "br, gzip;q=0.5"})
    yield raw_http1.head("POST", INFER, {"Transfer-Encoding": "chunked"}) + chunked(text)
    page = {"Origin": "http://page"}
    web_text = {"Content-Type": "application/grpc-web-text", **page}
    yield post(EXECUTE, base64.b64encode(framed(request)), web_text)
    yield raw_http1.head("OPTIONS", EXECUTE, {"Access-Control-Request-Method": "POST", **page})
    yield raw_http1.head("HEAD", "/v2/health/live", {"Connection": "close", "Upgrade": "h2c"})
    for path in ("/metrics", "/v2", "/v2/models/%6d/versions/1/config?a=b", "/v2/models/stats"):
        yield raw_http1.head("GET", path, {"Accept-Encoding": "deflate"})


def server() -> Iterator[Seed]:
    for path, message in grpc_calls():
        yield "g", 0, f"{path}\n".encode() + message
        yield "c", 0, http2_connection(path, [framed(message) * (1 + ("Stream" in path))], {})
    for path, value, tensors in rest_calls():
        yield "r", len(tensors), f"{path}\n{json.dumps(value)}".encode() + tensors
    for connection in connections():
        yield from (("c", choice, connection) for choice in (0, 3, 8, 16, 32, 64, 128))
    for config in config_messages():
        yield "m", 0, json_format.MessageToJson(config, indent=None)
    texts = {
        2: "[1, 0, 127, 1e1]",
        3: "[[0.1, -2.5e-3], [65504, NaN]]",
        4: "[true,false,true,true]",
    }
    for data_type in graph_pb2.DataType.values():
        yield from (("t", 8 * data_type + shape, text) for shape, text in texts.items())


def array_files() -> Iterator[bytes | str]:
    table = np.arange(6).reshape(2, 3)
    for index, dtype in enumerate(("<f4", ">i8", "u1", "?", "<f2", ">f8", "<U2")):
        file = io.BytesIO()
        array = table.astype(dtype, order="F" if index % 2 else "C")
        np.lib.format.write_array(file, array, version=(1 + index % 3, 0))
        yield file.getvalue()
    for save in (np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, table, x=X)
        yield file.getvalue()
    yield "\ufeff[[1, 2.5, -3e2], [true, NaN, 18446744073709551615]]"
    yield json.dumps({"x": table.tolist(), "y": {"data": [1, 2, 3], "shape": [1, 3]}})
    yield raw_http1.json_body(table)


def client() -> Iterator[Seed]:
    for content in array_files():
        yield from (("a", choice, content) for choice in (1, 7, 10, 128 + 3))
    for words in (np.array([["né", "", "b"]]), np.array([b"a", b"\xff", b""])):
        file = io.BytesIO()
        np.save(file, words)
        yield "a", 8, file.getvalue()
    yield "a", 8, '["né", "a\\u0000", "NaN"]'
    yield "a", 22, "[1, -8, 7]"
    for table in (
        'city,age,2 (m)\n"Oslo, ""N""",31,1.5e3\n\nNîmes,"1,200",NA\n',
        "sep=;\r\nTitle;;\r\nCity;Age;2 (m);\r\nOslo;1.200;-1 234,5;\r\n;;;\r\n",
        "# note\n1\t2.5\tinf\n4\t\ttrue\n",
    ):
        for encoding in ("utf-8-sig", "utf-16", "cp1252"):
            yield from (("c", choice, table.encode(encoding)) for choice in (0, 3, 4, 5, 22, 33))
    yield "l", 3, LABELS
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for kind_of_file in ("JPEG", "PNG"):
        picture = io.BytesIO()
        Image.new("L", (1, 1)).save(picture, kind_of_file, exif=exif)
        yield "e", 0, picture.getvalue()
    yield "o", 0, external_adder(1)[0]
    names = ("Execute", "Execute", "Load", "Describe", "Describe", "List", "Optimize", "Compare")
    for kind, name in enumerate(names):
        yield "r", kind, filled(getattr(runtime_pb2, f"{name}Response")).SerializeToString()
    report = runtime_pb2.OptimizeResponse(report=filled(runtime_pb2.OptimizeReport))
    yield "r", names.index("Optimize"), report.SerializeToString()

    outputs = [to_tensor("a", X), to_tensor("b", X.astype(np.int8)), to_tensor("c", 1.0)]
    outputs[1].quantization.CopyFrom(filled(graph_pb2.Quantization))
    result = runtime_pb2.ExecuteResponse(version="1", outputs=outputs).SerializeToString()
    yield from (("r", 1, result), ("r", 1 + 8 * 3, result), ("m", 0, result), ("m", 3, result))
    strings = runtime_pb2.ExecuteResponse(outputs=[to_tensor("s", ["né", ""])] * 2)
    yield from ((task, 1, strings.SerializeToString()) for task in "rm")
    grpc = {":status": "200", "content-type": "application/grpc"}
    failure = {"grpc-status": "5", "grpc-message": "no%20model"}
    answer = headers_frame(1, grpc) + frame(0, 0, 1, framed(result))
    answer += headers_frame(1, {"grpc-status": "0"}, ends=True)
    answer += headers_frame(3, grpc) + frame(0, 0, 3, framed(result) * 2)
    for ending in (
        headers_frame(5, grpc | failure, ends=True) + PING,
        headers_frame(5, {":status": "503"}, ends=True),
        frame(3, 0, 5, (7).to_bytes(4)) + GOAWAY,
    ):
        yield "h", 0, SETTINGS + answer + ending

    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/grpc-web+proto\r\n"
    body = framed(result) + prefix(15, 0x80) + b"grpc-status:0\r\n"
    yield "t", 0, head + b"Content-Length: %d\r\n\r\n" % len(body) + body
    yield "t", 5, head + b"Transfer-Encoding: chunked\r\n\r\n" + chunked(body)
    yield "t", 0, head + b"grpc-status: 5\r\ngrpc-message: no%20model\r\nConnection: close\r\n\r\n"
    yield "t", 0, b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 503 Busy\r\n\r\n"


def main(folder: Path) -> None:
    for target in (files, server, client):
        for letter, choice, content in target():
            data = content.encode() if isinstance(content, str) else content
            write_seed(folder / target.__name__, letter.encode() + bytes([choice]) + data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
