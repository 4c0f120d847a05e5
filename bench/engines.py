"""The engines that are compared, behind one interface, and the rule by which they agree."""

import math
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from tritonclient.grpc import service_pb2, service_pb2_grpc

from inputs import Arrays
from support.client import Client, to_array
from support.daemon import INFERD, PATIENCE_SECONDS, Daemon
from support.diagnosis import execute

# The largest error allowed, as a share of the tensor's largest value.
FLOAT_TOLERANCE = 0.001
QUANTIZED_TOLERANCE = 0.05
# An error this small passes however small the tensor's values are.
NEGLIGIBLE_ERROR = 1e-5


@dataclass(frozen=True)
class Run:
    outputs: Arrays
    seconds: float


class Engine(Protocol):
    def run(self, inputs: Arrays) -> Run: ...


class OnnxRuntime:
    """By default with all of its graph optimisations, as its users run it."""

    def __init__(self, model: Path, threads: int, optimised: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Its threads spin between operators, as by default, but not on into another engine's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Arrays) -> Run:
        start = time.perf_counter()
        outputs = self._session.run(self._names, inputs)
        seconds = time.perf_counter() - start
        return Run(dict(zip(self._names, outputs, strict=True)), seconds)


class LiteRt:
    """With XNNPACK, which is its default. Only `invoke` is timed."""

    def __init__(self, model: Path, threads: int) -> None:
        self._interpreter = Interpreter(str(model), num_threads=threads)
        self._interpreter.allocate_tensors()
        self._inputs = self._interpreter.get_input_details()
        self._outputs = self._interpreter.get_output_details()

    def run(self, inputs: Arrays) -> Run:
        for port in self._inputs:
            self._interpreter.set_tensor(port["index"], inputs[port["name"]])
        start = time.perf_counter()
        self._interpreter.invoke()
        seconds = time.perf_counter() - start
        outputs = {p["name"]: self._interpreter.get_tensor(p["index"]) for p in self._outputs}
        return Run(outputs, seconds)


def import_openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or it reports its use
    import openvino

    return openvino


def openvino_ships_in_bf16() -> bool:
    """It does on a processor that has the instructions."""
    openvino = import_openvino()
    default = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return bool(default == openvino.Type.bf16)


class OpenVino:
    """Tuned for latency, and given fixed shapes, which is its fastest form. It is held to fp32
    unless `as_shipped`. Its Python wrapper is slow beside a small model, so only the inner call is
    timed."""

    def __init__(
        self,
        model: Path,
        threads: int,
        sample: Arrays,
        outputs: list[str],
        as_shipped: bool = False,
    ) -> None:
        self._openvino = import_openvino()
        core = self._openvino.Core()
        graph = core.read_model(model)
        graph.reshape({name: list(value.shape) for name, value in sample.items()})
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # pinning would hold this process, and so the other peers
        }
        if not as_shipped:
            options["INFERENCE_PRECISION_HINT"] = "f32"
        self._request = core.compile_model(graph, "CPU", options).create_infer_request()
        self._outputs = outputs

    def run(self, inputs: Arrays) -> Run:
        for name, value in inputs.items():
            self._request.get_tensor(name).data[...] = value
        infer = self._openvino._pyopenvino.InferRequest.infer
        start = time.perf_counter()
        infer(self._request, {}, True, False)  # no new inputs, and no copy of the outputs
        seconds = time.perf_counter() - start
        outputs = {name: self._request.get_tensor(name).data.copy() for name in self._outputs}
        return Run(outputs, seconds)


class Inferd:
    """A model in a daemon. Its engine time is what ModelStatistics says that the worker spent,
    which includes the copy that aligns an input if `times_inputs`."""

    def __init__(self, address: str, client: Client, name: str, times_inputs: bool = True) -> None:
        self.address = address
        self.client = client
        self.name = name
        self._triton = service_pb2_grpc.GRPCInferenceServiceStub(client.channel)
        self._times_inputs = times_inputs
        self._spent_ns = 0

    def statistics(self) -> Any:
        request = service_pb2.ModelStatisticsRequest(name=self.name)
        return self._triton.ModelStatistics(request, PATIENCE_SECONDS).model_stats[0]

    def _newly_spent_seconds(self) -> float:
        times = self.statistics().inference_stats
        before = self._spent_ns
        self._spent_ns = times.compute_infer.ns + times.compute_output.ns
        if self._times_inputs:
            self._spent_ns += times.compute_input.ns
        return float(self._spent_ns - before) / 1e9

    def narrowed(self, precision: str) -> tuple["Inferd", float]:
        """The model beside itself in another precision, and its share of the weight memory."""
        report = self.client.optimize(self.name, precision=precision, publish_as=precision)
        share = report.after.weight_bytes / report.before.weight_bytes
        return Inferd(self.address, self.client, precision), share

    def run(self, inputs: Arrays) -> Run:
        reply = execute(self.client, self.name, inputs)
        outputs = {tensor.name: to_array(tensor) for tensor in reply.outputs}
        return Run(outputs, self._newly_spent_seconds())


@contextmanager
def serve(model: Path, threads: int, executable: Path = INFERD) -> Iterator[Inferd]:
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder) / "log", "--threads", str(threads), executable=executable)
        try:
            with Client(daemon.address) as client:
                beside = {file.name: file.read_bytes() for file in model.parent.glob("*.onnx.data")}
                client.load(model, "bench", beside)
                yield Inferd(daemon.address, client, "bench")
        finally:
            daemon.stop()


def tensor_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return math.inf
    distance = float(np.abs(ours.astype(np.float64) - theirs).max())
    if not math.isfinite(distance):
        return math.inf
    return distance / max(float(np.abs(theirs).max()), NEGLIGIBLE_ERROR / FLOAT_TOLERANCE)


def largest_error(ours: Arrays, theirs: Arrays) -> float:
    """To compare with a tolerance. A wrong name, shape or type, or a NaN, is infinitely wrong."""
    if ours.keys() != theirs.keys():
        return math.inf
    return max(tensor_error(ours[name], theirs[name]) for name in theirs)


def mean_error(ours: list[Arrays], theirs: list[Arrays]) -> float:
    """The root mean square of the differences over that of `theirs`, for several replies. Under a
    narrow precision it is far steadier than the largest error."""
    pairs = [(a[name], b[name]) for a, b in zip(ours, theirs, strict=True) for name in b]
    squares = sum(np.square(a - b, dtype=np.float64).sum() for a, b in pairs)
    error = math.sqrt(squares / sum(np.square(b, dtype=np.float64).sum() for _, b in pairs))
    return math.inf if math.isnan(error) else error
