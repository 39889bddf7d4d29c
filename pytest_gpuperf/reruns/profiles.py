"""A round of profiling on one side. Profilers disturb timing, so its times decide nothing."""

import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ..records import Profile
from .case import Case, Profiled
from .cleanup import Cleanup
from .messages import Finished, Launch, RunTest
from .rounds import Round, replay
from .worker import Worker, WorkerBlocked, WorkerLost

# Where compilers keep their results between processes.
_CACHES = (
    *("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "POCL_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "WARP_CACHE_PATH"),
)
_CACHES_OFF = {"PYOPENCL_NO_CACHE": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}


def profile(launch: Launch, cleanup: Cleanup, round: Round) -> dict[Case, Profiled]:
    if round.times_first_call:
        folder = Path(tempfile.mkdtemp(dir=cleanup.folder))
        empty = {name: str(folder / name) for name in _CACHES}
        launch = replace(launch, environ=launch.environ | empty | _CACHES_OFF)
    found = dict.fromkeys(round.measured, Profiled({}, "the process stood waiting"))
    expected_s = max(step.duration_s for step in round.steps) if round.beside_run else None
    with suppress(WorkerBlocked), Worker(launch, cleanup, round.addresses) as worker:
        with suppress(WorkerLost):  # each test will say so
            worker.collected()
        for step, case in round.walk():
            if case is None:
                replay(worker, step, expected_s)
                continue
            command = RunTest(step.address, slot=step.slot, brief=True, profile=True)
            finished = worker.run(command, case.patience_s, expected_s)
            found[case] = _profiled(finished, round.times_first_call)
    return found


def _profiled(finished: Finished, with_first_call: bool) -> Profiled:
    """A test may well fail there, as on a count of its own calls. Its profiles still hold."""
    by_timer: dict[str, Profile] = {}
    for found in finished.trial.measurements if finished.trial else ():
        if found.profile:
            first_call_s = found.first_call_s if with_first_call else None
            by_timer[found.timer] = replace(found.profile, first_call_s=first_call_s)
    return Profiled(by_timer, finished.message.partition("\n")[0])
