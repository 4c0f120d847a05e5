"""Times `--precision int8` and `auto` beside fp32 on trained models, and measures their errors on
inputs that were not samples."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image

import inputs
from agreement import embeddings
from cache import export_missing, model_path
from engines import Inferd, largest_error, serve
from images import to_tensor
from inputs import Arrays, Rng
from machine import processor_name
from support.diagnosis import as_samples
from support.stubs import runtime_pb2
from timing import time_in_turns

SAMPLES = 32
TOLERANCE = 0.1
LEAST_COSINE = 0.99
ROW = "{:<13} {:<9} {:>8} {:>8} {:>6} {:>14} {:>9}  {}"


def unseen_pictures(rng: Rng) -> list[Arrays]:
    """Other crops of the samples' two photographs, and crops of a third."""
    portrait = Image.open(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    corners = rng.integers(0, 200, (16, 2)).tolist()
    crops = [portrait.crop((left, top, left + 300, top + 300)) for left, top in corners]
    return [inputs.photographs(rng) for _ in range(48)] + [{"x": to_tensor(c)[None]} for c in crops]


def judge_pictures(plain: Inferd, narrow: Inferd, unseen: list[Arrays]) -> tuple[str, bool]:
    worst = max(largest_error(narrow.run(x).outputs, plain.run(x).outputs) for x in unseen)
    return f"largest error {worst:.3f} on {len(unseen)} pictures", worst <= TOLERANCE


def unseen_texts(rng: Rng) -> list[Arrays]:
    return [inputs.minilm_text(rng) for _ in range(8)]


def judge_texts(plain: Inferd, narrow: Inferd, unseen: list[Arrays]) -> tuple[str, bool]:
    rng = np.random.default_rng(2)
    texts = unseen + [inputs.minilm_text(rng, 4, length) for length in (7, 16, 33, 64, 256)]
    pairs = ([embeddings(x, each.run(x).outputs) for each in (plain, narrow)] for x in texts)
    cosines = np.concatenate([(a * b).sum(axis=1) for a, b in pairs])
    least = float(cosines.min())
    return f"least cosine {least:.4f} on {len(cosines)} texts", least >= LEAST_COSINE


@dataclass(frozen=True)
class Subject:
    precision: str
    unseen: Callable[[Rng], list[Arrays]]
    # Takes the model in fp32 and in the precision. Gives its accuracy, and whether that will do.
    judge: Callable[[Inferd, Inferd, list[Arrays]], tuple[str, bool]]


PICTURES = Subject("auto", unseen_pictures, judge_pictures)
SUBJECTS = {
    "resnet18": PICTURES,
    "resnet50": PICTURES,
    "mobilenet_v2": PICTURES,
    "minilm": Subject("int8", unseen_texts, judge_texts),
}


def measure(name: str, threads: int, seconds: float) -> bool:
    subject = SUBJECTS[name]
    request = runtime_pb2.OptimizeRequest(
        options={"precision": f"PRECISION_{subject.precision.upper()}"}, publish_as="narrow"
    )
    if subject.precision == "auto":
        rng = np.random.default_rng(0)
        samples = as_samples(inputs.photographs(rng) for _ in range(SAMPLES))
        request.MergeFrom(runtime_pb2.OptimizeRequest(samples=samples, tolerance=TOLERANCE))
    unseen = subject.unseen(np.random.default_rng(1))
    with serve(model_path(name), threads) as plain:
        request.model = plain.name
        start = time.monotonic()
        *_, last = plain.client.stub.Optimize(request)
        took = time.monotonic() - start
        narrow = Inferd(plain.address, plain.client, request.publish_as)
        accuracy, holds = subject.judge(plain, narrow, unseen)
        before, after = map(np.median, time_in_turns([plain, narrow], unseen[:8], seconds))
    options = last.report.model.options
    cells = [f"{before * 1000:.2f}", f"{after * 1000:.2f}", f"{before / after:.2f}x"]
    cells += [f"{len(options.keep_fp32)}, {len(options.keep_bf16)}", f"{took:.1f} s"]
    print(ROW.format(name, subject.precision, *cells, accuracy + ("" if holds else ": too far")))
    return holds


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench quantise", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of: {', '.join(SUBJECTS)}")
    parser.add_argument("--threads", type=int, default=1, help="default: 1")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in SUBJECTS]:
        parser.error(f"no model {unknown[0]}; there are {', '.join(SUBJECTS)}")
    names = options.models or list(SUBJECTS)
    export_missing(names)

    print(f"\n{processor_name()}, batch 1, threads: {options.threads}")
    print(f"auto has {SAMPLES} samples and a tolerance of {TOLERANCE}.\n")
    headings = ["fp32, ms", "then, ms", "speed", "in fp32, bf16", "optimize", "against fp32"]
    print(ROW.format("model", "precision", *headings), flush=True)
    results = [
        measure(name, options.threads, options.seconds)
        for name in names
        if model_path(name).exists()
    ]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
