"""Makes MiniLM's files with weights of 4 bits, by ONNX Runtime's quantiser."""

from pathlib import Path
from typing import Any

import onnx
from onnxruntime.quantization import QuantFormat

from cache import export_missing, model_path
from support.block_models import quantise_in_blocks

# What each gives the quantiser. Its own default is blocks of 128 with zero points.
FORMS: dict[str, dict[str, Any]] = {
    "minilm_q4": {},
    "minilm_q4_level4": {"block_size": 32, "is_symmetric": True, "accuracy_level": 4},
    "minilm_q4_table": {"block_size": 32, "op_types_to_quantize": ("MatMul", "Gather")},
    "minilm_q4_qdq": {"block_size": 32, "quant_format": QuantFormat.QDQ},
}
# For these the quantiser raises the model's opset, but does not convert its other nodes.
WITH_INT4, INT4_OPSET = ("minilm_q4_table", "minilm_q4_qdq"), 21


def block_file(name: str) -> Path:
    """It does not exist if MiniLM did not download."""
    path, source = model_path(name), model_path("minilm")
    if not path.exists():
        export_missing(["minilm"])
    if source.exists() and not path.exists():
        print(f"Quantising {path}", flush=True)
        model, made = onnx.load(source), path.with_suffix(".part")
        if name in WITH_INT4:
            model = onnx.version_converter.convert_version(model, INT4_OPSET)
        made.write_bytes(quantise_in_blocks(model, **FORMS[name]).SerializeToString())
        made.replace(path)
    return path
