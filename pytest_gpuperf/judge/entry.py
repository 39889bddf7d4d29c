"""What an entry can say by itself: it screens, and it decides where no valid pair does."""

from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from .. import policy
from ..model import Comparison, Metric, Outcome
from ..units import change
from .inputs import Conditions, GateOptions, Judged, Series, Wants
from .vote import Votes, votes_for_red

_NOISY = "its entry is too noisy, or of too few processes, to judge by. Record it anew when quiet"
_SLOW_MACHINE = "the machine is slower than when it was recorded. Run it again later"
_FAST_MACHINE = "the machine is faster than it was, which may hide a slowdown. Record it anew"
_MAY_BE_THE_MACHINE = "that may be the machine's doing, and no old code can show whether it is"


def typical(metric: Metric, values: Sequence[float]) -> float:
    return metric.best_first(values)[(len(values) - 1) // 2]


def screen(series: Series, options: GateOptions) -> Comparison:
    """Noise only adds time, so the entry's best process saw the code itself."""
    metric, recorded, now = series.metric, list(series.recorded), list(series.alone)
    old = metric.best(recorded) if series.is_lead or series.paired_metric else median(recorded)
    # Later processes are the fallback's: among many, one may be fast by luck.
    ranked = metric.best_first(now[:1] if options.confirms else now)
    within = (value for value in ranked if not metric.is_worse(old, value))
    alike = [value for value in within if not (series.is_lead and metric.is_better(old, value))]
    new = (alike or ranked)[0]
    outcome: Outcome = "pass" if alike else "inconclusive"
    return Comparison(metric, old, new, outcome, "screen", _reach(new, recorded), recorded, now)


def _reach(new: float, recorded: Sequence[float]) -> tuple[float, float] | None:
    return (new / max(recorded), new / min(recorded)) if min(new, *recorded) > 0 else None


def by_entry(
    series: Series, conditions: Conditions, options: GateOptions, slack: float = 1
) -> Judged:
    """Today's best process stands against the entry's typical one. `slack` convicts later."""
    metric, recorded, now = series.metric, list(series.recorded), series.reproduced
    best, old, new = metric.best(recorded), typical(metric, recorded), metric.best(now)
    found = Comparison(metric, old, new, "pass", "entry", _reach(new, recorded), recorded, now)
    unsure = replace(found, outcome="inconclusive")
    left = policy.FALLBACK_PROCESSES - len(now) if options.confirms else 0
    more: Wants = {"process": min(left, 2 * len(now))} if left > 0 else {}
    is_timed = metric.depends_on_machine_speed
    is_noisy = is_timed and series.is_lead and metric.is_worse(best, old)
    standard = best if is_noisy else old
    if not metric.is_worse(standard, new):
        if is_timed and options.confirms and _lags_the_machine(series, standard, conditions):
            return Judged(unsure, more, _FAST_MACHINE)
        far = policy.UNEXPLAINED * conditions.slowness
        if is_timed and metric.is_worse(old, typical(metric, now), far):
            return Judged(unsure, more, f"most of its {len(now)} processes were far slower")
        may_gain = series.is_lead and not (is_timed and conditions.machine_is_faster)
        is_better = may_gain and _beats(metric, best, now, options)
        found = replace(found, outcome="improved" if is_better else "pass")
        return Judged(found, more if is_better is None else {})
    if more:
        return Judged(unsure, more)
    for factor, obstacle in (
        (_noise(metric, recorded, is_noisy), _NOISY),
        (conditions.allowed_factor, _SLOW_MACHINE),
        (slack, _MAY_BE_THE_MACHINE),
    ):
        if is_timed and not metric.is_worse(old, new, factor):
            return Judged(unsure, {}, obstacle)
    return Judged(replace(found, outcome="regressed"))


def _lags_the_machine(series: Series, old: float, conditions: Conditions) -> bool:
    """A faster machine may hide a slowdown. Steady work, such as a wait, need not feel it."""
    metric = series.metric
    ranked, new = metric.best_first(series.recorded), metric.best(series.reproduced)
    feels_it = series.is_lead and metric.is_worse(ranked[0], ranked[-1])
    return feels_it and not series.pairs and metric.is_worse(old, new, 1 / conditions.sure_gain)


def _beats(metric: Metric, best: float, now: Sequence[float], options: GateOptions) -> bool | None:
    """Luck must not be accepted into a baseline, though a comparison of files may show it."""
    gains = [(1 if metric.is_better(best, value) else -1, False) for value in now]
    votes = Votes(gains, votes_for_red(metric, options))
    if options.mode in ("update", "compare") or votes.total < 0:
        return votes.total > 0
    return votes.outcome


def _noise(metric: Metric, recorded: Sequence[float], is_noisy: bool) -> float:
    """How much worse than its typical process an entry may be. Its worst may have been wild."""
    ranked, middle = metric.best_first(recorded), typical(metric, recorded)
    spread = 1 + policy.MOST_NOISE
    if len(recorded) >= policy.PROCESSES_THAT_SHOW_NOISE:
        spread = min(spread, _factor(ranked[-2], middle))
    return max(spread, _factor(middle, ranked[0]) if is_noisy else 1)


def _factor(one: float, other: float) -> float:
    return max(one / other, other / one) if one * other > 0 else 1.0


def why_record_anew(series: Series, conditions: Conditions) -> str:
    """Why a recording replaces a latency's entry that the code still meets. It never loosens."""
    metric, recorded, now = series.metric, series.recorded, series.alone
    if not recorded or len(now) < min(len(recorded), policy.PROCESSES_THAT_SHOW_NOISE):
        return ""
    if metric.is_better(min(recorded), median(now)):
        return f"{change(median(now) / min(recorded))} ({metric.statistic})"
    if metric.is_worse(min(now), median(now)):  # too unsteady to replace anything
        return ""
    was_unsteady = metric.is_worse(median(now), median(recorded))
    if was_unsteady and not metric.is_worse(min(recorded), min(now)):
        return "the new recording is steadier"
    shift = min(series.reproduced) / min(recorded)
    if shift > policy.UNEXPLAINED * conditions.slowness and not conditions.busy_share:
        return f"{change(shift)} ({metric.statistic}), on a machine that is no slower"
    return ""
