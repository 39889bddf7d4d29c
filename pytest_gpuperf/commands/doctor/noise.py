"""How much fresh processes of the same work differ: each by itself, and two taking turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, get_context
from multiprocessing.connection import Connection
from statistics import median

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
    """Asked again and again, it starts, measures alone, warms up, and then takes turns."""
    device, turns = registry.open_device(registry.resolve(spec)), _PipeTurns(pipe)
    pipe.recv()
    turns.next(0.0, 0)
    with device.activated():
        job = KnownWork(device).job(units)
        turns.next(fastest_s(measure(device, job)), 0)
        measure(device, job, turns)


@contextmanager
def _participant(spec: str, units: int) -> Iterator[Callable[[], float]]:
    """Paused except when it is asked, so that its threads cannot spin through the other's turn."""
    pipe, theirs = Pipe()
    process = get_context("spawn").Process(target=_take_part, args=(spec, units, theirs))
    with theirs:
        process.start()

    def ask() -> float:
        with suppress(EOFError, OSError, psutil.NoSuchProcess):
            psutil.Process(process.pid).resume()
            pipe.send(True)
            if pipe.poll(_PATIENCE_S):
                seconds: float = pipe.recv()
                psutil.Process(process.pid).suspend()
                return seconds
        raise GpuperfError("a fresh process could not use the device. Is it in exclusive mode?")

    try:
        yield ask
    finally:
        process.kill()
        process.join()


def _pair(spec: str, units: int) -> tuple[list[float], float]:
    """The fastest call of each process alone, and their typical ratio when they take turns."""
    with _participant(spec, units) as first, _participant(spec, units) as second:
        _started, alone, _warm, *turns = ([first(), second()] for _ in range(3 + _TURNS))
        return alone, median(one / other for one, other in turns)


def measure_noise(spec: str, units: int) -> tuple[float, float]:
    """Two fractions: of most processes over the best, and of the worst pair from equality."""
    pairs = [_pair(spec, units) for _ in range(PAIRS)]
    fastest = sorted(seconds for alone, _ in pairs for seconds in alone)
    between_turns = max(max(ratio, 1 / ratio) - 1 for _, ratio in pairs)
    return quantile(fastest, 0.75) / fastest[0] - 1, between_turns
