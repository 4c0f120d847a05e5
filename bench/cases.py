"""What the speed benchmark times: each model with its inputs and its tolerance."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import inputs
from block_files import FORMS, block_file
from cache import export_missing, model_path
from engines import FLOAT_TOLERANCE, QUANTIZED_TOLERANCE, largest_error
from inputs import Arrays, Rng
from int8_files import int8_file
from optimised_files import model_file
from signals import wide_inputs
from support import TEST_DATA, published_onnx, published_tflite
from support.tflite_models import run_litert
from wide import NETWORKS

DISTINCT_INPUTS = 7
DISTINCT_WIDE_INPUTS = 3


class NotTimedError(Exception):
    """Why a case has no figures."""


@dataclass(frozen=True)
class Case:
    path: Path
    samples: list[Arrays]
    # Takes a sample, an engine's outputs and those of the format's own engine.
    agrees: Callable[[Arrays, Arrays, Arrays], bool]
    table: str = "published"  # or for the wide benchmark, "fp32" or "int8"
    float_path: Path | None = None  # the file that an int8 one was made from


def onnx_rule(path: Path) -> Callable[[Arrays, Arrays, Arrays], bool]:
    quantized = "int8" in path.name or "quantized" in path.name
    tolerance = QUANTIZED_TOLERANCE if quantized else FLOAT_TOLERANCE
    return lambda _, actual, expected: largest_error(actual, expected) <= tolerance


@contextmanager
def exported(model: str, make_input: Callable[[Rng], Arrays]) -> Iterator[Case]:
    path = model_file(model)
    if not path.exists():
        raise NotTimedError("the model did not download")
    rng = np.random.default_rng(0)
    yield Case(path, [make_input(rng) for _ in range(DISTINCT_INPUTS)], onnx_rule(path))


@contextmanager
def in_blocks(name: str, length: int) -> Iterator[Case]:
    path = block_file(name)
    if not path.exists():
        raise NotTimedError("the model did not download")
    rng = np.random.default_rng(0)
    samples = [inputs.minilm_text(rng, length=length) for _ in range(DISTINCT_INPUTS)]
    rounds_inputs = "accuracy_level" in FORMS[name]
    float_path = model_path("minilm") if rounds_inputs else None
    yield Case(path, samples, onnx_rule(path), float_path=float_path)


@contextmanager
def wide(name: str, form: str | None = None) -> Iterator[Case]:
    export_missing([name], "export_wide.py")
    batch = 8 if form == "batch8" else 1
    samples = wide_inputs(NETWORKS[name], DISTINCT_WIDE_INPUTS, batch, seed=0)
    path = model_path(name)
    if form in ("int8", "dynamic"):
        yield Case(int8_file(name, form), samples, onnx_rule(path), "int8", float_path=path)
    else:
        yield Case(path, samples, onnx_rule(path), "fp32")


@contextmanager
def published_as_onnx(file: str) -> Iterator[Case]:
    path = TEST_DATA / file
    yield Case(path, published_onnx.INPUTS[file](TEST_DATA), onnx_rule(path))


@contextmanager
def published_as_tflite(name: str) -> Iterator[Case]:
    published = published_tflite.Published(TEST_DATA, name)

    def agrees(sample: Arrays, actual: Arrays, expected: Arrays) -> bool:
        reference = run_litert(published.content, sample)
        return actual.keys() == expected.keys() and all(
            np.abs(actual[key].astype(np.float64) - value).max()
            <= published_tflite.allowed_error(name, value, reference[key])
            for key, value in expected.items()
        )

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / published.path.name
        path.write_bytes(published.content)
        yield Case(path, published.inputs, agrees)


WIDE = {
    f"{name}_{form}" if form else name: partial(wide, name, form)
    for name, network in NETWORKS.items()
    for form in (None, *network.forms)
}
EXPORTED = {
    "mobilenet_v2": partial(exported, "mobilenet_v2", inputs.photographs),
    "resnet18": partial(exported, "resnet18", inputs.photographs),
    "resnet50": partial(exported, "resnet50", inputs.photographs),
    "minilm_128": partial(exported, "minilm", partial(inputs.minilm_text, length=128)),
    "minilm_16": partial(exported, "minilm", partial(inputs.minilm_text, length=16)),
    **{
        f"{name}_{length}": partial(in_blocks, name, length)
        for name in ("minilm_q4", "minilm_q4_level4")
        for length in (128, 16)
    },
    "dense": partial(exported, "dense", inputs.dense_rows),
}
PUBLISHED = {
    **{name: partial(published_as_tflite, name) for name in published_tflite.MODELS},
    **{
        Path(file.split("/")[0]).stem: partial(published_as_onnx, file)
        for file in published_onnx.INPUTS
    },
}
# Timed only when they are named.
FURTHER = {
    "vit": partial(exported, "vit", partial(inputs.photographs, name="pixel_values")),
    "distilgpt2": partial(exported, "distilgpt2", partial(inputs.gpt2_text, batch=1, length=64)),
    "whisper_encoder": partial(exported, "whisper_encoder", inputs.spectrograms),
    "minilm_quantized": partial(exported, "minilm_quantized", inputs.minilm_text),
    "minilm_optimised_128": partial(exported, "minilm_optimised", inputs.minilm_text),
    "minilm_optimised_16": partial(
        exported, "minilm_optimised", partial(inputs.minilm_text, length=16)
    ),
    "minilm_optimised_quantized": partial(
        exported, "minilm_optimised_quantized", inputs.minilm_text
    ),
}
CASES = WIDE | EXPORTED | PUBLISHED | FURTHER
