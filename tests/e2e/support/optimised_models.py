"""A small BERT as PyTorch exports it, and what ONNX Runtime's optimisers make of models."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from support.onnx_builder import Builder
from support.onnx_models import make_model

VOCABULARY, POSITIONS, HEADS, WIDTH = 50, 40, 2, 16


def sentences(rows: int, length: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Each row is padded from a place of its own."""
    rng = np.random.default_rng(seed)
    mask = np.arange(length) < rng.integers(1, length, (rows, 1), endpoint=True)
    return {
        "input_ids": rng.integers(0, VOCABULARY, (rows, length)),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": rng.integers(0, 2, (rows, length)),
    }


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _dense(b: Builder, x: str, depth: int = WIDTH, width: int = WIDTH) -> str:
    return str(b.Add(b.random(width), b.MatMul(x, b.random(depth, width) / np.float32(depth**0.5))))


def _normalised(b: Builder, x: str) -> str:
    return str(b.LayerNormalization(x, b.random(WIDTH), b.random(WIDTH), axis=-1, epsilon=1e-12))


def _attention(b: Builder, x: str, mask: str) -> str:
    q, k, v = (
        b.Transpose(b.Reshape(_dense(b, x), ints(0, 0, HEADS, WIDTH // HEADS)), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = b.Add(b.Div(b.MatMul(q, k), (WIDTH // HEADS) ** 0.5), mask)
    mixed = b.Transpose(b.MatMul(b.Softmax(scores, axis=3), v), perm=[0, 2, 1, 3])
    return _dense(b, b.Reshape(mixed, ints(0, 0, WIDTH)))


def small_bert() -> onnx.ModelProto:
    b = Builder()
    length = b.Gather(b.Shape("input_ids"), np.array(1))
    places = b.Slice(
        np.arange(POSITIONS)[None], ints(0), b.Unsqueeze(length, ints(0)), ints(1), ints(1)
    )
    words = b.Gather(b.random(VOCABULARY, WIDTH), "input_ids")
    x = b.Add(words, b.Gather(b.random(2, WIDTH), "token_type_ids"))
    x = _normalised(b, b.Add(x, b.Gather(b.random(POSITIONS, WIDTH), places)))
    seen = b.Unsqueeze(b.Unsqueeze("attention_mask", ints(1)), ints(2))
    mask = b.Mul(b.Sub(1, b.Cast(seen, to=TensorProto.FLOAT)), -10000)
    for _ in range(2):
        x = _normalised(b, b.Add(_attention(b, x, mask), x))
        wide = _dense(b, x, width=2 * WIDTH)
        wide = b.Mul(b.Mul(wide, b.Add(b.Erf(b.Div(wide, 2**0.5)), 1)), 0.5)
        x = _normalised(b, b.Add(_dense(b, wide, depth=2 * WIDTH), x))
    b.nodes[-1].output[0] = "y"
    inputs = sentences(1, 1)
    shapes = dict.fromkeys(inputs, ("batch", "tokens"))
    model = make_model(b.nodes, inputs, b.constants, opset=17, shapes=shapes)
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "tokens", WIDTH])
    model.graph.output[0].CopyFrom(result)
    return model


def optimise_transformer(source: Path, target: Path, multi_head: bool = False) -> None:
    """As `python -m onnxruntime.transformers.optimizer` does it, whose first step needs PyTorch."""
    from onnxruntime.transformers import optimizer  # slow to import

    options = optimizer.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    save_optimised(source, target, "BASIC")
    optimised = optimizer.optimize_by_fusion(onnx.load(target), optimization_options=options)
    optimised.save_model_to_file(str(target))


def quantise_transformer(source: Path, target: Path) -> None:
    """The quantiser cannot infer the types that come out of ONNX Runtime's own operators."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target, extra_options={"DefaultTensorType": TensorProto.FLOAT})


def save_optimised(source: Path, target: Path, level: str) -> None:
    """What a session saves at a level such as "EXTENDED", in the format of the target's suffix."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
