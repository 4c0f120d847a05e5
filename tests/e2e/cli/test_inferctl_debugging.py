"""inferctl's precisions, taps, diffs, profiles and graphs. ONNX Runtime and Graphviz judge."""

import json
import os
import pty
import re
import subprocess
import sys
from html.parser import HTMLParser
from itertools import pairwise
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import helper

from support import SOURCE_ROOT
from support.diagnosis import BACKENDS, PRECISIONS, image, layer, overflowing_network, small_network
from support.inferctl import DIGITS, Inferctl
from support.onnx_models import make_model, one_node_model, run_onnxruntime

GUARD = ["--precision", "fp16", "--samples", "samples", "--tolerance", "0.01"]


@pytest.fixture
def inferctl(daemon, tmp_path):
    """Its folder has x.npy, an input for small_network."""
    np.save(tmp_path / "x.npy", image()["x"])
    return Inferctl(daemon.address, tmp_path)


def save_all(folder, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def inner_values(model, *names):
    for name in names:
        model.graph.output.add(name=name)
    return run_onnxruntime(model, image())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def having(self, css_class):
        return [a for _, a in self.elements if css_class in a.get("class", "").split()]


def draw(dot_source):
    """The lines of text in each node and edge of Graphviz's drawing, by class."""
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=dot_source, capture_output=True, text=True, check=True
    )
    assert svg.stderr == ""
    drawn = {}
    for group in ElementTree.fromstring(svg.stdout).iterfind(".//{*}g[@class]"):
        lines = [text.text.strip() for text in group.iterfind(".//{*}text")]
        drawn.setdefault(group.get("class"), []).append(lines)
    return drawn


@pytest.mark.parametrize("backend", BACKENDS)
def test_diff_names_an_overflow_and_the_guard_repairs_it(inferctl, tmp_path, backend):
    inferctl.serve(overflowing_network())
    inferctl("optimize", "cli", "--precision", "fp16", "--backend", backend, "--as", "half")
    for names in [["half"], ["half", "cli"], ["cli", "half"]]:
        *table, why, verdict = inferctl(
            "diff", *names, "--input", "x.npy", status=1
        ).stdout.splitlines()
        assert verdict.startswith("First layer past the tolerance of 0.05: conv3 (Conv)")
        assert table[-1] == "At the outputs the relative error is inf, past the tolerance."
        assert "relu3" in verdict + why
        assert "in half" in why
        assert "fp16 ends at 65504" in why
        assert re.search(r"^conv3 .* [1-9]\d* in half +<- first past$", "\n".join(table), re.M)

    save_all(tmp_path / "samples", {seed: image(seed)["x"] for seed in range(3)})
    guarded = inferctl("optimize", "cli", *GUARD, "--backend", backend, "--as", "half")
    assert "using 3 samples" in guarded.stderr
    assert re.search(r"Trial \d+: (\d+) of \1 layers settled, 2 kept in fp32\n$", guarded.stderr)
    assert "down from inf" in guarded.stdout
    assert guarded.stdout.endswith("Keeps 2 layers in fp32:\n  conv3\n  conv4\n")

    repaired = inferctl.json("diff", "half", "--input", "x.npy")
    assert repaired["first_past_tolerance"] is None
    types = {row["layer"]: row["model"]["type"] for row in repaired["layers"]}
    assert (types["conv3"], types["conv1"], types["conv2"], types["dense"]) == (
        "fp32",
        *["fp16"] * 3,
    )
    inferctl("run", "half", "--input", "x.npy", "--out", "out")
    expected = run_onnxruntime(overflowing_network(), image())["dense_out"]
    error = np.load(tmp_path / "out" / "dense_out.npy") - expected
    assert 0 < np.abs(error).max() < 0.01 * np.abs(expected).max()


def test_the_figures_of_a_diff_are_numpys(inferctl):
    inferctl.serve(small_network(), "plain")
    inferctl.serve(small_network(gain=1.5), "loud")
    command = ["diff", "loud", "plain", "--input", "x.npy", "--debug", "conv3", "--debug", "add"]
    found = inferctl.json(*command, status=1)
    ours, theirs = (inner_values(small_network(g), "conv3_out")["conv3_out"] for g in (1.5, 1))
    row, later = found["layers"]
    assert (found["baseline"], found["first_past_tolerance"]) == ("plain", row)
    assert (row["layer"], row["shape"], later["past_tolerance"]) == ("conv3", [*ours.shape], False)
    assert row["max_error"] == pytest.approx(np.abs(ours - theirs).max(), 1e-4)
    assert row["relative_error"] == pytest.approx(1 / 3, 1e-4)
    assert row["snr_db"] == pytest.approx(20 * np.log10(2), 1e-4)
    assert row["baseline"]["max"] == pytest.approx(theirs.max(), 1e-4)
    assert sum(row["model"]["histogram"]) == ours.size
    assert "still within the tolerance" in inferctl(*command, status=1).stdout
    assert "Within the tolerance of 0.5" in inferctl(*command, "--tolerance", "0.5").stdout


def test_a_tolerance_of_0_asks_for_equality(inferctl):
    inferctl.serve(small_network())
    inferctl("optimize", "cli", "--precision", "fp16-weights", "--as", "half")
    inferctl("diff", "cli", "cli", "--tolerance", "0")
    inferctl("diff", "half", "cli")
    inferctl("diff", "half", "cli", "--tolerance", "0", status=1)


def test_an_output_alone_can_fail_a_diff(inferctl):
    x = {"x": np.zeros(4, np.float32)}
    inferctl.serve(one_node_model("Neg", x, outputs=["minus"]), "one")
    inferctl.serve(one_node_model("Abs", x, outputs=["plus"]), "two")
    result = inferctl("diff", "one", "two", "--html", "page.html", status=1)
    assert result.stdout.endswith("First output past the tolerance of 0.05: minus\n")
    assert "only outputs are compared" in result.stderr


def test_the_page_plots_every_layer_and_needs_nothing_else(inferctl, tmp_path):
    names = ["x", *(f"double{i}_out" for i in range(200))]
    nodes = [layer("Add", [name, name], f"double{i}") for i, name in enumerate(names[:-1])]
    inferctl.serve(make_model(nodes, {"x": np.zeros(8, np.float32)}))
    np.save(tmp_path / "small.npy", np.linspace(0.1, 1.1, 8, dtype=np.float32))
    inferctl("optimize", "cli", "--precision", "fp16")
    found = inferctl.json("diff", "cli", "--input", "small.npy", "--html", "page.html", status=1)
    assert found["first_past_tolerance"]["layer"] == "double15"  # 1.1 * 2**16 > 65504

    page = Page(tmp_path / "page.html")
    assert not {tag for tag, _ in page.elements} & {"script", "link", "img", "iframe"}
    links = [attributes["href"] for tag, attributes in page.elements if tag == "a"]
    assert links == ["#" + a["id"] for tag, a in page.elements if tag == "tr" and a]
    rows, points = found["layers"] + found["outputs"], page.having("point")
    assert len(links) == len(points) == len(rows) == 201
    assert ["bad" in point["class"] for point in points] == [row["past_tolerance"] for row in rows]
    limit = float(page.having("limit")[0]["d"].split()[1].split("H")[0])
    assert [float(point["y"]) < limit for point in points] == [
        row["past_tolerance"] for row in rows
    ]
    assert page.having("first")[0]["id"] == "row-16"
    assert len(page.having("histogram")) > 100
    assert not re.search(
        "nan|inf", " ".join(a.get("d", "") + a.get("y", "") for _, a in page.elements)
    )


@pytest.mark.parametrize("precision", PRECISIONS)
def test_describe_shows_the_options_in_force(inferctl, precision):
    inferctl.serve(small_network())
    kept = ["--keep-fp32", "conv2", "--keep-fp32", "dense"]
    report = inferctl.json("optimize", "cli", "--precision", precision, "--debug", *kept)
    assert report["after"]["weight_bytes"] < report["before"]["weight_bytes"]
    assert "guard" not in report
    model = inferctl.json("describe", "cli")
    assert (model["precision"], model["debug"]) == (precision, True)
    assert model["keep_fp32"] == ["conv2", "dense"]
    text = inferctl("describe", "cli").stdout
    assert f"tuned backend, {precision}, debug)" in text
    assert "in fp32:\n  conv2\n  dense\n" in text
    assert inferctl.json("optimize", "cli")["model"]["precision"] == "default"


def test_optimize_says_when_there_is_no_plan_yet(inferctl):
    kernel = np.ones((1, 1, 5000), np.float32)
    inferctl.serve(one_node_model("Conv", {"x": kernel}, {"w": kernel}, shapes={"x": [1, 1, "n"]}))
    assert "no plan until a request" in inferctl("optimize", "cli").stdout


def test_optimize_warns_of_a_constant_that_it_limits(inferctl):
    ones = np.ones(4, np.float32)
    inferctl.serve(one_node_model("Add", {"x": ones}, {"mask": ones * -1e30}))
    assert re.search("warning: .*mask", inferctl("optimize", "cli", "--precision", "fp16").stderr)


def test_samples_of_several_inputs_are_subfolders(inferctl, tmp_path):
    ones = np.ones(4, np.float32)
    inferctl.serve(one_node_model("Mul", {"in/a": ones, "b": ones}))
    save_all(tmp_path / "samples", {"loose": ones})
    assert "subfolder with a .npy file for each of: in%2Fa, b" in inferctl.error(
        "optimize", "cli", *GUARD
    )

    save_all(tmp_path / "samples" / "calm", {"in%2Fa": ones, "b": ones})
    assert inferctl.json("optimize", "cli", *GUARD)["model"]["keep_fp32"] == []
    save_all(tmp_path / "samples" / "wild", {"in%2Fa": ones * 300})
    assert "samples/wild has no b.npy" in inferctl.error("optimize", "cli", *GUARD)
    save_all(tmp_path / "samples" / "wild", {"b": ones * 300})
    report = inferctl.json("optimize", "cli", *GUARD)
    assert len(report["model"]["keep_fp32"]) == 1
    assert (report["guard"]["unguarded_error"], report["guard"]["error"]) == ("Infinity", 0)


def test_samples_take_the_image_options_and_make_few_notes(inferctl, tmp_path):
    inferctl.serve(one_node_model("Neg", {"x": np.zeros((1, 1, 8, 8), np.float32)}))
    (tmp_path / "samples").symlink_to(DIGITS)
    assert inferctl.json("optimize", "cli", *GUARD)["model"]["keep_fp32"] == []
    assert inferctl.json("optimize", "cli", *GUARD, "--scale", "1000")["model"]["keep_fp32"] != []

    (tmp_path / "samples").unlink()
    save_all(tmp_path / "samples", {i: np.zeros((1, 1, 8, 8)) for i in range(10)})
    notes = inferctl("optimize", "cli", *GUARD).stderr
    assert notes.count("converted fp64") == 3
    assert "7 more" in notes
    (tmp_path / "samples" / "9.npy").write_bytes(b"")
    assert "samples/9.npy: the file is empty" in inferctl.error("optimize", "cli", *GUARD)


def test_progress_stays_on_one_line_of_a_terminal(inferctl, tmp_path):
    inferctl.serve(overflowing_network())
    save_all(tmp_path / "samples", image())
    screen, terminal = pty.openpty()
    inferctl("optimize", "cli", *GUARD, stderr=terminal)
    os.close(terminal)
    shown = os.read(screen, 4096).split(b"\n")[-1]
    os.close(screen)
    assert shown.count(b"\r\x1b[KTrial ") > 1
    assert shown.endswith(b"\r\x1b[K")


def test_taps_are_listed_and_saved(inferctl, tmp_path):
    inferctl.serve(small_network())
    command = ["run", "cli", "--input", "x.npy", "--debug", "conv[12]", "--debug", "dense_out"]
    run = inferctl.json(*command, "--out", "out")
    expected = inner_values(small_network(), "conv1_out", "conv2_out")
    assert [tap["layer"] for tap in run["taps"]] == ["conv1", "conv2", "dense"]
    assert len(os.listdir(tmp_path / "out")) == 3
    for tap in run["taps"]:
        values = expected[tap["name"]]
        np.testing.assert_allclose(np.load(tmp_path / tap["file"]), values, atol=1e-4)
        assert (tap["min"], tap["mean"]) == pytest.approx((values.min(), values.mean()), abs=1e-4)
    assert re.search(r"conv2 +Conv +conv2_out +fp32 +\[1, 16, 12, 12\] ", inferctl(*command).stdout)
    assert "taps" not in inferctl.json("run", "cli")


def test_a_debug_model_is_tapped_without_asking(inferctl, tmp_path):
    inferctl.serve(overflowing_network())
    inferctl("optimize", "cli", "--debug", "--precision", "fp16")
    assert "relu3_out" in inferctl("run", "cli").stdout
    taps = inferctl.json("run", "cli", "--input", "x.npy", "--out", "out")["taps"]
    assert len(taps) == len(os.listdir(tmp_path / "out")) == 13
    loud = next(tap for tap in taps if tap["layer"] == "conv3")
    assert loud["infinity_count"] == np.isinf(np.load(tmp_path / loud["file"])).sum() > 0


def test_a_profile_is_a_table_and_a_trace(inferctl, tmp_path):
    x = np.ones((256, 512), np.float32)
    nodes = [
        layer("MatMul", ["x", "w"], "product"),
        layer("Softmax", ["product_out"], "soft", axis=1),
    ]
    inferctl.serve(make_model(nodes, {"x": x}, {"w": np.ones((512, 384), np.float32)}))
    text = inferctl("run", "cli", "--profile", "trace.json").stdout
    assert re.search(
        r"^product +\w+ +[\d.]+ us +[\d.]+% +[\d.]+ +256x512, 512x384 -> 256x384", text, re.M
    )
    assert re.search(r"^soft .* axis=1$", text, re.M)
    assert "of planning" in text

    run = inferctl.json("run", "cli", "--profile", "trace.json")
    workloads = run["profile"]["workloads"]
    assert workloads[0]["flops"] == 2 * 256 * 512 * 384
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = {}
    for event in (event for event in events if event["ph"] == "X"):
        start = round(event["ts"] * 1000) - run["queue_ns"]
        span = (event["name"], start, start + round(event["dur"] * 1000))
        tracks.setdefault(names[event["tid"]], []).append(span)

    expected = {"queue": [("queued", -run["queue_ns"], 0)], "worker 0": [("cli", 0, run["run_ns"])]}
    for workload in workloads:
        for part in [workload | {"worker": 0}, *workload["helpers"]]:
            span = (workload["layer"]["name"], part["start_ns"], part["end_ns"])
            expected.setdefault(f"worker {part['worker']}", []).append(span)
    assert tracks == expected
    # A viewer drops slices that overlap without nesting.
    whole, *parts = tracks["worker 0"]
    assert all(a[2] <= b[1] for a, b in pairwise(parts))
    assert parts[-1][2] <= whole[2]


def test_graphviz_draws_both_graphs(inferctl):
    inferctl.serve(small_network())
    inferctl("optimize", "cli", "--precision", "fp16")
    loaded = draw(inferctl("graph", "cli").stdout)
    assert ["bn1", "BatchNormalization"] in [lines[:2] for lines in loaded["node"]]
    assert ["fp32 [1, 24, 12, 12]"] in loaded["edge"]
    assert "node inserted" not in loaded

    planned = draw(inferctl("graph", "cli", "--planned").stdout)
    layers = inferctl.json("graph", "cli", "--planned")["layers"]
    inserted = sorted(x["name"] for x in layers if x["inserted"])
    assert sorted(lines[0] for lines in planned["node inserted"]) == inserted
    assert any(name.startswith("convert_fp32_to_fp16") for name in inserted)
    assert len(planned["edge"]) == sum(len(x["inputs"]) for x in layers)
    assert any(lines[0].startswith("fp16 [") for lines in planned["edge"])
    assert any(
        "relu1" in line for lines in planned["node"] if lines[0] == "conv1" for line in lines
    )


@pytest.mark.parametrize(
    "name",
    [
        "\"quoted\" 'twice'",
        "../../up/and/away",
        "</title></svg><script>alert(1)</script>&amp;",
        "two\nlines\r\x1b[2J",
        "back\\slash\\N\\n\\",
        "%s%n {a|b} é",
    ],
)
def test_names_stay_text(inferctl, tmp_path, name):
    tensor, fused = f"{name} tensor", f"fused {name}"
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], name=name),
        helper.make_node("Relu", ["product"], [tensor], name=fused),
        layer("Neg", [tensor], "last"),
    ]
    weights = np.full((64, 4), 6e4, np.float32)
    inferctl.serve(make_model(nodes, {"x": np.ones((1, 64), np.float32)}, {"w": weights}))
    shown = re.sub(r"[\0-\x1f]", lambda match: f"\\x{ord(match[0]):02X}", name)

    texts = [
        inferctl("optimize", "cli", "--precision", "fp16", "--keep-fp32", name).stdout,
        inferctl("describe", "cli").stdout,
        inferctl("optimize", "cli", "--precision", "fp16").stdout,
        inferctl("run", "cli", "--debug", name, "--profile", "trace.json").stdout,
        inferctl("diff", "cli", "--html", "page.html", status=1).stdout,
    ]
    assert all(shown in text and "\x1b" not in text for text in texts)
    assert texts[-1].endswith(f": {shown} (MatMul), fused with fused {shown}\n")

    page = Page(tmp_path / "page.html")
    assert shown in page.texts
    assert f"{shown} tensor" in [attributes.get("title") for _, attributes in page.elements]
    assert "script" not in {tag for tag, _ in page.elements}
    for stage in [[], ["--planned"]]:
        assert shown in [
            lines[0] for lines in draw(inferctl("graph", "cli", *stage).stdout)["node"]
        ]
        assert name in [x["name"] for x in inferctl.json("graph", "cli", *stage)["layers"]]
    assert inferctl.json("diff", "cli", status=1)["first_past_tolerance"]["replaced"] == [fused]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert name in [event["name"] for event in events]

    (tap,) = inferctl.json("run", "cli", "--debug", tensor, "--out", "out")["taps"]
    assert (tap["layer"], tap["name"]) == (fused, tensor)
    assert {unquote(file) for file in os.listdir(tmp_path / "out")} == {
        f"{tensor}.npy",
        "last_out.npy",
    }


def test_graphviz_takes_a_very_long_name(inferctl):
    node = helper.make_node("Neg", ["x"], ["y" * 20000], name="é" * 20000)
    inferctl.serve(make_model([node], {"x": np.ones(1, np.float32)}))
    assert any("é…é" in lines[0] for lines in draw(inferctl("graph", "cli").stdout)["node"])


def test_the_manuals_walkthrough_holds(inferctl, tmp_path):
    """Its commands work, and what it quotes of their findings is what they print."""
    (tmp_path / "examples").symlink_to(DIGITS.parent)
    subprocess.run(
        [sys.executable, DIGITS / "make_faulty.py", "faulty.onnx"], cwd=tmp_path, check=True
    )
    manual = (SOURCE_ROOT / "docs" / "debugging.md").read_text()
    steps = re.findall(r"^\$ inferctl ([^|\n]+)\n((?:(?!\$ |```).*\n)*)", manual, re.M)
    assert len(steps) > 5
    for command, quoted in steps:
        words = [word.strip("'") for word in command.split()]
        printed = inferctl(*words, status=int("First layer past" in quoted)).stdout
        for line in re.findall(r"^(?:First layer|Within|Keeps|  node_).*", quoted, re.M):
            assert line in printed


def test_diff_names_the_outputs_that_only_one_side_has(inferctl):
    nodes = [helper.make_node("Relu", ["x"], ["y"]), helper.make_node("Neg", ["x"], ["z"])]
    inferctl.serve(make_model(nodes, image(), outputs=["y", "z"]), "whole")
    inferctl.serve(make_model(nodes[:1], image()), "part")
    for names in ("whole", "part"), ("part", "whole"):
        assert 'part has no output "z"' in inferctl("diff", *names).stderr


def test_int8_reports_progress_speed_and_error_and_diff_ranks_its_layers(inferctl):
    inferctl.serve(small_network())
    save_all(inferctl.folder / "samples", {str(seed): image(seed)["x"] for seed in range(8)})
    assert "int8 needs samples" in inferctl.error("optimize", "cli", "--precision", "int8")
    assert "--tolerance" in inferctl.error("optimize", "cli", "--precision", "auto")

    result = inferctl("optimize", "cli", "--precision", "int8", "--samples", "samples")
    assert "Calibrating: sample 8 of 8" in result.stderr
    assert re.search(r"^fp32 +0 +[\d.]+ ms +1.00x\nas served +0.0\d+ ", result.stdout, re.M)

    diff = ["diff", "cli", "--samples", "samples", "--tolerance", "1"]
    ranking = inferctl.json(*diff)["ranking"]
    assert {each["layer"] for each in ranking} == {"conv1", "conv2", "conv3", "conv4", "dense"}
    last_line = inferctl(*diff, "--html", "page.html").stdout.splitlines()[-1]
    assert last_line.endswith(f"--keep-fp32 first: {ranking[0]['layer']} ({ranking[0]['op']})")
    assert "The error that each layer adds" in Page(inferctl.folder / "page.html").texts
    assert "takes the place" in inferctl.error(*diff, "--input", "x.npy")

    auto = ["--precision", "auto", "--samples", "samples", "--tolerance", "0.05"]
    report = inferctl.json("optimize", "cli", *auto)
    assert report["model"]["precision"] == "auto" and "keep_bf16" in report["model"]
    assert report["guard"]["error"] <= report["guard"]["target_error"] < 0.05
    assert 0 < report["guard"]["served_ns"] <= report["guard"]["fp32_ns"]
