"""--precision int8 and auto. Their definitions in NumPy, and ONNX Runtime, are the judges."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

from support.client import Client, refused, to_array
from support.diagnosis import BACKENDS, as_samples, image, layer, small_network, tap
from support.onnx_models import make_model, run_onnxruntime
from support.quantised_models import (
    attention_network,
    decoder_network,
    quantise,
    random_weights,
    vision_network,
)
from support.repositories import NO_POLL, index, write
from support.stubs import graph_pb2, runtime_pb2

INVALID = grpc.StatusCode.INVALID_ARGUMENT
FP32 = np.float32
both_backends = pytest.mark.parametrize("backend", BACKENDS)
Progress = runtime_pb2.OptimizeProgress


def images(count):
    return as_samples(image(seed) for seed in range(count))


def rows(*shape, seed=0):
    return {"x": np.random.default_rng(seed).standard_normal(shape, FP32)}


def output_of(client, name, inputs):
    (output,) = client.execute(name, inputs).values()
    return output


def error_of(client, name, model, inputs):
    (expected,) = run_onnxruntime(model, inputs).values()
    return np.abs(output_of(client, name, inputs) - expected).max() / np.abs(expected).max()


def integer_layers(report):
    return {each.name for each in report.layers if each.kernel.startswith("integer_")}


def in_steps(values, axis):
    """Rounded to 127 steps of the largest magnitude along the axes given."""
    peak = np.abs(values).max(axis, keepdims=True)
    return np.rint(values * (127 / peak)).astype(np.float64) * (peak / 127)


def by_rows(x):
    """Rounded to 255 steps of each row's range."""
    low, high = x.min(-1, keepdims=True, initial=0), x.max(-1, keepdims=True, initial=0)
    step = FP32((high.astype(np.float64) - low) / 255)
    steps = np.minimum(np.rint(x * (1 / step)), 255 + np.rint(low * (1 / step)))
    return steps.astype(np.float64) * step


def dense(shape=("batch", 37)):
    constants = random_weights(w=(37, 21), b=(21,))
    nodes = [layer("MatMul", ["x", "w"], "product"), layer("Add", ["product_out", "b"], "bias")]
    return make_model(nodes, rows(1, 37), constants, shapes={"x": shape}), constants


def convolution(weights):
    node = layer("Conv", ["x", "w"], "conv")
    return make_model(
        [node], image(), {"w": weights}, shapes={"x": [1, weights.shape[1], "h", "w"]}
    )


@both_backends
@pytest.mark.parametrize("shape", [(37,), (5, 37), (2, 9, 37)])
def test_a_product_scales_each_row_and_each_column(client, backend, shape):
    model, constants = dense(shape)
    client.load(model, "m")
    client.optimize("m", backend, "int8")
    x = rows(*shape)["x"] * FP32(10) ** rows(*shape[:-1], 1, seed=1)["x"]
    expected = by_rows(x) @ in_steps(constants["w"], 0) + constants["b"]
    assert_allclose(output_of(client, "m", {"x": x}), expected, atol=1e-6 * np.abs(expected).max())


@both_backends
@pytest.mark.parametrize("addend", [(21,), (5, 21), (5, 1), None])
def test_gemm_keeps_its_options(client, backend, addend):
    constants = random_weights(w=(21, 37)) | (random_weights(c=addend) if addend else {})
    node = layer("Gemm", ["x", *constants], "gemm", transB=1, alpha=-0.5)
    client.load(make_model([node], rows(5, 37), constants), "m")
    client.optimize("m", backend, "int8")
    product = by_rows(rows(5, 37)["x"]) @ in_steps(constants["w"], 1).T
    expected = -0.5 * product + constants.get("c", 0)
    assert_allclose(output_of(client, "m", rows(5, 37)), expected, atol=1e-5)


@both_backends
def test_a_row_spoils_no_other_and_is_still_batched(client, backend):
    model, constants = dense()
    client.load(model, "m")
    assert client.optimize("m", backend, "int8").model.batched
    x = rows(6, 37)["x"]
    x[1, 3], x[2, 36], x[3], x[4] = np.nan, -np.inf, 0, x[4] * 1e30
    together = output_of(client, "m", {"x": x})
    assert np.isnan(together[1:3]).all() and np.isfinite(together[[0, 3, 4, 5]]).all()
    assert_array_equal(together[3], constants["b"])
    assert_array_equal(together, [output_of(client, "m", {"x": row[None]})[0] for row in x])


def test_products_of_one_tensor_quantise_it_once_and_need_no_samples(client):
    model = attention_network()
    client.load(model, "m")
    report = client.optimize("m", precision="int8")
    assert integer_layers(report) == {"project", "keys"} and not report.model.warnings
    assert [each.kernel for each in report.layers].count("quantize_rows") == 1
    assert 0 < error_of(client, "m", model, image(batch=2)) < 0.1


@both_backends
def test_a_convolution_rounds_to_its_range_and_saturates_outside(client, backend):
    weights = random_weights(w=(5, 3, 1, 1))["w"]
    client.load(convolution(weights), "m")
    # Both ends are too common to be clipped. The step is 1/16.
    ends = np.resize(FP32([-4, 11.9375]), (1, 3, 8, 8))
    client.optimize("m", backend, "int8", samples=as_samples([{"x": ends}]))
    x = 3 * image()["x"]
    x[0, 0, 0, :5] = np.nan, np.inf, -np.inf, 100, -100
    rounded = np.rint(np.clip(np.nan_to_num(x), -4, 11.9375) * 16) / 16
    expected = np.einsum("oi,nihw->nohw", in_steps(weights[..., 0, 0], 1), rounded)
    assert_allclose(output_of(client, "m", {"x": x}), expected, atol=1e-5)


def test_a_rare_outlier_is_clipped(client):
    client.load(convolution(np.ones((1, 1, 1, 1), FP32)), "m")
    x = rows(1, 1, 1500, 1500)["x"]
    x[0, 0, 0, 0] = 100
    client.optimize("m", precision="int8", samples=as_samples([{"x": x}]))
    ordinary = x[..., 1:40, :40]
    step_without_clipping = (x.max() - x.min()) / 255
    error = np.abs(output_of(client, "m", {"x": ordinary}) - ordinary).max()
    assert error < step_without_clipping / 4


@pytest.mark.parametrize("network", [small_network, vision_network, decoder_network])
def test_networks_run_in_integers_and_alike_on_both_backends(client, network):
    model = network()
    client.load(model, "m")
    report = client.optimize("m", precision="int8", samples=images(16))
    weighted = {n.name for n in model.graph.node if n.op_type.startswith(("Conv", "Gemm"))}
    assert weighted <= integer_layers(report)
    assert report.guard.error == report.guard.unguarded_error > 0
    assert report.guard.fp32_ns > 0 and report.guard.served_ns > 0
    assert error_of(client, "m", model, image(99, batch=3)) < 0.1

    # It needs no samples, as the ranges are those that "m" is served with.
    client.optimize("m", "reference", "int8", publish_as="plain", replace=True)
    tuned, plain = (output_of(client, name, image(99)) for name in ("m", "plain"))
    assert_allclose(tuned, plain, atol=2e-3 * np.abs(plain).max())


def test_tensors_stay_bytes_between_convolutions_but_not_for_a_caller(client):
    constants = random_weights(w1=(8, 3, 1, 1), w2=(8, 8, 1, 1), w3=(8, 16, 1, 1))
    nodes = [
        layer("Conv", ["x", "w1"], "conv1"),
        layer("Relu", ["conv1_out"], "relu1"),
        layer("Conv", ["relu1_out", "w2"], "conv2"),
        layer("Add", ["conv2_out", "relu1_out"], "add"),
        layer("Concat", ["add_out", "relu1_out"], "concat", axis=1),
        layer("MaxPool", ["concat_out"], "pool", kernel_shape=[2, 2]),
        layer("Conv", ["pool_out", "w3"], "conv3"),
    ]
    model = make_model(nodes, image(), constants)
    client.load(model, "m")
    report = client.optimize("m", precision="int8", samples=images(8))
    assert "Dequantize" not in [each.op for each in report.layers]
    taps = {each.layer: each.tensor for each in tap(client, "m", image(), "pool", "conv3").taps}
    assert taps["pool"].type == graph_pb2.DATA_TYPE_UINT8
    assert len(np.unique(to_array(taps["conv3"]))) > 256
    assert error_of(client, "m", model, image()) < 0.05


def test_convolutions_without_samples_are_refused_or_reported(client):
    client.load(small_network(), "m")
    with refused(INVALID, "int8 needs samples", "convolutions"):
        client.optimize("m", precision="int8")
    assert client.describe("m").options.precision == runtime_pb2.PRECISION_UNSPECIFIED

    nodes = [layer("Conv", ["x", "w1"], "patches"), layer("MatMul", ["patches_out", "w2"], "mix")]
    client.load(make_model(nodes, image(), random_weights(w1=(4, 3, 1, 1), w2=(12, 40))), "m")
    report = client.optimize("m", precision="int8")
    assert integer_layers(report) == {"mix"}
    (warning,) = report.model.warnings
    assert "1 convolution stays in fp32" in warning and "samples" in warning


def test_what_cannot_be_quantised_stays_in_fp32_with_a_warning(client):
    weights = random_weights(w=(5, 3, 1, 1))["w"]
    client.load(convolution(weights), "m")
    spoilt = image()
    spoilt["x"][0, 0, 0, 0] = np.inf
    report = client.optimize("m", precision="int8", samples=as_samples([spoilt, image()]))
    assert not integer_layers(report) and "input is finite" in report.model.warnings[0]

    weights[0, 0] = np.nan
    client.load(convolution(weights), "m")
    report = client.optimize("m", precision="int8", samples=images(1))
    assert not integer_layers(report) and "a weight is not finite" in report.model.warnings[0]

    client.load(make_model([layer("Relu", ["x"], "relu")], image()), "m")
    assert "no layer is in int8" in client.optimize("m", precision="int8").model.warnings[0]


def test_a_sample_with_no_finite_result_is_named(client):
    client.load(small_network(), "m")
    spoilt = image()
    spoilt["x"][0, 0, 0, 0] = np.nan
    with refused(INVALID, "sample 2", "NaN"):
        client.optimize("m", precision="int8", samples=as_samples([image(), spoilt]))


@pytest.mark.parametrize("precision", ["bf16", "int8", "auto"])
def test_samples_that_measure_nothing_do_not_pass_a_tolerance(client, precision):
    client.load(small_network(), "m")
    with refused(INVALID, "no error can be measured"):
        client.optimize("m", "tuned", precision, samples=as_samples([image(batch=0)]), tolerance=1)
    samples = as_samples([image(), image(batch=0)])
    assert client.optimize("m", "tuned", precision, samples=samples, tolerance=1).guard.trials > 0


@pytest.mark.parametrize(("taps", "steps"), [(255, 127 + 102), (257, 127)])
def test_only_short_windows_are_balanced(client, taps, steps):
    weights = np.full((1, 1, 1, taps), 0.4, FP32)
    weights[..., 0] = 127
    ones = {"x": np.ones_like(weights)}
    client.load(make_model([layer("Conv", ["x", "w"], "conv")], ones, {"w": weights}), "m")
    client.optimize("m", precision="int8", samples=as_samples([ones]))
    assert output_of(client, "m", ones).item() == pytest.approx(steps, abs=0.01)


def test_what_feeds_a_shape_is_not_quantised(client):
    nodes = [
        layer("MatMul", ["x", "w"], "length"),
        layer("Cast", ["length_out"], "whole", to=graph_pb2.DATA_TYPE_INT64),
        layer("ConstantOfShape", ["whole_out"], "zeros"),
    ]
    x = {"x": FP32([1000, 3])}
    client.load(make_model(nodes, x, {"w": FP32([[0], [1]])}), "m")
    client.optimize("m", precision="int8")
    assert output_of(client, "m", x).shape == (3,)


def test_requests_that_make_no_sense_are_refused(client, tmp_path):
    client.load(small_network(), "m")
    with refused(INVALID, "auto needs samples"):
        client.optimize("m", precision="auto")
    with refused(INVALID, "positive tolerance"):
        client.optimize("m", precision="auto", samples=images(1))
    with refused(INVALID, "positive tolerance"):
        client.optimize("m", precision="int8", samples=images(1), tolerance=-1)
    with refused(INVALID, "needs a precision", "came quantised"):
        client.optimize("m", keep_fp32=["conv1"])
    client.load(quantise(vision_network(), tmp_path), "m")
    with refused(INVALID, "came quantised"):
        client.optimize("m", precision="int8", samples=images(1))


def test_a_config_can_ask_for_what_needs_no_samples(start_daemon, tmp_path):
    files = {}
    for name, model, precision in [
        ("dense", dense()[0], "int8"),
        ("convolutions", small_network(), "int8"),
        ("auto", dense()[0], "auto"),
    ]:
        value = f'value {{ string_value: "{precision}" }}'
        files[f"{name}/config.pbtxt"] = f'parameters {{ key: "inferd.precision" {value} }}'
        files[f"{name}/1/model.onnx"] = model.SerializeToString()
    daemon = start_daemon("--model-repository", write(tmp_path, files), *NO_POLL)
    with Client(daemon.address) as client:
        (served,) = client.list()
    assert (served.name, served.options.precision) == ("dense", runtime_pb2.PRECISION_INT8)
    reasons = " ".join(reason for _, reason in index(daemon).values())
    assert "int8 needs samples" in reasons and "auto needs samples" in reasons


def chain_with_a_weak_link(length, weak):
    """Rotations, of which the weak one reads a channel that is a thousand times the others."""
    rng = np.random.default_rng(0)
    matrices = [np.linalg.qr(rng.standard_normal((16, 16)))[0] for _ in range(length)]
    matrices[weak - 1][:, 0] *= 1000
    matrices[weak][0] /= 1000
    tensors = ["x", *(f"t{i}" for i in range(length))]
    nodes = [
        helper.make_node("MatMul", [tensors[i], f"w{i}"], [tensors[i + 1]], f"layer{i}")
        for i in range(length)
    ]
    return make_model(nodes, rows(8, 16), {f"w{i}": FP32(w) for i, w in enumerate(matrices)})


def some_rows(count):
    return as_samples(rows(8, 16, seed=seed) for seed in range(count))


@pytest.mark.parametrize(("length", "tolerance"), [(6, 0.1), (140, 0.8)])
def test_the_search_keeps_the_layer_that_does_the_harm(client, length, tolerance):
    model = chain_with_a_weak_link(length, weak=3)
    client.load(model, "m")
    options = {"precision": "PRECISION_INT8"}
    request = runtime_pb2.OptimizeRequest(
        model="m", options=options, samples=some_rows(9), tolerance=tolerance
    )
    *events, last = client.stub.Optimize(request)
    guard = last.report.guard
    assert last.report.model.options.keep_fp32 == ["layer3"]
    assert guard.target_error == pytest.approx(tolerance / 2.25)
    assert guard.error <= guard.target_error < guard.unguarded_error
    assert max(error_of(client, "m", model, rows(8, 16, seed=s)) for s in range(50, 60)) < tolerance

    ranking = [e.progress for e in events if e.progress.stage == Progress.STAGE_RANKING]
    assert 0 < len(ranking) <= ranking[0].stage_total <= 161
    assert events[-1].progress.settled_layers == events[-1].progress.total_layers == length


def test_held_out_samples_test_the_ranges(client):
    client.load(convolution(random_weights(w=(5, 3, 1, 1))["w"]), "m")
    samples = [image(seed) for seed in range(8)]
    samples[3]["x"] *= 4
    report = client.optimize("m", precision="int8", samples=as_samples(samples), tolerance=0.2)
    assert report.model.options.keep_fp32 == ["conv"]


@pytest.mark.parametrize("tolerance", [1e-9, 0.01, 0.1])
def test_auto_stays_within_the_tolerance_on_other_inputs(client, tolerance):
    model = vision_network()
    client.load(model, "m")
    report = client.optimize("m", precision="auto", samples=images(8), tolerance=tolerance)
    assert report.model.options.precision == runtime_pb2.PRECISION_AUTO
    assert report.guard.error <= report.guard.target_error < tolerance
    assert report.guard.served_ns <= report.guard.fp32_ns
    worst = max(error_of(client, "m", model, image(seed)) for seed in range(50, 60))
    assert worst <= max(tolerance, 1e-5)


def test_a_layer_is_kept_by_its_own_name_or_that_of_its_epilogue(client):
    client.load(small_network(), "m")
    report = client.optimize("m", precision="int8", samples=images(4), keep_fp32=["bn1", "relu3"])
    assert not integer_layers(report) & {"conv1", "conv3"}
    assert integer_layers(report) >= {"conv2", "conv4", "dense"}


def test_a_cancelled_calibration_changes_nothing(client):
    client.load(chain_with_a_weak_link(400, weak=3), "m")
    request = runtime_pb2.OptimizeRequest(
        model="m", options={"precision": "PRECISION_AUTO"}, samples=some_rows(16), tolerance=0.01
    )
    call = client.stub.Optimize(request)
    assert next(call).HasField("progress")
    call.cancel()
    # Searches take turns, so this one ends after the cancelled one has.
    client.optimize("m", precision="int8", samples=some_rows(1), publish_as="later", replace=True)
    assert client.describe("m").options.precision == runtime_pb2.PRECISION_UNSPECIFIED
