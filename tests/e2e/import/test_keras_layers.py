"""Keras 3's recurrent layers, small, in the shapes that its converters write them. LiteRT judges
the TFLite files and ONNX Runtime the ONNX ones. `scripts/bench agreement keras` has real files."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from support.diagnosis import BACKENDS, execute
from support.onnx_builder import Builder
from support.onnx_models import make_model, run_onnxruntime
from support.tflite_builder import formula_model
from support.tflite_models import Tensor, assert_within, fed, options, run_signature

f32, i32 = np.float32, np.int32
FEATURES, UNITS = 3, 4
GATES = {"LSTM": 4, "GRU": 3, "SimpleRNN": 1}
# Each layer's settings. A pair of layers is bidirectional.
SEQUENCES, BACKWARDS = {"sequences": True}, {"sequences": True, "backwards": True}
NETWORKS = {
    "last": [[{}]],
    "stacked": [[SEQUENCES], [SEQUENCES]],
    "bidirectional and masked": [[SEQUENCES, BACKWARDS], [{}]],
}
EVERY_NETWORK = pytest.mark.parametrize(
    ("cell", "network"), [(cell, network) for cell in GATES for network in NETWORKS]
)


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(f32)


def sample(batch, steps):
    """Time comes first. Each row has a length of its own."""
    mask = np.arange(steps)[:, None, None] < steps - np.arange(batch)[:, None]
    return {"x": noise(steps, batch, FEATURES), "mask": mask}


def step(ops, cell, x, width, states):
    """One step of a cell, in the operators of either format. The first state is the output."""
    h, gates = states[0], GATES[cell]
    from_x = ops.dense(x, noise(gates * UNITS, width), noise(gates * UNITS))
    from_h = ops.dense(h, noise(gates * UNITS, UNITS)[::-1], -noise(gates * UNITS))
    if cell == "SimpleRNN":
        return [ops.tanh(ops.add(from_x, from_h))]
    if cell == "LSTM":
        i, f, g, o = ops.split(ops.add(from_x, from_h), gates)
        c = ops.add(ops.mul(ops.sigmoid(f), states[1]), ops.mul(ops.sigmoid(i), ops.tanh(g)))
        return [ops.mul(ops.sigmoid(o), ops.tanh(c)), c]
    (xz, xr, xh), (hz, hr, hh) = ops.split(from_x, gates), ops.split(from_h, gates)
    z, r = ops.sigmoid(ops.add(xz, hz)), ops.sigmoid(ops.add(xr, hr))
    candidate = ops.tanh(ops.add(xh, ops.mul(r, hh)))
    return [ops.add(ops.mul(z, h), ops.mul(ops.sub(1.0, z), candidate))]


def stack_layers(layer, concatenate, network, x, mask):
    width = FEATURES
    for directions in NETWORKS[network]:
        parts = [layer(x, mask if "masked" in network else None, width, **s) for s in directions]
        x, width = concatenate(parts) if len(parts) > 1 else parts[0], UNITS * len(parts)
    return x


class TfliteOps:
    def __init__(self, b):
        self.b = b
        self.add, self.sub, self.mul = b.ADD, b.SUB, b.MUL
        self.tanh, self.sigmoid = b.TANH, b.LOGISTIC

    def dense(self, x, weights, bias):
        return self.b.FULLY_CONNECTED(x, weights, bias)

    def split(self, x, count):
        parts = [Tensor(f32) for _ in range(count)]
        return self.b.add("SPLIT", [1, x], parts, options("Split", numSplits=count))


def tflite_network(cell, network, sizes=None):
    """With `sizes` the converter makes tensors of the lists. Without, they are Flex operators."""

    def formula(b, x, mask):
        if sizes:
            batch, steps = sizes
            zeros = np.zeros((batch, UNITS), f32)
        else:
            shape = b.SHAPE(x, out=i32, settings=options("Shape", outType=2))
            first = options("StridedSlice", shrinkAxisMask=1)
            steps, batch = (
                b.STRIDED_SLICE(shape, [i], [i + 1], [1], settings=first) for i in (0, 1)
            )
            zeros = b.FILL(
                b.PACK(batch, UNITS, settings=options("Pack", valuesCount=2)), 0.0, out=f32
            )

        def layer(x, given_mask, width, sequences=False, backwards=False):
            def condition(b, counter, time, _, steps, *rest):
                return b.LOGICAL_AND(b.LESS(counter, steps), b.LESS(time, steps))

            def body(b, counter, time, items, steps, x, mask, *states):
                new = step(TfliteOps(b), cell, b.GATHER(x, time), width, states)
                if given_mask:
                    keeps = b.GATHER(mask, time)
                    new = [
                        b.SELECT_V2(keeps, *two, out=f32) for two in zip(new, states, strict=True)
                    ]
                if not sizes:
                    items = b.on_list("TensorListSetItem", items, time if sequences else 0, new[0])
                elif sequences:
                    items = b.splice(items, time, new[0], zeros.shape)
                else:
                    items = b.RESHAPE(new[0], [1, *zeros.shape])
                return b.ADD(counter, 1), b.ADD(time, 1), items, steps, x, mask, *new

            length = steps if sequences else 1
            if sizes:
                items = np.zeros((length, *zeros.shape), f32)
            else:
                items = b.on_list("TensorListReserve", [-1, UNITS], length, element_dtype=f32)
            read = [b.REVERSE_V2(each, [0]) if backwards else each for each in (x, mask)]
            states = [zeros] * (2 if cell == "LSTM" else 1)
            y = b.loop(condition, body, 0, 0, items, steps, *read, *states)[2]
            y = y if sizes else b.on_list("TensorListStack", y, [-1, UNITS], out=f32)
            return b.REVERSE_V2(y, [0]) if backwards else y

        def concatenate(parts):
            return b.CONCATENATION(*parts, settings=options("Concatenation", axis=2))

        return stack_layers(layer, concatenate, network, x, mask)

    inputs = sample(*sizes or (1, 1))
    if not sizes:
        inputs = {
            k: fed(x, fields={"shapeSignature": [-1, -1, x.shape[2]]}) for k, x in inputs.items()
        }
    return formula_model(formula, inputs)


def assert_answers(client, model, cases):
    client.load(model, "keras")
    for backend in BACKENDS:
        client.optimize("keras", backend)
        for inputs, expected in cases:
            (actual,) = client.execute("keras", inputs).values()
            assert_within(actual, expected, 1e-5, backend)


@EVERY_NETWORK
def test_tflite(client, cell, network):
    cases = []
    for sizes in [(2, 5), (1, 1)]:
        fixed = tflite_network(cell, network, sizes)
        cases.append((sample(*sizes), run_signature(fixed, sample(*sizes))["y0"]))
        assert_answers(client, fixed, cases[-1:])
    assert_answers(client, tflite_network(cell, network), cases)


@pytest.mark.parametrize("sizes", [(2, 100), None])
def test_a_step_neither_plans_nor_copies_the_list(client, sizes):
    client.load(tflite_network("GRU", "stacked", sizes), "keras")
    client.execute("keras", sample(2, 100))
    profile = execute(client, "keras", sample(2, 100), profile=True).profile
    ops = [workload.layer.op for workload in profile.workloads]
    assert profile.planning_ns == 0
    assert ops.count("ListWrite") == 2
    assert not {"Slice", "Concat", "Less"} & set(ops)


class OnnxOps:
    def __init__(self, b):
        self.b = b
        self.add, self.sub, self.mul = b.Add, b.Sub, b.Mul
        self.tanh, self.sigmoid = b.Tanh, b.Sigmoid
        self.weights = {}  # by their names in the body

    def dense(self, x, weights, bias):
        name = f"resource{len(self.b.nodes)}"
        self.weights[name] = weights.T
        return self.b.Add(self.b.MatMul(x, name), bias)

    def split(self, x, count):
        return self.b.Split(x, np.full(count, UNITS), axis=1, outputs=count)


def onnx_network(cell, network):
    """tf2onnx gives a loop both a trip count and a condition, carries the weights, reads the input
    from outside, masks by arithmetic and takes the last step from a scan output."""
    b = Builder()
    in_bodies = set()
    shape = b.Shape("x")
    steps = b.Gather(shape, np.array(0))
    zeros = b.Expand(0, b.Concat(b.Gather(shape, [1]), [UNITS], axis=0))

    def layer(x, mask, width, sequences=False, backwards=False):
        def reverse(value):
            return b.Slice(value, [-1], [-(2**62)], [0], [-1]) if backwards else value

        x, mask, first = reverse(x), mask and reverse(mask), len(b.nodes)
        counter, going, time, *states = (f"in{first}_{i}" for i in range(4 + (cell == "LSTM")))
        ops = OnnxOps(b)
        new = step(ops, cell, b.Gather(x, time), width, states)
        if mask:
            keeps = b.Gather(mask, time)
            on, off = (b.Cast(each, to=TensorProto.FLOAT) for each in (keeps, b.Not(keeps)))
            new = [b.Add(b.Mul(on, p), b.Mul(q, off)) for p, q in zip(new, states, strict=True)]
        later = b.Add(time, np.array(1, i32))
        floats = [b.Cast(each, to=TensorProto.FLOAT) for each in (counter, later, steps)]
        goes_on = b.And(b.Less(floats[0], floats[2]), b.Less(floats[1], floats[2]))
        results = [goes_on, later, *new, *map(b.Identity, ops.weights), b.Identity(new[0])]
        types = {counter: TensorProto.INT64, going: TensorProto.BOOL, time: TensorProto.INT32}
        taken = [helper.make_tensor_value_info(name, kind, []) for name, kind in types.items()]
        taken += [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
            for name in (*states, *ops.weights)
        ]
        given = [helper.make_empty_tensor_value_info(name) for name in results]
        body = helper.make_graph(b.nodes[first:], "body", taken, given)
        in_bodies.update(range(first, len(b.nodes)))
        initial = [np.array(0, i32), *[zeros] * len(states), *ops.weights.values()]
        y = b.Loop(steps, np.array(True), *initial, body=body, outputs=len(initial) + 1)[-1]
        return reverse(y) if sequences else b.Gather(y, [-1])

    y = stack_layers(layer, lambda parts: b.Concat(*parts, axis=2), network, "x", "mask")
    nodes = [node for index, node in enumerate(b.nodes) if index not in in_bodies]
    free = {"x": ["steps", "batch", FEATURES], "mask": ["steps", "batch", 1]}
    return make_model(nodes, sample(1, 1), b.constants, [y], shapes=free)


@EVERY_NETWORK
def test_onnx(client, cell, network):
    model = onnx_network(cell, network)
    samples = [sample(2, 5), sample(1, 1)]
    assert_answers(client, model, [(x, *run_onnxruntime(model, x).values()) for x in samples])
