"""What surrounds a loop's results: its plans, limits, refusals, precisions, taps and profiles."""

import grpc
import numpy as np
import pytest
from onnx import TensorProto, helper

from support.client import Client, refused, to_array
from support.diagnosis import PRECISIONS, compare, execute, first_past_tolerance, tap
from support.flow_models import Flow, ints, whole

INVALID = grpc.StatusCode.INVALID_ARGUMENT
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
FLOAT = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
TRUE = np.array(True)


def run(client, b, outputs, **options):
    names = [outputs] if isinstance(outputs, str) else outputs
    client.load(b.model(names), "loops")
    results = client.execute("loops", b.inputs, **options)
    return [results[name] for name in names]


def doubling(b, trips, first=(1,)):
    def body(_, go, x):
        return go, b.Mul(x, 2, name="double")

    return b.loop(trips, "", [b.input(np.float32(first))], body, name="loop")


def test_a_loop_doubles_one_three_times(client):
    b = Flow()
    assert run(client, b, doubling(b, whole(3)))[0].tolist() == [8]


def test_a_sequence_gives_a_column(client):
    b = Flow()
    columns = b.SplitToSequence(b.input(np.float32([[1, 2], [3, 4]])), axis=1, keepdims=0)
    results = run(client, b, [b.SequenceAt(columns, at) for at in (whole(1), b.input(whole(1)))])
    assert [each.tolist() for each in results] == [[2, 4], [2, 4]]


def test_a_sequence_that_the_graph_shows_does_not_prevent_batching(client):
    b = Flow()
    parts = b.SplitToSequence(b.input(b.random(2, 6)), whole(2), axis=1)
    product = b.Mul(b.SequenceAt(parts, whole(0)), b.SequenceAt(parts, whole(-1)))
    model = b.model(b.ConcatFromSequence(b.SequenceConstruct(product, product), axis=1, new_axis=1))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    client.load(model, "loops")
    report = client.optimize("loops")
    assert not [layer.op for layer in report.layers if "Sequence" in layer.op]
    assert report.model.batched


def test_a_body_may_take_its_iteration_as_a_list(client):
    b = Flow()
    lists = [helper.make_tensor_type_proto(t, [1]) for t in (TensorProto.INT64, TensorProto.BOOL)]
    y = b.Loop(b.input(ints(3)), np.array([True]), body=b.graph(lambda i, go: (go, i), lists))
    assert run(client, b, y)[0].tolist() == [[0], [1], [2]]


def test_a_body_may_take_an_optional_and_give_a_sequence(client):
    b = Flow()
    x = b.input(np.float32([1, 2]))
    items = helper.make_sequence_type_proto(FLOAT)

    def body(_, go, maybe):
        has = b.OptionalHasElement(maybe)
        so_far = b.branch(has, lambda: [b.OptionalGetElement(maybe)], lambda: [b.SequenceEmpty()])
        return go, b.SequenceInsert(so_far, x)

    graph = b.graph(body, [None, None, helper.make_optional_type_proto(items)])
    last = b.Loop(whole(2), "", b.Optional(type=items), body=graph)
    assert run(client, b, b.ConcatFromSequence(last, axis=0))[0].tolist() == [1, 2, 1, 2]


def test_a_seed_gives_new_numbers_in_each_iteration_and_the_same_in_each_request(client):
    b = Flow()
    y = b.loop(b.input(whole(20)), "", [], lambda _, go: (go, b.RandomUniform(shape=[1], seed=1.0)))
    (first,) = run(client, b, y)
    assert len(np.unique(first)) == 20
    np.testing.assert_array_equal(client.execute("loops", b.inputs)[y], first)


def recurrence(b, steps=6):
    """The weights are folded outside the loop, and one of them is carried."""
    x = b.input(b.random(steps, 2, 32))
    w, r = (b.Transpose(b.random(32, 32) / 8) for _ in range(2))

    def body(i, go, h, carried):
        total = b.Add(b.MatMul(b.Gather(x, i), w, name="in"), b.MatMul(h, carried, name="back"))
        h = b.Tanh(total, name="state")
        return go, h, carried, h

    return b.loop(whole(steps), "", [np.zeros((2, 32), np.float32), r], body, name="loop")[2]


def test_a_body_is_planned_at_load_with_its_weights_packed(client):
    b = Flow()
    client.load(b.model(recurrence(b)), "loops")
    report = client.optimize("loops")
    assert [layer.op for layer in report.layers].count("MatMul") == 2
    assert "Transpose" not in [layer.op for layer in report.layers]
    assert execute(client, "loops", b.inputs, profile=True).profile.planning_ns == 0


@pytest.mark.parametrize("precision", [*PRECISIONS, "int8"])
def test_precisions_apply_inside(client, precision):
    b = Flow()
    y = recurrence(b)
    (exact,) = run(client, b, y)
    report = client.optimize("loops", precision=precision)
    assert report.after.weight_bytes < report.before.weight_bytes
    assert 1e-5 < np.abs(client.execute("loops", b.inputs)[y] - exact).max() < 0.05


def test_fp16_leaves_the_tensors_of_a_sequence_in_their_type(client):
    b = Flow()
    x = b.input(np.float32([1, 2]))
    items = b.loop(
        whole(3), "", [b.SequenceEmpty()], lambda _, go, s: (go, b.SequenceInsert(s, b.Neg(x)))
    )
    y = b.ConcatFromSequence(items, axis=0)
    client.load(b.model(y), "loops")
    client.optimize("loops", precision="fp16")
    assert client.execute("loops", b.inputs)[y].tolist() == [-1, -2] * 3


def test_a_size_that_a_loop_computes_is_not_rounded(client):
    b = Flow()
    size = b.Cast(doubling(b, whole(1), [2049]), to=TensorProto.INT64)
    y = b.Expand(b.input(np.float32(1)), size)
    client.load(b.model(y), "loops")
    client.optimize("loops", precision="fp16")
    assert client.execute("loops", b.inputs)[y].shape == (4098,)


@pytest.mark.parametrize(("op", "more"), [("Slice", []), ("StridedSlice", [ints(1)])])
def test_slices_by_iteration_need_no_plan_each(client, op, more):
    b = Flow()
    x = b.input(b.random(500))

    def body(i, go):
        start = b.Unsqueeze(i, ints(0))
        return go, b.Neg(getattr(b, op)(x, start, b.Add(start, ints(1)), *more))

    (y,) = run(client, b, b.loop(whole(500), "", [], body))
    np.testing.assert_array_equal(y[:, 0], -b.inputs[x])
    assert execute(client, "loops", b.inputs, profile=True).profile.planning_ns == 0


def test_a_body_computes_what_is_too_large_to_fold(client):
    """NonZero reads only constants here, so its shape is known, but its 8 MB are not folded."""
    b = Flow()
    x = b.input(np.ones(1 << 20, np.bool_))
    one = helper.make_tensor("one", TensorProto.BOOL, [1], [True])

    def body(i, go, total):
        positions = b.NonZero(b.ConstantOfShape(b.Shape(x), value=one))
        return go, b.Add(total, b.Gather(positions, i, axis=1))

    assert run(client, b, b.loop(whole(4), "", [ints(0)], body))[0].tolist() == [0 + 1 + 2 + 3]


def test_taps_see_each_iteration(client):
    b = Flow()
    client.load(b.model(doubling(b, whole(3))), "loops")
    taps = tap(client, "loops", b.inputs, "double", "loop").taps
    seen = [(t.layer, t.in_loop, t.iteration, to_array(t.tensor).item()) for t in taps]
    assert seen == [*(("double", True, i, 2 << i) for i in range(3)), ("loop", False, 0, 8)]


def test_taps_in_a_long_loop_meet_a_limit(client):
    b = Flow()
    client.load(b.model(doubling(b, whole(200_000))), "loops")
    with refused(EXHAUSTED, "more than 100000 times"):
        execute(client, "loops", b.inputs, taps={"patterns": ["double"]})


def test_a_profile_adds_up_the_runs_of_each_layer(client):
    b = Flow()

    def body(_, go, total):
        return go, b.Add(total, doubling(b, whole(5)), name="add")

    client.load(b.model(b.loop(whole(3), "", [np.float32([0])], body, name="outer")), "loops")
    reply = execute(client, "loops", b.inputs, profile=True)
    workloads = reply.profile.workloads
    assert {w.layer.name: w.runs for w in workloads} == {
        "loop": 3,
        "double": 15,
        "add": 3,
        "outer": 1,
    }
    times = [time for w in workloads for time in (w.start_ns, w.end_ns)]
    assert times == sorted(times)
    assert times[-1] <= reply.run_ns


def test_diff_finds_the_layer_that_overflows_in_a_late_iteration(client):
    b = Flow()
    client.load(b.model(doubling(b, b.input(whole(20)))), "loops")
    client.optimize("loops", precision="fp16")
    assert first_past_tolerance(compare(client, "loops", b.inputs)).layer == "double"
    assert not first_past_tolerance(compare(client, "loops", b.inputs | {"x0": whole(10)}))


ENDLESS = {
    "steady": lambda b, i, x: b.Add(x, 1),
    "empty": lambda b, i, x: x,
    "segmented": lambda b, i, x: b.Neg(b.Compress(x, np.array([True]))),
    "nested": lambda b, i, x: b.loop(whole(2), "", [x], lambda _, go, v: (go, b.Neg(v))),
}


def endless(kind):
    b = Flow()
    go = b.input(TRUE)
    y = b.loop("", go, [b.input(np.float32([1]))], lambda i, _, x: (go, ENDLESS[kind](b, i, x)))
    return b, y


def test_an_endless_loop_ends_at_its_deadline(start_daemon):
    daemon = start_daemon("--threads=1", f"--max-loop-iterations={1 << 40}")
    with Client(daemon.address) as client:
        for kind in ENDLESS:
            with refused(grpc.StatusCode.DEADLINE_EXCEEDED):
                run(client, *endless(kind), timeout=0.05)
            b = Flow()  # which needs the only worker
            assert run(client, b, doubling(b, whole(3)))[0].tolist() == [8]


def test_limits_reach_inside(start_daemon):
    daemon = start_daemon("--max-loop-iterations=1000", f"--max-request-memory={1 << 20}")
    with Client(daemon.address) as client:
        for kind in ENDLESS:
            with refused(EXHAUSTED, "more than 1000 iterations (--max-loop-iterations)"):
                run(client, *endless(kind))
        b = Flow()
        run(client, b, doubling(b, b.input(whole(1000))))
        with refused(EXHAUSTED, 'layer "loop"', "--max-loop-iterations"):
            client.execute("loops", b.inputs | {"x0": whole(1001)})

        def grow(step):
            b = Flow()
            x = b.input(b.random(4096))
            items, stack = b.loop(
                whole(1000), "", [b.SequenceConstruct(x)], lambda i, go, s: (go, *step(b, s, x, i))
            )
            return run(client, b, [b.SequenceLength(items), stack])

        with refused(EXHAUSTED, "--max-request-memory"):
            grow(lambda b, s, x, i: (b.SequenceInsert(s, x), i))
        with refused(EXHAUSTED, "--max-request-memory"):
            grow(lambda b, s, x, i: (s, x))
        # What a sequence drops no longer counts.
        assert (
            grow(lambda b, s, x, i: (b.SequenceErase(b.SequenceInsert(s, x), whole(0)), i))[0] == 1
        )


@pytest.mark.parametrize("is_read_later", [False, True])
def test_appending_is_not_quadratic(client, is_read_later):
    """Copying the list in each iteration would take 2e10 steps, far past the client's patience."""
    b = Flow()

    def body(i, go, items):
        longer = b.SequenceInsert(items, i)
        return go, longer, b.SequenceLength(items if is_read_later else longer)

    items, _ = b.loop(whole(200_000), "", [b.SequenceEmpty(dtype=TensorProto.INT64)], body)
    (y,) = run(client, b, b.ConcatFromSequence(items, axis=0, new_axis=1))
    np.testing.assert_array_equal(y, np.arange(200_000))


def test_a_body_that_does_not_run_may_be_unfit(client):
    b = Flow()

    def body(_, go, x):
        return go, b.Add(x, b.Reshape(b.random(3), ints(2), name="unfit"))

    (y,) = run(client, b, b.loop(b.input(whole(0)), "", [b.input(np.float32([5]))], body))
    assert y.tolist() == [5]
    with refused(INVALID, "iteration 0", 'layer "unfit"'):
        client.execute("loops", b.inputs | {"x0": whole(1)})


def scan(b, *operands, body=lambda p, q: [p], **attributes):
    graph = b.graph(body, [FLOAT] * len(operands))
    return b.Scan(*operands, body=graph, **{"num_scan_inputs": len(operands), **attributes})


def pair(b, x):
    return b.SequenceConstruct(x, b.Unsqueeze(x, ints(0)))


FAULTS = {
    'iteration 3: layer "pick"': lambda b, x: b.loop(
        whole(5), "", [], lambda i, go: (go, b.Gather(x, i, name="pick"))
    ),
    "has shape [6], but had [3]": lambda b, x: b.loop(
        whole(2), "", [x], lambda _, go, v: (go, b.Concat(v, v, axis=0), v)
    ),
    "condition has 3 elements": lambda b, x: b.loop(
        whole(2), TRUE, [x], lambda _, __, v: (b.Less(v, 0), v)
    ),
    "the trip count": lambda b, x: b.loop(ints(1, 2), "", [x], lambda _, go, v: (go, v)),
    "starts as FP32, but the body makes it INT64": lambda b, x: b.loop(
        whole(2), "", [x], lambda i, go, _: (go, i)
    ),
    "its body must have 3 inputs": lambda b, x: b.Loop("", "", x, body=b.graph(lambda: [x])),
    "have lengths 3 and 4": lambda b, x: scan(b, x, b.random(4)),
    "num_scan_inputs from 1 to 2": lambda b, x: scan(b, x, x, num_scan_inputs=3),
    "each 0 or 1": lambda b, x: scan(b, x, x, scan_input_directions=[0, 2]),
    "position 2 is outside a sequence of length 2": lambda b, x: b.SequenceAt(pair(b, x), whole(2)),
    "position -3 is outside": lambda b, x: b.SequenceLength(
        b.SequenceInsert(pair(b, x), x, whole(-3))
    ),
    "the sequence is empty": lambda b, x: b.SequenceLength(b.SequenceErase(b.SequenceEmpty())),
    "so the result has no shape": lambda b, x: b.ConcatFromSequence(b.SequenceEmpty(), axis=0),
    "does not fit the first": lambda b, x: b.ConcatFromSequence(
        b.SequenceInsert(pair(b, x), x, whole(0)), axis=0
    ),
    "add up to 3": lambda b, x: b.SequenceLength(b.SplitToSequence(x, ints(1, 1))),
    "a positive size": lambda b, x: b.SequenceLength(b.SplitToSequence(x, whole(0))),
    "goes into a sequence of FP32": lambda b, x: b.SequenceInsert(pair(b, x), whole(1)),
    "where a tensor is expected": lambda b, x: b.Where(TRUE, x, pair(b, x)),
    "not sequences or optionals": lambda b, x: b.CastLike(x, pair(b, x)),
    "the optional is empty": lambda b, x: b.OptionalGetElement(b.Optional(type=FLOAT)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(client, message):
    b = Flow()
    with refused(INVALID, message):
        run(client, b, FAULTS[message](b, b.input(b.random(3))))


def test_a_container_cannot_be_a_models_output(client):
    b = Flow()
    with refused(grpc.StatusCode.UNIMPLEMENTED, '"items_0" has type SEQUENCE'):
        client.load(b.model(b.SequenceConstruct(b.input(b.random(3)), name="items")), "loops")
