"""Inputs for the benchmark's models, different at every call and the same at every run."""

from functools import cache
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from images import random_crops

Arrays = dict[str, np.ndarray]
Rng = np.random.Generator


def photographs(rng: Rng, batch: int = 1, name: str = "x") -> Arrays:
    return {name: random_crops(batch, rng)}


def one_photograph(rng: Rng, height: int, width: int) -> Arrays:
    """With no batch axis, as torchvision's detectors take it."""
    return {"x": random_crops(1, rng, max(height, width))[0, :, :height, :width].copy()}


def dense_rows(rng: Rng, batch: int = 1) -> Arrays:
    return {"x": rng.standard_normal((batch, 2048), np.float32)}


def spectrograms(rng: Rng, batch: int = 1) -> Arrays:
    """No speech is bundled, so these are photographs with the size and range of Whisper's input."""
    planes = [Image.fromarray(crop[0]).resize((3000, 80)) for crop in random_crops(batch, rng)]
    return {"input_features": np.tanh(np.stack([np.asarray(plane) for plane in planes]))}


@cache
def tokenized_prose(repository: str) -> Any:
    """English that every Python has: the help text of its language reference."""
    tokenizer = Tokenizer.from_pretrained(repository)
    tokenizer.truncation = None
    tokenizer.padding = None
    words = [word for word in " ".join(topics.values()).split() if word[0].isalpha()]
    return np.array(tokenizer.compile().encode(" ".join(words[:20_000])).ids, np.int64)


def padded_text(rng: Rng, repository: str, batch: int, length: int) -> Arrays:
    """The first row is full, and each other one is padded from a random place on."""
    prose = tokenized_prose(repository)
    starts = rng.integers(len(prose) - length, size=(batch, 1))
    lengths = rng.integers(1, length, size=(batch, 1), endpoint=True)
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    return {"input_ids": prose[starts + np.arange(length)] * mask, "attention_mask": mask}


def minilm_text(rng: Rng, batch: int = 1, length: int = 128) -> Arrays:
    text = padded_text(rng, "Xenova/all-MiniLM-L6-v2", batch, length)
    return text | {"token_type_ids": np.zeros((batch, length), np.int64)}


def gpt2_text(rng: Rng, batch: int, length: int) -> Arrays:
    return padded_text(rng, "distilbert/distilgpt2", batch, length)
