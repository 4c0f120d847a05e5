"""Strings and compact types through inferctl. NumPy, ml_dtypes and Python's json are the judges."""

import json

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.client import to_tensor
from support.inferctl import Inferctl
from support.onnx_models import one_node_model

WORDS = np.array([["né 😀", "", 'q"\\'], ["a\0b", "NaN", " x\n"]])


@pytest.fixture
def inferctl(daemon, tmp_path):
    return Inferctl(daemon.address, tmp_path)


def test_npy_and_json(inferctl, tmp_path):
    inferctl.serve_echo(["rows", 3], object)
    np.save(tmp_path / "plain.npy", WORDS)
    np.save(tmp_path / "turned.npy", np.asfortranarray(WORDS.astype(">U9")))
    np.save(tmp_path / "bytes.npy", np.char.encode(WORDS))
    (tmp_path / "nested.json").write_text(json.dumps(WORDS.tolist(), ensure_ascii=False), "utf-8")
    flat = {"name": "x", "shape": [2, 3], "datatype": "BYTES", "data": WORDS.ravel().tolist()}
    (tmp_path / "request.json").write_text(json.dumps({"inputs": [flat]}))
    for file in ("plain.npy", "turned.npy", "bytes.npy", "nested.json", "request.json"):
        assert_array_equal(inferctl.echo("--input", file)[0], WORDS, strict=True)
    (output,) = inferctl.json("run", "cli", "--input", "plain.npy")["outputs"]
    assert (output["type"], output["values"]) == ("bytes", flat["data"])


def test_mistakes(inferctl, tmp_path):
    inferctl.serve_echo(["n"], object)
    for content, complaint in {
        b"[1, 2]": "it takes strings",
        b'["a", null]': "element 1 is null, not a string",
        b'["caf\xe9"]': "element 0 is not UTF-8",
        b'["a\\u0000"]': "ends in NUL",
    }.items():
        (tmp_path / "in.json").write_bytes(content)
        assert complaint in inferctl.error("run", "cli", "--input", "in.json", "--out", "out")
    assert "use --text" in inferctl.error("run", "cli", "--input", "hello there")


def test_texts_lines_and_whole_files(inferctl, tmp_path):
    inferctl.serve_echo(["rows", 1], object)
    texts = ["[1] a=b, c", "", ' "né" ']
    expected = [[text] for text in texts]
    given = ["--text", texts[0], "--text", "x=", f"--text={texts[2]}"]
    assert inferctl.echo(*given)[0].tolist() == expected
    (tmp_path / "in.txt").write_text("\r\n".join(texts) + "\r\n\r\n", "utf-16")
    assert inferctl.echo("--input", "in.txt")[0].tolist() == expected
    (tmp_path / "in.json").write_text(json.dumps(texts))
    assert inferctl.echo("--input", "in.json")[0].tolist() == expected
    (tmp_path / "in.bin").write_bytes(b"\xff\0\n1")
    assert inferctl.echo("--input", "in.bin")[0].tolist() == [[b"\xff\0\n1"]]


def test_a_terminal_is_not_steered(inferctl, tmp_path):
    inferctl.serve_echo(["n"], object)
    np.save(tmp_path / "in.npy", ["\x1b[2J\0\u202e", "né"])
    shown = inferctl("run", "cli", "--input", "in.npy").stdout.splitlines()
    assert shown[:3] == ["y  bytes [2]", r'  "\x1B[2J\x00\xE2\x80\xAE"', '  "né"']
    assert r"1  \x1B[2J" in inferctl("run", "cli", "--text", "\x1b[2J").stdout


def test_describe_bench_taps_and_diff(inferctl, tmp_path):
    inferctl.serve(one_node_model("Identity", {"x": WORDS[:, :2]}), "words-same")
    inferctl.serve(one_node_model("Transpose", {"x": WORDS[:, :2]}))
    assert "x  bytes  [2, 2]" in inferctl("describe", "cli").stdout
    bench = inferctl.json("bench", "cli", "--duration", "0.05", "--warmup", "0")
    assert bench["succeeded"] > bench["failed"] == 0
    assert "bytes  [2, 2]    -" in inferctl("run", "cli", "--debug", "*", "--out", "out").stdout
    assert len(set(np.load(tmp_path / "out" / "y.npy").flat)) == 4
    assert "Within the tolerance" in inferctl("diff", "cli", "--html", "page.html").stdout
    assert "has other strings" in inferctl("diff", "cli", "words-same", status=1).stdout


@pytest.mark.parametrize(
    "name",
    [
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
        "float4_e2m1fn",
        "float6_e2m3fn",
        "float6_e3m2fn",
        "int4",
        "uint4",
        "int2",
        "uint2",
    ],
)
def test_every_code_of_a_compact_type(inferctl, tmp_path, name):
    dtype = getattr(ml_dtypes, name)
    bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    codes = np.arange(1 << bits, dtype=np.uint8).view(dtype)
    values = codes.astype(np.float64)
    inferctl.serve_echo(["n"], dtype)
    (tmp_path / "in.bin").write_bytes(to_tensor("x", codes).data)
    assert_array_equal(inferctl.echo("--input", "in.bin")[0], values)

    finite = np.unique(values[np.isfinite(values)])
    if name.startswith("float") and "e8m0" not in name:
        finite = np.interp(np.arange(0, len(finite) - 1, 0.25), np.arange(len(finite)), finite)
    np.save(tmp_path / "in.npy", finite[1:])
    rounded = finite[1:].astype(dtype).astype(np.float64)
    assert_array_equal(inferctl.echo("--input", "in.npy")[0], rounded)
    assert "does not fit" in inferctl.error("run", "cli", "--text", "1e39")
