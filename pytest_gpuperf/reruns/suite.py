"""The timed tests of a run, and the evidence that they put before the engine."""

from dataclasses import replace

from msgspec import structs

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
        return not self.awaits_pairing(case) and not any(d.wants_more for d in self.decisions(case))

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
        evidence = replace(self._measured(case, timer), failure=case.failure)
        if (found := self._reference(evidence.variant)) and not found[0].failure:
            evidence = replace(evidence, reference=self._measured(*found).new)
        if self.terms.mode == "against":
            no_old, unusable = case.no_old.get(timer, ""), case.old_unusable.get(timer, "")
            return replace(evidence, no_old=no_old, old_unusable=unusable)
        key = evidence.new.key
        old = self._entries.get(key) or self._entries.get(key._replace(id=case.trial.former_id))
        if self._baseline and old:
            return replace(evidence, old=old, old_hardware=self._baseline.hardware_of(old))
        return evidence

    def _subject(self, case: Case, timer: str) -> Result:
        """What was timed, before any decision."""
        fresh = case.fresh_observations(timer) if self.terms.mode == "against" else []
        trial, first = case.trial, (fresh or [case.own_observation(timer)])[0].new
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
            former_id=trial.former_id,
            notes=case.notes + first.notes + [doubt.text for doubt in first.doubts],
            path=trial.path,
            line=trial.line,
            variant=trial.variants.get(timer),
            hardware=first.hardware,
            measurement=structs.replace(first, turns_s={}),
        )
