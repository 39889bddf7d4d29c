"""What a run and its fresh processes say to each other, one JSON object to a line."""

from typing import Literal

from msgspec import Struct

from ..records import Trial


class RunTest(Struct, tag=True):
    """Run one test. `then` is the next, so that fixtures which both share are kept."""

    address: str
    then: str | None = None
    slot: int = 0
    take_turns: bool = False
    rate_against_peak: bool = False
    brief: bool = False
    linger_s: float = 0.0


class TakeTurn(Struct, tag=True):
    core: int | None = None


class EndTurns(Struct, tag=True):
    """No more turns for this timer."""


class Collected(Struct, tag=True):
    addresses: list[str]
    # The id of each timed test, by its address.
    timed: dict[str, str]
    # The error of each file or folder that could not be collected.
    broken: dict[str, str]


class Ready(Struct, tag=True):
    """A timer has warmed up, and waits for its turns."""

    timer: str
    single_threaded: bool


class TurnTaken(Struct, tag=True):
    """Only for deciding when to stop: the figures come with the trial."""

    seconds: float
    calls: int


class Finished(Struct, tag=True):
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    trial: Trial | None = None
    # On the old side: a complaint, if code was loaded from anywhere but the old tree.
    wrong_origin: str = ""


Command = RunTest | TakeTurn | EndTurns
Reply = Collected | Ready | TurnTaken | Finished
