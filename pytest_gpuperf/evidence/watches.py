"""The figures that `watch=` gates beside a latency."""

from collections.abc import Iterator

from msgspec.structs import replace

from .. import policy
from ..causes import profiles
from ..judge.inputs import Finding, GateOptions, Series
from ..model import COLD_FIRST_CALL, COMPILES, COUNTS, MOST, Entry, Metric, Profile
from ..model.basics import KEPT_MEMORY
from ..settings import Settings
from ..units import seconds
from .evidence import Evidence


def checks(
    name: str, evidence: Evidence, options: GateOptions, *, is_comparable: bool
) -> Iterator[Series | Finding]:
    metric, new = _metric(name, evidence.settings), evidence.new
    old = evidence.entry or (evidence.profiled_old if metric.profiled else None) or evidence.old
    if not new.of(metric.name):
        yield _unmeasured(name, metric, evidence, options)
    elif old is None or not is_comparable:
        return
    elif not old.of(metric.name):
        yield _unrecorded(name, evidence, options)
    elif name == "first_call" and evidence.entry and _is_hidden_by_a_cache(metric, old, new):
        yield Finding(
            "inconclusive",
            f"the run's own first call took {seconds(new.of(name)[0])}, but a cache on disk made "
            "it quick in fresh processes. Point that cache at tmp_path",
            update_reason="its first call grew",
        )
    elif name == "memory":
        yield from _of_memory(evidence.series(metric), evidence)
    elif name == COMPILES:
        yield from _of_compiles(evidence.series(metric), old, new)
    else:
        added = profiles.what_was_added(name, old.profile, new.profile)
        yield replace(evidence.series(metric), describe=lambda found: f"{found}{added}")
        if new.of(MOST + name) and min(new.of(name)) <= max(old.of(name)):
            yield _of_the_busiest_calls(name, evidence, old)


def _of_the_busiest_calls(name: str, evidence: Evidence, old: Entry) -> Series | Finding:
    metric = Metric(MOST + name, f"{name} in the busiest calls", exact=True, profiled=True)
    if old.of(metric.name):
        return evidence.series(metric)
    note = "its entry has counts of the typical call only. Record it anew to watch the others"
    return Finding("pass", note=note, update_reason=f"{metric.title} are now watched")


def _of_memory(series: Series, evidence: Evidence) -> Iterator[Series | Finding]:
    """A workspace that tests share counts for the first to run, so the old code must confirm it.

    An entry may also be from before workspaces were counted.
    """
    entry, sides = evidence.entry, evidence.sides
    now = max(evidence.new.of(KEPT_MEMORY), default=0)
    then = max(entry.of(KEPT_MEMORY), default=None) if entry else now
    expected = now if then is None else then
    if sides and not evidence.conditions.stand_in:
        expected = max(sides.old.of(KEPT_MEMORY), default=expected)
    recorded = [peak - (then or 0) + expected for peak in series.recorded]
    # Values that are all alike would decide with no pair.
    yield replace(series, recorded=recorded[:1] if series.can_pair and now > expected else recorded)
    if then is None and now:
        note = "its entry leaves out the memory that the first call keeps. Record it anew"
        yield Finding("pass", note=note, update_reason="kept memory is now watched")


def _of_compiles(series: Series, old: Entry, new: Entry) -> Iterator[Series | Finding]:
    before, now = old.profile or Profile(), new.profile or Profile()
    if before.graphs is None and now.former_compiles is not None:
        series = replace(series, alone=[now.former_compiles])
        note = "its entry counts only some of the compiles. Record it anew to watch them all"
        yield Finding("pass", note=note, update_reason="all compiles are now watched")
    yield series
    had, has = before.graphs, now.graphs
    if had is None or has is None:
        had, has = int(min(old.of(COMPILES))), int(max(new.of(COMPILES)))
    if had and not has:
        metric = Metric("graphs", "compiled graphs", better="higher", exact=True, profiled=True)
        said = f"compiles: nothing is compiled any more (graphs {had} -> 0), so it runs eagerly"
        yield Series(metric, recorded=[had], alone=[0], describe=lambda _: said)


def _metric(name: str, settings: Settings) -> Metric:
    if name in (*COUNTS, COMPILES):
        return Metric(name, name, exact=True, profiled=True)
    if name == "memory":
        tolerance, floor = max(policy.MEMORY_LIMIT, settings.tolerance), policy.MEMORY_FLOOR_BYTES
        return Metric(name, "peak memory", unit="B", tolerance=tolerance, floor=floor)
    tolerance, floor_s = max(policy.FIRST_CALL_LIMIT, settings.tolerance), policy.FIRST_CALL_FLOOR_S
    return Metric(
        COLD_FIRST_CALL, "first call", unit="s", tolerance=tolerance, floor=floor_s, profiled=True
    )


def _unmeasured(name: str, metric: Metric, evidence: Evidence, options: GateOptions) -> Finding:
    new, calls, failure = evidence.new, evidence.settings.calls, evidence.conditions.profile_failure
    if metric.profiled and not new.profile and options.is_live and not failure:
        return Finding("pass", wants={"profiles" if evidence.sides else "profile": 1})
    cause = f"its {metric.title} cannot be measured"
    if calls and metric.exact:
        cause = "calls= leaves no call to profile"
    elif name == COMPILES:
        cause = "the test loads neither PyTorch nor JAX"
    elif name in COUNTS:
        cause = f"no profiler here sees this call's {name}"
    lacks_cupti = not calls and name in COUNTS and new.backend == "cuda"
    remedy = "Install the extra `cupti`" if lacks_cupti else "Take it out of watch="
    cause = failure if metric.profiled and failure else cause
    return Finding("inconclusive", f"{name} is watched, but {cause}. {remedy}")


def _unrecorded(name: str, evidence: Evidence, options: GateOptions) -> Finding:
    update_reason = f"{name} is now watched"
    if options.mode == "update":
        return Finding("pass", update_reason=update_reason)
    lack = "its entry has no such figure. Record it with --gpuperf-update"
    if options.mode == "against":
        lack = evidence.conditions.profile_failure or "it could not be measured in the old code"
        lack += ". Accept it once with --gpuperf-allow"
    return Finding("inconclusive", f"{name} is watched, but {lack}", update_reason=update_reason)


def _is_hidden_by_a_cache(metric: Metric, old: Entry, new: Entry) -> bool:
    """With a cache that is not emptied, only the first process of all does the compiling."""
    recorded, own = old.of("first_call"), new.of("first_call")
    was_cached = recorded and max(recorded) > policy.CACHE_FACTOR * min(recorded) + metric.floor
    return bool(
        was_cached and own and metric.is_worse(max(*recorded, *new.of(metric.name)), own[0], 2)
    )
