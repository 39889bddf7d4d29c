"""Which laps to run: the first call, the warm-up, and then samples until there are enough."""

import math
import time
from dataclasses import replace
from itertools import count
from statistics import median

from .. import policy
from ..errors import GpuperfError
from ..model import COMPILES, Clock, Profile
from ..profiling import autotuning, compiles
from ..settings import Settings
from .checks.unseen import UnseenWork
from .contention import move_to_next_core
from .memory import MemoryWatch
from .observation import Observation
from .samples import Sample, Samples
from .statistics import median_interval
from .stopwatch import Lap, Laps, MemoryStage, Reading, Stopwatch

_WINDOW_S, _WINDOW_CALLS, _SETTLED = 0.01, 3, 0.97
# On a busy machine: the undisturbed samples that make a measurement, and the tries to get them.
_UNSPOILED_SAMPLES, _TRIES_UNDER_LOAD = 10, 3
_ON_ONE_CORE_S = 0.05
# A batch lasts long enough for the cost of reading the clock to vanish in it.
_HOST_BATCH_S, _SYNCED_BATCH_S = 50e-6, 500e-6
_MAX_QUEUED_CALLS = 32
_MAX_HOLD_S, _HOLD_ATTEMPTS = 0.05, 4
_HOST_SAMPLE_EVERY, _SIGHTINGS = 4, 3
# A launch's few microseconds are not worth measuring beside a call this long.
_NO_OVERHEAD_FROM_S, _HOLD_PER_CALL_S = 0.002, 50e-6
# The first call may be the one that imports the autotuner.
_CALLS_FOR_CHOICES = 2


class Sampler:
    def __init__(
        self, stopwatch: Stopwatch, settings: Settings, observation: Observation, may_batch: bool
    ) -> None:
        self.stopwatch, self.settings, self.observation = stopwatch, settings, observation
        self._may_batch = may_batch and settings.cache == "warm"
        self._gates_memory = settings.memory_budget_bytes is not None or "memory" in settings.watch
        self._now = stopwatch.now
        self.first_call_s = 0.0
        self.warmup_s: list[float] = []
        self.clock: Clock = "device" if stopwatch.events else "host"
        self.samples = Samples()
        self.turns = 0
        self.compiled = Profile()
        self.choices: dict[str, str] = {}
        self._laps = 0
        # What the clock failed to see, if anything.
        self.unseen = ""
        self.memory = MemoryWatch(stopwatch)
        self.batch = 1
        self.hold_s = self.overhead_s = 0.0

    def laps(self) -> Laps[None]:
        stopwatch, observation = self.stopwatch, self.observation
        contention, checks_clock = stopwatch.contention, observation.mode.checks_clock
        unseen = UnseenWork(contention, self._lap) if checks_clock else None
        observation.probe(stopwatch.events)
        if self.settings.calls:
            yield from self._exactly(self.settings.calls)
            return
        yield from self._first_calls()
        # A few samples are over before a counter moves.
        if self.settings.max_time_s or observation.takes_turns:
            contention.start()
        wall_s, thread_s, process_s = self._now(), time.thread_time(), time.process_time()
        wall_s -= contention.waited_s()  # time spent waiting for a core says nothing of threads
        self._plan((yield from self._warm_up()))
        own_s = time.thread_time() - thread_s
        wall_s = self._now() - contention.waited_s() - wall_s
        alone = own_s > 0.8 * max(wall_s, time.process_time() - process_s) and not stopwatch.events
        contention.find_helpers()
        if unseen:
            self.unseen = yield from unseen.find(self._call_s)
        if self.unseen:  # more calls would only add to the backlog
            self.settings = replace(self.settings, min_time_s=0, max_time_s=0, slow_calls_s=0)
        observation.watch(stopwatch.subject.info)
        if observation.takes_turns:
            yield from self._take_turns(alone)
            self.samples = self._unspoiled()
            return
        for _ in range(_TRIES_UNDER_LOAD):
            yield from self._until_precise(alone)
            if self.clock not in (kept := self._unspoiled()).spoiled:
                break
        self.samples = kept
        observation.probe(stopwatch.events)

    def _first_calls(self) -> Laps[None]:
        """They show what the call compiles, uses and allocates."""
        stopwatch, gates_memory = self.stopwatch, self._gates_memory
        # Watching memory slows a call, and it is a profiling process that times the first.
        is_profiling = self.observation.mode.profiles
        early: MemoryStage = "early" if gates_memory and not is_profiling else None
        self.first_call_s = (yield from self._lap(memory=early)).host_s
        if COMPILES in self.settings.watch and compiles.is_counting():
            compiles.first_call_ended()
            # After a fixed number of calls, since some code compiles anew in each.
            for _ in range(policy.CALLS_FOR_COUNTS - 1):
                yield from self._lap()
            self.compiled = compiles.take()
        if stopwatch.others or gates_memory or stopwatch.subject.info.is_gpu:
            for _ in range(_SIGHTINGS):  # one long wait may have been a wait for a core
                yield from self._lap(watched=True, memory=early)
                if not stopwatch.waited_for_work:
                    break
            stopwatch.keep_only_used_devices()
        self.empty = stopwatch.calibrate()
        if gates_memory or stopwatch.subject.info.is_gpu:
            # In laps of its own, because watching allocations slows them.
            for _ in range(policy.CALLS_FOR_MEMORY if gates_memory else 1):
                yield from self._lap(memory="later")

    def _exactly(self, calls: int) -> Laps[None]:
        """Every call is a sample, so memory that is gated has to be watched in the timed calls."""
        stopwatch, observation, taken = self.stopwatch, self.observation, self.samples.by_clock
        stopwatch.contention.start()
        for number, turn in enumerate(observation.turns(observation.name, exactly=calls)):
            reading = yield from self._lap(memory="later" if self._gates_memory else None)
            if number == 0:
                self.first_call_s, self.batch = reading.host_s, reading.calls
                self.empty = stopwatch.calibrate()
                observation.watch(stopwatch.subject.info)
                stopwatch.contention.find_helpers()
            if reading.device_s is not None:
                taken["device"].append(Sample(reading.device_s, reading, self.turns))
            taken["host"].append(Sample(reading.host_s, reading, self.turns))
            turn.seconds = taken[self.clock][-1].seconds
            self.turns += observation.takes_turns and self.turns < policy.MOST_TURNS
        self.samples = self._unspoiled()

    def _unspoiled(self) -> Samples:
        on_gpu = self.stopwatch.device.info.is_gpu
        least = min(_UNSPOILED_SAMPLES, len(self.samples.by_clock[self.clock]))
        return self.samples.unspoiled(self.stopwatch.contention, least, on_gpu=on_gpu)

    def _lap(
        self, calls: int = 1, hold_s: float = 0, watched: bool = False, memory: MemoryStage = None
    ) -> Laps[Reading]:
        lap = Lap(self.stopwatch, calls, hold_s, watched, watches_memory=memory)
        self._laps += 1
        self.memory.observe(lap)
        if self._laps <= _CALLS_FOR_CHOICES:
            lap.observers.append(lambda _: autotuning.recording(self.choices))
        yield lap
        if lap.reading is None:
            raise GpuperfError("a lap was not timed: put the work inside `with lap:`")
        return lap.reading

    def _warm_up(self) -> Laps[list[Reading]]:
        """Run windows of calls until one is no faster than the last, and return that one."""
        deadline = self._now() + self.settings.max_warmup_s
        previous_s = math.inf
        while True:
            window: list[Reading] = []
            window_ends = self._now() + _WINDOW_S
            while len(window) < _WINDOW_CALLS or self._now() < window_ends:
                window.append((yield from self._lap()))
                if self._now() >= deadline:
                    break
            self.warmup_s += [reading.device_s or reading.host_s for reading in window]
            typical_s = median(reading.host_s for reading in window)
            if typical_s >= _SETTLED * previous_s or self._now() >= deadline:
                return window
            previous_s = typical_s

    def _plan(self, warm: list[Reading]) -> None:
        self._call_s = min(reading.host_s for reading in warm)
        submit_s = median(reading.submit_s for reading in warm)
        if not self.stopwatch.events:
            if self._may_batch and self._call_s < _HOST_BATCH_S:
                watch = self.stopwatch
                synced = watch.others or watch.sync or watch.device.info.is_gpu
                target_s = _SYNCED_BATCH_S if synced else _HOST_BATCH_S
                self.batch = math.ceil(target_s / max(self._call_s, 50e-9))
            return
        if self._may_batch and not warm[-1].from_kernel_events:
            self.batch = min(_MAX_QUEUED_CALLS, math.ceil(_SYNCED_BATCH_S / self._call_s))
        wanted_s = 2 * self.batch * submit_s + 200e-6
        self.hold_s = wanted_s if wanted_s <= _MAX_HOLD_S else 0.0
        if self.hold_s and not warm[-1].from_kernel_events and self._call_s < _NO_OVERHEAD_FROM_S:
            self.overhead_s = self.stopwatch.overhead_s(self.batch, _HOLD_PER_CALL_S * self.batch)

    def _sample(self) -> Laps[None]:
        """Add a sample. The device's is taken with its queue held, the host's with it free."""
        taken = self.samples.by_clock
        for attempt in count(1):
            reading = yield from self._lap(self.batch, self.hold_s)
            if reading.held or not self.hold_s:
                break
            # The hold ends by itself, so code that synchronises outwaits it and cannot hang.
            self.hold_s = min(2 * self.hold_s, _MAX_HOLD_S)
            if attempt == _HOLD_ATTEMPTS:
                self.hold_s = self.overhead_s = 0.0
                taken["device"].clear()  # held readings are not like the free ones
        if reading.device_s is not None:
            taken["device"].append(Sample(reading.device_s, reading, self.turns))
        if self.hold_s > 0.02 * self.batch * self._call_s:  # enough to distort the host's figure
            is_due = not taken["host"] or taken["host"][-1].turn < self.turns  # one in each turn
            if not is_due and len(taken["device"]) % _HOST_SAMPLE_EVERY != 1:
                return
            reading = yield from self._lap(self.batch)
        taken["host"].append(Sample(reading.host_s, reading, self.turns))
        self.observation.read_card()

    def _until_precise(self, single_threaded: bool) -> Laps[None]:
        """Sample until the median is known to within the tolerance, or time is up."""
        gated, settings = self.samples.by_clock[self.clock], self.settings
        began, next_check, next_move_s = self._now(), policy.CALLS_FOR_THE_MEAN, _ON_ONE_CORE_S
        while True:
            yield from self._sample()
            elapsed_s = self._now() - began
            if single_threaded and elapsed_s >= next_move_s:
                move_to_next_core()
                next_move_s = elapsed_s + _ON_ONE_CORE_S
            if len(gated) < settings.min_samples or elapsed_s < settings.min_time_s:
                continue
            if elapsed_s >= settings.max_time_s:
                if len(gated) >= policy.SLOW_CALLS or elapsed_s >= settings.slow_calls_s:
                    return
                continue
            if len(gated) >= next_check:
                low, high = median_interval(self.samples.seconds(self.clock))
                if (high - low) / 2 <= max(settings.tolerance, 0.01) * low:
                    return
                next_check = len(gated) * 5 // 4

    def _take_turns(self, single_threaded: bool) -> Laps[None]:
        gated = self.samples.by_clock[self.clock]
        # The other side has had the caches, which matters to a short call: it gets a second.
        least = 2 if self._call_s < policy.TURN_S else 1
        for turn in self.observation.turns(self.observation.name, single_threaded=single_threaded):
            start, ends = len(gated), self._now() + policy.TURN_S
            while len(gated) < start + least or (self._now() < ends and not self.unseen):
                yield from self._sample()
            self.turns += 1
            turn.seconds, turn.calls = min(s.seconds for s in gated[start:]), len(gated) - start
            host_matters = self._call_s * self.settings.tolerance > policy.HOST_FLOOR_S
            if self.clock == "device" and host_matters:
                turn.host_s = self.samples.by_clock["host"][-1].seconds
