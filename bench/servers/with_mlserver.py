"""MLServer in front of ONNX Runtime. usage: with_mlserver.py MODEL PORT"""

import asyncio
import sys
from typing import Any

import numpy as np
import onnxruntime
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse


def decode(tensor: Any) -> np.ndarray:
    if tensor.datatype == "BYTES":
        return np.array(StringCodec.decode_input(tensor), object).reshape(tensor.shape)
    return np.asarray(NumpyCodec.decode_input(tensor))


class Model(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(sys.argv[1], options)
        self._names = [output.name for output in self._session.get_outputs()]
        return True

    async def predict(self, request: Any) -> Any:
        inputs = {x.name: decode(x) for x in request.inputs}
        results = zip(self._names, self._session.run(None, inputs), strict=True)
        outputs = [NumpyCodec.encode_output(name, y) for name, y in results]
        return InferenceResponse(model_name=self.name, outputs=outputs)


async def main(port: int) -> None:
    # Worker processes and metrics would only slow a small model down.
    settings = Settings(
        host="127.0.0.1",
        grpc_port=port,
        http_port=0,
        metrics_endpoint=None,
        parallel_workers=0,
        debug=False,
    )
    await MLServer(settings).start([ModelSettings(name="bench", implementation=Model)])


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[2])))
