"""Keeps the small models that tests make as seeds for fuzzing, if INFERD_SEEDS names a folder."""

import hashlib
import os
from pathlib import Path

LARGEST_SEED = 4096


def keep_seed(target: str, content: bytes) -> None:
    if (seeds := os.environ.get("INFERD_SEEDS")) and len(content) <= LARGEST_SEED:
        folder = Path(seeds) / target
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)
