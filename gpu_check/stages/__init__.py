"""A stage is a module with `MINUTES`, `NEEDS_QUIET` and `run(stage)`. The best come first."""

from typing import Any

from . import answers, causes, devices, gate, kernels, services, suite, timers, waits

STAGES: dict[str, Any] = {
    "gate": gate,
    "waits": waits,
    "causes": causes,
    "answers": answers,
    "kernels": kernels,
    "timers": timers,
    "suite": suite,
    "services": services,
    "devices": devices,
}
