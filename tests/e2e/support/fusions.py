"""Checking what the optimizer makes of a formula."""

import numpy as np

from support.client import Client
from support.onnx_builder import Builder
from support.onnx_models import make_model, run_onnxruntime


def check(
    client: Client,
    b: Builder,
    backend: str = "tuned",
    outputs: list[str] | None = None,
    tolerance: float = 1e-5,
) -> list[str]:
    """Loads it as "fused", compares with ONNX Runtime, and returns the operators of the layers that
    do any work."""
    model = make_model(b.nodes, b.inputs, b.constants, outputs)
    client.load(model, "fused")
    report = client.optimize("fused", backend=backend)
    results = client.execute("fused", b.inputs)
    for name, expected in run_onnxruntime(model, b.inputs).items():
        np.testing.assert_allclose(results[name], expected, rtol=tolerance, atol=tolerance)
    return [layer.op for layer in report.layers if layer.kernel != "view"]
