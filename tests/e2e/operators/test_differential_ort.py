"""ONNX Runtime's own operators, on both backends, against ONNX Runtime."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

from differential import Case, Draw, check_case, compare
from support.onnx_models import run_onnxruntime

f32, i8, i32, i64, u8 = np.float32, np.int8, np.int32, np.int64, np.uint8


def case(op, operands, attributes=None, outputs=1, tolerance=2e-5, **options):
    domain = "" if op == "SimplifiedLayerNormalization" else "com.microsoft"
    return Case(op, operands, attributes or {}, outputs, 21, tolerance, domain=domain, **options)


def maybe(draw, operand, probability=0.5):
    return operand if draw.chance(probability) else None


def small(draw, *shape):
    return draw.tensor(shape, f32, -1, 1)


def gelu(draw, op):
    shape = draw.shape(1)
    x, bias = draw.tensor(shape), draw.tensor(shape[-1:])
    if op == "QuickGelu":
        return case(op, [x], draw.some(alpha=draw.choice([1.0, 0.5, -2.0])))
    return case(op, [x, bias] if op == "BiasGelu" or (op == "FastGelu" and draw.chance()) else [x])


def fused_matmul(draw, op):
    stack = [draw.integer(1, 3) for _ in range(draw.integer(0, 2))]
    rows, depth, columns = (draw.choice([1, 3, 17]) for _ in range(3))
    moves_batch = bool(stack) and draw.chance(0.4)
    attributes, operands = draw.some(alpha=0.3), []
    for side, matrix in ("A", [rows, depth]), ("B", [depth, columns]):
        attributes[f"trans{side}"] = draw.integer(0, 1)
        first, second = matrix[:: -1 if attributes[f"trans{side}"] else 1]
        shape = [*(stack if moves_batch else draw.narrowed(stack)), first, second]
        if moves_batch and draw.chance(0.7):
            attributes[f"transBatch{side}"], shape = 1, [first, *stack, second]
        elif not moves_batch and draw.chance(0.15):
            shape = [depth]
        operands.append(small(draw, *shape))
    return case(op, operands, attributes)


def fused_conv(draw, op):
    activation, parameters = draw.choice(
        [
            ("Relu", []),
            ("Tanh", []),
            ("Sigmoid", []),
            ("LeakyRelu", [0.3]),
            ("Clip", [-0.5, 1.5]),
            ("HardSigmoid", [0.3, 0.4]),
        ]
    )
    group, side = draw.integer(1, 2), draw.integer(3, 9)
    attributes = {"activation": activation, "group": group, "pads": [1] * 4}
    if parameters:
        attributes["activation_params"] = parameters
    operands = [small(draw, 2, 3 * group, side, side), small(draw, 4, 3, 3, 3)]
    operands += [maybe(draw, small(draw, 4)), maybe(draw, small(draw, 2, 4, side, side))]
    return case(op, operands, attributes, data=[0, 3])


GEMM_ACTIVATIONS = {
    "Elu": {"alpha": 0.7},
    "HardSigmoid": {"alpha": 0.3, "beta": 0.4},
    "LeakyRelu": {"alpha": 0.3},
    "Relu": {},
    "Selu": {"alpha": 1.2, "gamma": 0.8},
    "Sigmoid": {},
    "Softplus": {},
    "Softsign": {},
    "Tanh": {},
    "ThresholdedRelu": {"alpha": 0.2},
}


def fused_gemm(draw, op):
    activation = draw.choice(list(GEMM_ACTIVATIONS))
    attributes = {f"activation_{name}": x for name, x in GEMM_ACTIVATIONS[activation].items()}
    attributes |= {"activation": activation} | draw.some(alpha=0.5, beta=2.0, transA=1, transB=1)
    a, b = small(draw, 3, 9), small(draw, 9, 17)
    operands = [a.T if "transA" in attributes else a, b.T if "transB" in attributes else b]
    return case(op, [*operands, maybe(draw, small(draw, 17))], attributes, data=[0])


def simplified_norm(draw, op):
    shape = draw.shape(1)
    axis = draw.axis(len(shape))
    operands = [draw.tensor(shape), draw.tensor(shape[axis:])]
    return case(op, operands, {"axis": axis} | draw.some(epsilon=0.1), draw.integer(1, 2))


def skip_norm(draw, op):
    shape = [draw.integer(1, 3), draw.integer(1, 5), draw.choice([8, 17, 64])]
    skip = draw.choice([shape, shape, shape[1:], [1, *shape[1:]]])
    vectors = [maybe(draw, draw.tensor(shape[-1:])) for _ in range(1 if "Simplified" in op else 2)]
    operands = [draw.tensor(shape), draw.tensor(skip), draw.tensor(shape[-1:]), *vectors]
    return case(op, operands, draw.some(epsilon=0.1), draw.choice([1, 4]), data=[0, 1])


def right_padded(draw, batch, length):
    return (np.arange(length) < draw.tensor([batch, 1], i32, 1, length)).astype(i32)


def embedding(draw, op):
    batch, tokens, width = draw.integer(1, 3), draw.integer(1, 7), draw.choice([8, 17])
    segments = maybe(draw, draw.tensor([batch, tokens], i32, 0, 1))
    operands = [draw.tensor([batch, tokens], i32, 0, 10), segments]
    shapes = [[11, width], [7, width], [2, width], [width], [width]]
    quantised = op.startswith("Q")
    parameters = [draw.tensor(s, u8, 0, 255) if quantised else draw.tensor(s) for s in shapes]
    present = [i != 2 or segments is not None for i in range(5)]
    operands += [x if is_there else None for x, is_there in zip(parameters, present, strict=True)]
    operands.append(maybe(draw, right_padded(draw, batch, tokens)))
    if quantised:
        operands += [draw.tensor([], f32, 0.01, 0.03) if is_there else None for is_there in present]
        operands += [draw.tensor([], u8, 100, 150) if is_there else None for is_there in present]
    else:
        operands.append(maybe(draw, draw.tensor([draw.choice([1, batch]), tokens], i32, 0, 6)))
    outputs = draw.integer(2, 2 if quantised else 3)
    return case(op, operands, draw.some(epsilon=0.1), outputs, data=[0, 1, 7])


def padding_mask(draw, batch, queries, keys, forms):
    """Each query sees the first key that its row has, so that no scores are all masked."""
    form = draw.choice(forms)
    ends = draw.tensor([batch], i32, 1, keys)
    if form == "ends":
        return ends
    if form == "ranges":
        return np.concatenate([ends, draw.tensor([batch], i32, 0, keys) % ends])
    shapes = {"keys": [batch, keys], "pairs": [batch, queries, keys], "one": [batch, 1]}
    if form not in shapes:
        return None
    mask = draw.tensor(shapes[form], i32, 0, 1)
    mask[..., 0] = 1
    return mask


def score_bias(draw, batch, heads, queries, keys):
    shape = [draw.choice([1, batch]), draw.choice([1, heads]), queries, keys]
    return maybe(draw, draw.tensor(shape, f32, -2, 2), 0.4)


def attention_settings(draw, heads):
    attributes = {"num_heads": heads, "unidirectional": draw.integer(0, 1)}
    return attributes | draw.some(scale=0.3, mask_filter_value=draw.choice([-3.0, -1e4]))


def self_attention(draw, op):
    batch, heads, tokens = draw.integer(1, 3), draw.integer(1, 3), draw.choice([1, 2, 5, 19])
    width, size, past = draw.choice([5, 16]), draw.choice([4, 8, 17]), draw.choice([0, 0, 3])
    attributes = attention_settings(draw, heads)
    sizes = [heads * size] * 3
    if op == "Attention" and not past and draw.chance(0.3):
        sizes[2] = heads * draw.choice([3, 9])
        attributes["qkv_hidden_sizes"] = sizes
    forms = [None, "ends", "keys", "pairs", "one"]
    forms += [] if attributes["unidirectional"] else ["ranges"]
    mask = padding_mask(draw, batch, tokens, past + tokens, forms)
    cache = small(draw, 2, batch, heads, past, size) if past else None
    bias, outputs = small(draw, sum(sizes)), 2 if past else 1
    if op == "Attention":
        operands = [small(draw, batch, tokens, width), small(draw, width, sum(sizes)), bias, mask]
        operands += [cache, None if past else score_bias(draw, batch, heads, tokens, tokens)]
        return case(op, operands, attributes, outputs, data=[0, 3, 4, 5])
    # Seven bits, so that ONNX Runtime's sums cannot saturate on a processor without VNNI.
    kind, per_column = draw.choice([i8, u8]), draw.choice([[], [sum(sizes)]])
    operands = [
        draw.tensor([batch, tokens, width], u8, 0, 255),
        draw.tensor([width, sum(sizes)], kind, -63, 63),
        bias,
        f32(0.01),
        draw.tensor(per_column, f32, 0.005, 0.015),
        mask,
        u8(120),
        maybe(draw, draw.tensor(per_column, kind, 0, 30)),
        cache,
    ]
    return case(op, operands, attributes, outputs, tolerance=1e-4, data=[0, 3, 5, 6, 8])


def multi_head_attention(draw, op):
    batch, heads, queries = draw.integer(1, 3), draw.integer(1, 3), draw.choice([1, 2, 5, 19])
    size, past = draw.choice([4, 8, 17]), draw.choice([0, 0, 3])
    attributes = attention_settings(draw, heads)
    keys = queries if draw.chance(0.6) else draw.integer(1, 9)
    split = not past and draw.chance(0.3)
    value_size = size if past or split else draw.choice([size, 6])
    operands = [small(draw, batch, queries, heads * size)]
    for width in (size, value_size):
        shape = (heads, keys, width) if split else (keys, heads * width)
        operands.append(small(draw, batch, *shape))
    operands += [
        maybe(draw, small(draw, heads * (2 * size + value_size))),
        padding_mask(draw, batch, queries, past + keys, [None, "ends", "keys", "pairs"]),
        score_bias(draw, batch, heads, queries, past + keys),
    ]
    if past:
        operands += [small(draw, batch, heads, past, size) for _ in range(2)]
    outputs = 3 if past or (not split and value_size == size and draw.chance(0.3)) else 1
    return case(op, operands, attributes, outputs)


def group_query_attention(draw, op):
    """A prompt that may be padded, one more token for each row, or more of a single prompt."""
    stage = draw.choice(["prompt", "token", "more"])
    batch = 1 if stage == "more" else draw.integer(1, 3)
    key_heads, size = draw.integer(1, 2), draw.choice([16, 32])
    heads = key_heads * draw.integer(1, 3)
    tokens = 1 if stage == "token" else draw.choice([2, 5, 19])
    total = tokens if stage == "prompt" else tokens + draw.integer(1, 20)
    lengths = draw.tensor([batch], i32, 1, total)
    lengths[0] = total
    attributes = {"num_heads": heads, "kv_num_heads": key_heads} | draw.some(scale=0.3)
    rare = {"softcap": 2.0, "local_window_size": draw.integer(1, 6), "smooth_softmax": 1}
    attributes |= {name: value for name, value in rare.items() if draw.chance(0.3)}
    if "local_window_size" not in attributes and draw.chance(0.2):
        attributes["causal"] = 0
    if "local_window_size" in attributes and stage == "prompt":
        lengths[:] = total  # ONNX Runtime's kernels disagree on padding that is past the window

    operands = [small(draw, batch, tokens, n * size) for n in (heads, key_heads, key_heads)]
    if draw.chance(0.3):
        operands = [np.concatenate(operands, axis=-1), None, None]
    room = draw.choice([total - tokens, total + 3])
    operands += [small(draw, batch, key_heads, room, size) for _ in range(2)]
    operands += [lengths - 1, i32(total), None, None, None]
    if draw.chance():
        attributes |= {"do_rotary": 1, "rotary_interleaved": draw.integer(0, 1)}
        pairs = draw.choice([8, size // 2])
        operands[7:9] = (small(draw, 48, pairs) for _ in range(2))
        operands[9] = maybe(draw, draw.tensor([batch, tokens], i64, 0, 28), 0.3)
    operands += [
        score_bias(draw, batch, heads, tokens, total),
        maybe(draw, small(draw, heads), 0.3),
    ]
    return case(op, operands, attributes, 3, data=[0, 1, 2, 3, 4, 5, 6, 9])


def rotary(draw, op):
    batch, heads, tokens, pairs = (draw.integer(1, 4) for _ in range(4))
    attributes, size = draw.some(interleaved=1), 2 * pairs
    if draw.chance():
        attributes |= {"rotary_embedding_dim": size, "num_heads": heads}
        size += 4
    shape = [batch, heads, tokens, size] if draw.chance() else [batch, tokens, heads * size]
    positions = draw.tensor([batch, tokens] if draw.chance() else [1], i64, 0, 5)
    operands = [draw.tensor(shape), positions, small(draw, 10, pairs), small(draw, 10, pairs)]
    return case(op, operands, attributes, data=[0, 1])


OPERATORS = [
    *[(op, gelu, 4) for op in ("Gelu", "BiasGelu", "FastGelu", "QuickGelu")],
    ("FusedMatMul", fused_matmul, 20),
    ("FusedConv", fused_conv, 12),
    ("FusedGemm", fused_gemm, 20),
    ("SimplifiedLayerNormalization", simplified_norm, 8),
    *[(f"Skip{kind}LayerNormalization", skip_norm, 8) for kind in ("", "Simplified")],
    *[(f"{kind}EmbedLayerNormalization", embedding, 8) for kind in ("", "Q")],
    ("Attention", self_attention, 40),
    ("QAttention", self_attention, 15),
    ("MultiHeadAttention", multi_head_attention, 40),
    ("GroupQueryAttention", group_query_attention, 40),
    ("RotaryEmbedding", rotary, 12),
]


@pytest.mark.parametrize(("op", "draw_case", "rounds"), OPERATORS, ids=[o[0] for o in OPERATORS])
def test_agrees_with_onnxruntime(client, op, draw_case, rounds):
    compare(client, op, draw_case, rounds=rounds)


def by_onnxruntime(node):
    return list(run_onnxruntime(*node.build()).values())


@pytest.mark.parametrize(("op", "draw_case"), [o[:2] for o in OPERATORS if o[0][0] != "Q"])
def test_in_fp16(client, op, draw_case):
    """Judged in fp32. Each layer of the lowering rounds its own result."""
    drawn = draw_case(Draw(16), op)
    halves = [np.float16(x) if x is not None and x.dtype == f32 else x for x in drawn.operands]
    wide = [f32(x) if x is not None and x.dtype == np.float16 else x for x in halves]
    first = by_onnxruntime(replace(drawn, operands=wide))[0]
    check_case(client, replace(drawn, operands=halves, tolerance=0.02), [np.float16(first)])


# ONNX Runtime runs what follows only on GPUs. Each is judged by its definition in terms of others.


def standard(op, *operands, **attributes):
    return by_onnxruntime(Case(op, operands, attributes, opset=21))[0]


def test_fused_sums_and_gelus(client):
    draw = Draw(1)
    x, skip, bias, w = small(draw, 2, 3, 8), small(draw, 2, 3, 8), small(draw, 8), small(draw, 8, 8)
    check_case(client, case("BiasAdd", [x, bias, skip]), [x + bias + skip])
    left, right = np.split(x + bias, 2, axis=-1)
    check_case(client, case("BiasSplitGelu", [x, bias]), [left * standard("Gelu", right)])
    expected = standard("Gelu", x @ w + bias, approximate="tanh")
    check_case(client, case("GemmFastGelu", [x, w, bias]), [expected])


def channels_first(x):
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2))


def test_images_with_their_channels_last(client):
    draw = Draw(2)
    x, w, (gamma, beta, bias) = small(draw, 2, 5, 4, 6), small(draw, 6, 3, 2, 6), small(draw, 3, 6)
    expected = standard("Conv", channels_first(x), channels_first(w), bias, strides=[2, 1])
    convolution = case("NhwcConv", [x, w, bias], {"strides": [2, 1]})
    check_case(client, convolution, [expected.transpose(0, 2, 3, 1)])

    def normalised(image):
        y = standard("GroupNormalization", channels_first(image), gamma, beta, num_groups=3)
        return y.transpose(0, 2, 3, 1)

    plain, swish = ({"groups": 3, "activation": activation} for activation in (0, 1))
    y = normalised(x)
    check_case(client, case("GroupNorm", [x, gamma, beta], swish), [y / (1 + np.exp(-y))])
    planar = case("GroupNorm", [channels_first(x), gamma, beta], plain | {"channels_last": 0})
    check_case(client, planar, [channels_first(y)])
    for skip in small(draw, *x.shape), small(draw, 2, 1, 1, 6), small(draw, 2, 6):
        total = x + bias + (skip if skip.ndim == 4 else skip[:, None, None])
        node = case("SkipGroupNorm", [x, gamma, beta, skip, bias], plain, 2)
        check_case(client, node, [normalised(total), total])


def test_packed_operands(client):
    draw, heads = Draw(3), {"num_heads": 2}
    packed, bias = small(draw, 2, 5, 2, 3, 4), small(draw, 24)
    q, k, v = (packed[:, :, :, i].reshape(2, 5, 8) for i in range(3))
    expected = by_onnxruntime(case("MultiHeadAttention", [q, k, v, bias], heads))
    check_case(client, case("MultiHeadAttention", [packed, None, None, bias], heads), expected)
    pairs = np.ascontiguousarray(packed[:, :, :, 1:])
    check_case(client, case("MultiHeadAttention", [q, pairs, None, bias], heads), expected)


def test_a_square_mask_is_read_at_the_new_positions(client):
    draw, heads = Draw(4), {"num_heads": 2}
    square = draw.tensor([2, 1, 8, 8], i32, 0, 1)
    square[..., 0] = 1
    operands = [small(draw, 2, 2, 6), small(draw, 6, 24), small(draw, 24)]
    past, pairs = small(draw, 2, 2, 2, 3, 4), np.ascontiguousarray(square[:, 0, 3:5, :5])
    expected = by_onnxruntime(case("Attention", [*operands, pairs, past], heads, 2))
    check_case(client, case("Attention", [*operands, square, past], heads, 2), expected)


@pytest.mark.parametrize("rotated", [0, 32])
def test_attention_rotates_as_gpt_neox(client, rotated):
    draw, heads, size = Draw(5), {"num_heads": 2}, 64
    x, w, bias = small(draw, 2, 4, 3), small(draw, 3, 6 * size), small(draw, 6 * size)
    past, pairs = small(draw, 2, 2, 2, 3, size), (rotated or size) // 2
    angles = f32(np.arange(7)[:, None] / 10000 ** (np.arange(pairs) / pairs))
    tables, partly = [i64([3]), np.cos(angles), np.sin(angles)], {"rotary_embedding_dim": rotated}
    q, k, v = np.split(x @ w + bias, 3, axis=-1)
    q, k = (
        by_onnxruntime(case("RotaryEmbedding", [z, *tables], heads | partly))[0] for z in (q, k)
    )
    operands = [q, k, v, None, None, None, *past]
    y, *present = by_onnxruntime(case("MultiHeadAttention", operands, heads, 3))
    node = case("Attention", [x, w, bias, None, past], heads | partly | {"do_rotary": 1}, 2)
    check_case(client, node, [y, np.stack(present)])


def test_the_scores_of_multi_head_attention(client):
    draw = Draw(6)
    operands = [small(draw, 2, tokens, 8) for tokens in (3, 5, 5)]
    operands += [None, i32([5, 2]), small(draw, 1, 2, 3, 5)]
    node = case("MultiHeadAttention", operands, {"num_heads": 2, "mask_filter_value": -3.0}, 4)
    model, inputs = node.build()
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT  # ONNX Runtime asks for it
    check_case(client, node, list(run_onnxruntime(model, inputs).values()))
