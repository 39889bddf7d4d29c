"""The update rule of `torch.optim.SGD`, in float64."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Rule:
    lr: float = 0.1
    momentum: float = 0.9
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


def step(
    rule: Rule, params: ArrayLike, gradient: ArrayLike, velocity: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The new parameters and velocity. The first step has no velocity yet."""
    values = np.asarray(params).astype(np.float64)
    speed = change = np.asarray(gradient).astype(np.float64) + rule.weight_decay * values
    if rule.momentum:
        if velocity is not None:
            carried = rule.momentum * np.asarray(velocity).astype(np.float64)
            speed = carried + (1 - rule.dampening) * change
        change = change + rule.momentum * speed if rule.nesterov else speed
    return values - rule.lr * change, speed


def after_steps(params: ArrayLike, gradient: ArrayLike, rule: Rule, steps: int) -> ArrayLike:
    velocity = None
    for _ in range(steps):
        params, velocity = step(rule, params, gradient, velocity)
    return params
