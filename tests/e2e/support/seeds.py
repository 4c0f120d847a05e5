"""Keeps the small models that tests make as seeds for fuzzing, if INFERD_SEEDS names a folder."""

import hashlib
import os
from pathlib import Path

LARGEST_SEED = 4096

# The test files that generate all their models. Others also load published ones.
OWN_MODELS = Path(__file__).with_name("seed_sources.txt").read_text().split()


def write_seed(folder: Path, content: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_seed(target: str, content: bytes) -> None:
    test_file = Path(os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0])
    is_wanted = len(content) <= LARGEST_SEED and any(map(test_file.match, OWN_MODELS))
    if is_wanted and (seeds := os.environ.get("INFERD_SEEDS")):
        write_seed(Path(seeds) / target, content)
