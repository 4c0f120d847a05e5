"""Keras 3's recurrent networks, as TFLite and as ONNX, for agreement.py."""

import subprocess
from pathlib import Path

import grpc
import numpy as np

from cache import BENCH
from engines import FLOAT_TOLERANCE, LiteRt, OnnxRuntime, serve, tensor_error
from keras_models import ANSWERS, FIXED, FLEX, MODELS, ONNX, keras_path

Result = tuple[bool, str]


def export_missing_keras() -> None:
    if missing := [name for name in MODELS if not keras_path(name, ANSWERS).exists()]:
        python = BENCH.parent / "scripts" / "keras-python"
        subprocess.run([python, BENCH / "export_keras.py", *missing], check=True)


def check_answers(name: str, ending: str, model: Path, threads: int) -> Result:
    """Against Keras, and against the file's own engine. LiteRT has no Flex operators."""
    answers = np.load(keras_path(name, ANSWERS))
    engine = {FIXED: LiteRt, ONNX: OnnxRuntime}.get(ending)
    peer = engine(model, threads) if engine else None
    errors: dict[str, list[float]] = {}
    with serve(model, threads) as inferd:
        port = inferd.client.describe(inferd.name).inputs[0].name
        for index in range(1 if ending == FIXED else len(answers) // 2):
            sample = {port: answers[f"x{index}"]}
            (ours,) = inferd.run(sample).outputs.values()
            judges = {"Keras": answers[f"y{index}"]}
            if peer:
                (judges[type(peer).__name__],) = peer.run(sample).outputs.values()
            for judge, theirs in judges.items():
                errors.setdefault(judge, []).append(tensor_error(ours, theirs))
    detail = ", ".join(f"{max(each):.1e} from {judge}" for judge, each in errors.items())
    passed = all(max(each) <= FLOAT_TOLERANCE for each in errors.values())
    return passed, f"{len(errors['Keras'])} inputs, largest error {detail}"


def check_refused(model: Path, threads: int) -> Result:
    try:
        with serve(model, threads):
            return False, "it loaded, though its answers depend on earlier calls"
    except grpc.RpcError as error:
        return "keeps state" in error.details(), f"refused: {error.details()}"


def is_stateful(name: str) -> bool:
    return MODELS[name][1] == "stateful"


def keras_files() -> list[Path]:
    return [
        keras_path(name, ending)
        for name in MODELS
        for ending in ([FIXED] if is_stateful(name) else [FIXED, FLEX, ONNX])
    ]


def check_keras(model: Path, threads: int) -> Result:
    name = model.name.split(".")[0]
    if is_stateful(name):
        return check_refused(model, threads)
    return check_answers(name, model.name.removeprefix(name), model, threads)
