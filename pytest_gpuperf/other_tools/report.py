"""What each tool's file comes down to."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from ..model import SHORTEST_S, Clock, Hardware


@dataclass
class Benchmark:
    name: str
    # For each repetition: the time of one iteration or, in its place, the tokens a second.
    seconds: list[float] = field(default_factory=list)
    tokens_per_s: list[float] = field(default_factory=list)
    fastest_s: float | None = None
    # If the file only sums its repetitions up: by what fraction another run may differ.
    noise: float = 0.0
    counters: dict[str, float] = field(default_factory=dict)
    # Its settings, which must match for a comparison.
    job: dict[str, float | str] = field(default_factory=dict)
    # The card whose clock timed it; and whether the benchmark read some clock by itself.
    gpu: str | None = None
    is_manual: bool = False
    # Why it has no figures.
    error: str = ""
    skipped: str = ""

    def __post_init__(self) -> None:
        times = [*self.seconds, self.fastest_s or 0]
        wrong = [f"its time is {each}" for each in times if not 0 <= each < math.inf]
        wrong += [f"its rate is {each}" for each in self.tokens_per_s if not 0 < each < math.inf]
        self.error = self.error or next(iter(wrong), "")
        if self.seconds and not any(self.seconds):  # as when `SetIterationTime` is never called
            self.skipped = "it measured no time"
        self.seconds = [max(each, SHORTEST_S) for each in self.seconds]
        self.counters = {name: n for name, n in self.counters.items() if math.isfinite(n)}

    @property
    def clock(self) -> Clock:
        return "device" if self.gpu else "host"


@dataclass(frozen=True)
class Report:
    tool: str
    benchmarks: list[Benchmark]
    hardware: Hardware
    commit: str | None = None
    time: datetime | None = None
    environment: dict[str, str] = field(default_factory=dict)


def number(value: str | float | None) -> float:
    """Some tools write it as text, and a filter such as jq turns NaN into null."""
    return math.nan if value is None else float(value)


def numbered(benchmarks: Iterable[Benchmark]) -> list[Benchmark]:
    """Those that share a name become `Copy`, `Copy #2` and so on."""
    seen, found = Counter[str](), []
    for each in benchmarks:
        seen[each.name] += 1
        place = seen[each.name]
        found.append(replace(each, name=f"{each.name} #{place}") if place > 1 else each)
    return found


def unnumbered(name: str) -> str:
    return re.sub(r" #\d+$", "", name)


def skipped_notes(benchmarks: Iterable[Benchmark]) -> list[str]:
    """One at most, since a sweep may skip dozens of its states."""
    if not (skipped := [each for each in benchmarks if each.skipped]):
        return []
    reasons = list(dict.fromkeys(each.skipped.rstrip(".") for each in skipped))
    rest = f"and {len(skipped) - 1} more were" if len(skipped) > 1 else "was"
    said = "; ".join(reasons[:3]) + ("; and for other reasons" if len(reasons) > 3 else "")
    return [f"{skipped[0].name} {rest} skipped: {said}"]


def time_of(text: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(text))
    except ValueError:
        return None
