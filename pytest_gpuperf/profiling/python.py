"""Python functions. Time in a library is charged to the project's function that called it."""

import cProfile
import os
import re
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median_low
from types import CodeType
from typing import Any

from ..devices.base import Job
from .activity import Activity, Source

_OURS = Path(__file__).parents[1]
_UNCALLED = "function (the timed code itself)"
_LEAST_S, _MOST_OVERHEAD_S, _PROFILERS_OWN_S = 1e-7, 2e-6, 100e-6


def source(plain_s: float) -> Source:
    """`plain_s` is how long the call takes with no profiler."""
    # A call's parts are shares of that time, so a stall in one function shrinks all the others.
    return Source(partial(_record, plain_s), totals=(), typical=median_low)


@contextmanager
def _record(plain_s: float, wait: Job) -> Iterator[list[Activity]]:
    profiler, found = cProfile.Profile(time.perf_counter, builtins=False), list[Activity]()
    began = time.perf_counter()
    with profiler:
        yield found
    total_s = time.perf_counter() - began
    wait()
    entries = profiler.getstats()
    # The profiler slows each call alike, and would make many small calls look the worst.
    per_call_s = (total_s - plain_s) / max(sum(entry.callcount for entry in entries), 1)
    parts = list(_own_functions(entries, min(max(per_call_s, 0), _MOST_OVERHEAD_S)))
    # A lap's body is no call, and what it does directly belongs to no function.
    rest_s = total_s - sum(entry.inlinetime for entry in entries)
    if rest_s > max(total_s / 20, _PROFILERS_OWN_S):
        parts.append(Activity(_UNCALLED, rest_s))
    # Whatever is left of its cost must not make the parts add up to more than the call.
    scale = plain_s / max(sum(part.seconds for part in parts), plain_s)
    found += [replace(part, seconds=scale * part.seconds) for part in parts]


def _own_functions(entries: Sequence[Any], overhead_s: float) -> Iterator[Activity]:
    callers = defaultdict(list)
    for entry in entries:
        for call in entry.calls or ():
            callers[call.code].append((entry.code, call))
    charged: dict[CodeType, float] = defaultdict(float)

    def charge(code: CodeType, seconds: float, through: frozenset[CodeType]) -> None:
        """The profiler keeps no stacks, so callers share the time as they share the calls'."""
        if is_own(code.co_filename):
            charged[code] += seconds
            return
        above = [(caller, call) for caller, call in callers[code] if caller not in through]
        total_s = sum(call.totaltime for _, call in above)
        for caller, call in above if seconds > _LEAST_S and total_s else ():
            charge(caller, seconds * call.totaltime / total_s, through | {code})

    for entry in entries:
        # Half of a call's overhead falls to its caller.
        involved = entry.callcount + sum(call.callcount for call in entry.calls or ())
        own_s = max(entry.inlinetime - overhead_s * involved / 2, entry.inlinetime / 10)
        if is_own(entry.code.co_filename):
            charged[entry.code] += own_s
        elif own_s:
            for caller, call in callers[entry.code]:
                charge(caller, own_s * call.inlinetime / entry.inlinetime, frozenset([entry.code]))
    calls = {entry.code: entry.callcount for entry in entries}
    for code, seconds in charged.items():
        count = 0 if code.co_name.startswith("<") else calls[code]
        yield Activity(function_name(code.co_qualname, code.co_filename), seconds, count=count)


def function_name(name: str, file: str) -> str:
    """A lambda or a comprehension counts as the function that it is written in."""
    outer = re.sub(r"\.<\w+>", "", name)
    return f"function {outer} ({Path(file).name})"


@cache
def is_own(file: str) -> bool:
    """An installed package is the project's if the project has a folder of its name."""
    if installed := re.search(r"(?:site|dist)-packages[/\\](\w+)", file):
        homes = (Path(folder, installed[1]) for folder in (".", "src", "python"))
        return installed[1] != _OURS.name and any(home.is_dir() for home in homes)
    return not file.startswith(("<", str(_OURS) + os.sep, sysconfig.get_path("stdlib")))
