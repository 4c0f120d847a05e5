"""Starting and stopping the daemon under test."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support import SOURCE_ROOT, TOOLS, missing

BUILD_DIR = Path(os.environ.get("INFERD_BUILD_DIR", SOURCE_ROOT / "build")).resolve()
INFERD = BUILD_DIR / "server" / "inferd"
IS_EMULATED = "QEMU_CPU" in os.environ  # as scripts/test-isa runs the build for Arm

# Only there to end a hang: under a sanitizer on a busy machine everything is slow.
PATIENCE_SECONDS = 120


def program(name: str) -> str:
    """The path of an outside program."""
    folders = [TOOLS, TOOLS / "conda" / "bin", *os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or missing(name)


def run_inferd(
    *args: str | Path, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    """For arguments with which the daemon exits by itself."""
    return subprocess.run(
        [*wrapper, INFERD, *args],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


class Daemon:
    """A running inferd. Without a --listen argument it takes a free loopback port.

    `env` is added to the environment, and `wrapper` is a command that execs its arguments.
    """

    def __init__(
        self,
        log_path: Path,
        *args: str | Path,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        executable: Path = INFERD,
    ) -> None:
        arguments = [str(argument) for argument in args]
        if "--listen" not in arguments:
            # Under QEMU the daemon cannot ask the kernel which user calls over loopback.
            address = f"unix:{log_path}.socket" if IS_EMULATED else "127.0.0.1:0"
            arguments += ["--listen", address]
        self._launch(
            log_path, [*wrapper, str(executable), *arguments], env={**os.environ, **(env or {})}
        )
        self.addresses = self._await_listeners(arguments.count("--listen"))
        self.address = self.addresses[0]

    def _launch(self, log_path: Path, command: list[str], **options: Any) -> None:
        self._log_path = log_path
        self._stopped = False
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def _await_listeners(self, count: int) -> list[str]:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < give_up:
            addresses = re.findall(r'listening on (.+?)(?:"})?\n', self.log())
            if len(addresses) == count:
                return addresses
            time.sleep(0.005)
        self.kill()
        raise AssertionError(f"inferd did not start:\n{self.log()}")

    def is_sanitized(self) -> bool:
        """Its resident size is then the sanitizer's, which itself looks for leaks at the exit."""
        return bool(re.search("lib[at]san", Path(f"/proc/{self.process.pid}/maps").read_text()))

    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def await_log(self, phrase: str, count: int = 1) -> None:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while self.log().count(phrase) < count:
            waiting = self.process.poll() is None and time.monotonic() < give_up
            assert waiting or self.log().count(phrase) >= count, f"no {phrase!r} in:\n{self.log()}"
            time.sleep(0.005)

    def reload(self) -> None:
        """Sends SIGHUP, and waits until all of it has taken effect."""
        done = "finished reloading"
        count = self.log().count(done)
        self.process.send_signal(signal.SIGHUP)
        self.await_log(done, count + 1)

    def memory(self, field: str) -> int:
        """In bytes, from a line of /proc/PID/status such as VmRSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def stop(self) -> None:
        if not self._stopped:
            self.process.send_signal(signal.SIGTERM)
            self.expect_exit()

    def expect_exit(self) -> None:
        """Asserts a clean exit, which is how a crash or a sanitizer's report fails a test."""
        try:
            self.process.wait(PATIENCE_SECONDS)
        finally:
            self.kill()
        log = self.log()
        assert self.process.returncode == 0, f"inferd ended with {self.process.returncode}:\n{log}"
        # UBSan reports and carries on, unless it is told otherwise.
        assert "runtime error:" not in log, log

    def kill(self) -> None:
        self._stopped = True
        self.process.kill()
        self.process.wait()


class ActivatedDaemon(Daemon):
    def __init__(self, log_path: Path, command: list[str], **options: Any) -> None:
        self._launch(log_path, command, **options)


def activate(
    folder: Path, passed: socket.socket, *args: str | Path, wrapper: Sequence[str] = ()
) -> Daemon:
    """Passes a socket that the test keeps, as systemd does."""
    script = (
        f"import os, sys; os.dup2({passed.fileno()}, 3); "
        "os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS='1'); "
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [*wrapper, sys.executable, "-c", script, *map(str, [INFERD, *args])]
    return ActivatedDaemon(folder / "log", command, pass_fds=[passed.fileno()])
