"""A large batch runs a few rows at a time, where that is proven to change no answer."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnx.helper import make_tensor_value_info
from onnx.parser import parse_model

from support.client import Client, refused
from support.onnx_models import run_onnxruntime

MIB = 1 << 20


def wide_model(last):
    """Each row goes through 2 MiB, and `last` makes y of `total`."""
    return parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        wide (float[n, 512, 1] x, float[n, 1, 1024] w, int64[n, 1] at)
        => (float[n, m] y, int64[n, 1] same) {{
            last = Constant<value_ints = [2]>()
            first = Constant<value_ints = [0]>()
            grid = Mul(x, w)
            total = ReduceMax<keepdims = 0>(grid, last)
            same = Identity(at)
            {last}
        }}""")


def rows(count):
    rng = np.random.default_rng(0)
    return {
        "x": rng.standard_normal((count, 512, 1), np.float32),
        "w": rng.standard_normal((count, 1, 1024), np.float32),
        "at": np.arange(count).reshape(count, 1),
    }


def assert_as_in_onnxruntime(client, model, inputs):
    got, expected = client.execute("m", inputs), run_onnxruntime(model, inputs)
    assert_allclose(got["y"], expected["y"], atol=1e-5)
    assert_array_equal(got["same"], inputs["at"])


@pytest.mark.parametrize("count", [4, 7, 37])
def test_each_row_gets_its_own_answer(client, count):
    model = wide_model("y = Neg(total)")
    client.load(model, "m")
    assert_as_in_onnxruntime(client, model, rows(count))


def test_rows_that_mix_stay_together(client):
    model = wide_model("mean = ReduceMean(total, first) y = Sub(total, mean)")
    client.load(model, "m")
    assert_as_in_onnxruntime(client, model, rows(9))


def test_a_fault_in_a_late_row_fails_the_whole_request(client):
    model = wide_model("y = GatherElements<axis = 1>(total, at)")
    client.load(model, "m")
    inputs = rows(9)
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "512"):
        client.execute("m", inputs | {"at": inputs["at"] * 64})
    assert_as_in_onnxruntime(client, model, inputs)


def test_the_working_memory_is_that_of_a_few_rows(start_daemon):
    daemon = start_daemon("--threads", "1")
    with Client(daemon.address) as client:
        client.load(wide_model("y = Neg(total)"), "m")
        before = daemon.memory("VmHWM")
        client.execute("m", rows(64))
        assert daemon.is_sanitized() or daemon.memory("VmHWM") - before < 32 * MIB


def test_strings_outlast_the_part_that_made_them(client):
    model = wide_model("y = Neg(total) twice = Concat<axis = 1>(name, name)")
    model.graph.input.append(make_tensor_value_info("name", TensorProto.STRING, ["n", 1]))
    model.graph.output.append(make_tensor_value_info("twice", TensorProto.STRING, ["n", 2]))
    client.load(model, "m")
    assert client.describe("m").batched
    names = np.array([["né" * row] for row in range(9)], object)
    assert_array_equal(client.execute("m", rows(9) | {"name": names})["twice"], names.repeat(2, 1))
