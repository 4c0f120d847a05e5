"""Ten minutes of mixed calls, changing shapes and reloads must leave nothing behind."""

import itertools
import ssl
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

from stresses.callers import callers
from stresses.trial import MIB, Trial, heading
from support import raw_http1
from support.client import Client
from support.daemon import PATIENCE_SECONDS, Daemon
from support.raw_http2 import RawConnection, connect, execute_body
from support.repositories import wait_until, write
from support.rest import Rest
from support.serving_models import rows, slow_roll

STEPS = 3
MOST_ROWS = 48  # more shapes than a model caches plans for
SAMPLES = 300
SLACK = 2 * MIB

# Each step of an activity yields its name.
Activity = Iterator[str]


def calls(address: str, seed: int) -> Activity:
    random = np.random.default_rng(seed)
    while True:
        with Client(address) as client:
            for caller in list(callers(client, address).values()) * 20:
                x = rows(int(random.integers(1, MOST_ROWS + 1)), seed=int(random.integers(1000)))
                y = caller(str(random.choice(["stored", "uploaded"])), x)
                yield "requests" if np.array_equal(y, np.roll(x, STEPS, axis=1)) else "wrong"


def changes(daemon: Daemon, address: str, repository: Path) -> Activity:
    model = slow_roll(STEPS)
    with Client(address) as client:
        triton = service_pb2_grpc.GRPCInferenceServiceStub(client.channel)
        for number in itertools.count():
            model.doc_string = str(number)
            write(repository, {"stored.onnx": model.SerializeToString()})
            daemon.reload()
            yield "changes"
            request = service_pb2.RepositoryModelLoadRequest(model_name="stored")
            triton.RepositoryModelLoad(request, PATIENCE_SECONDS)
            yield "changes"
            client.load(model, "uploaded")
            yield "changes"
            client.optimize("uploaded", precision="bf16-weights")  # they are all 0 or 1
            yield "changes"
            client.load(model, f"passing-{number}")
            client.unload(f"passing-{number}")
            yield "changes"


def mishaps(address: str, tls_address: str, authority: Path) -> Activity:
    context = ssl.create_default_context(cafile=authority)
    body = execute_body("stored", rows(MOST_ROWS))
    while True:
        with RawConnection(address, window=0) as raw:
            raw.start(body)
            raw.send(raw.begin(), body[: len(body) // 2], end=False)
        with connect(address) as connection:
            connection.sendall(raw_http1.binary_request(np.zeros(9999, np.float32))[:20000])
        with Client(address) as client:
            with suppress(grpc.RpcError):
                client.execute("stored", {"x": rows(MOST_ROWS)}, timeout=0.001)
            with suppress(grpc.RpcError):
                client.execute("stored", {"x": rows(1, width=3)})
        with context.wrap_socket(connect(tls_address), server_hostname="localhost") as secure:
            secure.sendall(raw_http1.head("GET", "/metrics"))
            raw_http1.read_answer(secure)
        yield "rounds of mishaps"


def keep_up(activity: Activity, pause: float, until: float) -> Counter[str]:
    done: Counter[str] = Counter()
    for step in activity:
        done[step] += 1
        if time.monotonic() > until:
            break
        time.sleep(pause)
    return done


def sample(measure: Callable[[], int], seconds: float) -> np.ndarray:
    start, samples = time.monotonic(), []
    for number in range(SAMPLES):
        time.sleep(max(start + seconds * number / SAMPLES - time.monotonic(), 0))
        samples.append(measure())
    return np.array(samples)


def bytes_in_flight(address: str) -> int:
    return int(Rest(address).metrics()["inferd_memory_in_flight_bytes"])


def run(trial: Trial) -> None:
    seconds = trial.seconds or 600
    heading(f"A soak of {seconds:g} s")
    repository = write(trial.new_folder(), {"stored.onnx": slow_roll(STEPS).SerializeToString()})
    flags: list[str | Path] = ["--threads=2", "--model-repository", repository]
    flags += ["--state-dir", trial.new_folder()]
    tls_flags, authority = trial.tls()
    flags += ["--listen", "127.0.0.1:0", "--listen", f"unix:{trial.new_folder()}/socket"]
    with trial.daemon(*flags, *tls_flags) as daemon, ThreadPoolExecutor(4) as threads:
        secure, plain = daemon.addresses
        descriptors, in_flight = daemon.descriptors(), bytes_in_flight(plain)
        with Client(plain) as client:
            client.load(slow_roll(STEPS), "uploaded")
        until = time.monotonic() + seconds
        running = [
            threads.submit(keep_up, calls(plain, 1), 0.02, until),
            threads.submit(keep_up, calls(plain, 2), 0.02, until),
            threads.submit(keep_up, changes(daemon, plain, repository), 0.2, until),
            threads.submit(keep_up, mishaps(plain, secure, authority), 0.2, until),
        ]
        memory = sample(lambda: daemon.memory("RssAnon"), seconds)
        done = sum((each.result() for each in running), Counter[str]())
        with suppress(AssertionError):
            wait_until(lambda: bytes_in_flight(plain) == in_flight)
            wait_until(lambda: daemon.descriptors() == descriptors)
        left = daemon.descriptors() - descriptors, bytes_in_flight(plain) - in_flight

    counts = ", ".join(f"{count:,} {name}" for name, count in done.items())
    trial.check("every answer is right", counts, done["requests"] > 0 and not done["wrong"])
    fifths = [float(np.median(part)) for part in np.split(memory, 5)]
    figures = ", ".join(f"{size / MIB:.1f}" for size in fifths) + " MiB, fifth by fifth"
    trial.check("memory is flat after the first fifth", figures, fifths[-1] - fifths[1] < SLACK)
    figures = f"{left[0]} descriptors and {left[1]} bytes in flight"
    trial.check("nothing is left", figures, left == (0, 0))
