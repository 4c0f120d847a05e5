"""Models whose weights are quantised in blocks, by ONNX Runtime's own tool."""

import logging
from typing import Any

import onnx


def quantise_in_blocks(model: onnx.ModelProto, **options: Any) -> onnx.ModelProto:
    """`options` are those of MatMulNBitsQuantizer, such as bits, block_size and accuracy_level."""
    # Importing it turns on logging for the whole program, unless that is set up already.
    logging.getLogger().addHandler(logging.NullHandler())
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    quantiser = MatMulNBitsQuantizer(copy, **options)
    quantiser.process()
    quantised: onnx.ModelProto = quantiser.model.model
    return quantised
