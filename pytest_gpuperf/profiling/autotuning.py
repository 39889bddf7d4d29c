"""Which configuration Triton's autotuner chose for each kernel that a call launches."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..devices.spying import after_each_call

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


def recording(choices: dict[str, str]) -> AbstractContextManager[None]:
    """Adds to `choices` by kernel. One that runs at several sizes has several, joined by `; `."""

    def note(tuner: Any) -> None:
        config, name = tuner.best_config, getattr(tuner, "base_fn", tuner.fn).__name__
        settings = config.kwargs | {option: getattr(config, option, None) for option in _OPTIONS}
        choice = " ".join(f"{key}={value}" for key, value in settings.items() if _is_plain(value))
        choices[name] = "; ".join(dict.fromkeys([*choices.get(name, choice).split("; "), choice]))

    # Triton's own listener would miss a choice that was made before the timer.
    tuner = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
    return after_each_call(tuner, "run", note) if tuner else nullcontext()


def _is_plain(value: object) -> bool:
    """Anything else may print as an address or a path."""
    return isinstance(value, int | float) or (isinstance(value, str) and value.isidentifier())
