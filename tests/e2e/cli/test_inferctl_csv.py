"""CSV files as spreadsheets save them. The models give their inputs back."""

import csv
import io
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

from support.inferctl import Inferctl
from support.onnx_models import make_model

# As skl2onnx names the inputs for the columns of CLEAN.
COLUMNS = {"city": object, "BMI": np.float32, "_2nd_income__é_": np.float64, "id": np.int64}
CLEAN = """BMI,city,2nd income (é),id
21.5,Nîmes,1234567.25,9007199254740993
,"Oslo, ""N""
East",-1500,1200
1e-3,NA,0.125,-7
"""
EXPECTED = [
    ["Nîmes", 'Oslo, "N"\nEast', "NA"],
    np.float32([21.5, math.nan, 0.001]),
    [1234567.25, -1500, 0.125],
    [9007199254740993, 1200, -7],
]
ROWS = list(csv.reader(io.StringIO(CLEAN)))


def saved(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def respelt(*spellings):
    cells = dict(spellings)
    return [[cells.get(cell, cell) for cell in row] for row in ROWS]


GERMAN = respelt(
    ("21.5", "21,5"),
    ("1234567.25", "1.234.567,25"),
    ("-1500", "-1.500"),
    ("0.125", "0,125"),
    ("1e-3", "1,00E-03"),
)
SAME = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Unicode text": saved(delimiter="\t").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "all quoted": saved([*ROWS, [""] * 4], quoting=csv.QUOTE_ALL),
    "decimal commas": saved(GERMAN, delimiter=";"),
    "sep": "sep=:\n" + saved(delimiter=":"),
    "thousands": saved(respelt(("1234567.25", "1,234,567.25"), ("1200", "1,200"))),
    "other groups": saved(respelt(("1234567.25", "12,34,567.25"), ("-1500", "\u22121\u202f500"))),
    "title": saved([["City report, 2024", "", "", ""], [], ["city"], *ROWS], delimiter=";"),
    "empty rows": saved([ROWS[0], [], ROWS[1], [""] * 4, ["  "], ["# a, b"], *ROWS[2:], []]),
    "empty columns": saved([["", *row, "", ""] for row in ROWS]),
    "order": saved([row[::-1] for row in ROWS]),
    "extra": saved(
        [[*row, extra] for row, extra in zip(ROWS, ["ID 2", "1,5", "x", ""], strict=True)]
    ),
    "spaces": saved(delimiter=";").replace(";", " ; "),
    "headings": saved([["bmi ", "CITY", "2nd_Income_E\u0301", "Id"], *ROWS[1:]]),
    "missing words": saved(respelt(("", "#N/A"), ("1200", "1200.0"))),
}


@pytest.fixture
def inferctl(daemon, tmp_path):
    return Inferctl(daemon.address, tmp_path)


def serve_columns(inferctl, columns=COLUMNS, widths=()):
    nodes = [make_node("Identity", [name], [f"y{i}"]) for i, name in enumerate(columns)]
    inputs = {name: np.zeros(1, dtype) for name, dtype in columns.items()}
    shapes = {name: ["rows", dict(widths).get(name, 1)] for name in columns}
    outputs = [node.output[0] for node in nodes]
    inferctl.serve(make_model(nodes, inputs, outputs=outputs, shapes=shapes))


def given(inferctl, content, name="in.csv"):
    (inferctl.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return "run", "cli", "--input", name


def read(inferctl, content, *options, name="in.csv"):
    inferctl(*given(inferctl, content, name), "--out", "out", *options)
    return [np.load(file) for file in sorted((inferctl.folder / "out").iterdir())]


def test_each_form_reads_as_a_clean_file(inferctl):
    serve_columns(inferctl)
    for form, content in SAME.items():
        outputs = read(inferctl, content, name="export")
        for output, expected in zip(outputs, EXPECTED, strict=True):
            assert_array_equal(output[:, 0], expected, form)


def test_doubts_name_their_cause_and_place(inferctl):
    serve_columns(inferctl, {"city": object, "size": np.float32, "age": np.int32})
    for rows, complaint in {
        "a,1,5,3": "row 2 has 4 cells, and row 1 has 3",
        "a,1,3\n\nb,2": "row 4 has 2 cells",
        "a,1,3\nb,1,5,": "row 3 has 4 cells, and row 2 has 3",
        'a,"1,234",3': 'row 2, column "size": the "," in "1,234" could be a decimal mark',
        'a,"1,5",1.234': 'column "age": the "." in "1.234" could be',
        'a,1.5,3\nb,"2,5",3': 'two decimal marks: "1.5" in row 2, column "size", and "2,5" in',
        "a,1,": 'row 2, column "age": the value is missing, and int32 has no NaN',
        "a,1,2.5": '"2.5" does not fit int32',
        "a,1,2147483648": "does not fit int32",
        "a,1e39,1": "does not fit fp32",
        'a,1,2\n"b,1,2': 'row 3, column "city": its quote is never closed',
        '"a"b,1,2': "text follows its closing quote",
        ",,": "no rows below its header",
    }.items():
        assert complaint in inferctl.error(*given(inferctl, f"city,size,age\n{rows}\n")), rows
    for cell in (
        "5%",
        "$5",
        "(5)",
        "5 kg",
        "1.2.2024",
        "1,23,4",
        "1 2",
        "0x10",
        "#DIV/0!",
        "-",
        "1e",
    ):
        complaint = inferctl.error(*given(inferctl, f"city;size;age\na;{cell};1\n"))
        assert f'row 2, column "size": "{cell}" is not a number' in complaint
    for content, complaint in {
        "city;size;age\na;1.234;1": "--decimal point",
        "city,size,age,\na,1,5,3": "row 2, column 4 has a value",
        "city,szie,age\na,1,2": 'no column "size"; did you mean "szie"?',
        "city,size,age,age\na,1,2,3": 'columns 3 and 4 could both be "age"',
        "a,1,2": "it has no header",
        b"\xef\xbb\xbfcity,size,age\n\xe9,1,2": "line 2 is not UTF-8",
        "city,size,age\na,1,2".encode("utf-16-le"): "--encoding",
        b"PK\3\4": "Save its sheet as CSV",
    }.items():
        assert complaint in inferctl.error(*given(inferctl, content)), content


def test_options_settle_doubts(inferctl):
    serve_columns(inferctl, {"city": object, "pair": np.float32}, {"pair": 2})
    content = "a, b;Город;c\n1.234;Омск;7\n".encode("cp1251")
    options = ["--encoding", "cp1251", "--columns", "city=город", "--columns", 'pair=c,"a, b"']
    for mark, value in (("point", 1.234), ("comma", 1234)):
        city, pair = read(inferctl, content, *options, "--decimal", mark)
        assert city.tolist() == [["Омск"]]
        assert_array_equal(pair, np.float32([[7, value]]))
    assert "--columns pair=A,B" in inferctl.error(*given(inferctl, content), *options[:4])
    assert "apply to CSV" in inferctl.error("run", "cli", "--decimal", "comma")


def test_a_matrix_takes_the_columns_in_order(inferctl):
    serve_columns(inferctl, {"X": np.float32}, {"X": 3})
    matrix = np.float32([[1.5, math.nan, 3], [4, 5, -6.25]])
    for content in (
        "1.5,,3\n4,5,-6.25\n",
        "1,5;NA;3\n4;5;-6,25\n",
        "Report 2024, final\n\nx;y;e1;\n1,5;;3;\n4;5;-6,25;\n",
        ",a,b,c\n0,1.5,,3\n1,4,5,-6.25\n",
        "a,kind,b,c\n1.5,iris,,3\n4,NA,5,-6.25\n",
        ",0,1,2\n0,1.5,,3\n1,4,5,-6.25\n",
    ):
        assert_array_equal(read(inferctl, content)[0], matrix, content)
    labelled = "c,label,a,b\n3,1,1.5,\n-6.25,0,4,5\n"
    assert_array_equal(read(inferctl, labelled, "--columns", "a,b,c")[0], matrix)
    for content, complaint in {
        labelled: 'it has 4 columns, and input "X" is fp32 [rows, 3]',
        "0,1,2\n4,5,6": "could be the header or data",
        "1,2x,3\n4,5,6": 'row 1, column 2: "2x" is not a number',
        "1%,2%,3%\n4,5,6": 'row 1, column 1: "1%" is not',
    }.items():
        assert complaint in inferctl.error(*given(inferctl, content))
    assert 'order: "a", "b", "c"' in inferctl(*given(inferctl, "a,b,c\n1,2,3")).stderr


def test_a_lone_column(inferctl):
    serve_columns(inferctl, {"text": object})
    for content in ('review\na, b\n""\n', 'text\n"a, b"\n\n""\n', 'id,Text\n1,"a, b"\n2,\n'):
        assert read(inferctl, content)[0].tolist() == [["a, b"], [""]]
    assert "row 1 is taken as the header" in inferctl(*given(inferctl, "You won\nLunch?\n")).stderr
    assert inferctl(*given(inferctl, "text\nLunch?\n")).stderr == ""


def test_a_list_of_classes_is_not_taken_for_rows(inferctl):
    nodes = [make_node("Neg", ["x"], ["y"]), make_node("Identity", ["known"], ["classes"])]
    model = make_model(
        nodes,
        {"x": np.zeros(1, np.float32)},
        {"known": np.int64([7, 8])},
        outputs=["y", "classes"],
        shapes={"x": ["rows", 1]},
    )
    model.graph.output[1].CopyFrom(make_tensor_value_info("classes", TensorProto.INT64, [2]))
    inferctl.serve(model)
    command = given(inferctl, "x\n1\n2\n")
    assert inferctl(*command).stdout.splitlines()[0].split() == ["#", "y"]
    assert "does not have the table's rows" in inferctl.error(*command, "--csv")


def test_the_answer_has_a_line_for_each_row(inferctl):
    serve_columns(inferctl, {"name": object, "pair": np.float32}, {"pair": 2})
    names = ["a", 'b, "c"', *map(str, range(30))]
    pairs = np.random.default_rng(0).random((len(names), 2), np.float32)
    pairs[0] = 0.25, 0.75
    content = saved([["name", "p", "q"], *zip(names, *pairs.T, strict=True)])
    run = *given(inferctl, content), "--columns", "pair=p,q"

    lines = inferctl(*run).stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["#", "y0", "y1[0]", "y1[1]"],
        ["1", "a", "0.25", "0.75"],
    ]
    assert lines[len(names)].split()[:2] == ["32", "29"]
    (inferctl.folder / "labels").write_text("no\nyes\n")
    assert "yes: 0.75\n" in inferctl(*run, "--top", "1", "--labels", "labels").stdout

    header, *rows = csv.reader(io.StringIO(inferctl(*run, "--csv", "--labels", "labels").stdout))
    assert header == ["y0", "y1[no]", "y1[yes]"]
    assert [row[0] for row in rows] == names
    assert_array_equal(np.float32([row[1:] for row in rows]), pairs)
    assert_array_equal(np.float32(inferctl.json(*run)["outputs"][1]["values"]), pairs.ravel())

    typed = inferctl("run", "cli", "--csv", "--text=a", "--text=pair=0.1", "--text=pair=")
    assert typed.stdout == "y0,y1[0],y1[1]\na,0.1,NaN\n"
