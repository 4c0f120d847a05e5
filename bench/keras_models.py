"""The recurrent networks that export_keras.py writes and keras_agreement.py checks."""

from pathlib import Path

from cache import models_folder

CELLS = ("LSTM", "GRU", "SimpleRNN")
SHAPES = ("last", "sequences", "bidirectional", "stacked", "masked")
MODELS = {f"{cell.lower()}_{shape}": (cell, shape) for cell in CELLS for shape in SHAPES}
MODELS["lstm_stateful"] = ("LSTM", "stateful")

# What each file's name ends with.
FIXED = ".tflite"  # one size of batch and length, with the converter's defaults
FLEX = ".flex.tflite"  # any size, which needs TensorFlow's own list operators
ONNX = ".onnx"  # any size
ANSWERS = ".npz"  # inputs x0, x1... and Keras's own answers y0, y1...; x0 fits FIXED


def keras_path(name: str, ending: str) -> Path:
    return models_folder() / "keras" / f"{name}{ending}"
