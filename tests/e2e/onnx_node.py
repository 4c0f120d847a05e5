"""Runs the ONNX standard's node tests through gRPC, on both backends.

    python tests/e2e/onnx_node.py                 all of them, with a count of each outcome
    python tests/e2e/onnx_node.py conv 'gemm_*'   those whose name or operator fits, one by one
    python tests/e2e/onnx_node.py --update        rewrite the list of expected refusals

INFERD_BUILD_DIR and INFERD_TEST_DATA apply, as they do to the other end-to-end tests.
"""

import argparse
import os
import re
import sys
import tarfile
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

import grpc
import numpy as np
import onnx
from onnx import numpy_helper

from support import SOURCE_ROOT
from support.client import Client
from support.daemon import Daemon
from support.onnx_models import run_onnxruntime

ARCHIVE = "onnx-node-tests.tar.xz"
REFUSALS = Path(__file__).with_name("onnx_node_refusals.txt")
REFUSALS_HEADING = """\
# The ONNX node tests that inferd refuses, each with the first reason that it gives.
# To rewrite this file: python tests/e2e/onnx_node.py --update
"""
BACKENDS = ("tuned", "reference")

# Relative and absolute. All other types must be equal.
TOLERANCES = {"float32": (1e-3, 1e-5), "float64": (1e-3, 1e-5), "float16": (1e-2, 2e-3)}

# Cases whose stored outputs the standard's own text contradicts. ONNX Runtime gives the expected
# values for these instead.
OUTDATED = {
    # An erratum swapped qk_matmul_output_mode 1 and 2, and put the softcap before the mask.
    "attention_3d_with_past_and_present_qk_matmul_bias",
    "attention_3d_with_past_and_present_qk_matmul_softcap",
    "attention_4d_with_past_and_present_qk_matmul_bias",
    "attention_4d_with_past_and_present_qk_matmul_bias_3d_mask",
    "attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal",
    "attention_4d_with_past_and_present_qk_matmul_bias_4d_mask",
    "attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal",
    "attention_4d_with_qk_matmul_bias",
    "attention_4d_with_qk_matmul_softcap",
    # The indices are read against the inferred shape, and not against the output's.
    "maxunpool_export_with_output_shape",
    # A result that is out of range is wrapped, and not saturated.
    "qlinearmatmul_2D_int8_float16",
    "qlinearmatmul_2D_int8_float32",
    "qlinearmatmul_3D_int8_float16",
    "qlinearmatmul_3D_int8_float32",
    # The corners are aligned to a fractional length, and not to that of the output.
    "resize_downsample_scales_cubic_align_corners",
    "resize_downsample_scales_linear_align_corners",
}

# These draw random numbers, from a generator that the standard leaves open, so only the type and
# the shape of their outputs can be compared.
RANDOM = {
    f"bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")
}


@dataclass(frozen=True)
class Case:
    name: str
    files: dict[str, bytes]

    def model(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.files["model.onnx"])

    def tensors(self, kind: str, ports: Sequence[onnx.ValueInfoProto]) -> dict[str, np.ndarray]:
        stored = (self.files[f"{kind}_{index}.pb"] for index in range(len(ports)))
        return {
            port.name: numpy_helper.to_array(onnx.load_tensor_from_string(data))
            for port, data in zip(ports, stored, strict=True)
        }

    def fits(self, pattern: str) -> bool:
        operators = {node.op_type.lower() for node in self.model().graph.node}
        pattern = pattern.lower().removeprefix("test_")
        return fnmatch(self.name.lower(), pattern) or pattern in operators


@dataclass(frozen=True)
class Outcome:
    kind: Literal["passed", "refused", "failed"]
    reason: str = ""


def read_cases(archive: Path) -> list[Case]:
    files: dict[str, dict[str, bytes]] = defaultdict(dict)
    with tarfile.open(archive, "r|xz") as members:
        for member in members:
            content = members.extractfile(member) if member.isfile() else None
            if content:
                _, name, *_, file = member.name.split("/")
                files[name.removeprefix("test_")][file] = content.read()
    return [Case(name, files[name]) for name in sorted(files)]


def difference(actual: np.ndarray, expected: np.ndarray) -> str | None:
    if expected.dtype.kind == "U":
        expected = expected.astype(object)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    if actual.dtype.kind in "biuO":
        agrees = actual == expected
    else:
        rtol, atol = TOLERANCES.get(actual.dtype.name, (0, 0))
        wide = actual.astype(np.float64), expected.astype(np.float64)
        agrees = np.isclose(*wide, rtol, atol, equal_nan=True)
    wrong = np.flatnonzero(~agrees)
    if wrong.size == 0:
        return None
    at = wrong[0]
    return f"{wrong.size} wrong; element {at} is {actual.flat[at]}, not {expected.flat[at]}"


def run_case(client: Client, case: Case) -> Outcome:
    """All the models are valid, so UNIMPLEMENTED is the only status that counts as a refusal."""
    graph = case.model().graph
    try:
        client.load(case.files["model.onnx"], "node-test")
        inputs, expected = case.tensors("input", graph.input), case.tensors("output", graph.output)
        if case.name in OUTDATED:
            expected = run_onnxruntime(case.files["model.onnx"], inputs)
        for backend in BACKENDS:
            client.optimize("node-test", backend)
            actual = client.execute("node-test", inputs)
            for name, value in expected.items():
                if case.name in RANDOM:
                    actual[name], value = np.zeros_like(actual[name]), np.zeros_like(value)
                if wrong := difference(actual[name], value):
                    return Outcome("failed", f"{backend}: {name}: {wrong}")
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            return Outcome("refused", error.details())
        return Outcome("failed", f"{error.code().name}: {error.details()}")
    return Outcome("passed")


def run_cases(client: Client, cases: Iterable[Case]) -> dict[str, Outcome]:
    return {case.name: run_case(client, case) for case in cases}


def expected_refusals() -> set[str]:
    lines = REFUSALS.read_text().splitlines()
    return {line.split()[0] for line in lines if not line.startswith("#")}


def first_reason(message: str) -> str:
    return re.sub(r'^layer ".*?" \((\w+)\)', r"\1", message).split(" (")[0]


def write_refusals(outcomes: dict[str, Outcome]) -> None:
    lines = [
        f"{name}  {first_reason(outcome.reason)}\n"
        for name, outcome in outcomes.items()
        if outcome.kind == "refused"
    ]
    REFUSALS.write_text(REFUSALS_HEADING + "".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("patterns", nargs="*", default=[], help="an operator, or a glob for names")
    choice.add_argument("--update", action="store_true", help=f"rewrite {REFUSALS.name}")
    arguments = parser.parse_args()

    test_data = Path(os.environ.get("INFERD_TEST_DATA", SOURCE_ROOT.parent / "shared" / "models"))
    cases = read_cases(test_data / ARCHIVE)
    if arguments.patterns:
        cases = [case for case in cases if any(map(case.fits, arguments.patterns))]
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder, "log"), "--threads", "2")
        with Client(daemon.address) as client:
            for case in cases:
                outcome = outcomes[case.name] = run_case(client, case)
                if outcome.kind == "failed" or (arguments.patterns and outcome.kind == "refused"):
                    print(f"{outcome.kind} {case.name}: {outcome.reason}")
                if daemon.process.poll() is not None:
                    break
        daemon.stop()

    counts = Counter(outcome.kind for outcome in outcomes.values())
    print(f"{counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed")
    if arguments.update:
        write_refusals(outcomes)
    return 1 if counts["failed"] or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
