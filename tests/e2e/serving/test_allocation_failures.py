"""Each allocation of a call fails in turn, in the whole daemon. The call then fails or is right,
and the daemon goes on. Under ASan, its clean exit also shows that nothing leaked."""

import http.client
import itertools
import re

import grpc
import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx.helper import make_node
from test_tflite_control_flow import busy_case
from test_tflite_operators import build

from support.client import Client
from support.daemon import BUILD_DIR, Daemon
from support.flow_models import Flow, whole
from support.ml_models import boosted_pipeline, customers, unzipped
from support.onnx_models import make_model, run_onnxruntime
from support.rest import Rest
from support.text_models import text_pipeline
from support.tflite_models import Operator, Tensor, constant, fed, pack, run_litert
from support.tflite_models import make_model as make_tflite
from tflite_cases import CASES

MADE, FAILING = 0, 1
X = {"x": np.random.default_rng(0).standard_normal((2, 2, 4, 4), np.float32)}


def onnx_case():
    rng = np.random.default_rng(1)
    nodes = [
        make_node("Conv", ["x", "w"], ["a"], pads=[1] * 4),
        make_node("BatchNormalization", ["a", "v", "v", "v", "v"], ["b"]),
        make_node("Relu", ["b"], ["c"]),
        make_node("Flatten", ["c"], ["d"]),
        make_node("MatMul", ["d", "m"], ["y"]),
    ]
    shapes = {"w": (3, 2, 3, 3), "v": (3,), "m": (48, 2)}
    # Sixteenths, which every precision holds exactly.
    constants = {key: np.float32(rng.integers(1, 16, x) / 16) for key, x in shapes.items()}
    model = make_model(nodes, X, constants, shapes={"x": ["batch", 2, 4, 4]})
    return model.SerializeToString(), X, run_onnxruntime(model, X)


def optimised_case():
    x, w = {"x": X["x"][0]}, np.float32(np.arange(48).reshape(4, 12) % 5 / 8)
    nodes = [
        make_node("Attention", ["x", "w", "b", "ends"], ["a"], domain="com.microsoft", num_heads=2),
        make_node("SkipLayerNormalization", ["a", "x", "g"], ["y"], domain="com.microsoft"),
    ]
    model = make_model(nodes, x, {"w": w, "b": w[0], "g": w[:, 1], "ends": np.int32([4, 2])})
    return model.SerializeToString(), x, run_onnxruntime(model, x)


def text_case():
    model, inputs = text_pipeline(), {"x": np.array([["The cat " * 600], ["Été"]], object)}
    return model.SerializeToString(), inputs, run_onnxruntime(model, inputs)


def compact_case():
    rng = np.random.default_rng(2)
    nodes = [
        make_node("Flatten", ["x"], ["a"]),
        make_node("MatMulNBits", ["a", "q", "s"], ["b"], K=32, N=2, block_size=32),
        make_node("DequantizeLinear", ["codes", "s"], ["w"]),
        make_node("Gemm", ["b", "w", "s"], ["y"], alpha=2.0, beta=3.0),
    ]
    nodes[1].domain = "com.microsoft"
    constants = {"q": rng.integers(0, 256, (2, 1, 16), np.uint8), "s": np.float32([0.5, 0.25])}
    model = make_model(nodes, X, constants | {"codes": np.int8([[1, -2], [3, 4]])})
    return model.SerializeToString(), X, run_onnxruntime(model, X)


def tflite_case():
    content, inputs = build(next(case for case in CASES if case.name == "CONV_2D"), "i8")
    return content, inputs, run_litert(content, inputs)


def spooled_onnx_case():
    """It is large enough to go through a spool, and has a table that is read as it is."""
    rng = np.random.default_rng(2)
    x = {"x": np.array([3, 1000])}
    constants = {"t": rng.random((1024, 1024), np.float32), "m": rng.random((1024, 2), np.float32)}
    nodes = [make_node("Gather", ["t", "x"], ["a"]), make_node("MatMul", ["a", "m"], ["y"])]
    model = make_model(nodes, x, constants)
    return model.SerializeToString(), x, run_onnxruntime(model, x)


def spooled_tflite_case():
    rng = np.random.default_rng(3)
    operands = [
        fed(rng.random((1, 1024)), np.float32),
        constant(rng.random((1024, 1024)), np.float32),
    ]
    model, inputs = make_tflite(
        Operator("FULLY_CONNECTED", [*operands, None], [Tensor(np.float32)])
    )
    content = pack(model)
    return content, inputs, run_litert(content, inputs)


def loop_case():
    b = Flow()
    body = b.graph(lambda total, row: [b.Add(total, row), row], [None, None])
    x = b.input(b.random(2, 3))
    total, rows = b.Scan(b.random(3), x, outputs=2, body=body, num_scan_inputs=1)

    def append(_, go, items):
        return go, b.SequenceInsert(items, total)

    items = b.loop(whole(2), "", [b.SplitToSequence(rows, keepdims=0)], append)
    model = b.model(b.ConcatFromSequence(items, axis=0))
    return model.SerializeToString(), b.inputs, run_onnxruntime(model, b.inputs)


def tabular_case():
    model, inputs = boosted_pipeline(trees=3, depth=2), customers(2)
    expected = unzipped(run_onnxruntime(model, inputs))
    del expected["output_label"]
    return model.SerializeToString(), inputs, expected


class Subject:
    def __init__(self, folder):
        self.counters = np.memmap(folder / "counters", np.int64, "w+", shape=2)
        self.counters[FAILING] = -1
        self.daemon = Daemon(
            folder / "log",
            *(
                "--threads",
                "1",
                "--state-dir",
                folder / "state",
                "--model-control-mode",
                "explicit",
            ),
            env={"INFERD_TEST_ALLOCATIONS": str(folder / "counters")},
            executable=BUILD_DIR / "tests" / "daemon" / "inferd_failing",
        )
        self.client = Client(self.daemon.address)
        self.rest = Rest(self.daemon.address)

    def attempt(self, call, index):
        """Returns whether the call succeeded, and whether it got as far as that allocation."""
        failing = self.counters[FAILING] = self.counters[MADE] + index
        try:
            call()
            succeeded = True
        except grpc.RpcError as error:
            succeeded = False
            if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                assert error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL), (
                    error
                )
                self.client.channel.close()  # with no memory for an answer, it can only hang up
                self.client = Client(self.daemon.address)
        except (http.client.HTTPException, ConnectionError):
            succeeded = False
        finally:
            self.counters[FAILING] = -1
        return succeeded, self.counters[MADE] > failing

    def fail_each_allocation(self, call, after=lambda succeeded: None):
        refusals = 0
        for index in itertools.count():
            succeeded, reached = self.attempt(call, index)
            assert succeeded or reached, "it failed with all the memory that it asked for"
            assert self.daemon.process.poll() is None, self.daemon.log()
            after(succeeded)
            refusals += not succeeded
            if not reached:
                break
        # Not every failure is a refusal: a model loads without the plan for its sample shapes.
        assert refusals > 2

    def check(self, inputs, expected):
        actual = self.client.execute("subject", inputs)
        for name, y in expected.items():
            step = 1 if y.dtype == np.int8 else 0.001 * np.abs(y).max()
            assert_allclose(np.float64(actual[name]), y, 0, step)


@pytest.fixture
def subject(tmp_path):
    started = Subject(tmp_path)
    yield started
    started.client.channel.close()
    started.daemon.stop()


@pytest.mark.parametrize(
    "case",
    [
        onnx_case,
        compact_case,
        optimised_case,
        text_case,
        loop_case,
        tflite_case,
        spooled_onnx_case,
        spooled_tflite_case,
        tabular_case,
        busy_case,
    ],
)
def test_load(subject, case):
    content, inputs, expected = case()

    def after(succeeded):
        if subject.client.list():  # the allocation that failed may have been the reply's
            subject.check(inputs, expected)
            subject.client.unload("subject")
        else:
            assert not succeeded

    subject.fail_each_allocation(lambda: subject.client.load(content, "subject"), after)


def test_optimize(subject):
    content, inputs, expected = onnx_case()
    subject.client.load(content, "subject")
    subject.fail_each_allocation(
        lambda: subject.client.optimize("subject", precision="fp16-weights"),
        lambda _: subject.check(inputs, expected),
    )


@pytest.mark.parametrize("case", [onnx_case, text_case, loop_case, tflite_case, tabular_case])
def test_execute_with_its_planning(subject, case):
    content, inputs, expected = case()
    subject.client.load(content, "subject")

    def forget_plans(_):
        subject.check(inputs, expected)
        subject.client.optimize("subject")

    subject.fail_each_allocation(lambda: subject.check(inputs, expected), forget_plans)


def test_finding_the_input_to_blame(subject):
    x = {"x": np.zeros((3, 4), np.float32)}
    node = make_node("Reshape", ["x", "shape"], ["y"])
    subject.client.load(make_model([node], x, {"shape": [4]}, shapes={"x": ["n", 4]}), "subject")

    def be_refused():
        with pytest.raises(grpc.RpcError) as caught:
            subject.client.execute("subject", x)
        if caught.value.code() != grpc.StatusCode.INVALID_ARGUMENT:
            raise caught.value
        assert re.search("allows at most 1:|does not suit|^layer|^$", caught.value.details())

    subject.fail_each_allocation(be_refused)


def test_rest(subject):
    content, inputs, expected = onnx_case()
    subject.client.load(content, "subject")
    subject.check(inputs, expected)
    x = inputs["x"]
    body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}]}

    def infer():
        answer = subject.rest.post("/v2/models/subject/infer", body)
        if answer.status != 200:
            assert answer.status in (413, 429, 500, 503), answer.body
            raise http.client.HTTPException
        assert_allclose(answer.json()["outputs"][0]["data"], expected["y"].ravel(), 1e-4)

    subject.fail_each_allocation(infer)


def test_strings_in_a_request_and_its_reply(subject):
    x = np.array([["a", ""], ["né", "d" * 5000]], object)
    subject.client.load(make_model([make_node("Transpose", ["x"], ["y"])], {"x": x}), "subject")

    def execute():
        assert subject.client.execute("subject", {"x": x})["y"].tolist() == x.T.tolist()

    execute()
    subject.fail_each_allocation(execute)
