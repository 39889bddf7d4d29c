"""One timed test, and all that has been measured of it."""

from dataclasses import dataclass, field

from ..gate.evidence import Observation
from ..records import Measurement, Profile, Trial
from .workers.messages import Finished


@dataclass(frozen=True)
class Repeat:
    """The test in a fresh process and, against a ref, in the old code beside it."""

    new: Trial
    in_order: bool
    old: Trial | None = None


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
    repeats: list[Repeat] = field(default_factory=list)
    profiled: list[Profiled] = field(default_factory=list)
    old_profiled: list[Profiled] = field(default_factory=list)
    # Against a ref, by timer: why the old code has nothing to compare, or why that is no use.
    no_old: dict[str, str] = field(default_factory=dict)
    old_unusable: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def timers(self) -> list[str]:
        return [measurement.timer for measurement in self.trial.measurements]

    @property
    def watches_first_call(self) -> bool:
        return any("first_call" in found.settings.watch for found in self.trial.measurements)

    @property
    def patience_s(self) -> float:
        return 10 * self.duration_s

    def add(self, finished: Finished, in_order: bool, old: Trial | None = None) -> None:
        """A test that does not pass in a fresh process, just as it did here, does not pass."""
        trial, first = finished.trial, self.trial
        if finished.status != "passed" or trial is None:
            how = "was skipped: " if finished.status == "skipped" else "failed: " if trial else ""
            self.failure = f"a fresh process {how}{finished.message}"
            if not in_order:
                self.failure += (
                    "\nIt ran there without the tests before it, so it must not need them."
                )
        elif _timers_of(trial) != _timers_of(first):
            self.failure = "it ran other timers in a fresh process: make the test repeatable"
        elif (trial.inputs, trial.model) != (first.inputs, first.model):
            self.failure = "its inputs or model differ from process to process: seed them"
        else:
            self.repeats.append(Repeat(trial, in_order, old))

    def own_observation(self, timer: str) -> Observation:
        return Observation(_measurements(self.trial)[timer])

    def fresh_observations(self, timer: str) -> list[Observation]:
        return [
            Observation(_measurements(r.new)[timer], _measurements(r.old).get(timer), r.in_order)
            for r in self.repeats
        ]


def _measurements(trial: Trial | None) -> dict[str, Measurement]:
    return {found.timer: found for found in trial.measurements} if trial else {}


def _timers_of(trial: Trial) -> set[tuple[str, str, str]]:
    return {(m.timer, m.backend, m.method) for m in trial.measurements}
