"""The networks of the wide benchmark. export_wide.py builds them, with seeded weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Network:
    family: str
    # The one input is "x", and this is one row of it.
    content: str  # "picture", "tokens", "spectrogram" or "waveform"
    shape: tuple[int, ...]
    # What else is timed: "int8" and "dynamic" files, and "batch8".
    forms: tuple[str, ...] = ()


def picture(family: str, side: int, *forms: str) -> Network:
    return Network(family, "picture", (3, side, side), forms)


def text(length: int, *forms: str) -> Network:
    return Network("transformer", "tokens", (length,), forms)


VOCABULARY = 2000

NETWORKS = {
    "resnet34": picture("convolutional", 224, "int8"),
    "resnet50d": picture("convolutional", 224, "int8"),
    "densenet121": picture("convolutional", 224),
    "googlenet": picture("convolutional", 224, "int8"),
    "squeezenet": picture("convolutional", 224, "int8", "batch8"),
    "convnext_nano": picture("convolutional", 224),
    "mobilenet_v3": picture("mobile", 224, "int8", "batch8"),
    "efficientnet_b0": picture("mobile", 224, "int8"),
    "mnasnet": picture("mobile", 224, "int8"),
    "ghostnet": picture("mobile", 224),
    "mobilevit_xs": picture("mobile", 256),
    "resnext26": picture("grouped", 224, "int8"),
    "regnet_y_800mf": picture("grouped", 224, "int8"),
    "shufflenet_v2": picture("grouped", 224, "int8", "batch8"),
    "bert": text(128, "int8", "dynamic"),
    "bert_mini": text(64, "dynamic", "batch8"),
    "deberta": text(128, "dynamic"),
    "gpt2": text(64, "dynamic"),
    "t5_encoder": text(128),
    "deit_tiny": picture("transformer", 224, "int8", "dynamic"),
    "swin": picture("transformer", 224),
    "yolo": picture("detection", 320, "int8"),
    "ssdlite": picture("detection", 320, "int8"),
    "lraspp": picture("segmentation", 320, "int8"),
    "unet": picture("segmentation", 192, "int8"),
    "segformer": picture("segmentation", 256),
    "whisper": Network("audio", "spectrogram", (80, 1000), ("dynamic",)),
    "wav2vec2": Network("audio", "waveform", (16_000,)),
    "crnn": Network("audio", "spectrogram", (64, 400)),
    "hifigan": Network("audio", "spectrogram", (80, 64)),
}
