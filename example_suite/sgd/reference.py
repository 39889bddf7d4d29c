"""The update rule of `torch.optim.SGD`, in float64."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Rule:
    lr: float = 0.1
    momentum: float = 0.9
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False


def after_steps(
    params: NDArray[Any], gradient: NDArray[Any], rule: Rule, steps: int
) -> NDArray[np.float64]:
    values, gradient = params.astype(np.float64), gradient.astype(np.float64)
    velocity = None
    for _ in range(steps):
        change = gradient + rule.weight_decay * values
        if rule.momentum:
            damped = (1 - rule.dampening) * change
            velocity = change if velocity is None else rule.momentum * velocity + damped
            change = change + rule.momentum * velocity if rule.nesterov else velocity
        values = values - rule.lr * change
    return values
