"""Times each operator beside ONNX Runtime, as a model of one node, and checks that they agree."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from engines import FLOAT_TOLERANCE, Inferd, OnnxRuntime, tensor_error
from machine import on_one_cpu, processor_name
from operator_cases import CASES, WITHOUT_CASE
from operator_cases.case import Case
from support.client import Client
from support.daemon import Daemon

OPERATORS_PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MOST_RATIO = 1.5
HALF_TOLERANCE = 0.01
CALLS = 3  # in an engine's turn
# The machine may have been busy, so cases that seem slow are timed again after all the others.
RETRIES = 4
RETRY_TURNS = 4
ROW = "{:>6} {:>9} {:>9}  {}"
LEGEND = """The fastest call, in microseconds: the time of inferd's worker, and of ONNX Runtime's
run call. The ratio is the first over the second. Both start from aligned inputs: the copy
that aligns a tensor of a request is not counted."""


@dataclass(frozen=True)
class Result:
    case: Case
    ours: float
    theirs: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def fastest_with(self, other: "Result") -> "Result":
        ours, theirs = min(self.ours, other.ours), min(self.theirs, other.theirs)
        return Result(self.case, ours, theirs, self.agrees and other.agrees)

    def __str__(self) -> str:
        times = (f"{seconds * 1e6:.0f}" for seconds in (self.ours, self.theirs))
        label = str(self.case)[:140] + ("" if self.agrees else "  THE ANSWERS DIFFER")
        return ROW.format(f"{self.ratio:.2f}", *times, label)


def uncovered_operators() -> set[str]:
    """Those that ONNX files may use, and that have neither a case nor a reason."""
    tables = OPERATORS_PAGE.read_text().partition("## In TFLite files")[0]
    listed = set(re.findall(r"^\| ([\w.]+) \|", tables, re.MULTILINE)) - {"Operator"}
    return listed - {case.op for case in CASES} - WITHOUT_CASE.keys()


def tensors_agree(case: Case, ours: np.ndarray, theirs: np.ndarray) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if case.random or np.array_equal(ours, theirs):
        return True
    if ours.dtype == object:
        return False
    if not np.issubdtype(ours.dtype, np.floating):
        return bool(np.abs(ours.astype(np.int64) - theirs).max() <= case.steps)
    tolerance = HALF_TOLERANCE if ours.dtype == np.float16 else FLOAT_TOLERANCE
    return tensor_error(ours, theirs) <= max(tolerance, case.tolerance)


def measure(case: Case, inferd: Inferd, file: Path, threads: int, turns: int) -> Result:
    model, inputs = case.build()
    file.write_bytes(model.SerializeToString())
    # A request's last tensor arrives aligned. The daemon may have to copy the others.
    inputs = dict(sorted(inputs.items(), key=lambda item: item[1].nbytes))
    peer = OnnxRuntime(file, threads)
    inferd.client.load(file, inferd.name)
    ours, theirs = inferd.run(inputs).outputs, peer.run(inputs).outputs
    agrees = all(tensors_agree(case, ours[name], theirs[name]) for name in case.outputs)
    our_times: list[float] = []
    their_times: list[float] = []
    for _ in range(turns):
        # Several calls each, as a request's traffic leaves ONNX Runtime's caches cold.
        our_times += [inferd.run(inputs).seconds for _ in range(CALLS)]
        their_times += [peer.run(inputs).seconds for _ in range(CALLS)]
    inferd.client.unload(inferd.name)
    return Result(case, min(our_times), min(their_times), agrees)


def measure_each(cases: list[Case], threads: int, turns: int) -> Iterator[Result]:
    """In a daemon of its own. Prints each result as it comes."""
    with tempfile.TemporaryDirectory() as folder, on_one_cpu() if threads == 1 else nullcontext():
        daemon = Daemon(Path(folder) / "log", "--threads", str(threads))
        try:
            with Client(daemon.address) as client:
                for number, case in enumerate(cases):
                    inferd = Inferd(daemon.address, client, f"case{number}", times_inputs=False)
                    try:
                        result = measure(case, inferd, Path(folder) / "case.onnx", threads, turns)
                    except Exception as error:  # either engine's refusal
                        print(ROW.format("failed", "", "", f"{case}: {error}"), flush=True)
                    else:
                        print(result, flush=True)
                        yield result
        finally:
            daemon.stop()


def sweep(cases: list[Case], threads: int) -> list[Result]:
    results = {id(result.case): result for result in measure_each(cases, threads, turns=1)}
    for _ in range(RETRIES):
        slow = [result.case for result in results.values() if result.ratio > MOST_RATIO]
        if not slow:
            break
        print(f"\nAgain, the {len(slow)} over {MOST_RATIO}:")
        for again in measure_each(slow, threads, RETRY_TURNS):
            results[id(again.case)] = results[id(again.case)].fastest_with(again)
    return list(results.values())


def summarise(results: list[Result], worst: int) -> None:
    ranked = sorted(results, key=lambda result: -result.ratio)
    print("\nThe worst:", *ranked[:worst], sep="\n")
    ratios = [result.ratio for result in results]
    print(
        f"\n{len(results)} cases of {len({result.case.op for result in results})} operators.",
        f"Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f};",
        f"{sum(ratio > MOST_RATIO for ratio in ratios)} over {MOST_RATIO},",
        f"{sum(not result.agrees for result in results)} with other answers.",
    )


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench operators", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="operators, such as TopK or 'Reduce*'"
    )
    parser.add_argument("--all-threads", action="store_true", help="use every CPU, and not one")
    parser.add_argument("--worst", type=int, default=15, help="how many cases the summary lists")
    options = parser.parse_args()
    if uncovered := uncovered_operators():
        sys.exit(f"No case and no reason in bench/operator_cases: {', '.join(sorted(uncovered))}")
    names = options.names or ["*"]
    for name in names:
        if not any(fnmatchcase(case.op, name) for case in CASES):
            parser.error(f"{name} has no case: {WITHOUT_CASE.get(name, 'no such operator')}")
    cases = [case for case in CASES if any(fnmatchcase(case.op, name) for name in names)]
    threads = len(os.sched_getaffinity(0)) if options.all_threads else 1
    print(f"\n{processor_name()}, threads: {threads}\n{LEGEND}\n")
    print(ROW.format("ratio", "inferd", "ORT", "case"))
    results = sweep(cases, threads)
    if results:
        summarise(results, options.worst)
    passed = sum(result.agrees and result.ratio <= MOST_RATIO for result in results)
    return 0 if passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
