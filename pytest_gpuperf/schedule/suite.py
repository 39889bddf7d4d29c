"""The timed tests of a run, each put before the engine with its entry and its rivals."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from ..judge.decision import Decision, decide
from ..judge.evidence import Evidence, Terms, Want
from ..model import (
    Baseline,
    Entry,
    Hardware,
    Key,
    Result,
    Variant,
    changed_software,
    environment_of,
)
from .case import Case, measurement_in
from .gathering import Gathered

_IN_ORDER = "its speed may depend on the tests before it, so look for state that they leave behind"


class Suite:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.cases: list[Case] = []
        self._baseline: Baseline | None = None
        self._entries: dict[Key, Entry] = {}
        self._borrowed: dict[Key, Entry] = {}
        self._variants: dict[tuple[str, str, str], tuple[Case, str]] = {}
        self._timers = 0

    def borrow(self, baselines: Iterable[Baseline]) -> None:
        """Their portable entries serve where the run's own baseline has none. The newest wins."""
        portable = (entry for each in baselines for entry in each.entries if entry.is_portable)
        dated = sorted(portable, key=lambda e: str((e.recording and e.recording.time) or ""))
        self._borrowed = {entry.key: entry for entry in dated}

    def use(self, baseline: Baseline | None) -> None:
        if baseline is not None and baseline is not self._baseline:
            self._baseline, self._entries = baseline, {e.key: e for e in baseline.entries}

    def add(self, case: Case) -> None:
        self.cases.append(case)
        self._timers += len(case.timers)
        for timer, variant in case.trial.variants.items():
            self._variants[variant.group, variant.case, variant.name] = case, timer

    def entry(self, case: Case, timer: str) -> Entry | None:
        key = Key(case.trial.id, timer, measurement_in(case.trial, timer).backend)
        own = self._entries.get(key) or self._entries.get(key._replace(id=case.trial.former_id))
        return own or self._borrowed.get(key)

    def wants(self, case: Case, exhausted: str = "") -> dict[Want, set[str]]:
        """Each kind of evidence that could still matter, with the timers that ask for it."""
        if self.terms.mode == "against" and not case.repeats and not case.failure:
            return {"process" if case.no_old or case.no_pairs else "pair": set(case.timers)}
        wanted = defaultdict(set)
        for timer in case.timers:
            for want in self._decide(case, timer, exhausted).wants:
                wanted[want].add(timer)
        return wanted

    def results(self, case: Case, exhausted: str = "") -> list[Result]:
        return [self._decide(case, timer, exhausted).result for timer in case.timers]

    def depends_on_order(self, case: Case) -> bool:
        return any(Gathered(case, timer, self.terms).depends_on_order for timer in case.timers)

    def awaits_reference(self, case: Case) -> bool:
        required = (v for v in case.trial.variants.values() if v.required_speedup)
        return any(self._reference(variant) is None for variant in required)

    def references(self, case: Case) -> list[Case]:
        """The tests that this one must beat, and so is measured again with."""
        return [found[0] for v in case.trial.variants.values() if (found := self._reference(v))]

    def _reference(self, variant: Variant | None) -> tuple[Case, str] | None:
        if variant and variant.required_speedup:
            return self._variants.get((variant.group, variant.case, variant.reference))
        return None

    def _decide(self, case: Case, timer: str, exhausted: str) -> Decision:
        gathered = Gathered(case, timer, self.terms)
        evidence = self._in_context(gathered.evidence(), case, timer)
        terms = replace(self.terms, suite_size=self._timers, exhausted=exhausted)
        decision = decide(evidence, terms, _subject(case, gathered, evidence))
        if gathered.depends_on_order and decision.result.is_slower:
            decision.result.notes.append(_IN_ORDER)
            decision.result.depends_on_order = True
        return decision

    def _in_context(self, evidence: Evidence, case: Case, timer: str) -> Evidence:
        if (rival := self._reference(evidence.variant)) and not rival[0].failure:
            evidence = replace(evidence, reference=Gathered(*rival, self.terms).evidence().new)
        before = next((repeat.old.environment for repeat in case.repeats if repeat.old), {})
        if entry := self.entry(case, timer):
            before = environment_of([entry], {})
            hardware = self._baseline.hardware_of(entry) if self._baseline else Hardware()
            evidence = replace(evidence, entry=entry, entry_hardware=hardware)
        return replace(evidence, changed_software=changed_software(before, case.trial.environment))


def _subject(case: Case, gathered: Gathered, evidence: Evidence) -> Result:
    """What was timed, before any decision."""
    trial, first = case.trial, gathered.first
    doubts = [*evidence.doubts, *(evidence.left_out if evidence.all_disturbed else ())]
    return Result(
        id=trial.id,
        timer=first.timer,
        backend=first.backend,
        clock=first.clock,
        median_s=None,
        now_s=None,
        first_call_s=None if first.is_reported else first.first_call_s,
        error=evidence.new.error,
        params=trial.params,
        extra_info=trial.extra_info,
        former_id=trial.former_id,
        old_commit=evidence.entry.recording.commit
        if evidence.entry and evidence.entry.recording
        else None,
        notes=case.notes
        + (trial.notes if first.timer == case.timers[0] else [])
        + first.notes
        + list({doubt.kind: str(doubt) for doubt in doubts}.values()),
        path=trial.path,
        line=trial.line,
        variant=evidence.variant,
        hardware=first.hardware,
        measurement=structs.replace(first, turns_s={}),
    )
