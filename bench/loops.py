"""Times loops beside their unrolled forms, and beside ONNX Runtime's loops."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx

from engines import FLOAT_TOLERANCE, OnnxRuntime, largest_error, serve
from machine import cpu_count, processor_name
from support.flow_models import Flow, ints, lstm_cell, whole
from timing import time_in_turns

MOST_RATIO = 1.3
ROW = "{:<10} {:>7} {:>9} {:>9} {:>6} {:>13}"

# From a slice of the input and the states, the next states. The first is also the output.
Cell = Callable[..., Sequence[str]]


def small_cell(b: Flow, width: int) -> Cell:
    decay = b.operand(b.random(width) / 2)
    return lambda x, h: [b.Tanh(b.Add(b.Mul(h, decay), x))]


# The cell, the number of its states, and the steps, rows and width of the input.
CASES: dict[str, tuple[Callable[[Flow, int], Cell], int, tuple[int, int, int]]] = {
    "lstm": (lambda b, width: lstm_cell(b, width, width), 2, (128, 1, 256)),
    "lstm_batch": (lambda b, width: lstm_cell(b, width, width), 2, (64, 16, 256)),
    "lstm_small": (lambda b, width: lstm_cell(b, width, width), 2, (128, 1, 32)),
    "small": (small_cell, 1, (1000, 1, 16)),
}


def build(name: str, unrolled: bool) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    make_cell, state_count, (steps, rows, width) = CASES[name]
    b = Flow()
    x, cell = b.input(b.random(steps, rows, width)), make_cell(b, width)
    states: Sequence[str] = [b.operand(np.zeros((rows, width), np.float32))] * state_count

    def body(i: str, go: str, *carried: str) -> Sequence[str]:
        after = cell(b.Gather(x, i), *carried)
        return [go, *after, after[0]]

    if unrolled:
        slices, axis = [], b.operand(ints(0))
        for step in range(steps):
            states = cell(b.Gather(x, whole(step)), *states)
            slices.append(b.Unsqueeze(states[0], axis))
        stacked = b.Concat(*slices, axis=0)
    else:
        stacked = b.loop(whole(steps), "", states, body)[-1]
    return b.model(b.Identity(stacked, name="y")), b.inputs


def measure(name: str, threads: int, seconds: float, folder: Path) -> bool:
    paths = [folder / "loop.onnx", folder / "unrolled.onnx"]
    for path, unrolled in zip(paths, (False, True), strict=True):
        model, sample = build(name, unrolled)
        onnx.save(model, path)
    peer = OnnxRuntime(paths[0], threads)
    with serve(paths[0], threads) as looped, serve(paths[1], threads) as flat:
        expected = peer.run(sample).outputs
        error = max(largest_error(each.run(sample).outputs, expected) for each in (looped, flat))
        times = [np.median(t) for t in time_in_turns([looped, flat, peer], [sample], seconds)]
    cells = [f"{time * 1e6:.0f}" for time in times]
    ratio = times[0] / times[1]
    row = ROW.format(name, threads, *cells[:2], f"{ratio:.2f}", cells[2])
    print(row + ("" if error <= FLOAT_TOLERANCE else "  THE ANSWERS DIFFER"), flush=True)
    return bool(ratio <= MOST_RATIO and error <= FLOAT_TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench loops", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, action="append", help="default: 1, and all")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"no case {unknown[0]}; there are {', '.join(CASES)}")

    print(f"\n{processor_name()}. Median times in microseconds; a ratio may be {MOST_RATIO}.\n")
    print(ROW.format("case", "threads", "loop", "unrolled", "ratio", "ONNX Runtime"))
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            measure(name, threads, options.seconds, Path(folder))
            for name in options.cases or CASES
            for threads in options.threads or sorted({1, cpu_count()})
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
