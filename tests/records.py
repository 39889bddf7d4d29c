"""Records built from a few figures, for tests of the pure functions."""

from pathlib import Path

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


def run(*results, **changes):
    return Run(**{"results": list(results), "hardware": MACHINE, "baseline": "local"} | changes)
