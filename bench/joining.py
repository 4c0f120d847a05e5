"""Checks that requests to fresh PyTorch exports are joined, and answered as they are alone."""

import argparse
import sys
from collections.abc import Iterable

import numpy as np
import onnx
from tritonclient.grpc import service_pb2, service_pb2_grpc

from cache import export_missing, model_path
from engines import FLOAT_TOLERANCE, Inferd, largest_error, serve
from inputs import Arrays, Rng
from joining_models import MODELS
from optimised_files import model_file
from support.client import to_array, to_tensor
from support.stubs import runtime_pb2

REQUESTS = 48
OPTIMISED = "minilm_optimised"
KNOWN = [*MODELS, OPTIMISED]
ROW = "{:<24} {:>6} {:>9} {:>5} {:>9}  {}"


def draw(ports: Iterable[onnx.ValueInfoProto], rng: Rng, tokens: int) -> Arrays:
    """One row. Each text is padded to `tokens` from a length of its own."""
    sample = {}
    for port in ports:
        shape = [1, *(dim.dim_value or tokens for dim in port.type.tensor_type.shape.dim[1:])]
        if port.name == "attention_mask":
            sample[port.name] = (np.arange(tokens) < rng.integers(1, tokens + 1))[None].astype(int)
        elif port.name.endswith("_ids"):
            sample[port.name] = rng.integers(0, 1000 if port.name == "input_ids" else 2, shape)
        else:
            sample[port.name] = rng.standard_normal(shape, np.float32)
    return sample


def count_runs(inferd: Inferd) -> int:
    stub = service_pb2_grpc.GRPCInferenceServiceStub(inferd.client.channel)
    reply = stub.ModelStatistics(service_pb2.ModelStatisticsRequest(name=inferd.name))
    return int(reply.model_stats[0].execution_count)


def send_together(inferd: Inferd, samples: list[Arrays]) -> list[Arrays]:
    tensors = ([to_tensor(name, x) for name, x in sample.items()] for sample in samples)
    requests = [runtime_pb2.ExecuteRequest(model=inferd.name, inputs=x) for x in tensors]
    calls = [inferd.client.stub.Execute.future(request) for request in requests]
    return [{y.name: to_array(y) for y in call.result().outputs} for call in calls]


def check(name: str, tokens: int) -> bool:
    rng = np.random.default_rng(0)
    ports = onnx.load(model_path(name)).graph.input
    samples = [draw(ports, rng, tokens) for _ in range(REQUESTS)]
    with serve(model_path(name), 1) as inferd:
        together = send_together(inferd, samples)
        runs = count_runs(inferd)
        alone = [inferd.client.execute(inferd.name, sample) for sample in samples]
        reason = getattr(inferd.client.describe(inferd.name), "unbatched_reason", "")
    error = max(map(largest_error, together, alone))
    print(ROW.format(name, tokens, REQUESTS, runs, f"{error:.1e}", reason), flush=True)
    return runs < REQUESTS and error <= FLOAT_TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench joining", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(KNOWN))
    parser.add_argument("--tokens", type=int, default=32, help="the length of each text")
    options = parser.parse_args()
    names = options.models or KNOWN
    if unknown := set(names) - set(KNOWN):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    export_missing(MODELS.keys() & names, "export_joining.py")
    if OPTIMISED in names:
        model_file(OPTIMISED)
    print(ROW.format("model", "tokens", "requests", "runs", "error", ""))
    passed = [check(name, options.tokens) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
