"""The real scheduler, planner and judge, with scripted readings in place of processes."""

from contextlib import contextmanager, nullcontext
from itertools import chain, repeat

from msgspec.structs import replace

from pytest_gpuperf.judge.inputs import GateOptions
from pytest_gpuperf.model import Comparison, Entry, Measurement, Metric
from pytest_gpuperf.processes.messages import Finished
from pytest_gpuperf.schedule.case import Case, PairResult, Step
from pytest_gpuperf.schedule.scheduler import Scheduler
from pytest_gpuperf.schedule.suite import Suite
from pytest_gpuperf.settings import Settings

from .records import MACHINE, TRIAL, baseline, entry, measurement


def trial_of(taken, trial=TRIAL):
    """`taken` is a time, a measurement, or a whole trial."""
    if isinstance(taken, type(trial)):
        return taken
    found = taken if isinstance(taken, Measurement) else measurement(taken)
    return replace(trial, measurements=[found])


class ScriptedCrew:
    """`answer(kind, case)` gives how a test ends in one group of processes."""

    def __init__(self, answer):
        self._answer, self.waves, self.served = answer, [], []

    @contextmanager
    def started(self, wave, longest_s, *, beside_run):
        self.waves.append(wave)
        yield

    def at(self, step):
        return nullcontext([])

    def leftovers_called(self):
        return set()

    def serve(self, group, case, timers):
        self.served.append(group.kind)
        return self._answer(group.kind, case)

    def beside_reference(self, group, match):
        self.served.append(group.kind)
        return self._answer("variants", match.step.case), dict.fromkeys(match.references, 0)

    def profile(self, group, step, timers, *, old_too):
        return self._answer("profiles" if old_too else "profile", step.case)


class OldCode:
    """One commit, which is also its own side."""

    def __init__(self, exists=True, stand_in=""):
        self._exists, self._stand_in = exists, stand_in

    def side_for(self, case, timer):
        if not self._exists:
            case.no_pairs[timer] = "there is no history"
        elif self._stand_in:
            case.stand_in[timer] = self._stand_in
        return self if self._exists else None

    def unpaired(self, case, timer, side, how, cause):
        case.no_pairs[timer] = cause or how

    def check(self, imported, test, *, is_over):
        pass


class Lines(list):
    say = list.append

    def advance(self, label, done, total):
        if done == 0:
            self.append(label)


def suite_of(case, base=None, hardware=MACHINE, **options):
    suite = Suite(GateOptions(**options))
    suite.use(baseline(base, hardware=hardware) if isinstance(base, Entry) else base)
    suite.add(case)
    return suite


def settle(suite, cases, answer, old_code=None, **limits):
    """Returns the crew, which has the waves, and what the terminal was told."""
    crew, lines = ScriptedCrew(answer), Lines()
    history = [Step(case.trial.address, 1, 0, case) for case in cases]
    scheduler = Scheduler(suite, old_code or OldCode(), crew, lines, **limits)
    scheduler.settle(cases, history, beside_run=False)
    return crew, lines


def gated(
    processes,
    /,
    base=None,
    trial=TRIAL,
    size=1,
    profiles=None,
    pairs=None,
    quick_pairs=None,
    stand_in="",
    at_once=48,
    **options,
):
    """The result of one timer, once the scheduler has had all that it asks for.

    `pairs` gives two readings each time; with none, there is no history. Against a ref,
    `processes` are the pairs. A profile is that of the new side, or those of both; None is a
    process that crashed.
    """

    def passed(taken):
        return Finished("passed", trial=trial_of(taken, trial))

    def profiled(found):
        if found is None:
            return Finished("failed", "it crashed")
        own = case.trial.measurements[0]
        return passed(replace(own, profile=found, first_call_s=found.first_call_s))

    def answer(kind, case):
        if kind in ("pair", "full pair"):
            old, new = next(quick_pairs if quick_pairs and kind == "pair" else pairs)
            return PairResult(passed(new), passed(old), None if at_once == 1 else case.timers)
        if kind == "process":
            return PairResult(passed(next(processes)))
        found = next(profiles) if profiles else None
        old, new = found if isinstance(found, tuple) else (found, found)
        return PairResult(profiled(new), profiled(old) if kind == "profiles" else None)

    processes, pairs = iter(processes), pairs and iter(pairs)
    first = next(processes)
    if options.get("mode") == "against":
        pairs, first = chain([first], processes), first[1]
        processes = (new for _, new in pairs)
    case = Case(trial_of(first, trial))
    suite = suite_of(case, base, **options, profiles="regressed" if profiles else "none")
    suite.add(Case(replace(trial, measurements=case.trial.measurements * (size - 1))))
    settle(suite, [case], answer, OldCode(bool(pairs), stand_in), at_once=at_once)
    return suite.results(case)[0]


def result(now, base=None, id=TRIAL.id, inputs=None, **changes):
    recorded = base and entry(base, base, base, id=id)
    trial = replace(TRIAL, id=id, inputs=inputs)
    return gated(repeat(measurement(now, **changes)), recorded, trial)


def hungrier():
    """It got faster, and fails on its memory."""
    now = measurement(0.00085, peak_memory_bytes=24_000_000, settings=Settings(watch=("memory",)))
    old = measurement(0.001, peak_memory_bytes=8_000_000, settings=now.settings)
    return gated(repeat((old, now)), mode="against")


def spilled():
    """More blocks fit, and it fails on its spills. Its registers only explain."""
    blocks = Metric("value", "blocks", "figure", "blocks", "higher", exact=True)
    compared = [
        Comparison(blocks, 3, 8, "improved", "entry"),
        Comparison(Metric("spills", "spills", unit="B", exact=True), 0, 48, "regressed", "entry"),
        Comparison(Metric("registers", "registers", exact=True), 80, 32),
    ]
    return replace(result(0.002, 0.001), comparisons=compared, reason=str(compared[1]))


def on_a_slower_machine(id=TRIAL.id, by=1.2, probes=1.2):
    recorded = entry(*[0.001] * 3, id=id, values={"probe python": [1] * 3})
    now = measurement(0.001 * by, probes_s={"python": probes})
    return gated(repeat(now), recorded, replace(TRIAL, id=id), pairs=repeat((now, now)))
