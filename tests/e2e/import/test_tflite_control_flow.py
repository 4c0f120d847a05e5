"""WHILE, IF, variables and tensor lists. LiteRT is the judge; it has no list operators, so their
answers are those that TensorFlow defines."""

from functools import partial

import numpy as np
import pytest
from grpc import StatusCode
from test_tflite_import import assert_survives_damage

from support.client import refused
from support.diagnosis import BACKENDS, execute
from support.tflite_builder import formula_model, signature, tensor_list
from support.tflite_models import (
    Tensor,
    assert_within,
    make_functions,
    options,
    pack,
    run_signature,
)

UNSUPPORTED, INVALID = StatusCode.UNIMPLEMENTED, StatusCode.INVALID_ARGUMENT
f32, i32 = np.float32, np.int32
X = f32([[1, -2, 3], [0.5, 4, -1]])


def assert_gives(client, content, inputs, expected, allowed=1e-5):
    client.load(content, "flow")
    for backend in BACKENDS:
        client.optimize("flow", backend)
        for _ in range(2):
            actual = client.execute("flow", inputs)
            assert actual.keys() == expected.keys()
            for name, value in expected.items():
                assert_within(actual[name], np.asarray(value), allowed, f"{name}, {backend}")


def assert_agrees(client, formula, **inputs):
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    content = formula_model(formula, inputs)
    assert_gives(client, content, inputs, run_signature(content, inputs))


def below(limit):
    return lambda b, i, *_: b.LESS(i, limit)


def doubling(b, x):
    return b.loop(below(3), lambda b, i, x: (b.ADD(i, 1), b.MUL(x, 2.0)), 0, x)[1]


def test_while_doubles_three_times(client):
    inputs = {"x": f32([1])}
    assert_gives(client, formula_model(doubling, inputs), inputs, {"y0": f32([8])})


def counting(step, moves_limit=False):
    def body(b, i, limit, x):
        return b.ADD(i, step), b.SUB(limit, 1) if moves_limit else limit, b.MUL(x, 2.0)

    return lambda b, *values: b.loop(lambda b, i, limit, _: b.LESS(i, limit), body, *values)


@pytest.mark.parametrize(("start", "limit"), [(0, 4), (2, 7), (-2, 1), (3, 3), (5, 1)])
@pytest.mark.parametrize("formula", [counting(1), counting(2), counting(1, moves_limit=True)])
def test_counters(client, formula, start, limit):
    assert_agrees(client, formula, i=i32(start), limit=i32(limit), x=X)


def until_large(b, x):
    def is_small(b, _, x):
        return b.LESS(b.SUM(b.ABS(x), [0, 1], settings=options("Reducer")), 1000.0)

    return b.loop(is_small, lambda b, i, x: (b.ADD(i, 1), b.MUL(x, -3.0)), 0, x)


def test_values_that_change_places(client):
    """LiteRT copies one over the other, so it is no judge of this."""

    def formula(b, x):
        return b.loop(below(3), lambda b, i, p, q: (b.ADD(i, 1), q, p), 0, x, b.NEG(x))[1:]

    assert_gives(client, formula_model(formula, {"x": X}), {"x": X}, {"y0": -X, "y1": X})


def growing(b, x):
    return b.loop(below(3), lambda b, i, x: (b.ADD(i, 1), b.CONCATENATION(x, b.NEG(x))), 0, x)[1]


def nested(b, x):
    def body(b, i, x, addend):
        def inner(b, j, limit, x, addend):
            return b.ADD(j, 1), limit, b.ADD(x, addend), addend

        x = b.loop(lambda b, j, limit, *_: b.LESS(j, limit), inner, 0, i, x, addend)[2]
        return b.ADD(i, 1), b.MUL(x, 0.5), addend

    return b.loop(below(4), body, 0, x, f32([1, 2, 3]))[1]


def branching_loop(b, x):
    def body(b, i, x):
        is_even = b.EQUAL(b.FLOOR_MOD(i, 2), 0)
        return b.ADD(i, 1), b.choose(is_even, lambda b, x: b.MUL(x, x), doubling, x)

    return b.loop(below(3), body, 0, x)[1]


def quantised(b, x):
    def stored():
        return Tensor(np.int8, scale=0.5, zero_point=3, fields={"shape": [2, 3]})

    def body(b, i, total, addend):
        return b.ADD(i, 1), b.ADD(total, addend, out=stored(), settings=options("Add")), addend

    start = b.QUANTIZE(x, out=stored())
    return b.DEQUANTIZE(b.loop(below(3), body, 0, start, start)[1], out=f32)


def updating_slices(b, x):
    def body(b, i, rows, x):
        starts = b.CONCATENATION(b.RESHAPE(i, [1]), [0, 0])
        rows = b.DYNAMIC_UPDATE_SLICE(rows, b.RESHAPE(x, [1, 2, 3]), starts, shape=[4, 2, 3])
        return b.ADD(i, 1), rows, b.MUL(x, 2.0)

    return b.loop(below(3), body, 0, np.ones((4, 2, 3), f32), x)[1]


@pytest.mark.parametrize(
    "formula", [until_large, growing, nested, branching_loop, quantised, updating_slices]
)
def test_loop(client, formula):
    assert_agrees(client, formula, x=X)


def test_indexing_by_the_counter_needs_no_plan_for_each_step(client):
    def body(b, t, total, x):
        later = b.ADD(t, 1)
        bounds = [b.PACK(0, each, settings=options("Pack", valuesCount=2)) for each in (t, later)]
        column = options("StridedSlice", beginMask=1, endMask=1, shrinkAxisMask=2)
        return later, b.ADD(total, b.STRIDED_SLICE(x, *bounds, [1, 1], settings=column)), x

    x = np.arange(400, dtype=f32).reshape(2, 200)
    assert_agrees(client, lambda b, x: b.loop(below(200), body, 0, f32([0, 0]), x)[1], x=x)
    assert execute(client, "flow", {"x": x}, profile=True).profile.planning_ns == 0


@pytest.mark.parametrize("flag", [False, True])
def test_if(client, flag):
    def formula(b, flag, x):
        def then(b, x, c):
            return b.ADD(x, c), b.NEG(c)

        return b.choose(flag, then, lambda b, x, c: (b.CONCATENATION(x, x), c), x, f32([1, 2, 3]))

    assert_agrees(client, formula, flag=flag, x=X)


def splicing(start, limit, reads_list=False):
    def body(b, i, rows, x):
        item = b.ADD(x, b.GATHER(rows, 0)) if reads_list else x
        return b.ADD(i, 1), b.splice(rows, i, item, [2, 3]), b.MUL(x, 2.0)

    rows = np.arange(24, dtype=f32).reshape(4, 2, 3)
    return lambda b, x: b.loop(below(limit), body, start, rows, x)[1]


@pytest.mark.parametrize("settings", [(0, 4), (0, 2), (0, 0), (1, 3), (0, 4, True)])
def test_a_list_that_the_converter_has_made_a_tensor(client, settings):
    assert_agrees(client, splicing(*settings), x=X)


@pytest.mark.parametrize("start", [0, 1])
def test_writing_past_the_end_fails(client, start):
    with refused(INVALID, "ListWrite"):
        client.load(formula_model(splicing(start, 5), {"x": X}), "flow")
        client.execute("flow", {"x": X})


def test_an_endless_loop_can_be_abandoned(client):
    def formula(b, x):
        return b.loop(lambda b, i: b.EQUAL(i, i), lambda b, i: b.NEG(i), x)

    client.load(formula_model(formula, {"x": f32(1)}), "flow")
    with pytest.raises(Exception, match=r"DEADLINE_EXCEEDED|max-loop-iterations"):
        client.execute("flow", {"x": f32(1)}, timeout=0.05)
    assert np.isnan(client.execute("flow", {"x": f32(np.nan)})["y0"])


# Tensor lists

ZERO = np.zeros_like(X)


def reserve(b, shape, length):
    return b.on_list("TensorListReserve", shape, length, element_dtype=f32)


def stack(b, items, shape=-1):
    return b.on_list("TensorListStack", items, shape, out=f32)


def set_one(shape, b, x):
    return stack(b, b.on_list("TensorListSetItem", reserve(b, shape, 3), 1, x))


def read_blank(b, x):
    items = reserve(b, -1, 2)
    item = b.on_list("TensorListGetItem", items, 1, b.SHAPE(x, out=i32, settings=SHAPE), out=f32)
    return item, stack(b, items, [2, 3]), stack(b, reserve(b, [3], 2))


def push_and_pop(b, x):
    items = b.on_list("TensorListPushBack", b.on_list("TensorListFromTensor", x, [3]), [7.0, 8, 9])
    length = b.on_list("TensorListLength", items, out=i32)
    items, last = b.on_list("TensorListPopBack", items, [3], out=[None, f32])
    return length, last, stack(b, items)


def write_past_end(start, b, x):
    def body(b, i, items, x):
        items = b.on_list("TensorListSetItem", items, i, x, resize_if_index_out_of_bounds=True)
        return b.ADD(i, 1), items, b.MUL(x, 2.0)

    return stack(b, b.loop(below(3), body, start, reserve(b, [-1, 3], 1), x)[1])


def push_in_loop(b, x):
    def body(b, i, items, x):
        return b.ADD(i, 1), b.on_list("TensorListPushBack", items, x), b.NEG(x)

    empty = b.on_list("EmptyTensorList", -1, -1, element_dtype=f32)
    return stack(b, b.loop(below(2), body, 0, empty, x)[1])


def read_what_was_written(b, x):
    def body(b, i, items, x):
        before = b.on_list("TensorListGetItem", items, b.SUB(i, 1), [2, 3], out=f32)
        return b.ADD(i, 1), b.on_list("TensorListSetItem", items, i, b.ADD(x, before)), x

    return stack(b, b.loop(below(3), body, 1, reserve(b, -1, 3), x)[1])


def resize_and_gather(b, x):
    items = b.on_list("TensorListFromTensor", x, [3])
    longer, shorter = (b.on_list("TensorListResize", items, length) for length in (3, 1))
    return b.on_list("TensorListGather", longer, [2, 0], [3], out=f32), stack(b, shorter)


SHAPE = options("Shape", outType=2)
LISTS = {
    "known shape": (partial(set_one, [2, 3]), [[ZERO, X, ZERO]]),
    "partial shape": (partial(set_one, [-1, 3]), [[ZERO, X, ZERO]]),
    "unknown rank": (partial(set_one, -1), [[ZERO, X, ZERO]]),
    "blank": (read_blank, [ZERO, [ZERO, ZERO], ZERO]),
    "push and pop": (push_and_pop, [i32(3), f32([7, 8, 9]), X]),
    "growing from 0": (partial(write_past_end, 0), [[X, 2 * X, 4 * X]]),
    "growing from 1": (partial(write_past_end, 1), [[ZERO, X, 2 * X]]),
    "read and written": (read_what_was_written, [[ZERO, X, 2 * X]]),
    "flex: pushed in a loop": (push_in_loop, [[X, -X]]),
    "flex: resized": (resize_and_gather, [[ZERO[0], X[0]], X[:1]]),
}


@pytest.mark.parametrize(
    ("name", "flex"),
    [(name, flex) for name in LISTS for flex in (True, False) if flex or "flex" not in name],
)
def test_list(client, name, flex):
    formula, results = LISTS[name]
    expected = {f"y{index}": value for index, value in enumerate(results)}
    assert_gives(client, formula_model(formula, {"x": X}, flex), {"x": X}, expected)


def test_items_of_two_shapes_are_refused(client):
    with refused(INVALID, "must have one shape"):
        client.load(formula_model(partial(set_one, [3, 2]), {"x": X}), "flow")


@pytest.mark.parametrize("use", [lambda b, items: items, lambda b, items: b.NEG(items, out=f32)])
def test_a_list_is_not_a_tensor(client, use):
    with refused(UNSUPPORTED, "VARIANT"):
        client.load(formula_model(lambda b, _: use(b, reserve(b, [3], 2)), {"x": X}), "flow")
    with refused(UNSUPPORTED, "VARIANT"):
        client.load(formula_model(stack, {"x": tensor_list()}), "flow")


# Variables


def weights_in_variables(b, x):
    b.initialise(w=f32([1, 2, 3]), v=f32(0.5))

    def body(b, i, x, w):
        return b.ADD(i, 1), b.MUL(b.ADD(x, b.read(w)), b.read(b.variable("v"))), w

    return b.loop(below(3), body, 0, x, b.variable("w"))[1]


def accumulator(b, x):
    """It is set before it is read, so it carries nothing from call to call."""
    b.initialise(total=X)
    total = b.variable("total")
    b.assign(total, ZERO)

    def body(b, i, x):
        def add(b, x):
            b.assign(b.variable("total"), b.ADD(b.read(b.variable("total"), shape=[2, 3]), x))
            return b.NEG(x)

        return b.ADD(i, 1), b.choose(b.NOT_EQUAL(i, 1), add, lambda b, x: b.MUL(x, 3.0), x)

    return b.loop(below(4), body, 0, x)[1], b.read(total)


def unused_counter(b, x):
    """As the state of a random generator is, when dropout is off."""
    b.initialise(seed=i32([1, 2]))

    def body(b, i, x):
        seed = b.variable("seed")
        b.assign(seed, b.ADD(b.read(seed, i32, shape=[2]), 1))
        return b.ADD(i, 1), b.MUL(x, 2.0)

    return b.loop(below(2), body, 0, x)[1]


@pytest.mark.parametrize("formula", [weights_in_variables, accumulator, unused_counter])
def test_variables_that_keep_no_state(client, formula):
    assert_agrees(client, formula, x=X)


def running_total(b, x):
    b.initialise(total=ZERO)
    total = b.ADD(b.read(b.variable("total"), shape=[2, 3]), x)
    b.assign(b.variable("total"), total)
    return total


def total_in_loop(b, x):
    b.initialise(total=ZERO)

    def body(b, i, x):
        before = b.read(b.variable("total"), shape=[2, 3])
        b.assign(b.variable("total"), b.ADD(before, x))
        return b.ADD(i, 1), b.ADD(before, x)

    return b.loop(below(2), body, 0, x)[1]


def count_decides(b, x):
    b.initialise(count=i32(0))
    count = b.read(b.variable("count"), i32)
    b.assign(b.variable("count"), b.ADD(count, 1))
    return b.choose(b.LESS(count, 1), lambda b, x: b.NEG(x), lambda b, x: b.ABS(x), x)


def count_limits(b, x):
    b.initialise(count=i32(1))
    count = b.read(b.variable("count"), i32)
    b.assign(b.variable("count"), b.ADD(count, 1))
    return counting(1)(b, 0, count, x)[2]


@pytest.mark.parametrize("formula", [running_total, total_in_loop, count_decides, count_limits])
def test_state_between_calls_is_refused(client, formula):
    with refused(UNSUPPORTED, "keeps state from one call to the next", "as an input and an output"):
        client.load(formula_model(formula, {"x": X}), "flow")


def test_a_signature_that_would_change_anothers_answer_is_refused(client):
    def scale(b, x):
        b.initialise(factor=f32(2))
        return b.MUL(x, b.read(b.variable("factor")))

    def store(b, x):
        b.initialise(factor=f32(2))
        b.assign(b.variable("factor"), x)
        return b.NEG(x)

    formulas = {"serving_default": scale, "store": store}
    functions = {key: signature(formula, {"x": f32(3)}) for key, formula in formulas.items()}
    client.load(pack(make_functions(functions)), "flow")
    with refused(UNSUPPORTED, 'variable "factor" for later calls of signature "serving_default"'):
        client.execute("flow", {"x": f32(3)}, signature="store")
    assert client.execute("flow", {"x": f32(3)}) == {"y0": 6}


def test_a_variable_with_no_initial_value_is_refused(client):
    with refused(UNSUPPORTED, 'variable "v" with no initial value'):
        client.load(formula_model(lambda b, x: b.ADD(x, b.read(b.variable("v"))), {"x": X}), "flow")


# Broken files


def busy(b, x):
    """Has a little of everything here."""
    b.initialise(factor=f32(2))

    def body(b, i, items, x):
        x = b.MUL(x, b.read(b.variable("factor")))
        b.assign(b.variable("last"), x)
        return b.ADD(i, 1), b.on_list("TensorListSetItem", items, i, x), x

    b.assign(b.variable("last"), x)
    y = stack(b, b.loop(below(2), body, 0, reserve(b, -1, 2), x)[1])
    return b.choose(True, lambda b, y: b.SUB(y, b.read(b.variable("last"))), lambda b, y: y, y)


def busy_case():
    functions = {"serving_default": busy, "other": lambda b, x: b.NEG(x)}
    model = make_functions({key: signature(each, {"x": X}) for key, each in functions.items()})
    return pack(model), {"x": X}, {"y0": f32([-2 * X, ZERO])}


def test_no_changed_byte_crashes(client):
    content, inputs, expected = busy_case()
    assert_gives(client, content, inputs, expected)
    assert_survives_damage(client, content, inputs, step=11)


def loop_options(model):
    return model.subgraphs[0].operators[0].builtinOptions


MALFORMED = {
    "one of 3 subgraphs, got 3": lambda m: setattr(loop_options(m), "bodySubgraphIndex", 3),
    "2 inputs and 1 outputs in subgraph 2": lambda m: setattr(
        loop_options(m), "condSubgraphIndex", 2
    ),
    "has another type": lambda m: m.subgraphs[0].operators[0].inputs.reverse(),
    "earlier operator defines": lambda m: m.subgraphs[2].operators.pop(),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_malformed(client, message):
    model = make_functions({"serving_default": signature(doubling, {"x": X})})
    MALFORMED[message](model)
    with refused(INVALID, message):
        client.load(pack(model), "flow")


def test_a_subgraph_that_calls_itself_is_refused(client):
    model = make_functions({"serving_default": signature(counting(1), {"i": 0, "n": 1, "x": X})})
    loop_options(model).bodySubgraphIndex = 0
    with refused(StatusCode.RESOURCE_EXHAUSTED, "over 16 deep"):
        client.load(pack(model), "flow")


def test_what_is_unsupported_inside_a_loop_is_named(client):
    def formula(b, x):
        return b.FlexErf(b.loop(below(1), lambda b, i, x: (b.ADD(i, 1), b.SVDF(x)), 0, x)[1])

    with refused(UNSUPPORTED, "SVDF", "FlexErf"):
        client.load(formula_model(formula, {"x": X}), "flow")
