"""Operators on strings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from operator_cases.case import I64, Case, Data, Shape, uniform

VOCABULARY = [f"Word{number}" for number in range(5000)]
TOKENIZER: dict[str, Any] = {"mark": 0, "mincharnum": 1, "pad_value": "#"}


def texts(shape: Shape, words: int) -> Data:
    def make(rng: np.random.Generator) -> list[str]:
        return [" ".join(row) for row in rng.choice(VOCABULARY, (int(np.prod(shape)), words))]

    return Data(shape, object, make)


def cases() -> Iterator[Case]:
    words, documents = texts((100, 200), 1), texts((200,), 100)
    yield Case("StringConcat", words, words)
    yield Case("StringSplit", documents, outputs=2)
    yield Case("StringSplit", documents, outputs=2, delimiter=" ")
    yield Case("StringNormalizer", documents, case_change_action="LOWER", locale="C.UTF-8")
    yield Case("RegexFullMatch", words, pattern=r"[A-Z]\w+(1|25)\d?")
    yield Case("com.microsoft.MurmurHash3", words, positive=0)
    for expression in ("[a-zA-Z0-9_]+", r"\b\w\w+\b"):
        yield Case("com.microsoft.Tokenizer", documents, tokenexp=expression, **TOKENIZER)
    yield Case("com.microsoft.Tokenizer", documents, separators=[" ", "[.,]"], **TOKENIZER)
    yield Case(
        "TfIdfVectorizer",
        uniform((100, 200), 0, 4000, I64),
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        mode="TF",
        ngram_counts=[0, 2000],
        ngram_indexes=list(range(3000)),
        pool_int64s=[*range(2000), *range(2000)],
    )
