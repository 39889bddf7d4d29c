"""From a request and its load to the figures that are gated."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from ... import policy
from ...devices import registry
from ...errors import GpuperfError
from ...model import SHARES, VALUE, Doubt, Measurement, Metric
from ...settings import Settings, parse_count
from ...units import amount, seconds
from .. import figures, usage
from ..observation import Observation
from ..recorder import Recorder
from ..statistics import quantile
from .batch import Batch, Served
from .tasks import Tasks
from .threads import NeedsALoop, Threads

_LEAST_REQUESTS = 100
# At a rate with no `concurrency`, there are workers for requests that take this much longer.
_HEADROOM, _LEAST_WORKERS, _MOST_WORKERS = 8, 16, 1024
_SHORTEST_S = 1e-9
MakeClients = Callable[[Callable[[], Any]], Threads | Tasks]


@dataclass
class Plan:
    requests: int
    concurrency: int | None
    rate: float | None
    budgets: dict[str, float]

    @classmethod
    def of(cls, requests: object, concurrency: object, rate: object, budget: object) -> "Plan":
        try:
            count = parse_count(requests)
            at_once = None if concurrency is None else parse_count(concurrency)
        except GpuperfError as error:
            raise GpuperfError(f"a load's requests and concurrency: {error}") from None
        if count < _LEAST_REQUESTS:
            raise GpuperfError(
                f"a p99 needs at least {_LEAST_REQUESTS} requests, and this load has {count}"
            )
        per_s = None if rate is None else figures.number(rate, "a rate, in requests a second,")
        if per_s is not None and per_s <= 0:
            raise GpuperfError(f"a rate must be above zero, got {rate!r}")
        if not isinstance(budget, Mapping) or not budget.keys() <= policy.LOAD_TOLERANCES.keys():
            raise GpuperfError(
                f"a load's budget is a dict such as {{'p99': '50ms'}}, got {budget!r}. "
                f"Its keys may be {', '.join(policy.LOAD_TOLERANCES)}"
            )
        budgets = {
            part: figures.amount_in(_unit(part), most, f"the budget of {part}")
            for part, most in budget.items()
        }
        return cls(count, at_once, per_s, budgets)


def _unit(part: str) -> str:
    return "request/s" if part == "throughput" else "s"


class Load:
    def __init__(self, timer: Recorder, name: str, plan: Plan, settings: Settings) -> None:
        self._timer, self._mode = timer, timer.mode
        self._name, self._plan, self._settings = name, plan, settings
        self._devices = [timer.device]

    def run(self, request: Callable[[], Any]) -> list[Any]:
        """Returns the responses, in the order of their requests."""
        __tracebackhide__ = True
        if not (inspect.iscoroutinefunction(request) or inspect.isasyncgenfunction(request)):
            activated = self._timer.device.activated
            with suppress(NeedsALoop):
                return self._run(lambda fn: Threads(fn, self._finish, activated), request)
        return self._run(lambda fn: Tasks(fn, self._finish), request)

    def _finish(self, response: object) -> None:
        for device in self._devices:
            device.finish(response)

    def _serve(self, clients: Threads | Tasks, count: int) -> Batch:
        __tracebackhide__ = True
        batch = Batch(count, self._plan.rate, self._mode.now, self._mode.timeout_s)
        clients.serve(batch)
        return batch

    def _run(self, make: MakeClients, request: Any) -> list[Any]:
        __tracebackhide__ = True
        mode = self._mode
        with Observation(mode, self._name) as observation, closing(make(request)) as clients:
            observation.probe()
            clients.start_clients(1)
            first = self._serve(clients, 1).served[0]
            if not mode.measuring:
                for name in map(self._timer.claim, self._named(_values([first], 1))):
                    self._timer.measurements[name] = mode.measured.get(name)
                return [first.response]
            used = usage.libraries_of(first.response)
            self._devices += [d for d in registry.in_use() if used.intersection(d.libraries)]
            workers = self._workers(self._serve(clients, 1).served[0].total_s)
            clients.start_clients(workers)
            observation.contention.start()
            observation.watch(self._devices[-1].info)
            self._serve(clients, max(workers, self._plan.requests // 10))  # the warm-up
            batches = self._measure(clients, observation)
            load = observation.contention.load()
            observation.probe()
        served = [each.served[number] for each in batches for number in range(each.count)]
        doubts = self._lag(make, workers, served)
        values = _values(served, sum(each.ended - each.began for each in batches))
        ordered = sorted(one.total_s for one in served)
        for name, (part, value) in zip(self._named(values), values.items(), strict=True):
            found = self._figure(self._timer.claim(name), part, value)
            found.samples, found.load, found.doubts = len(served), load, doubts
            if part in ("p50", "p99"):
                found.distribution_s = [quantile(ordered, share) for share in SHARES]
            self._timer.measurements[name] = observation.add_to(found)
        return [one.response for one in served]

    def _named(self, values: dict[str, float]) -> list[str]:
        if absent := self._plan.budgets.keys() - values.keys():
            raise GpuperfError(f"it has a budget for {absent.pop()}, but gave no stream of items")
        return [f"{self._name}.{part}" for part in values]

    def _workers(self, request_s: float) -> int:
        if self._plan.concurrency or not self._plan.rate:
            return self._plan.concurrency or 1
        wanted = math.ceil(_HEADROOM * self._plan.rate * request_s)
        return min(max(wanted, _LEAST_WORKERS), _MOST_WORKERS, self._plan.requests)

    def _measure(self, clients: Threads | Tasks, observation: Observation) -> list[Batch]:
        """Beside the old code, it runs in batches that take turns, and so meet the same noise."""
        __tracebackhide__ = True
        requests, batches = self._plan.requests, list[Batch]()
        # A batch must be long enough to keep all its clients busy.
        count = max(min(policy.LOAD_TURNS, requests // (4 * (self._plan.concurrency or 8))), 1)
        count = count if observation.takes_turns else 1
        for number, turn in enumerate(observation.turns(self._name, exactly=count)):
            batches.append(last := self._serve(clients, len(range(number, requests, count))))
            turn.seconds = max(median(one.total_s for one in last.served.values()), _SHORTEST_S)
        return batches

    def _lag(self, make: MakeClients, workers: int, served: list[Served]) -> list[Doubt]:
        """Requests that start late are the service's fault, unless empty ones start late too."""
        rate = self._plan.rate
        with closing(make(int)) as idle:
            if not rate or median(one.late_s for one in served) <= idle.oversleep_s:
                return []
            idle.start_clients(workers)
            empty = self._serve(idle, min(len(served), max(round(rate / 4), 20)))
        if (late_s := median(one.late_s for one in empty.served.values())) <= idle.oversleep_s:
            return []
        why = f"the load generator cannot keep up with {amount(rate, 'request/s')}"
        return [Doubt("lag", f"{why}: even empty requests start {seconds(late_s)} late")]

    def _figure(self, name: str, part: str, value: float) -> Measurement:
        usual, is_time = self._settings, _unit(part) == "s"
        settings = replace(
            usual,
            tolerance=policy.LOAD_TOLERANCES[part] * usual.tolerance,
            budget_s=self._plan.budgets.get(part, usual.budget_s if part == "p50" else None),
        )
        metric = Metric(VALUE, name, "figure", _unit(part), "lower" if is_time else "higher")
        metric.floor = usual.floor_s if is_time else 0.0
        found = figures.figure(self._timer, metric, max(value, _SHORTEST_S), settings)
        found.source = self._name
        shape = {"rate": self._plan.rate or 0, "concurrency": self._plan.concurrency or 0}
        found.job = {setting: float(size) for setting, size in shape.items()}
        return found


def _values(served: list[Served], taken_s: float) -> dict[str, float]:
    ordered = sorted(one.total_s for one in served)
    values = {"p50": quantile(ordered, 0.5), "p99": quantile(ordered, 0.99)}
    values["throughput"] = len(served) / max(taken_s, _SHORTEST_S)
    if streams := [one.items_s for one in served if one.items_s]:
        gaps = [(each[-1] - each[0]) / (len(each) - 1) for each in streams if len(each) > 1]
        values["first_item"] = median(each[0] for each in streams)
        values["per_item"] = median(gaps or [0])
    return values
