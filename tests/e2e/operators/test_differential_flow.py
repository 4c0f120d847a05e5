"""Loops, scans, sequences and optionals on both backends, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

from differential import BACKENDS, assert_same
from support.flow_models import Flow, ints, lstm_cell, whole
from support.onnx_models import run_onnxruntime

TRUE, FALSE = np.array(True), np.array(False)
FLOAT = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
CASES = []


def case(function):
    CASES.append(function)
    return function


def check(client, b, outputs, opset=21):
    model = b.model(outputs, opset)
    expected = run_onnxruntime(model, b.inputs)
    client.load(model, "flow")
    for backend in BACKENDS:
        client.optimize("flow", backend)
        for _ in range(2):  # the second finds its plans, and a used working memory
            actual = client.execute("flow", b.inputs)
            for name, value in expected.items():
                assert_same(actual[name], value, 1e-5)


def as_float(b, x):
    return b.Cast(x, to=TensorProto.FLOAT)


@case
def recurrent_cell(b):
    x, zeros = b.input(b.random(9, 2, 5)), np.zeros((2, 6), np.float32)
    cell = lstm_cell(b, 5, 6)

    def body(i, go, h, c):
        h, c = cell(b.Gather(x, i), h, c)
        return go, h, c, h

    return b.loop(whole(9), "", [zeros, zeros], body)


@case
def condition_alone_with_a_stack_that_outgrows_its_room(b):
    def body(i, _, x):
        return b.Less(i, whole(70)), b.Add(x, 1), x, i

    return b.loop("", b.input(TRUE), [b.input(b.random(300))], body)


@case
def condition_before_the_trip_count(b):
    def body(_, __, x):
        x = b.Mul(x, 2)
        go = b.Less(x, 100)
        return go, x, go

    return b.loop(b.input(whole(50)), TRUE, [b.input(np.float32(1))], body)


@case
def carried_values_that_swap_repeat_or_stay(b):
    outer = b.input(b.random(3))

    def body(i, go, p, q, kept, *_):
        total = b.Add(p, kept)
        return go, q, total, kept, total, outer, np.float32([1, 2, 3]), i, p, outer

    first = [b.input(b.random(3)) for _ in range(6)]
    return b.loop(whole(5), "", [*first, whole(9)], body)


@case
def carried_shape_that_grows(b):
    def body(i, go, x, _):
        return go, b.Concat(x, b.Mul(b.Slice(x, ints(-1), ints(99)), 2), axis=0), i

    return b.loop(whole(80), "", [b.input(b.random(1, 2)), whole(0)], body)


@case
def carried_shape_that_settles(b):
    def body(_, go, x):
        x = b.Add(x, b.random(4, 3))
        return go, x, x

    return b.loop(whole(6), "", [b.input(b.random(1))], body)


@case
def carried_shape_operand(b):
    def body(_, go, x, shape, turned):
        x = b.Reshape(b.Neg(x), shape)
        return go, x, shape, b.Gather(turned, ints(1, 0)), b.Shape(b.Reshape(x, turned))

    return b.loop(whole(4), "", [b.input(b.random(6)), b.input(ints(2, 3)), ints(1, 6)], body)


@case
def slices_by_iteration_and_by_a_carried_start(b):
    x = b.input(b.random(12, 3))

    def body(i, go, start, total):
        at = b.Unsqueeze(i, ints(0))
        end = b.Add(start, ints(2))
        rows = b.Add(b.Slice(x, at, b.Add(at, ints(1))), b.Slice(x, start, end))
        return go, end, b.Add(total, b.ReduceSum(rows))

    return b.loop(whole(8), "", [ints(0), np.zeros((1, 1), np.float32)], body)


@case
def nested_loops_of_growing_length(b):
    x, w = b.input(b.random(2, 4)), b.Transpose(b.random(4, 4))

    def outer(i, go, h):
        def inner(j, more, v):
            return more, b.Tanh(b.Add(b.MatMul(v, w), b.Mul(x, as_float(b, b.Add(i, j)))))

        h = b.loop(i, "", [h], inner)
        return go, h, h

    return b.loop(whole(5), "", [x], outer)


@case
def branch_in_a_loop_in_a_branch(b):
    x, w = b.input(b.random(2, 4)), b.Transpose(b.random(4, 4))

    def body(i, go, h):
        is_even = b.Equal(b.Mod(i, whole(2)), whole(0))
        return go, b.branch(is_even, lambda: [b.MatMul(h, w)], lambda: [b.Sub(x, h)])

    return b.branch(b.input(TRUE), lambda: [b.loop(whole(5), "", [x], body)], lambda: [x])


@case
def body_of_more_segments_than_memories(b):
    def body(_, go, x):
        for _ in range(11):
            x = b.Sub(b.Compress(x, b.Greater(x, -9)), 0.25)
        return go, x

    return b.loop(whole(4), "", [b.input(b.random(40))], body)


@case
def no_iteration(b):
    x = b.input(b.random(2, 3))

    def body(_, go, v):
        return go, b.Neg(v), b.Add(x, 1)

    controls = [(b.input(whole(0)), ""), (whole(-3), TRUE), (whole(4), b.input(FALSE))]
    return [y for trips, go in controls for y in b.loop(trips, go, [x], body)]


@case
def empty_tensors(b):
    return b.loop(whole(3), "", [b.input(b.random(0, 2))], lambda _, go, v: (go, b.Neg(v), v))


@case
def masks_pasted_as_by_mask_rcnn(b):
    """Each box gives a mask its size and its place, and the result grows by a Concat."""
    masks = b.input(b.random(4, 1, 1, 6, 6))
    boxes = b.input(np.array([[0, 1, 5, 9], [3, 3, 4, 12], [2, 0, 12, 7], [6, 5, 11, 10]]))

    def body(i, go, pasted):
        box = b.Gather(boxes, i)
        low, high = b.Slice(box, ints(0), ints(2)), b.Slice(box, ints(2), ints(4))
        size = b.Concat(ints(1, 1), b.Sub(high, low), axis=0)
        mask = b.Resize(b.Gather(masks, i), "", "", size, mode="linear")
        pads = b.Concat(ints(0), low, ints(0), b.Sub(ints(12, 12), high), axis=0)
        return go, b.Concat(pasted, b.Pad(b.Gather(mask, whole(0)), pads), axis=0)

    count = b.Gather(b.Shape(b.NonZero(b.input(np.float32([1, 0, 2, 3, 4])))), whole(1))
    return b.loop(count, TRUE, [np.zeros((0, 12, 12), np.float32)], body)


@case
def appending_in_nested_loops(b):
    x = b.input(b.random(2))

    def outer(i, go, items):
        def inner(j, more, so_far):
            return more, b.SequenceInsert(so_far, b.Mul(x, as_float(b, b.Sub(i, j))))

        return go, b.loop(i, "", [items], inner)

    return b.ConcatFromSequence(
        b.loop(whole(9), "", [b.SequenceEmpty()], outer), axis=1, new_axis=1
    )


@case
def replacing_elements_leaves_the_first_sequence_alone(b):
    first = b.SplitToSequence(b.input(b.random(6, 2)))

    def body(i, go, items):
        new = b.Add(b.SequenceAt(items, b.Sub(i, whole(1))), b.SequenceAt(first, i))
        return go, b.SequenceInsert(b.SequenceErase(items, i), new, i), b.SequenceLength(items)

    last, lengths = b.loop(whole(6), "", [first], body)
    return [lengths, *(b.ConcatFromSequence(each, axis=0) for each in (first, last))]


@case
def sequence_through_branches_and_identity(b):
    x = b.input(b.random(5, 2))
    items = b.Identity(b.SplitToSequence(x, b.input(whole(2))))
    results = []
    for condition in (b.input(TRUE), b.input(FALSE), TRUE):
        chosen = b.branch(
            condition, lambda: [b.SequenceErase(items)], lambda: [b.SequenceInsert(items, x)]
        )
        results.append(b.ConcatFromSequence(chosen, axis=0))
    return results


@case
def sequence_map_with_tensors_and_two_results(b):
    x, y = b.input(b.random(7, 2)), b.input(b.random(2))
    first, second = (b.SplitToSequence(each, ints(1, 4, 2)) for each in (x, b.Neg(x)))
    body = b.graph(lambda p, q, r: [b.Mul(b.Add(p, q), b.Add(r, y)), b.Shape(p)], [FLOAT] * 3)
    for port, kind in zip(body.output, (TensorProto.FLOAT, TensorProto.INT64), strict=True):
        port.type.tensor_type.elem_type = kind
    results = b.SequenceMap(first, y, second, outputs=2, body=body)
    return [b.ConcatFromSequence(each, axis=0) for each in results]


@case
def optionals_through_branches(b):
    x = b.input(b.random(3))
    items = b.SequenceConstruct(x, x)
    results = []
    for value, kind in ((x, FLOAT), (items, helper.make_sequence_type_proto(FLOAT))):
        maybe = [
            b.branch(
                b.input(flag), lambda v=value: [b.Optional(v)], lambda k=kind: [b.Optional(type=k)]
            )
            for flag in (TRUE, FALSE)
        ]
        results += [b.OptionalHasElement(each) for each in (*maybe, value)]
        for each in (maybe[0], value):
            got = b.OptionalGetElement(each)
            results.append(got if value == x else b.ConcatFromSequence(got, axis=0))
    return results


@case
def optional_that_a_loop_fills(b):
    x = b.input(b.random(3))

    def body(_, go, maybe):
        has = b.OptionalHasElement(maybe)
        value = b.branch(has, lambda: [b.Add(b.OptionalGetElement(maybe), x)], lambda: [x])
        return go, b.Optional(value), has

    last, had = b.loop(whole(4), "", [b.Optional(type=FLOAT)], body)
    return b.OptionalGetElement(last), had


@case
def strings_that_are_carried_stacked_and_kept_in_sequences(b):
    words = b.input(np.array([["a", "bé"], ["", "long " * 40], ["c", "d"]], object))

    def body(i, go, _, items):
        row = b.SequenceAt(rows, i)  # ONNX Runtime's Gather copies only a row's first string
        first = b.SequenceAt(items, whole(0))
        made = b.Concat(b.Cast(b.Unsqueeze(i, ints(0)), to=TensorProto.STRING), row, axis=0)
        items = b.SequenceInsert(b.SequenceErase(items, whole(0)), row)
        return go, made, items, first, made

    rows = b.SplitToSequence(words, keepdims=0)
    last, items, *stacks = b.loop(whole(3), "", [b.SequenceAt(rows, whole(0)), rows], body)
    return last, b.ConcatFromSequence(items, axis=1, new_axis=1), *stacks


@pytest.mark.parametrize("build", CASES, ids=lambda build: build.__name__)
def test_case(client, build):
    b = Flow()
    check(client, b, build(b))


def test_scan_on_every_axis_and_in_both_directions(client):
    b = Flow()
    x, y, first = (b.input(b.random(*shape)) for shape in ((4, 4, 4), (4, 4, 4), (4, 4)))
    outputs = []
    for axis, out_axis, direction in itertools.product((0, 1, -1), (0, 1, 2, -2), (0, 1)):

        def body(state, p, q):
            state = b.Add(b.Mul(state, 0.5), b.Sub(p, q))
            return state, b.Slice(state, ints(1), ints(3)), p

        outputs += b.Scan(
            *(first, x, y),
            outputs=3,
            body=b.graph(body, [FLOAT] * 3),
            num_scan_inputs=2,
            scan_input_axes=[axis, 1],
            scan_input_directions=[direction, 1],
            scan_output_axes=[out_axis, 0],
            scan_output_directions=[1 - direction, direction],
        )
    check(client, b, outputs)


@pytest.mark.parametrize("lengths", [None, ints(4, 1, 3)])
def test_scan_of_opset_8(client, lengths):
    b = Flow()
    first, x, y, outer = (b.input(b.random(*s)) for s in ((3, 2), (3, 4, 2), (3, 4, 1), (2,)))

    def body(state, p, q):
        state = b.Add(b.Mul(state, outer), b.Mul(p, q))
        return state, state

    given = "" if lengths is None else b.input(lengths)
    graph = b.graph(body, [FLOAT] * 3)
    outputs = b.Scan(
        given, first, x, y, outputs=2, body=graph, num_scan_inputs=2, directions=[0, 1]
    )
    check(client, b, outputs, opset=8)


def draw_split(b, rng, x, shape, operand):
    """A SplitToSequence, its length, and an axis on which its parts fit together."""
    axis = int(rng.integers(-len(shape), len(shape)))
    size = shape[axis]
    kind = rng.integers(4)
    if kind < 2:
        keeps = kind or len(shape) == 1
        return b.SplitToSequence(x, axis=axis, keepdims=int(keeps)), size, axis if keeps else 0
    if kind == 2:
        part = int(rng.integers(1, size + 2))
        return b.SplitToSequence(x, operand(whole(part)), axis=axis), -(-size // part), axis
    parts = np.diff([0, *sorted(rng.integers(0, size + 1, 2)), size])
    return b.SplitToSequence(x, operand(parts), axis=axis), 3, axis


@pytest.mark.parametrize("seed", range(24))
def test_random_edits_of_sequences(client, seed):
    """Any earlier sequence may be edited again, and all are read at the end. With constant operands
    the planner resolves many of the reads."""
    rng, b = np.random.default_rng(seed), Flow()
    operand = b.input if seed % 2 else lambda value: value
    dtype = (np.float32, np.int64, np.float64, np.int32)[seed // 2 % 4]
    shape = tuple(rng.integers(1, 5, rng.integers(1, 4)).tolist())
    x = b.input(rng.integers(-99, 99, shape).astype(dtype))
    parts, length, axis = draw_split(b, rng, x, shape, operand)
    tensors = [b.SequenceAt(parts, operand(whole(i))) for i in range(-length, length)]
    pair = b.SequenceConstruct(tensors[0], tensors[-1])
    sequences = [(parts, length), (pair, 2)]
    for _ in range(12):
        items, length = sequences[rng.integers(len(sequences)) if rng.random() < 0.4 else -1]
        erases = length > 1 and rng.random() < 0.4
        position = whole(rng.integers(-length, length + 1 - erases))
        where = [] if rng.random() < 0.5 else [operand(position)]
        if erases:
            sequences.append((b.SequenceErase(items, *where), length - 1))
        else:
            new = b.Neg(tensors[rng.integers(len(tensors))])
            sequences.append((b.SequenceInsert(items, new, *where), length + 1))
    outputs = [b.ConcatFromSequence(b.SequenceConstruct(x, b.Neg(x)), axis=axis, new_axis=1)]
    for items, _ in sequences[::3] + sequences[-1:]:
        outputs += [b.SequenceLength(items), b.ConcatFromSequence(items, axis=axis)]
        outputs.append(b.SequenceAt(items, operand(np.array(-1, np.int32))))
    check(client, b, outputs)
