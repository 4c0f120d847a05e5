"""A request that a layer cannot take gets a message that starts from the request's own input."""

import grpc
import numpy as np
import pytest
from onnx.parser import parse_model


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def zeros(name, *shape):
    return ints(f"{name}_shape", *shape) + f"{name} = ConstantOfShape({name}_shape)\n"


def floats(*shape):
    return np.zeros(shape, np.float32)


def complaint(client, ports, body, **inputs):
    header = '<ir_version: 9, opset_import: ["": 18]>'
    client.load(parse_model(f"{header} g ({ports}) => (float[] y) {{ {body} }}"), "complaining")
    with pytest.raises(grpc.RpcError) as caught:
        client.execute("complaining", inputs)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return caught.value.details()


POSITIONS = (
    zeros("table", 300, 512)
    + """
    zero = Constant<value_int = 0>()
    one = Constant<value_int = 1>()
    shape = Shape(x)
    length = Gather(shape, one)
    places = Range(zero, length, one)
    y = Gather(table, places)
    """
)


@pytest.mark.parametrize("length", [301, 10000])  # the second is looked up only by the run
def test_a_size_that_became_indices(client, length):
    assert complaint(client, "float[batch, n] x", POSITIONS, x=floats(2, length)).startswith(
        f'input "x" has size {length} on axis 1 (n), and layer "y" (Gather) allows at most 300: '
        "index 300 "
    )


def test_a_limit_is_in_the_inputs_own_units(client):
    body = zeros("w", 1, 1, 5) + (
        "half = MaxPool<kernel_shape = [2], strides = [2]>(x)\ny = Conv(half, w)"
    )
    assert complaint(client, "float[batch, 1, samples] x", body, x=floats(1, 1, 7)).startswith(
        'input "x" has size 7 on axis 2 (samples), and layer "y" (Conv) needs at least 10: '
    )


def test_a_need_for_multiples_is_not_taken_for_a_limit(client):
    body = """
        small = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(x)
        scales = Constant<value_floats = [1.0, 1.0, 8.0, 8.0]>()
        large = Resize(small, "", scales)
        y = Add(x, large)
    """
    for side, fitting in (250, 256), (99, 104):
        message = complaint(client, "float[1, 1, h, w] x", body, x=floats(1, 1, side, side))
        assert message.startswith(
            f'input "x" has size {side} on axis 2 (h), which layer "y" (Add) cannot take, '
            f"though {fitting} would fit: "
        )


def test_a_batch_size_that_the_exporter_fixed(client):
    body = ints("shape", 1, 4) + "y = Reshape(x, shape)"
    assert complaint(client, "float[batch, 4] x", body, x=floats(3, 4)).startswith(
        'input "x" has size 3 on axis 0 (batch), and layer "y" (Reshape) allows at most 1: '
    )


def test_inputs_that_disagree(client):
    ports = "float[k, 2] idle, float[n, 2] a, float[m, 2] b"
    inputs = {"idle": floats(3, 2), "a": floats(3, 2), "b": floats(5, 2)}
    assert complaint(client, ports, "r = Relu(a)\ny = Add(r, b)", **inputs).startswith(
        'input "a" has size 3 on axis 0 (n), and input "b" has 5, but layer "y" (Add) needs them '
        "to agree: shapes [3,2] and [5,2] do not broadcast"
    )


def test_a_layer_inside_a_branch(client):
    body = ints("shape", 1, 4) + (
        """
        always = Constant<value = bool {1}>()
        y = If(always) <
            then_branch = t () => (float[] inner) { inner = Reshape(x, shape) },
            else_branch = e () => (float[] same) { same = Identity(x) }>
        """
    )
    message = complaint(client, "float[batch, 4] x", body, x=floats(3, 4))
    assert message.startswith('input "x" has size 3 on axis 0 (batch), and layer "')
    assert "(Reshape) allows at most 1: " in message


def test_an_index_is_found_in_the_input_as_it_was_sent(client):
    body = zeros("table", 10, 4) + (
        "narrow = Cast<to = 6>(ids)\nturned = Transpose(narrow)\ny = Gather(table, turned)"
    )
    ids = np.int64([[0, -10, -11], [9, 0, 0]])
    assert complaint(client, "int64[batch, n] ids", body, ids=ids).startswith(
        'input "ids" has -11 at [0,2], and layer "y" (Gather) allows indices up to 9: '
    )


def test_a_computed_index_names_the_inputs_that_it_came_from(client):
    body = zeros("table", 10, 4) + "sums = Add(a, a)\ny = Gather(table, sums)"
    message = complaint(client, "int64[n] a, float[1] idle", body, a=np.int64([6]), idle=floats(1))
    assert message.startswith('input "a" [1] does not suit layer "y" (Gather): index 12 ')
