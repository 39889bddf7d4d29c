"""The timed tests of a run, and the evidence that they put before the engine."""

from dataclasses import replace

from msgspec import structs

from ..causes.slowdown import changed_software
from ..gate.decision import Decision, decide, result_of
from ..gate.evidence import Evidence, Terms, gather
from ..records import Baseline, Entry, Key, Result, Variant
from .case import Case


class Suite:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.cases: list[Case] = []
        self._baseline: Baseline | None = None
        self._entries: dict[Key, Entry] = {}
        self._variants: dict[tuple[str, str, str], tuple[Case, str]] = {}
        self._timers = 0

    def use(self, baseline: Baseline | None) -> None:
        if baseline is not None and baseline is not self._baseline:
            self._baseline, self._entries = baseline, {e.key: e for e in baseline.entries}

    def add(self, case: Case) -> None:
        self.cases.append(case)
        self._timers += len(case.timers)
        for timer, variant in case.trial.variants.items():
            self._variants[variant.group, variant.case, variant.name] = case, timer

    def decisions(self, case: Case, exhausted: str = "") -> list[Decision]:
        terms = replace(self.terms, suite_size=self._timers, exhausted=exhausted)
        return [decide(self._evidence(case, timer), terms) for timer in case.timers]

    def is_settled(self, case: Case) -> bool:
        decisions = self.decisions(case)
        wants_any = any(found.wants_more or found.wants_profile for found in decisions)
        return not self.awaits_pairing(case) and not wants_any

    def needs_timing(self, case: Case) -> bool:
        return self.awaits_pairing(case) or any(d.wants_more for d in self.decisions(case))

    def needs_profile(self, case: Case, exhausted: str) -> bool:
        return any(decision.wants_profile for decision in self.decisions(case, exhausted))

    def is_suspect(self, case: Case) -> bool:
        return any(d.wants_more or d.fails for d in self.decisions(case))

    def awaits_pairing(self, case: Case) -> bool:
        return self.terms.mode == "against" and not case.repeats and not case.failure

    def awaits_reference(self, case: Case) -> bool:
        required = (v for v in case.trial.variants.values() if v.required_speedup)
        return any(self._reference(variant) is None for variant in required)

    def references(self, case: Case) -> list[Case]:
        """The tests that this one must beat, and so is measured again with."""
        return [found[0] for v in case.trial.variants.values() if (found := self._reference(v))]

    def results(self, case: Case, exhausted: str) -> list[Result]:
        decisions = self.decisions(case, exhausted)
        subjects = [self._subject(case, timer) for timer in case.timers]
        return list(map(result_of, decisions, subjects))

    def _reference(self, variant: Variant | None) -> tuple[Case, str] | None:
        if variant and variant.required_speedup:
            return self._variants.get((variant.group, variant.case, variant.reference))
        return None

    def _measured(self, case: Case, timer: str) -> Evidence:
        own, fresh = case.own_observation(timer), case.fresh_observations(timer)
        if self.terms.mode != "against":
            return gather(case.trial, [own, *fresh], recording=self.terms.mode == "update")
        # The run's own pass took only a few samples, so it counts only until there are others.
        old = next((repeat.old for repeat in case.repeats if repeat.old), None)
        is_paired = timer not in case.no_old and timer not in case.old_unusable
        return gather(case.trial, fresh or [own], old if is_paired else None)

    def _evidence(self, case: Case, timer: str) -> Evidence:
        evidence = _with_profiles(self._measured(case, timer), case, timer)
        evidence = replace(evidence, failure=case.failure)
        if (found := self._reference(evidence.variant)) and not found[0].failure:
            evidence = replace(evidence, reference=self._measured(*found).new)
        if self.terms.mode == "against":
            olds = (repeat.old.environment for repeat in case.repeats if repeat.old)
            return replace(
                evidence,
                no_old=case.no_old.get(timer, ""),
                old_unusable=case.old_unusable.get(timer, ""),
                changed_software=changed_software(next(olds, {}), case.trial.environment),
            )
        if self._baseline and (old := self._entry(case, evidence.new.key)):
            recorded_with = self._baseline.recording_of(old).environment
            return replace(
                evidence,
                old=old,
                old_hardware=self._baseline.hardware_of(old),
                changed_software=changed_software(recorded_with, case.trial.environment),
            )
        return evidence

    def _entry(self, case: Case, key: Key) -> Entry | None:
        return self._entries.get(key) or self._entries.get(key._replace(id=case.trial.former_id))

    def _subject(self, case: Case, timer: str) -> Result:
        """What was timed, before any decision."""
        fresh = case.fresh_observations(timer) if self.terms.mode == "against" else []
        trial, first = case.trial, (fresh or [case.own_observation(timer)])[0].new
        old = self._entry(case, Key(trial.id, timer, first.backend))
        return Result(
            id=trial.id,
            timer=timer,
            backend=first.backend,
            clock=first.clock,
            median_s=first.median_s,
            now_s=first.median_s,
            first_call_s=first.first_call_s,
            error=trial.error,
            params=trial.params,
            extra_info=trial.extra_info,
            former_id=trial.former_id,
            old_commit=self._baseline.recording_of(old).commit if self._baseline and old else None,
            notes=case.notes + first.notes + list(map(str, first.doubts)),
            path=trial.path,
            line=trial.line,
            variant=trial.variants.get(timer),
            hardware=first.hardware,
            measurement=structs.replace(first, turns_s={}),
        )


def _with_profiles(evidence: Evidence, case: Case, timer: str) -> Evidence:
    new, old = (
        [done.by_timer[timer] for done in side if timer in done.by_timer]
        for side in (case.profiled, case.old_profiled)
    )
    tried = case.profiled + (case.old_profiled if evidence.old else [])
    failures = [done.failure or "it did not run" for done in tried if timer not in done.by_timer]
    return replace(
        evidence,
        new=structs.replace(evidence.new, profile=new[0] if new else None),
        old=evidence.old and structs.replace(evidence.old, profile=old[0] if old else None),
        profiles=new,
        old_profiles=old,
        profile_failure=f"it could not be profiled: {failures[0]}" if failures else "",
    )
