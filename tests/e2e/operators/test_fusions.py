"""What exporters spell out in many layers runs as one, and gives ONNX Runtime's answers."""

import numpy as np
import pytest

from support.client import to_array
from support.diagnosis import BACKENDS, compare, first_past_tolerance, tap
from support.fusions import check
from support.onnx_builder import Builder
from support.onnx_models import make_model, run_onnxruntime

LOWEST = float(np.finfo(np.float32).min)
BATCH, TOKENS, HEADS, SIZE = 2, 19, 3, 10
WIDTH = HEADS * SIZE


def tokens(b):
    return b.input(b.random(BATCH, TOKENS, WIDTH))


def erf_gelu(b, x):
    return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, 1.4142135)), 1)), 0.5)


def tanh_gelu(b, x):
    inner = b.Mul(b.Add(x, b.Mul(b.Pow(x, 3), 0.044715)), 0.7978846)
    return b.Mul(b.Mul(x, 0.5), b.Add(b.Tanh(inner), 1))


def multiplied_gelu(b, x):
    inner = b.Mul(0.7978846, b.Add(x, b.Mul(x, b.Mul(x, b.Mul(0.044715, x)))))
    return b.Mul(x, b.Mul(0.5, b.Add(1, b.Tanh(inner))))


ACTIVATIONS = {
    "erf gelu": (erf_gelu, "Gelu"),
    "tanh gelu": (tanh_gelu, "Gelu"),
    "multiplied gelu": (multiplied_gelu, "Gelu"),
    "swish": (lambda b, x: b.Mul(b.Sigmoid(x), x), "Swish"),
    "quick gelu": (lambda b, x: b.Mul(x, b.Sigmoid(b.Mul(x, 1.702))), "Swish"),
    "hard swish": (lambda b, x: b.Mul(x, b.HardSigmoid(x, alpha=1 / 6)), "HardSwish"),
    "clipped hard swish": (lambda b, x: b.Div(b.Mul(x, b.Clip(b.Add(x, 3), 0, 6)), 6), "HardSwish"),
}

LOOKALIKES = {
    "another slope": lambda b, x: b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, 1.41)), 1)), 0.5),
    "another gate": lambda b, x: b.Mul(b.Add(x, x), b.Sigmoid(b.Add(tokens(b), x))),
    "another hard sigmoid": lambda b, x: b.Mul(x, b.HardSigmoid(x)),
    "another clip": lambda b, x: b.Div(b.Mul(x, b.Clip(b.Add(x, 3), 0, 5)), 6),
    "an inner axis": lambda b, x: normalised(b, x, axes=[1]),
    "a cube": lambda b, x: b.Div(x, b.Sqrt(b.Add(b.ReduceMean(b.Pow(x, 3), [-1]), 99))),
}


def normalised(b, x, axes=(-1,), twice=False):
    mean = b.ReduceMean(x, axes)
    centred = b.Sub(x, mean)
    deviation = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2), axes), 1e-3))
    return b.Div(b.Sub(x, mean) if twice else centred, deviation)


def rms_norm(b, x, invert):
    return b.Mul(b.random(WIDTH), b.Mul(x, invert(b.Add(b.ReduceMean(b.Mul(x, x), [-1]), 1e-3))))


NORMS = {
    "layer": lambda b, x: b.Add(b.Mul(normalised(b, x), b.random(WIDTH)), b.random(1, WIDTH)),
    "layer, bare": normalised,
    "layer, centred twice": lambda b, x: normalised(b, x, twice=True),
    "layer, two axes": lambda b, x: b.Mul(normalised(b, x, [1, 2]), b.random(TOKENS, WIDTH)),
    "rms, reciprocal": lambda b, x: rms_norm(b, x, lambda v: b.Reciprocal(b.Sqrt(v))),
    "rms, quotient": lambda b, x: rms_norm(b, x, lambda v: b.Div(1, b.Sqrt(v))),
    "rms, power": lambda b, x: rms_norm(b, x, lambda v: b.Pow(v, -0.5)),
}


def heads(b, x, perm=(0, 2, 1, 3)):
    return b.Transpose(b.Reshape(x, [0, 0, HEADS, SIZE]), perm=perm)


def merged(b, y):
    return b.Reshape(b.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def padding(b, *shape):
    """Whether each key is seen. The second row of the batch sees none."""
    seen = b.rng.random((BATCH, *shape, TOKENS)) < 0.7
    seen[1] = False
    return seen


def bert_attention(b):
    scores = b.Div(b.MatMul(heads(b, tokens(b)), heads(b, tokens(b), [0, 2, 3, 1])), 3.1)
    mask = b.input(np.where(padding(b, 1, 1), 0, LOWEST).astype(np.float32))
    return merged(b, b.MatMul(b.Softmax(b.Add(scores, mask)), heads(b, tokens(b))))


def guarded_attention(b):
    joined = b.input(b.random(BATCH, TOKENS, 3 * WIDTH))
    q, k, v = (heads(b, x) for x in b.Split(joined, axis=2, num_outputs=3, outputs=3))
    k = b.Transpose(b.Reshape(k, [-1, TOKENS, SIZE]), perm=[0, 2, 1])
    scores = b.MatMul(b.Mul(q, 0.5), b.Mul(b.Reshape(k, [BATCH, HEADS, SIZE, TOKENS]), 0.6))
    mask = b.input(np.where(padding(b, 1, TOKENS), 0, -np.inf).astype(np.float32))
    weights = b.Softmax(b.Add(mask, scores))
    return merged(b, b.MatMul(b.Where(b.IsNaN(weights), 0, weights), v))


def unbound_attention(b):
    joined = b.Transpose(b.input(b.random(BATCH, TOKENS, 3, HEADS, SIZE)), perm=[2, 0, 3, 1, 4])
    q, k, v = (b.Gather(joined, np.array(i)) for i in (0, 1, -1))
    scores = b.Mul(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), 0.3)
    scores = b.Where(b.input(~padding(b, 1, 1)), -1e4, scores)
    return merged(b, b.MatMul(b.Softmax(b.Add(scores, b.random(HEADS, TOKENS, TOKENS))), v))


def tokens_first_attention(b):
    q, k, v = (b.input(b.random(count, BATCH * HEADS, SIZE)) for count in (5, TOKENS, TOKENS))
    scores = b.MatMul(b.Transpose(q, perm=[1, 0, 2]), b.Transpose(k, perm=[1, 2, 0]))
    weights = b.Softmax(b.Where(np.tri(5, TOKENS, dtype=bool), scores, LOWEST))
    return b.Transpose(b.MatMul(weights, b.Transpose(v, perm=[1, 0, 2])), perm=[1, 0, 2])


def shared_keys_attention(b):
    q, k = b.input(b.random(BATCH, HEADS, TOKENS, SIZE)), b.input(b.random(BATCH, 1, SIZE, 7))
    return b.MatMul(b.Softmax(b.MatMul(q, k)), b.input(b.random(7, 4)))


def einsum_attention(b):
    q, k, v = (b.input(b.random(BATCH, TOKENS, HEADS, SIZE)) for _ in range(3))
    weights = b.Softmax(b.Mul(b.Einsum(q, k, equation="bqhd,bkhd->bhqk"), 0.3))
    return b.Einsum(weights, v, equation="bhqk,bkhd->bqhd")


def sliced_attention(b):
    joined = b.Transpose(b.input(b.random(BATCH, TOKENS, 3, HEADS, SIZE)), perm=[2, 0, 3, 1, 4])
    q, k, v = (b.Squeeze(b.Slice(joined, [i], [i + 1], [-5]), [0]) for i in (0, -2, 2))
    return b.MatMul(b.Softmax(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2]))), v)


def window_attention(b, images=1, bias_shape=(1, HEADS, TOKENS, TOKENS)):
    q, k, v = (b.input(b.random(4 * images, HEADS, TOKENS, SIZE)) for _ in range(3))
    scores = b.Add(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), b.random(*bias_shape))
    mask = np.where(b.rng.random((1, 4, 1, TOKENS, TOKENS)) < 0.7, 0, -100).astype(np.float32)
    scores = b.Add(b.Reshape(scores, [-1, 4, HEADS, TOKENS, TOKENS]), mask)
    return b.MatMul(b.Softmax(b.Reshape(scores, [-1, HEADS, TOKENS, TOKENS])), v)


ATTENTIONS = [
    sliced_attention,
    window_attention,
    lambda b: window_attention(b, images=2),
    einsum_attention,
    bert_attention,
    guarded_attention,
    unbound_attention,
    tokens_first_attention,
    shared_keys_attention,
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_recognised(client, name, backend):
    b = Builder()
    spell, op = ACTIVATIONS[name]
    spell(b, b.input(4 * b.random(BATCH, WIDTH)))
    assert check(client, b, backend) == [op]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_recognised(client, name, backend):
    b = Builder()
    NORMS[name](b, b.input(b.random(BATCH, TOKENS, WIDTH) + 2))
    expected = "RMSNormalization" if name.startswith("rms") else "LayerNormalization"
    assert check(client, b, backend) == [expected]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("spell", ATTENTIONS)
def test_attention_is_recognised(client, spell, backend):
    b = Builder()
    spell(b)
    assert check(client, b, backend) == ["FusedAttention"]


def test_a_bias_that_varies_along_a_reshaped_axis_is_added_by_itself(client):
    b = Builder()
    window_attention(b, images=2, bias_shape=(8, 1, 1, TOKENS))
    assert check(client, b).count("Add") == 2


def cast_attention(b):
    scores = b.MatMul(heads(b, tokens(b)), heads(b, tokens(b), [0, 2, 3, 1]))
    weights = b.Cast(b.Softmax(b.Cast(b.Div(scores, 3.1), to=1)), to=10)
    return merged(b, b.MatMul(weights, heads(b, tokens(b))))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("spell", "op"),
    [
        (unbound_attention, "FusedAttention"),
        (cast_attention, "FusedAttention"),
        (lambda b: erf_gelu(b, tokens(b)), "Gelu"),
        (lambda b: tanh_gelu(b, tokens(b)), "Gelu"),
        (lambda b: NORMS["layer"](b, tokens(b)), "LayerNormalization"),
        (lambda b: NORMS["layer, bare"](b, tokens(b)), "LayerNormalization"),
    ],
)
def test_formulas_are_recognised_in_an_fp16_file(client, spell, op, backend):
    b = Builder()
    spell(b)
    for arrays in (b.inputs, b.constants):
        arrays.update({k: v.astype(np.float16) for k, v in arrays.items() if v.dtype == np.float32})
    ops = check(client, b, backend, tolerance=4 * np.finfo(np.float16).eps)
    assert [name for name in ops if not name.startswith("Convert")] == [op]


def test_an_fp32_model_that_rounds_its_attention_weights_still_does(client):
    b = Builder()
    weights = b.Softmax(b.MatMul(b.input(b.random(5, SIZE)), b.input(b.random(SIZE, 7))))
    b.MatMul(b.Cast(b.Cast(weights, to=10), to=1), b.input(b.random(7, 4)))
    assert check(client, b, tolerance=np.finfo(np.float16).eps).count("Cast") == 2


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_formula_that_only_looks_alike_is_left(client, name):
    b = Builder()
    LOOKALIKES[name](b, tokens(b))
    assert set(check(client, b)) <= {node.op_type for node in b.nodes}


def test_heads_that_are_not_evenly_spaced_are_moved_first(client):
    b = Builder()
    shuffled = b.Transpose(b.input(b.random(4, 3, SIZE)), perm=[1, 0, 2])
    x = b.Reshape(shuffled, [2, 6, SIZE])
    b.MatMul(b.Softmax(b.MatMul(x, b.Transpose(x, perm=[0, 2, 1]))), x)
    assert check(client, b) == ["Transpose", "FusedAttention"]


def test_attention_weights_that_are_an_output_are_computed(client):
    b = Builder()
    result = bert_attention(b)
    weights = next(node.output[0] for node in b.nodes if node.op_type == "Softmax")
    assert "Softmax" in check(client, b, outputs=[result, weights])


@pytest.mark.parametrize(
    ("equation", "op"),
    [
        ("abc,cde->abde", "MatMul"),
        ("abcd,cde->abe", "MatMul"),
        ("abc,dc->abd", "Gemm"),
        ("abc,dce->abde", "Einsum"),
        ("abb,bc->ac", "Einsum"),
    ],
)
def test_an_einsum_with_weights_is_a_product_unless_they_would_move(client, equation, op):
    b = Builder()
    sizes = {"a": 2, "b": 5, "c": 7, "d": 3, "e": 19}
    x, weights = (b.random(*map(sizes.get, term)) for term in equation.split("->")[0].split(","))
    b.Einsum(b.input(x), weights, equation=equation)
    assert check(client, b) == [op]


@pytest.mark.parametrize(
    ("equation", "ops"),
    [
        ("abc->abc", []),
        ("abc->cab", ["Transpose"]),
        ("abc->ca", ["ReduceSum", "Transpose"]),
        ("b,c->cb", ["Mul"]),
        ("abc,abc->ab", ["Mul", "ReduceSum"]),
        ("abc,cd->bd", ["ReduceSum", "MatMul"]),
        ("ab,bcd,ad->ac", ["MatMul", "MatMul"]),
        ("abb->ab", ["Einsum"]),
    ],
)
def test_an_einsum_is_spelt_out_unless_it_takes_a_diagonal(client, equation, ops):
    b = Builder()
    sizes = {"a": 2, "b": 5, "c": 7, "d": 3}
    terms = equation.split("->")[0].split(",")
    b.Einsum(*(b.input(b.random(*map(sizes.get, term))) for term in terms), equation=equation)
    assert check(client, b) == ops


@pytest.mark.parametrize("op", ["BatchNormalization", "InstanceNormalization"])
def test_a_norm_before_any_convolution_keeps_its_planes(client, op):
    b = Builder()
    statistics = [b.random(3), 1 + b.random(3) ** 2] if op == "BatchNormalization" else []
    getattr(b, op)(b.input(b.random(2, 3, 8, 8)), b.random(3), b.random(3), *statistics)
    assert check(client, b) == [op]


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_one_hot_product_is_a_lookup_if_its_table_is_finite(client, spoilt):
    b = Builder()
    numbers = b.input(np.arange(-3, 13, dtype=np.int32).reshape(2, 8, 1))
    table = b.random(9, WIDTH)
    table[4, 5] = np.inf if spoilt else 1
    b.MatMul(b.Cast(b.Equal(numbers, np.arange(9, dtype=np.int32)), to=1), table)
    assert ("MatMul" in check(client, b)) == spoilt


def test_a_layout_lasts_through_idle_slices_and_flattened_pixels(client):
    b = Builder()
    image = b.Conv(b.input(b.random(2, 3, 8, 8)), b.random(5, 3, 2, 2), strides=[2, 2])
    b.Transpose(b.Reshape(b.Slice(image, [0], [99], [2]), [0, 0, -1]), perm=[0, 2, 1])
    assert check(client, b) == ["Transpose", "Conv"]


def feed_forward(b):
    x = tokens(b)
    hidden = b.Gemm(b.Reshape(x, [-1, WIDTH]), b.random(WIDTH, 70) / 6, b.random(70))
    hidden = tanh_gelu(b, b.Reshape(hidden, [BATCH, TOKENS, 70]))
    result = b.Gemm(b.Reshape(hidden, [-1, 70]), b.random(70, WIDTH) / 8)
    return b.Add(x, b.Reshape(result, [BATCH, TOKENS, WIDTH]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_products_take_in_what_follows_a_reshape(client, backend):
    b = Builder()
    feed_forward(b)
    assert check(client, b, backend) == ["Gemm", "Gemm"]


@pytest.mark.parametrize("spell", [feed_forward, bert_attention])
def test_fused_tensors_can_be_tapped_and_compared(client, spell):
    b = Builder()
    spell(b)
    check(client, b)
    inner = next(node.output[0] for node in b.nodes if node.op_type in ("Tanh", "Softmax"))
    expected = run_onnxruntime(make_model(b.nodes, b.inputs, b.constants, [inner]), b.inputs)
    (tapped,) = tap(client, "fused", b.inputs, inner).taps
    np.testing.assert_allclose(to_array(tapped.tensor), expected[inner], atol=1e-6)
    comparison = compare(client, "fused", b.inputs, tolerance=1e-5)
    assert comparison.layers
    assert first_past_tolerance(comparison) is None
