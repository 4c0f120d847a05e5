"""Real photographs as network inputs. On noise, many wrong engines agree with a right one."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_sample_images

SIDE = 224
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def to_tensor(image: Image.Image, side: int = SIDE) -> NDArray[np.float32]:
    """The image as ImageNet classifiers take it: [3, side, side], normalised."""
    resized = image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
    pixels = (np.asarray(resized) / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), dtype=np.float32)


def random_crops(count: int, rng: np.random.Generator, side: int = SIDE) -> NDArray[np.float32]:
    """A batch of square crops of the two photographs that scikit-learn ships."""
    photographs = load_sample_images().images
    crops = []
    for _ in range(count):
        photograph = photographs[rng.integers(len(photographs))]
        height, width, _ = photograph.shape
        size = rng.integers(SIDE // 2, min(height, width))
        top, left = rng.integers(height - size), rng.integers(width - size)
        crop = Image.fromarray(photograph[top : top + size, left : left + size])
        crops.append(to_tensor(crop, side))
    return np.stack(crops)
