"""The cases of the operator sweep, and why some operators have none."""

from operator_cases import (
    elementwise,
    images,
    ml,
    movement,
    onnx_runtime,
    products,
    quantised,
    reductions,
    strings,
)

CASES = [
    case
    for family in (
        elementwise,
        movement,
        reductions,
        images,
        products,
        quantised,
        onnx_runtime,
        strings,
        ml,
    )
    for case in family.cases()
]

WITHOUT_CASE = {
    **dict.fromkeys(("MurmurHash3", "Tokenizer"), "its cases are those of com.microsoft's"),
    **dict.fromkeys(("ZipMap", "ai.onnx.ml.ZipMap"), "it passes its input on"),
    **dict.fromkeys(("ai.onnx.ml.CastMap", "ai.onnx.ml.DictVectorizer"), "it is refused"),
    **dict.fromkeys(
        ("LabelEncoder", "OneHotEncoder", "OneVsOne", "SquaredDistances", "TreeEnsemble"),
        "it is timed as part of an operator of ai.onnx.ml",
    ),
    **dict.fromkeys(("Constant", "Shape", "Size"), "it is folded away, and never runs"),
    **dict.fromkeys(
        (
            *(f"Sequence{op}" for op in ("At", "Construct", "Empty", "Erase", "Insert", "Length")),
            *("ConcatFromSequence", "SplitToSequence"),
            *("Optional", "OptionalGetElement", "OptionalHasElement"),
        ),
        "a model of one node would take or give a container, which no protocol carries",
    ),
    **dict.fromkeys(
        (
            "DeformConvColumns",
            "Dequantize",
            "DetectionPostProcess",
            "ListWrite",
            "Quantize",
            "Reinterpret",
            "StridedSlice",
            "TabulatedSoftmax",
        ),
        "it is not part of ONNX",
    ),
    **dict.fromkeys(
        ("Expm1", "GeGLU", "Log1p", "LogCumSumExp", "SwiGLU", "com.microsoft.QLinearReduceMean"),
        "ONNX Runtime does not run it",
    ),
    **dict.fromkeys(
        (f"com.microsoft.{op}" for op in ("DequantizeLinear", "QLinearConv", "QuantizeLinear")),
        "it runs as the standard's operator of that name",
    ),
    **dict.fromkeys(
        (
            f"com.microsoft.{op}"
            for op in (
                "BiasAdd",
                "BiasSplitGelu",
                "GemmFastGelu",
                "GroupNorm",
                "NhwcConv",
                "SkipGroupNorm",
            )
        ),
        "ONNX Runtime runs it only on GPUs",
    ),
    "com.microsoft.QEmbedLayerNormalization": "it runs as EmbedLayerNormalization does",
    "com.microsoft.TransposeMatMul": "it is the old name of FusedMatMul",
}
