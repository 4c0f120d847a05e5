"""Shows where a case's time goes: by kernel, and in its slowest layers."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cases import CASES, Case
from engines import serve
from support.diagnosis import execute
from timing import option_parser, parse_options

RUNS = 7


@dataclass
class Share:
    seconds: float = 0
    flops: float = 0
    layers: list[Any] = field(default_factory=list)

    def line(self, total: float) -> str:
        rate = self.flops / max(self.seconds, 1e-9) / 1e9
        return f"{self.seconds * 1000:9.3f} ms {self.seconds / total:4.0%} {rate:6.0f} GFLOP/s"


def layer_shares(case: Case, threads: int, precision: str | None) -> list[Share]:
    """Each layer's fastest run, which the machine disturbed least."""
    with serve(case.path, threads) as loaded:
        inferd = loaded.narrowed(precision)[0] if precision else loaded
        replies = [
            execute(inferd.client, inferd.name, case.samples[0], profile=True) for _ in range(RUNS)
        ]
    return [
        Share(min(x.end_ns - x.start_ns for x in runs) / 1e9, runs[0].flops, [runs[0].layer])
        for runs in zip(*(reply.profile.workloads for reply in replies), strict=True)
    ]


def describe(layer: Any) -> str:
    shapes = " ".join(str(list(x.tensor.shape.dims)).replace(" ", "") for x in layer.inputs[:2])
    return f"{layer.op} {layer.kernel} {shapes} {layer.parameters}"[:150]


def report(shares: list[Share], layers: int) -> None:
    total = float(np.sum([share.seconds for share in shares]))
    kernels: dict[str, Share] = defaultdict(Share)
    for share in shares:
        (layer,) = share.layers
        kernel = kernels[f"{layer.op} {layer.kernel}"]
        kernel.seconds += share.seconds
        kernel.flops += share.flops
        kernel.layers.append(layer)
    print(f"{total * 1000:9.3f} ms in all")
    for name, kernel in sorted(kernels.items(), key=lambda item: -item[1].seconds):
        if kernel.seconds >= 0.005 * total:
            print(f"{kernel.line(total)}  {len(kernel.layers):>3} x {name}")
    print()
    for share in sorted(shares, key=lambda share: -share.seconds)[:layers]:
        print(f"{share.line(total)}  {describe(share.layers[0])}")


def main() -> int:
    parser = option_parser("scripts/bench hot_spots", __doc__)
    parser.add_argument("--precision", help="default: the model's own")
    parser.add_argument("--layers", type=int, default=10, help="to list (default: 10)")
    options = parse_options(parser, ["resnet50"])
    for name in options.cases:
        for threads in options.threads:
            print(f"== {name}, threads: {threads}")
            with CASES[name]() as case:
                report(layer_shares(case, threads, options.precision), options.layers)
    return 0


if __name__ == "__main__":
    sys.exit(main())
