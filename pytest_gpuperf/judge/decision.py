"""The one place where verdicts are assigned, for every mode and command."""

from collections.abc import Iterator, Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from .. import policy
from ..model import Comparison, Verdict
from ..units import change
from . import entry, rule, vote, wording
from .inputs import TIMING, Conditions, Finding, GateOptions, Judged, Kind, Series, Wants

_WORST_FIRST = get_args(Verdict)
# Some metrics are read only under a profiler.
_PROFILED: dict[Kind, Kind] = {"process": "profile", "pair": "profiles", "full pair": "profiles"}


class Decision(Struct, frozen=True):
    verdict: Verdict
    reason: str
    # The one that speaks for the main metrics comes first.
    comparisons: Sequence[Comparison]
    is_final: bool
    is_recordable: bool
    update_reason: str
    notes: Sequence[str]
    needs_full_pairs: bool
    # The evidence that could still change it.
    wants: Wants

    @property
    def shown(self) -> Comparison | None:
        return next((c for c in self.comparisons if c.metric.leads and not c.is_budget), None)


def decide(
    main: Sequence[Series],
    others: Sequence[Series],
    premises: Sequence[Finding],
    conditions: Conditions,
    options: GateOptions,
) -> Decision:
    """Every check has its say, so that none can hide another. The worst names the verdict.

    `main` is a figure, or a timer's latencies with the steadiest first. If it is empty, the first
    of the `premises` says why.
    """
    judged = [rule.judge(each, conditions, options) for each in main]
    lead, findings = None, []
    if judged:
        at = _most_telling([each.comparison for each in judged])
        lead = _unless_put_off(judged[at], judged)
        findings.append(_finding(lead, main[at], conditions, options))
        is_settled = lead.comparison.outcome == "regressed"
        for other in (each for each in judged if each is not judged[at]):
            wants = {} if is_settled else other.wants
            findings.append(Finding("pass", wants=wants, comparison=other.comparison))
    findings += premises
    findings += _of_the_doubts(main, conditions, options)
    for series in others:
        found = rule.judge(series, conditions, options)
        findings.append(_finding(found, series, conditions, options))

    verdict = min((found.verdict for found in findings), key=_WORST_FIRST.index)
    is_final = any(found.is_final for found in findings)
    is_sound = conditions.is_fit_to_record and findings[0].verdict != "inconclusive"
    update_reason = next((found.update_reason for found in findings if found.update_reason), "")
    if options.mode == "update" and main and main[0].metric.kind == "latency":
        update_reason = update_reason or entry.why_record_anew(main[0], conditions)
    notes = [found.note for found in findings if found.note]
    return Decision(
        verdict=verdict,
        reason=_reasons(findings, verdict),
        comparisons=_distinct([found.comparison for found in findings if found.comparison]),
        is_final=is_final,
        is_recordable=not is_final and (options.mode == "update" or is_sound),
        update_reason=update_reason,
        notes=[*notes, *(wording.notes(lead, conditions) if lead else ())],
        needs_full_pairs=bool(lead and lead.needs_full_pairs),
        wants=_wants(findings, conditions, options),
    )


def _most_telling(found: Sequence[Comparison]) -> int:
    """The steadiest of the worst, unless the host lost far more than the device's clock saw."""
    for outcome in ("regressed", "inconclusive"):
        if worst := [at for at, each in enumerate(found) if each.outcome == outcome]:
            first, last = found[worst[0]], found[worst[-1]]
            is_larger = last.new - last.old > policy.MORE_ON_THE_HOST * (first.new - first.old)
            return worst[-1] if is_larger and last.metric.clock != first.metric.clock else worst[0]
    return 0


def _unless_put_off(lead: Judged, every: Sequence[Judged]) -> Judged:
    """Work that was only moved into a few of the calls is no improvement."""
    means = (each.comparison for each in every if each.comparison.metric.statistic == "mean")
    if lead.comparison.outcome == "improved" and any(mean.new >= mean.old for mean in means):
        return replace(lead, comparison=replace(lead.comparison, outcome="pass"))
    return lead


def _finding(
    judged: Judged, series: Series, conditions: Conditions, options: GateOptions
) -> Finding:
    found, metric = judged.comparison, judged.comparison.metric
    if found.outcome == "regressed" and metric.depends_on_machine_speed and not metric.profiled:
        is_disturbed = conditions.all_disturbed and found.judged_by != "pairs"
        if is_disturbed or conditions.doubt(lambda doubt: doubt.spoils_every_process):
            found = replace(found, outcome="inconclusive")
            judged = replace(judged, comparison=found)
    found = replace(found, reason=wording.reason(judged, series, conditions, options))
    update_reason, note = "", wording.why_by_entry(judged, options)
    if found.outcome in ("regressed", "improved") and not found.is_budget:
        update_reason = found.reason or str(found)
        if metric.kind == "latency":
            update_reason = f"{change(found.ratio or 1)} ({metric.statistic})"
    elif metric.kind == "resource" and not found.is_budget:
        update_reason = str(found) if metric.is_better(found.old, found.new) else ""
        if update_reason and options.mode == "gate":
            note = f"{found}. Keep the gain with --gpuperf-update"
    wants = {_PROFILED[k] if metric.profiled else k: count for k, count in judged.wants.items()}
    is_final = found.is_budget and found.outcome != "pass"
    return Finding(found.outcome, found.reason, is_final, wants, note, update_reason, found)


def _of_the_doubts(
    main: Sequence[Series], conditions: Conditions, options: GateOptions
) -> Iterator[Finding]:
    doubt = conditions.doubt
    if conditions.failure:
        yield Finding("failed", conditions.failure, is_final=True)
    if question := doubt(lambda d: d.is_about_the_code):
        yield Finding("inconclusive", question, is_final=True)
    elif conditions.all_disturbed and not (main and main[0].pairs):
        can_pair = options.confirms and main and main[0].can_pair
        wants: Wants = vote.first_pairs(policy.GREEN_VOTES) if can_pair else {"process": 1}
        if cause := doubt(lambda d: d.kind in ("busy", "tenant")):
            yield Finding("inconclusive", cause, wants=wants)
    if options.mode == "update" and (cause := doubt(lambda d: d.kind in ("tracer", "drift"))):
        yield Finding("inconclusive", cause, is_final=True)


def _distinct(found: Sequence[Comparison]) -> list[Comparison]:
    """Once pairs vote on the median in place of the fastest call, it would be there twice."""
    first: dict[object, Comparison] = {}
    for each in found:
        first.setdefault((each.metric.name, each.metric.title, each.is_budget), each)
    return list(first.values())


def _wants(findings: Sequence[Finding], conditions: Conditions, options: GateOptions) -> Wants:
    if not options.is_live or conditions.failure:
        return {}
    useless: list[Kind] = ["profile", "profiles"] if conditions.profile_failure else []
    if options.exhausted or conditions.doubt(lambda doubt: doubt.spoils_every_process):
        useless += TIMING
    # In rising order, so that the largest count of each kind stays.
    asked = sorted((count, kind) for found in findings for kind, count in found.wants.items())
    return {kind: count for count, kind in asked if count > 0 and kind not in useless}


def _reasons(findings: Sequence[Finding], verdict: Verdict) -> str:
    """A line for each thing that is wrong. Having nothing to compare with is said only alone."""
    ranked = sorted(findings, key=lambda f: (not f.is_final, _WORST_FIRST.index(f.verdict)))
    worst = next(found.reason for found in ranked if found.verdict == verdict)
    wrong = (f.reason for f in ranked if f.reason and f.verdict not in ("new", "reference"))
    return worst if verdict == "failed" else "\n".join(dict.fromkeys(wrong)) or worst
