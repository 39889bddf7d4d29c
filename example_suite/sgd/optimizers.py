"""SGD on the device: in one kernel, and in one kernel per operation."""

from dataclasses import dataclass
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


@dataclass
class Tensor:
    """Rows on the device, as integers of their width, since not every back end has bfloat16."""

    stored: Any
    shape: tuple[int, ...]
    dtype: str
    strided: bool

    @classmethod
    def of(cls, device: Device, array: NDArray[Any], strided: bool) -> "Tensor":
        rows = array.reshape(-1, array.shape[-1])
        pitch = _STEP * rows.shape[1] + _ROW_GAP if strided else rows.shape[1]
        stored = np.full((len(rows), pitch), np.nan, array.dtype)  # reading a gap spreads NaN
        _elements(stored, strided)[...] = rows
        on_device = device.put(stored.view(f"u{array.itemsize}"))
        return cls(on_device, array.shape, array.dtype.name, strided)

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        return _elements(self.stored.get().view(self.dtype), self.strided).reshape(self.shape)


def _elements(stored: NDArray[Any], strided: bool) -> NDArray[Any]:
    return stored[:, :-_ROW_GAP:_STEP] if strided else stored


class Sgd:
    """A step changes `params` and `velocity` in place. The first step ignores the old velocity."""

    def __init__(self, device: Device, like: NDArray[Any], rule: Rule, strided: bool) -> None:
        self._rule, self._count = rule, like.size
        self._change = Tensor.of(device, like, strided).stored
        code = source(like.dtype.name, like.shape[-1] * strided, device.info.is_gpu)
        group = _group(device.info.is_gpu)
        groups = [portable.ceil_div(like.size, group["span"])]
        self._fused_step, self._scale_add, self._add_into = (
            portable.kernel(device, code, name, groups, group["threads"])
            for name in ("fused_step", "scale_add", "add_into")
        )

    def fused(self, params: Tensor, gradient: Tensor, velocity: Tensor, first: bool = False) -> Any:
        rule, tensors = self._rule, (params.stored, gradient.stored, velocity.stored)
        factors = map(float, (rule.lr, rule.momentum, rule.dampening, rule.weight_decay))
        return self._fused_step(*tensors, self._count, *factors, rule.nesterov, first)

    def unfused(
        self, params: Tensor, gradient: Tensor, velocity: Tensor, first: bool = False
    ) -> Any:
        """As PyTorch's single-tensor path does, it skips what the rule does not need."""
        rule, count, change, launched = self._rule, self._count, gradient.stored, []

        def add(y: Any, b: float, x: Tensor) -> Any:
            if y is self._change:
                launched.append(self._scale_add(y, x.stored, count, 1.0, float(b)))
            else:
                launched.append(self._add_into(self._change, y, x.stored, count, float(b)))
            return self._change

        if rule.weight_decay:
            change = add(change, rule.weight_decay, params)
        if rule.momentum:
            factors = (0.0, 1.0) if first else (float(rule.momentum), 1.0 - rule.dampening)
            launched.append(self._scale_add(velocity.stored, change, count, *factors))
            change = add(change, rule.momentum, velocity) if rule.nesterov else velocity.stored
        launched.append(self._scale_add(params.stored, change, count, 1.0, -float(rule.lr)))
        return portable.events(launched)
