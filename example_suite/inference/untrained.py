"""Seeded, untrained networks, shaped like the models that have no public source here.

Their times are those of such a model's kind of work. Their outputs mean nothing.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pytest_gpuperf import Corpus

from .graph import Graph

# name -> the channels at each halving of the image
WIDTHS = {
    "detection-small": (8, 16, 32, 48),
    "detection-large": (32, 64, 128, 256),
    "recognition-small": (16, 32, 64),
}
_CHARACTERS = 97


class _Network(Graph):
    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self._corpus = corpus

    def convolution(self, name: str, x: str, sizes: tuple[int, int, int], stride: int = 1) -> str:
        """`sizes` are the channels in, the channels out, and the side of a filter."""
        inputs, outputs, side = sizes
        filters = self._corpus.random((outputs, inputs, side, side))
        filters *= np.float32(np.sqrt(6 / (inputs * side**2)))  # keeps the activations' scale
        return self.add(name, "Conv", x, filters, strides=[stride] * 2, pads=[side // 2] * 4)

    def encoder(self, widths: Sequence[int]) -> list[str]:
        stages, x = [], "image"
        for stage, (before, width) in enumerate(zip([3, *widths], widths, strict=False)):
            x = self.convolution(f"down{stage}", x, (before, width, 3), stride=2)
            x = self.add(f"stage{stage}", "Relu", x)
            stages.append(x)
        return stages


def write(name: str, path: Path, corpus: Corpus) -> Path:
    network, widths = _Network(corpus), WIDTHS[name]
    stages = network.encoder(widths)
    if name.startswith("recognition"):  # a score for each character, in each column
        scores = network.convolution("scores", stages[-1], (widths[-1], _CHARACTERS, 1))
        columns = network.add("columns", "ReduceMean", scores, axes=[2], keepdims=0)
        network.add("output", "Transpose", columns, perm=[0, 2, 1])
    else:  # a feature pyramid
        x = stages[-1]
        for stage in range(len(widths) - 1, 1, -1):
            x = network.convolution(f"up{stage}", x, (widths[stage], 4 * widths[stage - 1], 1))
            x = network.add(f"spread{stage}", "DepthToSpace", x, blocksize=2)
            x = network.add(f"sum{stage}", "Add", x, stages[stage - 1])
        network.convolution("output", x, (widths[1], 1, 3))
    return network.save(path, {"image": [1, 3, "height", "width"]}, ["output"])
