"""Convolution in float64, and the check of its output against a published digest."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .cases import Case, inputs_of


def convolve(
    images: NDArray[Any], filters: NDArray[Any], biases: NDArray[Any], stride: int = 1, pad: int = 0
) -> NDArray[np.float64]:
    """`max(0, cross-correlation + bias)`, an image at a time to bound the memory."""
    outputs = []
    for image in images:
        padded = np.pad(image.astype(np.float64), [(0, 0), (pad, pad), (pad, pad)])
        patches = sliding_window_view(padded, filters.shape[2:], axis=(1, 2))[:, ::stride, ::stride]  # type: ignore[call-overload]
        summed = np.tensordot(filters.astype(np.float64), patches, axes=([1, 2, 3], [0, 3, 4]))
        outputs.append(np.maximum(summed + biases[:, None, None], 0))
    return np.stack(outputs)


def expected_output(case: Case, images: NDArray[Any]) -> NDArray[np.float32]:
    return _remembered(case, images.tobytes())


@lru_cache(maxsize=4)  # every variant of a case is given the same few sets of images
def _remembered(case: Case, data: bytes) -> NDArray[np.float32]:
    images = np.frombuffer(data, np.float32).reshape(case.in_shape)
    return convolve(images, *inputs_of(case)[1:], case.stride, case.pad).astype(np.float32)


def digest_error(output: NDArray[Any], digest: dict[str, Any]) -> float:
    """The worst relative error, on Boda's scale: long sums are allowed more. NaN stays NaN."""
    flat = output.astype(np.float32).ravel()
    checks = [(flat.min(), digest["min"], 1), (flat.max(), digest["max"], 1)]
    for stride, offset, value in digest["samples"]:
        # Boda sums left to right, which `sum` does not.
        checks.append((flat[offset::stride].cumsum()[-1], value, (flat.size - offset) // stride))
    errors = [
        abs(float(got) - want) / max(1, abs(got), abs(want)) / math.sqrt(max(1, terms / 1000))
        for got, want, terms in checks
    ]
    return float(np.max(errors))
