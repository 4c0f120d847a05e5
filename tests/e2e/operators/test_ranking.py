"""Ranking layers by the error that they add, and keeping those of a quantised file in fp32."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.client import refused
from support.diagnosis import (
    BACKENDS,
    as_samples,
    compare,
    image,
    layer,
    overflowing_network,
    small_network,
)
from support.onnx_models import make_model, run_onnxruntime
from support.published_tflite import Published
from support.quantised_models import (
    QDQ,
    QOPERATOR,
    attention_network,
    decoder_network,
    quantise,
    quantise_dynamically,
    random_weights,
    vision_network,
)
from support.stubs import graph_pb2
from support.tflite_models import run_litert

FP32 = graph_pb2.DATA_TYPE_FP32
WEIGHTED = ("Conv", "ConvTranspose", "DequantizeMatMul", "Gemm", "MatMul")
SAMPLES = as_samples(image(seed) for seed in range(4))
QUANTISERS = {
    "qdq": lambda model, folder: quantise(model, folder, QDQ, per_channel=True),
    "operators": lambda model, folder: quantise(model, folder, QOPERATOR, per_channel=True),
    "dynamic": lambda model, folder: quantise_dynamically(model, folder, "u8", per_channel=False),
}
each_quantiser = pytest.mark.parametrize("quantiser", QUANTISERS)


def rms_error(client, name, model):
    inputs = image(0, 3)
    (expected,), (got,) = (
        run_onnxruntime(model, inputs).values(),
        client.execute(name, inputs).values(),
    )
    return np.sqrt(np.mean((got - expected) ** 2) / np.mean(expected**2))


def network_with_a_decoy():
    """`decoy` has the worst tensor but counts for little. `harmful` reads a few large values."""
    constants = random_weights(w1=(12, 12), w2=(12, 12), w3=(12, 12), w4=(12, 12))
    constants |= {"outlier": np.float32([200] + [0] * 11), "little": np.float32(1e-3)}
    constants["w3"][0] = 0
    constants["w1"][:, 0] *= 300
    nodes = [
        layer("MatMul", ["x", "w1"], "decoy"),
        layer("Tanh", ["decoy_out"], "squash"),
        layer("Mul", ["squash_out", "little"], "shrink"),
        layer("MatMul", ["x", "w2"], "sound"),
        layer("Sum", ["sound_out", "shrink_out", "outlier"], "join"),
        layer("MatMul", ["join_out", "w3"], "harmful"),
        layer("Tanh", ["harmful_out"], "bend"),
        layer("MatMul", ["bend_out", "w4"], "last"),
    ]
    return make_model(nodes, image(), constants, shapes={"x": ["batch", 3, 12, 12]})


@each_quantiser
@pytest.mark.parametrize("baseline", ["float", ""])
def test_keeping_the_top_of_the_ranking_repairs_a_file(client, tmp_path, quantiser, baseline):
    model = network_with_a_decoy()
    client.load(model, "float")
    client.load(QUANTISERS[quantiser](model, tmp_path), "m")
    ranking = compare(client, "m", {}, samples=SAMPLES, baseline_model=baseline, rank=True).ranking
    assert ranking[0].layer.startswith("harmful") and ranking[0].share > 0.5
    assert [each.added_error for each in ranking] == sorted(
        (each.added_error for each in ranking), reverse=True
    )
    before = rms_error(client, "m", model)
    client.optimize("m", keep_fp32=[ranking[0].layer])
    assert rms_error(client, "m", model) < before / 2


def test_a_precision_is_ranked_by_narrowing_each_layer_alone(client):
    model = network_with_a_decoy()
    client.load(model, "m")
    assert not compare(client, "m", image(), rank=True).ranking
    client.optimize("m", precision="int8")
    assert not compare(client, "m", image()).ranking
    top = compare(client, "m", image(0, 3), rank=True).ranking[0]
    assert (top.layer, top.op) == ("harmful", "MatMul")
    client.optimize("m", precision="int8", keep_fp32=["decoy", "sound", "last"])
    assert top.added_error == pytest.approx(rms_error(client, "m", model), rel=1e-3)


def test_layers_that_overflow_come_first(client):
    client.load(overflowing_network(), "m")
    client.optimize("m", precision="fp16")
    ranking = compare(client, "m", image(), rank=True).ranking
    assert {each.layer for each in ranking if each.added_error == np.inf} == {"conv3", "conv4"}


def test_each_row_is_from_the_worst_of_the_samples(client):
    client.load(small_network(), "m")
    client.optimize("m", precision="bf16")
    alone = [compare(client, "m", image(seed)) for seed in range(4)]
    together = compare(client, "m", {}, samples=SAMPLES)
    errors = [[row.relative_error for row in (*each.layers, *each.outputs)] for each in alone]
    assert [row.relative_error for row in (*together.layers, *together.outputs)] == list(
        np.max(errors, axis=0)
    )
    assert [row.replaced for row in together.layers] == [row.replaced for row in alone[0].layers]
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "either inputs or samples"):
        compare(client, "m", image(), samples=SAMPLES)
    with refused(grpc.StatusCode.INVALID_ARGUMENT, "sample 2", '"x"'):
        compare(client, "m", {}, samples=as_samples([image(), {"x": np.float32([1])}]))


@each_quantiser
@pytest.mark.parametrize("network", [vision_network, attention_network, decoder_network])
def test_any_layer_of_a_file_can_be_kept(client, tmp_path, quantiser, network):
    model = network()
    quantised = QUANTISERS[quantiser](model, tmp_path)
    client.load(quantised, "m")
    before = rms_error(client, "m", model)
    names = [node.name for node in quantised.graph.node if node.name]
    for name in names:
        client.optimize("m", keep_fp32=[name])
        assert rms_error(client, "m", model) < 2 * before, name
    for backend in BACKENDS:
        report = client.optimize("m", backend, keep_fp32=names)
        assert {each.type for each in report.layers if each.op in WEIGHTED} == {FP32}
        assert rms_error(client, "m", model) < before


def test_a_relu_that_the_quantiser_dropped_still_clamps(client, tmp_path):
    constants = random_weights(w1=(8, 3, 1, 1), w2=(8, 8, 1, 1))
    nodes = [
        layer("Conv", ["x", "w1"], "conv1"),
        layer("Relu", ["conv1_out"], "relu"),
        layer("Conv", ["relu_out", "w2"], "conv2"),
    ]
    model = make_model(nodes, image(), constants, shapes={"x": ["batch", 3, 12, 12]})
    quantised = quantise(model, tmp_path, per_channel=True)
    assert "Relu" not in [node.op_type for node in quantised.graph.node]
    client.load(quantised, "m")
    client.optimize("m", keep_fp32=["conv1", "conv2"])
    assert rms_error(client, "m", model) < 0.01


def test_layers_of_a_tflite_file_can_be_kept(client, test_data):
    published = Published(test_data, "tiny_kws_int8")
    client.load(published.content, "m")
    sample = published.inputs[0]
    (expected,) = run_litert(published.content, sample).values()
    weighted = [each.name for each in client.optimize("m").layers if each.op in WEIGHTED]
    for kept in [*([name] for name in weighted), weighted]:
        report = client.optimize("m", keep_fp32=kept)
        holders = [each for each in report.layers if {each.name, *each.replaced} & set(kept)]
        assert {each.type for each in holders} == {FP32}
        (got,) = client.execute("m", sample).values()
        assert got.dtype == expected.dtype
        assert_allclose(got.astype(int), expected.astype(int), atol=25)
