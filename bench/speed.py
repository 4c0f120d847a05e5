"""Times inferd beside ONNX Runtime, OpenVINO and LiteRT on the same files, in turns, at equal
thread counts."""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from itertools import cycle
from pathlib import Path

import grpc
import numpy as np

from cases import CASES, EXPORTED, PUBLISHED, Case, NotTimedError
from engines import Engine, LiteRt, OnnxRuntime, OpenVino, Run, serve
from inputs import Arrays
from machine import cpu_count, on_one_cpu, peak_flops, processor_name
from plot import plot_ratios
from support import TEST_DATA

PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "LiteRT": "ai-edge-litert"}
CALLS_PER_TURN = 5
TURN_SECONDS = 0.05
SETTLE_SECONDS = 0.01
MIN_ROUNDS = 3
ROW = "{:<30} {:>7} {:>13} {:>13} {:>13} {:>13} {:>6} {:>5}"
LEGEND = """Medians in ms, ± half the interquartile range. The ratio is the fastest peer's time over
inferd's. Peak is inferd's share of the FMA peak, which fewer multiplications or integer ones can
pass. A time with * is that of an engine whose answers are out of tolerance."""


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    agrees: bool

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    def __str__(self) -> str:
        low, high = np.percentile(self.seconds, [25, 75])
        mark = "" if self.agrees else "*"
        return f"{mark}{self.median * 1000:#.3g} ±{(high - low) / 2 / self.median:3.0%}"


def take_turn(engine: Engine, samples: Iterator[Arrays]) -> list[Run]:
    """The pause lets the last engine's threads stop spinning. The first call is not counted: it
    refills the caches that the others emptied."""
    time.sleep(SETTLE_SECONDS)
    engine.run(next(samples))
    runs: list[Run] = []
    end = time.monotonic() + TURN_SECONDS
    while len(runs) < CALLS_PER_TURN or time.monotonic() < end:
        runs.append(engine.run(next(samples)))
    return runs


def time_in_turns(
    engines: Sequence[Engine], samples: Sequence[Arrays], seconds: float
) -> list[list[float]]:
    """Short turns give every engine the same share of whatever else the machine is doing."""
    times: list[list[float]] = [[] for _ in engines]
    feeds = [cycle(samples) for _ in engines]
    end = time.monotonic() + seconds
    rounds = 0
    while rounds < MIN_ROUNDS or time.monotonic() < end:
        for engine, feed, done in zip(engines, feeds, times, strict=True):
            done += [run.seconds for run in take_turn(engine, feed)]
        rounds += 1
    return times


def start_peers(case: Case, threads: int) -> dict[str, Engine]:
    """Those that take the file. The first is the format's own, whose answers are the standard."""
    peers: dict[str, Engine] = (
        {"LiteRT": LiteRt(case.path, threads)}
        if case.path.suffix == ".tflite"
        else {"ONNX Runtime": OnnxRuntime(case.path, threads)}
    )
    sample = case.samples[0]
    outputs = list(next(iter(peers.values())).run(sample).outputs)
    try:
        openvino = OpenVino(case.path, threads, sample, outputs)
        openvino.run(sample)
    except RuntimeError:
        return peers
    return peers | {"OpenVINO": openvino}


def measure(case: Case, threads: int, seconds: float) -> tuple[dict[str, Timing], float]:
    """Returns each engine's timing, and the model's operations."""
    peers = start_peers(case, threads)
    standard = next(iter(peers.values()))
    answers = [(sample, standard.run(sample).outputs) for sample in case.samples]
    # The cores of a virtual machine differ in speed from moment to moment. The peers have started
    # by now, so they do not take the machine for a smaller one.
    with on_one_cpu() if threads == 1 else nullcontext(), serve(case.path, threads) as inferd:
        engines = {"inferd": inferd, **peers}
        times = time_in_turns(list(engines.values()), case.samples, seconds)
        timings = {
            name: Timing(each, all(case.agrees(x, engine.run(x).outputs, y) for x, y in answers))
            for (name, engine), each in zip(engines.items(), times, strict=True)
        }
        return timings, inferd.flops(case.samples[0])


def report_row(name: str, threads: int, seconds: float, peak: float) -> float | None:
    """Prints a row. Returns its ratio, unless inferd failed or its answers were wrong."""
    try:
        with CASES[name]() as case:
            timings, flops = measure(case, threads, seconds)
    except (NotTimedError, grpc.RpcError) as error:
        reason = error.details() if isinstance(error, grpc.RpcError) else error
        print(f"{name:<30} {threads:>7}  FAILED: {reason}", flush=True)
        return None
    ours = timings.pop("inferd")
    ratio = min(timing.median for timing in timings.values()) / ours.median
    theirs = [str(timings.get(peer, "-")) for peer in PEERS]
    share = flops / ours.median / (peak * threads)
    print(ROW.format(name, threads, str(ours), *theirs, f"{ratio:.2f}", f"{share:.0%}"), flush=True)
    return ratio if ours.agrees else None


def option_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(command, description=description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, action="append", help="default: 1, and all")
    parser.add_argument("--seconds", type=float, default=6, help="for each row (default: 6)")
    return parser


def parse_options(parser: argparse.ArgumentParser, usual: Iterable[str]) -> argparse.Namespace:
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no case {unknown[0]}; there are {', '.join(CASES)}")
    if not TEST_DATA.is_dir() and PUBLISHED.keys() & options.cases:
        parser.error(f"no published models at {TEST_DATA}; set INFERD_TEST_DATA")
    options.cases = options.cases or list(usual)
    options.threads = options.threads or sorted({1, cpu_count()})
    return options


def main() -> int:
    parser = option_parser("scripts/bench", __doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the ratios, as SVG or PNG")
    options = parse_options(parser, EXPORTED | PUBLISHED if TEST_DATA.is_dir() else EXPORTED)
    peak = peak_flops()
    print(f"\n{processor_name()}, {peak / 1e9:.0f} GFLOP/s a core, batch 1")
    print(", ".join(f"{name} {version(package)}" for name, package in PEERS.items()))
    print(f"{LEGEND}\n")
    print(ROW.format("case", "threads", "inferd", *PEERS, "ratio", "peak"), flush=True)
    ratios = {
        (name, threads): report_row(name, threads, options.seconds, peak)
        for name in options.cases
        for threads in options.threads
    }
    if options.plot:
        plot_ratios({key: x for key, x in ratios.items() if x}, processor_name(), options.plot)
    return 0 if all(ratios.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
