"""Just enough to write an ONNX graph as a chain of calls."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, name: str, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is an earlier node's name, or an array. The node's output takes its name."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _constant(self, array: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def save(
        self, path: Path, inputs: Mapping[str, Sequence[int | str]], outputs: Sequence[str]
    ) -> Path:
        def declared(name: str, shape: Sequence[int | str] | None = None) -> Any:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        given = [declared(name, shape) for name, shape in inputs.items()]
        graph = helper.make_graph(
            self._nodes, path.stem, given, list(map(declared, outputs)), self._constants
        )
        # Pinned, so that the file, and with it the fingerprint, outlives an upgrade of onnx.
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)
        return path
