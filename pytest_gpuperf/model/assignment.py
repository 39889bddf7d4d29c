"""What a process is to do with the timers of a test."""

from dataclasses import dataclass, field

from .measurement import Measurement


@dataclass(frozen=True)
class Assignment:
    measuring: bool = True
    # When not measuring: by timer, what an earlier process measured, for a test that reads it.
    measured: dict[str, Measurement] = field(default_factory=dict)
    # A few samples only, because other processes will do the real measuring.
    brief: bool = False
    rate_against_peak: bool = True
    # Look for work that the clock misses, or that is not done. Once for each side is enough.
    checks_clock: bool = True
    lists_packages: bool = False
    # Even if no limit is set on it.
    reads_memory: bool = False
    # Go on to profile each timer. The timings of such a run decide nothing.
    profiles: bool = False
    # The timers that an earlier process has profiled.
    profiled: tuple[str, ...] = ()


# For a test that the run has already put through its checks.
AGAIN = Assignment(rate_against_peak=False, checks_clock=False)
BRIEFLY = Assignment(brief=True, rate_against_peak=False, checks_clock=False)
