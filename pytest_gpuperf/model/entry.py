"""A timer's figures over several processes, and the baseline that holds them."""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from statistics import median
from typing import Annotated, Literal, cast

from msgspec import Meta
from msgspec.structs import replace

from .basics import Clock, Hardware, Key, Profile, Record, Statistic, Times, TimingMethod, net_s
from .comparison import VALUE, Metric

BASELINE_FORMAT = 4
# Among an entry's values: how the names of probes start, and a first call with empty caches.
PROBE, COLD_FIRST_CALL = "probe ", "cold first call"
# How the name of a count starts that is of the busiest calls, and not of the typical one.
MOST = "most "


class Recording(Record, omit_defaults=True):
    """What an entry was measured on."""

    commit: str | None = None
    # Whether the working tree was that commit and nothing else.
    clean: bool = False
    time: datetime | None = None
    cpu: str | None = None
    environment: dict[str, str] = {}


class Entry(Record, omit_defaults=True, kw_only=True):
    """Each metric's value in each process, and what must match for a comparison."""

    id: str
    timer: str
    backend: str
    method: TimingMethod
    cache: Literal["warm", "cold"]
    # The clock that stands for the latency: `host` with `events` when work escaped the events.
    clock: Clock
    inputs: str | None = None
    model: str | None = None
    # How much one call does, and a digest of the parameters that the id only numbers.
    job: dict[str, float | str] = {}
    imported: bool = False
    # A digest of the project's files that the test ran or read.
    code: str | None = None
    # Of the result: its floating-point types, and the error at each `assert_close`, least first.
    dtype: str | None = None
    error: float | None = None
    errors: list[float] = []
    # With events: whether the queue was held while the work was submitted; and, per call, the
    # device clock's step and the host's cost of a lap with nothing in it.
    held: bool | None = None
    tick_s: float = 0.0
    empty_lap_s: float = 0.0
    # What the device's clock reads for an empty kernel. `seconds` still includes it.
    overhead_s: float = 0.0
    # The latencies, whose metrics are named like `host.median`, and all the other metrics.
    seconds: dict[Clock, Times] = {}
    values: dict[str, list[float]] = {}
    # A figure has this in place of latencies. That of a load also has its requests' times.
    metric: Metric | None = None
    distribution_s: list[float] = []
    # Of a kernel: the version of the compiler whose figures these are.
    compiler: str | None = None
    # From earlier formats: the noise between processes of the entry that this one replaced.
    # Of another tool's benchmark: that between its repetitions.
    noise: dict[Statistic, Annotated[float, Meta(ge=0, le=1e3)]] = {}
    # For each autotuned kernel: the configurations that its processes chose, commonest first.
    tuned: dict[str, list[str]] = {}
    profile: Profile | None = None
    recording: Recording | None = None

    def __post_init__(self) -> None:
        if self.metric and not self.values.get(VALUE):
            raise ValueError(f"`values.{VALUE}` is missing")
        if not self.metric and "median" not in self.seconds.get(self.clock, {}):
            raise ValueError(f"`seconds.{self.clock}.median` is missing")

    @property
    def key(self) -> Key:
        return Key(self.id, self.timer, self.backend)

    def of(self, metric: str) -> list[float]:
        """Its value in each process that measured it."""
        clock, _, statistic = metric.partition(".")
        times = self.seconds.get(cast("Clock", clock), {})
        return times.get(cast("Statistic", statistic)) or self.values.get(metric, [])

    @property
    def each_typical(self) -> list[float]:
        """Each process's figure, or its median latency."""
        return self.values[VALUE] if self.metric else self.seconds[self.clock]["median"]

    @property
    def typical(self) -> float:
        overhead_s = self.overhead_s if self.clock == "device" else 0.0
        middle = median(self.each_typical)
        return middle if self.metric else net_s(middle, overhead_s)

    def beside(self, *rivals: "Entry") -> "Entry":
        """On the host's clock if a rival fell back to it, since that one counts launches too."""
        fell_back = any(rival.method == "events" and rival.clock == "host" for rival in rivals)
        return replace(self, clock="host") if fell_back and "host" in self.seconds else self

    @property
    def processes(self) -> int:
        return len(self.each_typical)

    @property
    def main_metric(self) -> Metric:
        """The one that `typical` is of."""
        return self.metric or Metric.of_latency(self.clock, "median")

    @property
    def is_portable(self) -> bool:
        return bool(self.metric and self.metric.portable)

    @property
    def digest(self) -> str:
        """The same for an entry in a run and, rounded, in a baseline."""
        figures = [*self.seconds.get(self.clock, {}).items(), *self.values.items()]
        rounded = sorted((name, [f"{value:.4g}" for value in each]) for name, each in figures)
        identity = rounded, self.inputs, self.model, self.dtype
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


class Baseline(Record, omit_defaults=True, kw_only=True):
    format: int
    hardware: Hardware
    credit: str | None = None
    entries: list[Entry]

    def hardware_of(self, entry: Entry) -> Hardware:
        """A GPU's entries may have been measured beside different CPUs."""
        if self.hardware.gpu and entry.clock == "device" and entry.recording:
            return Hardware(self.hardware.gpu, entry.recording.cpu)
        return self.hardware


def environment_of(entries: Iterable[Entry], now: Mapping[str, str]) -> dict[str, str]:
    """What they were measured on. Where they differ, a value that is not today's."""
    found: dict[str, str] = {}
    for recording in (entry.recording for entry in entries if entry.recording):
        for name, value in recording.environment.items():
            if name not in found or value != now.get(name):
                found[name] = value
    return found


def changed_software(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {before[name]} -> {value}"
        for name, value in sorted(now.items())
        if before.get(name, value) != value
    ]
