"""Each way of calling a model that takes the fp32 matrix "x" and gives "y" of the same shape."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc

from support.client import Client
from support.daemon import PATIENCE_SECONDS
from support.raw_http1 import json_body
from support.rest import Answer, Rest

Caller = Callable[[str, np.ndarray], np.ndarray]


class RefusedError(Exception):
    """The daemon had no room, and named the limit."""


def raise_failure(message: str) -> None:
    raise (RefusedError if "(--max-" in message else RuntimeError)(message)


def infer_request(model: str, x: np.ndarray, typed: bool = False) -> Any:
    request = service_pb2.ModelInferRequest(
        model_name=model, inputs=[{"name": "x", "datatype": "FP32", "shape": x.shape}]
    )
    if typed:
        request.inputs[0].contents.fp32_contents.extend(x.ravel().tolist())
    else:
        request.raw_input_contents.append(x.tobytes())
    return request


def by_execute(client: Client, model: str, x: np.ndarray) -> np.ndarray:
    return client.execute(model, {"x": x})["y"]


def by_model_infer(stub: Any, typed: bool, model: str, x: np.ndarray) -> np.ndarray:
    reply = stub.ModelInfer(infer_request(model, x, typed), PATIENCE_SECONDS)
    return np.frombuffer(reply.raw_output_contents[0], np.float32)


def by_stream(stub: Any, model: str, x: np.ndarray) -> np.ndarray:
    (reply,) = stub.ModelStreamInfer(iter([infer_request(model, x)]), PATIENCE_SECONDS)
    if reply.error_message:
        raise_failure(reply.error_message)
    return np.frombuffer(reply.infer_response.raw_output_contents[0], np.float32)


def accepted(answer: Answer) -> Answer:
    if answer.status != 200:
        raise_failure(json.loads(answer.body)["error"])
    return answer


def by_json(rest: Rest, model: str, x: np.ndarray) -> np.ndarray:
    answer = accepted(rest.post(f"/v2/models/{model}/infer", json_body(x)))
    return np.array(answer.json()["outputs"][0]["data"], np.float32)


def by_binary(rest: Rest, model: str, x: np.ndarray) -> np.ndarray:
    size = {"binary_data_size": x.nbytes}
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "parameters": size}
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    header = {"Inference-Header-Content-Length": str(len(text))}
    answer = accepted(rest.post(f"/v2/models/{model}/infer", text + x.tobytes(), header))
    return np.frombuffer(answer.body[-x.nbytes :], np.float32)


def call(caller: Caller, model: str, x: np.ndarray) -> np.ndarray:
    try:
        return caller(model, x).reshape(x.shape)
    except grpc.RpcError as error:
        raise_failure(error.details())
        raise


def callers(client: Client, address: str) -> dict[str, Caller]:
    stub = service_pb2_grpc.GRPCInferenceServiceStub(client.channel)
    ways: dict[str, Caller] = {
        "Execute": partial(by_execute, client),
        "raw gRPC": partial(by_model_infer, stub, False),
        "typed gRPC": partial(by_model_infer, stub, True),
        "a gRPC stream": partial(by_stream, stub),
        "JSON": partial(by_json, Rest(address)),
        "binary REST": partial(by_binary, Rest(address)),
    }
    return {name: partial(call, way) for name, way in ways.items()}
