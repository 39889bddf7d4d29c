"""Records built from a few figures, for tests of the pure functions."""

from itertools import chain, repeat
from pathlib import Path

from msgspec.structs import replace

from pytest_gpuperf.judge.evidence import Terms
from pytest_gpuperf.model import (
    BASELINE_FORMAT,
    Baseline,
    Entry,
    Hardware,
    Measurement,
    Part,
    Profile,
    Run,
    Trial,
)
from pytest_gpuperf.schedule.case import Case, Profiled, Repeat
from pytest_gpuperf.schedule.suite import Suite
from pytest_gpuperf.settings import Settings

DATA = Path(__file__).with_name("data")
MACHINE = Hardware(cpu="Some CPU (2 cores)")
TRIAL = Trial(id="test_it.py::test_a", path="test_it.py", line=7)


def entry(*seconds, id="test_it.py::test_a", **changes):
    times = {name: list(seconds) for name in ("min", "median", "p90", "mean")}
    kind = {"timer": "main", "backend": "host", "method": "host", "cache": "warm", "clock": "host"}
    return Entry(**{"id": id, "seconds": {"host": times}} | kind | changes)


def profile(**seconds):
    return Profile({f"layer {name}": Part(1, taken) for name, taken in seconds.items()})


def baseline(*entries, hardware=MACHINE):
    return Baseline(format=BASELINE_FORMAT, hardware=hardware, entries=list(entries))


def measurement(taken_s, /, median=None, mean=None, **changes):
    median = median or taken_s
    figures = {"min": taken_s, "median": median, "p90": median, "mean": mean or median}
    usual = {"timer": "main", "backend": "host", "method": "host", "clock": "host", "samples": 30}
    usual |= {"hardware": MACHINE, "settings": Settings(), "first_call_s": taken_s}
    return Measurement(**usual | {"seconds": {"host": figures}} | changes)


def suite_of(case, base=None, hardware=MACHINE, **terms):
    suite = Suite(Terms(**terms))
    suite.use(baseline(base, hardware=hardware) if isinstance(base, Entry) else base)
    suite.add(case)
    return suite


def settled(processes, /, base=None, trial=TRIAL, size=1, profiles=None, pairs=None, **terms):
    """The result, once the engine has had all that it asks for of an endless run of processes.

    A process is its time or its measurement. `pairs` gives two of those each time; with none,
    there is no history. Against a ref, `processes` are the pairs. A profile is that of the new
    side, or those of both; None is a process that failed.
    """

    def trial_of(taken):
        found = taken if isinstance(taken, Measurement) else measurement(taken)
        return replace(trial, measurements=[found])

    def profiled(found):
        return Profiled({"main": found} if found else {}, "it crashed")

    processes, pairs = iter(processes), pairs and iter(pairs)
    first = next(processes)
    if terms.get("mode") == "against":
        pairs, first = chain([first], processes), first[1]
        processes = (new for _, new in pairs)
    case = Case(trial_of(first))
    suite = suite_of(case, base, **terms)
    suite.add(Case(replace(trial, measurements=case.trial.measurements * (size - 1))))
    while wants := set(suite.wants(case)):
        if "pair" in wants and pairs:
            old, new = map(trial_of, next(pairs))
            case.repeats.append(Repeat(new, True, old, ["main"]))
        elif "pair" in wants:
            case.no_pairs["main"] = "there is no history"
        elif "process" in wants:
            case.repeats.append(Repeat(trial_of(next(processes)), True))
        elif profiles is None:
            break
        elif isinstance(found := next(profiles), tuple):
            case.old_profiled.setdefault("main", []).append(profiled(found[0]))
            case.profiled.append(profiled(found[1]))
        else:
            case.profiled.append(profiled(found))
    return suite.results(case)[0]


def result(now, base=None, id=TRIAL.id, inputs=None, **changes):
    recorded = base and entry(base, base, base, id=id)
    trial = replace(TRIAL, id=id, inputs=inputs)
    return settled(repeat(measurement(now, **changes)), recorded, trial)


def run(*results, **changes):
    return Run(**{"results": list(results), "hardware": MACHINE, "baseline": "local"} | changes)
