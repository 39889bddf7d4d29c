"""A stage is a module with `MINUTES` and `run(stage)`. The most valuable come first."""

from typing import Any

from . import answers, causes, devices, gate, kernels, services, suite, timers

STAGES: dict[str, Any] = {
    "devices": devices,
    "gate": gate,
    "causes": causes,
    "answers": answers,
    "suite": suite,
    "services": services,
    "kernels": kernels,
    "timers": timers,
}
