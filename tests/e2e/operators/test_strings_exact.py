"""Operators on strings: what random cases do not reach, their limits, and whole text pipelines."""

import grpc
import numpy as np
import pytest
from onnx.helper import make_node

from differential import Case, check_case
from support.client import refused
from support.onnx_models import run_onnxruntime
from support.text_models import DOCUMENTS, text_pipeline

INVALID = grpc.StatusCode.INVALID_ARGUMENT


def strings(*values):
    return np.array(values, object)


def tokenizer(text, **attributes):
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    return Case("Tokenizer", [strings(text)], defaults | attributes, domain="com.microsoft")


@pytest.mark.parametrize(
    ("pattern", "phrase"),
    [
        (r"(a)\1", "a back reference"),
        ("a(?=b)", "a lookahead"),
        ("a++", "two repetitions"),
        ("*a", "a repetition of nothing"),
        ("a{1001}", "above 1000"),
        ("(a", "a ( with no )"),
        ("[b-a]", "runs backwards"),
        ("(?x)a", "flags other than"),
        ("(*ACCEPT)", "a repetition of nothing"),
        (r"\p{Nothing}", "unknown property"),
    ],
)
def test_a_pattern_outside_re2s_syntax_is_refused(client, pattern, phrase):
    with refused(INVALID, phrase):
        check_case(client, Case("RegexFullMatch", [strings("a")], {"pattern": pattern}), [])


@pytest.mark.parametrize("pattern", ["(a+)+b?", "(a|aa)*", "(.*a){12}", "(a*)*a{20}"])
def test_a_pattern_that_backtracking_cannot_finish_is_matched(client, pattern):
    x = strings("a" * 40, "a" * 40 + "!", "a" * 20_000, "a" * 20_000 + "!")
    case = Case("RegexFullMatch", [x], {"pattern": pattern})
    check_case(client, case, [[True, False, True, False]])


def test_a_search_that_would_take_quadratic_time_meets_a_limit(client):
    with refused(grpc.StatusCode.RESOURCE_EXHAUSTED, "steps for each byte"):
        check_case(client, tokenizer("a" * 500, tokenexp="(a" + "|a" * 20 + ")*b"), [])


def test_bytes_that_are_not_text(client):
    x = strings(b"a\xff", "a")
    check_case(client, Case("RegexFullMatch", [x], {"pattern": "a.?"}), [[False, True]])
    check_case(client, Case("StringConcat", [x, x]), [strings(b"a\xffa\xff", "aa")])
    with refused(INVALID, "string 0 is not valid UTF-8"):
        check_case(client, Case("StringNormalizer", [x], {"case_change_action": "LOWER"}), [])
    with refused(INVALID, "string 0 is not valid UTF-8"):
        check_case(client, tokenizer(x[0], tokenexp="a"), [])


@pytest.mark.parametrize(
    ("locale", "action", "text", "expected"),
    [
        ("en_US", "UPPER", "straße ıɐ", "STRAßE IⱯ"),
        ("en_US", "LOWER", "ȺIÉ", "ⱥié"),
        ("tr_TR.UTF-8", "UPPER", "izmir", "İZMİR"),
        ("C", "UPPER", "café", "CAFé"),
    ],
)
def test_case_changes_by_unicodes_simple_mapping(client, locale, action, text, expected):
    attributes = {"case_change_action": action, "locale": locale}
    check_case(client, Case("StringNormalizer", [strings(text)], attributes), [strings(expected)])


def test_white_space_is_more_than_blanks(client):
    case = Case("StringSplit", [strings("\ta\n b\u3000c ")], outputs=2)
    check_case(client, case, [strings(["a", "b", "c"]), np.int64([3])])


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        (Case("Cast", [strings("1", "one")], {"to": 1}), 'element 1 is "one"'),
        (Case("Cast", [strings("9" * 20)], {"to": 7}), "not a number of type INT64"),
        (Case("Add", [np.float32(1), strings("1")]), "BYTES"),
        (Case("StringNormalizer", [strings(["a"], ["b"])]), "[C] or [1,C], got [2,1]"),
        (tokenizer("a"), "separators or a tokenexp"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_bad_operands_are_refused(client, case, phrase):
    with refused(INVALID, phrase):
        check_case(client, case, [])


@pytest.mark.parametrize(
    ("options", "is_batched"),
    [
        ({}, True),
        ({"columns": 2}, False),
        ({"mark": 1}, False),
        ({"pad_value": "cat"}, False),
    ],
    ids=str,
)
def test_a_pipeline_is_one_layer_and_is_batched_unless_padding_counts(client, options, is_batched):
    model = text_pipeline(**options)
    client.load(model, "text")
    assert "TextVectorizer" in [layer.op for layer in client.optimize("text").layers]
    assert client.describe("text").batched == is_batched
    for documents in (DOCUMENTS, DOCUMENTS[:2], ["", "?"], ["the cat " * 900, "dog"]):
        inputs = {"x": np.array(documents, object).reshape(-1, options.get("columns", 1))}
        expected = run_onnxruntime(model, inputs)["y"]
        np.testing.assert_array_equal(client.execute("text", inputs)["y"], expected, strict=True)


def test_tokens_that_are_also_an_output_are_kept(client):
    model = text_pipeline()
    model.graph.node.append(make_node("Identity", ["tokens"], ["seen"]))
    model.graph.output.add(name="seen")
    client.load(model, "text")
    inputs = {"x": np.array(DOCUMENTS, object)[:, None]}
    results = client.execute("text", inputs)
    for name, expected in run_onnxruntime(model, inputs).items():
        np.testing.assert_array_equal(results[name], expected, strict=True)
