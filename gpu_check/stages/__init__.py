"""A stage is a module with `MINUTES`, `NEEDS_QUIET` and `run(stage)`. The best come first."""

from typing import Any

from . import (
    answers,
    backward,
    causes,
    devices,
    gate,
    kernels,
    scripts,
    services,
    suite,
    timers,
    tuning,
    waits,
)

STAGES: dict[str, Any] = {
    "gate": gate,
    "waits": waits,
    "causes": causes,
    "answers": answers,
    "backward": backward,
    "tuning": tuning,
    "kernels": kernels,
    "scripts": scripts,
    "timers": timers,
    "suite": suite,
    "services": services,
    "devices": devices,
}
