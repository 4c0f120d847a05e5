"""Writing TFLite subgraphs as formulas, with control flow, tensor lists and variables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.tflite_models import (
    Function,
    Operator,
    Tensor,
    constant,
    fed,
    make_functions,
    options,
    pack,
)

COMPARISONS = {"EQUAL", "GREATER", "LESS", "NOT_EQUAL"}
TENSORFLOW_TYPES = {"float32": 1, "int32": 3, "bool": 10}


def like(tensor: Tensor) -> Tensor:
    """A new tensor with the same type and quantisation."""
    fields: dict[str, Any] = {
        key: tensor.fields[key] for key in ("type", "shape") if key in tensor.fields
    }
    if tensor.data is not None:
        fields["shape"] = list(tensor.data.shape)
    return replace(tensor, data=None, constant=False, fields=fields)


def tensor_list() -> Tensor:
    return Tensor(np.uint8, fields={"type": schema.TensorType.VARIANT})


def operand(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    return constant(array, {"i": np.int32, "f": np.float32}.get(array.dtype.kind))


def flex_options(name: str, **attributes: Any) -> bytes:
    """A NodeDef whose attributes are bools and NumPy types."""

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    node = field(2, name.encode())
    for key, value in attributes.items():
        if isinstance(value, bool):
            encoded = bytes([5 << 3, value])
        else:
            encoded = bytes([6 << 3, TENSORFLOW_TYPES[np.dtype(value).name]])
        node += field(5, field(1, key.encode()) + field(2, encoded))
    return bytes(flexbuffers.Dumps([name, node.decode()]))


class Builder:
    """`b.ADD(x, 1)` adds an operator and returns its output. Numbers and arrays become constants.
    The output has the type of the first input, unless `out` gives a type or a tensor."""

    def __init__(self, flex: bool = True) -> None:
        self.operators: list[Operator] = []
        self.flex = flex

    def add(self, name: str, inputs: Sequence[Any], outputs: list[Tensor], settings: Any) -> Any:
        tensors = [None if each is None else operand(each) for each in inputs]
        self.operators.append(Operator(name, tensors, outputs, settings))
        return outputs[0] if len(outputs) == 1 else outputs

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def add(*inputs: Any, settings: Any = None, out: Any = None, **fields: Any) -> Any:
            if not isinstance(out, Tensor):
                default = np.bool_ if name in COMPARISONS else operand(inputs[0]).dtype
                out = Tensor(out or default, fields=fields)
            return self.add(name, inputs, [out], settings)

        return add

    def function(self, formula: Callable[..., Any], arguments: Sequence[Any]) -> Function:
        inner = Builder(self.flex)
        inputs = [like(operand(each)) for each in arguments]
        results = formula(inner, *inputs)
        outputs = [results] if isinstance(results, Tensor) else list(map(operand, results or []))
        return Function(inner.operators, inputs, outputs)

    def loop(self, condition: Callable[..., Any], body: Callable[..., Any], *values: Any) -> Any:
        settings = options(
            "While",
            condSubgraphIndex=self.function(condition, values),
            bodySubgraphIndex=self.function(body, values),
        )
        return self.add("WHILE", values, [like(operand(each)) for each in values], settings)

    def choose(
        self, condition: Any, then: Callable[..., Any], other: Callable[..., Any], *values: Any
    ) -> Any:
        first: Any = self.function(then, values)
        settings = options(
            "If", thenSubgraphIndex=first, elseSubgraphIndex=self.function(other, values)
        )
        return self.add("IF", [condition, *values], list(map(like, first.outputs)), settings)

    def variable(self, name: str) -> Any:
        handle = Tensor(np.uint8, fields={"type": schema.TensorType.RESOURCE})
        return self.add("VAR_HANDLE", [], [handle], options("VarHandle", sharedName=name))

    def read(self, handle: Tensor, dtype: Any = np.float32, **fields: Any) -> Any:
        return self.READ_VARIABLE(handle, out=dtype, **fields)

    def assign(self, handle: Tensor, value: Any) -> None:
        self.add("ASSIGN_VARIABLE", [handle, value], [], None)

    def initialise(self, **values: Any) -> None:
        def assign_all(inner: Builder) -> None:
            for name, value in values.items():
                inner.assign(inner.variable(name), value)

        settings = options("CallOnce", initSubgraphIndex=self.function(assign_all, []))
        self.add("CALL_ONCE", [], [], settings)

    def on_list(self, name: str, *inputs: Any, out: Any = None, **attributes: Any) -> Any:
        """A Flex or a custom operator. `out` has a type for each output, or None for a list."""
        kinds = out if isinstance(out, list) else [out]
        outputs = [Tensor(kind) if kind else tensor_list() for kind in kinds]
        if self.flex:
            return self.add("Flex" + name, inputs, outputs, flex_options(name, **attributes))
        item = np.dtype(attributes.get("element_dtype", np.float32)).name.upper()
        return self.add(name, inputs, outputs, bytes([getattr(schema.TensorType, item)]))

    def splice(self, items: Tensor, index: Tensor, item: Tensor, shape: Sequence[int]) -> Any:
        """What a converter writes in place of TensorListSetItem. `shape` is the item's."""

        def vector(first: Tensor, rest: int) -> Any:
            head = self.RESHAPE(first, [1], shape=[1])
            return self.CONCATENATION(head, [rest] * len(shape)) if shape else head

        rank = len(shape) + 1
        before = self.SLICE(items, [0] * rank, vector(index, -1))
        after = self.SLICE(items, vector(self.ADD(index, 1), 0), [-1] * rank)
        return self.CONCATENATION(before, self.RESHAPE(item, [1, *shape], shape=[1, *shape]), after)


def signature(formula: Callable[..., Any], inputs: dict[str, Any], flex: bool = True) -> Function:
    """The formula gets a builder and the inputs. Its results are named y0, y1 and so on."""
    b = Builder(flex)
    tensors = {key: x if isinstance(x, Tensor) else fed(x) for key, x in inputs.items()}
    results = formula(b, *tensors.values())
    results = [results] if isinstance(results, Tensor) else results
    return Function(b.operators, tensors, {f"y{i}": y for i, y in enumerate(results)})


def formula_model(formula: Callable[..., Any], inputs: dict[str, Any], flex: bool = True) -> bytes:
    return pack(make_functions({"serving_default": signature(formula, inputs, flex)}))
