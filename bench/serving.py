"""Measures the daemon from end to end: request rate, latency, batching and scaling."""

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

from cache import BENCH, export_missing, model_path
from machine import cpu_count, ping_pong_seconds, processor_name
from support import serving_models
from support.client import to_tensor
from support.daemon import BUILD_DIR, PATIENCE_SECONDS, Daemon
from support.raw_http2 import framed

TURNS = 11
X = np.array([[1, 2, 3, 4]], np.float32)


@dataclass(frozen=True)
class Exchange:
    """A request to the model "bench", and the outputs that are right for it."""

    inputs: dict[str, np.ndarray]
    outputs: list[np.ndarray]

    def request(self) -> Any:
        return service_pb2.ModelInferRequest(
            model_name="bench",
            inputs=[
                {"name": name, "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape}
                for name, x in self.inputs.items()
            ],
            raw_input_contents=[to_tensor(name, x).data for name, x in self.inputs.items()],
        )

    def is_answered_by(self, reply: Any) -> bool:
        return len(reply.raw_output_contents) == len(self.outputs) and all(
            np.allclose(np.frombuffer(raw, y.dtype), y.ravel(), rtol=1e-5, atol=0)
            for raw, y in zip(reply.raw_output_contents, self.outputs, strict=True)
        )


def report(what: str, figures: str, ratio: float) -> None:
    print(f"{what:<42} {figures:<46} {ratio:>6.2f}", flush=True)


def median_turn(first: Callable[[], float], second: Callable[[], float]) -> tuple[float, float]:
    """The machine's speed drifts, so only figures from the same turn are compared."""
    turns = [(first(), second()) for _ in range(TURNS)]
    return sorted(turns, key=lambda turn: turn[0] / turn[1])[TURNS // 2]


@contextmanager
def inferd(folder: Path, model: Path, *flags: str) -> Iterator[Daemon]:
    log = Path(tempfile.mkdtemp(dir=folder)) / "log"
    daemon = Daemon(log, "--model-repository", model, "--model-name", "bench", *flags)
    try:
        yield daemon
    finally:
        daemon.stop()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def other_server(name: str, model: Path, exchange: Exchange) -> Iterator[str | None]:
    """Gives its address, or None if it does not start here."""
    python = Path(sys.executable) if name == "grpcio" else BENCH.parent / ".venv-servers/bin/python"
    if not python.exists():
        yield None
        return
    port = free_port()
    command: list[str | Path] = [
        python,
        BENCH / "servers" / f"with_{name.lower()}.py",
        model,
        str(port),
    ]
    with (
        (model.parent / f"{name}.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as server,
    ):
        try:
            yield f"127.0.0.1:{port}" if comes_up(server, f"127.0.0.1:{port}", exchange) else None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def comes_up(server: subprocess.Popen[bytes], address: str, exchange: Exchange) -> bool:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < give_up:
        with suppress(grpc.RpcError):
            return checked_reply_bytes(address, exchange) > 0
        time.sleep(0.2)
    return False


def trivial_model(folder: Path) -> Path:
    path = folder / "trivial.onnx"
    path.write_bytes(serving_models.add_and_negate().SerializeToString())
    return path


def checked_reply_bytes(address: str, exchange: Exchange) -> int:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        reply = stub.ModelInfer(exchange.request(), PATIENCE_SECONDS)
    if not exchange.is_answered_by(reply):
        sys.exit(f"the server at {address} gave a wrong answer")
    return len(framed(reply.SerializeToString()))


def h2load_rate(address: str, exchange: Exchange, folder: Path, seconds: float) -> float:
    """h2load cannot see a gRPC error, so this counts the bytes of whole replies."""
    body = folder / "body"
    body.write_bytes(framed(exchange.request().SerializeToString()))
    reply_bytes = checked_reply_bytes(address, exchange)
    command = ["h2load", "-c4", "-m16", f"-D{round(seconds * 1000)}ms", f"-d{body}"]
    command += ["-Hcontent-type: application/grpc", "-Hte: trailers"]
    command += [f"http://{address}/inference.GRPCInferenceService/ModelInfer"]
    output = subprocess.check_output(command, text=True)
    return int(re.findall(r"\((\d+)\) data", output)[0]) / reply_bytes / seconds


def generate_load(daemon: Daemon, clients: int, seconds: float, flags: Sequence[str] = ()) -> Any:
    command = [str(BUILD_DIR / "client" / "inferctl"), "--server", daemon.address, "--json"]
    command += ["bench", "bench", "--concurrency", str(clients), "--duration", str(seconds)]
    result = json.loads(
        subprocess.check_output([*command, "--warmup", "0.5", *flags], stderr=subprocess.DEVNULL)
    )
    if result["failed"]:
        sys.exit(f"requests failed: {result['failures']}")
    return result


def compare_rates(
    what: str, name: str, model: Path, exchange: Exchange, folder: Path, seconds: float
) -> None:
    with inferd(folder, model) as daemon, other_server(name, model, exchange) as address:
        if not address:
            print(f"{name} does not start here")
            return
        ours, theirs = median_turn(
            partial(h2load_rate, daemon.address, exchange, folder, seconds),
            partial(h2load_rate, address, exchange, folder, seconds),
        )
    report(f"{what}: inferd, {name}", f"{ours:,.0f} and {theirs:,.0f} requests/s", ours / theirs)


def request_rate(folder: Path, seconds: float) -> None:
    exchange = Exchange({"x": X}, [X + 1, -X])
    for name in ("grpcio", "MLServer", "PyTriton"):
        compare_rates("h2load", name, trivial_model(folder), exchange, folder, seconds)


def lone_request(folder: Path, seconds: float) -> None:
    with inferd(folder, trivial_model(folder)) as daemon:
        ours, bare = median_turn(
            lambda: generate_load(daemon, 1, seconds)["latency_ns"]["p50"] / 1e9, ping_pong_seconds
        )
    figures = f"{ours * 1e6:.1f} and {bare * 1e6:.1f} µs"
    report("a lone request, a TCP ping-pong", figures, ours / bare)


def throughput(daemon: Daemon, clients: int, seconds: float, flags: Sequence[str]) -> float:
    """A lone client of a slow model makes too few requests for their count to be precise."""
    result = generate_load(daemon, clients, seconds, flags)
    return float(1e9 / result["latency_ns"]["mean"] if clients == 1 else result["throughput"])


def compare_throughput(
    what: str, daemons: Sequence[Daemon], clients: int, seconds: float, flags: Sequence[str] = ()
) -> None:
    first, second = median_turn(
        *(partial(throughput, daemon, clients, seconds, flags) for daemon in daemons)
    )
    report(what, f"{first:,.1f} and {second:,.1f} requests/s", first / second)


def batching(folder: Path, seconds: float) -> None:
    for name, flags in [("dense", []), ("minilm", ["--shape", "1,16"])]:
        with ExitStack() as stack:
            daemons = [
                stack.enter_context(inferd(folder, model_path(name), *setting))
                for setting in ([], ["--max-batch-size", "1"])
            ]
            compare_throughput(f"{name}, 32 clients: batching on, off", daemons, 32, seconds, flags)


def scaling(folder: Path, seconds: float) -> None:
    model = model_path("resnet50")
    with inferd(folder, model, "--threads=2") as two, inferd(folder, model, "--threads=1") as one:
        compare_throughput("resnet50, 1 client: 2 workers, 1", [two, one], 1, seconds)
        compare_throughput("resnet50, 8 clients: 2 workers, 1", [two, one], 8, seconds)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench serving", description=__doc__)
    parts: dict[str, Callable[[Path, float], None]] = {
        "rate": request_rate,
        "latency": lone_request,
        "batching": batching,
        "scaling": scaling,
    }
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(parts)}")
    parser.add_argument("--seconds", type=float, default=2, help="for each turn (default: 2)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part {unknown.pop()}; there are {', '.join(parts)}")
    export_missing(["dense", "minilm", "resnet50"])
    print(f"\n{processor_name()}, {cpu_count()} CPUs. Of {TURNS} turns, that of median ratio.\n")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts or parts:
            parts[name](Path(folder), options.seconds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
