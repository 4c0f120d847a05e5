"""Workers stay awake between requests for a moment, and no longer."""

import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.client import Client
from support.daemon import PATIENCE_SECONDS
from support.onnx_models import one_node_model

pytestmark = pytest.mark.threaded


def workers(daemon):
    """Each worker's state, and how often it has gone to sleep."""
    statuses = [
        path.read_text() for path in Path(f"/proc/{daemon.process.pid}").glob("task/*/status")
    ]
    fields = [dict(line.split(":", 1) for line in status.splitlines()) for status in statuses]
    return [
        (each["State"].split()[0], each["voluntary_ctxt_switches"])
        for each in fields
        if each["Name"].strip() == "inferd-worker"
    ]


def test_workers_sleep_once_requests_stop(start_daemon):
    daemon = start_daemon("--threads", "2", "--spin-time", "200ms")
    x, w = np.ones((32, 128), np.float32), np.ones((128, 128), np.float32)
    with Client(daemon.address) as client:
        client.load(one_node_model("MatMul", {"x": x}, {"w": w}), "small")
        for _ in range(50):
            assert_array_equal(client.execute("small", {"x": x})["y"], x @ w)

    give_up = time.monotonic() + PATIENCE_SECONDS
    before, now = None, workers(daemon)
    while now != before or [state for state, _ in now] != ["S", "S"]:
        assert time.monotonic() < give_up, now
        time.sleep(0.1)
        before, now = now, workers(daemon)
