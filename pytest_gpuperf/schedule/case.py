"""One timed test, and all that has been measured of it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from ..checkout.side import Side
from ..model import Measurement, Profile, Trial
from ..processes.messages import Finished


@dataclass(frozen=True, eq=False)
class Repeat:
    """The test in one process and, if it took turns, in the old code beside it."""

    new: Trial
    # Whether the tests before it ran in that process too.
    in_order: bool
    old: Trial | None = None
    # The timers for which that was the right old code.
    paired: Collection[str] = ()

    def has(self, timer: str) -> bool:
        return any(found.timer == timer for found in self.new.measurements)


@dataclass(frozen=True)
class Profiled:
    """The test in a process that profiled it."""

    by_timer: dict[str, Profile]
    # Why a timer may be missing.
    failure: str


@dataclass(eq=False)
class Case:
    trial: Trial
    duration_s: float = 0.0
    failure: str = ""
    passed_plainly: bool = False
    repeats: list[Repeat] = field(default_factory=list)
    profiled: list[Profiled] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The rest is by timer. The old code that it takes turns with, and that code's profiles:
    old_sides: dict[str, Side] = field(default_factory=dict)
    old_profiled: dict[str, list[Profiled]] = field(default_factory=dict)
    # Why it has none to take turns with: because the test is new, or for any other reason.
    no_old: dict[str, str] = field(default_factory=dict)
    no_pairs: dict[str, str] = field(default_factory=dict)

    @property
    def timers(self) -> list[str]:
        return [measurement.timer for measurement in self.trial.measurements]

    def watches(self, name: str) -> bool:
        return any(name in found.settings.watch for found in self.trial.measurements)

    @property
    def patience_s(self) -> float:
        return 10 * self.duration_s

    def fault_in(self, finished: Finished, in_order: bool) -> str:
        """Empty if the test went in a fresh process just as it did here."""
        trial, first = finished.trial, self.trial
        if finished.status != "passed" or trial is None:
            how = "was skipped: " if finished.status == "skipped" else "failed: " if trial else ""
            alone = "\nIt ran there without the tests before it, so it must not need them."
            return f"a fresh process {how}{finished.message}{'' if in_order else alone}"
        if _timers_of(trial, trial.only) != _timers_of(first, trial.only):
            return "it ran other timers in a fresh process: make the test repeatable"
        if (trial.inputs, trial.model) != (first.inputs, first.model):
            return "its inputs or model differ from process to process: seed them"
        return ""

    def add(
        self,
        finished: Finished,
        in_order: bool,
        old: Trial | None = None,
        paired: Collection[str] = (),
    ) -> None:
        if fault := self.fault_in(finished, in_order):
            self.failure = fault
        elif finished.trial:
            self.repeats.append(Repeat(finished.trial, in_order, old, paired))


def measurement_in(trial: Trial, timer: str) -> Measurement:
    return next(found for found in trial.measurements if found.timer == timer)


def _timers_of(trial: Trial, only: list[str] | None) -> set[tuple[str, str, str]]:
    wanted = (m for m in trial.measurements if only is None or m.timer in only)
    return {(m.timer, m.backend, m.method) for m in wanted}
