"""What each tool's file comes down to."""

from dataclasses import dataclass, field
from datetime import datetime

from ..model import Hardware


@dataclass
class Benchmark:
    name: str
    # The time of one iteration, in each repetition.
    seconds: list[float] = field(default_factory=list)
    fastest_s: float | None = None
    # In place of times.
    tokens_per_s: float | None = None
    counters: dict[str, float] = field(default_factory=dict)
    # Its settings, which must match for a comparison.
    job: dict[str, float | str] = field(default_factory=dict)
    # The card whose clock timed it; and whether the benchmark read some clock by itself.
    gpu: str | None = None
    is_manual: bool = False
    # Why it has no figures.
    error: str = ""
    skipped: str = ""


@dataclass(frozen=True)
class Report:
    tool: str
    benchmarks: list[Benchmark]
    hardware: Hardware
    commit: str | None = None
    time: datetime | None = None
    environment: dict[str, str] = field(default_factory=dict)


def time_of(text: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(text))
    except ValueError:
        return None
