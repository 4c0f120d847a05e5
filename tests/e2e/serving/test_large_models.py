"""A model is never resident twice while it is uploaded and loaded, and its way through temporary
files loses nothing and leaves nothing."""

import os
import resource
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from test_model_memory import filed

from support.client import CHUNK_BYTES, Client, refused
from support.daemon import PATIENCE_SECONDS, program
from support.inferctl import INFERCTL
from support.large_models import Chain, is_in_memory, peak_memory, write_chain
from support.onnx_models import make_model, one_node_model, run_onnxruntime
from support.raw_http1 import curl
from support.raw_http2 import framed
from support.repositories import wait_until
from support.stubs import runtime_pb2

MIB = 1 << 20
MANY, FEW = (512, 64), (2900, 2)  # the width and number of weights, for 64 MiB
SHAPES = {"many": MANY, "few": FEW}


@pytest.fixture
def spools(tmp_path):
    if is_in_memory(tmp_path):
        pytest.skip("the tests' folder is in memory")
    (tmp_path / "spools").mkdir()
    return tmp_path / "spools"


@pytest.fixture
def start(start_daemon, spools):
    return lambda *args, **options: start_daemon(*args, env={"TMPDIR": str(spools)}, **options)


@pytest.fixture
def assert_small_peak(start, spools):
    idle = start("--threads", "2")
    if idle.is_sanitized() or "QEMU_CPU" in os.environ:
        pytest.skip("the resident memory is not the daemon's alone")

    def check(chain, way):
        assert peak_memory(chain, way, spools) - idle.memory("VmRSS") < 1.3 * chain.size

    return check


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """16 MiB, in a data file."""
    return write_chain(tmp_path_factory.mktemp("chain"), "external", 1024, 4)


def files_of(chain):
    return {"": chain.path.read_bytes(), "model.data": chain.path.with_suffix(".data").read_bytes()}


def chunks(path, data, size=CHUNK_BYTES):
    for start in range(0, len(data), size):
        yield runtime_pb2.LoadRequest(name="m", path=path, chunk=data[start : start + size])


def requests_of(chain):
    return [request for path, data in files_of(chain).items() for request in chunks(path, data)]


def has_spool(daemon, folder):
    """Whether it has a file of that folder open or mapped."""
    process = Path(f"/proc/{daemon.process.pid}")
    names = (process / "maps").read_text()
    for link in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            names += os.readlink(link)
    return f"{folder}/" in names.replace(f"{folder}/tsan.", "")  # ThreadSanitizer has one there


@pytest.mark.parametrize(
    ("form", "shape", "way"),
    [
        ("inline", "few", "repository"),
        ("inline", "many", "stored upload"),
        ("external", "many", "repository"),
        ("external", "few", "upload"),
        ("tflite", "few", "repository"),
        ("tflite", "many", "upload"),
    ],
)
def test_peak_memory(assert_small_peak, tmp_path, form, shape, way):
    assert_small_peak(write_chain(tmp_path, form, *SHAPES[shape]), way)


def folded_twice(rng):
    scale = rng.uniform(0.5, 1.5, (2048, 1, 1)).astype(np.float32)
    constants = {"w": rng.random((2048, 8192, 1, 1), np.float32) - 0.5, "s": scale}
    nodes = [
        make_node("Conv", ["x", "w"], ["a"]),
        make_node("Mul", ["a", "s"], ["b"]),
        make_node("Mul", ["b", "s"], ["y"]),
    ]
    return nodes, rng.random((1, 8192, 1, 1), np.float32), constants


def integers(rng):
    constants = {"w": rng.integers(-64, 64, (8191, 8190), np.int8)}
    nodes = [make_node("MatMulInteger", ["x", "w"], ["y"])]
    return nodes, rng.integers(0, 256, (1, 8191), np.uint8), constants


def tied_table(rng):
    nodes = [
        make_node("Gather", ["w", "x"], ["a"]),
        make_node("Transpose", ["w"], ["t"]),
        make_node("MatMul", ["a", "t"], ["y"]),
    ]
    return nodes, np.array([9000]), {"w": rng.random((16384, 1024), np.float32)}


@pytest.mark.parametrize("case", [folded_twice, integers, tied_table])
def test_peak_memory_of_one_huge_weight(assert_small_peak, tmp_path, case):
    nodes, x, constants = case(np.random.default_rng(0))
    path = tmp_path / "model.onnx"
    onnx.save(make_model(nodes, {"x": x}, constants), path)
    expected = run_onnxruntime(path, {"x": x})["y"]
    assert_small_peak(Chain(path, constants["w"].nbytes, {"x": x}, expected), "repository")


@pytest.mark.parametrize("precision", ["unspecified", "fp16-weights", "bf16"])
@pytest.mark.parametrize("op", ["MatMul", "ConvTranspose"])
def test_weights_that_are_packed_in_several_bands(client, op, precision):
    """Sums of -1, 0 and 1 that stay under 256 are exact in every precision."""
    rng = np.random.default_rng(0)
    is_matrix = op == "MatMul"
    x = np.float32(rng.integers(-1, 2, (3, 1101) if is_matrix else (1, 1101, 2, 3)))
    w = np.float32(rng.integers(-1, 2, (1101, 1003) if is_matrix else (1101, 251, 2, 2)))
    model = one_node_model(op, {"x": x}, {"w": w}, **({} if is_matrix else {"strides": [2, 2]}))
    client.load(model, "large-bands")
    client.optimize("large-bands", precision=precision)
    actual = client.execute("large-bands", {"x": x})["y"]
    np.testing.assert_array_equal(actual, run_onnxruntime(model, {"x": x})["y"])


def test_runs_read_nothing_from_disk(start, spools):
    """Even a constant that is used as it is, and is an output too."""
    x, w = np.array([5, 1000]), np.random.default_rng(0).random((1024, 1024), np.float32)
    model = make_model([make_node("Gather", ["w", "x"], ["y"])], {"x": x}, {"w": w}, ["y", "w"])
    daemon = start()
    with Client(daemon.address) as client:
        client.load(model, "m")
        outputs = client.execute("m", {"x": x})
    np.testing.assert_array_equal(outputs["y"], w[x])
    np.testing.assert_array_equal(outputs["w"], w)
    assert filed(daemon, spools, "Size") > 0
    assert filed(daemon, spools, "Rss") == 0


def test_inferctl_uploads_in_little_memory(start, chain):
    daemon = start()
    if daemon.is_sanitized() or "QEMU_CPU" in os.environ:
        pytest.skip("the memory is not inferctl's alone")
    command = [program("prlimit"), f"--data={chain.size // 2}", INFERCTL, "load", chain.path]
    environment = os.environ | {"INFERD_SERVER": daemon.address}
    subprocess.run(command, env=environment, check=True, timeout=PATIENCE_SECONDS)


def test_a_repository_file_may_be_overwritten_once_it_is_loaded(start, tmp_path):
    chain = write_chain(tmp_path, "tflite", 1024, 2)
    daemon = start(
        "--model-repository",
        chain.path,
        "--model-control-mode",
        "explicit",
        "--load-model",
        "model",
    )
    chain.path.write_bytes(b"")
    with Client(daemon.address) as client:
        client.optimize("model", backend="reference")
        chain.check(client, "model")


@pytest.mark.threaded
@pytest.mark.parametrize("size", [50_001, 6 * MIB])
def test_chunks_of_several_files_may_alternate(start, spools, chain, size):
    model, data = files_of(chain).values()
    pieces = list(chunks("model.data", data, size))
    for i, piece in enumerate(chunks("", model, len(model) // 3 + 1)):
        pieces.insert(2 * i, piece)
    daemon = start()
    with Client(daemon.address) as client:
        client.stub.Load(iter(pieces), PATIENCE_SECONDS)
        chain.check(client, "m")
        client.unload("m")
    wait_until(lambda: not has_spool(daemon, spools))


@pytest.mark.threaded
def test_an_upload_over_http1_needs_no_room_in_the_memory_budget(start, chain):
    daemon = start("--max-memory", "8MiB")
    body = b"".join(framed(request.SerializeToString()) for request in requests_of(chain))
    url = f"http://{daemon.address}/inferd.v1.Runtime/Load"
    reply = curl("--http1.1", "-H", "Content-Type: application/grpc-web", url, body=body).stdout
    assert reply.endswith(b"grpc-status: 0\r\n")
    with Client(daemon.address) as client:
        chain.check(client, "m")


@pytest.mark.threaded
@pytest.mark.parametrize("ending", ["cancel", "stop", "crash"])
def test_an_unfinished_upload_leaves_nothing(start, spools, chain, tmp_path, ending):
    flags = ["--state-dir", tmp_path / "state", "--drain-timeout", "10ms"]
    daemon, may_end = start(*flags), threading.Event()

    def half():
        yield from requests_of(chain)[:8]
        may_end.wait()

    with Client(daemon.address) as client:
        client.stub.Load(iter(requests_of(chain)), PATIENCE_SECONDS)
        descriptors = daemon.descriptors()
        call = client.stub.Load.future(half(), PATIENCE_SECONDS)
        try:
            wait_until(lambda: daemon.descriptors() > descriptors)
            if ending == "cancel":
                call.cancel()
                wait_until(lambda: daemon.descriptors() == descriptors)
            elif ending == "stop":
                daemon.stop()
            else:
                daemon.kill()
        finally:
            may_end.set()
    assert not any(spools.iterdir())
    with Client((daemon if ending == "cancel" else start(*flags)).address) as client:
        chain.check(client, "m")


@pytest.mark.threaded
def test_a_disk_that_fills_during_an_upload_loses_nothing(start, chain):
    daemon = start()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (6 * MIB, resource.RLIM_INFINITY))
    with Client(daemon.address) as client:
        client.stub.Load(iter(requests_of(chain)), PATIENCE_SECONDS)  # its size is not announced
        chain.check(client, "m")
    assert "there is no disk for its upload (the limit on a file's size" in daemon.log()


@pytest.mark.parametrize(
    ("folder", "reason"),
    [("/absent", "No such file or directory"), ("/dev/shm", "it is in memory")],
)
def test_a_model_with_no_disk_loads_with_a_warning(start_daemon, chain, folder, reason):
    if Path(folder).exists() and not is_in_memory(Path(folder)):
        pytest.skip(f"{folder} is a disk")
    daemon = start_daemon(env={"TMPDIR": folder})
    with Client(daemon.address) as client:
        model = client.stub.Load(iter(requests_of(chain)), PATIENCE_SECONDS).model
        chain.check(client, "m")
    (warning,) = model.warnings
    assert f"there is no disk for its weights ({folder}: {reason})" in warning
    assert warning in daemon.log()


def test_the_state_folder_stands_in_for_tmpdir(start_daemon, spools, chain):
    daemon = start_daemon("--state-dir", spools, env={"TMPDIR": "/absent"})
    with Client(daemon.address) as client:
        assert not client.stub.Load(iter(requests_of(chain)), PATIENCE_SECONDS).model.warnings
        chain.check(client, "m")
    assert "no disk" not in daemon.log()


def test_a_large_file_that_is_cut_off_is_called_so(client, tmp_path):
    content = write_chain(tmp_path, "inline", 1024, 2).path.read_bytes()
    with refused(grpc.StatusCode.INVALID_ARGUMENT, f"cut off after {5 * MIB} bytes"):
        client.load(content[: 5 * MIB], "large-cut-off")
