"""What `gpuperf history` finds, and its reports show."""

from typing import NamedTuple

from .basics import Key, Record


class Point(NamedTuple):
    """A commit or, for a run that has none, its file."""

    name: str
    subject: str
    date: str = ""


class Step(NamedTuple):
    # The index of its first point on the new level.
    at: int
    ratio: float


class Trend(Record, kw_only=True):
    """One timer or figure on one hardware, in commit order."""

    key: Key
    hardware: str
    points: list[Point]
    values: list[float]
    unit: str
    better: str = "lower"
    # Its steps and creep together or, with none, from its first runs to its last.
    change: float
    steps: list[Step]
    creep: float | None
    # By point: what changed beside the code.
    marks: dict[int, list[str]]
