"""The machine that the figures are measured on, and its own limits."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from support.daemon import BUILD_DIR


def processor_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


@contextmanager
def on_one_cpu() -> Iterator[None]:
    """Holds this thread and what it starts. Threads that outlive the block are let go."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), allowed)


def peak_flops() -> float:
    """Of one core."""
    return float(subprocess.check_output([BUILD_DIR / "bench" / "fma_peak"]))


def ping_pong_seconds() -> float:
    return float(subprocess.check_output([BUILD_DIR / "bench" / "ping_pong"]))
