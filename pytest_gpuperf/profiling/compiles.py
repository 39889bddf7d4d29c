"""How many graphs `torch.compile` and `jax.jit` compile, and the reasons that they log."""

import logging
import os
import re
import sys
from pathlib import Path

# For a process that counts. The libraries read theirs as they are imported.
VARIABLES = {
    "GPUPERF_COUNTS_COMPILES": "1",
    "TORCH_LOGS": "graph_breaks,recompiles",
    "JAX_EXPLAIN_CACHE_MISSES": "1",
    "JAX_LOG_COMPILES": "1",
}
_MOST_REASONS, _LONGEST_REASON = 20, 300
# What differs from process to process, or is only advice.
_NOISE = re.compile(
    r" id=\d+|\b\d+/\d+: |\s+#.*|^\s*(Hint|For more details|Developer debug).*", re.M
)


class _Listener(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.reasons: list[str] = []
        self.jax_graphs = self.taken = 0
        # JAX explains no function of its own, though it compiles each as it is called.
        self._traced: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.name.endswith(("__graph_breaks", "__recompiles")):
            self.reasons.append(_in_one_line(text))
        elif text.startswith("TRACING CACHE MISS"):
            if function := re.search(r"(\S+)(?: id=\d+)? defined at", text):
                self._traced[function[1]] = text
        elif (compiled := re.match(r"Compiling (?:jit\()?([^\s)]+)", text)) and (
            reason := self._traced.pop(compiled[1], None)
        ):
            self.jax_graphs += 1
            self.reasons.append(_in_one_line(reason))


_listener = _Listener()


def is_counting() -> bool:
    return "GPUPERF_COUNTS_COMPILES" in os.environ


def listen() -> None:
    for name in ("torch._dynamo", "jax"):
        logging.getLogger(name).addHandler(_listener)


def take() -> tuple[int | None, list[str]]:
    """The count and the reasons since the last call. None if neither library is in use."""
    so_far = _listener.jax_graphs + _torch_graphs()
    count, _listener.taken = so_far - _listener.taken, so_far
    reasons, _listener.reasons = list(dict.fromkeys(_listener.reasons))[:_MOST_REASONS], []
    return count if count or sys.modules.keys() & {"jax", "torch"} else None, reasons


def _torch_graphs() -> int:
    """A break at the end of a function adds a frame but no graph. One in a loop fails its frame."""
    if (utils := sys.modules.get("torch._dynamo.utils")) is None:
        return 0
    frames, graphs = utils.counters["frames"], utils.counters["stats"]["unique_graphs"]
    return int(max(2 * frames["total"] - frames["ok"], graphs))


def _in_one_line(message: str) -> str:
    """With no folder in it, since it goes into a baseline."""
    message = re.split(r"User code traceback|User stack trace|Developer debug", message)[0]
    message = re.sub(r"(?<![\w.])/[^\n:]*?\.py\b", lambda path: Path(path[0]).name, message)
    return " ".join(_NOISE.sub("", message).split())[:_LONGEST_REASON]
