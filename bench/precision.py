"""Times the 16-bit weight precisions beside fp32 in one daemon, and planning for new shapes."""

import sys

import numpy as np

import inputs
from cache import model_path
from cases import CASES, EXPORTED, Case
from engines import serve
from machine import processor_name
from support.diagnosis import execute
from timing import option_parser, parse_options, time_in_turns

PRECISIONS = ["fp16-weights", "bf16-weights"]
ROW = "{:<13} {:>7} {:>9} {:>20} {:>20}"


def measure(case: Case, threads: int, seconds: float) -> list[str]:
    with serve(case.path, threads) as plain:
        engines, shares = zip(*map(plain.narrowed, PRECISIONS), strict=True)
        times = time_in_turns([plain, *engines], case.samples, seconds)
    base, *narrowed = map(np.median, times)
    cells = [f"{base / t:.2f}x, {share:.2f}" for t, share in zip(narrowed, shares, strict=True)]
    return [f"{base * 1000:.2f}", *cells]


def planning_times() -> list[float]:
    """What the profile reports for lengths that MiniLM has not seen, in ms."""
    rng = np.random.default_rng(0)
    with serve(model_path("minilm"), 1) as inferd:
        samples = (inputs.minilm_text(rng, length=length) for length in range(1, 101))
        replies = (execute(inferd.client, inferd.name, x, profile=True) for x in samples)
        return [reply.profile.planning_ns / 1e6 for reply in replies]


def main() -> int:
    options = parse_options(option_parser("scripts/bench precision", __doc__), EXPORTED)

    print(f"\n{processor_name()}, batch 1")
    print("The median in fp32; then each precision's speed, and share of fp32's weight memory.\n")
    print(ROW.format("case", "threads", "fp32, ms", *PRECISIONS), flush=True)
    for threads in options.threads:
        for name in options.cases:
            with CASES[name]() as case:
                cells = measure(case, threads, options.seconds)
            print(ROW.format(name, threads, *cells), flush=True)
    if {"minilm_16", "minilm_128"} & set(options.cases):
        times = planning_times()
        print(
            f"\nA new shape of MiniLM: median {np.median(times):.2f} ms, most {max(times):.2f} ms"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
