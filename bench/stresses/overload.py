"""Ten times what the daemon can do, among clients that stall, must harm only the excess."""

import itertools
import json
import multiprocessing
import socket
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import h2.exceptions
import numpy as np

from stresses.callers import Caller, RefusedError, callers
from stresses.trial import MIB, Trial, heading
from support import serving_models
from support.client import Client
from support.daemon import PATIENCE_SECONDS, Daemon
from support.inferctl import INFERCTL
from support.raw_http1 import binary_request
from support.raw_http2 import RawConnection, connect, execute_body
from support.rest import Rest

STEPS, ROWS = 40, 64  # some milliseconds, for 64 KiB
MEMORY = 128 * MIB
STALL_SECONDS = 2
STALLED = np.zeros(MIB, np.float32)  # more than a socket's buffers take
# Kubernetes gives a probe this long.
PROBE_SECONDS = 1
# For the median, which the clients' own delays on a full machine do not decide.
REFUSAL_SECONDS = 0.05

# Seconds that calls took, by their outcome.
Outcomes = dict[str, list[float]]


def flood(daemon: Daemon, seconds: float, *flags: str) -> Any:
    command = [str(INFERCTL), "--server", daemon.address, "--json", "bench", "roll", *flags]
    command += ["--shape", f"{ROWS},{serving_models.SLOW_WIDTH}", "--duration", str(seconds)]
    command += ["--warmup", "0.5"]
    return json.loads(
        subprocess.run(command, capture_output=True, timeout=seconds + PATIENCE_SECONDS).stdout
    )


def stall_http1(address: str, share: float, held: ExitStack) -> None:
    connection = held.enter_context(connect(address))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    request = binary_request(STALLED)
    connection.sendall(request[: int(len(request) * share)])


def stall_grpc(address: str, share: float, held: ExitStack) -> None:
    raw = held.enter_context(RawConnection(address, window=1))
    body = execute_body("echo", STALLED)
    stream, rest = raw.begin(), memoryview(body)[: int(len(body) * share)]
    while rest := raw.send_some(stream, rest):
        raw.round_trip()
        if raw.responses[stream].ended:
            return
    raw.send(stream, b"", end=share == 1)


def stall(address: str, until: float) -> Counter[str]:
    """Sends all of a request and reads nothing, or sends half; more often than the limit holds."""
    made: Counter[str] = Counter()
    with ExitStack() as held:
        while time.monotonic() < until:
            for kind, share in (("slow readers", 1), ("half-sent requests", 0.5)):
                for start in (stall_http1, stall_grpc):
                    with suppress(OSError, h2.exceptions.StreamClosedError):  # refused
                        start(address, share, held)
                    made[kind] += 1
            time.sleep(STALL_SECONDS * 3 * STALLED.nbytes / MEMORY)
    return made


def judge_call(caller: Caller, seed: int) -> tuple[str, float]:
    x = serving_models.rows(ROWS, seed=seed)
    start, outcome = time.monotonic(), "refused"
    with suppress(RefusedError):
        right = np.array_equal(caller("roll", x), np.roll(x, STEPS, axis=1))
        outcome = "right" if right else "wrong"
    return outcome, time.monotonic() - start


def check_answers(address: str, until: float) -> Outcomes:
    """Like the flood it does not wait for answers, but it checks them, in every protocol."""
    with Client(address) as client, ThreadPoolExecutor(256) as threads:
        ways = itertools.cycle(callers(client, address).values())
        calls: list[Future[tuple[str, float]]] = []
        while time.monotonic() < until:
            calls.append(threads.submit(judge_call, next(ways), len(calls)))
            time.sleep(0.03)
    outcomes: Outcomes = defaultdict(list)
    for outcome, seconds in (call.result() for call in calls):
        outcomes[outcome].append(seconds)
    return outcomes


def check_health(address: str, until: float) -> Outcomes:
    outcomes: Outcomes = defaultdict(list)

    def over_grpc() -> bool:
        with Client(address) as client:
            check = client.channel.unary_unary("/grpc.health.v1.Health/Check")
            return bool(check(b"", PATIENCE_SECONDS) == b"\x08\x01")

    while time.monotonic() < until:
        for probe in (over_grpc, lambda: Rest(address).get("/v2/health/ready").status == 200):
            start = time.monotonic()
            outcomes["ready" if probe() else "unready"].append(time.monotonic() - start)
            time.sleep(0.05)
    return outcomes


def for_seconds(client: Callable[[str, float], Any], address: str, seconds: float) -> Any:
    return client(address, time.monotonic() + seconds)


def spread(seconds: list[float]) -> str:
    median, longest = np.percentile(seconds or [np.nan], [50, 100]) * 1000
    return f"{len(seconds):,}, median {median:.1f} ms, longest {longest:.0f} ms"


def judge_clients(trial: Trial, answers: Outcomes, probes: Outcomes) -> None:
    refused, right, wrong = answers["refused"], answers["right"], answers["wrong"]
    at_once = bool(refused) and float(np.median(refused)) < REFUSAL_SECONDS
    trial.check("refusals come at once, and name the limit", spread(refused), at_once)
    figures = f"{spread(right)}; {len(wrong)} wrong"
    trial.check("accepted requests are right", figures, bool(right) and not wrong)
    in_time = max(probes["ready"], default=np.inf) < PROBE_SECONDS and not probes["unready"]
    trial.check("health checks answer", spread(probes["ready"]), in_time)


def overload(trial: Trial, processes: ProcessPoolExecutor, *flags: str) -> None:
    seconds = trial.seconds or 15
    limits = [f"--max-memory={MEMORY}", f"--stall-timeout={STALL_SECONDS}s", *flags]
    with trial.daemon("--threads=1", *limits) as daemon:
        with Client(daemon.address) as client:
            client.load(serving_models.slow_roll(STEPS), "roll")
            client.load(serving_models.echo(), "echo")
        at_rest = daemon.memory("VmRSS")
        capacity = flood(daemon, 2, "--concurrency", "4")["throughput"]
        heading(f"Ten times {capacity:.0f} requests a second, with {' '.join(limits)}")
        running = [
            processes.submit(for_seconds, each, daemon.address, seconds)
            for each in (stall, check_answers, check_health)
        ]
        rate = ["--rate", f"{10 * capacity:.0f}", "--concurrency", "8192", "--connections", "8"]
        report = flood(daemon, seconds, *rate)
        stalled, answers, probes = (each.result() for each in running)
        peak = daemon.memory("VmHWM") - at_rest

    print("  beside", " and ".join(f"{count} {kind}" for kind, count in stalled.items()))
    figures = f"{report['succeeded']:,} served, {report['failures']}, {report['unsent']} unsent"
    refused = set(report["failures"]) <= {"UNAVAILABLE", "RESOURCE_EXHAUSTED"}
    holds = refused and report["succeeded"] > 0 and report["unsent"] < report["failed"] / 10
    trial.check("the excess is refused", figures, holds)
    trial.check("memory stays under its limit", f"{peak / MIB:.0f} MiB at most", peak < MEMORY)
    judge_clients(trial, answers, probes)


def run(trial: Trial) -> None:
    # A process for each client, so that none waits for another's turn at the interpreter.
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as processes:
        list(processes.map(for_seconds, [stall] * 3, [""] * 3, [0] * 3))  # starts them
        overload(trial, processes, "--max-queue-length=16")
        overload(trial, processes)
