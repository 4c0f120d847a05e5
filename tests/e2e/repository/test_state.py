"""--state-dir. INFERD_KILL_ROUNDS sets how often the daemon is killed during uploads."""

import itertools
import os
import random
import re
import struct
import threading
import zlib

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from numpy.testing import assert_array_equal
from onnx.helper import make_node

from support.client import Client, data_type, refused
from support.daemon import program, run_inferd
from support.diagnosis import as_samples, image, small_network
from support.onnx_models import make_model
from support.repositories import (
    NO_POLL,
    X,
    adder,
    external_adder,
    index,
    served,
    triton_client,
    write,
)
from support.rest import Rest
from support.stubs import graph_pb2


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def models(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def start(start_daemon, state, models):
    """Each call kills the last daemon, and starts one on the same folders."""
    daemons = []

    def restart(*args, **options):
        if daemons:
            daemons[-1].kill()
        folders = ["--state-dir", state, "--model-repository", models]
        daemons.append(start_daemon(*folders, *NO_POLL, *args, **options))
        return daemons[-1]

    return restart


def files_in(state):
    return sorted(str(path.relative_to(state)) for path in state.glob("models/*/*"))


def upload(client, name, addend, padding=0):
    model, data = external_adder(addend)
    return client.load(model, name, {"weights.bin": data + bytes(padding)})


@pytest.mark.threaded
def test_uploads_and_their_options_survive(start, state):
    with Client(start().address) as client:
        upload(client, "a", 0)
        assert upload(client, "a", 1).persistent
        client.optimize("a", "reference", publish_as="copy")
        client.optimize("a", precision="fp16-weights")
        upload(client, "source", 2)
        client.optimize("source", publish_as="orphan")
        client.unload("source")
        before = client.list()
    daemon = start()
    assert served(daemon) == {"a/1": 1, "copy/1": 1, "orphan/1": 2}
    with Client(daemon.address) as client:
        assert client.list() == before
        for model in before:
            client.unload(model.name)
    assert list((state / "models").iterdir()) == []


def test_ranges_and_mixtures_survive_without_their_samples(start):
    samples = as_samples(image(seed) for seed in range(8))
    with Client(start().address) as client:
        client.load(small_network(), "m")
        exact = client.execute("m", image(9))["dense_out"]
        client.optimize("m", precision="auto", samples=samples, tolerance=0.02, publish_as="mixed")
        client.optimize("m", precision="int8", samples=samples)
        before = client.list()
        answers = {name: client.execute(name, image(9))["dense_out"] for name in ("m", "mixed")}
        assert not np.array_equal(answers["m"], exact)
    with Client(start().address) as client:
        assert client.list() == before
        for name, answer in answers.items():
            assert_array_equal(client.execute(name, image(9))["dense_out"], answer)


def test_a_native_graph_survives(start):
    graph = graph_pb2.Graph()
    graph.inputs.add(name="x", type=data_type(np.float32)).shape.dims.extend(X.shape)
    graph.layers.add(name="negate", op="Neg", inputs=["x"], outputs=[{"name": "y"}])
    graph.outputs.append("y")
    with Client(start().address) as client:
        client.load_graph(graph, "native")
    with Client(start().address) as client:
        assert_array_equal(client.execute("native", {"x": X})["y"], -X)


def test_calls_on_a_repository_survive(start, models):
    config = 'version_policy { all {} } output { name: "sum" label_filename: "labels" }'
    model, data = external_adder(2)
    files = {"config.pbtxt": config, "labels": "a\nb\nc\nd", "1/model.onnx": adder(1)}
    for name in ["gone", "half", "tuned"]:
        write(models / name, files | {"2/model.onnx": model, "2/weights.bin": data})
    with Client(start().address) as client:
        client.unload("gone")
        client.unload("half", "2")
        client.optimize("tuned", "reference", version="1")
        client.optimize("tuned", debug=True, publish_as="copy")
        before = client.list()
        write(models, {"tuned/labels": "c\nh\nan\nged"})
        with refused(StatusCode.FAILED_PRECONDITION, '"labels" has changed'):
            client.optimize("tuned", publish_as="copy")
    daemon = start()
    with Client(daemon.address) as client:
        assert client.list() == before
    assert served(daemon) == {"half/1": 1, "tuned/1": 1, "tuned/2": 2, "copy/1": 2}
    models.rename(models.with_name("away"))
    models.mkdir()
    assert served(start()) == {"copy/1": 2}


def test_tritons_calls_survive(start, models):
    write(models, {f"{name}/{v}/model.onnx": adder(v) for name in "abcd" for v in [1, 2]})
    explicit = ["--model-control-mode", "explicit", "--load-model", "d"]
    everything = '{"version_policy": {"all": {}}}'
    daemon = start(*explicit)
    with triton_client(daemon) as triton, Client(daemon.address) as client:
        triton.load_model("a")
        triton.load_model("b", config=everything)
        triton.unload_model("d")
        files = {f"file:{v}/model.onnx": adder(v) for v in [5, 6, 7]}
        triton.load_model("sent", None, everything, files)
        client.unload("sent", "6")
    assert served(start(*explicit)) == {"a/2": 2, "b/1": 1, "b/2": 2, "sent/5": 5, "sent/7": 7}


def field(number, content):
    """A length-prefixed protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def record(message):
    return message + struct.pack("<I", zlib.crc32(message))


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def stored_file(path, number, content):
    size, crc = varint(len(content)), struct.pack("<I", zlib.crc32(content))
    return field(4, field(1, path) + bytes([0x10, number, 0x18]) + size + b"\x25" + crc)


def test_format_1_opens(start, state, models):
    """This is what format 1 is. Never change it to suit the daemon."""

    def tuning(version, *contents):
        total = varint(sum(map(zlib.crc32, contents)))
        return field(6, bytes([0x08, version, 0x10]) + total + b"\x18\x01\x20\x02\x28\x01")

    model, data = external_adder(3)
    files = stored_file(b"3/m", 7, model) + stored_file(b"3/weights.bin", 8, data)
    version = field(4, b"\x08\x03" + field(2, b"3/m") + files)
    batch_of_5 = field(3, b"\x20\x05")
    write(
        state,
        {
            "format": "inferd state 1\n",
            "models/kept/record": record(batch_of_5 + version + tuning(3, model, data)),
            "models/kept/7": model,
            "models/kept/8": data,
            "models/kept/9": "debris",
            "models/kept/record.new": "debris",
            "models/cut-off/1": "debris",
            "models/unloaded/record": record(b"\x08\x01"),
            "models/asked/record": record(b"\x10\x01" + tuning(1, adder(1))),
            "models/withheld/record": record(b"\x10\x01" + field(5, b"\x01")),
        },
    )
    write(models, {f"{name}.onnx": adder(1) for name in ["unloaded", "asked", "withheld", "idle"]})
    daemon = start("--model-control-mode", "explicit", "--load-model", "unloaded")
    assert served(daemon) == {"kept/3": 3, "asked/1": 1}
    with Client(daemon.address) as client, triton_client(daemon) as triton:
        assert triton.get_model_config("kept").config.max_batch_size == 5
        for info in client.list():
            assert (info.options.backend, info.options.precision, info.options.debug) == (
                2,
                2,
                True,
            )
    assert not any(path.read_bytes() == b"debris" for path in state.glob("models/*/*"))
    assert not (state / "models/cut-off").exists()


def stored_model(name, model, more=b"", native=False, labels=None):
    version = b"\x08\x01" + field(2, b"m") + bytes([0x18, native]) + stored_file(b"m", 1, model)
    files = {f"models/{name}/1": model}
    if labels:
        version += stored_file(b"labels", 2, labels)
        files[f"models/{name}/2"] = labels
    return files | {f"models/{name}/record": record(field(4, version) + more)}


def test_format_1_keeps_its_meaning(start, state):
    """A native graph, labels and kept layers. Never change this to suit the daemon, either."""
    native = bytes.fromhex("0a0b0a017810011a040a0202041a100a016e12034e65671a017822030a0179220179")
    classes = field(3, field(6, field(1, b"sum") + field(4, b"labels")))
    # Before opset 13 a Softmax becomes several layers. Its input is too large for fp16.
    x = np.float32([[[1e6, 1e6], [0, 0]]])
    node = make_node("Softmax", ["x"], ["y"], name="sm", axis=1)
    softmax = make_model([node], {"x": x}, {}, ["y"], opset=11).SerializeToString()

    def fp16_keeping(layer):
        checked = b"\x08\x01\x10" + varint(zlib.crc32(softmax))
        return field(6, checked + b"\x20\x04" + field(6, layer))

    write(
        state,
        {"format": "inferd state 1\n"}
        | stored_model("native", native, native=True)
        | stored_model("labelled", adder(1), classes, labels=b"a\nb\nc\nd\n")
        | stored_model("kept", softmax, fp16_keeping(b"sm"))
        | stored_model("lost", softmax, fp16_keeping(b"sm/999")),
    )
    daemon = start()
    with Client(daemon.address) as client:
        assert_array_equal(client.execute("native", {"x": X})["y"], -X)
        for name in "kept", "lost":
            assert_array_equal(client.execute(name, {"x": x})["y"], x / 2e6)
        assert {m.name: m.options.precision for m in client.list()}.items() >= {
            ("kept", 4),
            ("lost", 0),
        }
    assert 'no layer named "sm/999"' in daemon.log()
    request = {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [0, 0, 5, 0]}],
        "outputs": [{"name": "sum", "parameters": {"classification": 1}}],
    }
    assert b':2:c"' in Rest(daemon.address).post("/v2/models/labelled/infer", request).body


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"format": "inferd state 2\n"}, "format 2, from a newer inferd"),
        ({"format": ""}, "not that of a state folder"),
        ({"models/m/1": "precious"}, "neither empty nor a state folder"),
    ],
)
def test_other_folders_are_refused_and_left_alone(state, files, phrase):
    before = sorted(write(state, files).rglob("*"))
    result = run_inferd("--listen", "127.0.0.1:0", "--state-dir", state)
    assert (result.returncode, phrase in result.stderr) == (1, True), result.stderr
    assert sorted(state.rglob("*")) == before


def test_a_second_daemon_is_refused(start, state):
    start()
    result = run_inferd("--listen", "127.0.0.1:0", "--state-dir", state)
    assert (result.returncode, "another inferd" in result.stderr) == (1, True)


def test_damage_costs_one_model_and_deletes_nothing(start, state):
    with Client(start().address) as client:
        for name in ["record", "weights", "whole"]:
            upload(client, name, 1)
    write(state, {"models/record/record": b"\x08\x01junk", "models/weights/2": bytes(4)})
    before = files_in(state)
    daemon = start()
    assert served(daemon) == {"whole/1": 1}
    assert all("damaged" in index(daemon)[name][1] for name in ["record", "weights/1"])
    assert files_in(state) == before
    with Client(daemon.address) as client:
        upload(client, "record", 2)
        client.unload("weights")
    assert index(start()) == {"record/1": ("READY", ""), "whole/1": ("READY", "")}


def test_a_full_disk_changes_nothing(start, state):
    daemon = start(wrapper=[program("prlimit"), "--fsize=100000"])
    with Client(daemon.address) as client:
        upload(client, "m", 1)
        before = files_in(state)
        for name in ["m", "new"]:
            with refused(StatusCode.RESOURCE_EXHAUSTED, "cannot write to the state folder"):
                upload(client, name, 2, padding=200_000)
        assert (served(daemon), files_in(state)) == ({"m/1": 1}, before)
        upload(client, "m", 3)
    assert served(start()) == {"m/1": 3}


def traced(*options):
    return [program("strace"), "-D", "-f", "-qq", "-y", "--trace=fsync,/^rename", *options]


def test_all_is_on_disk_before_the_reply(start, tmp_path):
    """What a power loss keeps is decided by the order of these calls."""
    start()
    daemon = start(wrapper=traced("-o", str(tmp_path / "trace")))
    with Client(daemon.address) as client:
        upload(client, "m", 1)
    steps = re.findall(r"(fsync|rename)\w*\(\d+<.*?/state/(.*?)>", (tmp_path / "trace").read_text())
    daemon.kill()
    assert [" ".join(step) for step in steps] == [
        "fsync models",
        "fsync models/m/1",
        "fsync models/m/2",
        "fsync models/m/record.new",
        "fsync models/m",
        "rename models/m",
        "fsync models/m",
    ]


def test_a_record_is_synced_before_a_restart_removes_what_it_replaced(start, state, tmp_path):
    with Client(start().address) as client:
        upload(client, "m", 1)
    write(state, {"models/m/9": "of the record before"})
    start(wrapper=traced("--trace=fsync,unlinkat", "-o", str(tmp_path / "trace"))).kill()
    trace = (tmp_path / "trace").read_text()
    assert re.search(r'fsync\(\d+<[^>]*/models/m>.*unlinkat[^\n]*"m/9"', trace, re.DOTALL), trace


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize(("step", "survivor"), [(3, 1), (4, 1), (5, 1), (6, 2)])
def test_a_fault_at_each_step_leaves_a_whole_state(start, state, fault, step, survivor):
    with Client(start().address) as client:
        upload(client, "m", 1)
    daemon = start(wrapper=traced(f"--inject=fsync:{fault}:when={step}"))
    with Client(daemon.address) as client, pytest.raises(grpc.RpcError):
        upload(client, "m", 2)
    assert served(start()) == {"m/1": survivor}
    assert len(files_in(state)) == 3


def test_kills_during_uploads_lose_nothing(start, state):
    chance = random.Random(0)
    addends = itertools.count()
    acknowledged = {}
    daemon = start()
    for _ in range(int(os.environ.get("INFERD_KILL_ROUNDS", "4"))):
        with Client(daemon.address) as client:
            client.list()
            killer = threading.Timer(chance.uniform(0, 0.25), daemon.process.kill)
            killer.start()
            try:
                while True:
                    name, addend = chance.choice("abc"), next(addends)
                    upload(client, name, addend, padding=chance.randrange(1 << 21))
                    acknowledged[f"{name}/1"] = addend
            except grpc.RpcError as error:
                status = error.code()
            killer.join()
        assert status == StatusCode.UNAVAILABLE
        daemon = start()
        found = served(daemon)
        assert found in (acknowledged, acknowledged | {f"{name}/1": addend})
        assert len(index(daemon)) == len(found)
        assert len(files_in(state)) == 3 * len(found)
        acknowledged = found
