"""Operators on strings, with random texts, patterns and attributes, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from differential import Case, Difference, compare

MICROSOFT = "com.microsoft"
LETTERS = "aabbc AB1 _-.,\néÉжЖ中😀"
WORDS = ["a", "b", "c", "é", "É", "the", "The", "Жук", "жук", ""]
CLASSES = [
    *"abcA1é中 .",
    *(r"\d", r"\w", r"\W", r"\s", r"\S", r"\.", r"\n", r"\x61", r"\pL", r"\p{Lu}", r"\PL"),
    *("[ab]", "[^a]", "[a-cж]", r"[\d_-]", r"[^\s,]", "[[:upper:]]", "[]a]", r"\Qa.\E"),
]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\A", r"\z"]
REPETITIONS = ["*", "+", "+", "?", "{2}", "{0,2}", "{2,}", "*?", "+?"]
FLAGS = ["(?i)", "(?s)", "(?m)"]

DRAWS = {}


def draws(*ops):
    def register(function):
        DRAWS.update(dict.fromkeys(ops, function))
        return function

    return register


def filled(shape, make):
    return np.array([make() for _ in range(int(np.prod(shape)))], object).reshape(shape)


def texts(draw, shape, longest=12, letters=LETTERS):
    return filled(shape, lambda: "".join(draw.rng.choice(list(letters), draw.integer(0, longest))))


def words(draw, shape):
    return filled(shape, lambda: draw.choice(WORDS))


def small_shape(draw, least_rank=0, most_rank=3):
    return [draw.integer(1, 4) for _ in range(draw.integer(least_rank, most_rank))]


def sequence(draw, depth):
    items = []
    for _ in range(draw.integer(1, 3)):
        if draw.chance(0.1):
            items.append(draw.choice(ASSERTIONS))
            continue
        item = draw.choice(CLASSES)
        if depth and draw.chance(0.3):
            choices = "|".join(sequence(draw, depth - 1) for _ in range(draw.integer(1, 3)))
            item = f"{draw.choice(['(', '(?:', '(?i:'])}{choices})"
        items.append(item + draw.choice(REPETITIONS) * draw.chance(0.6))
    return "".join(items)


def pattern(draw):
    return draw.choice(FLAGS) * draw.chance(0.3) + sequence(draw, 2)


@draws("StringConcat", "Equal")
def pair(draw, op):
    shape = small_shape(draw)
    return Case(op, [words(draw, shape), words(draw, draw.narrowed(shape))])


@draws("Where")
def where(draw, op):
    shape = small_shape(draw, 1)
    choices = [filled(draw.narrowed(shape), lambda: draw.choice(WORDS[:-1])) for _ in range(2)]
    return Case(op, [draw.tensor(shape, np.bool_), *choices])


@draws("Cast")
def cast(draw, op):
    dtype, to = draw.choice(
        [
            (np.float32, TensorProto.FLOAT),
            (np.float64, TensorProto.DOUBLE),
            (np.int64, TensorProto.INT64),
            (np.uint8, TensorProto.UINT8),
        ]
    )
    x = draw.extreme(small_shape(draw, 1), dtype)
    if draw.chance():
        return Case(op, [x], {"to": TensorProto.STRING})
    return Case(op, [x.astype(str).astype(object)], {"to": to})


@draws("Concat", "Expand", "Gather", "Pad", "ScatterElements", "Slice", "Transpose", "Unique")
def move(draw, op):
    x = words(draw, [draw.integer(2, 9), draw.integer(2, 9)])
    rest = {
        "Concat": [x[::-1].copy()],
        "Expand": [np.int64([2, 1, 1])],
        "Gather": [np.int64([[1, -1, 0]])],
        "Pad": [np.int64([1, 0, 0, 2]), np.array("pad", object)],
        "ScatterElements": [np.int64([[1, 0]]), words(draw, [1, 2])],
        "Slice": [np.int64([-1]), np.int64([0]), np.int64([1]), np.int64([-2])],
    }
    attributes = {"axis": draw.axis(2)} if op == "Concat" else {}
    return Case(op, [x, *rest.get(op, [])], attributes, outputs=4 if op == "Unique" else 1)


@draws("StringSplit")
def split(draw, op):
    attributes = draw.some(delimiter=draw.choice(["", " ", "a", "aa", "é"]))
    attributes |= draw.some(maxsplit=draw.integer(0, 3))
    return Case(op, [texts(draw, small_shape(draw), letters="aab é ")], attributes, outputs=2)


@draws("StringNormalizer")
def normalizer(draw, op):
    attributes = draw.some(
        case_change_action=draw.choice(["LOWER", "UPPER", "NONE"]),
        is_case_sensitive=draw.integer(0, 1),
        stopwords=list(draw.rng.choice(["a", "É", "the", "жук"], draw.integer(1, 3), False)),
    )
    x = words(draw, [1] * draw.chance() + [draw.integer(1, 6)])
    return Case(op, [x], attributes | {"locale": "C.UTF-8"})


@draws("RegexFullMatch")
def full_match(draw, op):
    x = texts(draw, [3, 100], longest=3)
    x[0, :4] = ["a" * 1500, "ab" * 600, "1" * 1100 + "\n", "é" * 700]  # too long to backtrack in
    return Case(op, [x], {"pattern": pattern(draw)})


@draws("Tokenizer")
def tokenizer(draw, op):
    attributes = {"mark": draw.integer(0, 1), "mincharnum": draw.integer(1, 2), "pad_value": "#"}
    if draw.chance(0.1):
        attributes |= {"separators": [""], "mincharnum": 1}
    elif draw.chance(0.3):
        choices = [" ", "[.,]", r"\n", "ab", "a+", "é|ж"]
        attributes["separators"] = [draw.choice(choices) for _ in range(draw.integer(1, 3))]
    else:
        usual = ["[a-zA-Z0-9_]+", r"\b\w\w+\b", r"\pL+", r"\S"]
        attributes["tokenexp"] = draw.choice(usual) if draw.chance(0.3) else f"(?:{pattern(draw)})"
    return Case(
        op, [texts(draw, small_shape(draw, 1, 2), longest=30)], attributes, domain=MICROSOFT
    )


@draws("MurmurHash3")
def murmur(draw, op):
    shape = small_shape(draw, 1)
    dtype = draw.choice([np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
    x = texts(draw, shape) if draw.chance() else draw.extreme(shape, dtype)
    return Case(
        op,
        [x],
        draw.some(seed=draw.integer(0, 2**31)) | {"positive": draw.integer(0, 1)},
        domain=MICROSOFT,
    )


@draws("TfIdfVectorizer")
def vectorizer(draw, op):
    longest = draw.integer(1, 3)
    grams = [
        sorted({tuple(draw.rng.integers(0, 3, length).tolist()) for _ in range(4)})
        for length in range(1, longest + 1)
    ]
    pool = [word for level in grams for gram in level for word in gram]
    count = sum(map(len, grams))
    attributes = {
        "min_gram_length": draw.integer(1, longest),
        "max_gram_length": longest,
        "max_skip_count": draw.integer(0, 3),
        "mode": draw.choice(["TF", "IDF", "TFIDF"]),
        "ngram_counts": np.cumsum([0] + [np.size(level) for level in grams[:-1]]).tolist(),
        "ngram_indexes": draw.rng.permutation(count).tolist(),
    } | draw.some(weights=(draw.tensor([count], np.int32, -40, 40) / 8).tolist())
    shape = [draw.integer(1, 3)] * draw.chance() + [draw.integer(1, 30)]
    x = draw.tensor(shape, draw.choice([np.int32, np.int64]), 0, 3)
    if draw.chance():
        return Case(op, [x], attributes | {"pool_int64s": pool})
    named = np.array(WORDS, object)
    return Case(op, [named[x]], attributes | {"pool_strings": named[pool].tolist()})


DIFFERENCES = [
    Difference("Its Gather copies only the first string of a slice.", lambda c: c.op == "Gather"),
]


@pytest.mark.parametrize("op", DRAWS)
def test_agrees_with_onnxruntime(client, op):
    rounds = {move: 2, full_match: 25, tokenizer: 25}.get(DRAWS[op], 10)
    compare(client, op, DRAWS[op], DIFFERENCES, rounds)
