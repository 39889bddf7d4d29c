"""A run of requests: when each is due, and what became of it. Threads or tasks share one."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...units import seconds
from ..checks.lazy import refuse_if_lazy

_FIRST_HTTP_ERROR = 400


class Served(NamedTuple):
    """Its times count from when it was due."""

    late_s: float
    total_s: float
    # Of a stream: when each of its items came. Its response is the list of them.
    items_s: list[float] | None
    response: object


@dataclass
class Batch:
    count: int
    rate: float | None
    now: Callable[[], float]
    timeout_s: float

    def __post_init__(self) -> None:
        self._numbers = iter(range(self.count))
        # By number: when each request that is under way was due, and when it began.
        self._under_way: dict[int, tuple[float, float]] = {}
        self.served: dict[int, Served] = {}
        self.failure: BaseException | None = None
        self.began = self.ended = self.now()

    def take(self) -> tuple[int, float] | None:
        """The next request, and how long it is until that is due."""
        number = None if self.failure else next(self._numbers, None)
        if number is None:
            return None
        return number, self.began + number / self.rate - self.now() if self.rate else 0.0

    def begin(self, number: int, oversleep_s: float) -> None:
        """One who slept until it was due is excused for waking up to `oversleep_s` late."""
        began = self.now()
        due = min(self.began + number / self.rate + oversleep_s, began) if self.rate else began
        self._under_way[number] = due, began

    def end(self, number: int, response: object, moments: list[float] | None) -> None:
        ended = self.ended = self.now()
        due, began = self._under_way.pop(number)
        if moments == []:
            raise AssertionError("the request gave a stream with nothing in it")
        _require_an_answer(response)
        items_s = moments and [moment - due for moment in moments]
        self.served[number] = Served(began - due, ended - due, items_s, response)

    def fail(self, number: int, error: BaseException) -> None:
        if self.failure is None:
            error.add_note(f"That was request {number + 1} of a run of {self.count}.")
            self.failure = error

    def check(self) -> None:
        """Raise what went wrong, as soon as anything has."""
        __tracebackhide__ = True
        for number, (_, began) in list(self._under_way.items()):
            if self.now() - began > self.timeout_s:
                why = f"a request hung for {seconds(self.timeout_s)}"
                self.fail(number, TimeoutError(f"{why} (the ini key gpuperf_timeout sets this)"))
        if self.failure:
            raise self.failure


def is_stream(response: object) -> bool:
    return isinstance(response, Iterator) and not isinstance(response, io.IOBase)


def _require_an_answer(response: object) -> None:
    """An error is often the quickest response of all."""
    if isinstance(response, BaseException):
        raise response
    status = getattr(response, "status_code", None) or getattr(response, "status", None)
    if isinstance(status, int) and status >= _FIRST_HTTP_ERROR:
        raise AssertionError(f"the request was answered with status {status}")
    refuse_if_lazy(response, depth=0)
