"""Starting the process that a group needs, with the variables of its kind."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from ..checkout.side import Side
from ..checkout.views import COMPILER_CACHES
from ..model import COMPILES
from ..processes.cleanup import Cleanup
from ..processes.messages import Launch
from ..processes.worker import Worker, together
from ..profiling import compiles
from .old_side import OldSide
from .plan import PAIRS, PROFILES, WITH_OLD_CODE, Group

# glibc adapts these as a process runs, and where they end up can make a call ten times as slow
# for that process's whole life. Quick pairs start at the highest that it adapts to.
_STEADY_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
_CACHES_OFF = {"PYOPENCL_NO_CACHE": "1", "JAX_ENABLE_COMPILATION_CACHE": "false"}


class Starter:
    def __init__(self, launch: Launch, cleanup: Cleanup) -> None:
        """`launch` starts the new code."""
        self._launch, self._cleanup = launch, cleanup
        self._early: dict[tuple[str, Side], Worker] = {}

    def start_early(self, side: OldSide) -> None:
        """The first two pairs against a ref import and collect while the run's own tests go on."""
        for group in (Group(kind, {}, [], {}, replays=False) for kind in PAIRS):
            for own in (side.old, side.new):
                self._early[group.kind, own] = self._start(group, own.launch)

    def dismiss_early(self) -> None:
        with together(self._early.values()):
            self._early = {}

    def start(self, group: Group, side: OldSide | None) -> Worker:
        """With no `side`, a process of the new code."""
        if not group.sides:
            return self._start(group, self._launch)
        own = side.old if side else group.sides[0].new
        return self._early.pop((group.kind, own), None) or self._start(group, own.launch)

    def _start(self, group: Group, launch: Launch) -> Worker:
        seed = {"PYTHONHASHSEED": str(group.seed)} if group.kind in WITH_OLD_CODE else {}
        environ = seed | (_STEADY_ALLOCATOR if group.kind == "pair" else {}) | launch.environ
        profiled = group.timers if group.kind in PROFILES else {}
        if any(case.watches("first_call") for case in profiled):
            folder = Path(tempfile.mkdtemp(dir=self._cleanup.folder))
            environ |= {name: str(folder / name) for name in COMPILER_CACHES} | _CACHES_OFF
        if any(case.watches(COMPILES) for case in profiled):
            environ |= compiles.VARIABLES
        return Worker(replace(launch, environ=environ), self._cleanup, pauses=True)
