"""inferd.v1.Runtime in terms of NumPy arrays."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from support.daemon import PATIENCE_SECONDS
from support.seeds import keep_seed
from support.stubs import graph_pb2, runtime_pb2, runtime_pb2_grpc

CHUNK_BYTES = 1 << 20


def data_type(dtype: Any) -> int:
    """inferd numbers its types as ONNX does. For BF16 and the compact types, pass ml_dtypes'."""
    if np.dtype(dtype).kind in "OSU":
        return TensorProto.STRING
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def pack_strings(array: np.ndarray) -> bytes:
    """Each element after its length. Those that are str go as UTF-8."""
    strings = (x if isinstance(x, bytes) else x.encode() for x in array.ravel().tolist())
    return b"".join(struct.pack("<I", len(x)) + x for x in strings)


def unpack_strings(data: bytes) -> np.ndarray:
    """Objects that are str, as ONNX Runtime gives them; or bytes, for one that is not UTF-8."""
    strings: list[str | bytes] = []
    start = 0
    while start < len(data):
        end = start + 4 + struct.unpack_from("<I", data, start)[0]
        assert end <= len(data)
        try:
            strings.append(data[start + 4 : end].decode())
        except UnicodeDecodeError:
            strings.append(data[start + 4 : end])
        start = end
    return np.array(strings, object)


def to_tensor(name: str, value: Any) -> Any:
    array = np.asarray(value)
    number = data_type(array.dtype)
    if number == TensorProto.STRING:
        data = pack_strings(array)
    elif number > TensorProto.BFLOAT16:
        data = numpy_helper.from_array(array).raw_data
    else:
        data = array.tobytes()
    return graph_pb2.Tensor(name=name, type=number, shape=array.shape, data=data)


def to_array(tensor: Any) -> np.ndarray:
    if tensor.type == TensorProto.STRING:
        return unpack_strings(tensor.data).reshape(tuple(tensor.shape))
    if tensor.type > TensorProto.BFLOAT16:
        packed = TensorProto(data_type=tensor.type, dims=tensor.shape, raw_data=tensor.data)
        return numpy_helper.to_array(packed)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.type)
    return np.frombuffer(tensor.data, dtype).reshape(tuple(tensor.shape))


@contextmanager
def refused(code: grpc.StatusCode, *phrases: str) -> Iterator[None]:
    """Asserts that a call inside fails with this status and a message that holds each phrase."""
    try:
        yield
    except grpc.RpcError as error:
        message = error.details()
        assert error.code() == code, f"expected {code}, got {error.code()}: {message}"
        for phrase in phrases:
            assert phrase in message, f"{phrase!r} is not in {message!r}"
    else:
        raise AssertionError(f"expected {code}, but the call succeeded")


class Client:
    """One connection. A failed call raises grpc.RpcError; `stub` is there for unusual ones."""

    def __init__(self, address: str) -> None:
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
        ]
        self.channel = grpc.insecure_channel(address, options)
        self.stub = runtime_pb2_grpc.RuntimeStub(self.channel)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.channel.close()

    def load(
        self,
        model: bytes | Path | onnx.ModelProto,
        name: str,
        files: Mapping[str, bytes] | None = None,
    ) -> Any:
        """Uploads a model and its external data files, by path. Returns the ModelInfo."""
        if isinstance(model, Path):
            model = model.read_bytes()
        elif isinstance(model, onnx.ModelProto):
            model = model.SerializeToString()
        keep_seed("tflite" if model[4:8] == b"TFL3" else "onnx", model)
        contents = {"": model, **(files or {})}
        requests = [runtime_pb2.LoadRequest(name=name, total_size=sum(map(len, contents.values())))]
        requests += [
            runtime_pb2.LoadRequest(path=path, chunk=data[start : start + CHUNK_BYTES])
            for path, data in contents.items()
            for start in range(0, max(len(data), 1), CHUNK_BYTES)
        ]
        return self.stub.Load(iter(requests), PATIENCE_SECONDS).model

    def load_graph(self, graph: Any, name: str) -> Any:
        """Loads a graph_pb2.Graph. Returns the ModelInfo."""
        keep_seed("native", graph.SerializeToString())
        request = runtime_pb2.LoadRequest(name=name, graph=graph)
        return self.stub.Load(iter([request]), PATIENCE_SECONDS).model

    def optimize(
        self,
        name: str,
        backend: str = "tuned",
        precision: str = "unspecified",
        debug: bool = False,
        keep_fp32: Sequence[str] = (),
        **fields: Any,
    ) -> Any:
        """`backend` and `precision` are spelt as for inferctl. Returns the OptimizeReport."""
        options = runtime_pb2.OptimizeOptions(
            backend=f"BACKEND_{backend.upper()}",
            precision=f"PRECISION_{precision.upper().replace('-', '_')}",
            debug=debug,
            keep_fp32=keep_fp32,
        )
        request = runtime_pb2.OptimizeRequest(model=name, options=options, **fields)
        return list(self.stub.Optimize(request, PATIENCE_SECONDS))[-1].report

    def execute(
        self,
        name: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] = (),
        version: str = "",
        timeout: float = PATIENCE_SECONDS,
        signature: str = "",
    ) -> dict[str, np.ndarray]:
        tensors = [to_tensor(key, value) for key, value in inputs.items()]
        request = runtime_pb2.ExecuteRequest(
            model=name, version=version, inputs=tensors, outputs=outputs, signature=signature
        )
        reply = self.stub.Execute(request, timeout)
        return {tensor.name: to_array(tensor) for tensor in reply.outputs}

    def describe(self, name: str, version: str = "", signature: str = "") -> Any:
        request = runtime_pb2.DescribeRequest(model=name, version=version, signature=signature)
        return self.stub.Describe(request, PATIENCE_SECONDS).model

    def list(self) -> Sequence[Any]:
        return tuple(self.stub.List(runtime_pb2.ListRequest(), PATIENCE_SECONDS).models)

    def unload(self, name: str, version: str = "") -> None:
        self.stub.Unload(runtime_pb2.UnloadRequest(model=name, version=version), PATIENCE_SECONDS)
