"""One operator on given inputs, and the shorthand in which the cases are written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 24
IR_VERSION = 11

F16, F32, F64, BOOL = (np.dtype(name) for name in ("float16", "float32", "float64", "bool"))
I8, I32, I64, U8 = (np.dtype(name) for name in ("int8", "int32", "int64", "uint8"))

Shape = tuple[int, ...]

# A feature map, a transformer's activations and a detector's boxes, each about 1 MB of floats.
IMAGE = (1, 64, 56, 56)
TOKENS = (1, 384, 768)
BOXES = (1, 50000, 4)


@dataclass(frozen=True)
class Data:
    """An operand that is made when its case runs. It comes with each request, unless constant."""

    shape: Shape
    dtype: Any
    make: Callable[[np.random.Generator], Any]
    constant: bool = False

    def __str__(self) -> str:
        return f"{np.dtype(self.dtype).name}{list(self.shape)}".replace(" ", "")


def uniform(shape: Shape, low: float, high: float, dtype: Any = F32) -> Data:
    """From `low` up to, but without, `high`."""
    if np.issubdtype(dtype, np.integer):
        return Data(shape, dtype, lambda rng: rng.integers(int(low), int(high), shape))
    return Data(shape, dtype, lambda rng: rng.uniform(low, high, shape))


def mask(shape: Shape, share: float = 0.5, dtype: Any = BOOL) -> Data:
    return Data(shape, dtype, lambda rng: rng.random(shape) < share)


def data(shape: Shape, dtype: Any = F32) -> Data:
    if dtype == BOOL:
        return mask(shape)
    if np.issubdtype(dtype, np.integer):
        return uniform(shape, max(np.iinfo(dtype).min, -100), 100, dtype)
    return uniform(shape, -3, 3, dtype)


def weights(*shape: int, dtype: Any = F32) -> Data:
    bound = 64 if np.issubdtype(dtype, np.integer) else 1 / math.sqrt(max(shape))
    return Data(shape, dtype, uniform(shape, -bound, bound, dtype).make, constant=True)


def distinct(shape: Shape, size: int, axis: int) -> Data:
    """Indices below `size` that do not repeat along an axis, so a scatter has one answer."""
    whole = (*shape[:axis], size, *shape[axis + 1 :])
    return Data(
        shape, I64, lambda rng: rng.random(whole).argsort(axis).take(range(shape[axis]), axis)
    )


def make_array(operand: Any, rng: np.random.Generator) -> np.ndarray:
    if isinstance(operand, Data):
        return np.asarray(operand.make(rng)).astype(operand.dtype).reshape(operand.shape)
    array = np.asarray(operand)
    return array.astype(F32) if array.dtype == F64 and not hasattr(operand, "dtype") else array


class Case:
    """An operand is Data, None if absent, or a constant: Python's floats are FP32, its integers
    INT64. `steps` is how far integer outputs may differ, and `tolerance` how far floats may if that
    is more than usual. With `random`, only the shapes must agree."""

    def __init__(
        self,
        op: str,
        *operands: Any,
        outputs: int = 1,
        opset: int = OPSET,
        ml_opset: int = 3,
        steps: int = 0,
        tolerance: float = 0,
        random: bool = False,
        **attributes: Any,
    ) -> None:
        self.op = op
        self.operands: Sequence[Any] = operands
        self.outputs = [f"y{i}" for i in range(outputs)]
        self.opset = opset
        self.ml_opset = ml_opset
        self.steps = steps
        self.tolerance = tolerance
        self.random = random
        self.attributes = attributes

    def __str__(self) -> str:
        words = [self.op]
        words += [
            str(each) if isinstance(each, Data) else str(np.asarray(each).tolist()).replace(" ", "")
            for each in self.operands
            if each is not None
        ]
        settings = (f"{name}={value}" for name, value in self.attributes.items())
        words += ["".join(setting.split())[:40] for setting in settings]
        return " ".join(words) + (f" ({len(self.outputs)} outputs)" if self.outputs[1:] else "")

    def build(self) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
        """The model, and its inputs."""
        rng = np.random.default_rng(0)
        names = ["" if each is None else f"x{i}" for i, each in enumerate(self.operands)]
        inputs, constants = {}, []
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Data) and not operand.constant:
                inputs[name] = make_array(operand, rng)
            elif operand is not None:
                constants.append(numpy_helper.from_array(make_array(operand, rng), name))
        domain, _, op = self.op.rpartition(".")
        graph = helper.make_graph(
            [helper.make_node(op, names, self.outputs, domain=domain, **self.attributes)],
            op,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in inputs.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in self.outputs],
            constants,
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        opsets.append(helper.make_opsetid("ai.onnx.ml", self.ml_opset))
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), inputs


def given(value: Any, dtype: Any = I64) -> Data:
    """A small operand that comes with the request, so that nothing is computed at load."""
    return Data(np.shape(value), dtype, lambda _: value)
