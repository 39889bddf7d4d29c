"""Which configuration Triton's autotuner chose for each kernel that a call launches."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..devices.spying import after_each_call

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


class Choices:
    def __init__(self) -> None:
        # A kernel that is launched at several sizes has a choice for each, joined by `; `.
        self.by_kernel: dict[str, str] = {}

    def recording(self) -> AbstractContextManager[None]:
        """Triton's own listener would miss a choice that was made before the timer."""
        tuner = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
        return after_each_call(tuner, "run", self._note) if tuner else nullcontext()

    def _note(self, tuner: Any) -> None:
        config, name = tuner.best_config, getattr(tuner, "base_fn", tuner.fn).__name__
        settings = config.kwargs | {option: getattr(config, option, None) for option in _OPTIONS}
        # Anything else may print as an address or a path.
        plain = {k: v for k, v in settings.items() if isinstance(v, int | float) or _is_word(v)}
        choice = " ".join(f"{setting}={value}" for setting, value in plain.items())
        earlier = self.by_kernel.get(name, choice).split("; ")
        self.by_kernel[name] = "; ".join(dict.fromkeys([*earlier, choice]))


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.isidentifier()
