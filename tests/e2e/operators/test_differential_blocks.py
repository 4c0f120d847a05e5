"""Weights that stay in blocks of codes, against ONNX Runtime and the standard's evaluator."""

from dataclasses import replace

import grpc
import ml_dtypes as ml
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import ValueInfoProto, helper
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat
from test_differential_compact import SMALL_INTEGERS, STORED, draw_codes
from test_differential_quant import MicrosoftCase

from differential import BACKENDS, Difference, Draw, by_onnxruntime, check_case, compare
from support.block_models import quantise_in_blocks
from support.client import refused
from support.diagnosis import execute
from support.onnx_models import make_model, run_onnxruntime

f16, f32, u8 = np.float16, np.float32, np.uint8
INVALID = grpc.StatusCode.INVALID_ARGUMENT
WEIGHTS = [False, *[True] * 5]  # which operands of a product are constants


def any_bytes(draw, *shape):
    return draw.tensor(shape, u8, 0, 255)


def draw_rows(draw, depth):
    return draw.tensor([*draw.choice([(), (1,), (2,), (3, 5)]), depth], f32, -1, 1)


def draw_nbits(draw, op):
    bits, block = draw.choice([2, 4, 4, 8]), draw.choice([16, 32, 64, 128, 256])
    k, n = draw.choice([7, 32, 50, 96, 300]), draw.choice([1, 5, 16, 37])
    blocks = -(-k // block)
    scales = draw.tensor(draw.choice([(n, blocks), (n * blocks,)]), f32, -1, 1) / 2**bits
    zero_points = draw.choice([None, any_bytes(draw, n, -(-blocks * bits // 8))])
    groups, level = None, draw.choice([0, 1, 4] if bits > 2 else [0, 1])
    if bits == 4 and draw.chance(0.3):
        zero_points = draw.tensor(scales.shape, f32, 0, 15)
    elif bits == 4 and draw.chance(0.6):
        in_order = np.int32(np.arange(k) // block)
        groups, level = draw.choice([in_order, draw.rng.permutation(in_order)]), 0
    operands = [draw_rows(draw, k), any_bytes(draw, n, blocks, block * bits // 8), scales]
    operands += [zero_points, groups, draw.choice([None, draw.tensor([n])])]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": level}
    return MicrosoftCase(op, operands, attributes, tolerance=1e-5, data=[0])


def draw_bnb4(draw, op):
    k, n, block = draw.choice([7, 32, 48, 128]), draw.choice([1, 5, 37]), draw.choice([16, 64])
    transposed = draw.chance(0.8)
    operands = [draw_rows(draw, k if transposed else n), any_bytes(draw, (k * n + 1) // 2)]
    operands.append(draw.tensor([-(-k * n // block)], f32, 0, 1))
    attributes = {"K": k, "N": n, "block_size": block, "quant_type": draw.integer(0, 1)}
    attributes["transB"] = int(transposed)
    return MicrosoftCase(op, operands, attributes, tolerance=1e-5, data=[0])


def draw_gather(draw, op):
    dtype = draw.choice([u8, u8, ml.int4, ml.uint4, ml.float8_e4m3fn, ml.float4_e2m1fn])
    shape = [draw.choice([3, 20]), *[2] * draw.chance(), draw.choice([8, 24, 136])]
    block, bits = draw.choice([16, 32]), draw.choice([2, 4, 8]) if dtype == u8 else 4
    rank = len(shape)
    gather_axis, axis = (0, rank - 1) if dtype == u8 else (draw.axis(rank), draw.axis(rank) % rank)
    each = list(shape)
    each[axis] = -(-shape[axis] // block)
    if dtype == u8:
        data = any_bytes(draw, *shape[:-1], shape[-1] * bits // 8)
        zero_points = any_bytes(draw, *each[:-1], -(-each[-1] * bits // 8))
    else:
        data, zero_points = draw_codes(draw, shape, dtype), draw_codes(draw, each, dtype)
    if dtype not in (u8, *SMALL_INTEGERS):
        zero_points = None
        each[axis - 1] = draw.choice([1, each[axis - 1]])
        each[axis], block = draw.choice([(each[axis], block), (1, 0)])
    reach = shape[gather_axis] + 1  # and so a few that are out of range
    indices = draw.tensor(draw.shape(0, 2), draw.choice([np.int32, np.int64]), -reach, reach)
    operands = [data, indices, draw.tensor(each), draw.choice([None, zero_points])]
    attributes = {"gather_axis": gather_axis, "quantize_axis": axis, "block_size": block}
    return MicrosoftCase(op, operands, attributes | {"bits": bits}, data=[1])


def with_constant_weights(case):
    return list(run_onnxruntime(*case.build(WEIGHTS)).values())


def by_dense_weights(case):
    a, *weights = case.operands
    identity = np.eye(case.attributes["K"], dtype=f32)
    transposed = case.attributes | {"transB": 1}
    (dense,) = by_onnxruntime(replace(case, operands=[identity, *weights], attributes=transposed))
    return [a @ dense.T]


def by_groups(case):
    a, codes, scales, zero_points, groups, bias = case.operands
    n = len(codes)
    codes, zero_points = (
        np.stack([x & 15, x >> 4], -1).reshape(n, -1).astype(f32) for x in (codes, zero_points)
    )
    weights = (codes[:, : len(groups)] - zero_points[:, groups]) * scales.reshape(n, -1)[:, groups]
    return [a @ weights.T + (0 if bias is None else bias)]


def test_matmul_nbits(client):
    ignores_zero_points = Difference(
        "it ignores packed zero points if there is a g_idx",
        lambda case: case.operands[3] is not None and case.operands[4] is not None,
        by_groups,
    )
    rounds_input = Difference(
        "it takes up an accuracy_level only if the weights are constant",
        lambda case: case.attributes["accuracy_level"] == 4,
        with_constant_weights,
    )
    compare(client, "MatMulNBits", draw_nbits, [rounds_input, ignores_zero_points], rounds=30)


def test_matmul_bnb4(client):
    untransposed = Difference(
        "it transposes B even with transB=0",
        lambda case: not case.attributes["transB"],
        by_dense_weights,
    )
    compare(client, "MatMulBnb4", draw_bnb4, [untransposed])


def test_gather_block_quantized(client):
    for seed in range(24):
        case = draw_gather(Draw(seed), "GatherBlockQuantized")
        constant = [True, False, True, True]  # NumPy has no way to hand ONNX Runtime such types
        check_case(client, case, list(run_onnxruntime(*case.build(constant)).values()), constant)


def nbits(**changes):
    draw = Draw(1)
    operands = [draw.tensor([2, 32]), any_bytes(draw, 3, 2, 8), draw.tensor([3, 2], f32, 0, 0.1)]
    operands += [None] * 3
    for index, name in enumerate(["a", "b", "scales", "zero_points", "g_idx", "bias"]):
        operands[index] = changes.pop(name, operands[index])
    attributes = {"K": 32, "N": 3, "block_size": 16} | changes
    return MicrosoftCase("MatMulNBits", operands, attributes, tolerance=1e-5)


def test_an_empty_matrix_leaves_the_bias(client):
    case = nbits(b=np.zeros((0, 2, 8), u8), bias=f32([1, 2, 3]))
    check_case(client, case, [f32([[1, 2, 3]] * 2)], WEIGHTS)


def test_halves_are_multiplied_in_fp32(client):
    case = nbits()
    a, b, scales = f16(case.operands[0]), case.operands[1], f16(case.operands[2])
    (expected,) = by_onnxruntime(replace(case, operands=[f32(a), b, f32(scales)]))
    check_case(client, replace(case, operands=[a, b, scales]), [f16(expected)], WEIGHTS)
    layers = client.optimize("case").layers
    assert [each.kernel for each in layers if each.op == "MatMulNBits"] == ["block_gemm"]


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"block_size": 24}, "power of two"),
        ({"K": -1}, "N and K"),
        ({"K": 2**40, "N": 2**40}, "N and K"),
        ({"N": 4}, "expected B of shape [4,2,8]"),
        ({"scales": np.ones(5, f32)}, "expected scales of shape [3,2]"),
        ({"zero_points": np.ones((3, 2), u8)}, "expected zero_points of shape [3,1]"),
        ({"g_idx": np.zeros(31, np.int32)}, "expected g_idx of shape [32]"),
        ({"a": np.ones((2, 31), f32)}, "expected an inner size of 32"),
    ],
)
def test_operands_that_do_not_fit_are_refused(client, changes, phrase):
    with refused(INVALID, phrase):
        client.load(nbits(**changes).build(WEIGHTS)[0], "blocks")


@pytest.mark.parametrize("changes", [{"bits": 3}, {"weight_prepacked": 1}])
def test_other_packings_are_refused(client, changes):
    with refused(grpc.StatusCode.UNIMPLEMENTED, *changes):
        client.load(nbits(**changes).build(WEIGHTS)[0], "blocks")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_group_without_a_scale_is_refused(client, backend):
    model, inputs = nbits(g_idx=np.full(32, 2, np.int32)).build([False, True, True, True, False])
    client.load(model, "blocks")
    client.optimize("blocks", backend)
    with refused(INVALID, "g_idx is 2", "2 blocks"):
        client.execute("blocks", inputs)


def dequantiser(draw, shape, dtype):
    """A DequantizeLinear that makes "w", and its constants."""
    axis, block = draw.axis(len(shape)), draw.choice([5, 16, 32])
    blocks = list(shape)
    blocks[axis] = -(-shape[axis] // block)
    each, attributes = draw.choice([([shape[axis]], {}), (blocks, {"block_size": block})])
    if dtype in (u8, np.int8):
        codes, zero_points = any_bytes(draw, *shape).view(dtype), any_bytes(draw, *each).view(dtype)
    else:
        codes, zero_points = draw_codes(draw, shape, dtype), draw_codes(draw, each, dtype)
    largest = np.abs(codes.astype(f32)).max()
    constants = {"codes": codes, "scales": draw.tensor(each, f32, 0.1, 1) / largest}
    if dtype in (u8, np.int8, *SMALL_INTEGERS) and draw.chance():
        constants["zero_points"] = zero_points
    return make_node("DequantizeLinear", list(constants), ["w"], axis=axis, **attributes), constants


def check_graph(client, nodes, inputs, constants):
    """Compares with the standard's evaluator, and returns the tuned backend's report."""
    model = make_model(nodes, inputs, constants, opset=28)
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    client.load(model, "blocks")
    for backend in reversed(BACKENDS):
        report = client.optimize("blocks", backend)
        assert_allclose(client.execute("blocks", inputs)["y"], expected, 1e-5, 1e-5)
    return report


@pytest.mark.parametrize("dtype", [u8, np.int8, *STORED])
def test_dequantised_constants_stay_compact(client, dtype):
    draw = Draw(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    k, n = 40, 19
    c = {"c": draw.tensor(draw.choice([(n,), (3, n), (3, 1)]))}
    gemm = draw.some(alpha=0.5, beta=draw.choice([0.0, 2.0]))
    for shape, nodes in [
        ((k, n), [make_node("MatMul", ["x", "w"], ["y"])]),
        ((n, k), [make_node("Transpose", ["w"], ["t"]), make_node("MatMul", ["x", "t"], ["y"])]),
        ((n, k), [make_node("Gemm", ["x", "w", "c"], ["y"], transB=1, **gemm)]),
    ]:
        node, constants = dequantiser(draw, shape, dtype)
        report = check_graph(client, [node, *nodes], {"x": draw.tensor([3, k])}, constants | c)
        assert (report.layers[0].op, report.layers[0].kernel) == ("DequantizeMatMul", "block_gemm")

    node, constants = dequantiser(draw, (6, 3, 35), dtype)
    gather = make_node("Gather", ["w", "x"], ["y"], axis=draw.axis(3))
    report = check_graph(client, [node, gather], {"x": np.int64([[2, -3], [0, 1]])}, constants)
    assert [layer.op for layer in report.layers] == ["DequantizeGather"]
    with refused(INVALID, "99"):
        client.execute("blocks", {"x": np.int64([[0, 0], [0, 99]])})


@pytest.mark.parametrize("op", ["If", "Loop"])
def test_weights_stay_compact_inside_a_branch_or_a_body(client, op):
    draw = Draw(2)
    node, constants = dequantiser(draw, (64, 64), ml.int4)
    nodes = [node, make_node("MatMul", ["x" if op == "If" else "state", "w"], ["next"])]
    inputs = {"x": draw.tensor([2, 64], f32, -0.1, 0.1), "go": np.array(True), "trips": np.int64(2)}
    ports = {name: ValueInfoProto(name=name) for name in ("i", "on", "state", "next")}
    if op == "If":
        body = helper.make_graph(nodes, "branch", [], [ports["next"]])
        outer = make_node("If", ["go"], ["y"], then_branch=body, else_branch=body)
    else:
        carried = [ports["i"], ports["on"], ports["state"]]
        body = helper.make_graph(nodes, "body", carried, [ports["on"], ports["next"]])
        outer = make_node("Loop", ["trips", "go", "x"], ["y"], body=body)
    check_graph(client, [outer], inputs, constants)
    profile = execute(client, "blocks", inputs, profile=True).profile
    assert "DequantizeMatMul" in {each.layer.op for each in profile.workloads}


def test_a_weight_that_is_not_finite_spoils_only_its_column(client):
    codes = np.array([[1, np.inf, np.nan], [2, 3, 4]], ml.float8_e5m2)
    nodes = [make_node("DequantizeLinear", ["codes", "scale"], ["w"])]
    nodes.append(make_node("MatMul", ["x", "w"], ["y"]))
    check_graph(client, nodes, {"x": f32([[1, 2]])}, {"codes": codes, "scale": f32(2)})


WORDS, WIDTH, HIDDEN = 200, 128, 256
FLOAT_BYTES = 4 * (WORDS * WIDTH + 2 * WIDTH * HIDDEN)


def encoder():
    """An embedding and a feed-forward block, as in MiniLM."""
    rng = np.random.default_rng(0)
    shapes = {"table": (WORDS, WIDTH), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    shapes |= {"up_bias": (HIDDEN,), "down_bias": (WIDTH,), "gain": (WIDTH,)}
    constants = {name: f32(rng.normal(0, 0.1, shape)) for name, shape in shapes.items()}
    nodes = [
        make_node("Gather", ["table", "ids"], ["x"], "embed"),
        make_node("MatMul", ["x", "up"], ["a"], "first"),
        make_node("Add", ["a", "up_bias"], ["b"]),
        make_node("Gelu", ["b"], ["c"]),
        make_node("MatMul", ["c", "down"], ["d"], "second"),
        make_node("Add", ["d", "down_bias"], ["e"]),
        make_node("Add", ["e", "x"], ["f"]),
        make_node("LayerNormalization", ["f", "gain"], ["y"]),
    ]
    inputs = {"ids": rng.integers(0, WORDS, (9, 1))}
    return make_model(nodes, inputs, constants, shapes={"ids": ["batch", "tokens"]}), inputs


def quantised_encoder(**options):
    model, inputs = encoder()
    options = {"block_size": 32, "op_types_to_quantize": ("MatMul", "Gather")} | options
    return quantise_in_blocks(model, **options), inputs


@pytest.mark.parametrize(
    ("options", "kernel", "share"),
    [
        ({}, "block_gemm", 0.18),
        ({"is_symmetric": True, "block_size": 128}, "block_gemm", 0.15),
        ({"accuracy_level": 4}, "block_gemm_int8", 0.18),
        ({"bits": 8, "op_types_to_quantize": ("MatMul",)}, "block_gemm", 0.5),
        (
            {"quant_format": QuantFormat.QDQ, "op_types_to_quantize": ("MatMul",)},
            "block_gemm",
            0.41,
        ),
    ],
)
def test_files_from_onnxruntimes_quantiser(client, options, kernel, share):
    model, inputs = quantised_encoder(**options)
    expected = run_onnxruntime(model, inputs)["y"]
    client.load(model, "blocks")
    for backend in reversed(BACKENDS):
        report = client.optimize("blocks", backend)
        together = client.execute("blocks", inputs)["y"]
        assert_allclose(together, expected, 0, 1e-3 * np.abs(expected).max())
        alone = client.execute("blocks", {"ids": inputs["ids"][-1:]})["y"]
        assert_array_equal(alone, together[-1:])
    assert [layer.kernel for layer in report.layers[1:-1]] == [kernel] * 2
    assert report.after.weight_bytes < share * FLOAT_BYTES


@pytest.mark.parametrize("precision", ["int8", "bf16", "fp16", "fp16-weights"])
def test_a_precision_leaves_the_codes_alone(client, precision):
    model, inputs = quantised_encoder()
    level = 4 if precision == "int8" else 0
    expected = run_onnxruntime(quantised_encoder(accuracy_level=level)[0], inputs)["y"]
    client.load(model, "blocks")
    report = client.optimize("blocks", precision=precision)
    kernels = [layer.kernel for layer in report.layers if layer.op == "MatMulNBits"]
    assert kernels == ["block_gemm_int8" if level else "block_gemm"] * 2
    tolerance = 5e-3 if precision == "fp16" else 1e-3
    actual = client.execute("blocks", inputs)["y"]
    assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
