"""Files that have been through ONNX Runtime's optimisers."""

from collections import Counter

import numpy as np
import onnx
import pytest
from grpc import StatusCode
from numpy.testing import assert_allclose
from onnx.helper import make_node

from support.client import Client, refused
from support.diagnosis import BACKENDS, PRECISIONS, image
from support.onnx_builder import Builder
from support.onnx_models import make_model, one_node_model, run_onnxruntime
from support.optimised_models import (
    POSITIONS,
    VOCABULARY,
    optimise_transformer,
    quantise_transformer,
    save_optimised,
    sentences,
    small_bert,
)
from support.quantised_models import vision_network
from support.raw_http2 import RawConnection
from support.stage import Stage, load_endless

MICROSOFT = "com.microsoft"
ROWS = [1, 2, 1]
# What each form of the BERT must hold, for a test of it to mean anything.
FORMS = {
    "plain": {"Softmax"},
    "transformer": {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"},
    "multi_head": {"MultiHeadAttention"},
    "extended": {"FusedMatMul", "BiasGelu"},
    "quantised": {"QAttention", "SkipLayerNormalization"},
}


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.fixture(scope="module")
def berts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("berts")
    paths = {form: folder / f"{form}.onnx" for form in FORMS}
    onnx.save(small_bert(), paths["plain"])
    optimise_transformer(paths["plain"], paths["transformer"])
    optimise_transformer(paths["plain"], paths["multi_head"], multi_head=True)
    save_optimised(paths["plain"], paths["extended"], "EXTENDED")
    quantise_transformer(paths["transformer"], paths["quantised"])
    for form, path in paths.items():
        assert FORMS[form] <= operators(path), form
    return paths


@pytest.mark.parametrize("form", FORMS)
def test_a_bert_agrees_with_onnxruntime(client, berts, form):
    client.load(berts[form], "optimised_bert")
    share = 0.05 if form == "quantised" else 1e-5
    for backend in BACKENDS:
        client.optimize("optimised_bert", backend)
        for inputs in (sentences(1, 1), sentences(3, 7), sentences(2, POSITIONS)):
            expected = run_onnxruntime(berts[form], inputs)["y"]
            actual = client.execute("optimised_bert", inputs)["y"]
            assert_allclose(actual, expected, 0, share * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize("form", ["transformer", "multi_head", "extended"])
def test_an_optimised_bert_reaches_the_kernels_of_the_plain_one(client, berts, form):
    def layers(path):
        client.load(path, "optimised_bert")
        return client.optimize("optimised_bert").layers

    def unfused(path):
        ops = ("Add", "Gelu", "LayerNormalization", "MatMul", "Softmax", "Transpose")
        return Counter((layer.op, layer.kernel) for layer in layers(path) if layer.op in ops)

    assert unfused(berts[form]) <= unfused(berts["plain"])
    assert [layer.kernel for layer in layers(berts[form])].count("attention") == 2


@pytest.mark.parametrize("precision", [*PRECISIONS, "int8"])
def test_an_optimised_bert_takes_each_precision(client, berts, precision):
    client.load(berts["transformer"], "optimised_bert")
    client.optimize("optimised_bert", precision=precision)
    inputs = sentences(3, 7)
    expected = run_onnxruntime(berts["transformer"], inputs)["y"]
    actual = client.execute("optimised_bert", inputs)["y"]
    assert_allclose(actual, expected, 0, 0.05 * np.abs(expected).max(), strict=True)


def assert_joined(daemon, model, requests):
    with Client(daemon.address) as client, RawConnection(daemon.address) as raw:
        stage = Stage(daemon, client, raw)
        load_endless(client)
        client.load(model, "joined")
        with stage.busy():
            streams = [stage.start("joined", inputs) for inputs in requests]
            stage.await_waiting("joined", len(requests))
        for stream, inputs in zip(streams, requests, strict=True):
            actual = stage.outputs(stream)
            for name, expected in run_onnxruntime(model, inputs).items():
                assert_allclose(actual[name], expected, 1e-4, 1e-4, strict=True)
        assert stage.runs_by_rows("joined") == {sum(ROWS): 1}


@pytest.mark.threaded
@pytest.mark.parametrize("form", ["transformer", "multi_head"])
def test_requests_to_an_optimised_bert_are_joined(start_daemon, berts, form):
    requests = [sentences(rows, 9, seed) for seed, rows in enumerate(ROWS)]
    assert_joined(start_daemon("--threads", "1"), berts[form], requests)


@pytest.mark.threaded
def test_steps_of_a_decoder_are_joined_though_their_lengths_differ(start_daemon):
    b = Builder()
    requests = [
        {"x": b.random(rows, 1, 16), "past": b.random(rows, 1, 6, 16), "last": np.int32(last)}
        for rows, last in zip(ROWS, [[5], [0, 3], [2]], strict=True)
    ]
    operands = ["x", "x", "x", "past", "past", "last", np.int32([6]), *b.random(2, 6, 8)]
    attributes = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    b.GroupQueryAttention(*operands, outputs=3, domain=MICROSOFT, **attributes)
    shapes = {name: ["batch", *x.shape[1:]] for name, x in requests[0].items()}
    model = make_model(b.nodes, requests[0], b.constants, shapes=shapes)
    assert_joined(start_daemon("--threads", "1"), model, requests)


@pytest.mark.parametrize("form", FORMS)
def test_a_berts_errors_start_from_the_input(client, berts, form):
    client.load(berts[form], "optimised_bert")
    too_long = 'input "input_ids" has size 60 on axis 1 (tokens), and layer "'
    with refused(StatusCode.INVALID_ARGUMENT, too_long, f"allows at most {POSITIONS}:"):
        client.execute("optimised_bert", sentences(2, 60))
    inputs = sentences(2, 7)
    inputs["input_ids"][1, 3] = VOCABULARY
    unknown = f'input "input_ids" has {VOCABULARY} at [1,3], and layer "'
    with refused(StatusCode.INVALID_ARGUMENT, unknown, f"indices up to {VOCABULARY - 1}:"):
        client.execute("optimised_bert", inputs)
    inputs = sentences(2, 7) | {"attention_mask": np.ones((2, 9), np.int64)}
    with refused(StatusCode.INVALID_ARGUMENT, 'input "attention_mask" has 9', "them to agree"):
        client.execute("optimised_bert", inputs)


def test_a_vision_network_at_the_extended_level(client, tmp_path):
    plain, saved = tmp_path / "plain.onnx", tmp_path / "saved.onnx"
    onnx.save(vision_network(), plain)
    save_optimised(plain, saved, "EXTENDED")
    assert "FusedConv" in operators(saved)
    client.load(saved, "optimised_vision")
    inputs = image(9, 2)
    actual = client.execute("optimised_vision", inputs)
    for name, expected in run_onnxruntime(saved, inputs).items():
        assert_allclose(actual[name], expected, 1e-4, 1e-5, strict=True)


def test_known_values(client):
    x = {"x": np.float32([-1, 1])}
    client.load(one_node_model("FastGelu", x, domain=MICROSOFT), "fast_gelu")
    assert_allclose(client.execute("fast_gelu", x)["y"], [-0.1588, 0.8412], atol=5e-5)
    x, scale = {"x": np.float32([[1, 7]])}, {"scale": np.float32([1, 2])}
    model = one_node_model("SimplifiedLayerNormalization", x, scale, opset=14, epsilon=0.0)
    client.load(model, "simplified")
    assert_allclose(client.execute("simplified", x)["y"], [[0.2, 2.8]], 1e-6)


def test_the_ort_format_is_refused_with_the_way_out(client, berts, tmp_path):
    save_optimised(berts["plain"], tmp_path / "bert.ort", "BASIC")
    with refused(StatusCode.INVALID_ARGUMENT, ".ort format; use the .onnx file"):
        client.load(tmp_path / "bert.ort", "refused")


X = {"x": np.zeros((1, 2, 16), np.float32)}
GROUPED = ("GroupQueryAttention", ["x"] * 3 + ["", "", "n", "n"])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "named"),
    [
        ("Attention", ["x"] * 3, {"past_present_share_buffer": 1}, "past_present_share_buffer=1"),
        ("Attention", ["x"] * 3 + [""] * 3 + ["n"], {}, "the input past_sequence_length"),
        ("MultiHeadAttention", ["x"] * 3 + [""] * 6 + ["n"], {}, "the input cache_indirection"),
        ("MultiHeadAttention", ["x"] * 3, {"novelty": 1}, "MultiHeadAttention.novelty"),
        (*GROUPED, {"kv_num_heads": 1, "k_quant_type": "PER_TENSOR"}, 'k_quant_type="PER_TENSOR"'),
        (*GROUPED, {"kv_num_heads": 1, "qk_output": 1}, "qk_output=1"),
        ("RotaryEmbedding", ["x", "n", "x", "x"], {"is_packed_batching": 1}, "is_packed_batching"),
    ],
)
def test_a_variant_that_is_not_implemented_is_refused_by_name(
    client, op, inputs, attributes, named
):
    node = make_node(op, inputs, ["y"], domain=MICROSOFT, num_heads=1, **attributes)
    with refused(StatusCode.UNIMPLEMENTED, named, "save it at the basic level"):
        client.load(make_model([node], X, {"n": np.int32([1])}), "refused")


@pytest.mark.parametrize(
    ("domain", "op", "way_out"),
    [
        ("com.microsoft.nchwc", "ReorderInput", "save it at the basic or extended level"),
        (MICROSOFT, "NhwcMaxPool", "save it at the basic or extended level"),
        (MICROSOFT, "EPContext", "use the model that it was made from"),
        (MICROSOFT, "WhisperBeamSearch", "search in the client"),
        (MICROSOFT, "LongformerAttention", "save it at the basic level"),
        ("ai.onnx.contrib", "BertTokenizer", "without the steps of onnxruntime-extensions"),
        ("org.pytorch.aten", "ATen", "without the ATen fallback"),
        ("ai.onnx.preview.training", "Adam", "export the model for inference"),
        ("mmdeploy", "MultiLevelRoiAlign", "define these as functions"),
    ],
)
def test_even_a_long_refusal_ends_with_the_way_out(client, domain, op, way_out):
    nodes = [make_node(op, ["x"], [name], domain=domain) for name in "ab"]
    nodes += [make_node(f"Mystery{i}", ["x"], [f"y{i}"]) for i in range(200)]
    with refused(StatusCode.UNIMPLEMENTED, f"{domain}.{op}", way_out):
        client.load(make_model(nodes, X), "refused")
