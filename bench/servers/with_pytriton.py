"""PyTriton in front of ONNX Runtime. usage: with_pytriton.py MODEL PORT"""

import sys
from typing import Any

import numpy as np
import onnxruntime
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig


def main(path: str, port: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    inputs, outputs = (
        [Tensor(name=port.name, dtype=np.float32, shape=(-1,)) for port in ports]
        for ports in (session.get_inputs(), session.get_outputs())
    )

    def infer(**arrays: Any) -> Any:
        return session.run(None, arrays)

    config = TritonConfig(
        grpc_address="127.0.0.1",
        grpc_port=port,
        allow_http=False,
        allow_metrics=False,
    )
    with Triton(config=config) as triton:
        triton.bind("bench", batch(infer), inputs, outputs, config=ModelConfig(max_batch_size=32))
        triton.serve()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
