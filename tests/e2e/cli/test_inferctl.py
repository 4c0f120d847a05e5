"""inferctl as people use it. NumPy and Pillow judge what it reads and writes."""

import os
import pty
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

from support.daemon import PATIENCE_SECONDS
from support.inferctl import DIGITS, Inferctl
from support.onnx_models import make_model, one_node_model


@pytest.fixture
def inferctl(daemon, tmp_path):
    return Inferctl(daemon.address, tmp_path)


def test_a_model_lives_its_whole_life(start_daemon, tmp_path):
    inferctl = Inferctl(start_daemon("--listen", f"unix:{tmp_path}/s").address, tmp_path)
    assert "No models" in inferctl("list").stdout
    loaded = inferctl("load", DIGITS / "digits.onnx")
    assert "[batch, 1, 8, 8]" in loaded.stdout
    assert "until the daemon stops" in loaded.stdout
    assert loaded.stderr == ""

    report = inferctl.json("optimize", "digits", "--backend", "reference", "--as", "plain")
    assert report["model"] == inferctl.json("describe", "plain")
    assert report["planned_inputs"][0]["shape"] == [1, 1, 8, 8]
    assert {x["backend"] for x in report["layers"] if x["op"] == "Conv"} == {"reference"}
    assert "Optimised digits" in inferctl("optimize", "digits").stdout
    served = [(model["name"], model["backend"]) for model in inferctl.json("list")["models"]]
    assert served == [("digits", "tuned"), ("plain", "reference")]

    options = ["--input", DIGITS / "7.png", "--labels", DIGITS / "labels.txt", "--top=2"]
    _, _, best, _, time = inferctl("run", "digits", *options).stdout.splitlines()
    assert best.split()[::2] == ["7", "seven"]
    assert time.startswith("Ran in")

    inferctl("unload", "digits")
    assert "inferctl list" in inferctl.error("run", "digits")


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_npy_of_every_type_and_order(inferctl, tmp_path, dtype):
    array = (np.arange(24).reshape(2, 3, 4) * 5).astype(dtype)
    inferctl.serve_echo([2, 3, 4], dtype)
    swapped = np.asfortranarray(array.astype(array.dtype.newbyteorder(">")))
    for version, variant in [((1, 0), array), ((3, 0), swapped)]:
        with (tmp_path / "x.npy").open("wb") as file:
            np.lib.format.write_array(file, variant, version)
        np.testing.assert_array_equal(inferctl.echo("--input", "x.npy")[0], array, strict=True)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,)])
def test_npy_of_odd_shapes(inferctl, tmp_path, shape):
    inferctl.serve_echo(["n"] * len(shape))
    np.save(tmp_path / "x.npy", np.ones(shape, np.float32))
    assert inferctl.echo("--input", "x.npy")[0].shape == shape


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_doubles_are_narrowed_and_batched(inferctl, tmp_path, dtype):
    rng = np.random.default_rng(1)
    values = (rng.normal(size=30000) * 10 ** rng.uniform(-9, 4, 30000)).astype(np.float32)
    inferctl.serve_echo(["batch", 30000], dtype)
    expected = values.astype(dtype)[np.newaxis]

    np.save(tmp_path / "x.npy", values.astype(np.float64))
    received, notes = inferctl.echo("--input", "x.npy")
    np.testing.assert_array_equal(received, expected.astype(np.float32))
    assert "converted fp64 to" in notes

    np.save(tmp_path / "x.npy", expected)
    received, notes = inferctl.echo("--input", "x.npy")
    np.testing.assert_array_equal(received, expected.astype(np.float32))
    assert notes == ""


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        ([1, 2**31], "element 1 is 2147483648, which does not fit int32"),
        ([1.5, 2], "element 0 is 1.5"),
        ([1, 2, 3], 'its shape is [3], and input "x" needs [2]'),
        (["a", "b"], 'element 0 is "a", not a number'),
        (np.array([1, 2], object), "array.astype(str)"),
    ],
)
def test_data_that_does_not_fit(inferctl, tmp_path, array, complaint):
    inferctl.serve_echo([2], np.int32)
    np.save(tmp_path / "x.npy", array)
    assert complaint in inferctl.error("run", "cli", "--input", "x.npy")


def test_random_input_is_repeatable(inferctl):
    inferctl.serve_echo(["batch", 100])
    first, notes = inferctl.echo()
    assert "random" in notes
    assert first.shape == (1, 100)
    assert len(np.unique(first)) == 100
    np.testing.assert_array_equal(inferctl.echo()[0], first)


def test_inputs_by_name_and_by_order(inferctl, tmp_path):
    inferctl.serve(one_node_model("Sub", {"a": np.float32(0), "a=b": np.float32(0)}))
    np.save(tmp_path / "5.npy", np.float32(5))
    np.save(tmp_path / "n=3.npy", np.float32(3))
    assert inferctl.echo("--input", "5.npy", "--input", "n=3.npy")[0] == 2
    assert inferctl.echo("--input", "a=b=5.npy", "--input", "n=3.npy")[0] == -2
    for files, complaint in [
        (["5.npy"], '"a=b" is missing'),
        (["c=5.npy"], 'no input "c"'),
        (["a=5.npy"] * 2, "twice"),
        (["5.npy"] * 3, "takes 2 inputs, not 3"),
    ]:
        assert complaint in inferctl.error("run", "cli", *(f"--input={file}" for file in files))


def picture():
    coarse = np.random.default_rng(2).integers(0, 256, (30, 40, 3), np.uint8)
    return Image.fromarray(coarse).resize((203, 150), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", "RGB"), ("PNG", "L"), ("PNG", "P"), ("PNG", "RGBA"), ("BMP", "RGB"), ("JPEG", "L")],
)
def test_images_are_told_by_content_and_refused_if_cut(inferctl, tmp_path, kind, mode):
    file = tmp_path / "picture.npy"
    picture().convert(mode).save(file, kind)
    inferctl.serve_echo([1, "h", "w", 3], np.uint8)
    expected = np.asarray(Image.open(file).convert("RGB"), int)
    # The JPEG standard lets decoders differ by one step.
    assert abs(inferctl.echo("--input", file)[0][0] - expected).max() <= (kind == "JPEG")

    file.write_bytes(file.read_bytes()[:-200])
    assert "cut short" in inferctl.error("run", "cli", "--input", file)


@pytest.mark.parametrize(
    ("options", "size", "corner"),
    [
        ([], (56, 56), (0, 0)),
        (["--resize", "56"], (75, 56), (10, 0)),
        (["--resize", "60x56"], (60, 56), (2, 0)),
        (["--resize", "300"], (406, 300), (175, 122)),
        (["--imagenet"], (86, 64), (15, 4)),
    ],
)
def test_resizing_agrees_with_pillow(inferctl, tmp_path, options, size, corner):
    picture().save(tmp_path / "x.png")
    inferctl.serve_echo([1, 3, 56, 56])
    received = inferctl.echo("--input", "x.png", *options)[0][0].transpose(1, 2, 0)
    if "--imagenet" in options:
        received = received * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]
    left, top = corner
    expected = (
        picture().resize(size, Image.Resampling.BILINEAR).crop((*corner, left + 56, top + 56))
    )
    error = abs(np.rint(received * 255) - np.asarray(expected))
    # Pillow rounds between its two passes. At the border it shortens the filter, where stb repeats
    # the last pixel.
    assert error[1:-1, 1:-1].max() <= 1
    assert error.mean() < 0.3


def test_a_published_classifier_gives_its_known_answer(inferctl, test_data):
    inferctl("load", test_data / "coral_mobilenet_v2_int8.tflite", "--name", "m")
    portrait = test_data / "samples" / "grace_hopper.bmp"
    labels = test_data / "samples" / "imagenet_labels.txt"
    printed = inferctl("run", "m", "--input", portrait, "--labels", labels, "--top", "1").stdout
    assert "653" in printed and "military uniform" in printed


def test_labels_are_never_shifted_in_silence(inferctl, tmp_path):
    inferctl.serve_echo([2, 3])
    np.save(tmp_path / "x.npy", np.array([[1, 3, 2], [np.nan, 0, np.inf]], np.float32))
    run = ["run", "cli", "--input", "x.npy", "--labels", "labels.txt", "--top", "1"]

    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbfbackground\r\nant\r\nbee\r\ncaf\xe9\r\n")
    assert '"background", is left out' in inferctl(*run).stderr
    output = inferctl.json(*run)["outputs"][0]
    assert output["top"] == [
        [{"index": 1, "score": 3, "label": "bee"}],
        [{"index": 2, "score": "Infinity", "label": "caf\ufffd"}],
    ]
    assert (output["nan_count"], output["infinity_count"], output["mean"]) == (1, 1, 1.5)

    (tmp_path / "labels.txt").write_text("ant\nbee\ncat\ndog\n")
    assert "has 4 labels, and no output" in inferctl.error(*run)


def test_json_brings_back_a_double_that_a_float_could_hold(inferctl, tmp_path):
    x = np.float64([np.float32(0.1)])
    inferctl.serve_echo([1], np.float64)
    np.save(tmp_path / "x.npy", x)
    assert inferctl.json("run", "cli", "--input", "x.npy")["outputs"][0]["values"] == x.tolist()


def test_odd_names_are_safe_in_files_and_on_a_terminal(inferctl, tmp_path):
    names = ["../up", "a/b", "a_b", "A_B", '\x1b[2J"', "n" * 300]
    nodes = [helper.make_node("Add", ["x", f"c{i}"], [name]) for i, name in enumerate(names)]
    constants = {f"c{i}": np.float32(i) for i in range(len(names))}
    inferctl.serve(make_model(nodes, {"x": np.float32(0)}, constants, names))
    np.save(tmp_path / "x.npy", np.float32(0))

    outputs = inferctl.json("run", "cli", "--input", "x.npy", "--out", "deep/out")["outputs"]
    assert [output["name"] for output in outputs] == names
    assert [np.load(tmp_path / output["file"]) for output in outputs] == list(range(len(names)))
    assert len(list((tmp_path / "deep" / "out").iterdir())) == len(names)
    for command in ["run", "diff", "graph", "describe", "optimize"]:
        assert "\x1b" not in inferctl(command, "cli").stdout


def save_with_external_data(path):
    """y = x + [1, 2], with the weights in a Constant inside a branch, and in data/w.bin."""
    value = onnx.numpy_helper.from_array(np.array([1, 2], np.float32), "w")
    result = [helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [2])]
    branch = helper.make_graph(
        [helper.make_node("Constant", [], ["w"], value=value)], "b", [], result
    )
    nodes = [
        helper.make_node("If", ["yes"], ["c"], then_branch=branch, else_branch=branch),
        helper.make_node("Add", ["x", "c"], ["y"]),
    ]
    model = make_model(nodes, {"x": np.zeros(2, np.float32)}, {"yes": np.True_})
    (path.parent / "data").mkdir(parents=True)
    options = {"location": "data/w.bin", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, path, save_as_external_data=True, **options)


def test_external_data_is_sent_along(inferctl, tmp_path):
    save_with_external_data(tmp_path / "model" / "m.onnx")
    inferctl("load", "model/m.onnx", "--name", "cli")
    np.save(tmp_path / "x.npy", np.array([10, 20], np.float32))
    assert inferctl.echo("--input", "x.npy")[0].tolist() == [11, 22]


def test_external_data_stays_inside_the_models_folder(inferctl, tmp_path):
    model, weights = tmp_path / "model" / "m.onnx", tmp_path / "model" / "data" / "w.bin"
    save_with_external_data(model)
    outside = weights.rename(tmp_path / "model.b")
    assert "cannot read its weights from" in inferctl.error("load", model)
    weights.symlink_to(outside)
    assert "outside the model's folder" in inferctl.error("load", model)
    model.write_bytes(model.read_bytes().replace(b"data/w.bin", b"../model.b"))
    assert "outside the model's folder" in inferctl.error("load", model)


def test_progress_shows_on_a_terminal(inferctl, tmp_path):
    zeros = np.zeros(600000, np.float32)
    onnx.save(one_node_model("Add", {"x": zeros}, {"w": zeros}), tmp_path / "my model.v2.onnx")
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as reader, os.fdopen(terminal, "wb") as writer:
        assert "Loaded my_model.v2 " in inferctl("load", "my model.v2.onnx", stderr=writer).stdout
        assert b"Uploading: 1.0 MiB of 2.3 MiB (44%)" in reader.read(4096)


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("", "name a command"),
        ("lst", 'no command "lst"'),
        ("run", "needs a NAME"),
        ("list extra", 'does not expect "extra"'),
        ("run cli --to 3", "no option --to"),
        ("run cli --top", "needs a value"),
        ("run cli --top 0", "whole number"),
        ("run cli --imagenet", "need an image"),
        ("run cli --input absent.png", "cannot read absent.png"),
        ("run cli --input cli.onnx", "not a .npy, .npz, JSON or CSV file, nor"),
        ("run cli --input x.png --mean 127.5", "--scale 1"),
        ("run cli --input x.png --mean 0,0", "2 values of the mean"),
        ("run cli --input x.png --std 0", "cannot be 0"),
        ("run cli --input x.png --resize 4", "smaller than the input's 8x8"),
        ("run cli --out x.png", "not a folder"),
        ("optimize cli --backend gpu", "tuned or reference"),
        ("optimize cli --precision fp8", "int8 or auto"),
        ("optimize cli --keep-fp32 y", "needs a precision"),
        ("optimize cli --precision fp16 --keep-fp32 absent", '"absent"'),
        ("optimize cli --precision fp16 --tolerance 1", "needs --samples"),
        ("optimize cli --imagenet", "need --samples"),
        ("optimize cli --samples . --tolerance 1", "needs a --precision"),
        ("optimize cli --precision fp16 --samples .", "needs a --tolerance"),
        ("optimize cli --precision fp16 --samples . --tolerance 0", "above 0"),
        ("optimize cli --precision fp16 --samples x.png --tolerance 1", "cannot read the folder"),
        ("run cli --debug absent", 'matches "absent"'),
        ("run cli --profile absent/trace.json", "cannot write absent/trace.json"),
        ("diff cli absent", "inferctl list"),
        ("diff cli cli extra", 'does not expect "extra"'),
        ("diff cli --tolerance -1", "from 0 up"),
        ("diff cli --html absent/page.html", "cannot write absent/page.html"),
        ("graph absent", "inferctl list"),
        ("load x.png", "cannot load x.png"),
        ("load .", "is a folder"),
        ("list --timeout soon", "number of seconds"),
        ("list --server unix:absent", "Is the daemon running?"),
    ],
)
def test_mistakes_are_explained(inferctl, tmp_path, command, complaint):
    inferctl.serve_echo([1, 3, 8, 8])
    picture().save(tmp_path / "x.png")
    assert complaint in inferctl.error(*command.split())


def test_against_a_grpc_server_that_misbehaves(tmp_path):
    released = threading.Event()
    methods = {
        "List": lambda request, context: b"\x0a\x7f",
        "Describe": lambda request, context: context.abort(grpc.StatusCode.ABORTED, "\x1b 100% é"),
        "Unload": lambda request, context: released.wait(PATIENCE_SECONDS) and b"",
    }
    handlers = {name: grpc.unary_unary_rpc_method_handler(run) for name, run in methods.items()}
    service = grpc.method_handlers_generic_handler("inferd.v1.Runtime", handlers)
    server = grpc.server(ThreadPoolExecutor(2), [service])
    inferctl = Inferctl(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", tmp_path)
    server.start()
    try:
        assert "the reply is malformed" in inferctl.error("list")
        assert "\\x1B 100% é" in inferctl.error("describe", "m")
        assert "Method not found" in inferctl.error("optimize", "m")
        assert "--timeout" in inferctl.error("unload", "m", "--timeout", "0.5")
    finally:
        released.set()
        server.stop(None).wait()
