"""Writing small TFLite files, and running files in LiteRT."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

CUSTOM = schema.BuiltinOperator.CUSTOM
LARGEST_OLD_CODE = schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES


@dataclass(eq=False)
class Tensor:
    """With `data` it is an input or a constant. `fields` go straight into the schema's table."""

    dtype: Any
    data: np.ndarray | None = None
    constant: bool = False
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0
    fields: dict[str, Any] = field(default_factory=dict)


def fed(values: Any, dtype: Any = None, **settings: Any) -> Tensor:
    data = np.asarray(values, dtype)
    return Tensor(data.dtype, data, **settings)


def constant(values: Any, dtype: Any = None, **settings: Any) -> Tensor:
    return fed(values, dtype, constant=True, **settings)


@dataclass
class Operator:
    """`name` is a builtin's, or else a custom operator's. `options` come from options()."""

    name: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Any = None


@dataclass(eq=False)
class Function:
    """A subgraph. A signature's tensors are given by name. One that an operator calls goes in that
    operator's options, in place of its index."""

    operators: Sequence[Operator]
    inputs: Mapping[str, Tensor] | Sequence[Tensor]
    outputs: Mapping[str, Tensor] | Sequence[Tensor]


def table(kind: str, **fields: Any) -> Any:
    """A table of the schema, by the names that LiteRT's Python classes have."""
    made = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(made, name), f"{kind} has no {name}"
        setattr(made, name, value)
    return made


def options(kind: str, **fields: Any) -> Any:
    return table(kind + "Options", **fields)


def tensor_table(model: Any, tensor: Tensor, name: str) -> Any:
    fields: dict[str, Any] = {
        "name": name,
        "type": getattr(schema.TensorType, np.dtype(tensor.dtype).name.upper()),
    }
    if tensor.data is not None:
        fields |= {"shape": list(tensor.data.shape), "hasRank": True}
    if tensor.constant and tensor.data is not None:
        fields["buffer"] = len(model.buffers)
        model.buffers.append(table("Buffer", data=np.frombuffer(tensor.data.tobytes(), np.uint8)))
    if tensor.scale is not None:
        scales = np.atleast_1d(np.float32(tensor.scale))
        fields["quantization"] = table(
            "QuantizationParameters",
            scale=scales,
            zeroPoint=np.full(len(scales), tensor.zero_point, np.int64),
            quantizedDimension=tensor.axis,
        )
    return table("Tensor", **(fields | tensor.fields))


def operator_table(model: Any, operator: Operator, index: Mapping[Tensor | None, int]) -> Any:
    code = getattr(schema.BuiltinOperator, operator.name, CUSTOM)
    made = table(
        "Operator",
        opcodeIndex=len(model.operatorCodes),
        inputs=[index[tensor] for tensor in operator.inputs],
        outputs=[index[tensor] for tensor in operator.outputs],
    )
    model.operatorCodes.append(
        table(
            "OperatorCode",
            builtinCode=code,
            version=2 if operator.name == "BROADCAST_TO" else 1,  # the first that there is
            deprecatedBuiltinCode=min(code, LARGEST_OLD_CODE),
            customCode=operator.name if code == CUSTOM else None,
        )
    )
    if isinstance(operator.options, bytes):
        made.customOptions = np.frombuffer(operator.options, np.uint8)
    elif operator.options is not None:
        made.builtinOptions = copy.copy(operator.options)
        for name, value in vars(operator.options).items():
            if isinstance(value, Function):
                setattr(made.builtinOptions, name, add_subgraph(model, value))
        kind = type(operator.options).__name__.removesuffix("T")
        made.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
    return made


def listed(ports: Mapping[str, Tensor] | Sequence[Tensor]) -> list[Tensor]:
    return list(ports.values() if isinstance(ports, Mapping) else ports)


def tensors_of(function: Function) -> list[Tensor]:
    used = [t for each in function.operators for t in (*each.inputs, *each.outputs) if t]
    return list(dict.fromkeys([*used, *listed(function.inputs), *listed(function.outputs)]))


def add_subgraph(model: Any, function: Function) -> int:
    """Returns its index. Those that it calls come after it."""
    number = len(model.subgraphs)
    model.subgraphs.append(None)
    tensors = tensors_of(function)
    index: dict[Tensor | None, int] = {None: -1, **{t: i for i, t in enumerate(tensors)}}
    model.subgraphs[number] = table(
        "SubGraph",
        tensors=[tensor_table(model, tensor, f"t{i}") for i, tensor in enumerate(tensors)],
        inputs=[index[tensor] for tensor in listed(function.inputs)],
        outputs=[index[tensor] for tensor in listed(function.outputs)],
        operators=[operator_table(model, operator, index) for operator in function.operators],
    )
    return number


def empty_model() -> Any:
    return table("Model", version=3, operatorCodes=[], buffers=[table("Buffer")], subgraphs=[])


def make_model(*operators: Operator) -> tuple[Any, dict[str, np.ndarray]]:
    """The model, whose outputs are the last operator's, and its inputs by name."""
    model = empty_model()
    tensors = tensors_of(Function(operators, [], []))
    inputs = {t: t.data for t in tensors if t.data is not None and not t.constant}
    graph = model.subgraphs[
        add_subgraph(model, Function(operators, list(inputs), operators[-1].outputs))
    ]
    return model, {graph.tensors[tensors.index(t)].name: data for t, data in inputs.items()}


def make_functions(functions: Mapping[str, Function]) -> Any:
    """A model with a signature for each."""

    def names(ports: Any, tensors: list[Tensor]) -> list[Any]:
        return [
            table("TensorMap", name=key, tensorIndex=tensors.index(ports[key])) for key in ports
        ]

    model = empty_model()
    model.signatureDefs = [
        table(
            "SignatureDef",
            signatureKey=key,
            subgraphIndex=add_subgraph(model, function),
            inputs=names(function.inputs, tensors_of(function)),
            outputs=names(function.outputs, tensors_of(function)),
        )
        for key, function in functions.items()
    ]
    return model


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(content: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(content, 0)


def interpret(content: bytes, inputs: Mapping[str, Any], kernels: str, **settings: Any) -> Any:
    """An interpreter that has run. `kernels` names an OpResolverType."""
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType[kernels], **settings
    )
    ports = interpreter.get_input_details()
    for port in ports:
        if tuple(port["shape"]) != np.shape(inputs[port["name"]]):
            interpreter.resize_tensor_input(port["index"], np.shape(inputs[port["name"]]))
    interpreter.allocate_tensors()
    for port in ports:
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    return interpreter


def run_litert(
    content: bytes, inputs: Mapping[str, Any], kernels: str = "BUILTIN_REF"
) -> dict[str, np.ndarray]:
    interpreter = interpret(content, inputs, kernels)
    ports = interpreter.get_output_details()
    return {port["name"]: interpreter.get_tensor(port["index"]) for port in ports}


def run_signature(
    content: bytes, inputs: Mapping[str, Any], key: str = "serving_default"
) -> dict[str, np.ndarray]:
    return dict(Interpreter(model_content=content).get_signature_runner(key)(**inputs))


def assert_within(actual: np.ndarray, expected: np.ndarray, allowed: float, what: str = "") -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    np.testing.assert_allclose(np.float64(actual), np.float64(expected), 0, allowed, err_msg=what)
