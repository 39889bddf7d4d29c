"""The one rule for every metric: the entry screens, pairs settle, and the entry is the fallback.

A comparison that is `inconclusive` comes with the evidence that could still change it, if any.
"""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from .. import policy
from ..model import Comparison, Method, Metric, Outcome
from .evidence import Evidence, Pair, Terms, Want

_NOISY = "its entry is too noisy, or of too few processes, to judge by. Record it anew when quiet"
_SLOW_MACHINE = "the machine is slower than when it was recorded. Run it again later"


class Judged(NamedTuple):
    comparison: Comparison
    wants: Want | None = None
    # What stands in the way of a verdict.
    obstacle: str = ""


def tally(votes: Sequence[int], metric: Metric, terms: Terms) -> bool | None:
    """A sequential probability ratio test on signs. None while neither bound is reached."""
    is_fine = metric.leads and 0 < metric.tolerance < policy.FINE_TOLERANCE
    needed = policy.RED_VOTES + is_fine + (terms.suite_size >= policy.LARGE_SUITE)
    return True if sum(votes) >= needed else False if sum(votes) <= -policy.GREEN_VOTES else None


def _sign(vote: bool) -> int:
    return 1 if vote else -1


def exactly(metric: Metric, old: float, new: float, is_paired: bool) -> Judged:
    outcome: Outcome = "regressed" if metric.is_worse(old, new) else "pass"
    method: Method = "pairs" if is_paired else "entry"
    return Judged(Comparison(metric, old, new, outcome, method, None, [old], [new]))


def within(metric: Metric, most: float, evidence: Evidence, terms: Terms) -> Judged:
    """A limit of the test's own. Each process votes."""
    now = evidence.values(metric, evidence.new)
    ranked = metric.best_first(now)
    middle = ranked[len(now) // 2]
    found = Comparison(metric, most, middle, "pass", "entry", None, [], now, binding=True)
    excuse = policy.LOAD_MARGIN if evidence.load and evidence.feels_the_machine(metric) else 1
    votes = [_vote(metric, Pair(most, value), excuse) for value in now]
    is_voted_on = terms.confirms and not metric.exact
    is_over = tally(votes, metric, terms) if is_voted_on else sum(votes) > 0 or None
    if is_over is False or not metric.is_worse(most, ranked[-1] if terms.confirms else middle):
        return Judged(found)
    if is_over:
        return Judged(replace(found, outcome="regressed"))
    wants = terms.confirms and len(now) < policy.MOST_PAIRS
    return _undecided(found, "process" if wants else None, f"its {len(now)} processes disagree")


def compare(metric: Metric, evidence: Evidence, terms: Terms, *, leads: bool = False) -> Judged:
    """Only the metric that `leads` can improve. It is a figure, or the steadiest latency."""
    recorded, now = (evidence.values(metric, side) for side in (evidence.entry, evidence.new))
    if metric.exact:
        return _by_one_reading(metric, evidence, terms, leads)
    if pairs := evidence.pairs(metric):
        return _by_pairs(metric, pairs, terms, leads)
    # Later processes are the fallback's: among many, one may be fast by luck.
    looks = now[: policy.SCREEN_PROCESSES] if terms.confirms else now
    found = replace(_beside_entry(metric, recorded, looks, leads), new_values=now)
    is_hidden = leads and _has_a_faster_machine(metric, evidence)
    if found.outcome == "pass" and not is_hidden:
        return Judged(found)
    spoiled = 0 if metric.profiled or evidence.all_disturbed else len(evidence.left_out)
    if terms.confirms and len(now) + spoiled < policy.SCREEN_PROCESSES:
        return _undecided(found, "profile" if metric.profiled else "process")
    if terms.is_live and not evidence.no_pairs and not evidence.sides:
        return _undecided(found, "pair")
    if metric.profiled and evidence.sides and not evidence.sides.old.profile:
        return _undecided(found, "profiles")
    return _by_entry(found, evidence, terms, leads)


def _by_one_reading(metric: Metric, evidence: Evidence, terms: Terms, leads: bool) -> Judged:
    """What another compiler made worse is settled by the old code under today's compiler."""
    recorded, now = (evidence.values(metric, side) for side in (evidence.entry, evidence.new))
    old = metric.best_first(recorded or evidence.values(metric, evidence.old))[-1]
    found = exactly(metric, old, metric.best_first(now)[0], not recorded).comparison
    if not evidence.other_compiler:
        is_better = leads and metric.is_better(found.old, found.new)
        return Judged(replace(found, outcome="improved") if is_better else found)
    if pairs := evidence.pairs(metric):
        return exactly(metric, pairs[0].old, pairs[0].new, is_paired=True)
    if found.outcome == "pass":
        return Judged(found)
    can_pair = terms.confirms and not evidence.no_pairs and not evidence.sides
    obstacle = f"the compiler changed ({evidence.other_compiler}). Record it anew"
    return _undecided(found, "pair" if can_pair else None, obstacle)


def _has_a_faster_machine(metric: Metric, evidence: Evidence) -> bool:
    return evidence.feels_the_machine(metric) and evidence.machine_is_faster


def _typical(metric: Metric, values: list[float]) -> float:
    return metric.best_first(values)[(len(values) - 1) // 2]


def _factor(one: float, other: float) -> float:
    return max(one / other, other / one) if one * other > 0 else 1.0


def _undecided(found: Comparison, wants: Want | None, obstacle: str = "") -> Judged:
    return Judged(replace(found, outcome="inconclusive"), wants, obstacle)


def _beside_entry(
    metric: Metric, recorded: list[float], now: list[float], leads: bool
) -> Comparison:
    """The screen. Noise only adds time, so the entry's best process saw the code itself."""
    old = metric.best_first(recorded)[0] if leads else median(recorded)
    ranked = metric.best_first(now)
    alike = [
        v
        for v in ranked
        if not metric.is_worse(old, v) and not (leads and metric.is_better(old, v))
    ]
    new = (alike or ranked)[0]
    outcome: Outcome = "pass" if alike else "inconclusive"
    return Comparison(metric, old, new, outcome, "screen", _reach(new, recorded), recorded, now)


def _reach(new: float, recorded: list[float]) -> tuple[float, float] | None:
    return (new / max(recorded), new / min(recorded)) if min(new, *recorded) > 0 else None


def _vote(metric: Metric, pair: Pair, excuse: float) -> int:
    """What is past the limit, but by no more than other jobs could make it, abstains."""
    if not metric.is_worse(pair.old, pair.new):
        return -1
    return int(metric.is_worse(pair.old, pair.new, excuse))


def _by_pairs(metric: Metric, pairs: list[Pair], terms: Terms, leads: bool) -> Judged:
    olds, news = [pair.old for pair in pairs], [pair.new for pair in pairs]
    old, new, bounds = median(olds), median(news), None
    if min(olds + news) > 0:
        ratios = sorted(pair.new / pair.old for pair in pairs)
        wild = (len(ratios) - 3) // 4 if len(ratios) > 3 else 0
        new, bounds = old * median(ratios), (ratios[wild], ratios[-1 - wild])
    found = Comparison(metric, old, new, "pass", "pairs", bounds, olds, news)
    excuses = [policy.LOAD_MARGIN if pair.is_rough else 1.0 for pair in pairs]
    voters = list(zip(pairs, excuses, strict=True))
    is_worse = tally([_vote(metric, pair, excuse) for pair, excuse in voters], metric, terms)
    gains = [_sign(metric.is_better(pair.old, pair.new, excuse)) for pair, excuse in voters]
    is_better = tally(gains, metric, terms) if leads else False
    if is_worse or is_better:
        return Judged(replace(found, outcome="regressed" if is_worse else "improved"))
    has_room = len(pairs) < policy.MOST_PAIRS
    more: Want | None = ("profiles" if metric.profiled else "pair") if has_room else None
    if is_worse is None:
        return _undecided(found, more, f"its {len(pairs)} pairs of processes disagree")
    # A gain that the pairs cannot agree on is no reason to fail, and is dropped once it trails.
    return Judged(found, more if is_better is None and sum(gains) > 0 else None)


def _by_entry(screened: Comparison, evidence: Evidence, terms: Terms, leads: bool) -> Judged:
    """With no old code, today's best process stands against the entry's typical one."""
    metric, recorded, now = screened.metric, screened.old_values, screened.new_values
    best, old, new = (
        metric.best_first(recorded)[0],
        _typical(metric, recorded),
        metric.best_first(now)[0],
    )
    found = Comparison(metric, old, new, "pass", "entry", _reach(new, recorded), recorded, now)
    more: Want | None = "profile" if metric.profiled else "process"
    if not terms.confirms or len(now) >= policy.FALLBACK_PROCESSES:
        more = None
    is_timed = evidence.feels_the_machine(metric)
    is_noisy = is_timed and leads and metric.is_worse(best, old)
    if not metric.is_worse(best if is_noisy else old, new):
        far = policy.UNEXPLAINED * evidence.slowness
        if is_timed and metric.is_worse(old, _typical(metric, now), far):
            return _undecided(found, more, f"most of its {len(now)} processes were far slower")
        is_better: bool | None = leads and not _has_a_faster_machine(metric, evidence)
        is_better = is_better and _beats(metric, best, now, terms)
        found.outcome = "improved" if is_better else "pass"
        return Judged(found, more if is_better is None else None)
    if more:
        return _undecided(found, more)
    if is_timed and not metric.is_worse(old, new, _noise(metric, evidence, recorded, is_noisy)):
        return _undecided(found, None, _NOISY)
    if is_timed and not metric.is_worse(old, new, evidence.excuse):
        return _undecided(found, None, _SLOW_MACHINE)
    return Judged(replace(found, outcome="regressed"))


def _beats(metric: Metric, best: float, now: list[float], terms: Terms) -> bool | None:
    """Luck must not be accepted into a baseline, though a comparison of files may show it."""
    gains = [_sign(metric.is_better(best, value)) for value in now]
    return sum(gains) > 0 if terms.mode in ("update", "compare") else tally(gains, metric, terms)


def _noise(metric: Metric, evidence: Evidence, recorded: list[float], is_noisy: bool) -> float:
    """How much worse than its typical process an entry may be. Its worst may have been wild."""
    entry, ranked, typical = evidence.entry, metric.best_first(recorded), _typical(metric, recorded)
    spread = _factor(ranked[-2:][0], typical)
    if entry and entry.processes < policy.PROCESSES_THAT_SHOW_NOISE:
        spread = 1 + entry.noise.get("min", 1)
    return max(min(spread, 1 + policy.MOST_NOISE), _factor(typical, ranked[0]) if is_noisy else 1)
