"""The `gpu_corpus` fixture: inputs that are the same on every machine, and fingerprinted."""

import math
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..arrays.convert import children, dtype_of, is_narrow, to_numpy
from ..arrays.nests import is_readable
from ..errors import GpuperfError, called_as
from . import manifest as manifests
from .fingerprint import array_digest, file_digest, files_under, fingerprint

T = TypeVar("T")
_CHUNK = 1 << 16


class Corpus:
    """Everything a test draws from here goes into its input fingerprint."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._drawn: list[str] = []
        # How many unseeded draws there have been, and which of the seed's streams they use.
        self._unseeded, self._stream = 0, 1
        self._arrays: list[weakref.ref[Any]] = []

    @property
    def fingerprint(self) -> str | None:
        return fingerprint(set(self._drawn))

    def arrays(self) -> list[Any]:
        """Those that were drawn or tracked, and are still in use."""
        return [array for known in self._arrays if (array := known()) is not None]

    @contextmanager
    def further_set(self, number: int) -> Iterator[None]:
        """Draws for a further set of inputs. They leave the fingerprint and later draws alone."""
        kept = self._drawn, self._arrays, self._unseeded, self._stream
        self._drawn, self._arrays, self._stream = [], [], 1 + number
        try:
            yield
        finally:
            self._drawn, self._arrays, self._unseeded, self._stream = kept

    @called_as("gpu_corpus.random(shape, dtype, seed, low=, high=)")
    def random(
        self,
        shape: int | Sequence[int],
        dtype: Any = "float32",
        seed: int | None = None,
        *,
        low: float | None = None,
        high: float | None = None,
    ) -> NDArray[Any]:
        """Uniform in [low, high): [-1, 1) for floats and [0, 100) for integers by default.

        Each unseeded draw of a test differs from the others, and is the same in every run.
        """
        try:
            dims = tuple(int(n) for n in np.atleast_1d(shape))
            kind = dtype_of(dtype)
            is_integer = kind.kind in "iu"
            low = float((0 if is_integer else -1) if low is None else low)
            high = float((100 if is_integer else 1) if high is None else high)
            seed = None if seed is None else int(seed)
        except (TypeError, ValueError) as error:
            raise GpuperfError(f"{error}. Write, for example, random((8, 64), 'float16')") from None
        if min([*dims, seed or 0]) < 0:
            raise GpuperfError(f"neither the shape {dims} nor the seed may be negative")
        is_float = kind.kind == "f" or (is_narrow(kind.name) and "float" in kind.name)
        if not is_integer and not is_float:
            raise GpuperfError(f"cannot draw {kind} values: ask for a float or an integer type")
        if not low < high:
            raise GpuperfError(f"low ({low:g}) must be below high ({high:g})")
        if is_integer and not np.iinfo(kind.name).min <= low < high <= np.iinfo(kind.name).max + 1:
            raise GpuperfError(f"[{low:g}, {high:g}) does not fit {kind}")
        self._unseeded += seed is None
        stream = (self._unseeded, self._stream) if seed is None else (seed, 0)
        self._drawn.append(f"random {kind.name} {dims} {stream} {low!r} {high!r}")
        values = _uniform(math.prod(dims), kind, stream, low, high)
        self._arrays.append(weakref.ref(values))  # it lives as long as any view of it
        return values.reshape(dims)

    @called_as("gpu_corpus.files(manifest)")
    def files(self, manifest: str | os.PathLike[str]) -> list[Path]:
        """The files of a SHA-256 manifest, verified. A relative path starts at the test's file."""
        if not isinstance(manifest, str | os.PathLike):
            raise GpuperfError(
                f"gpu_corpus.files takes the path of a manifest, got {manifest!r:.60}"
            )
        paths = manifests.verify(self._folder / manifest)
        self._drawn += [f"file {name} {file_digest(path)}" for name, path in paths.items()]
        return list(paths.values())

    @called_as("gpu_corpus.track(name, value)")
    def track(self, name: str, value: T) -> T:
        """Fingerprint an array of any back end, bytes, a file, a folder, or a nest of those."""
        self._drawn.append(f"tracked {name} {self._digest(name, value)}")
        return value

    def _digest(self, name: str, value: object, *, is_leaf: bool = False) -> str | None:
        """Inside a container, text is text, and only a `Path` is a file."""
        if is_leaf and isinstance(value, str | None):
            return repr(value)
        if isinstance(value, str | os.PathLike):
            path = self._folder / value
            if not path.exists():
                raise GpuperfError(f"cannot track {name!r}: there is no file {path}")
            files = files_under(path) if path.is_dir() else {"": path}
            return fingerprint(f"{part} {file_digest(file)}" for part, file in files.items())
        if (parts := children(value)) is not None and not _is_one_array(value):
            return fingerprint(
                f"{key!r} {self._digest(f'{name}[{key!r}]', part, is_leaf=True)}"
                for key, part in parts.items()
            )
        if is_readable(value):
            with suppress(TypeError):  # a scalar, which cannot change
                self._arrays.append(weakref.ref(value))
        try:
            return array_digest(value)
        except GpuperfError as error:
            raise GpuperfError(f"{name}: {error}") from None


def _is_one_array(value: object) -> bool:
    """Such a list has the fingerprint of that array, as it always had."""
    try:
        return isinstance(value, list | tuple) and not to_numpy(value).dtype.hasobject
    except (TypeError, ValueError):
        return False


def _uniform(
    count: int, kind: np.dtype[Any], stream: tuple[int, int], low: float, high: float
) -> NDArray[Any]:
    # NumPy keeps a bit generator's raw stream fixed for good, but not its distributions.
    bits = np.random.PCG64(np.random.SeedSequence(stream[0], spawn_key=stream[1:]))
    values = np.empty(count, kind)
    for start in range(0, count, _CHUNK):
        unit = (bits.random_raw(min(_CHUNK, count - start)) >> np.uint64(11)) * 2.0**-53
        drawn = low + unit * (high - low)
        values[start : start + _CHUNK] = np.floor(drawn) if kind.kind in "iu" else drawn
    if kind.kind not in "iu":  # rounding to a narrow type can land on `high` itself
        top = np.array(high, kind)
        values[values >= top] = np.nextafter(top, np.array(-np.inf, kind))
    return values
