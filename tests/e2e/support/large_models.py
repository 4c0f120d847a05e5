"""Chains of square matrix products of any size, written a weight at a time, and the daemon's peak
memory while it takes one on."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

import numpy as np
import onnx
from onnx import helper

from support import tflite_models
from support.client import Client
from support.daemon import Daemon
from support.inferctl import Inferctl
from support.onnx_models import make_model

FORMS = ("inline", "external", "tflite")
WAYS = ("repository", "upload", "stored upload")


@dataclass
class Chain:
    path: Path
    size: int  # of its weights, in bytes
    inputs: dict[str, np.ndarray]
    expected: np.ndarray

    def check(self, client: Client, name: str) -> None:
        (actual,) = client.execute(name, self.inputs).values()
        np.testing.assert_allclose(actual, self.expected, 0, 1e-3 * np.abs(self.expected).max())


def is_in_memory(folder: Path) -> bool:
    return subprocess.check_output(["stat", "-f", "-c", "%T", folder], text=True) == "tmpfs\n"


def field_head(number: int, size: int) -> bytes:
    """What comes before a length-prefixed protobuf field whose number is under 16."""
    head = bytearray([number << 3 | 2])
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def onnx_chain(x: np.ndarray, count: int) -> tuple[onnx.ModelProto, list[onnx.TensorProto]]:
    """The model without its initializers, and those without their data."""
    nodes = [helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(count)]
    dims, kind = [x.size, x.size], onnx.TensorProto.FLOAT
    tensors = [onnx.TensorProto(name=f"w{i}", dims=dims, data_type=kind) for i in range(count)]
    return make_model(nodes, {"t0": x}), tensors


def begin_inline(file: BinaryIO, x: np.ndarray, count: int) -> Iterator[None]:
    """Like the others, it yields wherever the next weight is to be written."""
    model, tensors = onnx_chain(x, count)
    size = x.size * x.nbytes
    starts = [tensor.SerializeToString() + field_head(9, size) for tensor in tensors]
    starts = [field_head(5, len(start) + size) + start for start in starts]
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    file.write(model.SerializeToString())
    file.write(field_head(7, len(graph) + sum(map(len, starts)) + count * size) + graph)
    for start in starts:
        file.write(start)
        yield


def begin_external(file: BinaryIO, x: np.ndarray, count: int) -> Iterator[None]:
    model, tensors = onnx_chain(x, count)
    for tensor in tensors:
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="model.data")
        tensor.external_data.add(key="offset", value=str(file.tell()))
        yield
    model.graph.initializer.extend(tensors)
    Path(file.name).with_suffix(".onnx").write_bytes(model.SerializeToString())


def begin_tflite(file: BinaryIO, x: np.ndarray, count: int) -> Iterator[None]:
    """The weights follow the FlatBuffer, as they must in a file of over 2 GiB."""
    start, size = 1 << 20, x.size * x.nbytes
    last, operators = tflite_models.fed(x), []
    for i in range(count):
        weights = tflite_models.Tensor(np.float32, fields={"shape": [x.size] * 2, "buffer": i + 1})
        output = tflite_models.Tensor(np.float32)
        operators.append(tflite_models.Operator("FULLY_CONNECTED", [last, weights, None], [output]))
        last = output
    model, _ = tflite_models.make_model(*operators)
    for i in range(count):
        model.buffers.append(tflite_models.table("Buffer", offset=start + i * size, size=size))
    file.write(tflite_models.pack(model).ljust(start, b"\0"))
    for _ in range(count):
        yield


def write_chain(folder: Path, form: str, width: int, count: int) -> Chain:
    rng = np.random.default_rng(0)
    y = x = rng.standard_normal((1, width), np.float32)
    begin, name = {
        "inline": (begin_inline, "model.onnx"),
        "external": (begin_external, "model.data"),
        "tflite": (begin_tflite, "model.tflite"),
    }[form]
    with (folder / name).open("wb") as file:
        for _ in begin(file, x, count):
            weights = rng.random((width, width), np.float32)
            weights -= 0.5
            weights *= (12 / width) ** 0.5
            file.write(weights.data)
            y = y @ (weights.T if form == "tflite" else weights)
    path = folder / name.replace(".data", ".onnx")
    return Chain(path, count * width * x.nbytes, {"t0": x}, y)


def peak_memory(chain: Chain, way: str, folder: Path) -> int:
    """The most that a daemon has resident, up to the end of its first run, whose result is checked.
    A stored upload also counts the next daemon, which starts with it."""
    own = Path(mkdtemp(dir=folder))
    flags: list[str | Path] = ["--threads", "2"]
    if way == "repository":
        flags += ["--model-repository", chain.path]
    elif way == "stored upload":
        flags += ["--state-dir", own / "state"]
    peak = 0
    for start in range(2 if way == "stored upload" else 1):
        with ExitStack() as stack:
            daemon = Daemon(own / "log", *flags, env={"TMPDIR": str(own)})
            stack.callback(daemon.stop)
            if way != "repository" and start == 0:
                Inferctl(daemon.address, own)("load", chain.path)
            chain.check(stack.enter_context(Client(daemon.address)), "model")
            peak = max(peak, daemon.memory("VmHWM"))
    return peak
