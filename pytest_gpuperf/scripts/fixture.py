"""The `gpu_script` fixture: each call to a library's timer becomes one of ours."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..devices import registry
from ..errors import GpuperfError, called_as
from ..timing.timer import Timer
from . import libraries
from .as_main import run_as_main
from .diversion import diverted
from .names import Names, callers

_AUTOTUNERS = ("triton.runtime.autotuner", "torch._inductor", "helion.autotuner")
# Scripts divide by the time that they are given.
_SHORTEST_S = 1e-9


class Scripts:
    def __init__(self, timer: Timer, home: Path) -> None:
        self._timer, self._home = timer, home
        self.names = Names()
        self._is_timing = False

    @called_as('gpu_script("bench.py", "--size", 4096)')
    def __call__(self, path: str | os.PathLike[str], *arguments: object) -> None:
        __tracebackhide__ = True
        if not isinstance(path, str | os.PathLike) or not (self._home / path).is_file():
            raise GpuperfError(f"there is no script {path!r}. Give its path from the test's folder")
        self._file, before = self._home / path, len(self.names.given)
        with diverted(libraries.TIMERS, self._divert):
            run_as_main(self._file, list(map(str, arguments)), self._home)
        if len(self.names.given) == before:
            raise GpuperfError(
                f"{self._file.name} timed nothing. In its own process, it must call do_bench, "
                "bench_gpu_time, CuPy's benchmark or a Timer of torch.utils.benchmark"
            )

    def _divert(
        self, original: Callable[..., Any], adapter: libraries.Adapter, args: Any, kwargs: Any
    ) -> object:
        modules = (str(frame.f_globals.get("__name__")) for frame in callers())
        if self._is_timing or any(module.startswith(_AUTOTUNERS) for module in modules):
            self._timer.mode.wanted()  # an autotuner, too, needs the device to itself
            return original(*args, **kwargs)
        bound = inspect.signature(original).bind(*args, **kwargs)
        bound.apply_defaults()
        return adapter(self._time, bound.arguments)

    def _time(
        self,
        fn: Callable[[], object],
        labels: Mapping[str, object],
        backend: str | None = None,
        is_cold: bool = False,
        setup: Callable[[], object] | None = None,
    ) -> list[float]:
        """`labels` is what the script said of the call. The library reads `backend`'s clock."""
        name, mode = self.names.add(self._file.stem, labels), self._timer.mode
        timer, wanted = self._timer_for(backend), mode.wanted()
        is_profiled = mode.profiles and name not in mode.profiled
        cache = {"cache": "cold"} if is_cold and timer.device.info.is_gpu else dict[str, Any]()
        self._is_timing, began = True, mode.now()
        try:
            if wanted is None or name in wanted or is_profiled:
                timer.device.synchronize()
                # CuPy's work must go to the stream that our events are on.
                with timer.device.activated() if backend == "cuda" else nullcontext():
                    timer(fn, name=name, setup=setup, **cache)
                timer.unproven.discard(name)  # the script sees no result of the call
            else:  # once, since the script may go on to check what the call wrote
                if setup:
                    setup()
                timer.device.finish(fn())
        except Exception as error:
            if not isinstance(error, GpuperfError):  # a script may pass over a size that fails
                timer.measurements.pop(name, None)
                timer.notes.append(f"{name} raised {type(error).__name__}, and was not timed")
            raise
        finally:
            self._is_timing = False
        return timer.every_sample_s or [max(mode.now() - began, _SHORTEST_S)]

    def _timer_for(self, backend: str | None) -> Timer:
        """On the GPU whose clock the library would read, unless the test has taken a device."""
        own = self._timer.device
        gpus = (d for d in registry.in_use() if d.backend == backend and d.info.is_gpu)
        timer = self._timer.on(next(gpus, own) if own is registry.host() else own)
        timer.every_sample_s = []
        return timer
