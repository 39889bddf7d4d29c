"""What a test's ending in fresh processes adds to its case."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ..model import Profile
from ..processes.messages import Finished
from .case import Case, PairResult, ProcessResult
from .old_side import OldSource
from .plan import Group

_FAILS_PLAINLY = (
    "it passed on its last call's result, but fails on the first's, as under plain pytest"
)
_AT_ONCE = (
    "\nOther processes were running the same test. If they share a file, give each its own "
    "(tmp_path), or set the ini key gpuperf_at_once = 1."
)


def timing(
    case: Case,
    group: Group,
    timers: Collection[str],
    ended: PairResult,
    source: OldSource,
    *,
    is_crowded: bool,
) -> None:
    """Whatever goes wrong on the new side fails the test. On the old side, it costs the pair."""
    old, side = ended.old.passed_trial if ended.old else None, group.old_sides.get(case)
    is_full = group.kind != "pair"
    if ended.new and (fault := case.fault_in(ended.new, timers, is_full)):
        may_have_collided = is_crowded and ended.new.status == "failed" and ended.new.trial
        case.failure = fault + (_AT_ONCE if may_have_collided else "")
        return
    in_old = {found.timer for found in old.measurements} if old else set()
    paired = {*timers} & in_old & {*(timers if ended.took_turns is None else ended.took_turns)}
    if side and ended.old:
        for timer in (timer for timer in timers if timer not in paired):
            status = ended.old.status
            how = status if status != "passed" else "reordered" if timer in in_old else "untimed"
            source.unpaired(case, timer, side, how, ended.old.message)
    if ended.new and ended.new.trial and (old or not side or is_full):
        took_turns = ended.took_turns is not None
        result = ProcessResult(ended.new.trial, timers, is_full, old, paired, took_turns)
        case.results.append(result)


def spare_processes(case: Case, endings: Sequence[Finished]) -> None:
    """Their timings were not needed after all, but a wrong answer is wrong wherever it is seen."""
    for ended in () if case.trial.runs_a_program else endings:  # they ran none of its benchmarks
        if ended.status == "failed" and not ended.collision:
            case.failure = case.failure or f"a fresh process failed: {ended.message}{_AT_ONCE}"


def plain_run(case: Case, group: Group, ended: Finished, had_every_test: bool) -> None:
    case.passed_plainly = ended.status == "passed"
    if not case.passed_plainly and (group.replays or had_every_test):
        case.failure = f"{_FAILS_PLAINLY}: {ended.message}"


def profiles(case: Case, timers: Collection[str], ended: PairResult, *, is_fresh: bool) -> None:
    """A test may well fail there, as on a count of its own calls. Its profiles still hold.

    A process can use only one of the GPU's profilers, so some timers may be left for another.
    """
    endings = [ended.new or Finished("absent"), *filter(None, [ended.old])]
    found = [_profiles_in(each, with_first_call=case.watches("first_call")) for each in endings]
    has_progress = any(all(timer in each for each in found) for timer in timers)
    for timer in timers:
        lacking = [end for end, each in zip(endings, found, strict=True) if timer not in each]
        if lacking and (has_progress or not is_fresh):
            continue
        if lacking:
            case.no_profile[timer] = lacking[0].message.partition("\n")[0] or "it did not run"
        for kept, each in zip((case.profiles, case.old_profiles), found, strict=False):
            if timer in each:
                kept.setdefault(timer, []).append(each[timer])


def _profiles_in(finished: Finished, *, with_first_call: bool) -> dict[str, Profile]:
    return {
        m.timer: replace(m.profile, first_call_s=m.first_call_s if with_first_call else None)
        for m in (finished.trial.measurements if finished.trial else [])
        if m.profile
    }
