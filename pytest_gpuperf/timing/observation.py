"""What surrounds the measuring of every source: its wait, its turns, and the checks on it."""

import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ..devices import nvml
from ..devices.base import DeviceInfo, Events
from ..model import Doubt, Measurement, Telemetry
from . import probes
from .contention import Contention
from .mode import Mode

_TELEMETRY_EVERY_S = 0.05


@dataclass
class Turn:
    """The source fills it in, so that the other process can tell when there are enough."""

    seconds: float = 1.0
    calls: int = 1
    host_s: float = 0.0


class Observation:
    """Making one waits until this process has the device to itself."""

    def __init__(self, mode: Mode, name: str = "", contention: Contention | None = None) -> None:
        """`name` is that of its result, or what the names of its results start with."""
        self.mode, self.name, self.wanted = mode, name, mode.wanted()
        is_wanted = self.wanted is None or any(
            timer == name or timer.startswith(f"{name}.") or not name for timer in self.wanted
        )
        self.is_brief = mode.brief or not is_wanted
        self.takes_turns = is_wanted and mode.turns is not None
        self.contention = contention or Contention(mode.run_pid)
        self.probes_s: dict[str, float] = {}
        self.telemetry: list[Telemetry] = []
        self._card: nvml.Card | None = None
        self._began = self._next_reading = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.contention.close()

    def probe(self, events: Events | None = None) -> None:
        """Call it before and after the measuring. One moment's noise is no state of the machine."""
        if self.mode.measuring and not self.is_brief:
            for name, taken_s in probes.measure(self.mode.now, events).items():
                self.probes_s[name] = min(taken_s, self.probes_s.get(name, taken_s))

    def watch(self, device: DeviceInfo) -> None:
        self._card = nvml.card_of(device)
        self._began = self._next_reading = self.mode.now() if self._card else 0.0

    def read_card(self) -> None:
        """Between calls, not from a thread, so that it cannot disturb a timed one."""
        if self._card and self.mode.now() >= self._next_reading:
            self.telemetry.append(self._card.read(self.mode.now() - self._began))
            self._next_reading = self.mode.now() + _TELEMETRY_EVERY_S

    def turns(
        self, name: str, *, single_threaded: bool = False, exactly: int | None = None
    ) -> Iterator[Turn]:
        """As many as it is given. With `exactly`, it goes on by itself if those are fewer."""
        link = self.mode.turns if self.takes_turns else None
        has_turn, done = link and link.first(name, single_threaded, exactly is not None), 0
        while has_turn if exactly is None else done < exactly:
            yield (turn := Turn())
            self.read_card()
            done += 1
            has_turn = link and has_turn and link.next(turn.seconds, turn.calls, turn.host_s)

    def add_to(self, found: Measurement) -> Measurement:
        """What the machine was doing meanwhile, if the figure depends on that."""
        if found.metric is None or found.metric.depends_on_machine_speed:
            found.probes_s, found.doubts = self.probes_s, [*found.doubts, *self._doubts()]
        return found

    def _doubts(self) -> Iterator[Doubt]:
        if tracer := _tracer():
            yield Doubt("tracer", f"it ran under {tracer}")
        throttled = [state for state in self.telemetry if state.throttling]
        if 4 * len(throttled) >= len(self.telemetry) > 0:
            state = throttled[-1]
            known = [(state.temperature_c, "C"), (state.sm_clock_mhz, "MHz")]
            details = "".join(f", {value} {unit}" for value, unit in known if value)
            yield Doubt("throttling", f"the GPU was throttled ({state.throttling}{details})")
        if self._card and not self.is_brief and (load := self._card.tenant_load()):
            yield Doubt("tenant", f"another process kept the GPU {load}% busy")


def _tracer() -> str | None:
    if sys.gettrace() or threading.gettrace():
        return "coverage or a debugger"
    if sys.getprofile():
        return "a profiler"
    if monitoring := getattr(sys, "monitoring", None):  # Python 3.12 and later
        tools = (monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID, monitoring.PROFILER_ID)
        return next(filter(None, map(monitoring.get_tool, tools)), None)
    return None
