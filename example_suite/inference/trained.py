"""Trained models: where their files come from, and ResNet-18 as ONNX."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from .graph import Graph

MODELS = tomllib.loads(Path(__file__).with_name("models.toml").read_text())


def supplied(name: str, files: Sequence[str] = ("model.onnx",)) -> list[Path]:
    """The model's files in the folder that EXAMPLE_MODELS names, if they are all there."""
    folder = os.environ.get("EXAMPLE_MODELS")
    paths = [Path(folder, name, file).absolute() for file in files] if folder else []
    return paths if all(path.exists() for path in paths) else []


def files_of(name: str) -> list[Path]:
    """A download that fails is an error, not a skip."""
    model = MODELS[name]
    if found := supplied(name, model["files"]):
        return found
    hub = pytest.importorskip("huggingface_hub")
    return [
        Path(hub.hf_hub_download(model["repo"], file, revision=model["revision"]))
        for file in model["files"]
    ]


def folder_of(name: str) -> Path:
    return files_of(name)[0].parent


def write_resnet18(path: Path, checkpoint: Path) -> Path:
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
