"""A run of requests: when each is due, and what became of it. Threads or tasks share one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...devices.base import Device
from ...units import timeout
from ..checks.lazy import refuse_if_lazy
from ..mode import Mode
from .messages import refuse_an_error
from .plan import Plan
from .responses import Stream, size_of

# A batch holds this much in arguments, and as much again in responses that await their check.
MOST_HELD_BYTES = 2**27
# The errors of HTTP clients share no base class.
_LOST_CONNECTION = re.compile(
    r"Connect|Disconnect|RemoteProtocol|ReadError|WriteError|ClientOS|EOF|EmptyStream"
)


class Request(NamedTuple):
    number: int
    arguments: tuple[Any, ...]


class Served(NamedTuple):
    due: float
    # These count from when it was due.
    late_s: float
    total_s: float
    stream: Stream | None


@dataclass
class Batch:
    """Its requests are known by their place in it. It may end before all have been taken."""

    requests: Sequence[Request]
    workers: int
    devices: Sequence[Device]
    plan: Plan
    mode: Mode
    keeps_responses: bool
    # How many kept connections may have expired while the clients were idle.
    expired: int

    def __post_init__(self) -> None:
        self.now, self._places = self.mode.now, iter(range(len(self.requests)))
        self._dues_s = self.plan.dues_s(len(self.requests), seed=self.requests[0].number)
        # When each request that is under way was due, and when it began.
        self._under_way: dict[int, tuple[float, float]] = {}
        self._streams: dict[int, Stream] = {}
        self._again: list[int] = []
        # Each client has used its connection by then, so a later loss is the server's fault.
        self._held_bytes, self._first_after_a_wait = 0, range(2 * self.expired)
        self.served: dict[int, Served] = {}
        self.responses: dict[int, object] = {}
        self.failure: BaseException | None = None
        self.began = self.ended = self.now()

    def take(self) -> tuple[int, float] | None:
        """The next request, and how long it is until that is due."""
        try:
            place = self._again.pop()
        except IndexError:
            place = -1 if self._held_bytes > MOST_HELD_BYTES else next(self._places, -1)
        if place < 0 or self.failure:
            return None
        return place, self.began + self._dues_s[place] - self.now() if self._dues_s else 0.0

    def begin(self, place: int, oversleep_s: float) -> Any:
        """Makes the request. One who slept may wake up to `oversleep_s` late."""
        began = self.now()
        due = min(self.began + self._dues_s[place] + oversleep_s, began) if self._dues_s else began
        self._under_way[place] = due, began
        return self.plan.request(*self.requests[place].arguments)

    def stream(self, place: int) -> Stream:
        self._streams[place] = Stream(self.plan.tokens, keeps_items=self.keeps_responses)
        return self._streams[place]

    def finish(self, response: object) -> float:
        """Wait for the devices' work on it, and give the time."""
        for device in self.devices:
            device.finish(response)
        return self.now()

    def end(self, place: int, response: object) -> None:
        stream = self._streams.get(place)
        ended = self.ended = self.now() if stream else self.finish(response)
        due, began = self._under_way.pop(place)
        if stream:
            response = stream.end()
        refuse_an_error(response)
        refuse_if_lazy(response, depth=0)
        self.served[place] = Served(due, began - due, ended - due, stream)
        if self.keeps_responses:
            self.responses[place] = response
        if self.plan.check:
            self._held_bytes += stream.nbytes if stream else size_of(response)

    def fail(self, place: int, error: BaseException) -> None:
        self._under_way.pop(place, None)
        stream = self._streams.pop(place, None)
        may_have_expired = place in self._first_after_a_wait and not (stream and stream.moments)
        if may_have_expired and _is_lost_connection(error):
            if self.expired > 0:
                self.expired -= 1
                self._again.append(place)
                return
            # A fresh process that fails on something `busy` is run again with no waits.
            cause, why = error, "a connection was lost after the device was busy with other work"
            error = ConnectionError(f"{why}: {cause!r}")
            error.__cause__ = cause
        if self.failure is None:
            error.add_note(f"That was request {self.requests[place].number} of the load.")
            self.failure = error

    def check(self) -> None:
        """Raise what went wrong, as soon as anything has."""
        __tracebackhide__ = True
        for place, (_, began) in list(self._under_way.items()):
            if self.now() - began > self.mode.timeout_s:
                why = f"a request hung for {timeout(self.mode.timeout_s)}"
                self.fail(place, TimeoutError(why))
        if self.failure:
            raise self.failure


def _is_lost_connection(error: BaseException) -> bool:
    """A client may wrap it in an error of its own."""
    chain = filter(None, (error, error.__cause__, error.__context__))
    return any(_LOST_CONNECTION.search(kind.__name__) for e in chain for kind in type(e).__mro__)
