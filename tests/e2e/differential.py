"""Draws one-node models at random and compares both backends with ONNX Runtime.

A family's test gives `compare` a function that draws a Case. Draws are seeded by the operator's
name, so a failure repeats. INFERD_DIFFERENTIAL_SCALE=50 makes fifty times as many.
"""

import os
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from support.client import Client
from support.onnx_models import make_model, run_onnxruntime

BACKENDS = ("tuned", "reference")
ONNXRUNTIME_OPSET = 28

BF16 = ml_dtypes.bfloat16
HALVES = (np.float16, BF16)
FLOATS = (np.float32, np.float64, *HALVES)
SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
ALL_TYPES = (*NUMBERS, np.bool_)

# Around the widths of one, two, four and eight vectors, and of the reference's blocks.
LONG_SIZES = (7, 8, 9, 15, 16, 17, 31, 33, 64, 67, 129, 513, 1031)


@dataclass
class Case:
    """One node. An operand of None is an absent input."""

    op: str
    operands: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 22
    # Of a float result, relative to each value plus the same share of 1. Zero asks for equality.
    # A 16-bit result that need not be equal may also be one step off.
    tolerance: float = 0.0
    # By how much an integer result may be off.
    steps: int = 0
    # If given, in most rounds just these operands come with the request. By chance alone, many
    # parameters would hardly ever all be constants.
    data: Sequence[int] = ()
    domain: str = ""

    def build(self, constant: Sequence[bool] = ()) -> tuple[onnx.ModelProto, dict[str, Any]]:
        """The model and its request. Operands are request inputs unless `constant` says so."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        inputs = {name: x for name, x in zip(names, self.operands, strict=True) if name}
        fixed = [name for name, flag in zip(names, constant, strict=False) if name and flag]
        constants = {name: inputs.pop(name) for name in fixed}
        outputs = [f"y{i}" for i in range(self.outputs)]
        node = onnx.helper.make_node(self.op, names, outputs, domain=self.domain)
        for name, value in self.attributes.items():
            kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            node.attribute.append(onnx.helper.make_attribute(name, value, attr_type=kind))
        return make_model([node], inputs, constants, opset=self.opset), inputs


Judge = Callable[[Case], list[np.ndarray]]


def by_standard(case: Case) -> list[np.ndarray]:
    """The answer of the standard's own evaluator."""
    model, inputs = case.build()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # overflow and NaN are drawn on purpose
        results = ReferenceEvaluator(model).run(None, {k: np.asarray(x) for k, x in inputs.items()})
    return [np.asarray(result) for result in results]


def by_onnxruntime(case: Case) -> list[np.ndarray]:
    """ONNX Runtime's answer, or the standard's for an opset or a type that it lacks."""
    if case.opset > ONNXRUNTIME_OPSET:
        return by_standard(case)
    try:
        return list(run_onnxruntime(*case.build()).values())
    except ort_errors.NotImplemented:
        return by_standard(case)


@dataclass
class Difference:
    """Cases in which ONNX Runtime departs from the specification, and who answers them instead."""

    reason: str
    applies: Callable[[Case], bool]
    judge: Judge = by_standard


def expected_results(case: Case, differences: Sequence[Difference]) -> list[np.ndarray]:
    """A node on 16-bit floats is judged in fp32 and rounded once, as inferd keeps its sums wide."""
    judge = next((d.judge for d in differences if d.applies(case)), by_onnxruntime)
    is_half = [x is not None and np.asarray(x).dtype in HALVES for x in case.operands]
    if not any(is_half):
        return judge(case)
    wide = [np.float32(x) if h else x for x, h in zip(case.operands, is_half, strict=True)]
    model = onnx.shape_inference.infer_shapes(case.build()[0])
    types = [
        onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
        for output in model.graph.output
    ]
    with np.errstate(over="ignore"):
        return [
            y.astype(t) for y, t in zip(judge(replace(case, operands=wide)), types, strict=True)
        ]


def assert_same(
    actual: np.ndarray, expected: np.ndarray, tolerance: float = 0.0, steps: int = 0
) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if steps and expected.dtype not in FLOATS:
        np.testing.assert_allclose(np.int64(actual), np.int64(expected), rtol=0, atol=steps)
        return
    if expected.dtype not in FLOATS:
        np.testing.assert_array_equal(actual, expected)
        return
    step = float(np.spacing(expected.dtype.type(1))) if tolerance else 0.0
    wide, wanted = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(wide, wanted, rtol=max(tolerance, step), atol=tolerance)


def check_case(
    client: Client, case: Case, expected: Sequence[Any], constant: Sequence[bool] = ()
) -> None:
    """Asserts that both backends give these results."""
    model, inputs = case.build(constant)
    client.load(model, "case")
    for backend in BACKENDS:
        if backend != "tuned":  # which a model starts on
            client.optimize("case", backend)
        results = client.execute("case", inputs)
        for i, wanted in enumerate(expected):
            try:
                assert_same(results[f"y{i}"], np.asarray(wanted), case.tolerance, case.steps)
            except AssertionError as error:
                error.add_note(f"output {i} on the {backend} backend")
                raise


class Draw:
    """Random choices, shapes and tensors, as plain Python values and arrays."""

    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.rng.random() < probability)

    def choice(self, options: Sequence[Any]) -> Any:
        return options[self.integer(0, len(options) - 1)]

    def some(self, **attributes: Any) -> dict[str, Any]:
        """Leaves each attribute to its default now and then."""
        return {name: value for name, value in attributes.items() if self.chance(0.7)}

    def dtype(self, types: Sequence[Any]) -> Any:
        """Favours fp32, which has the most kernels."""
        return np.float32 if np.float32 in types and self.chance(0.4) else self.choice(types)

    def shape(self, least_rank: int = 0, most_rank: int = 4, empty: float = 0.0) -> list[int]:
        """Small axes, one of which is often long. `empty` is the chance of an axis of size 0."""
        shape = [self.integer(1, 4) for _ in range(self.integer(least_rank, most_rank))]
        if shape and self.chance(0.7):
            shape[-1 if self.chance() else self.axis(len(shape))] = self.choice(LONG_SIZES)
        if shape and self.chance(empty):
            shape[self.axis(len(shape))] = 0
        return shape

    def narrowed(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to this one."""
        if self.chance(0.3):
            return list(shape)
        return [size if self.chance(0.6) else 1 for size in shape[self.integer(0, len(shape)) :]]

    def axis(self, rank: int) -> int:
        return self.integer(-rank, rank - 1)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        """Distinct axes in any order, some counted from the end."""
        chosen = self.rng.permutation(rank)[: self.integer(least, rank)]
        return [int(axis) - rank * self.chance() for axis in chosen]

    def tensor(
        self, shape: Sequence[int], dtype: Any = np.float32, low: float = -4, high: float = 4
    ) -> np.ndarray:
        """Uniform values; of an unsigned type, the part of the range that it can hold."""
        if dtype == np.bool_:
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype in FLOATS:
            return np.asarray(self.rng.uniform(low, high, shape)).astype(dtype)
        low = max(low, np.iinfo(dtype).min)
        return np.asarray(self.rng.integers(int(low), int(high), shape, dtype, endpoint=True))

    def extreme(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        """As `tensor`, with integers of every size and floats that are not finite mixed in."""
        if dtype == np.bool_:
            return self.tensor(shape, dtype)
        if dtype in FLOATS:
            rare = self.rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 2.5], shape)
        else:
            limits = np.iinfo(dtype)
            rare = self.tensor(shape, dtype, limits.min, limits.max)
        mixed = self.rng.random(shape) < 0.2
        return np.where(mixed, np.asarray(rare).astype(dtype), self.tensor(shape, dtype))


def compare(
    client: Client,
    op: str,
    draw_case: Callable[[Draw, str], Case],
    differences: Sequence[Difference] = (),
    rounds: int = 10,
) -> None:
    """Each operand is a constant in some rounds and a request input in others."""
    for round_number in range(rounds * int(os.environ.get("INFERD_DIFFERENTIAL_SCALE", "1"))):
        draw = Draw(zlib.crc32(op.encode()), round_number)
        case = draw_case(draw, op)
        constant = [draw.chance(0.6 if i else 0.1) for i in range(len(case.operands))]
        if case.data and draw.chance(0.6):
            constant = [i not in case.data for i in range(len(case.operands))]
        try:
            check_case(client, case, expected_results(case, differences), constant)
        except Exception as error:
            with np.printoptions(threshold=24):
                error.add_note(f"round {round_number}, constant operands {constant}: {case}")
            raise
