"""Exports Keras 3's recurrent layers as its users do, with random weights."""

import argparse
import contextlib
import io
import os
from typing import Any

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import keras
import numpy as np
import tensorflow as tf

from keras_models import ANSWERS, FIXED, FLEX, MODELS, ONNX, keras_path

FEATURES, UNITS, WORDS, CLASSES = 24, 64, 100, 5
SIZES = [(2, 50), (1, 1), (3, 7), (1, 300)]  # of the batch and of each sequence


def make_layers(cell: str, shape: str) -> list[Any]:
    def recurrent(**settings: Any) -> Any:
        return getattr(keras.layers, cell)(UNITS, bias_initializer="random_normal", **settings)

    layers = keras.layers
    if shape == "sequences":
        middle = [recurrent(return_sequences=True)]
    elif shape == "bidirectional":
        middle = [layers.Bidirectional(recurrent(return_sequences=True))]
    elif shape == "stacked":
        middle = [recurrent(return_sequences=True, dropout=0.1), recurrent(recurrent_dropout=0.1)]
    elif shape == "masked":
        middle = [layers.Embedding(WORDS, FEATURES, mask_zero=True)]
        middle += [layers.Bidirectional(recurrent(return_sequences=True)), recurrent()]
    else:
        middle = [recurrent(stateful=shape == "stateful")]
    return [*middle, layers.Dense(CLASSES)]


def make_model(layers: list[Any], shape: str, batch: int | None, steps: int | None) -> Any:
    if shape == "masked":
        x = y = keras.Input((steps,), batch, "int32", name="x")
    else:
        x = y = keras.Input((steps, FEATURES), batch, name="x")
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y)


def draw(rng: np.random.Generator, shape: str, batch: int, steps: int) -> np.ndarray:
    if shape != "masked":
        return rng.standard_normal((batch, steps, FEATURES), np.float32)
    is_word = np.arange(steps) < rng.integers(1, steps + 1, (batch, 1))
    return np.asarray(rng.integers(1, WORDS, (batch, steps)) * is_word, np.int32)


def convert(model: Any, flex: bool) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if flex:
        sets = tf.lite.OpsSet
        converter.target_spec.supported_ops = [sets.TFLITE_BUILTINS, sets.SELECT_TF_OPS]
        converter._experimental_lower_tensor_list_ops = False
    return bytes(converter.convert())


def export(name: str) -> None:
    cell, shape = MODELS[name]
    keras.utils.set_random_seed(0)
    layers = make_layers(cell, shape)
    model = make_model(layers, shape, *SIZES[0])
    keras_path(name, FIXED).write_bytes(convert(model, flex=False))
    rng = np.random.default_rng(0)
    answers: dict[str, Any] = {}
    if shape != "stateful":
        model = make_model(layers, shape, None, None)
        for index, size in enumerate(SIZES):
            x = draw(rng, shape, *size)
            answers |= {f"x{index}": x, f"y{index}": np.asarray(model(x))}
        keras_path(name, FLEX).write_bytes(convert(model, flex=True))
        model.export(str(keras_path(name, ONNX)), format="onnx", verbose=False)
    np.savez(keras_path(name, ANSWERS), **answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=list(MODELS))
    for name in parser.parse_args().models:
        keras_path(name, FIXED).parent.mkdir(parents=True, exist_ok=True)
        print(f"Exporting {keras_path(name, '.*')}", flush=True)
        with contextlib.redirect_stdout(io.StringIO()):
            export(name)


if __name__ == "__main__":
    main()
