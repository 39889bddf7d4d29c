"""One timed test, and all that has been measured of it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from ..model import Profile, Trial
from ..processes.messages import Finished


@dataclass(frozen=True, eq=False)
class ProcessResult:
    """The test in a fresh process and, in a pair, in the old code beside it."""

    new: Trial
    # The timers that it was run for.
    timers: Collection[str]
    # Whether it ran as the run itself did: after the earlier tests, with the user's allocator.
    is_full: bool = True
    old: Trial | None = None
    # Those of its timers for which that was the right old code.
    paired: Collection[str] = ()
    took_turns: bool = False


@dataclass(frozen=True)
class PairResult:
    """How one test ended on each side. The new one is not measured if the old one lacks it."""

    new: Finished | None
    old: Finished | None = None
    # The timers that took turns. None where the sides ran one after the other.
    took_turns: Collection[str] | None = None


@dataclass(eq=False)
class Case:
    trial: Trial
    failure: str = ""
    # Whether the test has further timers, which are left out.
    is_partial: bool = False
    # How its sides differ in more, or in less, than the change.
    unlike: str = ""
    results: list[ProcessResult] = field(default_factory=list)
    # Of its variants, with the reference in place of the old code.
    beside_reference: list[ProcessResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # How a run as under plain pytest went. None until there has been one.
    passed_plainly: bool | None = None
    # The rest is by timer. The profiles of each side, and why there can be no more:
    profiles: dict[str, list[Profile]] = field(default_factory=dict)
    old_profiles: dict[str, list[Profile]] = field(default_factory=dict)
    no_profile: dict[str, str] = field(default_factory=dict)
    # Why it has no old code to take turns with: because it is new, or for any other reason.
    no_old: dict[str, str] = field(default_factory=dict)
    no_pairs: dict[str, str] = field(default_factory=dict)
    # Why its old code is not the very code that its entry recorded.
    stand_in: dict[str, str] = field(default_factory=dict)

    @property
    def timers(self) -> list[str]:
        return [measurement.timer for measurement in self.trial.measurements]

    def watches(self, name: str) -> bool:
        return any(name in found.settings.watch for found in self.trial.measurements)

    def only(self, timers: Collection[str]) -> list[str] | None:
        """As a worker is told them: None for all, and so for any that a side adds."""
        wanted = [timer for timer in self.timers if timer in timers]
        return None if wanted == self.timers and not self.is_partial else wanted

    def fault_in(self, finished: Finished, timers: Collection[str], is_full: bool) -> str:
        """Empty if the test went in a fresh process just as it did here."""
        trial, first, only = finished.trial, self.trial, self.only(timers)
        if finished.status != "passed" or trial is None:
            how = "was skipped: " if finished.status == "skipped" else "failed: " if trial else ""
            alone = "\nIt ran there without the tests before it, so it must not need them."
            return f"a fresh process {how}{finished.message}{'' if is_full else alone}"
        if _timers_of(trial, only) != _timers_of(first, only):
            return "it ran other timers in a fresh process: make the test repeatable"
        if (trial.inputs, trial.model) != (first.inputs, first.model):
            return "its inputs or model differ from process to process: seed them"
        return ""


@dataclass(frozen=True)
class Step:
    """A test as the run itself ran it."""

    address: str
    duration_s: float
    slot: int
    case: Case | None = None


def _timers_of(trial: Trial, only: list[str] | None) -> set[tuple[str, str, str]]:
    wanted = (m for m in trial.measurements if only is None or m.timer in only)
    return {(m.timer, m.backend, m.method) for m in wanted}
