"""Times inferd beside ONNX Runtime, OpenVINO and LiteRT on the same files, in turns, at equal
thread counts and equal precision."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import grpc

from cases import CASES, EXPORTED, PUBLISHED, WIDE, Case, NotTimedError
from engines import Engine, LiteRt, OnnxRuntime, OpenVino, mean_error, openvino_ships_in_bf16, serve
from inputs import Arrays
from machine import on_one_cpu, peak_flops, processor_name
from plot import plot_ratios
from support import TEST_DATA
from tables import Row, median_rows, print_defaults, print_table
from timing import Timing, option_parser, parse_options, time_in_turns

PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "LiteRT": "ai-edge-litert"}
OURS_IN_BF16, THEIRS_IN_BF16 = "inferd in bf16", "OpenVINO as it ships"
# How much further from the float model's answers inferd may be than a peer of equal precision.
BF16_ERROR_FACTOR = 2
INT8_ERROR_FACTOR = 1.5
LEGEND = """Medians in ms, ± half the interquartile range. The ratio is the fastest peer's time over
inferd's. A time with * is that of an engine whose answers are out of tolerance."""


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
    peers["OpenVINO"] = openvino
    if case.table == "fp32" and openvino_ships_in_bf16():
        peers[THEIRS_IN_BF16] = OpenVino(case.path, threads, sample, outputs, as_shipped=True)
    return peers


def judge(case: Case, answers: dict[str, list[Arrays]], standard: str) -> dict[str, bool]:
    """Whether each engine's answers are in tolerance. A network magnifies a difference of one
    rounding step, so in a narrow precision what counts is the distance from the float model."""
    exact = answers[standard]
    if case.float_path:
        float_model = OnnxRuntime(case.float_path, 1)
        exact = [float_model.run(sample).outputs for sample in case.samples]
        most = INT8_ERROR_FACTOR * mean_error(answers[standard], exact)
        return {name: mean_error(each, exact) <= most for name, each in answers.items()}
    verdicts = {
        name: all(map(case.agrees, case.samples, each, exact)) for name, each in answers.items()
    }
    if THEIRS_IN_BF16 in answers:
        most = BF16_ERROR_FACTOR * mean_error(answers[THEIRS_IN_BF16], exact)
        for name in (OURS_IN_BF16, THEIRS_IN_BF16):
            verdicts[name] = mean_error(answers[name], exact) <= most
    return verdicts


def measure(name: str, case: Case, threads: int, seconds: float) -> list[Row]:
    peers = start_peers(case, threads)
    # The cores of a virtual machine differ in speed from moment to moment. The peers have started
    # by now, so they do not take the machine for a smaller one.
    with on_one_cpu() if threads == 1 else nullcontext(), serve(case.path, threads) as inferd:
        engines = {"inferd": inferd, **peers}
        if THEIRS_IN_BF16 in peers:
            engines[OURS_IN_BF16], _ = inferd.narrowed("bf16")
        answers = {key: [x.run(s).outputs for s in case.samples] for key, x in engines.items()}
        times = time_in_turns(list(engines.values()), case.samples, seconds)
    agrees = judge(case, answers, standard=next(iter(peers)))
    timings = {key: Timing(each, agrees[key]) for key, each in zip(engines, times, strict=True)}
    at_equal_precision = {peer: timings[peer] for peer in PEERS if peer in timings}
    rows = [Row(case.table, name, threads, timings["inferd"], at_equal_precision)]
    if THEIRS_IN_BF16 in timings:
        theirs = {"OpenVINO": timings[THEIRS_IN_BF16]}
        rows.append(Row("bf16", name, threads, timings[OURS_IN_BF16], theirs))
    return rows


def run_once(names: Iterable[str], thread_counts: list[int], seconds: float) -> list[Row] | None:
    """Prints each row as it is measured. Returns None if a case could not be timed."""
    rows: list[Row] = []
    failed = False
    for name in names:
        try:
            with CASES[name]() as case:
                for threads in thread_counts:
                    measured = measure(name, case, threads, seconds)
                    print(*measured, sep="\n", flush=True)
                    rows += measured
        except (NotTimedError, grpc.RpcError) as error:
            reason = error.details() if isinstance(error, grpc.RpcError) else error
            print(f"{name} FAILED: {reason}", flush=True)
            failed = True
    return None if failed else rows


def main() -> int:
    parser = option_parser("scripts/bench", __doc__)
    parser.add_argument("--runs", type=int, default=1, help="report the median of so many")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="draw each table's ratios there")
    options = parse_options(parser, WIDE | EXPORTED | (PUBLISHED if TEST_DATA.is_dir() else {}))
    print(f"\n{processor_name()}, {peak_flops() / 1e9:.0f} GFLOP/s a core")
    print(", ".join(f"{name} {version(package)}" for name, package in PEERS.items()))
    print(f"{LEGEND}\n")
    rows: list[Row] = []
    for _ in range(options.runs):
        measured = run_once(options.cases, options.threads, options.seconds)
        if measured is None:
            return 1
        rows += measured
    tables = median_rows(rows)
    for table, medians in tables.items():
        print_table(table, medians)
        if options.plots:
            ratios = {(row.case, row.threads): row.ratio for row in medians}
            plot_ratios(ratios, f"{table}, {processor_name()}", options.plots / f"{table}.png")
    if "bf16" in tables:
        print_defaults(tables["fp32"], tables["bf16"])
    return 0 if all(row.ours.agrees for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
