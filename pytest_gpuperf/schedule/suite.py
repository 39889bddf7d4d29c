"""The timed tests of a run, each put before the judge with its entry and its rivals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import policy
from ..evidence.checks import decision_on
from ..evidence.evidence import Evidence
from ..evidence.result import result_of
from ..judge.decision import Decision
from ..judge.inputs import GateOptions, Kind, Wants
from ..judge.vote import first_pairs
from ..model import (
    MATRIX,
    TOLD_APART,
    Baseline,
    Entry,
    Hardware,
    Key,
    Measurement,
    Result,
    Variant,
    changed_software,
)
from .case import Case
from .gathering import evidence_of

_RED = "its test is red in any case, so no more time was spent on it"
# By kind, and then by timer: how many processes a test will probably need.
Needs = dict[Kind, dict[str, int]]


@dataclass(frozen=True)
class Judgement:
    case: Case
    evidence: Evidence
    decision: Decision
    options: GateOptions

    def result(
        self,
        notes: Sequence[str] = (),
        old_commit: str | None = None,
        code: str | None = None,
        differences: Sequence[str] = (),
        *,
        is_xfail: bool = False,
    ) -> Result:
        case, conditions, first = self.case, self.evidence.conditions, self.evidence.measurement
        assert first
        doubts = [*conditions.doubts, *(conditions.left_out if conditions.all_disturbed else ())]
        of_the_test = case.trial.notes if first.timer == case.trial.measurements[0].timer else []
        of_doubts = {doubt.kind: str(doubt) for doubt in doubts}.values()
        return result_of(
            self.evidence,
            self.decision,
            self.options,
            notes=[*case.notes, *of_the_test, *first.notes, *of_doubts, *notes],
            old_commit=old_commit,
            code=code,
            differences=differences,
            is_xfail=is_xfail,
        )


class Suite:
    def __init__(self, options: GateOptions) -> None:
        self.options = options
        self.cases: list[Case] = []
        self._baseline: Baseline | None = None
        self._entries: dict[Key, Entry] = {}
        # Each with the file that it is from.
        self.portable: dict[Key, tuple[Entry, Path]] = {}
        self._variants: dict[tuple[str, str, str], tuple[Case, str]] = {}
        self._timers = 0
        # The packages and drivers that its tests have used.
        self.environment: dict[str, str] = {}

    def use_portable_entries(self, baselines: Mapping[Path, Baseline]) -> None:
        """They serve where the run's own baseline has none. The newest wins."""
        found = [
            (e, path) for path, each in baselines.items() for e in each.entries if e.is_portable
        ]
        found.sort(key=lambda pair: str((pair[0].recording and pair[0].recording.time) or ""))
        self.portable = {entry.key: (entry, path) for entry, path in found}

    def use(self, baseline: Baseline | None) -> None:
        if baseline is not None and baseline is not self._baseline:
            self._baseline, self._entries = baseline, {e.key: e for e in baseline.entries}

    def add(self, case: Case) -> None:
        self.cases.append(case)
        self.environment |= case.trial.environment
        self._timers += len(case.timers)
        for timer, variant in case.trial.variants.items():
            self._variants[variant.group, variant.case, variant.name] = case, timer

    def entry(self, case: Case, timer: str) -> Entry | None:
        found = case.trial.measurement_of(timer)
        is_heir = found.former and found.former.blocks is not None
        entry = self._entry(case, timer, found.backend)
        return entry or (self._former_entry(case, found) if is_heir else None)

    def _former_entry(self, case: Case, found: Measurement) -> Entry | None:
        """One that format 3 recorded for all the kernels of this one's name."""
        entry = self._entry(case, found.former.timer, found.backend) if found.former else None
        return entry if entry and not entry.of(MATRIX) else None

    def _entry(self, case: Case, timer: str, backend: str) -> Entry | None:
        key = Key(case.trial.id, timer, backend)
        own = self._entries.get(key) or self._entries.get(key._replace(id=case.trial.former_id))
        return own or (self.portable[key][0] if key in self.portable else None)

    def other_file_of(self, entry: Entry) -> Path | None:
        found, path = self.portable.get(entry.key, (None, None))
        return path if found is entry else None

    def needs(self, case: Case, exhausted: str = "") -> Needs:
        """Each kind of evidence that could still matter."""
        if self._awaits_first_pair(case):
            return _by_kind({timer: self._first_wants(case, timer) for timer in case.timers})
        return _needs_of(self.judge(case, exhausted))

    def _first_wants(self, case: Case, timer: str) -> Wants:
        metric, wants = case.trial.measurement_of(timer).metric, dict[Kind, int]()
        if self._has_reference(case, timer) and not case.beside_reference:
            wants["variants"] = policy.GREEN_VOTES
        if timer in case.no_old or timer in case.no_pairs:
            return {**wants, "process": 1}
        return {**wants, **first_pairs(1 if metric and metric.exact else policy.GREEN_VOTES)}

    def settled(self, case: Case) -> list[Judgement] | None:
        """None while further evidence could matter."""
        if self._awaits_first_pair(case):
            return None
        return None if _needs_of(judgements := self.judge(case)) else judgements

    def _awaits_first_pair(self, case: Case) -> bool:
        return self.options.mode == "against" and not case.results and not case.failure

    def lacks_its_minimum(self, case: Case) -> bool:
        """Without so many processes, this mode would check or record nothing."""
        least = {"update": self.options.processes - 1, "against": policy.GREEN_VOTES}
        return len(case.results) < least.get(self.options.mode, 0)

    def judge(self, case: Case, exhausted: str = "") -> list[Judgement]:
        found = [self._judge(case, timer, exhausted) for timer in case.timers]
        is_red = any(j.decision.verdict == "regressed" and j.result().fails for j in found)
        if not (is_red and self.options.confirms):
            return found
        # Each timer still gets a first look, so that the report is whole.
        return [
            self._judge(case, timer, _RED)
            if sum(timer in result.timers for result in case.results) >= policy.GREEN_VOTES
            and judgement.decision.wants
            else judgement
            for timer, judgement in zip(case.timers, found, strict=True)
        ]

    def results(self, case: Case, exhausted: str = "") -> list[Result]:
        return [judgement.result() for judgement in self.judge(case, exhausted)]

    def awaits_reference(self, case: Case) -> bool:
        rivals = (v for v in case.trial.variants.values() if v.reference not in ("", v.name))
        return any(self._reference(variant) is None for variant in rivals)

    def references(self, case: Case) -> dict[str, tuple[Case, str]]:
        """By timer: the test and the timer that it takes turns with."""
        variants = case.trial.variants.items()
        return {timer: found for timer, v in variants if (found := self._reference(v))}

    def _reference(self, variant: Variant) -> tuple[Case, str] | None:
        found = self._variants.get((variant.group, variant.case, variant.reference))
        return None if variant.name == variant.reference else found

    def _has_reference(self, case: Case, timer: str) -> bool:
        found = (variant := case.trial.variants.get(timer)) and self._reference(variant)
        return bool(found and not found[0].failure)

    def _judge(self, case: Case, timer: str, exhausted: str) -> Judgement:
        entry, today = self.entry(case, timer), case.trial.environment
        before = next((result.old.environment for result in case.results if result.old), {})
        no_old = case.no_old.get(timer, "no baseline entry")
        if entry:
            before = entry.recording.environment if entry.recording else {}
            if entry.code is None:  # earlier formats did not say where a package came from
                today = {name: version.partition(" from ")[0] for name, version in today.items()}
        elif self._former_entry(case, case.trial.measurement_of(timer)):
            no_old = TOLD_APART
        hardware = self._baseline.hardware_of(entry) if self._baseline and entry else Hardware()
        evidence = replace(
            evidence_of(case, timer, self.options.mode),
            entry=entry,
            entry_hardware=hardware,
            no_old=no_old,
            has_reference=self._has_reference(case, timer),
            changed_software=changed_software(before, today),
        )
        options = replace(self.options, suite_size=self._timers, exhausted=exhausted)
        return Judgement(case, evidence, decision_on(evidence, options), options)


def _needs_of(judgements: Iterable[Judgement]) -> Needs:
    return _by_kind({each.evidence.new.timer: each.decision.wants for each in judgements})


def _by_kind(wants: Mapping[str, Wants]) -> Needs:
    needs: Needs = {}
    for timer, counts in wants.items():
        for kind in (kind for kind in counts if counts[kind] > 0):
            needs.setdefault(kind, {})[timer] = counts[kind]
    return needs
