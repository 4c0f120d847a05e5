"""Published TFLite models against LiteRT: as a whole, and each quantised layer by itself."""

import copy

import numpy as np
import pytest
from PIL import Image

from differential import BACKENDS
from support.published_tflite import MODELS, PICTURES, Published, allowed_error
from support.tflite_models import assert_within, interpret, pack, run_litert, table

QUANTISED = [name for name in MODELS if "int" in name or "u8" in name]


def test_every_published_model_is_listed(test_data):
    assert sorted(path.stem for path in test_data.glob("*.tflite")) == sorted(MODELS)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", MODELS)
def test_model_agrees_with_litert(client, test_data, name, backend):
    published = Published(test_data, name)
    info = client.load(published.path, "published")
    assert (info.format, list(info.warnings)) == ("tflite", [])
    peers = [
        [run_litert(published.content, inputs, kernels) for kernels in ("AUTO", "BUILTIN_REF")]
        for inputs in published.inputs
    ]
    answers = {b"".join(value.tobytes() for value in default.values()) for default, _ in peers}
    assert len(answers) > 1, "the inputs must tell a right engine from a wrong one"
    client.optimize("published", backend)
    for inputs, (default, reference) in zip(published.inputs, peers, strict=True):
        actual = client.execute("published", inputs)
        for output, expected in default.items():
            allowed = allowed_error(name, expected, reference[output])
            assert_within(actual[output], expected, allowed, output)


@pytest.mark.parametrize("backend", BACKENDS)
def test_known_answers(client, test_data, backend):
    def answers(name, choose):
        published = Published(test_data, name)
        client.load(published.path, "published")
        client.optimize("published", backend)
        results = [client.execute("published", inputs) for inputs in choose(published)]
        return [next(iter(result.values())) for result in results]

    (scores,) = answers("coral_mobilenet_v2_int8", lambda model: model.inputs[:1])
    assert scores.argmax() == 653

    # The bytes of these two pictures are the model's signed input as it is.
    pixels = [np.array(Image.open(test_data / "samples" / name)) for name in PICTURES[1:]]
    inputs = [{"input": each.view(np.int8).reshape(1, 96, 96, 1)} for each in pixels]
    person, no_person = answers("tflm_person_detect_int8", lambda model: inputs)
    assert (person.argmax(), no_person.argmax()) == (1, 0)

    word = np.load(test_data / "samples" / "arm_ds_cnn_input.npy")
    (scores,) = answers("arm_ds_cnn_int16x8", lambda model: [{model.input_name: word}])
    assert_within(scores, np.load(test_data / "samples" / "arm_ds_cnn_output.npy"), 128)


@pytest.mark.parametrize("name", ["tiny_resnet8_f32", "tiny_vww_int8", "arm_ds_cnn_int16x8"])
def test_a_free_batch_gives_each_row_its_own_answer(client, test_data, name):
    published = Published(test_data, name)
    info = client.load(published.path, "published")
    assert info.inputs[0].shape.dims[0] == info.outputs[0].shape.dims[0] == -1
    batch = np.concatenate([inputs[published.input_name] for inputs in published.inputs])
    (joined,) = client.execute("published", {published.input_name: batch}).values()
    rows = [
        client.execute("published", inputs)[info.outputs[0].name] for inputs in published.inputs
    ]
    assert_within(joined, np.concatenate(rows), 1e-5)


def cut_out(published, operator):
    """A model of one operator. Its inputs are those that the operator gets from others."""
    model = table("Model", version=3, buffers=[table("Buffer")])
    model.operatorCodes = [published.model.operatorCodes[operator.opcodeIndex]]
    kept = list(dict.fromkeys(i for i in (*operator.inputs, *operator.outputs) if i >= 0))
    tensors = [copy.copy(published.graph.tensors[i]) for i in kept]
    inputs = {}
    for place, (index, tensor) in enumerate(zip(kept, tensors, strict=True)):
        buffer = published.model.buffers[tensor.buffer]
        if buffer.data is None and index in operator.inputs:
            inputs[place] = index
        tensor.buffer = len(model.buffers)
        model.buffers.append(buffer)
    alone = copy.copy(operator)
    alone.opcodeIndex = 0
    alone.inputs = [kept.index(i) if i >= 0 else i for i in operator.inputs]
    alone.outputs = [kept.index(i) for i in operator.outputs]
    model.subgraphs = [
        table(
            "SubGraph", tensors=tensors, inputs=[*inputs], outputs=alone.outputs, operators=[alone]
        )
    ]
    return pack(model), {tensors[place].name.decode(): index for place, index in inputs.items()}


@pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")
@pytest.mark.parametrize("name", QUANTISED)
def test_each_quantised_layer_is_within_one_step(client, test_data, name):
    published = Published(test_data, name)
    peer = interpret(
        published.content,
        published.inputs[0],
        "BUILTIN_REF",
        experimental_preserve_all_tensors=True,
    )
    for operator in published.graph.operators:
        content, sources = cut_out(published, operator)
        client.load(content, "layer")
        inputs = {port: peer.get_tensor(index) for port, index in sources.items()}
        for backend in BACKENDS:
            client.optimize("layer", backend)
            ((output, actual),) = client.execute("layer", inputs).items()
            assert_within(actual, peer.get_tensor(operator.outputs[0]), 1, f"{output} on {backend}")
