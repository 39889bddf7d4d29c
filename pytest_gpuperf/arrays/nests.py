"""Any value as its plain data and its leaves, which are its arrays and the objects we can't read.

That is what it takes to copy the value, or to notice that it has changed.
"""

import io
import pickle
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from .convert import to_numpy
from .copies import library_of

_SCALARS = {type(None), bool, int, float, complex, str, bytes, bytearray}
_CONTAINERS = (list, tuple, dict, set, frozenset, deque, SimpleNamespace)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.leaves: dict[int, tuple[int, object]] = {}

    def persistent_id(self, part: object) -> int | None:
        if type(part) in _SCALARS or _is_container(part):
            return None
        return self.leaves.setdefault(id(part), (len(self.leaves), part))[0]


@dataclass(frozen=True)
class Nest:
    plain: bytes
    leaves: list[Any]

    @classmethod
    def of(cls, value: object) -> Self:
        pickler = _Pickler(plain := io.BytesIO())
        try:
            pickler.dump(value)
        except Exception:  # a container of the user's own may refuse in any way
            return cls(b"P0\n.", [value])
        return cls(plain.getvalue(), [leaf for _, leaf in pickler.leaves.values()])

    def rebuilt(self, leaves: Sequence[object]) -> Any:
        """The value anew, around other leaves."""

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: Any) -> object:
                return leaves[int(number)]

        return Unpickler(io.BytesIO(self.plain)).load()

    def mapped(self, change: Callable[[Any], object]) -> Any:
        """The value anew, with each of its arrays changed."""
        return self.rebuilt([change(leaf) if is_readable(leaf) else leaf for leaf in self.leaves])

    @property
    def arrays(self) -> list[Any]:
        return list(filter(is_readable, self.leaves))

    @property
    def is_transparent(self) -> bool:
        """Whether `digest` covers all of it."""
        return all(is_readable(leaf) or isinstance(leaf, type) for leaf in self.leaves)

    def digest(self) -> tuple[int | None, ...]:
        return zlib.crc32(self.plain), *map(checksum, self.arrays)


def _is_container(value: object) -> bool:
    kind = type(value)
    return issubclass(kind, _CONTAINERS) or is_dataclass(kind)


def is_readable(value: object) -> bool:
    """An array whose library we know, so that reading it runs none of the user's code."""
    return library_of(value) is not None


def checksum(array: Any) -> int | None:
    """Quick, and good only within this process. None if it cannot be read, as after a donation."""
    try:
        host = np.ascontiguousarray(to_numpy(array, briefly=True))
        return zlib.crc32(host.reshape(-1).view(np.uint8).data)
    except Exception:
        return None
