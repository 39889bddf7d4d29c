"""The one place where verdicts are assigned, for every mode and command."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import get_args

from msgspec.structs import replace

from .. import policy
from ..causes import profiles, slowdown
from ..model import Comparison, Entry, Metric, Profile, Result, Statistic, Verdict
from ..units import change
from . import latency, metrics, premises, rule, strict, wording
from .evidence import Evidence, Terms, Want
from .premises import Finding
from .rule import Judged

_WORST_FIRST = get_args(Verdict)


@dataclass(frozen=True)
class Decision:
    result: Result
    # The evidence that could still change it, or explain it.
    wants: frozenset[Want]


def decide(evidence: Evidence, terms: Terms, subject: Result) -> Decision:
    """Every check has its say, so that none can hide another. The worst names the verdict.

    `subject` says what was timed.
    """
    unjudged = latency.why_not_judged(evidence)
    timing = [unjudged] if unjudged else _of_latencies(evidence, terms)
    findings = [
        *timing,
        *premises.of_the_measurement(evidence, terms),
        *_of_other_metrics(evidence, terms, comparable=unjudged is None),
    ]
    verdict = min((found.verdict for found in findings), key=_WORST_FIRST.index)
    binding = any(found.binding for found in findings)
    is_recordable = not binding and (terms.mode == "update" or _is_sound(evidence, timing[0]))
    result = replace(
        _with_figures(subject, evidence, timing[0].comparison, is_recordable),
        verdict=verdict,
        reason=_reasons(findings, verdict),
        comparisons=[found.comparison for found in findings if found.comparison],
        binding=binding,
        outdates=next((f.outdates for f in findings if f.outdates), "")
        or _tightens(evidence, terms),
    )
    notes = [*subject.notes, *(found.note for found in findings if found.note)]
    if result.shown and not unjudged:
        notes += wording.notes(result.shown, evidence, terms)
    if evidence.profile_failure and not (evidence.new.profile or evidence.new.method == "reported"):
        notes.append(f"{evidence.profile_failure}. Make it pass under a profiler to see causes")
    result.notes = list(dict.fromkeys(notes))
    if verdict == "regressed":
        slower = result.shown if result.is_slower else None
        old = evidence.sides.old if evidence.sides and evidence.sides.old.profile else evidence.old
        result.causes = slowdown.of_ranks(
            subject.measurement.ranks_s if subject.measurement else []
        )
        result.causes += slowdown.of(old, evidence.new, slower, evidence.changed_software)
    return Decision(strict.held_to(result, terms), _wants(findings, result, evidence, terms))


def _finding(judged: Judged, evidence: Evidence, terms: Terms) -> Finding:
    found = judged.comparison
    if (
        found.outcome == "regressed"
        and evidence.feels_the_machine(found.metric)
        and not found.metric.profiled
    ):
        is_disturbed = evidence.all_disturbed and found.judged_by != "pairs"
        if is_disturbed or evidence.doubt("tracer", "unseen", "lag"):
            judged = Judged(found := replace(found, outcome="inconclusive"))
    found = replace(found, reason=wording.reason(judged, evidence, terms))
    outdates = note = ""
    if found.outcome in ("regressed", "improved") and not found.binding:
        outdates = found.reason or str(found)
        if found.metric.kind == "latency":
            outdates = f"{change(found.ratio or 1)} ({found.metric.statistic})"
    elif (
        found.metric.kind == "resource"
        and not found.binding
        and found.metric.is_better(found.old, found.new)
    ):
        outdates = str(found)
        note = f"{found}. Keep the gain with --gpuperf-update" if terms.mode == "gate" else ""
    binding = found.binding and found.outcome != "pass"
    return Finding(found.outcome, found.reason, binding, judged.wants, note, outdates, found)


def _of_latencies(evidence: Evidence, terms: Terms) -> list[Finding]:
    """One speaks for them all, and comes first."""
    assert evidence.old
    found = latency.judge(evidence, evidence.old, terms)
    lead = latency.most_telling(found)
    others = [judged for judged in found if judged is not lead]
    means = (j.comparison for j in others if j.comparison.metric.statistic == "mean")
    if lead.comparison.outcome == "improved" and any(mean.new >= mean.old for mean in means):
        lead = Judged(replace(lead.comparison, outcome="pass"))  # the work was only put off
    is_settled = lead.comparison.outcome == "regressed"
    return [
        _finding(lead, evidence, terms),
        *(
            Finding("pass", wants=None if is_settled else j.wants, comparison=j.comparison)
            for j in others
        ),
    ]


def _of_other_metrics(evidence: Evidence, terms: Terms, *, comparable: bool) -> Iterator[Finding]:
    old, new = evidence.old, evidence.new
    for metric, most in metrics.limits(evidence):
        yield _finding(rule.within(metric, most, evidence, terms), evidence, terms)
    for metric, before, now in metrics.precision(old, new) if old and not evidence.foreign else ():
        if metric.portable or not premises.why_foreign(evidence):
            judged = rule.exactly(metric, before, now, evidence.entry is None)
            yield _finding(judged, evidence, terms)
    if old and old.dtype and new.dtype and old.dtype != new.dtype:
        yield Finding("pass", outdates=f"its type went from {old.dtype} to {new.dtype}")
    if old and comparable:
        for metric in metrics.kept_off_the_chip(old, new):
            yield _finding(rule.compare(metric, evidence, terms), evidence, terms)
        yield Finding("pass", outdates=wording.changed_on_the_chip(old, new))
    for name in evidence.settings.watch:
        metric = metrics.watched(name, evidence.settings)
        if obstacle := premises.of_a_watch(name, metric, evidence, terms, comparable):
            yield obstacle
            continue
        found = _finding(rule.compare(metric, evidence, terms), evidence, terms)
        yield found
        if found.verdict == "pass" and new.of((busiest := metrics.busiest(name)).name):
            yield premises.of_the_busiest(busiest, evidence) or _finding(
                rule.compare(busiest, evidence, terms), evidence, terms
            )


def _wants(
    findings: list[Finding], result: Result, evidence: Evidence, terms: Terms
) -> frozenset[Want]:
    wants = {found.wants for found in findings if found.wants}
    has_use_for_one = (
        bool(result.entry) if terms.mode == "update" else result.verdict == "regressed"
    )
    new = evidence.new
    can_have_one = not (new.profile or new.method == "reported" or evidence.settings.calls)
    if (has_use_for_one or terms.profiles_all) and can_have_one:
        wants.add("profiles" if evidence.sides and terms.mode != "update" else "profile")
    if terms.exhausted or evidence.doubt("tracer", "unseen", "lag"):
        wants -= {"process", "pair"}
    if len(evidence.left_out) > policy.RETRIES + (
        0 if evidence.all_disturbed else evidence.new.processes
    ):
        wants -= {"process"}
    if evidence.profile_failure:
        wants -= {"profile", "profiles"}
    return frozenset(wants if terms.is_live and not evidence.failure else ())


def _reasons(findings: list[Finding], verdict: Verdict) -> str:
    """A line for each thing that is wrong. Having nothing to compare with is said only alone."""
    ranked = sorted(findings, key=lambda f: (not f.binding, _WORST_FIRST.index(f.verdict)))
    worst = next(found.reason for found in ranked if found.verdict == verdict)
    wrong = (f.reason for f in ranked if f.reason and f.verdict not in ("new", "reference"))
    return worst if verdict == "failed" else "\n".join(dict.fromkeys(wrong)) or worst


def _is_sound(evidence: Evidence, timing: Finding) -> bool:
    is_loaded = evidence.load >= policy.TOO_LOADED_TO_RECORD
    is_disturbed = evidence.all_disturbed or is_loaded or evidence.doubt("tracer")
    return not is_disturbed and timing.verdict != "inconclusive"


def _tightens(evidence: Evidence, terms: Terms) -> str:
    """Why a recording replaces an entry that the code still meets. It never loosens one."""
    old, new = evidence.entry, evidence.new
    if terms.mode != "update" or old is None or new.metric or not metrics.leading(evidence, old):
        return ""
    fastest = Metric.of_latency(
        new.clock, "min", evidence.settings.tolerance, evidence.settings.floor_s
    )
    recorded, now = (evidence.values(fastest, side) for side in (old, new))
    if not recorded or len(now) < min(len(recorded), policy.PROCESSES_THAT_SHOW_NOISE):
        return ""
    if fastest.is_better(min(recorded), median(now)):
        return f"{change(median(now) / min(recorded))} (min)"
    is_steady = not fastest.is_worse(min(now), median(now))
    if (
        is_steady
        and fastest.is_worse(median(now), median(recorded))
        and not fastest.is_worse(min(recorded), min(now))
    ):
        return "the new recording is steadier"
    is_lasting = latency.shift_of(evidence, fastest) > policy.UNEXPLAINED * evidence.slowness
    if is_steady and is_lasting and not evidence.load:
        return f"{change(min(now) / min(recorded))} (min), on a machine that is no slower"
    return ""


def _with_figures(
    subject: Result, evidence: Evidence, shown: Comparison | None, is_recordable: bool
) -> Result:
    new, sides = replace(evidence.new, profile=_short_profile(evidence.new)), evidence.sides
    usual: Statistic = "min" if "min" in new.seconds.get(new.clock, {}) else "median"
    metric = shown.metric if shown else new.metric or Metric.of_latency(new.clock, usual)
    alone = new.typical if new.metric else min(evidence.values(metric, new))
    now, is_time = shown.new if shown else alone, metric.unit == "s"
    is_paired = sides and shown and shown.judged_by == "pairs"
    old, counted = (sides.old, sides.new) if sides and is_paired else (evidence.old, new)
    shift = (
        latency.shift_of(evidence, metric) if is_paired and shown and shown.outcome == "pass" else 1
    )
    return replace(
        subject,
        clock=metric.clock or new.clock,
        statistic=metric.statistic,
        unit=metric.unit,
        better=metric.better,
        median_s=new.typical if is_time else None,
        now_s=now if is_time else None,
        value=now,
        baseline_s=shown.old if shown and is_time else None,
        baseline_value=shown and shown.old,
        ratio=shown and shown.ratio,
        ratio_interval=shown and shown.interval,
        limit=shown and shown.limit,
        judged_by=shown and shown.judged_by,
        shift=shift
        if metric.clock
        and (metric.is_worse(now, now * shift) or metric.is_better(now, now * shift))
        else None,
        noisy=bool(
            shown
            and shown.judged_by == "entry"
            and metric.is_worse(metric.best_first(shown.old_values)[0], shown.old)
        ),
        tolerance=evidence.settings.tolerance,
        floor_s=evidence.settings.floor_s if is_time else None,
        old_distribution_s=old.distribution_s if old else [],
        processes=counted.processes,
        old_seconds=old.seconds if old else {},
        new_seconds=counted.seconds,
        profile=new.profile,
        old_profile=(_short_profile(old) or _short_profile(evidence.old)) if new.profile else None,
        old_entry=evidence.entry and evidence.entry.digest,
        causes=[],
        entry=new if is_recordable else None,
        unrecorded=None if is_recordable else new,
    )


def _short_profile(entry: Entry | None) -> Profile | None:
    return profiles.shortened(entry.profile) if entry and entry.profile else None
