"""The one place where verdicts are assigned, for every mode and command."""

from dataclasses import dataclass
from typing import get_args

from msgspec.structs import replace

from ..causes import profiles
from ..causes import slowdown as causes
from ..records import Entry, Profile, Result, Statistic, Verdict
from ..units import percent
from . import checks, deltas, latency, order, strict, watch
from .evidence import TOO_LOADED_TO_RECORD, Evidence, Terms
from .findings import Finding, is_loaded

_CHECKS = (
    checks.outcome,
    checks.trust,
    checks.recording,
    checks.budget,
    checks.speedup,
    checks.memory,
    checks.precision,
)
_WORST_FIRST = get_args(Verdict)
_IN_ORDER = "it is slower only after the tests before it, so look for state that they leave behind"
_MOVED = (
    "compared on the host clock: part of the work is, or was, off the device's. "
    "See where with --gpuperf-profile"
)
_OTHER_MODEL = (
    "the model or its options changed, and are judged like code. Check that you meant that"
)


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reason: str
    notes: list[str]
    binding: bool
    allowed: bool
    fails: bool
    recordable: bool
    # Why an update would replace the old entry; empty if it would keep it.
    outdates: str
    # Whether another process could change it, and whether that must run the earlier tests first.
    wants_more: bool
    wants_earlier_tests: bool
    wants_profile: bool
    delta: deltas.Delta | None
    causes: list[str]
    # What counted.
    evidence: Evidence


def decide(evidence: Evidence, terms: Terms) -> Decision:
    """Every check has its say, so that none can hide another. The worst names the verdict."""
    notes = []
    if in_order := order.depends_on_order(evidence):  # as it was recorded, and as it is run
        evidence = evidence.only(evidence.in_order)
    timing = latency.check(evidence, terms)
    others = filter(None, (check(evidence, terms) for check in _CHECKS))
    comparable = timing.verdict not in ("reference", "incomparable") and not evidence.old_unusable
    watched = watch.check(evidence, terms, comparable=comparable)
    findings = [timing, *others, *watched]
    findings.sort(key=lambda found: _WORST_FIRST.index(found.verdict))
    is_regressed = findings[0].verdict == "regressed"
    if evidence.profile_failure and not evidence.profiles:
        notes.append(f"{evidence.profile_failure}. Make it pass under a profiler to see causes")
    if in_order == "slower" and timing.verdict != "pass":
        notes.append(_IN_ORDER)
    if timing.delta and timing.delta.clock != evidence.new.clock and not evidence.foreign:
        notes.append(_MOVED)

    if evidence.turn_ratios and evidence.old and evidence.old.model != evidence.new.model:
        notes.append(_OTHER_MODEL)

    binding = any(found.binding for found in findings)
    recordable = not binding and _is_sound(evidence, terms, timing)
    offences = [found for found in findings if _offends(found, terms)]
    allowed = bool(offences) and not any(found.binding for found in offences)
    allowed = allowed and strict.matches(evidence.new.key, terms.allow)
    wants_more = not evidence.failure and any(found.wants_more for found in findings)
    # A first suspicion is checked in order at once, or a process without them would clear it.
    is_first = sum(evidence.in_order) == 1 and not evidence.turn_ratios
    has_use_for_one = terms.profiles_all or (recordable if terms.mode == "update" else is_regressed)
    wants_profile = has_use_for_one and not evidence.profiles
    wants_profile |= any(found.wants_profile for found in findings)
    slower = timing.delta if timing.verdict == "regressed" else None
    return Decision(
        verdict=findings[0].verdict,
        reason=_reasons(findings),
        notes=notes + [found.note for found in findings if found.note],
        binding=binding,
        allowed=allowed,
        fails=not recordable if terms.mode == "update" else bool(offences) and not allowed,
        recordable=recordable,
        outdates=next((f.outdates for f in findings if f.outdates), "")
        or _narrows(evidence, terms),
        wants_more=wants_more,
        wants_earlier_tests=wants_more
        and (bool(in_order) or (is_first and order.is_slow_in_order(evidence))),
        wants_profile=wants_profile and evidence.can_profile(terms),
        delta=timing.delta,
        causes=causes.of(evidence, slower) if is_regressed else [],
        evidence=evidence,
    )


def _reasons(findings: list[Finding]) -> str:
    """A line for each thing that is wrong. Having nothing to compare with is said only alone."""
    if findings[0].verdict == "failed":
        return findings[0].reason
    wrong = [f for f in findings if f.reason and f.verdict not in ("new", "reference")]
    binding_first = sorted(wrong, key=lambda found: not found.binding)
    return "\n".join(dict.fromkeys(f.reason for f in binding_first)) or findings[0].reason


def _offends(finding: Finding, terms: Terms) -> bool:
    if finding.verdict in ("failed", "regressed", "incomparable"):
        return True
    # A ref cannot have what this very change adds.
    is_unchecked = finding.verdict in ("inconclusive", "reference") or (
        finding.verdict == "new" and terms.mode != "against"
    )
    return terms.strict and is_unchecked


def _is_sound(evidence: Evidence, terms: Terms, timing: Finding) -> bool:
    if terms.mode == "update":  # its own check has seen to that
        return True
    too_loaded = is_loaded(evidence) and evidence.load >= TOO_LOADED_TO_RECORD
    is_disturbed = evidence.all_disturbed or too_loaded or evidence.doubt("tracer")
    return not is_disturbed and timing.verdict != "inconclusive"


def _narrows(evidence: Evidence, terms: Terms) -> str:
    """A quieter recording is worth taking, unless it would let a slowdown through."""
    old, new = evidence.old, evidence.new
    if terms.mode != "update" or old is None or not (found := deltas.deltas(evidence, old)):
        return ""
    delta = found[0]
    noise = deltas.noise(new, delta.clock, delta.statistic)
    narrower = deltas.limit(delta.statistic, delta.new_s, evidence.settings, noise)
    if narrower <= delta.limit / 2 and delta.ratio * (1 + narrower) <= 1 + delta.limit:
        return f"limit narrowed from {percent(delta.limit)} to {percent(narrower)}"
    return ""


def result_of(decision: Decision, subject: Result) -> Result:
    """`subject`, which says what was timed, with the decision's verdict and figures."""
    evidence, delta = decision.evidence, decision.delta
    old, new = evidence.old, evidence.new
    clock = delta.clock if delta else new.clock
    usual: Statistic = "min" if "min" in new.seconds[clock] else "median"
    is_judged = delta is not None and delta.limit != float("inf")
    return replace(
        subject,
        verdict=decision.verdict,
        reason=decision.reason,
        notes=list(dict.fromkeys(subject.notes + decision.notes)),
        causes=decision.causes,
        profile=_short_profile(new),
        old_profile=_short_profile(old) if new.profile else None,
        binding=decision.binding,
        allowed=decision.allowed,
        fails=decision.fails,
        clock=clock,
        median_s=new.median_s,
        statistic=delta.statistic if delta else usual,
        baseline_s=delta.old_s if delta else None,
        now_s=delta.new_s if delta else min(new.seconds[clock][usual]),
        ratio=delta.ratio if delta else None,
        ratio_interval=(delta.low, delta.high) if delta and is_judged else None,
        limit=delta.limit if delta and is_judged else None,
        noisy=bool(delta and delta.noisy),
        tolerance=evidence.settings.tolerance,
        floor_s=evidence.settings.floor_s,
        processes=new.processes,
        old_seconds=old.seconds if old else {},
        new_seconds=new.seconds,
        entry=replace(new, profile=_short_profile(new)) if decision.recordable else None,
    )


def _short_profile(entry: Entry | None) -> Profile | None:
    return profiles.shortened(entry.profile) if entry and entry.profile else None
