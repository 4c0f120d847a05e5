"""A model that counts words, laid out as skl2onnx writes a CountVectorizer."""

from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node

from support.onnx_models import make_model

DOCUMENTS = ["The cat sat.", "", "A dog, the DOG and the cat", "Été: the end"]


def text_pipeline(columns: int = 1, **tokenizer: Any) -> onnx.ModelProto:
    """From x, of strings [rows, columns], to the counts y."""
    settings: dict[str, Any] = {
        "mark": 0,
        "mincharnum": 1,
        "pad_value": "#",
        "tokenexp": r"\pL+",
    } | tokenizer
    nodes = [
        make_node("Reshape", ["x", "flat"], ["documents"]),
        make_node(
            "StringNormalizer",
            ["documents"],
            ["lower"],
            case_change_action="LOWER",
            locale="C.UTF-8",
        ),
    ]
    source = "lower" if columns == 1 else "x"
    nodes += [
        make_node("Tokenizer", [source], ["tokens"], domain="com.microsoft", **settings),
        make_node("Flatten", ["tokens"], ["words"]),
        make_node(
            "TfIdfVectorizer",
            ["words"],
            ["y"],
            min_gram_length=1,
            max_gram_length=2,
            max_skip_count=0,
            mode="TF",
            pool_strings=["cat", "dog", "the", "été", "the", "cat", "cat", "dog"],
            ngram_counts=[0, 4],
            ngram_indexes=[5, 4, 3, 2, 1, 0],
        ),
    ]
    inputs = {"x": np.array([[""]], object)}
    return make_model(nodes, inputs, {"flat": np.array([-1])}, shapes={"x": ["rows", columns]})
