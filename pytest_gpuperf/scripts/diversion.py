"""Diverting calls to some functions, under whatever name and whenever they were imported."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from functools import partial
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

# By module and function, what to hand to the receiver.
Targets = Mapping[str, Mapping[str, object]]


@contextmanager
def diverted(targets: Targets, receiver: Callable[..., object]) -> Iterator[None]:
    """Each call becomes `receiver(original, target, args, kwargs)`. It imports nothing itself."""
    with ExitStack() as undo:
        finder = _Finder(targets, receiver, undo)
        for name in targets.keys() & sys.modules.keys():
            finder.divert(name)
        sys.meta_path.insert(0, finder)
        undo.callback(sys.meta_path.remove, finder)
        yield


def _forward(*args: object, _receiver: Any, **kwargs: object) -> object:
    return _receiver(args, kwargs)


class _Finder:
    def __init__(self, targets: Targets, receiver: Callable[..., object], undo: ExitStack) -> None:
        self._targets, self._receiver, self._undo = targets, receiver, undo

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if finder is not self]
        found = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, found), None) if name in self._targets else None
        if spec and (loader := spec.loader):

            def load(module: ModuleType) -> None:
                loader.exec_module(module)
                self.divert(name)

            spec.loader = copy(loader)
            vars(spec.loader)["exec_module"] = load
        return spec

    def divert(self, module: str) -> None:
        for name, target in self._targets[module].items():
            with suppress(AttributeError):  # this version of the library lacks it
                self._replace_code(inspect.unwrap(attrgetter(name)(sys.modules[module])), target)

    def _replace_code(self, function: Any, target: object) -> None:
        """Replacing the module's attribute would miss the references that were taken earlier."""
        original = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__
        )
        original.__kwdefaults__ = function.__kwdefaults__
        for attribute, value in {
            "__signature__": inspect.signature(function),
            "__code__": _forward.__code__,
            "__kwdefaults__": {"_receiver": partial(self._receiver, original, target)},
        }.items():
            self._undo.callback(setattr, function, attribute, getattr(function, attribute, None))
            setattr(function, attribute, value)
