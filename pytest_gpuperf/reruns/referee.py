"""Judging tests, and running them again in fresh processes until their verdicts are settled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from ..gate import comparison, limits, variants, verdicts
from ..gate.paired import Pair
from ..gate.verdicts import Judgement
from ..locks import lock_devices
from ..records import Baseline, Hardware, Key, Measurement, Result, Trial, Variant
from ..units import count
from .cleanup import Cleanup
from .messages import Finished, Reply, RunTest
from .worker import Launch, Worker

# Told what is under way, how many tests of it are done, and of how many.
Progress = Callable[[str, int, int], None]
_LINGER_S = 1.0
_CLEARED = "over its limit in the run itself, but not in a fresh process"


@dataclass(eq=False)
class Case:
    """One test, and all that has been measured of it."""

    trial: Trial
    duration_s: float = 0.0
    failure: str = ""
    repeats: list[Trial] = field(default_factory=list)
    pairs: dict[str, list[Pair]] = field(default_factory=dict)
    # Against a ref: for each timer that found no partner, its verdict and why.
    unpaired: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def timers(self) -> list[str]:
        return [measurement.timer for measurement in self.trial.measurements]

    @property
    def patience_s(self) -> float:
        return 10 * self.duration_s

    def add(self, done: Reply) -> None:
        """A test that does not pass in a fresh process, just as it did here, does not pass."""
        assert isinstance(done, Finished)
        trial, first = done.trial, self.trial
        if done.status != "passed" or trial is None:
            how = "was skipped: " if done.status == "skipped" else "failed: " * bool(trial)
            self.failure = f"a fresh process {how}{done.message}"
        elif _timers_of(trial) != _timers_of(first):
            self.failure = "it ran other timers in a fresh process: make the test repeatable"
        elif (trial.inputs, trial.model) != (first.inputs, first.model):
            self.failure = "its inputs or model differ from process to process: seed them"
        else:
            self.repeats.append(trial)


def _timers_of(trial: Trial) -> set[tuple[str, str, str]]:
    return {(m.timer, m.backend, m.method) for m in trial.measurements}


class Referee:
    """Gates against a baseline. A run with no suspect starts no process."""

    activity = "confirming"

    def __init__(self, launch: Launch, progress: Progress) -> None:
        self.launch, self.progress = launch, progress
        self.cases: list[Case] = []
        self.suite_size = 0
        self.use(None)
        self._variants: dict[tuple[str, str, str], tuple[Case, str]] = {}

    def use(self, baseline: Baseline | None) -> None:
        self._entries = {entry.key: entry for entry in baseline.entries} if baseline else {}
        self._baseline = baseline

    def enrol(self, case: Case) -> None:
        self.cases.append(case)
        self.suite_size += len(case.timers)
        for timer, variant in case.trial.variants.items():
            self._variants[variant.group, variant.case, variant.name] = case, timer

    @cached_property
    def cleanup(self) -> Cleanup:
        return Cleanup()

    def close(self) -> None:
        if "cleanup" in vars(self):
            self.cleanup.close()
            del self.cleanup

    def judge(self, case: Case) -> list[Judgement]:
        if not case.failure:
            return [self._judge(case, timer) for timer in case.timers]
        failed = {"verdict": "failed", "reason": case.failure, "entry": None}
        firsts = case.trial.measurements
        return [Judgement(replace(verdicts.unjudged(case.trial, [m]), **failed)) for m in firsts]

    def measurements(self, case: Case, timer: str) -> list[Measurement]:
        trials = [case.trial, *case.repeats]
        return [m for trial in trials for m in trial.measurements if m.timer == timer]

    def _judge(self, case: Case, timer: str) -> Judgement:
        taken = self.measurements(case, timer)
        result = self._against_baseline(case, taken)
        if result.entry:  # with the drifting processes too, or `compare` would judge it otherwise
            undisturbed = [m for m in taken if not verdicts.doubts(m, "throttling", "tenant")]
            result = replace(result, entry=comparison.entry_of(case.trial, undisturbed))
        if result.verdict == "pass" and len(taken) > 1 and self._was_suspect(case, taken[0]):
            result = replace(result, notes=[*result.notes, _CLEARED])
        base, needed = self._entries.get(result.key), limits.confirmations(self.suite_size)
        if base and limits.needs_patience(base, result):
            needed = limits.PATIENT_CONFIRMATIONS
        return verdicts.confirmed(result, taken, 1 + needed)

    def _was_suspect(self, case: Case, first: Measurement) -> bool:
        return self._against_baseline(case, [first]).verdict == "regressed"

    def _against_baseline(self, case: Case, taken: Sequence[Measurement]) -> Result:
        base = self._entries.get(Key(case.trial.id, taken[0].timer, taken[0].backend))
        recorded_on = self._baseline.hardware_of(base) if self._baseline and base else Hardware()
        result = verdicts.against_entry(case.trial, taken, base, recorded_on)
        return self._with_speedup(result, taken)

    def _reference(self, variant: Variant | None) -> tuple[Case, str] | None:
        if variant and variant.required_speedup:
            return self._variants.get((variant.group, variant.case, variant.reference))
        return None

    def _with_speedup(self, result: Result, taken: Sequence[Measurement]) -> Result:
        found = self._reference(result.variant)
        reference = self.measurements(*found) if found and not found[0].failure else []
        return variants.with_required_speedup(result, taken, reference)

    def is_settled(self, case: Case) -> bool:
        return not any(judgement.wants_more for judgement in self.judge(case))

    def awaits_reference(self, case: Case) -> bool:
        required = (v for v in case.trial.variants.values() if v.required_speedup)
        return any(self._reference(variant) is None for variant in required)

    def settle(self, cases: Sequence[Case]) -> None:
        """Each round is one process for all that is unsettled, so suspects share its start-up."""
        number = 0
        while cases := [case for case in cases if not self.is_settled(case)]:
            number += 1
            references = (self._reference(v) for c in cases for v in c.trial.variants.values())
            wanted = {*cases, *(found[0] for found in references if found)}
            self.run_round([case for case in self.cases if case in wanted], number)

    def run_round(self, cases: Sequence[Case], number: int) -> None:
        linger_s = self._linger_s(number) / sum(len(case.timers) for case in cases)
        with Worker(self.launch, self.cleanup, [case.trial.id for case in cases]) as side:
            for case in self._in_turn(cases, f"fresh process {number}"):
                command = RunTest(case.trial.id, None, case.trial.slot, linger_s=linger_s)
                case.add(side.start(command, case.patience_s))

    def _linger_s(self, number: int) -> float:
        """A round that only patience asks for spends at least this long on its samples."""
        return _LINGER_S if number > limits.confirmations(self.suite_size) else 0.0

    def _in_turn(self, cases: Sequence[Case], where: str) -> Iterator[Case]:
        """Each case, with its device locked and the progress shown."""
        label = f"{self.activity} {count(len(cases), 'test')} in {where}"
        for done, case in enumerate(cases):
            self.progress(label, done, len(cases))
            with lock_devices(case.trial.locks, lambda text: self.progress(text, 0, 0)):
                yield case
        self.progress(label, len(cases), len(cases))


class Recorder(Referee):
    """Measures every test in several processes, for an update."""

    activity = "recording"

    def __init__(self, launch: Launch, progress: Progress, processes: int) -> None:
        super().__init__(launch, progress)
        self._processes = processes

    def _judge(self, case: Case, timer: str) -> Judgement:
        taken = self.measurements(case, timer)
        return verdicts.recorded(self._against_baseline(case, taken), taken, self._processes)

    def _linger_s(self, number: int) -> float:
        return 0.0
