"""Records built from a few figures, for tests of the pure functions."""

from msgspec.structs import replace

from pytest_gpuperf.gate import verdicts
from pytest_gpuperf.records import (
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
from pytest_gpuperf.settings import Settings

MACHINE = Hardware(cpu="Some CPU (2 cores)")


def entry(*seconds, id="test_it.py::test_a", **changes):
    times = {name: list(seconds) for name in ("min", "median", "p90")}
    kind = {"timer": "main", "backend": "host", "method": "host", "cache": "warm", "clock": "host"}
    return Entry(**{"id": id, "seconds": {"host": times}} | kind | changes)


def profile(**seconds):
    return Profile({f"layer {name}": Part(1, taken) for name, taken in seconds.items()})


def baseline(*entries, hardware=MACHINE):
    return Baseline(format=BASELINE_FORMAT, hardware=hardware, entries=list(entries))


def measurement(seconds, median=None, **changes):
    figures = {"min": seconds, "median": median or seconds, "p90": median or seconds}
    usual = {"timer": "main", "backend": "host", "method": "host", "clock": "host", "samples": 30}
    usual |= {"hardware": MACHINE, "settings": Settings(), "first_call_s": seconds}
    return Measurement(**usual | {"seconds": {"host": figures}} | changes)


def result(now, base=None, id="test_it.py::test_a", inputs=None, **changes):
    recorded = base and entry(base, base, base, id=id)
    trial = Trial(id=id, inputs=inputs, path="test_it.py", line=7)
    judged = verdicts.against_entry(trial, [measurement(now, **changes)], recorded, MACHINE)
    return replace(judged, fails=judged.verdict == "regressed")


def run(*results, **changes):
    return Run(**{"results": list(results), "hardware": MACHINE, "baseline": "local"} | changes)
