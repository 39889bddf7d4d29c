"""The `gpu_program` fixture: each benchmark of a program becomes a result."""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from .. import policy
from ..devices import machine
from ..devices.base import DeviceInfo
from ..devices.cpu import cpu_name
from ..errors import GpuperfError, called_as
from ..inputs import built
from ..model import VALUE, Hardware, Measurement, Metric, busy
from ..other_tools.report import Benchmark, skipped_notes
from ..reports.text import printable
from ..settings import Settings
from ..timing import figures
from ..timing.observation import Observation
from ..timing.recorder import Recorder
from .program import FORMATS, Program

_BRIEF_S = 0.001
# Where the library cannot warm up, the median of these leaves out a first that loads something.
_REPETITIONS_OF_A_TURN = 3
_SETTINGS = ("tolerance", "floor", "budget", "min_time", "min_samples")


class Programs:
    def __init__(self, timer: Recorder, home: Path) -> None:
        self._timer, self._home = timer, home

    @called_as('gpu_program("build/bench", "--benchmark_filter=Copy")')
    def __call__(
        self,
        path: str | os.PathLike[str],
        *arguments: object,
        format: str = "google-benchmark",
        name: str = "",
        counters: Mapping[str, str] | None = None,
        **settings: object,
    ) -> None:
        """Gate each benchmark's time, and the `counters` that say which way is better."""
        __tracebackhide__ = True
        timer, counters = self._timer, counters or {}
        if not isinstance(path, str | os.PathLike):
            raise GpuperfError(f"gpu_program takes a path, and then its arguments, got {path!r}")
        if format not in FORMATS:
            raise GpuperfError(f"format is {' or '.join(map(repr, FORMATS))}, got {format!r}")
        if not isinstance(counters, Mapping) or set(counters.values()) - {"lower", "higher"}:
            raise GpuperfError(f"write counters={{'hits': 'higher'}}, or 'lower', got {counters!r}")
        if unknown := settings.keys() - _SETTINGS:
            raise GpuperfError(f"a program takes {', '.join(_SETTINGS)}, but not {unknown.pop()}")
        file, given = built.use(self._home / path), list(map(str, arguments))
        for word in filter(shutil.which, filter(os.path.isfile, map(os.path.abspath, given))):
            built.use(Path(word))  # what a launcher such as `numactl` starts may be stale too
        own = timer.settings.overridden(settings, "gpu_program")
        prefix = f"{name}." if name else ""
        with Observation(timer.mode) as observation:
            program = Program(file, given, format, timer.mode.timeout_s, observation.read_card)
            with closing(program):
                card = machine.card_of_a_program(timer.device.info, program.command_line.card)
                _Session(timer, observation, program, card, prefix, counters, own).measure()


@dataclass
class _Session:
    """One call of the fixture."""

    timer: Recorder
    observation: Observation
    program: Program
    card: DeviceInfo
    prefix: str
    counters: Mapping[str, str]
    settings: Settings

    def measure(self) -> None:
        observation = self.observation
        observation.probe()
        observation.watch(self.card)
        names = self._wanted(observation.wanted)
        time_s, repetitions = self.settings.min_time_s, self.settings.min_samples
        if observation.is_brief or observation.takes_turns or not self.timer.mode.measuring:
            time_s, repetitions = _BRIEF_S, 1
        observation.contention.start()
        if names is None:
            self._check(found := self.program.run_all(time_s, repetitions))
        elif observation.takes_turns:
            found = [Benchmark(name) for name in names]
        else:
            found = self.program.run(names, time_s, repetitions)
        load = observation.contention.load()
        observation.probe()
        self.timer.notes += map(printable, skipped_notes(found))
        for benchmark in found:
            if benchmark.skipped:
                name = printable(self.prefix + benchmark.name)
                self.timer.skipped += [name, *(f"{name}.{counter}" for counter in self.counters)]
            elif observation.takes_turns:
                self._take_turns(benchmark.name)
            else:
                self._keep(benchmark, load)

    def _wanted(self, only: list[str] | None) -> list[str] | None:
        """The benchmarks that are still suspects. None means all."""
        if not only:
            return only
        names = [name.removeprefix(self.prefix) for name in only if name.startswith(self.prefix)]
        for counter in self.counters:
            names = [name.removesuffix(f".{counter}") for name in names]
        return list(filter(self.program.has, dict.fromkeys(names)))

    def _check(self, found: Sequence[Benchmark]) -> None:
        if all(benchmark.skipped for benchmark in found):
            first = f"{found[0].name}: {found[0].skipped}"
            raise GpuperfError(f"every benchmark was skipped, such as {first}")
        known = {counter for benchmark in found for counter in benchmark.counters}
        if unknown := self.counters.keys() - known:
            raise GpuperfError(
                f"no benchmark has a counter {unknown.pop()!r}. "
                f"Known: {', '.join(sorted(known)) or 'none'}"
            )

    def _take_turns(self, name: str) -> None:
        """Each turn is a short run for this benchmark alone, on all the cores that it may want."""

        def run() -> Benchmark:
            return self.program.run([name], policy.PROGRAM_TURN_S, _REPETITIONS_OF_A_TURN)[0]

        if (warm := run()).skipped:
            return
        taken: list[Benchmark] = []
        began_s = time.monotonic()
        self.observation.contention.start()
        for turn in self.observation.turns(self.prefix + name):
            is_late = time.monotonic() - began_s > policy.SLOW_PAIR_S
            if (is_late and len(taken) >= policy.PROGRAM_TURNS) or (last := run()).skipped:
                break
            taken.append(last)
            turn.seconds = median(last.seconds)
        load = self.observation.contention.load()
        whole = replace(warm, seconds=[s for turn in taken or [warm] for s in turn.seconds])
        self._keep(whole, load, [median(turn.seconds) for turn in taken])

    def _keep(self, benchmark: Benchmark, load: float, turns_s: Sequence[float] = ()) -> None:
        timer, settings, clock = self.timer, self.settings, benchmark.clock
        name = timer.claim(printable(self.prefix + benchmark.name))
        self.observation.read_card()
        feels_load = load and not benchmark.gpu and not benchmark.is_manual
        timer.environment |= machine.environment(timer.device)
        found = timer.measurements[name] = Measurement(
            timer=name,
            backend=timer.device.backend,
            hardware=Hardware(benchmark.gpu or self.card.gpu, cpu_name()),
            settings=Settings(settings.tolerance, settings.floor_s, settings.budget_s),
            method="reported",
            clock=clock,
            seconds={clock: {"min": min(benchmark.seconds), "median": median(benchmark.seconds)}},
            job=benchmark.job,
            first_call_s=0.0,
            samples=len(benchmark.seconds),
            samples_s=benchmark.seconds,
            turns_s={clock: list(turns_s)} if turns_s else {},
            load=load if feels_load else 0.0,
            doubts=[busy(load)] if feels_load else [],
            figures=benchmark.counters,
        )
        self.observation.add_to(found)
        for counter in (counter for counter in self.counters if counter in benchmark.counters):
            title = timer.claim(f"{name}.{counter}")
            metric = Metric(VALUE, title, "figure", timed=True)
            metric.better = "higher" if self.counters[counter] == "higher" else "lower"
            value = benchmark.counters[counter]
            figure = figures.figure(timer, metric, value, Settings(settings.tolerance))
            figure.source, figure.hardware = name, found.hardware
            timer.measurements[title] = self.observation.add_to(figure)
