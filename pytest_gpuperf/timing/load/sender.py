"""Sends numbered requests in batches. Making their inputs and checking them falls in between."""

import inspect
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from ...arrays.nests import Nest
from ...devices.base import Device
from ...devices.family import own_family
from ...devices.ports import ports_of
from ...inputs.corpus import Corpus
from .. import coroutines
from ..checks.lazy import refuse_if_lazy
from ..mode import Mode
from .batch import MOST_HELD_BYTES, Batch, Request, Served
from .plan import Plan
from .responses import size_of
from .tasks import Tasks
from .threads import Threads

__tracebackhide__ = True

# No server closes a connection that has been idle for less.
_IDLE_S = 0.2


@lru_cache(1)
def _digests_sent_to(servers: frozenset[object]) -> set[object]:
    """A server that tests share has cached the inputs of their earlier loads too."""
    return set()


@dataclass
class Sender:
    clients: Threads | Tasks
    plan: Plan
    mode: Mode
    corpus: Corpus
    # A request is over when these have finished its work.
    devices: list[Device]
    workers: int = 1

    def __post_init__(self) -> None:
        self._idle_since, self._expired = time.monotonic(), 0
        servers = frozenset(child for child in own_family()[1:] if ports_of([child]))
        self._digests = _digests_sent_to(servers) if servers else set()
        # How many requests had the arguments of an earlier one.
        self.repeats = 0
        # The time on the clock, and the responses that were asked for.
        self.taken_s, self.responses = 0.0, list[Any]()

    def has_waited(self) -> None:
        """Each client's connection may have expired meanwhile."""
        self._expired = self.workers

    def send(self, numbers: Iterable[int], *, keeps_responses: bool = False) -> list[Served]:
        made, ready, served = map(self._request, numbers), list[Request](), list[Served]()
        holds = keeps_responses or self.plan.check is not None
        while ready := self._filled(ready, made):
            if time.monotonic() - self._idle_since > _IDLE_S:
                self.has_waited()
            batch = Batch(
                ready, self.workers, self.devices, self.plan, self.mode, holds, self._expired
            )
            self.clients.serve(batch)
            self._idle_since = time.monotonic()
            self._expired = max(self._expired - len(batch.served), 0)
            self.taken_s += batch.ended - batch.began
            for place in range(len(batch.served)):
                served.append(batch.served[place])
                self._check(response := batch.responses.pop(place, None), ready[place])
                self.responses += [response] if keeps_responses else []
            ready = ready[len(batch.served) :]
        return served

    def _filled(self, ready: list[Request], made: Iterator[Request]) -> list[Request]:
        """With one for each client, and as many more as fit."""
        ready += islice(made, max(self.workers - len(ready), 0))
        nbytes = sum(size_of(request.arguments) for request in ready)
        while nbytes < MOST_HELD_BYTES and (request := next(made, None)):
            ready.append(request)
            nbytes += size_of(request.arguments)
        return ready

    def _request(self, number: int) -> Request:
        if self.plan.inputs is None:
            return Request(number, ())
        with self.corpus.further_set(number):
            given = self.plan.inputs(number)
        if (nest := Nest.of(given)).is_transparent:
            self.repeats += (digest := nest.digest()) in self._digests
            self._digests.add(digest)
        return Request(number, given if isinstance(given, tuple) else (given,))

    def _check(self, response: object, request: Request) -> None:
        if self.plan.check is None:
            return
        try:
            said = self.plan.check(response, *request.arguments)
            said = coroutines.run(said) if inspect.iscoroutine(said) else said
            refuse_if_lazy(said, depth=0)
            if said is not None and not said:
                raise AssertionError(f"check= refused the response {response!r:.200}")
        except Exception as error:
            error.add_note(f"That was the check of request {request.number} of the load.")
            raise
