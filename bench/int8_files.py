"""Makes the wide benchmark's int8 files with ONNX Runtime's quantiser, as its manual advises."""

import logging
import tempfile
from pathlib import Path

from onnxruntime import quantization

from cache import model_path
from inputs import Arrays
from signals import wide_inputs
from wide import NETWORKS

CALIBRATION_INPUTS = 4


class Reader:
    def __init__(self, samples: list[Arrays]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self._samples, None)


def quantise_statically(name: str, source: Path, target: Path) -> None:
    """Unsigned activations and signed weights are what both peers run fastest. In a transformer
    only the products are quantised, since no range suits a mask."""
    network = NETWORKS[name]
    quantization.quantize_static(
        source,
        target,
        Reader(wide_inputs(network, CALIBRATION_INPUTS, batch=1, seed=2)),
        op_types_to_quantize=["Conv", "Gemm", "MatMul"] if network.family == "transformer" else [],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def int8_file(name: str, form: str) -> Path:
    """The file of a network that has been exported, in the form "int8" or "dynamic"."""
    path = model_path(f"{name}_{form}")
    if path.exists():
        return path
    print(f"Quantising {path}", flush=True)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        prepared, made = Path(folder) / "prepared.onnx", Path(folder) / "made.onnx"
        quantization.quant_pre_process(model_path(name), prepared, skip_symbolic_shape=True)
        if form == "int8":
            quantise_statically(name, prepared, made)
        else:
            quantization.quantize_dynamic(prepared, made, op_types_to_quantize=["MatMul"])
        made.replace(path)
    return path
