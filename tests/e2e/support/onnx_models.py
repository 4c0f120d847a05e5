"""Small ONNX models made from arrays, and ONNX Runtime as the judge of their results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from support.client import data_type

DEFAULT_OPSET = 21

Arrays = Mapping[str, Any]
Shapes = Mapping[str, Sequence[int | str]]


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Arrays,
    constants: Arrays | None = None,
    outputs: Sequence[str] | None = None,
    opset: int = DEFAULT_OPSET,
    shapes: Shapes | None = None,
) -> onnx.ModelProto:
    """Inputs are declared like the arrays given, unless `shapes` has one such as ["batch", 4].

    Outputs default to those of the last node, and are declared by name alone.
    """
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    declared = [
        helper.make_tensor_value_info(name, data_type(x.dtype), (shapes or {}).get(name, x.shape))
        for name, x in arrays.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output if name]
    weights = [numpy_helper.from_array(np.asarray(x), n) for n, x in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declared, results, weights)
    opsets = [helper.make_opsetid("", opset)]
    ir_version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4)
    if any(node.domain == "com.microsoft" for node in nodes):
        opsets.append(helper.make_opsetid("com.microsoft", 1))
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def one_node_model(
    op: str,
    inputs: Arrays,
    constants: Arrays | None = None,
    outputs: Sequence[str] = ("y",),
    opset: int = DEFAULT_OPSET,
    shapes: Shapes | None = None,
    **attributes: Any,
) -> onnx.ModelProto:
    """The node's operands are `inputs` and then `constants`. For another order, use make_model."""
    node = helper.make_node(op, [*inputs, *(constants or {})], outputs, **attributes)
    return make_model([node], inputs, constants, opset=opset, shapes=shapes)


def run_onnxruntime(model: onnx.ModelProto | bytes | Path, inputs: Arrays) -> dict[str, np.ndarray]:
    """Runs the model as written, with ONNX Runtime's graph optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    results = session.run(None, {name: np.asarray(value) for name, value in inputs.items()})
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}
