"""Builds the networks of wide.py as ONNX files. scripts/bench runs it when needed."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import transformers
from torch import nn
from torchvision import models

from architectures import Crnn, UNet, Yolo
from cache import model_path, models_folder
from signals import wide_inputs
from wide import NETWORKS, VOCABULARY

OPSET = 18
# People use both of PyTorch's exporters. These go through the newer one.
BY_DYNAMO = {"convnext_nano", "bert_mini", "deit_tiny", "mnasnet", "whisper"}


class Applied(nn.Module):  # type: ignore[misc]
    """Gives a module one input and one output."""

    def __init__(self, inner: Any, apply: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self.inner, self.function = inner, apply

    def forward(self, x: Any) -> Any:
        return self.function(self.inner, x)


def configured(kind: str, **settings: Any) -> Any:
    model = getattr(transformers, kind)
    return model(model.config_class(**settings))


def first_output(kind: str, **settings: Any) -> Any:
    return Applied(configured(kind, **settings), lambda inner, x: inner(x)[0])


def text_model(kind: str, **settings: Any) -> Any:
    """Token 0 is padding."""
    module = configured(kind, vocab_size=VOCABULARY, **settings)
    return Applied(module, lambda inner, x: inner(x, attention_mask=(x != 0).long())[0])


def encoder_sizes(layers: int, width: int) -> dict[str, int]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
    }


def ssdlite() -> Any:
    """Up to the boxes and scores. With seeded weights, which boxes are suppressed is chance."""

    def heads(inner: Any, x: Any) -> Any:
        found = inner.head(list(inner.backbone(x).values()))
        return torch.cat([found["bbox_regression"], found["cls_logits"].softmax(-1)], -1)

    return Applied(models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None), heads)


def lraspp() -> Any:
    module = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return Applied(module, lambda inner, x: inner(x)["out"])


def whisper() -> Any:
    """The tiny model's encoder, for ten seconds of sound."""
    module = configured("WhisperModel", max_source_positions=500, decoder_layers=0)
    return Applied(module.encoder, lambda inner, x: inner(x)[0])


def hifigan() -> Any:
    module = configured("SpeechT5HifiGan", upsample_initial_channel=128, initializer_range=0.05)
    return Applied(module, lambda inner, x: inner(x.transpose(1, 2)))


# The large transformers have fewer layers than their originals, each of the original size.
BUILDERS: dict[str, Callable[[], Any]] = {
    "resnet34": models.resnet34,
    "resnet50d": partial(timm.create_model, "resnet50d"),
    "densenet121": models.densenet121,
    "googlenet": partial(models.googlenet, aux_logits=False, init_weights=False),
    "squeezenet": models.squeezenet1_1,
    "convnext_nano": partial(timm.create_model, "convnext_nano"),
    "mobilenet_v3": models.mobilenet_v3_large,
    "efficientnet_b0": models.efficientnet_b0,
    "mnasnet": models.mnasnet1_0,
    "ghostnet": partial(timm.create_model, "ghostnet_100"),
    "mobilevit_xs": partial(timm.create_model, "mobilevit_xs"),
    "resnext26": partial(
        models.ResNet, models.resnet.Bottleneck, [2, 2, 2, 2], groups=32, width_per_group=4
    ),
    "regnet_y_800mf": models.regnet_y_800mf,
    "shufflenet_v2": models.shufflenet_v2_x1_0,
    "bert": partial(text_model, "BertModel", **encoder_sizes(3, 768)),
    "bert_mini": partial(text_model, "BertModel", **encoder_sizes(4, 256)),
    "deberta": partial(
        text_model,
        "DebertaV2Model",
        **encoder_sizes(4, 384),
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        position_biased_input=False,
    ),
    "gpt2": partial(
        text_model, "GPT2LMHeadModel", n_layer=3, use_cache=False, bos_token_id=1, eos_token_id=1
    ),
    "t5_encoder": partial(text_model, "T5EncoderModel"),
    "deit_tiny": partial(timm.create_model, "deit_tiny_patch16_224"),
    "swin": partial(timm.create_model, "swin_tiny_patch4_window7_224", depths=(2, 2, 2, 2)),
    "yolo": Yolo,
    "ssdlite": ssdlite,
    "lraspp": lraspp,
    "unet": UNet,
    "segformer": partial(first_output, "SegformerForSemanticSegmentation", num_labels=19),
    "whisper": whisper,
    "wav2vec2": partial(first_output, "Wav2Vec2ForCTC", num_hidden_layers=2),
    "crnn": Crnn,
    "hifigan": hifigan,
}


def settle(module: Any, sample: Any) -> None:
    """Makes a new network like a trained one. Its biases and scales start as zeros and ones, which
    exporters drop, and with the initial batch-norm statistics the signal dies out."""
    for name, vector in module.named_parameters():
        if vector.ndim == 1 and name.endswith("bias"):
            nn.init.normal_(vector, 0, 0.02)
        elif vector.ndim == 1:
            nn.init.uniform_(vector, 0.5, 1.5)
    module.eval()
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
        nn.init.normal_(norm.bias, 1.0, 0.25)
    if norms:
        with torch.no_grad():
            module(sample)
    module.eval()


def export(name: str) -> None:
    torch.manual_seed(0)
    module = BUILDERS[name]()
    sample = torch.from_numpy(wide_inputs(NETWORKS[name], count=1, batch=6, seed=1)[0]["x"])
    settle(module, sample)
    free_batch: dict[str, Any] = (
        {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},)}
        if name in BY_DYNAMO
        else {"dynamic_axes": {"x": {0: "batch"}}}
    )
    partial_path = model_path(name).with_suffix(".partial.onnx")
    torch.onnx.export(
        module,
        (sample[:2],),
        partial_path,
        input_names=["x"],
        output_names=["y"],
        opset_version=OPSET,
        dynamo=name in BY_DYNAMO,
        external_data=False,
        verbose=False,
        **free_batch,
    )
    partial_path.replace(model_path(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=list(NETWORKS))
    models_folder().mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # the tracer warns of every size that it fixes
    for name in parser.parse_args().models:
        print(f"Exporting {model_path(name)}", flush=True)
        export(name)


if __name__ == "__main__":
    main()
