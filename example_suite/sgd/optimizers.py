"""SGD on the device: in one kernel, and in one kernel per operation."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_gpuperf import Device

from .. import portable
from .reference import Rule

_STEP, _ROW_GAP = 2, 3


def source(dtype: str, columns: int | None, is_gpu: bool) -> str:
    """`columns` is the row length of a strided tensor."""
    constants = {dtype: 1, "step": _STEP if columns else 1} | _group(is_gpu)
    if columns:
        constants |= {"columns": columns, "pitch": _STEP * columns + _ROW_GAP}
    return portable.source([Path(__file__).with_name("sgd.cl")], constants)


def _group(is_gpu: bool) -> dict[str, int]:
    return {"threads": 256, "span": 1024} if is_gpu else {"threads": 1, "span": 8192}


class Sgd:
    def __init__(
        self,
        device: Device,
        params: NDArray[Any],
        gradient: NDArray[Any],
        rule: Rule,
        strided: bool,
    ) -> None:
        self._device, self._rule, self._like, self._strided = device, rule, params, strided
        self._code = source(params.dtype.name, params.shape[-1] * strided, device.info.is_gpu)
        self._params, self._gradient = self._put(params), self._put(gradient)
        # Anything but zeros, which would hide a first step that uses the old velocity.
        self._velocity, self._change = self._put(params), self._put(params)
        self._steps = {
            (fused, first): self._fused(first) if fused else self._unfused(first)
            for fused in (True, False)
            for first in (True, False)
        }

    def step(self, *, fused: bool, first: bool = False) -> list[Any]:
        return [launch() for launch in self._steps[fused, first]]

    def checkpoint(self) -> portable.Launch:
        """A function that brings the present state back."""
        state = [(a, self._device.put(self._device.get(a))) for a in (self._params, self._velocity)]
        return lambda: [portable.copy(self._device, *pair) for pair in state]

    @property
    def params(self) -> NDArray[Any]:
        stored = self._device.get(self._params).view(self._like.dtype)
        return self._elements(stored).reshape(self._like.shape)

    def _elements(self, stored: NDArray[Any]) -> NDArray[Any]:
        return stored[:, :-_ROW_GAP:_STEP] if self._strided else stored

    def _put(self, array: NDArray[Any]) -> Any:
        rows = array.reshape(-1, array.shape[-1])
        pitch = _STEP * rows.shape[1] + _ROW_GAP if self._strided else rows.shape[1]
        stored = np.full((len(rows), pitch), np.nan, array.dtype)  # reading a gap spreads NaN
        self._elements(stored)[...] = rows
        return self._device.put(stored.view(f"u{array.itemsize}"))

    def _bind(self, name: str, tensors: list[Any], *scalars: float) -> portable.Launch:
        count, group = self._like.size, _group(self._device.info.is_gpu)
        groups = [portable.ceil_div(count, group["span"])]
        return portable.bind(
            self._device, self._code, name, groups, group["threads"], *tensors, count, *scalars
        )

    def _fused(self, first: bool) -> list[portable.Launch]:
        rule, tensors = self._rule, [self._params, self._gradient, self._velocity]
        factors = map(float, (rule.lr, rule.momentum, rule.dampening, rule.weight_decay))
        return [self._bind("fused_step", tensors, *factors, rule.nesterov, first)]

    def _unfused(self, first: bool) -> list[portable.Launch]:
        """As PyTorch's single-tensor path does, it skips what the rule does not need."""
        rule, change, launches = self._rule, self._gradient, []

        def add(y: Any, b: float, x: Any) -> Any:
            if y is self._change:
                launches.append(self._bind("scale_add", [y, x], 1.0, float(b)))
            else:
                launches.append(self._bind("add_into", [self._change, y, x], float(b)))
            return self._change

        if rule.weight_decay:
            change = add(change, rule.weight_decay, self._params)
        if rule.momentum:
            factors = (0.0, 1.0) if first else (float(rule.momentum), 1.0 - rule.dampening)
            launches.append(self._bind("scale_add", [self._velocity, change], *factors))
            change = add(change, rule.momentum, self._velocity) if rule.nesterov else self._velocity
        return [*launches, self._bind("scale_add", [self._params, change], 1.0, -float(rule.lr))]
