"""Checks that inferd gives ONNX Runtime's answers on models too large for the test suite."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import grpc
import numpy as np
import onnx
from onnx.numpy_helper import to_array as to_numpy
from PIL import Image

import inputs
from block_files import FORMS, block_file
from cache import export_missing, model_path
from cases import WIDE
from engines import FLOAT_TOLERANCE, OnnxRuntime, largest_error, mean_error, serve
from images import IMAGENET_MEAN, IMAGENET_STD, SIDE, to_tensor
from inputs import Arrays, Rng
from keras_agreement import check_keras, export_missing_keras, keras_files
from optimised_files import OPTIMISED, model_file
from support import SOURCE_ROOT
from support.client import to_array
from support.daemon import BUILD_DIR
from support.diagnosis import PRECISIONS, tap
from support.onnx_models import make_model, run_onnxruntime

THREADS = len(os.sched_getaffinity(0))
TEST_DATA = Path(os.environ.get("INFERD_TEST_DATA", SOURCE_ROOT.parent / "shared" / "models"))
PORTRAIT = TEST_DATA / "samples" / "grace_hopper.bmp"

LEAST_COSINE = 0.999
QUANTISED_OPERATORS = {"DynamicQuantizeLinear", "MatMulInteger", "ConvInteger", "DequantizeLinear"}
MOST_DISTANCE = 1.5  # of a dynamically quantised model from its float one, over the peer's

Draw = Callable[[Rng], Arrays]


@dataclass(frozen=True)
class Case:
    draws: Sequence[Draw]
    tolerance: float = FLOAT_TOLERANCE
    arrange: Callable[[Arrays], Arrays] = (
        dict  # puts outputs in an order that rounding cannot change
    )
    optimised: bool = True  # how ONNX Runtime runs it


def by_box(outputs: Arrays) -> Arrays:
    """Two detections whose scores tie but for rounding may come in either order. The ranking is
    still compared, as the scores in the order in which they came."""
    order = np.argsort(outputs["boxes"] @ np.sqrt([2, 3, 5, 7]) + outputs["labels"])
    return {name: value[order] for name, value in outputs.items()} | {"ranking": outputs["scores"]}


def at_batches(draw: Callable[..., Arrays], *batches: int, **options: object) -> list[Draw]:
    return [partial(draw, batch=batch, **options) for batch in batches]


def at_sizes(draw: Callable[..., Arrays], batches: range, lengths: Sequence[int]) -> list[Draw]:
    return [partial(draw, batch=b, length=n) for n, b in product(lengths, batches)]


PHOTOGRAPHS = at_batches(inputs.photographs, 1, 1, 1, 2, 5)
PICTURES = [(224, 224), (224, 224), (180, 260), (300, 200)]
# Lengths on both sides of the vector widths and tile sizes, up to the longest that MiniLM takes.
SENTENCES = at_sizes(inputs.minilm_text, range(1, 9), [1, 2, 3, 7, 16, 17, 33, 64, 128, 255, 512])
SHORT_SENTENCES = at_sizes(inputs.minilm_text, range(1, 4), [1, 2, 7, 16, 33, 128])

CASES = {
    "mobilenet_v2": Case(PHOTOGRAPHS),
    "resnet18": Case(PHOTOGRAPHS),
    "resnet50": Case(PHOTOGRAPHS),
    "dense": Case(at_batches(inputs.dense_rows, 1, 2, 7, 32)),
    "minilm": Case(SENTENCES),
    "minilm_fp16": Case(SENTENCES),
    "minilm_optimised": Case(SENTENCES),
    "vit": Case(at_batches(inputs.photographs, 1, 1, 3, name="pixel_values")),
    "distilgpt2": Case(at_sizes(inputs.gpt2_text, range(1, 4), [1, 9, 64])),
    "whisper_encoder": Case(at_batches(inputs.spectrograms, 1, 1, 2)),
    "mask_rcnn": Case(
        [partial(inputs.one_photograph, height=h, width=w) for h, w in PICTURES], arrange=by_box
    ),
}

# Dynamically quantised models. Those of the wide benchmark are made here.
DYNAMIC = [
    "minilm_quantized",
    "minilm_optimised_quantized",
    *(name for name in WIDE if name.endswith("_dynamic")),
]

Verdict = tuple[str, str]


def verdict(passed: bool, detail: str) -> Verdict:
    return ("passed" if passed else "failed", detail)


def self_agreement(model: Path, case: Case) -> str:
    """Tells a fault of ours from a model that magnifies any difference in rounding."""
    rng = np.random.default_rng(0)
    peers = [OnnxRuntime(model, THREADS, optimised) for optimised in (False, True)]
    samples = (draw(rng) for draw in case.draws)
    errors = [largest_error(*(case.arrange(p.run(x).outputs) for p in peers)) for x in samples]
    past = sum(error > case.tolerance for error in errors)
    return f"ONNX Runtime unoptimised is up to {max(errors):.1e} from itself, with {past} past."


def check_outputs(model: Path, case: Case) -> Verdict:
    rng = np.random.default_rng(0)
    peer = OnnxRuntime(model, THREADS, case.optimised)
    errors: list[tuple[float, list[int]]] = []
    with serve(model, THREADS) as inferd:
        for draw in case.draws:
            sample = draw(rng)
            ours, theirs = (case.arrange(engine.run(sample).outputs) for engine in (inferd, peer))
            shape = list(next(iter(sample.values())).shape)
            errors.append((largest_error(ours, theirs), shape))
    # Not the smallest input: MiniLM gives nearly the same answer for any lone token.
    typical = case.draws[len(case.draws) // 2]
    if largest_error(*(peer.run(typical(rng)).outputs for _ in range(2))) <= case.tolerance:
        return verdict(False, "other inputs give the same answer, so agreement proves nothing")
    error, shape = max(errors)
    detail = f"{len(errors)} inputs, largest error {error:.1e} at {shape}; {case.tolerance} allowed"
    if error > case.tolerance:
        past = sum(each > case.tolerance for each, _ in errors)
        detail += f"; {past} are past it. {self_agreement(model, case)}"
    return verdict(error <= case.tolerance, detail)


def check_top_five(model: Path) -> Verdict:
    """The whole path of a user: inferctl decodes, resizes and normalises the image itself."""
    if not PORTRAIT.exists():
        return "skipped", f"there is no {PORTRAIT}; set INFERD_TEST_DATA"
    sample = {"x": to_tensor(Image.open(PORTRAIT))[np.newaxis]}
    logits = OnnxRuntime(model, THREADS).run(sample).outputs["logits"][0]
    expected = np.argsort(-logits)[:5].tolist()
    with serve(model, THREADS) as inferd:
        command = [str(BUILD_DIR / "client" / "inferctl"), "--server", inferd.address, "--json"]
        command += ["run", inferd.name, "--input", str(PORTRAIT), "--top", "5"]
        command += ["--resize", f"{SIDE}x{SIDE}", "--mean", ",".join(map(str, IMAGENET_MEAN))]
        command += ["--std", ",".join(map(str, IMAGENET_STD))]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return verdict(False, result.stderr.strip())
    got = [entry["index"] for entry in json.loads(result.stdout)["outputs"][0]["top"][0]]
    return verdict(got == expected, f"inferctl gives {got}, ONNX Runtime {expected}")


def check_taps(model: Path) -> Verdict:
    """Every tensor inside the model, against ONNX Runtime with each of them made an output."""
    sample = inputs.photographs(np.random.default_rng(0))
    with serve(model, THREADS) as inferd:
        taps = tap(inferd.client, inferd.name, sample).taps
    ours = {each.tensor.name: to_array(each.tensor) for each in taps if each.op != "Input"}
    exposed = onnx.load(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ours)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(exposed, file.name)
        error = largest_error(ours, OnnxRuntime(Path(file.name), THREADS).run(sample).outputs)
    return verdict(error <= FLOAT_TOLERANCE, f"{len(ours)} tensors, largest error {error:.1e}")


def peer_tensors(model: onnx.ModelProto, names: set[str], sample: Arrays) -> Arrays:
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names - sample.keys())
    return sample | run_onnxruntime(exposed, sample)


def check_quantised_layers(model: Path, sample: Arrays) -> Verdict:
    """Each quantised layer by itself, on the very operands that it had in ONNX Runtime's run."""
    whole = onnx.load(model)
    nodes = [node for node in whole.graph.node if node.op_type in QUANTISED_OPERATORS]
    read = {name for node in nodes for name in node.input if name}
    made = [name for node in nodes for name in node.output]
    weights = {x.name: to_numpy(x) for x in whole.graph.initializer if x.name in read}
    operands = read - weights.keys()
    theirs = peer_tensors(whole, operands.union(made), sample)
    for node in nodes:
        node.input[:] = [f"given {name}" if name in operands else name for name in node.input]
    given = {f"given {name}": theirs[name] for name in operands}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(make_model(nodes, given, weights, made), file.name)
        with serve(Path(file.name), THREADS) as inferd:
            ours = inferd.run(given).outputs
    differ = [name for name in made if not np.array_equal(ours[name], theirs[name])]
    detail = f"{len(differ)} tensors differ, first {differ[0]}" if differ else "all are exact"
    return verdict(bool(nodes) and not differ, f"{len(nodes)} layers; {detail}")


def check_distance(model: Path, float_model: Path, samples: list[Arrays]) -> Verdict:
    """A last bit of a float can move a dynamically quantised value by a whole step, and each layer
    magnifies that. So two engines cannot agree closely, but can be as near the float model."""
    exact, peer = OnnxRuntime(float_model, THREADS), OnnxRuntime(model, THREADS)
    with serve(model, THREADS) as inferd:
        wanted = [exact.run(sample).outputs for sample in samples]
        ours, theirs = ([e.run(sample).outputs for sample in samples] for e in (inferd, peer))
    worst = max(
        mean_error([a], [y]) / mean_error([b], [y])
        for a, b, y in zip(ours, theirs, wanted, strict=True)
    )
    detail = f"{len(samples)} inputs; from the float model {mean_error(ours, wanted):.4f}, "
    detail += f"the peer {mean_error(theirs, wanted):.4f}; at worst {worst:.2f} times as far"
    return verdict(worst <= MOST_DISTANCE, detail)


def embeddings(sample: Arrays, outputs: Arrays) -> np.ndarray:
    """As sentence-transformers makes them: the mean over real tokens, at unit length."""
    pooled = (outputs["last_hidden_state"] * sample["attention_mask"][..., np.newaxis]).sum(axis=1)
    return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True))


def check_embeddings(model: Path, precision: str) -> Verdict:
    rng = np.random.default_rng(0)
    peer = OnnxRuntime(model, THREADS)
    cosines: list[float] = []
    with serve(model, THREADS) as inferd:
        narrowed, _ = inferd.narrowed(precision)
        for length in (1, 7, 33, 128, 512):
            sample = inputs.minilm_text(rng, batch=4, length=length)
            ours, theirs = (embeddings(sample, e.run(sample).outputs) for e in (narrowed, peer))
            cosines += (ours * theirs).sum(axis=1).tolist()
    least = float(np.min(cosines))
    return verdict(least >= LEAST_COSINE, f"least cosine to fp32 {least:.6f} of {len(cosines)}")


def report(title: str, model: Path, check: Callable[[Path], Verdict]) -> str:
    try:
        outcome, detail = check(model) if model.exists() else ("skipped", "it did not download")
    except grpc.RpcError as error:
        outcome, detail = verdict(False, error.details())
    print(f"{title:<26} {outcome:<8} {detail}", flush=True)
    return outcome


def report_dynamic(name: str) -> list[str]:
    if name in WIDE:
        with WIDE[name]() as case:
            assert case.float_path
            model, float_model, samples = case.path, case.float_path, case.samples
    else:
        rng = np.random.default_rng(0)
        model, float_model = model_file(name), model_file("minilm")
        samples = [draw(rng) for draw in SENTENCES]
    typical = samples[len(samples) // 2]
    return [
        report(f"{name} layers", model, partial(check_quantised_layers, sample=typical)),
        report(name, model, partial(check_distance, float_model=float_model, samples=samples)),
    ]


def report_keras() -> list[str]:
    export_missing_keras()
    return [
        report(model.name, model, lambda path: verdict(*check_keras(path, THREADS)))
        for model in keras_files()
    ]


def report_blocks(name: str) -> str:
    model = block_file(name)
    if "accuracy_level" in FORMS[name]:
        rng = np.random.default_rng(0)
        samples = [draw(rng) for draw in SHORT_SENTENCES]
        check = partial(check_distance, float_model=model_path("minilm"), samples=samples)
        return report(name, model, check)
    # ONNX Runtime's optimiser would give the standard's form an accuracy_level of 4.
    case = Case(SHORT_SENTENCES, optimised="quant_format" not in FORMS[name])
    return report(name, model, partial(check_outputs, case=case))


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench agreement", description=__doc__)
    known = [*CASES, *DYNAMIC, *FORMS, "keras"]
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of: {', '.join(known)}")
    chosen = parser.parse_args().models or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"no model {unknown[0]}; there are {', '.join(known)}")
    names = [name for name in chosen if name in CASES]
    export_missing(name for name in names if name not in OPTIMISED)

    print("\nErrors are shares of the largest value in ONNX Runtime's output.\n")
    outcomes = [report(n, model_file(n), partial(check_outputs, case=CASES[n])) for n in names]
    if "resnet18" in names:
        outcomes.append(report("resnet18 top five", model_path("resnet18"), check_top_five))
        outcomes.append(report("resnet18 taps", model_path("resnet18"), check_taps))
    for name in chosen:
        outcomes += report_dynamic(name) if name in DYNAMIC else []
    outcomes += report_keras() if "keras" in chosen else []
    outcomes += [report_blocks(name) for name in chosen if name in FORMS]
    for precision in PRECISIONS if "minilm" in names else []:
        check = partial(check_embeddings, precision=precision)
        outcomes.append(report(f"minilm {precision}", model_path("minilm"), check))
    print(", ".join(f"{outcomes.count(o)} {o}" for o in ("passed", "failed", "skipped")))
    return 1 if "failed" in outcomes or "passed" not in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
