"""What a user would write: grpcio in front of ONNX Runtime. usage: with_grpcio.py MODEL PORT"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import onnxruntime
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype


class Service(service_pb2_grpc.GRPCInferenceServiceServicer):  # type: ignore[misc]
    def __init__(self, path: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its fastest for a small model
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]

    def ModelInfer(self, request: Any, context: Any) -> Any:
        inputs = {
            x.name: np.frombuffer(data, triton_to_np_dtype(x.datatype)).reshape(x.shape)
            for x, data in zip(request.inputs, request.raw_input_contents, strict=True)
        }
        reply = service_pb2.ModelInferResponse(model_name=request.model_name, id=request.id)
        for name, y in zip(self._names, self._session.run(None, inputs), strict=True):
            reply.outputs.add(name=name, datatype=np_to_triton_dtype(y.dtype), shape=y.shape)
            reply.raw_output_contents.append(y.tobytes())
        return reply


def main(path: str, port: int) -> None:
    server = grpc.server(ThreadPoolExecutor(len(os.sched_getaffinity(0))))
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(Service(path), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
