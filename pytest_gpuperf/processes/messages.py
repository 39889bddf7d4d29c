"""What a run and its workers say to each other, one JSON object to a line."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ..model import Assignment, Trial

# A fixture's `assertion` may be about something that it needs, or about a wrong answer.
Collision = Literal["resource", "memory", "assertion"]


class Launch(Struct, kw_only=True):
    """How to start pytest, as the run itself was started."""

    args: list[str]
    cwd: str
    sys_path: list[str]
    environ: dict[str, str]
    # What test ids are relative to, and the trees whose paths in an id are made relative too.
    anchor: str
    trees: list[str]
    timeout_s: float
    # When the run began, by the clock of file times.
    began: float
    # Said with any failure: how a worker is known to differ from the run.
    failure_hint: str = ""
    # Against a ref: where to write what the process loads.
    import_log: str = ""
    # The compiled files that the run's own tests used, if they may be the project's.
    built: set[str] = set()
    # Collect what a run with no selection of its own would.
    whole_suite: bool = False
    # The worker's own folder, and the process that started it.
    scratch: str = ""
    run_pid: int = 0


class RunTest(Struct, tag=True):
    """Run one test. `then` is the next, so that fixtures which both share are kept."""

    address: str
    assignment: Assignment
    then: str | None = None
    slot: int = 0
    takes_turns: bool = False
    # Where it stops until it has the device to itself: at its body, or at its first timer.
    waits_at: Literal["body", "timer"] | None = None
    # As in `Go`, if it does not wait.
    only: list[str] | None = None


class Go(Struct, tag=True):
    """The test may go on. The timers that are not wanted, if any, get only a few calls."""

    only: list[str] | None


class TakeTurn(Struct, tag=True):
    core: int | None = None


class EndTurns(Struct, tag=True):
    """No more turns for this timer."""


class Project(Struct):
    """What `gpuperf bisect`, which is no pytest, cannot read for itself."""

    rootdir: str = ""
    ini_file: str = ""
    build: str = ""
    timeout_s: float = 0.0
    built: list[str] = []
    at_once: int = 1
    installs_old: bool = False


class Collected(Struct, tag=True):
    addresses: list[str] = []
    # The id of each timed test, by its address.
    timed: dict[str, str] = {}
    # Why each file or folder was not collected: its error, or its reason for skipping.
    broken: dict[str, str] = {}
    project: Project = msgspec.field(default_factory=Project)
    # The tests that a run would have, and the timed ones before any plugin had left some out.
    selected: list[str] = []
    unsharded: dict[str, str] = {}
    # Why pytest did not get so far.
    lost: str = ""

    def why_missing(self, address: str) -> str:
        """Empty if its file and folders were all collected."""
        if self.lost:
            return f"pytest could not start there: it {self.lost}"
        return next((why for place, why in self.broken.items() if address.startswith(place)), "")


class Arrived(Struct, tag=True):
    """A test has been set up, and waits for `Go`."""


class Ready(Struct, tag=True):
    """A timer has warmed up, and waits for its turns."""

    timer: str
    single_threaded: bool
    # It has a number of turns of its own, and ends them by itself.
    is_counted: bool


class TurnTaken(Struct, tag=True):
    """Only for deciding when to stop: the figures come with the trial."""

    seconds: float
    calls: int
    # What the caller waited, if that is judged beside a device's clock.
    host_s: float = 0.0


class Finished(Struct, tag=True):
    status: Literal["passed", "failed", "skipped", "absent"]
    message: str = ""
    trial: Trial | None = None
    # Another process may be the cause, by holding something or by taking the memory.
    collision: Collision | None = None

    @property
    def passed_trial(self) -> Trial | None:
        return self.trial if self.status == "passed" else None


Command = RunTest | Go | TakeTurn | EndTurns
Reply = Collected | Arrived | Ready | TurnTaken | Finished


def encode(message: Launch | Command | Reply) -> bytes:
    """Through `json`, which can carry a file name that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(message)).encode() + b"\n"


def decode(line: bytes, kind: Any) -> Any:
    return msgspec.convert(json.loads(line), kind)
