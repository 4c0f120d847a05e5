"""Writing ONNX graphs that have graphs inside, with Python functions for bodies and branches."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from support.onnx_builder import Builder
from support.onnx_models import DEFAULT_OPSET, make_model

Body = Callable[..., Sequence[str]]


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def whole(value: int) -> np.ndarray:
    return np.array(value, np.int64)


class Flow(Builder):
    """A body may use any tensor that is made before it. An operand of "" is absent."""

    def __init__(self) -> None:
        super().__init__()
        self.numbers = count()

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*operands: Any, outputs: int = 1, name: str = "", **attributes: Any) -> Any:
            name = name or f"{op}{next(self.numbers)}"
            results = [f"{name}_{i}" for i in range(outputs)]
            names = [self.operand(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, names, results, name, **attributes))
            return results if outputs > 1 else results[0]

        return add

    def graph(self, body: Body, types: Sequence[onnx.TypeProto | None] = ()) -> onnx.GraphProto:
        """It has an input for each type."""
        ports = [onnx.ValueInfoProto(name=f"v{next(self.numbers)}", type=each) for each in types]
        outer, self.nodes = self.nodes, []
        results = [self.Identity(each) for each in body(*(port.name for port in ports))]
        nodes, self.nodes = self.nodes, outer
        return helper.make_graph(
            nodes, "inner", ports, [onnx.ValueInfoProto(name=name) for name in results]
        )

    def loop(
        self, trips: Any, condition: Any, carried: Sequence[Any], body: Body, name: str = ""
    ) -> Any:
        """`body` takes the iteration, the condition and the carried values."""
        controls = [
            helper.make_tensor_type_proto(t, []) for t in (TensorProto.INT64, TensorProto.BOOL)
        ]
        graph = self.graph(body, [*controls, *[None] * len(carried)])
        outputs = len(graph.output) - 1
        return self.Loop(trips, condition, *carried, outputs=outputs, name=name, body=graph)

    def branch(self, condition: str, then: Body, otherwise: Body) -> Any:
        first, second = self.graph(then), self.graph(otherwise)
        return self.If(condition, outputs=len(first.output), then_branch=first, else_branch=second)

    def model(self, outputs: str | Sequence[str], opset: int = DEFAULT_OPSET) -> onnx.ModelProto:
        names = [outputs] if isinstance(outputs, str) else outputs
        return make_model(self.nodes, self.inputs, self.constants, names, opset)


def lstm_cell(b: Flow, inputs: int, width: int) -> Callable[[str, str, str], tuple[str, str]]:
    """A function of (x, h, c) that gives the next h and c, with one set of weights."""
    scale = np.float32((inputs + width) ** -0.5)
    w, r = (b.operand(b.random(size, 4 * width) * scale) for size in (inputs, width))
    bias = b.operand(b.random(4 * width) * scale)

    def cell(x: str, h: str, c: str) -> tuple[str, str]:
        gates = b.Add(b.Add(b.MatMul(x, w), bias), b.MatMul(h, r))
        enter, forget, new, leave = b.Split(gates, outputs=4, axis=1, num_outputs=4)
        c = b.Add(b.Mul(b.Sigmoid(forget), c), b.Mul(b.Sigmoid(enter), b.Tanh(new)))
        return b.Mul(b.Sigmoid(leave), b.Tanh(c)), c

    return cell
