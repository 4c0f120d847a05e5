"""Measures the daemon's size, start and memory, its loading beside ONNX Runtime's, and its peak
memory for models of 2 GiB. With the argument "peaks" it measures only that."""

import itertools
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from cases import EXPORTED, Case
from machine import processor_name
from serving import inferd
from support import SOURCE_ROOT
from support.client import Client
from support.daemon import INFERD, PATIENCE_SECONDS
from support.large_models import FORMS, WAYS, is_in_memory, peak_memory, write_chain

DIGITS = SOURCE_ROOT / "examples" / "digits" / "digits.onnx"
MIB = 1 << 20
ROUNDS = 3
ROW = "{:<14} {:>12} {:>14} {:>12} {:>12} {:>14} {:>6}"
PEAK_ROW = "{:<10} {:<16} {:>18} {:>18} {:>18}"
MOST_PEAK = 1.3  # times the model

# Prints the seconds to load, and the resident bytes before loading and after a run.
PEER = """
import sys, time, numpy, onnxruntime
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * __import__("mmap").PAGESIZE
inputs, before, start = dict(numpy.load(sys.argv[2])), resident(), time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
seconds = time.perf_counter() - start
session.run(None, inputs)
print(seconds, before, resident())
"""


def is_ready(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(str(path))
        connection.sendall(b"GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection.recv(100).startswith(b"HTTP/1.1 200")
    return False


def seconds_to_answer(folder: Path, model: Path) -> float:
    """From starting the process to its saying that it is ready, with the model loaded."""
    path = folder / "socket"
    command = [str(INFERD), "--model-repository", str(model), "--listen", f"unix:{path}"]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            while not is_ready(path):
                if daemon.poll() is not None or time.perf_counter() > start + PATIENCE_SECONDS:
                    sys.exit(f"inferd did not start with {model}")
                time.sleep(0.0002)
            return time.perf_counter() - start
        finally:
            daemon.terminate()


def small_model(folder: Path) -> None:
    subprocess.run(["strip", "-o", folder / "stripped", INFERD], check=True)
    print(f"Stripped, the daemon is {(folder / 'stripped').stat().st_size / 1e6:.2f} MB.")
    start = np.median([seconds_to_answer(folder, DIGITS) for _ in range(4 * ROUNDS)])
    with inferd(folder, DIGITS) as daemon:
        idle = daemon.memory("VmRSS") / MIB
    print(f"With a small model it answers after {start * 1000:.1f} ms, and holds {idle:.1f} MiB.\n")


def large_model(folder: Path, case: Case) -> list[str]:
    sample = folder / "sample.npz"
    np.savez(sample, allow_pickle=False, **case.samples[0])
    command = [sys.executable, "-c", PEER, str(case.path), str(sample)]
    rounds = [
        [
            seconds_to_answer(folder, case.path),
            *map(float, subprocess.check_output(command).split()),
        ]
        for _ in range(ROUNDS)
    ]
    ours, theirs, bare, resident = np.median(rounds, axis=0)
    with inferd(folder, case.path) as daemon, Client(daemon.address) as client:
        client.execute("bench", case.samples[0])
        held = daemon.memory("VmRSS")
    sizes = [f"{size / MIB:.0f} MiB" for size in (held, resident, resident - bare)]
    return [*sizes, f"{ours * 1000:.0f} ms", f"{theirs * 1000:.0f} ms", f"{ours / theirs:.2f}"]


def peaks() -> bool:
    """Whether all are within MOST_PEAK. It needs 8 GiB of disk, where the daemon would spool."""
    spools = Path(os.environ.get("TMPDIR") or "/var/tmp")
    if is_in_memory(spools):
        sys.exit(f"{spools} is in memory; set TMPDIR to a folder on a disk")
    print("Peak resident memory for 2 GiB of weights, up to the end of the first run.\n")
    print(PEAK_ROW.format("form", "weights", *WAYS))
    ratios = []
    for form, (width, count) in itertools.product(FORMS, [(1024, 512), (16384, 2)]):
        with tempfile.TemporaryDirectory(dir=spools) as name:
            chain = write_chain(Path(name), form, width, count)
            row = [peak_memory(chain, way, Path(name)) for way in WAYS]
        cells = [f"{peak / MIB:.0f} MiB, {peak / chain.size:.2f}x" for peak in row]
        weights = f"{count} of {chain.size // count // MIB} MiB"
        print(PEAK_ROW.format(form, weights, *cells), flush=True)
        ratios.append(max(row) / chain.size)
    return max(ratios) < MOST_PEAK


def beside_onnxruntime() -> None:
    print(f"\n{processor_name()}. Memory is resident, after one run; times are medians.\n")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small_model(folder)
        titles = ["inferd holds", "ONNX Runtime", "less Python", "inferd loads", "ONNX Runtime"]
        print(ROW.format("model", *titles, "ratio"))
        for model in ("resnet50", "minilm_128", "dense"):
            with EXPORTED[model]() as case:
                print(ROW.format(case.path.stem, *large_model(folder, case)), flush=True)
    print()


def main() -> int:
    if sys.argv[1:] not in ([], ["peaks"]):
        sys.exit("usage: scripts/bench footprint [peaks]")
    if not sys.argv[1:]:
        beside_onnxruntime()
    return 0 if peaks() else 1


if __name__ == "__main__":
    sys.exit(main())
