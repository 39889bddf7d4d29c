"""A variant takes turns with its reference, in two fresh processes of the new code."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from ..model import Trial
from .case import Case, PairResult, ProcessResult, Step


@dataclass(frozen=True)
class Match:
    """Some timers of one test, each with the name of its reference among those of another."""

    step: Step
    reference_step: Step
    references: Mapping[str, str]
    # The ratio of times that the turns must tell it from.
    threshold: float

    @property
    def can_take_turns(self) -> bool:
        """A program, or a fixed number of calls, has its own number of turns."""
        cases = filter(None, (self.step.case, self.reference_step.case))
        every = (found for case in cases for found in case.trial.measurements)
        return not any(m.settings.calls or (m.is_reported and not m.metric) for m in every)


def match_of(
    step: Step,
    timers: Collection[str],
    references: Mapping[str, tuple[Case, str]],
    steps: Mapping[Case, Step],
) -> Match:
    """Timers whose reference is in yet another test wait for their next turn."""
    assert step.case
    first = next(timer for timer in references if timer in timers)
    other, required = references[first][0], step.case.trial.variants[first].required_speedup
    names = {t: name for t, (case, name) in references.items() if t in timers and case is other}
    return Match(step, steps[other], names, 1 / (required or 1))


def book(case: Case, match: Match, ended: PairResult, offsets: Mapping[str, int]) -> None:
    """`offsets` has how many turns the reference had taken before each timer's first."""
    reference, own, theirs = match.reference_step.case, ended.new, ended.old
    assert reference and own and theirs
    case.failure = case.failure or case.fault_in(own, match.references, False)
    wanted = set(match.references.values())
    reference.failure = reference.failure or reference.fault_in(theirs, wanted, False)
    if case.failure or reference.failure or not (own.trial and theirs.trial):
        return
    for timer, name in match.references.items():
        offset = offsets.get(timer)
        old = _as_the_old_side(theirs.trial, name, timer, offset)
        result = ProcessResult(own.trial, [timer], True, old, [timer], offset is not None)
        case.beside_reference.append(result)


def _as_the_old_side(trial: Trial, name: str, timer: str, offset: int | None) -> Trial:
    found = trial.measurement_of(name)
    turns_s = {} if offset is None else {c: each[offset:] for c, each in found.turns_s.items()}
    return replace(trial, measurements=[replace(found, timer=timer, turns_s=turns_s)])
