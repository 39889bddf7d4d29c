"""How many graphs `torch.compile` and `jax.jit` compile, and the reasons that they log."""

import logging
import os
import re
import sys
from collections import Counter
from pathlib import Path

from ..devices.jax import FENCE
from ..model import COMPILES, Profile

# For a process that counts. The libraries read theirs as they are imported.
VARIABLES = {
    "GPUPERF_COUNTS_COMPILES": "1",
    "TORCH_LOGS": "dynamo,graph_breaks,recompiles",
    "JAX_EXPLAIN_CACHE_MISSES": "1",
    "JAX_LOG_COMPILES": "1",
}
_MOST_REASONS, _LONGEST_REASON = 20, 300
# What differs from process to process, or is only advice.
_NOISE = re.compile(
    r" id=\d+|\b\d+/\d+: |\s+#.*|^\s*(Hint|For more details|Developer debug).*", re.M
)


class _Listener(logging.Handler):
    """It counts what is logged, since tests clear Dynamo's counters, which also omit fullgraph."""

    def __init__(self) -> None:
        super().__init__()
        self.reasons: list[str] = []
        self.seen: Counter[str] = Counter()
        self.is_past_first_call = False
        # Dynamo's counter of frames, and what it held when it was last taken.
        self.frames = Counter[str](), Counter[str]()
        self._traced: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.name.endswith(("__graph_breaks", "__recompiles")):
            self.reasons.append(_in_one_line(text))
        elif "torchdynamo start tracing" in text:  # it starts again after a graph break
            trace = sys.modules["torch._guards"].CompileContext.current_trace_id()
            self.seen["torch frames"] += not (trace and trace.attempt)
        elif "done compiler function" in text:
            self.seen["torch graphs"] += 1
        elif text.startswith("TRACING CACHE MISS"):
            if function := re.search(r"(\S+)(?: id=\d+)? defined at", text):
                self._traced[function[1]] = text
        elif compiled := re.match(r"Compiling (?:jit\()?([^\s)]+)", text):
            self._of_jax(compiled[1])

    def _of_jax(self, name: str) -> None:
        """JAX explains no function of its own. It is ordinary that a first call compiles those."""
        if reason := self._traced.pop(name, None):
            self.seen["jax graphs"] += 1
            self.seen["our own"] += name == FENCE
            self.reasons.append(_in_one_line(reason))
        elif self.is_past_first_call:
            self.seen["jax operations"] += 1
            self.reasons.append(f"JAX compiled {name} after the first call")


_listener = _Listener()


def is_counting() -> bool:
    return "GPUPERF_COUNTS_COMPILES" in os.environ


def listen() -> None:
    for name in ("torch._dynamo", "jax"):
        logging.getLogger(name).addHandler(_listener)


def first_call_ended() -> None:
    _listener.is_past_first_call = True


def take() -> Profile:
    """Since the last call. It is empty if neither library is in use."""
    seen, reasons = _listener.seen, list(dict.fromkeys(_listener.reasons))[:_MOST_REASONS]
    _listener.seen, _listener.reasons, _listener.is_past_first_call = Counter(), [], False
    utils = sys.modules.get("torch._dynamo.utils")
    counter, (earlier, taken) = utils.counters["frames"] if utils else Counter(), _listener.frames
    frames = counter - taken if counter is earlier and counter >= taken else counter
    _listener.frames = counter, counter.copy()
    # A break in a loop adds no frame, but makes Dynamo give up on one.
    given_up, of_jax = max(frames["total"] - frames["ok"], 0), seen["jax graphs"]
    compiles = seen["torch frames"] + given_up + of_jax + seen["jax operations"]
    if not (compiles or sys.modules.keys() & {"jax", "torch"}):
        return Profile()
    found = Profile(totals={COMPILES: compiles}, compiled=reasons)
    found.graphs = seen["torch graphs"] + of_jax - seen["our own"]
    former = max(frames["total"] + given_up, seen["torch graphs"]) + of_jax
    found.former_compiles = None if former == compiles else former
    return found


def _in_one_line(message: str) -> str:
    """With no folder in it, since it goes into a baseline."""
    message = re.split(r"User code traceback|User stack trace|Developer debug", message)[0]
    message = re.sub(r"(?<![\w.])/[^\n:]*?\.py\b", lambda path: Path(path[0]).name, message)
    return " ".join(_NOISE.sub("", message).split())[:_LONGEST_REASON]
