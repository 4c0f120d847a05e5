"""What the end-to-end tests share: the daemon, a client for it, and small ONNX models."""

import os
from pathlib import Path

SOURCE_ROOT = Path(__file__).resolve().parents[3]
TEST_DATA = Path(os.environ.get("INFERD_TEST_DATA", SOURCE_ROOT.parent / "shared" / "models"))
