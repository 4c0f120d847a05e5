"""Sends an image to the "digits" model with Triton's own client.

pip install 'tritonclient[grpc]' pillow
python classify.py 127.0.0.1:8001 digits/7.png
"""

import sys

import numpy as np
import tritonclient.grpc as triton
from PIL import Image


def main(address: str, path: str) -> None:
    pixels = np.asarray(Image.open(path).convert("L"), np.float32) / 255
    image = triton.InferInput("image", [1, 1, 8, 8], "FP32")
    image.set_data_from_numpy(pixels.reshape(1, 1, 8, 8))
    with triton.InferenceServerClient(address) as client:
        scores = client.infer("digits", [image]).as_numpy("probabilities")
    print(f"It is a {scores.argmax()}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
