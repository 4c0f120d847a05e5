"""Ten times the layers, or ten times the bytes, must cost about ten times the time and memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node

from stresses.callers import callers
from stresses.trial import MIB, Trial, heading
from support.client import Client
from support.daemon import Daemon
from support.onnx_models import make_model
from support.rest import Rest
from support.serving_models import rows

# A quadratic cost gives 100. Falling out of the caches can double a linear one.
ALLOWED_RATIO = 25
ROUNDS = 3
# A smaller cost is lost in the noise, and is counted as this much.
FLOORS = np.array([0.001, MIB])
X = rows(1, 8)

Arrays = dict[str, np.ndarray]


@dataclass
class Case:
    model: onnx.ModelProto
    inputs: Arrays
    outputs: Arrays
    way: str | None = None  # of callers.py; otherwise every tensor is sent and asked for by name


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


def case(nodes: Sequence[onnx.NodeProto], inputs: Arrays, constants: Any, outputs: Arrays) -> Case:
    return Case(make_model(nodes, inputs, constants, list(outputs)), inputs, outputs)


def chain(count: int) -> Case:
    names, addends = numbered("t", count + 1), numbered("c", count)
    nodes = [make_node("Add", [names[i], addends[i]], [names[i + 1]]) for i in range(count)]
    constants = {name: np.float32(i % 3) for i, name in enumerate(addends)}
    return case(nodes, {"t0": X}, constants, {names[-1]: X + sum(constants.values())})


def convolutions(count: int) -> Case:
    """Residual blocks that fold and fuse. The weights are shared, and add nothing."""
    nodes = []
    for i in range(count // 4):
        nodes += [
            make_node("Conv", [f"t{i}", "w"], [f"a{i}"], pads=[1, 1, 1, 1]),
            make_node("BatchNormalization", [f"a{i}", "one", "zero", "zero", "one"], [f"b{i}"]),
            make_node("Add", [f"b{i}", f"t{i}"], [f"c{i}"]),
            make_node("Relu", [f"c{i}"], [f"t{i + 1}"]),
        ]
    shapes = {"w": (4, 4, 3, 3), "zero": (4,)}
    constants = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    constants["one"] = np.ones(4, np.float32)
    x = rows(16, 4).reshape(1, 4, 4, 4)
    return case(nodes, {"t0": x}, constants, {f"t{count // 4}": np.maximum(x, 0)})


def fan(count: int) -> Case:
    """Every branch is alive at once."""
    branches, factors = numbered("t", count), numbered("c", count)
    nodes = [make_node("Mul", ["x", c], [t]) for c, t in zip(factors, branches, strict=True)]
    nodes.append(make_node("Concat", branches, ["y"], axis=0))
    scales = np.arange(count, dtype=np.float32)
    return case(
        nodes, {"x": X}, dict(zip(factors, scales, strict=True)), {"y": scales[:, None] * X}
    )


def ports(count: int) -> Case:
    inputs = {name: X + i for i, name in enumerate(numbered("x", count))}
    nodes = [make_node("Neg", [name], [f"-{name}"]) for name in inputs]
    return case(nodes, inputs, {}, {f"-{name}": -x for name, x in inputs.items()})


def weights(size: int) -> Case:
    x, w = rows(1, 1024) % 4, rows(1024, size // 4096) % 4
    return case([make_node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w}, {"y": x @ w})


def tensor(way: str, size: int) -> Case:
    x = rows(size // 1024)
    made = case([make_node("Neg", ["x"], ["y"])], {"x": x}, {}, {"y": -x})
    made.way = way
    return made


# With the smaller of the two sizes.
CASES: dict[str, tuple[Callable[[int], Case], int]] = {
    "layers in a chain": (chain, 3000),
    "layers in residual blocks": (convolutions, 3000),
    "layers side by side": (fan, 3000),
    "inputs and outputs": (ports, 3000),
    "bytes of weights": (weights, 20 * MIB),
    "bytes by raw gRPC": (partial(tensor, "raw gRPC"), 20 * MIB),
    "bytes by typed gRPC": (partial(tensor, "typed gRPC"), 2 * MIB),
    "bytes by JSON": (partial(tensor, "JSON"), 2 * MIB),
}


def execute(client: Client, daemon: Daemon, made: Case) -> None:
    if made.way:
        outputs = {"y": callers(client, daemon.address)[made.way]("m", made.inputs["x"])}
    else:
        outputs = client.execute("m", made.inputs, list(made.outputs))
    if not all(np.array_equal(outputs[name], y) for name, y in made.outputs.items()):
        raise AssertionError("the daemon gave a wrong answer")


def cpu_seconds(daemon: Daemon) -> float:
    return Rest(daemon.address).metrics()["process_cpu_seconds_total"]


def costs(trial: Trial, made: Case) -> list[tuple[float, int]]:
    """For each stage in a new daemon, the CPU time, and the peak of memory so far."""
    with trial.daemon("--threads=1") as daemon, Client(daemon.address) as client:
        stages: list[Callable[[], object]] = [
            partial(client.load, made.model, "m"),
            partial(client.optimize, "m", precision="fp16-weights"),
            partial(execute, client, daemon, made),
        ]
        at_rest, measured = daemon.memory("VmRSS"), []
        for stage in stages:
            before = cpu_seconds(daemon)
            stage()
            measured.append((cpu_seconds(daemon) - before, daemon.memory("VmHWM") - at_rest))
    return measured


def least_costs(trial: Trial, made: Case) -> np.ndarray:
    return np.asarray(np.min([costs(trial, made) for _ in range(ROUNDS)], axis=0))


def run(trial: Trial) -> None:
    for name, (make, size) in CASES.items():
        heading(f"{size:,} and {10 * size:,} {name}: CPU time and peak memory")
        small, large = least_costs(trial, make(size)), least_costs(trial, make(10 * size))
        for stage, few, many in zip(["load", "optimize", "execute"], small, large, strict=True):
            time, memory = np.maximum(many, FLOORS) / np.maximum(few, FLOORS)
            figures = f"{few[0] * 1000:6.1f} and {many[0] * 1000:6.1f} ms, x{time:4.1f}; "
            figures += f"{few[1] / MIB:5.1f} and {many[1] / MIB:5.1f} MiB, x{memory:4.1f}"
            trial.check(stage, figures, max(time, memory) < ALLOWED_RATIO)
