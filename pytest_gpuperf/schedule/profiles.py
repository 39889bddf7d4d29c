"""A round of profiling on one side. Profilers disturb timing, so its times decide nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..model import COMPILES, Measurement, Profile
from ..processes.cleanup import Cleanup
from ..processes.messages import Finished, Launch, RunTest
from ..processes.worker import WorkerBlocked
from ..profiling import compiles
from .case import Case, Profiled
from .round import Round, Step, alone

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
            by_timer = found[case].by_timer | _profiles(measurements, round.watches("first_call"))
            # A test may well fail there, as on a count of its own calls. Its profiles still hold.
            found[case] = Profiled(by_timer, finished.message.partition("\n")[0])
            if any(m.timer not in by_timer and not m.is_reported for m in measurements):
                waiting.add(case)
        round = round.only(waiting, "another profiler")
    return found


def profile_old_code(cleanup: Cleanup, round: Round) -> None:
    """Each timer in the code that it took turns with."""
    sides = {side.tree: side for case in round.measured for side in case.old_sides.values()}
    for side in sides.values():
        there = round.only(
            (c for c in round.measured if side in c.old_sides.values()), f"in {side.name}"
        )
        for case, done in profile(side.launch, cleanup, there).items():
            for timer in (timer for timer, own in case.old_sides.items() if own is side):
                case.old_profiled.setdefault(timer, []).append(done)


def _in_one_process(
    launch: Launch, cleanup: Cleanup, round: Round, found: dict[Case, Profiled]
) -> Iterator[tuple[Case, Finished]]:
    if round.watches("first_call"):
        folder = Path(tempfile.mkdtemp(dir=cleanup.folder))
        empty = {name: str(folder / name) for name in _CACHES}
        launch = replace(launch, environ=launch.environ | empty | _CACHES_OFF)
    if round.watches(COMPILES):
        launch = replace(launch, environ=launch.environ | compiles.VARIABLES)

    def command(step: Step, case: Case) -> RunTest:
        profiled = list(found[case].by_timer)
        return RunTest(
            step.address, slot=step.slot, only=[], brief=True, profile=True, profiled=profiled
        )

    with suppress(WorkerBlocked):
        yield from alone(launch, cleanup, round, command)


def _profiles(measurements: list[Measurement], with_first_call: bool) -> dict[str, Profile]:
    return {
        m.timer: replace(m.profile, first_call_s=m.first_call_s if with_first_call else None)
        for m in measurements
        if m.profile
    }
