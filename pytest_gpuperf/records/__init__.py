"""The data that passes between layers, and into baseline and run files.

Measurement -> Evidence -> Decision -> Result -> Run -> reports, update
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from statistics import median
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from ..settings import Settings

BASELINE_FORMAT = 2
RUN_FORMAT = 2
DEFAULT_TIMER = "main"
COUNTS = ("launches", "copies", "syncs")
BYTES_COPIED = "bytes copied"

Clock = Literal["device", "host"]
Statistic = Literal["min", "median", "p90", "mean"]
STATISTIC_NAMES = {
    "min": "fastest call",
    "median": "median",
    "p90": "90th percentile",
    "mean": "mean",
}
Verdict = Literal[
    "failed", "regressed", "incomparable", "inconclusive", "new", "improved", "reference", "pass"
]
Seconds = Annotated[float, Meta(ge=1e-12, le=1e6)]
# Each statistic with its value in every process that measured it.
Times = Annotated[dict[Statistic, Annotated[list[Seconds], Meta(min_length=1)]], Meta(min_length=1)]
Scalar = str | bool | int | float | None


def net_s(reading_s: float, overhead_s: float) -> float:
    """A device's reading less that of an empty kernel, which may take up to half of it."""
    return max(reading_s - overhead_s, reading_s / 2)


class Record(Struct, forbid_unknown_fields=True):
    """A misspelt field in a hand-edited file must be an error, not a default."""


class Key(NamedTuple):
    id: str
    timer: str
    backend: str

    def __str__(self) -> str:
        return self.id if self.timer == DEFAULT_TIMER else f"{self.id} ({self.timer})"


class Hardware(Struct, frozen=True, forbid_unknown_fields=True):
    """Only what stays the same from boot to boot, and from one such machine to the next."""

    gpu: str | None = None
    cpu: str | None = None

    def __str__(self) -> str:
        return " with ".join(filter(None, (self.gpu, self.cpu))) or "unknown hardware"


class Part(Record, array_like=True):
    """A kernel, operator, layer, copy, wait or function, and its share of one call."""

    count: int
    seconds: float
    # Such as `registers 32, grid 8x8x1`.
    detail: str = ""


class Profile(Record, omit_defaults=True):
    """What one call did."""

    # The first word of a name is its kind, as in `kernel pad`.
    parts: dict[str, Part] = {}
    # Those of `COUNTS` that could be counted, and the bytes copied.
    totals: dict[str, int] = {}
    # Of the test run alone, with the compilers' caches empty.
    first_call_s: float | None = None


class Recording(Record, omit_defaults=True):
    """What the entries of one update were measured on."""

    cpu: str | None = None
    commit: str | None = None
    environment: dict[str, str] = {}


class Entry(Record, omit_defaults=True, kw_only=True):
    """One timer's latency over one or more processes, and what makes it comparable."""

    id: str
    timer: str
    backend: str
    method: Literal["events", "host"]
    cache: Literal["warm", "cold"]
    # The clock that stands for the latency: `host` with `events` when work escaped the events.
    clock: Clock
    inputs: str | None = None
    model: str | None = None
    imported: bool = False
    # Its key in the baseline's `recordings`.
    recording: str | None = None
    # Of the result: its floating-point type, and the largest error that `assert_close` saw.
    dtype: str | None = None
    error: float | None = None
    # With events: whether the queue was held while the work was submitted; and, per call, the
    # device clock's step and the host's cost of a lap with nothing in it.
    held: bool | None = None
    tick_s: float = 0.0
    empty_lap_s: float = 0.0
    # What the device's clock reads for an empty kernel. `seconds` still includes it.
    overhead_s: float = 0.0
    seconds: dict[Clock, Times]
    # Between-process noise taken over from the entry that this one replaced.
    noise: dict[Statistic, Annotated[float, Meta(ge=0, le=1e3)]] = {}
    # Figures other than latency, such as `first_call`, with their value in each process.
    watched: dict[str, list[float]] = {}
    profile: Profile | None = None

    def __post_init__(self) -> None:
        if "median" not in self.seconds.get(self.clock, {}):
            raise ValueError(f"`seconds.{self.clock}.median` is missing")

    @property
    def key(self) -> Key:
        return Key(self.id, self.timer, self.backend)

    @property
    def median_s(self) -> float:
        return self.net_s(median(self.seconds[self.clock]["median"]))

    def net_s(self, reading_s: float) -> float:
        return net_s(reading_s, self.overhead_s if self.clock == "device" else 0.0)

    @property
    def processes(self) -> int:
        return len(self.seconds[self.clock]["median"])


class Baseline(Record, omit_defaults=True, kw_only=True):
    format: int
    hardware: Hardware
    credit: str | None = None
    recordings: dict[str, Recording] = {}
    entries: list[Entry]

    def recording_of(self, entry: Entry) -> Recording:
        return self.recordings.get(entry.recording or "", Recording(self.hardware.cpu))

    def hardware_of(self, entry: Entry) -> Hardware:
        """A GPU's entries may have been measured beside different CPUs."""
        if self.hardware.gpu and entry.clock == "device":
            return Hardware(self.hardware.gpu, self.recording_of(entry).cpu)
        return self.hardware

    def environment(self, now: Mapping[str, str], entries: Iterable[Entry]) -> dict[str, str]:
        """What those entries were measured on. Where they differ, a value that is not today's."""
        found: dict[str, str] = {}
        for entry in entries:
            for name, value in self.recording_of(entry).environment.items():
                if name not in found or value != now.get(name):
                    found[name] = value
        return found


class Telemetry(Record):
    """The card's state at one moment of a measurement. Any query may have failed."""

    at_s: float
    memory_bytes: int | None = None
    load_percent: int | None = None
    power_w: float | None = None
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    throttling: str | None = None


_REMEDIES = {
    "throttling": "Let the card cool, and run it again",
    "tenant": "Run it again when the GPU is free",
    "busy": "Run it again when the machine is quieter",
    "drift": "Look for state that builds up from call to call",
    "tracer": "Time it in a run without that",
}


class Doubt(Record):
    """Why a measurement cannot be trusted."""

    kind: Literal["throttling", "tenant", "busy", "drift", "tracer", "impossible", "unseen"]
    text: str

    def __str__(self) -> str:
        """With what to do about it."""
        return f"{self.text}. {_REMEDIES[self.kind]}" if self.kind in _REMEDIES else self.text


class Measurement(Record, kw_only=True):
    """What one timer saw in one process. The named figures are on `clock`."""

    timer: str
    backend: str
    hardware: Hardware
    settings: Settings
    method: Literal["events", "host"]
    clock: Clock
    seconds: dict[Clock, dict[Statistic, float]]
    first_call_s: float
    samples: int
    batch: int = 1
    spread: float = 0.0  # interquartile range over the median
    p95_s: float | None = None
    p99_s: float | None = None
    p999_s: float | None = None
    items_per_s: float | None = None
    unit: str = "item"
    gflops: float | None = None
    gbps: float | None = None
    share_of_peak: float | None = None
    peak_memory_bytes: int | None = None
    # Evenly thinned, in order, for drawing.
    warmup_s: list[float] = []
    samples_s: list[float] = []
    telemetry: list[Telemetry] = []
    # Against a ref: the typical call of each turn, or 0 where another job spoiled them all.
    turns_s: dict[Clock, list[float]] = {}
    # The share of the CPU that other jobs took, if that was enough to matter.
    load: float = 0.0
    # As in an entry.
    held: bool | None = None
    tick_s: float = 0.0
    empty_lap_s: float = 0.0
    overhead_s: float = 0.0
    dtype: str | None = None
    profile: Profile | None = None
    doubts: list[Doubt] = []
    notes: list[str] = []

    @property
    def median_s(self) -> float:
        return self.net_s(self.seconds[self.clock]["median"])

    def net_s(self, reading_s: float) -> float:
        return net_s(reading_s, self.overhead_s if self.clock == "device" else 0.0)

    @property
    def load_on_clock(self) -> float:
        """A GPU's own clock does not feel the CPU's load."""
        return 0.0 if self.hardware.gpu and self.clock == "device" else self.load

    @property
    def host_median_s(self) -> float:
        return self.seconds["host"]["median"]


class Variant(Record):
    """A timer's place among the ways of doing one job. With no `reference`, they are ranked."""

    group: str
    case: str
    name: str
    reference: str
    required_speedup: float | None = None


class Trial(Record, kw_only=True):
    """One test, run once, in one process."""

    id: str
    # What a worker knows it by. Repetitions of one test share their id, and differ in this.
    address: str = ""
    # The id that format 1 stored it under, if that had an absolute path in it.
    former_id: str = ""
    path: str = ""
    line: int = 0
    measurements: list[Measurement] = []
    inputs: str | None = None
    model: str | None = None
    error: float | None = None
    # The types that `assert_close` was given.
    dtype: str | None = None
    params: dict[str, Scalar] = {}
    extra_info: dict[str, Any] = {}
    variants: dict[str, Variant] = {}
    environment: dict[str, str] = {}
    machine: Hardware = Hardware()
    # Set when the test was skipped because this back end has no device.
    absent_backend: str | None = None
    # What another process needs to run the test on the same device, alone.
    slot: int = 0
    locks: list[str] = []


class Result(Record, kw_only=True):
    """The verdict on one timer. `ratio` is `now_s / baseline_s`, both of `statistic`."""

    id: str
    timer: str
    backend: str
    verdict: Verdict = "new"
    clock: Clock
    median_s: float
    first_call_s: float | None = None
    statistic: Statistic = "min"
    baseline_s: float | None = None
    now_s: float
    ratio: float | None = None
    ratio_interval: tuple[float, float] | None = None
    limit: float | None = None
    error: float | None = None
    params: dict[str, Scalar] = {}
    extra_info: dict[str, Any] = {}
    former_id: str = ""
    reason: str = ""
    causes: list[str] = []
    profile: Profile | None = None
    old_profile: Profile | None = None
    # The commit that its entry was recorded at.
    old_commit: str | None = None
    notes: list[str] = []
    # `binding` verdicts rest on the test's own terms (a budget, a speed-up), not on a baseline.
    binding: bool = False
    allowed: bool = False
    fails: bool = False
    noisy: bool = False
    tolerance: float = Settings.tolerance
    floor_s: float = 0.0
    processes: int = 1
    # The figures of each process that counted. Against a ref, those at one index took turns.
    old_seconds: dict[Clock, Times] = {}
    new_seconds: dict[Clock, Times] = {}
    path: str = ""
    line: int = 0
    variant: Variant | None = None
    hardware: Hardware = Hardware()
    # What a baseline would record: absent when the test failed or its timing is untrusted.
    entry: Entry | None = None
    measurement: Measurement | None = None

    @property
    def key(self) -> Key:
        return Key(self.id, self.timer, self.backend)

    @property
    def former_key(self) -> Key:
        return Key(self.former_id or self.id, self.timer, self.backend)

    @property
    def node_id(self) -> str:
        """As pytest takes it: from the rootdir, while `id` starts beside the baselines."""
        return f"{self.path}::{self.id.partition('::')[2]}"

    @property
    def is_over_its_limit(self) -> bool:
        return bool(self.ratio and self.limit is not None and self.ratio > 1 + self.limit)

    @property
    def checked(self) -> bool:
        return self.verdict in ("pass", "improved", "regressed")


class Run(Record, kw_only=True):
    format: int = RUN_FORMAT
    # `compare` is that of a saved run that was judged anew, and is never written.
    mode: Literal["gate", "update", "against", "compare"] = "gate"
    # Options of the run that a command needs too, if it is to measure the same thing.
    options: list[str] = []
    strict: bool = False
    complete: bool = True
    # Whether --gpuperf-profile asked where each timer's time goes.
    profiled: bool = False
    commit: str | None = None
    time: datetime | None = None
    hardware: Hardware = Hardware()
    environment: dict[str, str] = {}
    # The baseline's name, or the ref.
    baseline: str | None = None
    # From the rootdir: its file, or the one that an update would make.
    baseline_path: str | None = None
    baseline_hardware: Hardware | None = None
    baseline_environment: dict[str, str] = {}
    # Against a ref: how many of the project's files that were loaded differ, and of how many.
    differing_files: tuple[int, int] | None = None
    results: list[Result]
    # Entries that no test of this run visited, and those of them that one should have.
    unvisited: list[Key] = []
    missing: list[Key] = []
    # The ids of the suite's timed tests, and of those that ran here and measured nothing.
    expected: list[str] = []
    unmeasured: list[str] = []
    failed_tests: list[str] = []
    # Reasons for which the run fails as a whole.
    problems: list[str] = []
    notes: list[str] = []

    @property
    def fails(self) -> bool:
        return bool(self.problems or self.failed_tests) or any(r.fails for r in self.results)
