"""What a run and its workers say to each other, one JSON object to a line."""

import json
from typing import Literal

import msgspec
from msgspec import Struct

from ..model import Measurement, Trial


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
    then: str | None = None
    slot: int = 0
    only: list[str] | None = None
    take_turns: bool = False
    rate_against_peak: bool = False
    brief: bool = False
    profile: bool = False
    profiled: list[str] = []
    linger_s: float = 0.0
    # The first time on this side: list its packages, and check that the clock sees its work.
    is_first: bool = False
    # With these, time nothing: call each timed function once, and give the test these to read.
    measured: list[Measurement] | None = None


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


class Collected(Struct, tag=True):
    addresses: list[str]
    # The id of each timed test, by its address.
    timed: dict[str, str]
    # Why each file or folder was not collected: its error, or its reason for skipping.
    broken: dict[str, str]
    project: Project = msgspec.field(default_factory=Project)
    # The tests that a run would have, and the timed ones before any plugin had left some out.
    selected: list[str] = []
    unsharded: dict[str, str] = {}

    def why_missing(self, address: str) -> str:
        """Empty if its file and folders were all collected."""
        return next((why for place, why in self.broken.items() if address.startswith(place)), "")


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
    # It failed in a fixture, or on an error of the system's.
    may_be_collision: bool = False


Command = RunTest | TakeTurn | EndTurns
Reply = Collected | Ready | TurnTaken | Finished


def encode(message: Launch | Command | Reply) -> bytes:
    """Through `json`, which can carry a file name that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(message)).encode() + b"\n"


def decode_launch(line: bytes) -> Launch:
    return msgspec.convert(json.loads(line), Launch)


def decode_command(line: bytes) -> Command:
    command: Command = msgspec.convert(json.loads(line), Command)
    return command


def decode_reply(line: bytes) -> Reply:
    reply: Reply = msgspec.convert(json.loads(line), Reply)
    return reply
