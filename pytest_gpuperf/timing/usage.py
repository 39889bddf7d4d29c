"""Which libraries and objects a timed call uses. What else is loaded must not matter."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import islice
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

_DEPTH, _WIDTH = 2, 32
_OURS = ("pytest_gpuperf", "contextlib")
# It is listed among the libraries, for PyTorch's graphs and CuPy's.
CUDA_GRAPH = "a CUDA graph"


def libraries_of(value: object, depth: int = _DEPTH) -> set[str]:
    """The top-level packages that an object, or what it plainly holds, comes from.

    A tensor of PyTorch's also gives the spec of its device, such as `torch:cuda:0`.
    """
    kind = type(value)
    if issubclass(kind, ModuleType):
        return {_package(vars(value))}
    found = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    if found & {"torch", "cupy"} and kind.__module__.endswith(("cuda.graphs", "cuda.graph")):
        return found | {CUDA_GRAPH}
    if "torch" in found and isinstance(value, getattr(sys.modules["torch"], "Tensor", ())):
        return found | {f"torch:{getattr(value, 'device', '')}"}
    for part in _parts(value)[:_WIDTH] if depth else ():
        found |= libraries_of(part, depth - 1)
    return found


def _parts(value: Any) -> list[object]:
    kind = type(value)
    if kind in (list, tuple):
        return list(value[:_WIDTH])
    if issubclass(kind, dict):
        return list(islice(dict.values(value), _WIDTH))
    if kind is partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind in (BuiltinFunctionType, MethodType):
        return [value.__self__, sys.modules.get(value.__module__ or "")]
    if kind is FunctionType or issubclass(kind, type):
        return []
    try:  # not getattr, which a lazy object may answer by doing work
        return list(object.__getattribute__(value, "__dict__").values())
    except (AttributeError, TypeError):
        return []


def _package(names: dict[str, Any]) -> str:
    """Of a module's globals."""
    return str(names.get("__name__")).partition(".")[0]


def _named_in(frame: FrameType) -> set[str]:
    """Operators and compiled kernels make no call that a profiler sees, but they have names."""
    if (own := _package(frame.f_globals)) == "pytest_gpuperf":
        return libraries_of(frame.f_locals.get("fn")) | libraries_of(frame.f_locals.get("values"))
    values = [*frame.f_locals.values(), *map(frame.f_globals.get, frame.f_code.co_names)]
    return {own}.union(*map(libraries_of, values))


@contextmanager
def noting_calls(note: Callable[[FrameType, str, Any], object]) -> Iterator[None]:
    if sys.getprofile():  # another profiler is not ours to replace
        yield
        return
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)


def watching(frame: FrameType, used: set[str]) -> AbstractContextManager[None]:
    """Adds to `used` the packages that the block runs, or that its frames have at hand."""
    used.update(_named_in(frame))
    seen = set()

    def note(frame: FrameType, event: str, function: object) -> None:
        if event == "call" and frame.f_code not in seen:
            seen.add(frame.f_code)
            used.update(_named_in(frame))
        elif event == "c_call":
            used.update(libraries_of(function, depth=1))

    return noting_calls(note)


def _frames() -> Iterator[tuple[FrameType, bool]]:
    """Outwards from here as far as pytest, each with whether it is the user's."""
    frame: FrameType | None = sys._getframe()
    while frame and (package := _package(frame.f_globals)) != "_pytest":
        yield frame, package not in _OURS
        frame = frame.f_back


def users_frames() -> list[FrameType]:
    return [frame for frame, is_users in _frames() if is_users]


def at_hand() -> Iterator[tuple[str, object]]:
    """What the test and its timed function can reach in a few steps, each with the path to it."""
    found: list[tuple[str, object]] = []
    for frame, is_users in _frames():
        if is_users:
            found += frame.f_locals.items()
            found += [(name, frame.f_globals.get(name)) for name in frame.f_code.co_names]
            break
        if "fn" in frame.f_code.co_varnames:
            found.append(("", frame.f_locals.get("fn")))
    seen: set[int] = set()
    for _ in range(_DEPTH + 2):
        level, found = found, []
        for path, value in level:
            owner = str(type(value).__module__).partition(".")[0]
            if id(value) not in seen and owner not in (*_OURS, "_pytest"):
                seen.add(id(value))
                yield path, value
                found += [(f"{path}.{n}", part) for n, part in enumerate(_held_by(value)[:_WIDTH])]


def libraries_at_hand() -> set[str]:
    return set[str]().union(*(libraries_of(value, depth=0) for _, value in at_hand()))


def _held_by(value: object) -> list[object]:
    if type(value) is FunctionType:
        with suppress(ValueError):  # a variable of its closure is not set yet
            return [cell.cell_contents for cell in value.__closure__ or ()]
    return [] if issubclass(type(value), ModuleType) else _parts(value)
