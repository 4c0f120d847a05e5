"""A model is resident once, and what was moved out of memory is still there to be used."""

from pathlib import Path

import numpy as np
import pytest

from support.client import Client
from support.diagnosis import layer
from support.large_models import is_in_memory
from support.onnx_models import make_model, run_onnxruntime

CHANNELS, LAYERS = 1024, 6
WEIGHT_BYTES = 4 * CHANNELS * CHANNELS * LAYERS
INPUTS = {"x": np.random.default_rng(0).standard_normal((1, CHANNELS, 1, 1), np.float32)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Each Mul is folded into its Conv, so weights exist as loaded, folded and packed."""
    rng = np.random.default_rng(1)
    nodes, constants, last = [], {}, "x"
    for i in range(LAYERS):
        constants[f"w{i}"] = rng.standard_normal((CHANNELS, CHANNELS, 1, 1), np.float32) / 32
        constants[f"s{i}"] = rng.uniform(0.5, 1.5, (CHANNELS, 1, 1)).astype(np.float32)
        nodes += [
            layer("Conv", [last, f"w{i}"], f"conv{i}"),
            layer("Mul", [f"conv{i}_out", f"s{i}"], f"scale{i}"),
        ]
        last = f"scale{i}_out"
    path = tmp_path_factory.mktemp("model") / "large.onnx"
    path.write_bytes(make_model(nodes, INPUTS, constants).SerializeToString())
    return path


def filed(daemon, folder, field):
    """Bytes of the daemon's mappings of nameless files in a folder, by a field of smaps."""
    total, counted = 0, False
    for line in Path(f"/proc/{daemon.process.pid}/smaps").read_text().splitlines():
        words = line.split()
        if not words[0].endswith(":"):
            counted = f"{folder}/#" in line
        elif counted and words[0] == f"{field}:":
            total += int(words[1]) * 1024
    return total


def assert_right(client, model):
    ((name, expected),) = run_onnxruntime(model, INPUTS).items()
    np.testing.assert_allclose(client.execute("large", INPUTS)[name], expected, atol=1e-4)


def test_weights_leave_memory_once_they_are_packed(start_daemon, model, tmp_path):
    if is_in_memory(tmp_path):
        pytest.skip("the tests' folder is in memory")
    daemon = start_daemon("--model-repository", model, env={"TMPDIR": str(tmp_path)})
    with Client(daemon.address) as client:
        assert_right(client, model)
        assert filed(daemon, tmp_path, "Size") > 1.9 * WEIGHT_BYTES
        assert filed(daemon, tmp_path, "Rss") == 0
        assert not any(tmp_path.iterdir())

        for backend in ("reference", "tuned"):
            client.optimize("large", backend=backend, debug=backend == "tuned")
            assert_right(client, model)
        assert filed(daemon, tmp_path, "Rss") == 0


@pytest.mark.parametrize("obstacle", ["no folder", "no room"])
def test_a_model_stays_in_memory_if_it_must(start_daemon, model, tmp_path, obstacle):
    folder = tmp_path / "absent" if obstacle == "no folder" else tmp_path
    wrapper = ["prlimit", "--fsize=1000000"] if obstacle == "no room" else []
    daemon = start_daemon("--model-repository", model, env={"TMPDIR": str(folder)}, wrapper=wrapper)
    with Client(daemon.address) as client:
        client.optimize("large", debug=True)
        assert_right(client, model)
        assert filed(daemon, folder, "Size") == 0
