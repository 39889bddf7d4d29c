"""A round of profiling on one side. Profilers disturb timing, so its times decide nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..records import Measurement, Profile
from .case import Case, Profiled
from .rounds import Round, replay
from .workers.cleanup import Cleanup
from .workers.messages import Finished, Launch, RunTest
from .workers.worker import Worker, WorkerBlocked, WorkerLost

# Where compilers keep their results between processes.
_CACHES = (
    *("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "POCL_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "WARP_CACHE_PATH"),
)
_CACHES_OFF = {"PYOPENCL_NO_CACHE": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}


def profile(launch: Launch, cleanup: Cleanup, round: Round) -> dict[Case, Profiled]:
    """A process can use only one of the GPU's profilers, so some timers may need another."""
    found = {case: Profiled({}, "the process stood waiting") for case in round.measured}
    while round.measured:
        waiting = set()
        for case, finished in _in_one_process(launch, cleanup, round, found):
            measurements = finished.trial.measurements if finished.trial else []
            by_timer = found[case].by_timer | _profiles(measurements, round.times_first_call)
            # A test may well fail there, as on a count of its own calls. Its profiles still hold.
            found[case] = Profiled(by_timer, finished.message.partition("\n")[0])
            if any(measurement.timer not in by_timer for measurement in measurements):
                waiting.add(case)
        round = round.only(frozenset(waiting), "another profiler")
    return found


def _in_one_process(
    launch: Launch, cleanup: Cleanup, round: Round, found: dict[Case, Profiled]
) -> Iterator[tuple[Case, Finished]]:
    if round.times_first_call:
        folder = Path(tempfile.mkdtemp(dir=cleanup.folder))
        empty = {name: str(folder / name) for name in _CACHES}
        launch = replace(launch, environ=launch.environ | empty | _CACHES_OFF)
    expected_s = max(step.duration_s for step in round.steps) if round.beside_run else None
    with suppress(WorkerBlocked), Worker(launch, cleanup, round.addresses) as worker:
        with suppress(WorkerLost):  # each test will say so
            worker.collected()
        for step, case in round.walk():
            if case is None:
                replay(worker, step, expected_s)
                continue
            command = RunTest(step.address, slot=step.slot, brief=True, profile=True)
            command.profiled = list(found[case].by_timer)
            yield case, worker.run(command, case.patience_s, expected_s)


def _profiles(measurements: list[Measurement], with_first_call: bool) -> dict[str, Profile]:
    return {
        m.timer: replace(m.profile, first_call_s=m.first_call_s if with_first_call else None)
        for m in measurements
        if m.profile
    }
