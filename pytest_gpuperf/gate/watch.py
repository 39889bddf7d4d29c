"""The checks of `watch=`: memory, the first call and counts, each against the old side's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..causes import profiles
from ..records import COUNTS, Entry, Profile
from ..units import change, count, seconds, size
from .evidence import Evidence, Terms, busy
from .findings import Finding, can_retry

# A figure must be over its limit in this many processes, and within it in none.
PROCESSES = 3
_MEMORY_LIMIT, _MEMORY_FLOOR_BYTES = 0.10, 2**16
# A first call is a single reading in each process, so its limit is wide.
_FIRST_CALL_LIMIT, _FIRST_CALL_FLOOR_S = 1.0, 0.02
# What a busy machine can make of a first call, and what a cache at least saves.
_LOAD_FACTOR = _CACHE_FACTOR = 3
_KINDS = {
    "launches": ("kernel", "operator", "operation", "layer"),
    "copies": ("copy",),
    "syncs": ("sync",),
}
_UNSEEN = {
    "memory": "this call's peak memory cannot be measured",
    "first_call": "its first call was not measured alone",
}


@dataclass(frozen=True)
class _Figure:
    """Its value in each process."""

    name: str
    before: Sequence[float]
    now: Sequence[float]

    def most(self, tolerance: float) -> float:
        highest = max(self.before)
        if self.name == "memory":
            return highest * (1 + max(_MEMORY_LIMIT, tolerance)) + _MEMORY_FLOOR_BYTES
        if self.name == "first_call":
            return highest * (1 + max(_FIRST_CALL_LIMIT, tolerance)) + _FIRST_CALL_FLOOR_S
        return highest

    def __str__(self) -> str:
        before, now = max(self.before), min(self.now)
        if self.name in COUNTS:
            return f"{self.name} {before:.0f} -> {now:.0f}"
        title, show = ("peak memory", size) if self.name == "memory" else ("first call", seconds)
        return f"{title} {show(before)} -> {show(now)}" + (
            f", {change(now / before)}" if before else ""
        )


def check(evidence: Evidence, terms: Terms, *, comparable: bool) -> list[Finding]:
    old = evidence.old if comparable else None
    return [_check(name, old, evidence, terms) for name in evidence.settings.watch]


def _values(name: str, entry: Entry, profiled: Sequence[Profile]) -> list[float]:
    if name == "memory":
        return entry.watched.get(name, [])
    found = profiled or ([entry.profile] if entry.profile else [])
    each = (p.first_call_s if name == "first_call" else p.totals.get(name) for p in found)
    return [value for value in each if value is not None]


def _check(name: str, old: Entry | None, evidence: Evidence, terms: Terms) -> Finding:
    now = _values(name, evidence.new, evidence.profiles)
    if not now:
        if name != "memory" and not evidence.profiles and evidence.can_profile(terms):
            return Finding("pass", wants_profile=True)
        cause = _UNSEEN.get(name, f"no profiler here sees this call's {name}")
        if name != "memory" and evidence.profile_failure:
            cause = evidence.profile_failure
        return Finding("inconclusive", f"{name} is watched, but {cause}. {_remedy(name, evidence)}")
    if old is None:
        return Finding("pass")
    if not (before := _values(name, old, evidence.old_profiles)):
        return _without_an_old_figure(name, evidence, terms)
    figure, tolerance = _Figure(name, before, now), evidence.settings.tolerance
    if min(now) > figure.most(tolerance):
        return _over_its_limit(figure, old, evidence, terms)
    if name == "first_call" and _is_hidden_by_a_cache(old, evidence, min(now)):
        return Finding(
            "inconclusive",
            f"the run's own first call took {seconds(evidence.new.watched[name][0])}, but a cache "
            "on disk made it quick in fresh processes. Point that cache at tmp_path",
            outdates="its first call grew",
        )
    if min(before) > _Figure(name, now, before).most(tolerance):
        note = f"{figure}. Keep the gain with --gpuperf-update" if terms.mode == "gate" else ""
        return Finding("pass", note=note, outdates=str(figure))
    return Finding("pass")


def _remedy(name: str, evidence: Evidence) -> str:
    lacks_cupti = name in COUNTS and evidence.new.backend == "cuda"
    return "Install the extra `cupti`" if lacks_cupti else "Take it out of watch="


def _without_an_old_figure(name: str, evidence: Evidence, terms: Terms) -> Finding:
    outdates = f"{name} is now watched"
    if terms.mode == "update":
        return Finding("pass", outdates=outdates)
    lack = "its entry has no such figure. Record it with --gpuperf-update"
    if terms.mode == "against":
        lack = evidence.profile_failure or "it could not be measured in the old code"
        lack += ". Accept it once with --gpuperf-allow"
    return Finding("inconclusive", f"{name} is watched, but {lack}", outdates=outdates)


def _over_its_limit(figure: _Figure, old: Entry, evidence: Evidence, terms: Terms) -> Finding:
    reason = str(figure) + _what_was_added(figure.name, old.profile, evidence.new.profile)
    suspect = Finding("inconclusive", reason, outdates=str(figure))
    if terms.confirms and len(figure.now) < PROCESSES:
        if figure.name == "memory" and can_retry(evidence, terms):
            return replace(suspect, wants_more=True)
        if figure.name != "memory" and len(evidence.profiles) < PROCESSES:
            failure = evidence.profile_failure
            return replace(suspect, reason=f"{reason}, but {failure}", wants_profile=not failure)
    is_within_load = min(figure.now) < _LOAD_FACTOR * figure.most(evidence.settings.tolerance)
    if figure.name == "first_call" and evidence.load and is_within_load:
        return replace(suspect, reason=f"{reason}, but {busy(evidence.load)}")
    where = count(len(figure.now), "process", "processes")
    return replace(suspect, verdict="regressed", reason=f"{reason}, over {where}")


def _what_was_added(name: str, old: Profile | None, new: Profile | None) -> str:
    if name not in COUNTS or not old or not new:
        return ""
    added = [
        f"{found.new.count - found.old.count} more of {found.name}"
        for found in profiles.changes(old, new)
        if found.is_added and profiles.kind(found.name) in _KINDS[name]
    ]
    return f" ({', '.join(added[:3])}{', ...' if added[3:] else ''})" if added else ""


def _is_hidden_by_a_cache(old: Entry, evidence: Evidence, alone_s: float) -> bool:
    """With a cache that is not emptied, only the first process of all does the compiling."""
    recorded, own = (entry.watched.get("first_call", []) for entry in (old, evidence.new))
    if evidence.turn_ratios or not recorded or not own:
        return False
    was_cached = max(recorded) > _CACHE_FACTOR * min(recorded) + _FIRST_CALL_FLOOR_S
    most_s = _Figure("first_call", [*recorded, alone_s], own).most(evidence.settings.tolerance)
    return was_cached and own[0] > 2 * most_s
