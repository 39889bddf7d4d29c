"""Python functions. Time in a library is charged to the project's function that called it."""

import cProfile
import os
import re
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from ..devices.base import Job
from .activity import Activity, Source

_OURS = Path(__file__).parents[1]
_UNCALLED = "function (the timed code itself)"
_LEAST_S = 1e-7


@contextmanager
def _record(wait: Job) -> Iterator[list[Activity]]:
    profiler, found = cProfile.Profile(time.perf_counter, builtins=False), list[Activity]()
    began = time.perf_counter()
    with profiler:
        yield found
    total_s = time.perf_counter() - began
    wait()
    found += _own_functions(profiler.getstats())
    # A lap's body is no call, and what it does directly belongs to no function.
    found.append(Activity(_UNCALLED, max(total_s - sum(done.seconds for done in found), 0)))


def _own_functions(entries: Sequence[Any]) -> Iterator[Activity]:
    callers = defaultdict(list)
    for entry in entries:
        for call in entry.calls or ():
            callers[call.code].append((entry.code, call))
    charged: dict[CodeType, float] = defaultdict(float)

    def charge(code: CodeType, seconds: float, through: frozenset[CodeType]) -> None:
        """The profiler keeps no stacks, so callers share the time as they share the calls'."""
        if _is_own(code.co_filename):
            charged[code] += seconds
            return
        above = [(caller, call) for caller, call in callers[code] if caller not in through]
        total_s = sum(call.totaltime for _, call in above)
        for caller, call in above if seconds > _LEAST_S and total_s else ():
            charge(caller, seconds * call.totaltime / total_s, through | {code})

    for entry in entries:
        if _is_own(entry.code.co_filename):
            charged[entry.code] += entry.inlinetime
            continue
        for caller, call in callers[entry.code]:
            charge(caller, call.inlinetime, frozenset([entry.code]))
    calls = {entry.code: entry.callcount for entry in entries}
    for code, seconds in charged.items():
        # A comprehension is part of its function, and Python 3.12 no longer calls it.
        name = re.sub(r"\.<(\w+comp|genexpr)>|\.<locals>", "", code.co_qualname)
        is_comprehension = code.co_name.endswith(("comp>", "genexpr>"))
        label = f"function {name} ({Path(code.co_filename).name})"
        yield Activity(label, seconds, count=0 if is_comprehension else calls[code])


@cache
def _is_own(file: str) -> bool:
    """An installed package is the project's if the project has a folder of its name."""
    if installed := re.search(r"(?:site|dist)-packages[/\\](\w+)", file):
        homes = (Path(folder, installed[1]) for folder in (".", "src", "python"))
        return installed[1] != _OURS.name and any(home.is_dir() for home in homes)
    return not file.startswith(("<", str(_OURS) + os.sep, sysconfig.get_path("stdlib")))


SOURCE = Source(_record, totals=())
