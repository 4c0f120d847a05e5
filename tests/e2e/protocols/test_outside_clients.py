"""KServe's SDK, grpcurl, curl, promtool and perf_analyzer, each as its users run it."""

import base64
import csv
import json
import re

import numpy as np
import pytest

from support import SOURCE_ROOT, outside_clients, serving_models
from support.client import Client
from support.daemon import program
from support.outside_clients import output_of, run
from support.rest import Rest

REQUEST = {"inputs": [{"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [1, 2, 3, 4]}]}


def test_kserve(pair_daemon):
    script = SOURCE_ROOT / "tests" / "e2e" / "support" / "kserve_calls.py"
    command = [outside_clients.kserve_python(), "-I", script, pair_daemon.address]
    with Client(pair_daemon.address) as client:
        client.load(serving_models.echo(object), "words")
    x = np.arange(8).reshape(2, 4)
    assert json.loads(output_of(command).splitlines()[-1]) == {
        "probes": [True] * 6,
        "infer": [{"id": "seven", "sum": (x + 1).tolist(), "negated": (-x).tolist()}] * 4,
        "words": [["ant", "", "bée"]] * 4,
        "unload": ["pair", True, False],
        "load": ["pair", True, True],
    }


def test_grpcurl_needs_no_proto_files(pair_daemon):
    def grpcurl(*arguments, request=None):
        data = ["-d", json.dumps(request)] if request else []
        return output_of([program("grpcurl"), "-plaintext", *data, pair_daemon.address, *arguments])

    services = grpcurl("list").split()
    assert {"inferd.v1.Runtime", "inference.GRPCInferenceService"} <= set(services)
    for service in services:
        assert "rpc " in grpcurl("describe", service)
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert json.loads(grpcurl("inferd.v1.Runtime/List"))["models"][0]["name"] == "pair"

    x = {
        "name": "x",
        "shape": [1, 4],
        "datatype": "FP32",
        "contents": {"fp32_contents": [1, 2, 3, 4]},
    }
    request = {"model_name": "pair", "inputs": [x], "outputs": [{"name": "sum"}]}
    reply = json.loads(grpcurl("inference.GRPCInferenceService/ModelInfer", request=request))
    assert reply["rawOutputContents"] == [base64.b64encode(np.float32([2, 3, 4, 5])).decode()]


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--http2-prior-knowledge"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue"],
        ["--compressed"],
    ],
    ids=" ".join,
)
def test_curl(pair_daemon, options):
    curl = [program("curl"), "--silent", "--show-error", "--fail", "--noproxy", "*", *options]
    url = f"http://{pair_daemon.address}/v2/models/pair/infer"
    reply = json.loads(output_of([*curl, "--data", json.dumps(REQUEST), url]))
    assert reply["outputs"][0]["data"] == [2, 3, 4, 5]


def test_promtool_faults_only_the_names_that_are_tritons(pair_daemon):
    rest = Rest(pair_daemon.address)
    rest.post("/v2/models/pair/infer", REQUEST).json()
    text = rest.get("/metrics").body.decode()
    check = [program("promtool"), "check", "metrics"]
    remarks = run(check, text).stderr.splitlines()
    assert [remark for remark in remarks if not remark.startswith("nv_")] == []
    output_of(check, "".join(line for line in text.splitlines(True) if "nv_" not in line))


@pytest.mark.parametrize(
    "options",
    [
        ["-i", "http"],
        ["-i", "http", "--input-tensor-format", "json", "--output-tensor-format", "json"],
        ["-i", "grpc"],
        ["-i", "grpc", "--async", "--streaming"],
    ],
    ids=["http", "json", "grpc", "stream"],
)
def test_perf_analyzer(pair_daemon, tmp_path, options):
    report = tmp_path / "report.csv"
    load = ["-m", "pair", "-b", "2", "--concurrency-range", "2", "--request-count", "200"]
    command = [*outside_clients.perf_analyzer(), "-u", pair_daemon.address, *load, *options]
    rest = Rest(pair_daemon.address)
    rows = 'nv_inference_count{model="pair",version="2"}'
    before = rest.metrics()[rows]
    printed = output_of([*command, "-f", report])
    (row,) = csv.DictReader(report.read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert rest.metrics()[rows] - before == 400
    # It reads the statistics while its requests are under way, so its own count may be short.
    assert re.search(r"Successful request count: [1-9]", printed), printed
