"""Makes MiniLM as ONNX Runtime's transformer optimiser leaves it, and that quantised."""

import logging
import tempfile
from pathlib import Path

from cache import export_missing, model_path
from support.optimised_models import optimise_transformer, quantise_transformer

# Each with the model that it is made from.
OPTIMISED = {
    "minilm_optimised": ("minilm", optimise_transformer),
    "minilm_optimised_quantized": ("minilm_optimised", quantise_transformer),
}


def model_file(name: str) -> Path:
    """Of an exported model, or an optimised one. It is missing if the model does not download."""
    path = model_path(name)
    if name not in OPTIMISED:
        export_missing([name])
        return path
    original, make = OPTIMISED[name]
    if not path.exists() and model_file(original).exists():
        print(f"Making {path}", flush=True)
        logging.disable(logging.WARNING)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            make(model_path(original), Path(folder) / path.name)
            (Path(folder) / path.name).replace(path)
    return path
