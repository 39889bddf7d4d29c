"""What a timer can tell from its first and last call, with no reference to check them against."""

import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ...arrays import copies
from ...arrays.nests import Nest, checksum, is_readable
from ...inputs.corpus import Corpus
from ...model import Doubt, Measurement
from ...units import seconds
from .. import usage
from ..stopwatch import Lap, Now, Stopwatch
from .rotation import Rotation

# The test's own arrays are read twice, to see which of them the call writes.
_MOST_BYTES_READ = 2**27
# Allocators reuse the blocks that were freed last, so a few blanks reach any that held a result.
_BLANKS, _MOST_BLANK_BYTES, _MOST_BLANKED_ARRAYS = 4, 2**28, 32
_CACHE_FACTOR, _CACHE_LEAST_S = 20, 0.01
# A slow first call is ordinary in both sets. In the second, no real work is quicker than a launch.
_COMPILERS = {"jax", "jaxlib", "mlx", "numba", "taichi", "tinygrad", "triton", "tvm", "warp"}
_RUNTIMES = {"cuda", "cupy", "onnxruntime", "pycuda", "pyopencl", "tensorflow", "tensorrt", "torch"}
_LAUNCH_S = 3e-6
# Reading a finished result is a copy at most. These libraries' tables convert as they are read.
_READING_S, _READING_S_PER_BYTE, _READING_FACTOR = 1e-3, 2e-9, 5
_TABLES = {"pandas", "polars", "pyarrow", "xarray"}
_CHANGED_INPUT = (
    "the timed code changed an input from gpu_corpus, so a reference computed afterwards may "
    "agree with a wrong result. Compute it first, or use inputs= and expect="
)


class FirstAndLastCall:
    def __init__(
        self, corpus: Corpus, rotation: Rotation | None, calls: int | None, now: Now
    ) -> None:
        self._calls, self._now = calls, now
        self._is_varied = bool(rotation and rotation.make)
        self._is_checked = bool(rotation and rotation.reference)
        drawn = [] if self._is_checked else corpus.arrays()
        self._corpus = [(array, checksum(array)) for array in drawn]
        self._changed_corpus = False
        self._reading_s: list[float] = []
        # The test's arrays that the first call wrote, by the path that leads to each.
        self._outputs: dict[str, int | None] = {}
        # What the call uses, once a cache is suspected.
        self._libraries: set[str] | None = None
        self._is_unproven = False

    def observe(self, laps: Iterator[Lap]) -> Iterator[Lap]:
        """With a fixed number of calls, the last is among these laps."""
        for number, lap in enumerate(laps, 1):
            if number in (1, self._calls):
                # Outermost, so that its blanks do not count as the call's memory.
                lap.observers.insert(0, self._first if number == 1 else self._last)
            yield lap

    def last_lap(self, stopwatch: Stopwatch, found: Measurement) -> Lap:
        least_s = max(_CACHE_LEAST_S, _CACHE_FACTOR * found.host_median_s)
        if found.first_call_s >= least_s and not self._imported and not self._is_varied:
            self._libraries = stopwatch.libraries  # the watched lap fills it
        watched = self._libraries is not None
        return Lap(stopwatch, watched=watched, is_last=True, observers=[self._last])

    @contextmanager
    def _first(self, lap: Lap) -> Iterator[None]:
        before, modules = _checksums(_at_hand()), len(sys.modules)
        yield
        self._imported = len(sys.modules) > modules
        result = self._see(lap.result)
        self._digest, self._blank_makers = result.digest(), _blank_makers(result.arrays)
        if not result.arrays:
            after = _checksums(_at_hand())
            self._outputs = {path: now for path, now in after.items() if now != before.get(path)}
        is_shown = lap.result is not None and result.is_transparent
        self._saw_result = is_shown or bool(self._outputs)

    @contextmanager
    def _last(self, lap: Lap) -> Iterator[None]:
        """An allocator must not hand the call an earlier result, in place of memory to write."""
        blanks = []
        with suppress(MemoryError, RuntimeError):  # the device is full
            for make in self._blank_makers:
                blanks.append(make())
        while blanks:
            blanks.pop()
        yield
        digest, at_hand = self._see(lap.result).digest(), _at_hand() if self._outputs else {}
        outputs = {path: checksum(at_hand.get(path)) for path in self._outputs}
        differs = digest != self._digest or outputs != self._outputs
        may_hide_a_change = not (self._saw_result or self._is_checked or self._calls)
        self._is_unproven = differs or (may_hide_a_change and _has_assertions())

    def _see(self, result: object) -> Nest:
        nest = Nest.of(result)
        self._reading_s.append(sum(map(self._excess_reading_s, nest.leaves)))
        self._changed_corpus |= any(checksum(array) != was for array, was in self._corpus)
        return nest

    def _excess_reading_s(self, leaf: object) -> float:
        """How much longer a result of the user's own type takes to read than its size explains."""
        library = type(leaf).__module__.partition(".")[0]
        is_known = library in _TABLES | _COMPILERS | _RUNTIMES | {"numpy"}
        if is_known or not hasattr(type(leaf), "__array__"):
            return 0.0
        began = self._now()
        try:
            size = np.asarray(leaf).nbytes
        except Exception:  # the test may never read it that way
            return 0.0
        return self._now() - began - _READING_S - _READING_S_PER_BYTE * size

    def add_warnings(self, found: Measurement) -> bool:
        """Add notes and doubts. True if the test may hold for the last call, but not the first."""
        call_s = found.host_median_s
        if self._changed_corpus:
            found.notes.append(_CHANGED_INPUT)
        if len(self._reading_s) > 1 and min(self._reading_s) > _READING_FACTOR * call_s:
            why = f"its result took {seconds(min(self._reading_s))} to read, so it is computed late"
            found.doubts.append(Doubt("unseen", f"{why}. Read it inside the timed code"))
        used = self._libraries
        is_ordinary = used is None or used & _COMPILERS or (used & _RUNTIMES and call_s > _LAUNCH_S)
        if not is_ordinary:
            found.notes.append(
                f"its first call took {seconds(found.first_call_s)}, and the rest "
                f"{seconds(call_s)}. That is fine if the first only sets something up. If a "
                "cache answers the rest, vary them with inputs="
            )
        return self._is_unproven


def _blank_makers(arrays: list[Any]) -> list[Callable[[], object]]:
    arrays = arrays[:_MOST_BLANKED_ARRAYS]
    each = _BLANKS if _BLANKS * sum(map(copies.size_of, arrays)) <= _MOST_BLANK_BYTES else 1
    return list(filter(None, map(copies.blank_maker, arrays))) * each


def _at_hand() -> dict[str, Any]:
    return {path: value for path, value in usage.at_hand() if is_readable(value)}


def _checksums(arrays: dict[str, Any]) -> dict[str, int | None]:
    distinct = {id(array): array for array in arrays.values()}
    if sum(map(copies.size_of, distinct.values())) > _MOST_BYTES_READ:
        return {}
    by_id = {key: checksum(array) for key, array in distinct.items()}
    return {path: by_id[id(array)] for path, array in arrays.items()}


def _has_assertions() -> bool:
    """In the test, or in a helper through which it called the timer."""
    for code in (frame.f_code for frame in usage.users_frames()):
        # Not inspect.getsource, which searches every loaded module and fails on some.
        last = max(line or 0 for *_, line in code.co_lines())
        lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last]
        if not lines or "assert" in "".join(lines):
            return True
    return False
