"""Trained models: where their files come from."""

import os
import tomllib
from collections.abc import Sequence
from pathlib import Path

import pytest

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
