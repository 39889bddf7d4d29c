"""ResNet-18 as ONNX, from its published weights."""

from pathlib import Path
from typing import Any

import pytest

from .graph import Graph


def write(path: Path, checkpoint: Path) -> Path:
    """With two outputs: `logits` makes it a classifier, and `embedding` an image encoder."""
    load_file = pytest.importorskip("safetensors.numpy").load_file
    weights, graph = load_file(checkpoint), Graph()

    def convolution(x: str, name: str, norm: str, stride: int = 1) -> str:
        filters = weights[f"{name}.weight"]
        shape: dict[str, Any] = {"strides": [stride] * 2, "pads": [filters.shape[-1] // 2] * 4}
        x = graph.add(name, "Conv", x, filters, **shape)
        parts = ("weight", "bias", "running_mean", "running_var")
        return graph.add(norm, "BatchNormalization", x, *(weights[f"{norm}.{p}"] for p in parts))

    x = graph.add("relu", "Relu", convolution("images", "conv1", "bn1", stride=2))
    x = graph.add("pool", "MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = convolution(x, f"{block}.conv1", f"{block}.bn1", stride=1 + shrinks)
        y = convolution(graph.add(f"{block}.relu", "Relu", y), f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        x = graph.add(block, "Relu", graph.add(f"{block}.sum", "Add", x, y))
    x = graph.add("embedding", "Flatten", graph.add("average", "GlobalAveragePool", x))
    graph.add("logits", "Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)
    return graph.save(path, {"images": ["batch", 3, 224, 224]}, ["logits", "embedding"])
