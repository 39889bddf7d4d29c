"""How much fresh processes of the same work differ: each by itself, and two taking turns."""

from contextlib import closing, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

import psutil

from ...devices import registry
from ...errors import GpuperfError
from ...timing.statistics import quantile
from .clocks import KnownWork, fastest_s, measure

PAIRS, _TURNS, _PATIENCE_S = 3, 30, 120


class _PipeTurns:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def first(self, timer: str, single_threaded: bool, is_counted: bool) -> bool:
        return self.next(0.0, 0)

    def next(self, seconds: float, calls: int, host_s: float = 0.0) -> bool:
        self._pipe.send(seconds)
        return bool(self._pipe.recv())


def _take_part(spec: str, units: int, pipe: Connection) -> None:
    device, turns = registry.open_device(registry.resolve(spec)), _PipeTurns(pipe)
    turns.first("", False, False)  # nothing is timed until both have started
    with device.activated():
        job = KnownWork(device).job(units)
        pipe.send(measure(device, job))
        pipe.recv()
        measure(device, job, turns)


class _Participant:
    """Paused except when it is asked, so that its threads cannot spin through the other's turn."""

    def __init__(self, spec: str, units: int) -> None:
        context = get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_take_part, args=(spec, units, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def listen(self) -> Any:
        with suppress(EOFError, OSError):
            if self._pipe.poll(_PATIENCE_S):
                answer = self._pipe.recv()
                psutil.Process(self._process.pid).suspend()
                return answer
        raise GpuperfError("a fresh process could not use the device. Is it in exclusive mode?")

    def ask(self) -> Any:
        psutil.Process(self._process.pid).resume()
        self._pipe.send(True)
        return self.listen()

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _pair(spec: str, units: int) -> tuple[list[float], float]:
    """The fastest call of each process alone, and their typical ratio when they take turns."""
    with closing(_Participant(spec, units)) as first, closing(_Participant(spec, units)) as second:
        for participant in (first, second):
            participant.listen()
        alone = [fastest_s(participant.ask()) for participant in (first, second)]
        for participant in (first, second):  # they warm up
            participant.ask()
        return alone, median(first.ask() / second.ask() for _ in range(_TURNS))


def measure_noise(spec: str, units: int) -> tuple[float, float]:
    """Two fractions: of most processes over the best, and of the worst pair from equality."""
    pairs = [_pair(spec, units) for _ in range(PAIRS)]
    fastest = sorted(seconds for alone, _ in pairs for seconds in alone)
    between_turns = max(max(ratio, 1 / ratio) - 1 for _, ratio in pairs)
    return quantile(fastest, 0.75) / fastest[0] - 1, between_turns
