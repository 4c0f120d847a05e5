"""Checks tabular pipelines against their own libraries, and times trees and whole requests."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnxruntime

from engines import Engine, OnnxRuntime, largest_error, serve, tensor_error
from machine import cpu_count, on_one_cpu, processor_name
from serving import Exchange, compare_rates
from support.ml_models import unzipped
from tabular_models import (
    FORESTS,
    PIPELINES,
    export_forest,
    export_pipeline,
    features,
    register_boosting_converters,
)
from timing import Timing, time_in_turns

ROWS = 1000
TOLERANCE = 1e-4
# The libraries have thresholds in doubles and the files in floats, so a row may fall the other way.
MOST_ROWS_UNLIKE_LIBRARY = ROWS // 200


def rows_unlike(ours: list[np.ndarray], theirs: list[np.ndarray]) -> int:
    differs = np.zeros(ROWS, bool)
    for a, b in zip(ours, theirs, strict=True):
        a, b = a.reshape(ROWS, -1), b.reshape(ROWS, -1)
        is_real = np.issubdtype(b.dtype, np.floating)
        differs |= ~(np.isclose(a, b, TOLERANCE, TOLERANCE) if is_real else a == b).all(axis=1)
    return int(differs.sum())


def check_pipelines(_: float) -> bool:
    print(f"\nOf {ROWS} rows, those whose answer differs from ONNX Runtime's and the library's\n")
    print("| Pipeline | ONNX Runtime | Library | Largest error | Batched |")
    print("| --- | --- | --- | --- | --- |")
    all_pass = True
    for name in PIPELINES:
        model, inputs, answers = export_pipeline(name, ROWS)
        theirs = unzipped(OnnxRuntime(model, 1).run(inputs).outputs)
        with serve(model, 2) as inferd:
            ours = inferd.run(inputs).outputs
            is_batched = inferd.client.describe(inferd.name).batched
        in_order = [ours[output] for output in theirs]
        counts = rows_unlike(in_order, list(theirs.values())), rows_unlike(in_order, answers)
        error = tensor_error(in_order[-1], list(theirs.values())[-1])
        passes = counts[0] == 0 and counts[1] <= MOST_ROWS_UNLIKE_LIBRARY and is_batched
        cells = [name + ("" if passes else " FAILS"), *counts, f"{error:.0e}"]
        print("|", " | ".join(map(str, [*cells, "yes" if is_batched else "no"])), "|", flush=True)
        all_pass &= passes
    return all_pass


def time_forest(title: str, model: Path, threads: int, seconds: float) -> bool:
    rng, all_agree = np.random.default_rng(1), True
    with on_one_cpu() if threads == 1 else nullcontext(), serve(model, threads) as inferd:
        engines: list[Engine] = [inferd, OnnxRuntime(model, threads)]
        for rows in (1, 32, ROWS):
            samples = [{"X": features(rng, rows)} for _ in range(64)]
            error = largest_error(*(engine.run(samples[0]).outputs for engine in engines))
            ours, theirs = (
                Timing(times, error <= TOLERANCE)
                for times in time_in_turns(engines, samples, seconds)
            )
            figures = f"{ours.brief()} | {theirs.brief()} | {theirs.median / ours.median:.2f}"
            print(f"| {title} | {threads} | {rows} | {figures} |", flush=True)
            all_agree &= ours.agrees
    return all_agree


def time_trees(seconds: float) -> bool:
    models = {title: export_forest(title) for title in FORESTS}
    print("\nMedian milliseconds. A star marks answers that differ.\n")
    print("| Model | Threads | Rows | inferd | ONNX Runtime | Ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    agreements = [
        time_forest(title, model, threads, seconds)
        for title, model in models.items()
        for threads in sorted({1, cpu_count()})
    ]
    return all(agreements)


def time_requests(seconds: float) -> bool:
    pipeline, row, _ = export_pipeline("xgboost_classifier", rows=1)
    trees = export_forest(next(iter(FORESTS)))
    print("\nRequests of one row over gRPC, from h2load\n")
    for what, model, inputs in (
        ("XGBoost pipeline", pipeline, row),
        ("500 trees", trees, {"X": features(np.random.default_rng(1), 1)}),
    ):
        exchange = Exchange(inputs, list(OnnxRuntime(model, 1).run(inputs).outputs.values()))
        with tempfile.TemporaryDirectory() as folder:
            compare_rates(what, "MLServer", model, exchange, Path(folder), seconds)
    return True


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench tabular", description=__doc__)
    parts: dict[str, Callable[[float], bool]] = {
        "pipelines": check_pipelines,
        "trees": time_trees,
        "rate": time_requests,
    }
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(parts)}")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part {unknown.pop()}; there are {', '.join(parts)}")
    warnings.simplefilter("ignore")  # the libraries', about convergence and deprecation
    register_boosting_converters()
    print(f"\n{processor_name()}, {cpu_count()} CPUs. ONNX Runtime {onnxruntime.__version__}.")
    results = [parts[name](options.seconds) for name in options.parts or parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
