"""Downloads or builds the benchmark's models as ONNX files. scripts/bench runs it when needed."""

import argparse
import shutil
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from onnx import TensorProto, helper, numpy_helper

from cache import model_path, models_folder
from images import SIDE, random_crops

OPSET = 18
NOT_DOWNLOADABLE = (EntryNotFoundError, HfHubHTTPError)
BATCH = torch.export.Dim("batch")


def export_module(
    module: Any, path: Path, inputs: dict[str, Any], free_axes: dict[int, Any], output: str
) -> None:
    """`inputs` are samples. Their free axes need a size above 1, or the exporter fixes them."""
    torch.onnx.export(
        module.eval(),
        kwargs=inputs,
        f=path,
        input_names=list(inputs),
        output_names=[output],
        dynamic_shapes=dict.fromkeys(inputs, free_axes),
        opset_version=OPSET,
        external_data=False,
        verbose=False,
    )


def export_classifier(module: Any, path: Path) -> None:
    export_module(module, path, {"x": torch.zeros(2, 3, SIDE, SIDE)}, {0: BATCH}, "logits")


def export_timm(name: str, path: Path) -> None:
    export_classifier(timm.create_model(f"hf-hub:timm/{name}", pretrained=True), path)


def seeded_mobilenet_v2() -> Any:
    """With its initial batch-norm statistics the signal dies out and every image gets the same
    logits, so the statistics are measured on photographs."""
    torch.manual_seed(0)
    module = torchvision.models.mobilenet_v2()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, 0.5, 0.25)
    with torch.no_grad():
        module.train()(torch.from_numpy(random_crops(16, np.random.default_rng(0))))
    return module


def export_mobilenet_v2(path: Path) -> None:
    try:
        export_timm("mobilenetv2_100.ra_in1k", path)
    except NOT_DOWNLOADABLE:
        print("  the trained weights do not download; using seeded ones")
        export_classifier(seeded_mobilenet_v2(), path)


def export_dense(path: Path, layers: int = 16, width: int = 2048) -> None:
    """Fully connected layers with ReLU: at batch 1, a test of memory bandwidth."""
    rng = np.random.default_rng(0)
    tensors = ["x", *(f"hidden{i}" for i in range(1, layers)), "y"]
    nodes, constants = [], []
    for i, (source, result) in enumerate(pairwise(tensors)):
        # He's scale keeps the signal's size through any number of layers.
        weight = rng.standard_normal((width, width), np.float32) * np.float32((2 / width) ** 0.5)
        bias = rng.standard_normal(width, np.float32) * np.float32(0.01)
        constants.append(numpy_helper.from_array(weight, f"weight{i}"))
        constants.append(numpy_helper.from_array(bias, f"bias{i}"))
        operands = [source, f"weight{i}", f"bias{i}"]
        nodes.append(helper.make_node("Gemm", operands, [f"sum{i}"], f"dense{i}", transB=1))
        nodes.append(helper.make_node("Relu", [f"sum{i}"], [result], f"relu{i}"))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", width]) for n in "xy")
    graph = helper.make_graph(nodes, "dense", [x], [y], constants)
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), path)


def download_minilm(file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), path)


def export_vit(path: Path) -> None:
    module = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export_module(
        module, path, {"pixel_values": torch.zeros(2, 3, SIDE, SIDE)}, {0: BATCH}, "logits"
    )


def export_distilgpt2(path: Path) -> None:
    module = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    inputs = {name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    length = torch.export.Dim("length", max=module.config.n_positions)
    export_module(module, path, inputs, {0: BATCH, 1: length}, "logits")


def export_whisper_encoder(path: Path) -> None:
    module = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    inputs = {"input_features": torch.zeros(2, 80, 3000)}
    export_module(module, path, inputs, {0: BATCH}, "last_hidden_state")


def export_mask_rcnn(path: Path) -> None:
    """With seeded weights, and batch-norm statistics measured on photographs. Only the older
    exporter takes it. The initial weights give every proposal nearly one score, so that rounding
    would choose among them; larger ones spread the scores out, as training does."""
    torch.manual_seed(0)
    module = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=6,
        min_size=SIDE,
        max_size=2 * SIDE,
        image_mean=[0, 0, 0],
        image_std=[1, 1, 1],
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_test=50,
        box_detections_per_img=20,
    )
    crops = torch.from_numpy(random_crops(4, np.random.default_rng(0)))
    for layer in module.backbone.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.normal_(layer.bias, 1.0, 0.25)
    with torch.no_grad():
        module.backbone.train()(crops)
        module.rpn.head.cls_logits.weight *= 5
    names = ["boxes", "labels", "scores", "masks"]
    torch.onnx.export(
        module.eval(),
        ([crops[0]],),
        path,
        input_names=["x"],
        output_names=names,
        dynamic_axes={"x": {1: "height", 2: "width"}, **{name: {0: "found"} for name in names}},
        opset_version=OPSET,
        dynamo=False,
    )


EXPORTERS: dict[str, Callable[[Path], None]] = {
    "mobilenet_v2": export_mobilenet_v2,
    "resnet18": partial(export_timm, "resnet18.a1_in1k"),
    "resnet50": partial(export_timm, "resnet50.a1_in1k"),
    "dense": export_dense,
    "minilm": partial(download_minilm, "model.onnx"),
    "minilm_fp16": partial(download_minilm, "model_fp16.onnx"),
    "minilm_quantized": partial(download_minilm, "model_quantized.onnx"),
    "vit": export_vit,
    "distilgpt2": export_distilgpt2,
    "whisper_encoder": export_whisper_encoder,
    "mask_rcnn": export_mask_rcnn,
}


def export(name: str) -> None:
    """Only a whole file gets the model's name, so an interrupted export is simply run again."""
    path = model_path(name)
    partial_path = path.with_suffix(".partial.onnx")
    try:
        EXPORTERS[name](partial_path)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=list(EXPORTERS))
    models_folder().mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().models:
        print(f"Exporting {model_path(name)}", flush=True)
        try:
            export(name)
        except NOT_DOWNLOADABLE as error:
            print(f"  cannot download {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
