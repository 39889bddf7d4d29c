"""A load as the test asked for it, with its limits."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ... import policy
from ...errors import GpuperfError
from ...settings import parse_count
from ...units import amount
from .. import figures

_LEAST_REQUESTS, _MOST_CLIENTS, _MOST_HOURS = 100, 10_000, 12
# At a rate with no `concurrency`, there are workers for requests that take this much longer.
_HEADROOM, _LEAST_WORKERS, _MOST_WORKERS = 8, 16, 1024


def unit_of(part: str) -> str:
    return {"throughput": "request/s", "items_per_s": "token/s"}.get(part, "s")


@dataclass
class Plan:
    request: Callable[..., Any]
    requests: int
    concurrency: int | None
    rate: float | None
    arrivals: str
    budgets: Mapping[str, Any]
    inputs: Callable[[int], object] | None
    check: Callable[..., object] | None
    tokens: Callable[[Any], int] | None
    returns_responses: bool

    def __post_init__(self) -> None:
        self.requests = parse_count(self.requests, what="a load's requests")
        if self.requests < _LEAST_REQUESTS:
            raise GpuperfError(
                f"a p99 needs at least {_LEAST_REQUESTS} requests, "
                f"and this load has {self.requests}"
            )
        if self.concurrency is not None:
            self.concurrency = parse_count(self.concurrency, _MOST_CLIENTS, "a load's concurrency")
        if self.rate is not None:
            self.rate = figures.number(given_rate := self.rate, "a rate, in requests a second,")
            if self.rate <= 0:
                raise GpuperfError(f"a rate must be above zero, got {given_rate!r}")
            self.require_an_end(self.rate, "Raise the rate")
        if self.arrivals not in ("even", "poisson"):
            raise GpuperfError(f"arrivals is 'even' or 'poisson', got {self.arrivals!r}")
        if self.arrivals == "poisson" and not self.rate:
            raise GpuperfError("arrivals='poisson' needs rate=, in requests a second")
        given, parts = self.budgets, policy.LOAD_TOLERANCES
        if not isinstance(given, Mapping) or not given.keys() <= parts.keys():
            raise GpuperfError(
                f"a load's budget is a dict such as {{'p99': '50ms'}}, got {given!r}. "
                f"Its keys may be {', '.join(parts)}"
            )
        self.budgets = {
            part: figures.amount_in(unit_of(part), most, f"the budget of {part}")
            for part, most in given.items()
        }

    def require_an_end(self, rate: float, remedy: str) -> None:
        if (hours := self.requests / rate / 3600) > _MOST_HOURS:
            raise GpuperfError(
                f"{self.requests} requests at a rate of {rate:.3g} a second take {hours:.3g} "
                f"hours, and the limit is {_MOST_HOURS}. {remedy}, or send fewer requests"
            )

    @property
    def job(self) -> dict[str, float | str]:
        rate = self.rate or 0.0
        shown = rate if self.arrivals == "even" else f"{amount(rate, '')} (poisson)"
        return {"rate": shown, "concurrency": float(self.concurrency or 0)}

    def workers(self, request_s: float) -> int:
        if self.concurrency or not self.rate:
            return min(self.concurrency or 1, self.requests)
        wanted = math.ceil(_HEADROOM * self.rate * request_s)
        return min(max(wanted, _LEAST_WORKERS), _MOST_WORKERS, self.requests)

    def dues_s(self, count: int, seed: int) -> list[float] | None:
        """When each request of a batch is due. The first is at once, and the last on time."""
        if not self.rate:
            return None
        if self.arrivals == "even" or count < 3:
            return [number / self.rate for number in range(count)]
        # Given their number, the arrivals of a Poisson process are spread uniformly.
        draws, last_s = random.Random(seed), (count - 1) / self.rate
        return [0.0, *sorted(draws.random() * last_s for _ in range(count - 2)), last_s]
