"""The corpus, and its images as models take them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pytest_gpuperf import Corpus

_FOLDER = Path(__file__).parent
# Screenshot -> its lines, each with its `text` and its `box`.
KNOWN_TEXT: dict[str, list[dict[str, Any]]] = json.loads((_FOLDER / "text.json").read_bytes())


def verified(corpus: Corpus) -> dict[str, Path]:
    """The fingerprint is of the files, so it does not depend on the decoder's version."""
    return {path.stem: path for path in corpus.files(_FOLDER / "corpus.txt")}


def load(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def tensor(image: Image.Image) -> NDArray[np.float32]:
    """One image, channels first, from 0 to 1."""
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / np.float32(255)


def square(path: Path, side: int = 224) -> NDArray[np.float32]:
    return tensor(ImageOps.fit(load(path), (side, side)))


def standardized(images: NDArray[Any]) -> NDArray[np.float32]:
    """By ImageNet's mean and deviation."""
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return np.asarray((images - mean) / deviation, np.float32)
