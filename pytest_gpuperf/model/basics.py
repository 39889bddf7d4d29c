"""What every record is made of."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

DEFAULT_TIMER = "main"
COUNTS = ("launches", "copies", "syncs")
BYTES_COPIED, COMPILES, KEPT_MEMORY = "bytes copied", "compiles", "kept memory"

Clock = Literal["device", "host"]
# A figure is `reported`: no clock of ours is read for it, or not one call at a time.
TimingMethod = Literal["events", "host", "reported"]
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
# A time of zero has no ratio.
SHORTEST_S = 1e-12
Seconds = Annotated[float, Meta(ge=SHORTEST_S, le=1e6)]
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
    # If counts are watched: the most that a call makes again and again, if not in every call.
    most: dict[str, int] = {}
    # If compiles are watched: the library's words on each graph break and recompilation.
    compiled: list[str] = []
    # And how many compilations gave a graph. An entry without that has a count that saw less,
    # and is compared with `former_compiles` where the two ways of counting differ.
    graphs: int | None = None
    former_compiles: int | None = None
