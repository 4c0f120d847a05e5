"""Run by KServe's own Python: calls "pair" and "words" at ADDRESS and prints the answers as JSON.

usage: kserve_calls.py ADDRESS
"""

import asyncio
import json
import sys
from typing import Any

import grpc
import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.grpc import grpc_predict_v2_pb2 as messages
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import GRPCInferenceServiceStub


def request(binary: bool) -> Any:
    x = InferInput("x", [2, 4], "FP32")
    x.set_data_from_numpy(np.arange(8, dtype=np.float32).reshape(2, 4), binary_data=binary)
    parameters = {"binary_data_output": binary}
    return InferRequest("pair", [x], request_id="seven", parameters=parameters)


def words(binary: bool) -> Any:
    x = InferInput("x", [3], "BYTES")
    x.set_data_from_numpy(np.array([b"ant", b"", "bée".encode()], object), binary_data=binary)
    return InferRequest("words", [x], parameters={"binary_data_output": binary})


def texts(response: Any) -> list[str]:
    return [y if isinstance(y, str) else y.decode() for y in response.outputs[0].as_numpy()]


def summary(response: Any) -> dict[str, Any]:
    return {"id": response.id} | {out.name: out.as_numpy().tolist() for out in response.outputs}


async def call(address: str) -> dict[str, Any]:
    rest, url = InferenceRESTClient(RESTConfig(protocol="v2")), f"http://{address}"
    async with InferenceGRPCClient(address) as rpc:
        probes = [
            await rpc.is_server_live(),
            await rpc.is_server_ready(),
            await rpc.is_model_ready("pair"),
            await rest.is_server_live(url),
            await rest.is_server_ready(url),
            await rest.is_model_ready(url, "pair"),
        ]
        responses = [await rpc.infer(request(binary)) for binary in (False, True)]
        responses += [await rest.infer(url, request(binary), "pair") for binary in (False, True)]
        echoes = [await rpc.infer(words(binary)) for binary in (False, True)]
        echoes += [await rest.infer(url, words(binary), "words") for binary in (False, True)]

        stub = GRPCInferenceServiceStub(grpc.insecure_channel(address))
        gone = stub.RepositoryModelUnload(messages.RepositoryModelUnloadRequest(model_name="pair"))
        unload = [gone.model_name, gone.isUnloaded, await rpc.is_model_ready("pair")]
        back = stub.RepositoryModelLoad(messages.RepositoryModelLoadRequest(model_name="pair"))
        load = [back.model_name, back.isLoaded, await rpc.is_model_ready("pair")]
    await rest.close()
    return {
        "probes": probes,
        "infer": list(map(summary, responses)),
        "words": list(map(texts, echoes)),
        "unload": unload,
        "load": load,
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(call(sys.argv[1]))))
