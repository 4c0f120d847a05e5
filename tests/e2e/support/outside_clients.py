"""Other people's programs, from scripts/outside_clients.sh. Without one, its test skips."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pytest

from support import SOURCE_ROOT
from support.daemon import PATIENCE_SECONDS

TOOLS = SOURCE_ROOT / ".venv-tools"
CONDA = TOOLS / "conda"

Command = Sequence[str | Path]


def run(command: Command, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )


def output_of(command: Command, stdin: str = "") -> str:
    finished = run(command, stdin)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def program(name: str) -> str:
    found = shutil.which(name, path=f"{TOOLS}:{CONDA / 'bin'}") or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


def kserve_python() -> Path:
    venv = SOURCE_ROOT / ".venv-kserve"
    if not any(venv.glob("lib/*/site-packages/kserve")):
        pytest.skip("KServe's SDK is not installed")
    return venv / "bin" / "python"


def perf_analyzer() -> Command:
    """Where the system's glibc is too old for it, it runs on conda-forge's."""
    binary = TOOLS / "perf_analyzer" / "bin" / "perf_analyzer"
    if not binary.exists():
        pytest.skip("perf_analyzer is not installed")
    if run([binary, "--version"]).returncode == 0:
        return [binary]
    glibc = CONDA / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    if not glibc.exists():
        pytest.skip("perf_analyzer needs glibc 2.38, or micromamba to fetch it")
    libraries = f"{glibc}:{CONDA / 'lib'}:/usr/lib/x86_64-linux-gnu"
    return [glibc / "ld-linux-x86-64.so.2", "--library-path", libraries, binary]
