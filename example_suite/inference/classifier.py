"""The small classifier of DAVE Embedded Systems' note ML-TN-001, part 4.

Its trained weights are not published, so these are seeded: its labels mean nothing.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_gpuperf import Corpus

from ..conv.reference import convolve
from .graph import Graph

_SHAPES = {
    "conv1": (32, 3, 3, 3),
    "conv2": (32, 32, 3, 3),
    "conv3": (64, 32, 3, 3),
    "conv4": (128, 64, 3, 3),
    "dense1": (256, 18432),
    "dense2": (6, 256),
}
# Scales are fixed powers of two, not calibrated, so the file is the same on every machine.
_ACTIVATION_SCALE = np.float32(1 / 32)
# Without VNNI, x86 saturates when it adds products of full 8-bit weights.
_WEIGHT_LEVELS = 63


@dataclass(frozen=True)
class Layer:
    name: str
    weights: NDArray[np.int8]
    biases: NDArray[np.int32]
    scale: np.float32

    @property
    def real(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        biases = self.biases.astype(np.float32) * self.scale * _ACTIVATION_SCALE
        return self.weights * self.scale, biases


def seeded_layers(corpus: Corpus) -> list[Layer]:
    layers = []
    for name, shape in _SHAPES.items():
        weights = corpus.random(shape, "int8", low=-_WEIGHT_LEVELS, high=_WEIGHT_LEVELS + 1)
        biases = corpus.random(shape[0], "int32", low=-999, high=1000)
        bound = math.sqrt(6 / math.prod(shape[1:]))  # keeps activations at about one size
        scale = np.float32(2.0 ** round(math.log2(bound / _WEIGHT_LEVELS)))
        layers.append(Layer(name, weights, biases, scale))
    return layers


def write_model(path: Path, layers: list[Layer], int8: bool) -> Path:
    """The int8 model is in QDQ form, which ONNX Runtime turns into integer kernels."""
    graph = Graph()

    def rounded(x: str) -> str:
        if not int8:
            return x
        grid = _ACTIVATION_SCALE, np.uint8(0)
        integers = graph.add(f"{x}_int8", "QuantizeLinear", x, *grid)
        return graph.add(f"{x}_real", "DequantizeLinear", integers, *grid)

    def parameters(layer: Layer) -> tuple[Any, Any]:
        if not int8:
            return layer.real
        weights = layer.weights, layer.scale, np.int8(0)
        biases = layer.biases, layer.scale * _ACTIVATION_SCALE, np.int32(0)
        return (
            graph.add(f"{layer.name}_weights", "DequantizeLinear", *weights),
            graph.add(f"{layer.name}_biases", "DequantizeLinear", *biases),
        )

    *convolutions, hidden, last = layers
    x = rounded("image")
    for layer in convolutions:
        x = graph.add(layer.name, "Conv", x, *parameters(layer))
        x = rounded(graph.add(f"{layer.name}_relu", "Relu", x))
        window = {"kernel_shape": [2, 2], "strides": [2, 2]}
        x = rounded(graph.add(f"{layer.name}_pool", "MaxPool", x, **window))
    x = rounded(graph.add("flatten", "Flatten", x))
    x = graph.add(hidden.name, "Gemm", x, *parameters(hidden), transB=1)
    x = rounded(graph.add(f"{hidden.name}_relu", "Relu", x))
    x = graph.add(last.name, "Gemm", x, *parameters(last), transB=1)
    graph.add("probabilities", "Softmax", x)
    return graph.save(path, {"image": [1, 3, 224, 224]}, ["probabilities"])


def probabilities(layers: list[Layer], image: NDArray[Any], int8: bool) -> NDArray[np.float64]:
    """The same network in NumPy, in float64."""

    def rounded(x: NDArray[Any]) -> NDArray[Any]:
        return np.rint(x / _ACTIVATION_SCALE).clip(0, 255) * _ACTIVATION_SCALE if int8 else x

    def dense(x: NDArray[Any], layer: Layer) -> Any:
        weights, biases = layer.real
        return x @ weights.T + biases

    *convolutions, hidden, last = layers
    x = rounded(image)
    for layer in convolutions:
        x = rounded(convolve(x, *layer.real))
        half = x.shape[-1] // 2
        x = x[..., : 2 * half, : 2 * half].reshape(1, -1, half, 2, half, 2).max(axis=(3, 5))
    x = rounded(np.maximum(dense(x.reshape(1, -1), hidden), 0))
    odds = np.exp(dense(x, last))
    return np.asarray(odds / odds.sum())
