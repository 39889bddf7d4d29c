"""Why a regression is one, as lines of text with the largest cause first."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..model import Comparison, Entry, Profile
from ..units import percent, seconds
from . import profiles
from .profiles import Change, is_work, kind

_MOST_CAUSES = 3
# A cause explains at least this share of the slowdown, and grew by more than a part's noise.
_REAL_SHARE, _NOISE = 0.15, 1.1
_RANKS_ALIKE = 1.1
# Less than this is a handful of samples.
_LEAST_SAMPLED_SHARE = 0.04
_SPREAD_OUT = f"the slowdown is spread out: no part stands out by {percent(_REAL_SHARE)} of it"
_NONE_GREW = "no function took longer in the requests that were sampled"
_NOT_SAMPLED = (
    "no function was sampled. That takes a Python server, the extra `sampling`, and the right to "
    "attach (root or CAP_SYS_PTRACE). For another server, use `perf record --pid`"
)


def of(
    before: Entry | None, now: Entry, slower: Comparison | None, changed_software: Sequence[str]
) -> list[str]:
    """`slower` is the latency that regressed, if one did."""
    old, new, lines = before.profile if before else None, now.profile, []
    if new and now.metric:
        lines += _of_a_load(old, new)
    elif old and new:
        lines += _of_slowdown(old, new, slower, bool(now.held)) if slower else []
        if counts := profiles.changed_counts(old, new):
            lines.append("; ".join(counts))
        lines += profiles.new_compiles(old, new)
    elif new and (parts := profiles.longest(new, now.typical)):
        name, part = parts[0]
        lines.append(f"no earlier profile to compare with; {name} takes {seconds(part.seconds)}")
    if changed_software:
        lines.append(f"software changed: {', '.join(changed_software)}")
    return lines


def of_ranks(ranks_s: Sequence[float]) -> list[str]:
    """From the time that each rank spends on its own part of a call."""
    if len(ranks_s) < 2:
        return []
    *_, (next_s, _), (slowest_s, rank) = sorted((s, rank) for rank, s in enumerate(ranks_s))
    if slowest_s <= _RANKS_ALIKE * next_s:
        return [f"no rank stands out; rank {rank} is the slowest, at {seconds(slowest_s)}"]
    return [f"rank {rank} is the slowest: {seconds(slowest_s)}, and the next {seconds(next_s)}"]


def _of_a_load(old: Profile | None, new: Profile) -> list[str]:
    if not new.parts:
        return [_NOT_SAMPLED]
    if not (old and old.parts):
        name, part = max(new.parts.items(), key=lambda item: item[1].seconds)
        return [f"no earlier profile to compare with; {name} takes {seconds(part.seconds)}"]
    # A wait that was there before is mostly for a function that has the cause, so it comes last.
    waits = {name for name in old.parts if kind(name) == "wait"}
    working = (
        Profile({name: part for name, part in side.parts.items() if name not in waits})
        for side in (old, new)
    )
    causes = _grown(*working) + [c for c in _grown(old, new) if c.name in waits][:1]
    return _aligned(causes) if causes else [_NONE_GREW]


def _grown(old: Profile, new: Profile) -> list[Change]:
    """All that queues behind a slow function grows too, but only that one gains in share."""
    before_s, now_s = (sum(part.seconds for part in side.parts.values()) for side in (old, new))
    if not (before_s and now_s and (changes := profiles.changes(old, new))):
        return []
    least_s = max(_REAL_SHARE * changes[0].added_s, _LEAST_SAMPLED_SHARE * now_s)
    grown = [c for c in changes if c.added_s >= least_s and c.new.seconds > _NOISE * c.old.seconds]
    grown.sort(key=lambda change: change.old.seconds / before_s - change.new.seconds / now_s)
    return grown[:_MOST_CAUSES]


def _of_slowdown(old: Profile, new: Profile, slower: Comparison, is_held: bool) -> list[str]:
    slowdown_s, changes = slower.new - slower.old, profiles.changes(old, new)
    work = [change for change in changes if is_work(change.name)]
    if not _have_one_source(old, new):
        work = []
    functions = [change for change in changes if kind(change.name) == "function"]
    if slower.metric.clock == "device" and is_held:  # that clock saw no host time
        functions = []
    causes = _standing_out(work, slower)
    unexplained_s = slowdown_s - max(sum(change.added_s for change in work), 0)
    if unexplained_s > slowdown_s / 2:
        # A wait lasts as long as the work that it waits for, and costs only what is left over.
        waits = [c for c in changes if kind(c.name) == "sync" and c.is_added]
        waits = _at_most([c for c in waits if c.added_s >= unexplained_s / 3], unexplained_s)
        causes += waits or _on_the_host(functions, work if _waits_for_work(new) else [], slower)
    if not causes:
        if max(sum(c.added_s for c in view) for view in (work, functions)) >= slowdown_s / 3:
            return [_SPREAD_OUT]
        return ["the profiled calls were not slower, so it may strike only some calls or processes"]
    causes = sorted(causes, key=lambda cause: -cause.added_s)[:_MOST_CAUSES]
    # What the new parts replaced, as when a fusion is lost.
    gone = [c for c in work[-1:] if not c.new.count and -c.added_s >= _REAL_SHARE * slowdown_s]
    return _aligned(causes + gone)


def _have_one_source(old: Profile, new: Profile) -> bool:
    """Or every part would look new, as when layers are compared with kernels."""
    before, after = ({kind(name) for name in side.parts if is_work(name)} for side in (old, new))
    return not before.isdisjoint(after)


def _waits_for_work(profile: Profile) -> bool:
    """Operators run on the caller's own thread."""
    return bool(profile.totals.get("syncs")) or "operator" in map(kind, profile.parts)


def _on_the_host(
    functions: Sequence[Change], awaited: Sequence[Change], slower: Comparison
) -> list[Change]:
    """The functions' times include the work that they waited for, which is not their doing."""
    own_s = sum(max(change.added_s, 0) for change in functions)
    own_s -= max(sum(change.added_s for change in awaited), 0)
    if own_s < _REAL_SHARE * (slower.new - slower.old):
        return []
    return _at_most(_standing_out(functions, slower), own_s)


def _at_most(causes: Sequence[Change], most_s: float) -> list[Change]:
    return [replace(cause, added_s=min(cause.added_s, most_s)) for cause in causes]


def _standing_out(changes: Sequence[Change], slower: Comparison) -> list[Change]:
    drift, slowdown_s = profiles.drift(changes), slower.new - slower.old
    # A part that is all of the call grows only as the call did.
    noise = min(_NOISE, 1 + slowdown_s / slower.old / 3)
    # A profiler's own overhead can make every part grow by more than the whole did.
    least_s = _REAL_SHARE * max(slowdown_s, sum(max(c.added_s, 0) for c in changes) / 2)
    grown = (c for c in changes if c.new.seconds > noise * drift * c.old.seconds)
    return [c for c in grown if c.new.seconds - drift * c.old.seconds >= least_s]


def _aligned(causes: Sequence[Change]) -> list[str]:
    amounts = [f"{'+' if c.added_s > 0 else '-'}{seconds(abs(c.added_s))}" for c in causes]
    amount_width = max(map(len, amounts))
    name_width = max(len(cause.name) for cause in causes)
    return [
        f"{amount:{amount_width}}  {cause.name:{name_width}}  {cause}"
        for amount, cause in zip(amounts, causes, strict=True)
    ]
