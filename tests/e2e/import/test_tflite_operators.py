"""Every TFLite operator that is imported, in each of its storages, against LiteRT."""

import re
from dataclasses import replace

import numpy as np
import pytest

from differential import BACKENDS
from support import SOURCE_ROOT
from support.tflite_models import Operator, Tensor, assert_within, make_model, pack, run_litert
from tflite_cases import CASES, Real

TYPES = {"i8": np.int8, "u8": np.uint8, "i16": np.int16}
PRESCRIBED = {"unit": (0, 1), "symmetric": (-1, 1), "logarithm": (-255 / 16, 1 / 16)}


def covering(low, high, dtype, prescribed=False):
    """A tensor whose quantisation spans the range. 16 bits have no zero point."""
    low, high = min(low, 0), max(high, 1e-3)
    if dtype == np.int16:
        return Tensor(dtype, scale=max(-low, high) / (32767 + prescribed))
    scale = (high - low) / (255 + prescribed)
    return Tensor(dtype, scale=scale, zero_point=np.iinfo(dtype).min + round(-low / scale))


def filled(tensor, values, constant):
    along = [-1 if axis == tensor.axis else 1 for axis in range(values.ndim)]
    scale = np.reshape(tensor.scale, along) if np.ndim(tensor.scale) else tensor.scale
    limits = np.iinfo(tensor.dtype)
    stored = np.clip(np.round(values / scale) + tensor.zero_point, limits.min, limits.max)
    return replace(tensor, data=np.asarray(stored, tensor.dtype), constant=constant)


def symmetric_weights(values, axis):
    others = None if axis is None else tuple(i for i in range(values.ndim) if i != axis)
    return Tensor(np.int8, scale=np.abs(values).max(others) / 127, axis=axis or 0)


def store_inputs(case, storage):
    random = np.random.default_rng(7)
    dtype = TYPES.get(storage)
    tensors, scales = [], {}
    for spec in case.inputs:
        if not isinstance(spec, Real):
            tensors.append(spec)
            continue
        values = np.asarray(random.uniform(spec.low, spec.high, spec.shape))
        is_constant = spec.role != "input"
        if spec.role == "weights" and storage in ("i8", "i16", "hybrid"):
            form = symmetric_weights(values, spec.axis)
        elif dtype and spec.role == "bias":
            wide = np.int64 if storage == "i16" else np.int32
            form = Tensor(wide, scale=np.float32(scales["input"]) * np.float32(scales["weights"]))
        elif dtype:
            form = covering(spec.low, spec.high, dtype)
        else:
            plain = np.int32 if storage == "i32" else np.float32
            tensors.append(Tensor(plain, values.astype(plain), is_constant))
            continue
        scales[spec.role] = form.scale
        tensors.append(filled(form, values, is_constant))
    return tensors


def store_output(case, storage, index, inputs):
    kind = case.outputs[index]
    if not isinstance(kind, str):
        return kind if isinstance(kind, Tensor) else Tensor(kind)
    if storage not in TYPES:
        return Tensor(np.int32 if storage == "i32" else np.float32)
    if kind == "same":
        return replace(next(t for t in inputs if t.scale is not None), data=None)
    if kind in PRESCRIBED:
        return covering(*PRESCRIBED[kind], TYPES[storage], prescribed=True)
    reals = list(run_litert(*build(case, "f32")).values())[index]
    return covering(reals.min(), reals.max(), TYPES[storage])


def build(case, storage):
    inputs = store_inputs(case, storage)
    outputs = [store_output(case, storage, i, inputs) for i in range(len(case.outputs))]
    model, feeds = make_model(Operator(case.name, inputs, outputs, case.options))
    return pack(model), feeds


# LiteRT's reference kernels are the peer, except where they are the ones at fault.
PEER_KERNELS = {
    "LOCAL_RESPONSE_NORMALIZATION": "AUTO",  # their window lacks its last channel
}

# In 16 bits LiteRT interpolates these in a table, where inferd rounds the true value.
TABULATED = {"EXP", "LOG", "LOGISTIC", "RSQRT", "TANH"}


def allowed_error(case, storage, index, expected):
    if expected.dtype == np.float32:
        largest = np.abs(expected[np.abs(expected) < 1e30]).max(initial=0)
        return max((0.05 if storage == "hybrid" else 1e-4) * largest, 1e-6)
    kind = case.outputs[index]
    rounds = kind != "same" or case.name in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR")
    if isinstance(kind, Tensor) or (storage in TYPES and isinstance(kind, str) and rounds):
        if case.name == "SOFTMAX" and storage == "i16":
            return 0
        if case.name == "RESIZE_BILINEAR" and storage == "i8":
            return 2  # LiteRT rounds the ratio of the sizes to 10 bits
        return 128 if storage == "i16" and case.name in TABULATED else 1
    return 0


@pytest.mark.parametrize(
    ("case", "storage"),
    [
        pytest.param(case, storage, id=f"{case.name}-{storage}-")
        for case in CASES
        for storage in case.storages.split()
    ],
)
def test_operator(client, case, storage):
    content, inputs = build(case, storage)
    expected = run_litert(content, inputs, PEER_KERNELS.get(case.name, "BUILTIN_REF"))
    client.load(content, "operator")
    for backend in BACKENDS:
        client.optimize("operator", backend)
        actual = client.execute("operator", inputs)
        for index, (name, value) in enumerate(expected.items()):
            assert_within(actual[name], value, allowed_error(case, storage, index, value), backend)


def test_every_documented_operator_has_a_case():
    documented = (SOURCE_ROOT / "docs" / "operators.md").read_text().split("## In TFLite files")[1]
    names = set(re.findall(r"^\| (\w+) \|", documented, re.MULTILINE)) - {"Operator"}
    # Sparse tensors are tested with the other ways to store a constant.
    elsewhere = {"DENSIFY", *(name for name in names if "TensorList" in name)}
    # These and the lists are in test_tflite_control_flow.py.
    elsewhere |= {"IF", "WHILE", "ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"}
    assert names - elsewhere == {case.name for case in CASES}
