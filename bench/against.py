"""Times this build beside another one on the same files, in turns. INFERD_ISA caps both."""

import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from cases import CASES
from engines import serve
from machine import on_one_cpu, processor_name
from timing import Timing, option_parser, parse_options, time_in_turns

USUAL_CASES = ("resnet18", "resnet50", "mobilenet_v2")
MOST_LOSS = 0.03
ROW = "{:<30} {:>7} {:>13} {:>13} {:>8} {:>8}"
LEGEND = """Medians in ms, ± half the interquartile range. Then how much longer this build takes, by
the medians and by the fastest tenth of the calls, which a busy machine disturbs less."""


def report_row(name: str, threads: int, seconds: float, other: Path) -> float:
    """Prints a row, and returns the loss by the medians."""
    with (
        CASES[name]() as case,
        on_one_cpu() if threads == 1 else nullcontext(),
        serve(case.path, threads) as this_build,
        serve(case.path, threads, other) as other_build,
    ):
        times = time_in_turns([this_build, other_build], case.samples, seconds)
        agrees = all(
            case.agrees(x, this_build.run(x).outputs, other_build.run(x).outputs)
            for x in case.samples
        )
    ours, theirs = (Timing(each, agrees) for each in times)
    loss = ours.median / theirs.median - 1
    fastest_loss = np.percentile(ours.seconds, 10) / np.percentile(theirs.seconds, 10) - 1
    cells = (str(ours), str(theirs), f"{loss:+.1%}", f"{fastest_loss:+.1%}")
    print(ROW.format(name, threads, *cells), flush=True)
    return loss


def main() -> int:
    parser = option_parser("scripts/bench against", __doc__)
    parser.add_argument("--build", type=Path, required=True, help="the other build's folder")
    options = parse_options(parser, USUAL_CASES)
    other = options.build.resolve() / "server" / "inferd"
    if not other.is_file():
        parser.error(f"there is no {other}")
    print(f"\n{processor_name()}, batch 1\n{LEGEND}\n")
    print(ROW.format("case", "threads", "this build", "the other", "median", "fastest"), flush=True)
    losses = [
        report_row(name, threads, options.seconds, other)
        for name in options.cases
        for threads in options.threads
    ]
    return 0 if max(losses) <= MOST_LOSS else 1


if __name__ == "__main__":
    sys.exit(main())
