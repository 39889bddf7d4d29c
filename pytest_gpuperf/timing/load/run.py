"""From a request and its load to the figures that are gated."""

import inspect
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from statistics import median
from typing import Any

from ... import policy
from ...devices import registry
from ...errors import GpuperfError
from ...inputs.corpus import Corpus
from ...model import VALUE, Doubt, Measurement, Metric, Profile
from ...profiling import sampling
from ...settings import Settings
from ...units import amount, seconds
from .. import figures, usage
from ..observation import Observation
from ..recorder import Recorder
from .batch import Served
from .plan import Plan, unit_of
from .sender import Sender
from .summary import Figure, summary_of
from .tasks import Tasks
from .threads import NeedsALoop, Threads

_SHORTEST_S = 1e-9
_CACHE_FACTOR, _CACHE_LEAST_S = 10, 0.01
_PROFILE_S = 3


@dataclass
class Load:
    timer: Recorder
    name: str
    plan: Plan
    settings: Settings
    corpus: Corpus

    def run(self) -> list[Any]:
        """Returns the responses, in the order of their requests."""
        __tracebackhide__ = True
        request = self.plan.request
        if not (inspect.iscoroutinefunction(request) or inspect.isasyncgenfunction(request)):
            with suppress(NeedsALoop), closing(Threads(self.timer.device.activated)) as threads:
                return self._run(threads)
        return self._run(Tasks())

    def _run(self, clients: Threads | Tasks) -> list[Any]:
        __tracebackhide__ = True
        mode, plan = self.timer.mode, self.plan
        # A profile may meet a server that has cached the requests of an earlier pass.
        spare = count((3 if mode.profiles else 1) * plan.requests if mode.measuring else 0)
        with Observation(mode, self.name) as observation:
            observation.probe()
            sender = Sender(clients, plan, mode, self.corpus, [self.timer.device])
            if mode.run_pid:
                sender.has_waited()
            (first,) = sender.send(islice(spare, 1), keeps_responses=True)
            if not mode.measuring:
                for name in map(self.timer.claim, self._named(summary_of([first], 1))):
                    self.timer.measurements[name] = mode.measured.get(name)
                return sender.responses
            used = usage.libraries_of(sender.responses.pop())
            sender.devices += [d for d in registry.in_use() if used.intersection(d.libraries)]
            (second,) = sender.send(islice(spare, 1))
            workers = sender.workers = plan.workers(second.total_s)
            quickest_s = max(min(first.total_s, second.total_s), _SHORTEST_S)
            plan.require_an_end(workers / quickest_s, "Raise the concurrency")
            observation.contention.start()
            observation.watch(sender.devices[-1].info)
            sender.send(islice(spare, max(workers, plan.requests // 10)))  # the warm-up
            sender.taken_s, sender.repeats = 0.0, 0
            served = self._measure(sender, observation)
            summary = summary_of(served, max(sender.taken_s, _SHORTEST_S))
            notes = self._signs_of_a_cache(first, second, served, sender.repeats)
            load = observation.contention.load()
            observation.probe()
            profile = self._profile(sender, spare) if mode.profiles else None
        doubts = self._lag(sender, served)
        for name, part in self._named(summary).items():
            found = self._measurement(self.timer.claim(name), part, summary[part])
            found.samples, found.load, found.doubts = len(served), load, doubts
            found.profile, found.notes = profile, notes if part == "p50" else []
            self.timer.measurements[name] = observation.add_to(found)
        return sender.responses

    def _named(self, parts: Collection[str]) -> dict[str, str]:
        if absent := self.plan.budgets.keys() - set(parts):
            raise GpuperfError(f"it has a budget for {absent.pop()}, but gave no stream of items")
        if self.plan.tokens and "per_item" not in parts:
            raise GpuperfError("it has tokens=, but gave no stream of items. Yield each one")
        return {f"{self.name}.{part}": part for part in parts}

    def _measure(self, sender: Sender, observation: Observation) -> list[Served]:
        """Beside the old code, it runs in stretches that take turns, and so meet the same noise."""
        __tracebackhide__ = True
        plan, served = self.plan, list[Served]()
        # The timings of a run that profiles decide nothing.
        is_brief = self.timer.mode.profiles and not plan.returns_responses
        requests = sender.workers if is_brief else plan.requests
        # A stretch must be long enough to keep all its clients busy.
        turns = max(min(policy.LOAD_TURNS, requests // (4 * (plan.concurrency or 8))), 1)
        turns = turns if observation.takes_turns else 1
        for done, turn in enumerate(observation.turns(self.name, exactly=turns), 1):
            if observation.takes_turns:
                sender.has_waited()
            numbers = range(len(served), done * requests // turns)
            served += (last := sender.send(numbers, keeps_responses=plan.returns_responses))
            turn.seconds = max(median(one.total_s for one in last), _SHORTEST_S)
        return served

    def _profile(self, sender: Sender, numbers: Iterator[int]) -> Profile:
        __tracebackhide__ = True
        with sampling.of_a_service() as samples:
            ends, sent = time.monotonic() + _PROFILE_S, 0
            while samples.is_attached and time.monotonic() < ends and sent < self.plan.requests:
                sent += len(sender.send(islice(numbers, max(2 * sender.workers, 10))))
        return samples.profile(sent)

    def _signs_of_a_cache(
        self, first: Served, second: Served, served: list[Served], repeats: int
    ) -> list[str]:
        if self.plan.inputs:
            said = f"{repeats} of {len(served)} requests had the inputs of an earlier one"
            return [f"{said}, so a cache could answer them"] * (2 * repeats > len(served))
        summaries = (summary_of([one], 1) for one in (first, second, served[0], served[-1]))
        first_s, *rest_s = (each.get("first_item", each["p50"]).value for each in summaries)
        if first_s < max(_CACHE_LEAST_S, _CACHE_FACTOR * (later_s := min(rest_s))):
            return []
        return [
            f"its first request was answered in {seconds(first_s)}, and a later one in "
            f"{seconds(later_s)}. That is fine if the first only sets something up. If a cache "
            "answers the rest, vary them with inputs="
        ]

    def _lag(self, sender: Sender, served: list[Served]) -> list[Doubt]:
        """Requests that start late are the service's fault, unless empty ones start late too."""
        rate, oversleep_s = self.plan.rate, sender.clients.oversleep_s
        if not rate or median(one.late_s for one in served) <= oversleep_s:
            return []
        idle = replace(sender, plan=replace(self.plan, request=int, inputs=None, check=None))
        empty = idle.send(range(min(len(served), max(round(rate / 4), 20))))
        if (late_s := median(one.late_s for one in empty)) <= oversleep_s:
            return []
        why = f"the load generator cannot keep up with {amount(rate, 'request/s')}"
        return [Doubt("lag", f"{why}: even empty requests start {seconds(late_s)} late")]

    def _measurement(self, name: str, part: str, figure: Figure) -> Measurement:
        usual, is_time = self.settings, unit_of(part) == "s"
        settings = replace(
            usual,
            tolerance=policy.LOAD_TOLERANCES[part] * usual.tolerance,
            budget_s=self.plan.budgets.get(part, usual.budget_s if part == "p50" else None),
        )
        metric = Metric(VALUE, name, "figure", unit_of(part), "lower" if is_time else "higher")
        metric.floor = usual.floor_s if is_time else 0.0
        found = figures.figure(self.timer, metric, max(figure.value, _SHORTEST_S), settings)
        found.source, found.job = self.name, self.plan.job
        found.distribution_s, found.figures = figure.distribution_s, figure.further
        return found
