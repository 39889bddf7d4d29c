"""Objects that cannot be copied, such as models: finding their arrays, and putting them back."""

import gc
import io
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .copies import copy_of, library_of, overwrite, size_of
from .nests import checksum, is_readable

# Their objects lead to all of the process.
_NOT_ENTERED = {*sys.stdlib_module_names, "_pytest", "pytest_gpuperf"}
_DEEPEST = 40
# A model's weights are taken to be constant if there may be no room for a copy of them.
_MOST_WEIGHT_BYTES = 2**27


class Contents:
    """The arrays within some objects, and how to reset the attributes of those that hold any."""

    def __init__(self, objects: Iterable[object], *, with_globals: bool = False) -> None:
        self._with_globals = with_globals
        self.arrays: list[Any] = []
        self.resets: list[Callable[[], None]] = []
        self._seen: set[int] = set()
        for value in objects:
            self._enter(value, _DEEPEST)

    def _enter(self, value: Any, depth: int) -> None:
        if id(value) in self._seen or not depth or isinstance(value, str | float | int):
            return
        self._seen.add(id(value))
        if is_readable(value):
            self.arrays.append(value)
            return
        arrays, resets = len(self.arrays), len(self.resets)
        for part in self._parts(value):
            self._enter(part, depth - 1)
        if len(self.arrays) == arrays and not isinstance(value, dict | list | deque | tuple):
            del self.resets[resets:]  # as of a kernel, which must keep what it compiles

    def _parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if issubclass(kind, dict) and "__builtins__" not in value:  # not a module's globals
            if kind.__module__ in ("builtins", "collections"):  # another may refuse changes
                self.resets.append(partial(_refill, value, value.update, dict(value)))
            return list(value.values())
        if kind in (list, deque):
            self.resets.append(partial(_refill, value, value.extend, list(value)))
            return list(value)
        if issubclass(kind, tuple | partial | CellType | MethodType):
            return gc.get_referents(value)
        if kind is FunctionType:
            return [value.__closure__, *(_named_by(value) if self._with_globals else ())]
        package = str(kind.__module__).partition(".")[0]
        if issubclass(kind, type) or (package in _NOT_ENTERED and kind is not SimpleNamespace):
            return ()
        state = object.__getstate__(value)
        slots = state[1] if isinstance(state, tuple) else {}
        self.resets += [partial(object.__setattr__, value, *slot) for slot in slots.items()]
        return [*slots.values(), *([vars(value)] if kind.__dictoffset__ else [])]


def _named_by(function: FunctionType) -> list[object]:
    """Its defaults, and the globals that it uses, of its own module or of one that it names."""
    names, scope = function.__code__.co_names, function.__globals__
    modules = [vars(scope[name]) for name in names if type(scope.get(name)) is ModuleType]
    used = [each.get(name) for each in (scope, *modules) for name in names]
    return [function.__defaults__, function.__kwdefaults__, *used]


def state_of(value: object) -> bytes:
    """All that pickling can see of it, such as a counter, a seed or a tensor's attributes."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> object:
            if is_readable(part):
                return checksum(part), getattr(part, "__dict__", None)
            return id(part) if isinstance(part, type | FunctionType | ModuleType) else None

    state = io.BytesIO()
    with suppress(Exception):  # an object may refuse in any way
        Pickler(state).dump(value)
    return state.getvalue()


def _refill(container: Any, add: Callable[[Any], None], items: object) -> None:
    container.clear()
    add(items)


class ObjectState:
    """What some objects hold now."""

    def __init__(self, objects: Iterable[object]) -> None:
        self._objects = list(objects)
        contents = Contents(self._objects)
        self.arrays, self._resets = contents.arrays, contents.resets
        weights = [array for array in self.arrays if type(array).__name__ == "Parameter"]
        constant = set(map(id, weights)) if sum(map(size_of, weights)) > _MOST_WEIGHT_BYTES else ()
        mutable = (a for a in self.arrays if id(a) not in constant and library_of(a) != "jax")
        self._copies = [(array, copy_of(array)) for array in mutable]
        self.digest = self._digest()

    def _digest(self) -> tuple[int | None, ...]:
        return tuple(checksum(array) for array, _ in self._copies)

    def has_changed(self) -> bool:
        """An array was written or replaced. One that was only added, as by a cache, may stay."""
        present = set(map(id, Contents(self._objects).arrays))
        return not present.issuperset(map(id, self.arrays)) or self._digest() != self.digest

    def restore(self) -> None:
        for reset in self._resets:
            reset()
        for array, values in self._copies:
            overwrite(array, values)
