"""Models that are still being copied into a repository, and loads that fail for a passing cause."""

import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx.numpy_helper import from_array
from tritonclient.utils import InferenceServerException

from support.client import Client
from support.daemon import INFERD, PATIENCE_SECONDS, program
from support.onnx_models import make_model
from support.repositories import (
    NO_POLL,
    POLL,
    adder,
    external_adder,
    index,
    served,
    traffic,
    triton_client,
    wait_until,
    write,
)
from support.rest import Rest
from support.serving_models import add_and_negate

BLOCK = 1 << 16
LABELLED = 'output { name: "sum" label_filename: "labels" }'


def product(in_graph, in_data):
    """A model file and its external data, whose addend is the product of a factor from each."""
    nodes = [
        make_node("ReduceMin", ["weights"], ["least"], keepdims=0),
        make_node("Mul", ["least", "factor"], ["addend"]),
        make_node("Add", ["x", "addend"], ["sum"]),
    ]
    constants = {"weights": np.full(BLOCK, in_data, np.float32), "factor": np.float32(in_graph)}
    model = make_model(
        nodes, {"x": np.zeros((2, 4), np.float32)}, constants, shapes={"x": ["n", 4]}
    )
    weights = model.graph.initializer[0]
    data = weights.raw_data
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")
    return {"model.onnx": model.SerializeToString(), "weights.bin": data}


@pytest.fixture
def serve(start_daemon, tmp_path):
    return lambda *args, **options: start_daemon("--model-repository", tmp_path, *args, **options)


def reason(daemon, key):
    return index(daemon).get(key, ("", ""))[1]


@contextmanager
def growing(path):
    """Keeps appending to a file."""
    stop = threading.Event()

    def append(file):
        while not stop.wait(0.02):
            file.write(b"x")

    with path.open("ab", buffering=0) as file:
        writer = threading.Thread(target=append, args=[file])
        writer.start()
        try:
            yield
        finally:
            stop.set()
            writer.join()


@pytest.mark.threaded
@pytest.mark.parametrize("layout", ["m/1", ""], ids=["version folder", "bare file"])
def test_a_graph_waits_for_its_data_under_a_hidden_name(serve, tmp_path, layout):
    folder, new = write(tmp_path / layout, product(1, 1)), product(10, 2)
    name = "m" if layout else "model"
    daemon = serve(*POLL)
    with traffic(daemon, name) as seen:
        write(folder, {".first": new["model.onnx"]})
        with growing(folder / ".second"):
            (folder / ".first").rename(folder / "model.onnx")
            time.sleep(1.5)
            assert seen == [1]
            assert 'still changing; the latest is "' in reason(daemon, f"{name}/1")
        write(folder, {".second": new["weights.bin"]})
        (folder / ".second").rename(folder / "weights.bin")
        wait_until(lambda: seen[-1] == 20)
    assert seen == [1, 20]


def test_no_way_of_loading_takes_a_folder_that_is_changing(serve, tmp_path):
    write(tmp_path / "m/1", product(10, 1))
    with growing(tmp_path / "m/1/.download"):
        daemon = serve(*NO_POLL)
        assert served(daemon) == {}
        daemon.reload()
        with triton_client(daemon) as triton:
            with pytest.raises(InferenceServerException, match=r"UNAVAILABLE.*1/\.download"):
                triton.load_model("m")
            assert not triton.is_server_ready()
        write(tmp_path / "m/1", product(10, 2))
    wait_until(lambda: served(daemon) == {"m/1": 20})


@pytest.mark.parametrize("temporary", [".weights.bin.x7Gq2P", "weights.bin.part"])
def test_a_copy_that_stalls_between_two_files(serve, tmp_path, temporary):
    folder, new = write(tmp_path / "m/1", product(1, 1)), product(10, 2)
    daemon = serve(*NO_POLL)
    write(folder, {"model.onnx": new["model.onnx"], temporary: new["weights.bin"]})
    daemon.reload()
    assert served(daemon) == {"m/1": 1}
    assert f"remove {folder / temporary}" in reason(daemon, "m/1")
    write(folder, {"weights.bin": new["weights.bin"]})  # as a second try does, which leaves it
    daemon.reload()
    assert served(daemon) == {"m/1": 20}


def test_leftover_hidden_files_keep_nothing_from_being_served(serve, tmp_path):
    write(tmp_path / "m/1", product(1, 3))
    junk = [".DS_Store", ".git/HEAD", "1/._model.onnx", "1/.model.onnx.sha256", ".config.pbtxt.swp"]
    write(tmp_path / "m", dict.fromkeys(junk, "junk"))
    (tmp_path / "m/.loop").symlink_to(".")
    assert served(serve()) == {"m/1": 3}


def test_a_file_that_is_replaced_while_the_next_is_read(serve, tmp_path, tmp_path_factory):
    """strace holds the daemon between the graph and its data, while both are replaced."""
    folder = write(tmp_path / "m/1", product(1, 1))
    trace = tmp_path_factory.mktemp("trace") / "log"
    delay = ["-P", folder / "model.onnx", "--inject=close:delay_exit=1s:when=1", "--trace=close"]
    strace = [program("strace"), "-D", "-f", "-qq", "-o", str(trace), *map(str, delay)]

    def replace():
        wait_until(lambda: trace.exists() and "close" in trace.read_text())
        write(folder, product(10, 2))

    replacer = threading.Thread(target=replace)
    replacer.start()
    daemon = serve(*NO_POLL, wrapper=strace)
    replacer.join()
    try:
        wait_until(lambda: served(daemon))
        assert served(daemon) in [{"m/1": 20}, {"m/1": 1}]  # 1 if the writer was too slow
    finally:
        daemon.kill()


def start_download(path, data, reserve):
    """Sets the size, and writes all but the second block."""
    with path.open("wb") as file:
        reserve(file.fileno(), len(data))
        file.write(data[:BLOCK])
        file.seek(2 * BLOCK)
        file.write(data[2 * BLOCK :])
    with path.open("rb") as file:
        if os.lseek(file.fileno(), 0, os.SEEK_HOLE) == len(data):
            pytest.skip("this file system does not report holes")


@pytest.mark.parametrize(
    "reserve",
    [os.ftruncate, lambda fd, size: os.posix_fallocate(fd, 0, size)],
    ids=["truncate", "fallocate"],
)
def test_external_data_with_holes_is_not_taken(serve, tmp_path, reserve):
    write(tmp_path / "m/1", product(1, 1))
    daemon, new = serve(*POLL), product(10, 2)
    with traffic(daemon, "m") as seen, triton_client(daemon) as triton:
        write(tmp_path / "m", {"config.pbtxt": LABELLED, "labels": "a\nb\nc\nd"})
        folder = write(tmp_path / "m/2", {"model.onnx": new["model.onnx"]})
        start_download(folder / "weights.bin", new["weights.bin"], reserve)
        wait_until(lambda: "m/2" in index(daemon))
        assert '"weights.bin": it has holes' in reason(daemon, "m/2")
        assert not triton.get_model_config("m").config.output[0].label_filename
        (folder / "weights.bin").read_bytes()  # as a virus scanner might
        with pytest.raises(InferenceServerException, match="it has holes"):
            triton.load_model("m")
        with (folder / "weights.bin").open("r+b") as file:
            file.write(new["weights.bin"])
        wait_until(lambda: seen[-1] == 20)
    assert seen == [1, 20]


def test_a_sparse_file_can_be_allowed(serve, tmp_path):
    files = product(1, 0)
    start_download(
        write(tmp_path / "m/1", files) / "weights.bin", files["weights.bin"], os.ftruncate
    )
    assert "--allow-sparse-files" in reason(serve(), "m/1")
    assert served(serve("--allow-sparse-files")) == {"m/1": 0}


def test_a_model_that_arrives_before_its_config(serve, tmp_path):
    write(tmp_path / "m", {"1/model.onnx": adder(1), "config.pbtxt": "max_batch_size: 4"})
    daemon = serve(*POLL)
    with traffic(daemon, "m") as seen:
        shutil.rmtree(tmp_path / "m")
        write(tmp_path / "m", {"2/model.onnx": adder(2)})
        wait_until(lambda: "config.pbtxt has gone" in reason(daemon, "m/1") or seen != [1])
        assert seen == [1]
        write(tmp_path / "m", {"config.pbtxt": "max_batch_size: 5"})
        wait_until(lambda: seen == [1, 2])
    with triton_client(daemon) as triton:
        assert triton.get_model_config("m").config.max_batch_size == 5
        (tmp_path / "m/config.pbtxt").unlink()
        wait_until(lambda: triton.get_model_config("m").config.max_batch_size != 5)


def failed_loads(daemon):
    return Rest(daemon.address).metrics()["inferd_model_load_failures_total"]


def test_a_missing_file_is_tried_again_and_a_broken_one_is_not(serve, tmp_path):
    model, data = external_adder(1)
    write(tmp_path, {"m/1/model.onnx": model, "junk.onnx": b"junk"})
    daemon = serve("--model-control-mode", "none")
    wait_until(lambda: failed_loads(daemon) >= 3)
    metrics = Rest(daemon.address).metrics()
    for name in ["m", "junk"]:
        assert metrics[f'inferd_model_load_failed{{model="{name}",version="1"}}'] == 1
    write(tmp_path, {"m/1/weights.bin": data, "junk.onnx": adder(2)})
    wait_until(lambda: served(daemon))
    assert served(daemon) == {"m/1": 1}
    assert daemon.log().count("is not served") == 2
    assert 'inferd_model_load_failed{model="m",version="1"}' not in Rest(daemon.address).metrics()


def test_a_load_is_tried_again_once_there_is_memory(serve, tmp_path):
    daemon = serve(*POLL, env={"TMPDIR": "/absent"})  # so that the weights are read into memory
    if daemon.is_sanitized():
        pytest.skip("a sanitizer needs all of the address space")
    model = add_and_negate(1)
    model.graph.initializer.append(from_array(np.zeros(32 << 20, np.uint8), "unused"))
    most = daemon.memory("VmData") + (16 << 20)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (most, resource.RLIM_INFINITY))
    write(tmp_path, {"m/1/model.onnx": model.SerializeToString()})
    daemon.await_log("out of memory")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: served(daemon) == {"m/1": 1})


def test_stored_models_are_tried_again(start_daemon, tmp_path):
    first = start_daemon("--state-dir", tmp_path)
    with Client(first.address) as client:
        client.load(adder(1), "file")
        client.load(adder(2), "record")
    first.stop()
    away = (tmp_path / "models/file/1").rename(tmp_path / "away")
    fault = ["-P", str(tmp_path / "models/record/record"), "--inject=pread64:error=EIO:when=1"]
    daemon = start_daemon("--state-dir", tmp_path, wrapper=[program("strace"), "-DfqqZ", *fault])
    try:
        away.rename(tmp_path / "models/file/1")
        wait_until(lambda: served(daemon) == {"file/1": 1, "record/1": 2})
        assert daemon.log().count("is not served") == 2
    finally:
        daemon.kill()


def test_kserves_modelcar_may_come_late(start_daemon, tmp_path):
    write(tmp_path / "sidecar", {"model.onnx": adder(1)})
    link = threading.Timer(0.5, (tmp_path / "models").symlink_to, [tmp_path / "sidecar"])
    link.start()
    arguments = ["--model-repository", tmp_path / "models", "--model-name", "m"]
    assert served(start_daemon(*arguments, env={"MODEL_INIT_MODE": "async"})) == {"m/1": 1}


def test_sigterm_ends_the_wait_for_a_modelcar(tmp_path):
    command = [INFERD, "--listen", "127.0.0.1:0", "--model-repository", tmp_path / "models"]
    environment = os.environ | {"MODEL_INIT_MODE": "async"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert any("waiting for" in line for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_SECONDS) == 0
