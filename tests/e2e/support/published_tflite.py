"""The published TFLite models, inputs of the kind that each was trained on, and their tolerance."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from support.tflite_models import pack, unpack

PICTURES = ["grace_hopper.bmp", "person.bmp", "no_person.bmp"]

Shape = tuple[int, ...]
Maker = Callable[[Path, Shape], list[np.ndarray]]


def pictures(low: float, high: float) -> Maker:
    """The sample photographs, with their pixels spread from `low` to `high`."""

    def make(samples: Path, shape: Shape) -> list[np.ndarray]:
        mode = "L" if shape[3] == 1 else "RGB"
        size = (shape[2], shape[1])
        images = [Image.open(samples / name).convert(mode).resize(size) for name in PICTURES]
        return [np.asarray(image).reshape(shape) * ((high - low) / 255) + low for image in images]

    return make


def speech(gain: float, offset: float = 0) -> Maker:
    """The features of a spoken word, stretched to the shape and moved in time."""

    def make(samples: Path, shape: Shape) -> list[np.ndarray]:
        frames = np.load(samples / "arm_ds_cnn_input.npy").reshape(49, 10)
        frames = np.repeat(frames / np.abs(frames).max(), -(-np.prod(shape) // frames.size), 1)
        moved = [np.roll(frames, shift, 0).ravel()[: np.prod(shape)] for shift in (0, 9, 30)]
        return [(each * gain + offset).reshape(shape) for each in moved]

    return make


def cepstra(scale: float = 1, zero_point: int = 0) -> Maker:
    """The same word, in the ranges that MLPerf Tiny's front end gives its coefficients."""

    def make(samples: Path, shape: Shape) -> list[np.ndarray]:
        frames = np.load(samples / "arm_ds_cnn_input.npy").reshape(49, 10)
        frames = (frames - frames.mean(0)) / frames.std(0) * [9, 3, *[1] * 8] - [15, *[0] * 9]
        moved = [np.roll(frames, shift, 0) for shift in (0, 9, 30)]
        return [(each / scale + zero_point).reshape(shape) for each in moved]

    return make


def angles(samples: Path, shape: Shape) -> list[np.ndarray]:
    return [np.full(shape, value) for value in (-128, -64, 0, 63, 127)]


MODELS: dict[str, Maker] = {
    "arm_ds_cnn_int16x8": speech(30000),
    "coral_mobilenet_v1_025_128_u8": pictures(0, 255),
    "coral_mobilenet_v2_int8": pictures(0, 255),
    "mediapipe_face_short_f16": pictures(-1, 1),
    "tflm_hello_world_int8": angles,
    "tflm_micro_speech_int8": speech(127),
    "tflm_person_detect_int8": pictures(-128, 127),
    "tiny_anomaly_int8": speech(100, 20),
    "tiny_kws_hybrid": cepstra(),
    "tiny_kws_int8": cepstra(0.585, 83),
    "tiny_resnet8_f32": pictures(0, 255),
    "tiny_vww_int8": pictures(-128, 127),
}
DTYPES: dict[int, Any] = {0: np.float32, 3: np.uint8, 7: np.int16, 9: np.int8}


class Published:
    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / f"{name}.tflite"
        self.content = self.path.read_bytes()
        self.model = unpack(self.content)
        self.graph = self.model.subgraphs[0]
        if name == "tflm_person_detect_int8":
            self.mend_bias_axes()
        port = self.graph.tensors[self.graph.inputs[0]]
        dtype = DTYPES[port.type]
        values = np.array(MODELS[name](folder / "samples", tuple(port.shape)))
        if dtype != np.float32:
            values = np.clip(np.round(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
        self.input_name = port.name.decode()
        self.inputs = [{self.input_name: each.astype(dtype)} for each in values]

    def mend_bias_axes(self) -> None:
        """For the peers alone: LiteRT refuses a vector that is quantised along axis 3."""
        for tensor in self.graph.tensors:
            if len(tensor.shape) == 1 and tensor.quantization:
                tensor.quantization.quantizedDimension = 0
        self.content = pack(self.model)


def allowed_error(name: str, expected: np.ndarray, reference: np.ndarray) -> float:
    """`expected` is from LiteRT's default kernels, and `reference` from its reference ones."""
    if expected.dtype == np.float32:
        return max((0.05 if "hybrid" in name else 1e-3) * float(np.abs(expected).max()), 1e-5)
    if expected.itemsize == 2:
        return 128
    return max(2, 2 * int(np.abs(expected.astype(np.int32) - reference).max()))
