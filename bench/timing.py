"""Timing engines in turns, and the options of the programs that do so."""

import argparse
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from cases import CASES, PUBLISHED
from engines import Engine, Run
from inputs import Arrays
from machine import cpu_count
from support import TEST_DATA

CALLS_PER_TURN = 3
TURN_SECONDS = 0.05
SETTLE_SECONDS = 0.01
MIN_ROUNDS = 3


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    agrees: bool

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    def brief(self) -> str:
        return f"{self.median * 1000:#.3g}".rstrip(".") + ("" if self.agrees else "*")

    def __str__(self) -> str:
        low, high = np.percentile(self.seconds, [25, 75])
        return f"{self.brief()} ±{(high - low) / 2 / self.median:3.0%}"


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


def option_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(command, description=description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, action="append", help="default: 1, and all")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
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
