"""One test, run by the old code and the new at once, taking turns on the device."""

import os
import random
import time
from collections.abc import Mapping, Sequence

from .. import policy
from ..model import Measurement
from ..processes.messages import EndTurns, Finished, Ready, TakeTurn, TurnTaken
from ..processes.worker import Worker
from ..timing.statistics import median_interval
from .case import Case

_shuffler = random.Random()  # tests may seed the global one


def alternate(old: Worker, new: Worker, case: Case, *, is_full: bool) -> set[str]:
    """Until the test has ended on both sides. Returns the timers that took turns together."""
    every = case.trial.measurements
    by_source = {m.source or m.timer: m for m in every if not m.is_the_users}
    ahead, paired = set(by_source), set()
    while (timers := (_waiting(old), _waiting(new))) != (None, None):
        of_old, of_new = timers
        if of_old and of_old == of_new and of_old in ahead:
            ahead.discard(of_old)
            paired.add(of_old)
            found = by_source[of_old]
            _give_turns([old, new], found.settings.tolerance, least_calls(found, is_full=is_full))
        elif of_old and not (of_new and of_old in ahead):
            _give_turns([old])
        else:
            ahead.discard(of_new or "")
            _give_turns([new])
    return {m.timer for m in every if (m.source or m.timer) in paired or m.is_the_users}


def beside_reference(
    reference: Worker, variant: Worker, names: Mapping[str, str], threshold: float
) -> dict[str, int]:
    """One timer of the reference may serve several. Each gets how many turns it had had by then."""
    offsets, current, taken = dict[str, int](), _waiting(reference), 0
    while (timer := _waiting(variant)) or not isinstance(reference.said, Finished):
        if timer and isinstance(reference.said, Finished):
            _give_turns([variant])
        elif timer and current == names.get(timer):
            offsets[timer] = taken
            taken += _take_turns([reference, variant], threshold - 1)
            _let_go(variant)
        else:
            if _waiting(reference):
                _take_turns([reference])
            _let_go(reference)
            current, taken = _waiting(reference), 0
    return offsets


def _waiting(worker: Worker) -> str | None:
    return worker.said.timer if isinstance(worker.said, Ready) else None


def least_calls(own: Measurement, *, is_full: bool) -> int:
    """Many are needed only to show a rare stall, which the run's own pass may have ruled out."""
    if own.is_reported or not is_full:
        return 0
    times = own.seconds[own.clock]
    is_even = times["mean"] <= times["median"] * (1 + policy.EVEN * own.settings.tolerance)
    return 0 if is_even and own.samples >= policy.CALLS_FOR_THE_MEAN else policy.CALLS_FOR_THE_MEAN


def _give_turns(sides: list[Worker], tolerance: float = 0.0, calls_left: int = 0) -> None:
    _take_turns(sides, tolerance, calls_left)
    for side in sides:
        _let_go(side)


def _let_go(side: Worker) -> None:
    if isinstance(side.said, TurnTaken):
        side.ask(EndTurns())


def _take_turns(sides: list[Worker], tolerance: float = 0.0, calls_left: int = 0) -> int:
    """Until there are enough, or a side fails. Returns how many each has taken."""
    core, ready = None, [side.said for side in sides if isinstance(side.said, Ready)]
    if all(each.single_threaded for each in ready) and hasattr(os, "sched_getaffinity"):
        core = _shuffler.choice(sorted(os.sched_getaffinity(0)))
    ratios, on_the_host, began = list[float](), list[float](), time.monotonic()
    while len(ratios) < policy.MOST_TURNS:
        for side in _shuffler.sample(sides, len(sides)):
            side.ask(TakeTurn(core))
        turns = [side.said for side in sides if isinstance(side.said, TurnTaken)]
        if len(turns) < len(sides):
            break
        ratios.append(turns[-1].seconds / turns[0].seconds)
        if all(turn.host_s for turn in turns):
            on_the_host.append(turns[-1].host_s / turns[0].host_s)
        calls_left -= turns[-1].calls
        is_long = len(sides) == 1 or time.monotonic() - began > policy.SLOW_PAIR_S
        is_over = is_long and len(ratios) >= policy.FEW_TURNS
        is_known = all(
            is_clear(each, tolerance, calls_left) for each in (ratios, on_the_host) if each
        )
        if (is_over or is_known) and not ready[0].is_counted:
            break
    return len(ratios)


def is_clear(ratios: Sequence[float], tolerance: float, calls_left: int) -> bool:
    """Whether the median is known to lie on one side of the limit."""
    if len(ratios) < policy.LEAST_TURNS:
        return False
    low, high = median_interval(ratios)
    has_its_calls = calls_left <= 0 or len(ratios) >= policy.SLOW_CALLS
    return low > 1 + tolerance or (has_its_calls and high < 1 + tolerance)
