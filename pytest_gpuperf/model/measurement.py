"""What one process saw of one test."""

from functools import cached_property
from typing import Any, Literal

from ..settings import Settings
from ..units import percent
from .basics import Clock, Hardware, Profile, Record, Scalar, Statistic, TimingMethod, net_s
from .comparison import Metric
from .kernels import FormerReading

SHARES = (0, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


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
    "settling": "Raise max_warmup",
    "lag": "Lower the rate",
    "tracer": "Time it in a run without that",
}


class Doubt(Record):
    """Why a measurement cannot be trusted."""

    kind: Literal[
        "throttling", "tenant", "busy", "drift", "settling", "tracer", "impossible", "unseen", "lag"
    ]
    text: str

    @property
    def is_disturbance(self) -> bool:
        """It makes that one process no measurement of the code."""
        return self.kind in ("throttling", "tenant", "busy")

    @property
    def is_about_the_code(self) -> bool:
        """It holds whatever becomes of the process that raised it."""
        return self.kind in ("unseen", "impossible", "lag")

    @property
    def spoils_every_process(self) -> bool:
        """No further timing would help."""
        return self.kind in ("tracer", "unseen", "lag")

    def __str__(self) -> str:
        """With what to do about it."""
        return f"{self.text}. {_REMEDIES[self.kind]}" if self.kind in _REMEDIES else self.text


def busy(load: float, effect: str = "", taker: str = "other jobs") -> Doubt:
    return Doubt("busy", f"{taker} took {percent(load)} of the CPU{effect}")


class Measurement(Record, kw_only=True):
    """What one timer saw in one process. The named figures are on `clock`."""

    timer: str
    backend: str
    hardware: Hardware
    settings: Settings
    method: TimingMethod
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
    # If memory is gated: the part of that peak which the first calls allocated and kept.
    kept_memory_bytes: int | None = None
    # The configuration that an autotuner chose for each kernel of the call.
    tuned: dict[str, str] = {}
    # Evenly thinned, in order, for drawing.
    warmup_s: list[float] = []
    samples_s: list[float] = []
    telemetry: list[Telemetry] = []
    # Against a ref: the typical call of each turn, or 0 where another job spoiled them all.
    turns_s: dict[Clock, list[float]] = {}
    # The share of the CPU that other jobs took, if that was enough to matter.
    load: float = 0.0
    # The fastest call of each piece of fixed work, just before the timer's first.
    probes_s: dict[str, float] = {}
    # As in an entry.
    job: dict[str, float | str] = {}
    held: bool | None = None
    tick_s: float = 0.0
    empty_lap_s: float = 0.0
    overhead_s: float = 0.0
    dtype: str | None = None
    profile: Profile | None = None
    # A figure has these in place of `seconds`. Its floor and budget in `settings` are in its unit.
    metric: Metric | None = None
    value: float | None = None
    # Further figures by name: a kernel's, with its compiler's version, or a program's counters.
    figures: dict[str, float] = {}
    compiler: str | None = None
    former: FormerReading | None = None
    # The load that it came from, and the times of that load's requests at each of `SHARES`.
    source: str = ""
    distribution_s: list[float] = []
    # With several ranks: how long each one's own part of a call takes.
    ranks_s: list[float] = []
    doubts: list[Doubt] = []
    notes: list[str] = []

    @property
    def typical(self) -> float:
        """The figure, or the median latency."""
        return self.net_s(self.seconds[self.clock]["median"]) if self.value is None else self.value

    median_s = typical

    @property
    def is_portable(self) -> bool:
        return bool(self.metric and self.metric.portable)

    @property
    def is_reported(self) -> bool:
        """No call of it is ours to time, or to profile."""
        return self.method == "reported"

    @property
    def is_the_users(self) -> bool:
        """It is a figure that the test worked out by itself, and so takes no turns."""
        return bool(self.metric and not self.source)

    @property
    def is_of_a_load(self) -> bool:
        return "concurrency" in self.job

    def net_s(self, reading_s: float) -> float:
        return net_s(reading_s, self.overhead_s if self.clock == "device" else 0.0)

    @property
    def load_on_clock(self) -> float:
        """A GPU's own clock does not feel the CPU's load."""
        return 0.0 if self.hardware.gpu and self.clock == "device" else self.load

    @property
    def host_median_s(self) -> float:
        return self.seconds["host"]["median"]


class SpeedUp(Record):
    """Of a variant over its reference, from the turns that they took."""

    factor: float
    interval: tuple[float, float]
    reference_s: float
    reference_peak_bytes: float | None
    peak_bytes: float | None


class Variant(Record):
    """A timer's place among the ways of doing one job. With no `reference`, they are ranked."""

    group: str
    case: str
    name: str
    reference: str
    required_speedup: float | None = None
    speed_up: SpeedUp | None = None


class Trial(Record, kw_only=True, dict=True):
    """One test, run once, in one process."""

    id: str
    # What a worker knows it by. Repetitions of one test share their id, and differ in this.
    address: str = ""
    # The id that format 1 stored it under, if that had an absolute path in it.
    former_id: str = ""
    path: str = ""
    line: int = 0
    measurements: list[Measurement] = []
    # The timers that a program skipped.
    skipped: list[str] = []
    notes: list[str] = []
    inputs: str | None = None
    model: str | None = None
    # The largest error at each `assert_close`, least first.
    errors: list[float] = []
    # A digest of the parameters that the id only numbers, as in `shape0`.
    parameters: str | None = None
    # The types that `assert_close` was given.
    dtype: str | None = None
    # Whether it may have passed on a last result, where it would have failed on the first.
    is_unproven: bool = False
    params: dict[str, Scalar] = {}
    extra_info: dict[str, Any] = {}
    variants: dict[str, Variant] = {}
    environment: dict[str, str] = {}
    machine: Hardware = Hardware()
    # The compiled files that the process has used so far, if they may be the project's.
    built: list[str] = []
    # Set when the test was skipped because this back end has no device.
    absent_backend: str | None = None
    # Set when it was skipped because it has more ranks than there are cards.
    lacks_cards: bool = False
    # What another process needs to run the test on the same device, alone.
    slot: int = 0
    locks: list[str] = []
    # How many more processes like this one the free memory holds.
    room: int | None = None
    # The machine's listening sockets as it ended, each after its port.
    listeners: set[tuple[int, int]] = set()

    @property
    def runs_a_program(self) -> bool:
        return any(found.is_reported and not found.metric for found in self.measurements)

    def measurement_of(self, timer: str) -> Measurement:
        return self.by_timer[timer]

    @cached_property
    def by_timer(self) -> dict[str, Measurement]:
        """A library's test has thousands."""
        return {found.timer: found for found in self.measurements}
