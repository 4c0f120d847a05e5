"""Inputs for the networks of the wide benchmark, in both Python environments."""

import numpy as np
from PIL import Image

from images import random_crops
from wide import VOCABULARY, Network


def wide_input(network: Network, batch: int, rng: np.random.Generator) -> np.ndarray:
    """No sound is bundled, so photographs stand in for it, with its size and range."""
    if network.content == "picture":
        return random_crops(batch, rng, network.shape[-1])
    if network.content == "tokens":
        (length,) = network.shape
        lengths = rng.integers(length // 2, length, (batch, 1), endpoint=True)
        return rng.integers(1, VOCABULARY, (batch, length)) * (np.arange(length) < lengths)
    planes = np.tanh(random_crops(batch, rng)[:, 0])
    if network.content == "waveform":
        return np.ascontiguousarray(planes.reshape(batch, -1)[:, : network.shape[0]])
    bands, frames = network.shape
    return np.stack([np.asarray(Image.fromarray(x).resize((frames, bands))) for x in planes])


def wide_inputs(network: Network, count: int, batch: int, seed: int) -> list[dict[str, np.ndarray]]:
    rng = np.random.default_rng(seed)
    return [{"x": wide_input(network, batch, rng)} for _ in range(count)]
