"""The random operators, judged by their distributions."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from support.client import data_type
from support.onnx_models import make_model, one_node_model

SHAPE = (100, 200)
X = {"x": np.zeros(SHAPE, np.float32)}


def noise_model(op, **attributes):
    if op.endswith("Like"):
        return one_node_model(op, X, **attributes)
    return make_model([make_node(op, [], ["y"], shape=SHAPE, **attributes)], X)


def normal_cdf(mean, scale):
    return np.vectorize(lambda y: (1 + math.erf((y - mean) / scale / math.sqrt(2))) / 2)


@pytest.mark.parametrize("suffix", ["", "Like"])
@pytest.mark.parametrize(
    ("op", "attributes", "cdf"),
    [
        ("RandomNormal", {}, normal_cdf(0, 1)),
        ("RandomNormal", {"mean": -3.0, "scale": 0.5}, normal_cdf(-3, 0.5)),
        ("RandomUniform", {}, lambda y: y),
        ("RandomUniform", {"low": -2.0, "high": 6.0}, lambda y: (y + 2) / 8),
    ],
)
def test_distribution(client, op, suffix, attributes, cdf):
    client.load(noise_model(op + suffix, seed=1.0, **attributes), "noise")
    y = client.execute("noise", X)["y"]
    assert (y.dtype, y.shape) == (np.float32, SHAPE)
    y = y.ravel()
    # Kolmogorov and Smirnov's statistic, and the correlation of neighbours, at the 0.1% level.
    assert np.abs(cdf(np.sort(y)) - np.arange(y.size) / y.size).max() < 1.95 / math.sqrt(y.size)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 3.3 / math.sqrt(y.size)


def test_a_seed_fixes_the_noise(client):
    results = []
    for seed in (1.0, 1.0, 2.0):
        client.load(noise_model("RandomNormalLike", seed=seed), "noise")
        results.append(client.execute("noise", X)["y"])
    assert np.array_equal(results[0], results[1])
    assert not np.array_equal(results[0], results[2])


@pytest.mark.parametrize("precision", ["unspecified", "fp16"])
def test_noise_of_a_known_shape_is_not_folded(client, precision):
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("ConstantOfShape", ["shape"], ["zeros"]),
        make_node("RandomNormalLike", ["zeros"], ["like"]),
        make_node("RandomUniform", [], ["plain"], shape=[64]),
    ]
    client.load(make_model(nodes, X, outputs=["like", "plain"]), "noise")
    client.optimize("noise", precision=precision)
    first, second = client.execute("noise", X), client.execute("noise", X)
    assert not any(np.array_equal(first[name], second[name]) for name in first)


def test_dtype_overrides_that_of_the_input(client):
    inputs = {"x": np.zeros(3, np.int64)}
    client.load(one_node_model("RandomUniformLike", inputs, dtype=TensorProto.DOUBLE), "noise")
    assert client.execute("noise", inputs)["y"].dtype == np.float64


def assert_frequencies(hits, chances, draws):
    """Within four standard deviations, and so exact for what is certain."""
    assert np.all(np.abs(hits - chances * draws) <= 4 * np.sqrt(draws * chances * (1 - chances)))


@pytest.mark.parametrize("dtype", [None, TensorProto.BOOL, TensorProto.INT64])
def test_bernoulli_gives_one_with_the_chance_that_it_is_given(client, dtype):
    chances = np.array([0, 0.01, 0.3, 0.9, 1])
    inputs = {"x": np.tile(chances, (5000, 1))}
    client.load(one_node_model("Bernoulli", inputs, seed=3.0, dtype=dtype), "noise")
    y = client.execute("noise", inputs)["y"]
    assert data_type(y.dtype) == (dtype or TensorProto.DOUBLE)
    assert set(y.ravel().tolist()) == {0, 1}
    assert_frequencies(y.sum(0), chances, len(y))


def test_multinomial_draws_by_the_softmax_of_each_row(client):
    chances = np.array([[0.1, 0, 0.6, 0.3], [0, 0.5, 0.5, 0], [0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        inputs = {"x": np.float32(np.log(chances) + np.array([[0], [500], [-500]]))}
    client.load(one_node_model("Multinomial", inputs, seed=3.0, sample_size=5000), "noise")
    y = client.execute("noise", inputs)["y"]
    assert (y.dtype, y.shape) == (np.int32, (3, 5000))
    assert_frequencies(np.array([np.bincount(row, minlength=4) for row in y]), chances, 5000)
