"""Which graphs have their requests joined: the patterns of PyTorch's exporters, and near misses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx.helper import make_node
from onnx.parser import parse_model
from test_scheduling import one_worker  # noqa: F401 (a fixture)

from support.client import Client
from support.onnx_models import make_model, run_onnxruntime
from support.raw_http2 import RawConnection
from support.stage import Stage
from support.text_models import DOCUMENTS, text_pipeline

pytestmark = pytest.mark.threaded

ROWS = [1, 2, 1, 1]
# Every graph has x, of 3 tokens with 4 features, and these.
PRELUDE = """
    zero = Constant<value_ints = [0]>()
    one = Constant<value_ints = [1]>()
    first = Constant<value_int = 0>()
    step = Constant<value_int = 1>()
    batch = Shape<end = 1>(x)
    count = Squeeze(batch)
    numbers = Range(first, count, step)
"""


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def weights(name, *shape):
    values = np.random.default_rng(len(name)).uniform(-1, 1, shape).round(2).ravel()
    return f"{name} = Constant<value = float{list(shape)} {{{', '.join(map(str, values))}}}>()\n"


def flat_gather(stride, *offsets):
    """Takes from the flattened x at stride * row + offsets, as the script exporter indexes."""
    return (
        ints("line", -1)
        + ints("stride", stride)
        + ints("offsets", *offsets)
        + """
        flat = Reshape(source, line)
        column = Unsqueeze(numbers, one)
        starts = Mul(column, stride)
        places = Add(starts, offsets)
        y = Gather(flat, places)
        """
    )


def tuple_gather(rows):
    """x[rows, 2], as the dynamo exporter indexes."""
    return (
        ints("token", 2)
        + f"""
        column = Unsqueeze({rows}, one)
        size = Shape(column)
        tokens = Expand(token, size)
        tuples = Concat<axis = 1>(column, tokens)
        y = GatherND(x, tuples)
        """
    )


JOINED = {
    "tokens_merged_for_gemm": ints("matrix", -1, 4)
    + ints("back", -1, 3, 2)
    + weights("w", 4, 2)
    + """
        merged = Reshape(x, matrix)
        product = Gemm(merged, w)
        y = Reshape(product, back)
    """,
    "sequence_first_attention": ints("split", 3, -1, 2)
    + ints("back", 3, -1, 4)
    + """
        by_token = Transpose<perm = [1, 0, 2]>(x)
        heads = Reshape(by_token, split)
        q = Transpose<perm = [1, 0, 2]>(heads)
        k = Transpose<perm = [1, 2, 0]>(heads)
        scores = MatMul(q, k)
        shares = Softmax(scores)
        mixed = MatMul(shares, q)
        again = Transpose<perm = [1, 0, 2]>(mixed)
        whole = Reshape(again, back)
        y = Transpose<perm = [1, 0, 2]>(whole)
    """,
    "lstm_from_zeros": ints("hidden", 2)
    + weights("w", 1, 8, 4)
    + weights("rr", 1, 8, 2)
    + """
        by_token = Transpose<perm = [1, 0, 2]>(x)
        size = Concat<axis = 0>(one, batch, hidden)
        zeros = ConstantOfShape(size)
        all, last = LSTM<hidden_size = 2>(by_token, w, rr, "", "", zeros, zeros)
        y = Gather(last, first)
    """,
    "class_token": weights("token", 1, 1, 4)
    + """
        size = Concat<axis = 0>(batch, one, one)
        tokens = Expand(token, size)
        y = Concat<axis = 1>(tokens, x)
    """,
    "mask_by_flat_indices": "source = Identity(x)\n" + flat_gather(12, 0, 5, 11),
    "mask_by_tuples": tuple_gather("numbers"),
}

# Each with the operator that is in the way.
APART = {
    "rows_reversed": ("GatherND", "back = Sub(first, numbers)\n" + tuple_gather("back")),
    "wrong_stride": ("Gather", "source = Identity(x)\n" + flat_gather(4, 0, 1)),
    "neighbours": ("Gather", "source = Transpose<perm = [1, 2, 0]>(x)\n" + flat_gather(1, 0, 1)),
    "interleaved": (
        "Transpose",
        """
        size = Shape(x)
        by_token = Transpose<perm = [1, 0, 2]>(x)
        y = Reshape(by_token, size)
        """,
    ),
    "added_across": (
        "Add",
        """
        size = Shape(x)
        by_token = Transpose<perm = [1, 0, 2]>(x)
        shuffled = Reshape(by_token, size)
        y = Add(x, shuffled)
        """,
    ),
    # One row asks for [4, 99] and more for [5, 5]. Both give [4, 5], by scales of 4/3 and 5/4.
    "scale_from_count": (
        "Resize",
        ints("two", 2)
        + ints("by_row", 1, -94)
        + ints("base", 3, 193)
        + """
        capped = Min(batch, two)
        change = Mul(capped, by_row)
        sizes = Add(base, change)
        y = Resize<axes = [1, 2], mode = "linear", keep_aspect_ratio_policy = "not_larger">(
            x, "", "", sizes)
        """,
    ),
}


def model_of(body):
    header = '<ir_version: 9, opset_import: ["": 18]>'
    return parse_model(f"{header} g (float[batch, 3, 4] x) => (float[] y) {{ {PRELUDE} {body} }}")


@pytest.fixture(scope="module")
def stage(one_worker):  # noqa: F811
    with Client(one_worker.address) as client, RawConnection(one_worker.address) as raw:
        yield Stage(one_worker, client, raw)


def runs_of_requests_sent_together(stage, name, model):
    """Checks each answer against the peer's to that request alone."""
    rng = np.random.default_rng(0)
    requests = [{"x": rng.standard_normal((count, 3, 4), np.float32)} for count in ROWS]
    with stage.busy():
        streams = [stage.start(name, inputs) for inputs in requests]
        stage.await_waiting(name, len(requests))
    for stream, inputs in zip(streams, requests, strict=True):
        expected = run_onnxruntime(model, inputs)["y"]
        assert_allclose(stage.outputs(stream)["y"], expected, rtol=1e-5, atol=1e-6, strict=True)
    return stage.runs_by_rows(name)


@pytest.mark.parametrize("backend", ["reference", "tuned"])
@pytest.mark.parametrize("pattern", JOINED)
def test_an_exporters_pattern_is_joined(stage, pattern, backend):
    name, model = f"{pattern}_{backend}", model_of(JOINED[pattern])
    stage.client.load(model, name)
    stage.client.optimize(name, backend)
    assert runs_of_requests_sent_together(stage, name, model) == {sum(ROWS): 1}
    assert stage.client.describe(name).batched


def test_texts_of_any_length_are_joined(stage):
    model = text_pipeline()
    stage.client.load(model, "joined_texts")
    requests = [{"x": np.array([[text]], object)} for text in DOCUMENTS]
    with stage.busy():
        streams = [stage.start("joined_texts", inputs) for inputs in requests]
        stage.await_waiting("joined_texts", len(requests))
    for stream, inputs in zip(streams, requests, strict=True):
        assert stage.outputs(stream)["y"].tolist() == run_onnxruntime(model, inputs)["y"].tolist()
    assert stage.runs_by_rows("joined_texts") == {len(requests): 1}


@pytest.mark.parametrize("pattern", APART)
def test_a_near_miss_runs_alone_and_says_why(stage, pattern):
    op, body = APART[pattern]
    stage.client.load(model_of(body), pattern)
    assert runs_of_requests_sent_together(stage, pattern, model_of(body)) == {1: 3, 2: 1}
    assert f"({op})" in stage.client.describe(pattern).unbatched_reason


def test_each_caller_gets_only_its_own_strings(stage):
    model = parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        g (string[batch, 1] a, string[batch, 2] b) => (string[batch, 3] y) {
            y = Concat<axis = 1>(b, a)
        }""")
    stage.client.load(model, "joined_strings")
    tables = [
        np.array([[f"{caller}.{row}" * size for size in (1, 0, 9)] for row in range(count)], object)
        for caller, count in enumerate(ROWS)
    ]
    with stage.busy():
        streams = [stage.start("joined_strings", {"a": x[:, 2:], "b": x[:, :2]}) for x in tables]
        stage.await_waiting("joined_strings", len(tables))
    for stream, table in zip(streams, tables, strict=True):
        assert stage.outputs(stream)["y"].tolist() == table.tolist()
    assert stage.runs_by_rows("joined_strings") == {sum(ROWS): 1}


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("CausalConvWithState", ["x", "taps", "", "x"], {}),
        ("DeformConv", ["image", "kernel", "offsets"], {}),
        (
            "LinearAttention",
            ["x", "x", "x"],
            {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_operator_with_rows_in_several_inputs_is_joined(stage, op, operands, attributes):
    rng = np.random.default_rng(1)
    constants = {
        "taps": rng.standard_normal((3, 1, 5), np.float32),
        "kernel": rng.standard_normal((2, 1, 1, 1), np.float32),
        "axes": [1],
    }
    nodes = [
        make_node("Unsqueeze", ["x", "axes"], ["image"]),
        make_node("Concat", ["image", "image"], ["offsets"], axis=1),
        make_node(op, operands, ["y"] if op == "DeformConv" else ["y", "state"], **attributes),
    ]
    x = {"x": np.zeros((1, 3, 4), np.float32)}
    model = make_model(nodes, x, constants, ["y"], opset=27, shapes={"x": ["batch", 3, 4]})
    stage.client.load(model, op)
    assert runs_of_requests_sent_together(stage, op, model) == {sum(ROWS): 1}
