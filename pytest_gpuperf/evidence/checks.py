"""Everything that is gated of one timer or figure, put before the judge."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from .. import policy
from ..judge.decision import Decision, decide
from ..judge.inputs import Finding, GateOptions, Series, Wants
from . import budgets, kernels, latencies, likeness, precision, streams, variants, watches
from .evidence import Evidence


def decision_on(
    evidence: Evidence, options: GateOptions, known: Sequence[Finding] = ()
) -> Decision:
    """`known` is what an earlier run found, and this evidence cannot show again."""
    evidence = kernels.in_its_entrys_terms(evidence)
    main = latencies.of(evidence, evidence.old) if evidence.old else []
    unjudged = likeness.why_not_judged(evidence, shares_a_clock=bool(main))
    checks = [*filter(None, [unjudged]), *known, *_checks(evidence, options, not unjudged)]
    conditions, versions = evidence.conditions, kernels.other_compiler(evidence)
    software = ", ".join(evidence.changed_software)
    conditions = dataclasses.replace(
        conditions,
        probes=evidence.probes(),
        stand_in=conditions.stand_in or (software and f"the software changed: {software}"),
        stale=versions and f"the compiler changed ({versions})",
    )
    others = [check for check in checks if isinstance(check, Series)]
    premises = [check for check in checks if isinstance(check, Finding)]
    decision = decide([] if unjudged else main, others, premises, conditions, options)
    return replace(decision, wants=_wants(decision, evidence, options))


def _checks(
    evidence: Evidence, options: GateOptions, is_comparable: bool
) -> Iterator[Series | Finding]:
    old, new = evidence.old, evidence.new
    if evidence.unlike:
        yield Finding("inconclusive", evidence.unlike)
    if evidence.is_unproven:
        yield Finding("pass", wants={"plain": 1})
    if options.mode == "update":
        needed = 1 if new.metric and new.metric.exact else options.processes
        if (missing := needed - evidence.sound_processes) > 0:
            left_out = evidence.conditions.left_out
            reason = str(left_out[-1]) if left_out else options.exhausted
            yield Finding("inconclusive", reason, is_final=True, wants={"process": missing})
    yield from budgets.checks(evidence)
    yield from variants.checks(evidence, options)
    if old and not evidence.foreign:
        yield from precision.of_the_types(old, new)
    if old and not likeness.why_foreign(evidence):
        yield from precision.of_the_error(evidence, old)
    if old and is_comparable:
        yield from latencies.of_the_host(evidence, old, options)
        yield from kernels.checks(evidence, options) if new.compiler else ()
        yield from streams.checks(evidence, old)
    for name in evidence.settings.watch:
        yield from watches.checks(name, evidence, options, is_comparable=is_comparable)


def _wants(decision: Decision, evidence: Evidence, options: GateOptions) -> Wants:
    wants, new, conditions = dict(decision.wants), evidence.new, evidence.conditions
    if len(conditions.left_out) > policy.RETRIES + evidence.sound_processes:
        wants.pop("process", None)
    is_update = options.mode == "update"
    has_a_use = decision.is_recordable if is_update else decision.verdict == "regressed"
    is_asked_for = options.profiles == "all" or (has_a_use and options.profiles == "regressed")
    # A load's profile takes seconds, and is of use only beside that of the old code.
    is_sampled = evidence.measurement and evidence.measurement.is_of_a_load and not is_update
    has_no_call = (new.method == "reported" and not is_sampled) or evidence.settings.calls
    has_failed = conditions.failure or conditions.profile_failure
    if is_asked_for and options.is_live and not (new.profile or has_no_call or has_failed):
        wants["profiles" if evidence.sides and not is_update else "profile"] = 1
    return wants
