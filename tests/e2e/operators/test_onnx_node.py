"""The ONNX standard's node tests. onnx_node.py runs a part of them, and rewrites the refusals."""

import pytest

import onnx_node
from support.client import Client


@pytest.fixture(scope="module")
def outcomes(daemon, test_data):
    with Client(daemon.address) as client:
        return onnx_node.run_cases(client, onnx_node.read_cases(test_data / onnx_node.ARCHIVE))


def reasons(outcomes, kind):
    return {name: outcome.reason for name, outcome in outcomes.items() if outcome.kind == kind}


def test_no_answer_is_wrong(outcomes):
    failed = reasons(outcomes, "failed")
    assert not failed, "\n".join(f"{name}: {reason}" for name, reason in failed.items())


def test_only_the_listed_cases_are_refused(outcomes):
    refused = reasons(outcomes, "refused")
    new = sorted(refused.keys() - onnx_node.expected_refusals())
    assert not new, "\n".join(f"{name}: {refused[name]}" for name in new)


def test_the_list_of_refusals_is_current(outcomes):
    stale = onnx_node.expected_refusals() - reasons(outcomes, "refused").keys()
    assert not stale, "no longer refused; run: python tests/e2e/onnx_node.py --update"


def test_the_number_that_pass_never_falls(outcomes):
    assert len(reasons(outcomes, "passed")) >= 1629
