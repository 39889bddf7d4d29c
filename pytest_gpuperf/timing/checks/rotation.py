"""`inputs=` and `expect=`: calls rotate over sets of arguments, and their results are checked."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import count
from types import CoroutineType
from typing import Any

from ...arrays.accuracy import assert_close
from ...arrays.autograd import Autograd, gradients_of
from ...arrays.convert import to_numpy
from ...arrays.copies import copy_of
from ...arrays.nests import Nest, is_readable
from ...arrays.objects import Contents
from ...errors import GpuperfError
from ...units import seconds
from ..coroutines import awaited
from ..stopwatch import Lap, Stopwatch
from .arguments import Arguments

__tracebackhide__ = True

# There are as many sets as fit in these bytes.
_MOST_SETS, _LEAST_SETS, _BYTES_OF_ALL_SETS = 3, 2, 2**27
# Early calls are all checked. After those, checking may take this share of the time.
_ROUNDS_CHECKED, _CHECKING_SHARE = 2, 0.25
# A cache shows as new values that are this much slower than the same values again, every time.
_CACHE_FACTOR, _CACHE_LEAST_S, _CACHE_SIGHTINGS = 5, 200e-6, 4
_SAME_VALUES = (
    "inputs= made the same values every time, so a cache could answer. Draw them in it, unseeded"
)


def _is_no_answer(result: object) -> bool:
    """Nothing, or only the events of the kernels that were launched."""
    event = getattr(sys.modules.get("pyopencl"), "Event", ())
    parts = result if isinstance(result, list | tuple) and result else [result]
    return result is None or all(isinstance(part, event) for part in parts)


def _picked(arguments: tuple[Any, ...], positions: set[int], gradients: dict[int, Any]) -> object:
    """What stands for the result of a call that gives none: what it wrote, or the gradients."""
    picked = [arguments[at] for at in sorted(positions)]
    picked = picked or list((gradients_of(arguments) or gradients).values())
    return picked[0] if len(picked) == 1 else tuple(picked) or None


def _on_the_host(result: object) -> object:
    """Apart from any buffer that may be written again."""

    def copied(leaf: object) -> object:
        with suppress(TypeError, ValueError):
            if not (array := to_numpy(leaf, briefly=True)).dtype.hasobject or is_readable(leaf):
                return array.copy()
        return leaf

    nest = Nest.of(result)
    return nest.rebuilt(list(map(copied, nest.leaves)))


@dataclass
class _Set:
    arguments: Arguments
    expected: object = None
    # Those that a reference left, if it returned nothing.
    gradients: Any = None
    # The digest of a result that was right, which spares comparing the same again.
    right: object = None
    right_in_call: int = 0
    is_used_up: bool = False


@dataclass
class Rotation:
    fn: Callable[..., Any]
    setup: Callable[[], object] | None
    make: Callable[[], object] | None
    reference: Callable[..., object] | None
    rtol: float | None
    atol: float | None
    # Wraps the making of each set but the first, and is given its number.
    drawing: Callable[[int], AbstractContextManager[object]]
    now: Callable[[], float]
    # How many calls there will be, if that is fixed.
    calls: int | None

    def __post_init__(self) -> None:
        # Gradients also pile up in the weights that the two functions hold.
        functions = self.fn, self.reference
        ours, theirs = (Contents([each], with_globals=True).arrays for each in functions)
        self._own_autograd = Autograd([*ours, *theirs])
        in_both = set(map(id, theirs))
        self._shared = [array for array in ours if id(array) in in_both]
        self._sets: list[_Set] = []
        self._numbers = count(1)
        made = [Arguments(self.make() if self.make else ())]
        fitting = max(_LEAST_SETS, _BYTES_OF_ALL_SETS // max(made[0].nbytes, 1))
        wanted = min(fitting, self.calls or _MOST_SETS, _MOST_SETS) if self.make else 1
        made += [self._further() for _ in range(1, wanted)]
        # The positions of the arguments that calls write, and of all that must be restored. Sets
        # that share a buffer have changed it for each other already.
        self._written: set[int] = set()
        self._restored = set[int]().union(*(a.changed() | a.changed_objects() for a in made[:-1]))
        self._sets = list(map(self._with_its_result, made))
        is_varied = len({arguments.identity for arguments in made}) > 1
        self.notes = [_SAME_VALUES] if wanted > 1 and not is_varied else []
        self._number = 0
        self._stopwatch: Stopwatch | None = None

    def _further(self) -> Arguments:
        assert self.make
        if self._sets:  # what the sets share must not start from a call's changes
            self._sets[0].arguments.restore(self._restored)
        with self.drawing(next(self._numbers)):
            return Arguments(self.make())

    def _prepare(self, arguments: Arguments) -> None:
        self._own_autograd.restore_gradients()
        arguments.restore(self._restored)
        if self.setup:
            self.setup()

    def _with_its_result(self, arguments: Arguments) -> _Set:
        if self.reference is None:
            return _Set(arguments)
        self._prepare(arguments)
        with arguments.for_the_reference() as values:
            gradients = {}
            if _is_no_answer(result := self.reference(*values)):
                gradients = self._gradients(values)
                result = _picked(values, arguments.changed(values), gradients)
            if result is None:
                raise GpuperfError("expect returned nothing. Have it return the right result")
            return _Set(arguments, _on_the_host(result), _on_the_host(gradients))

    def _gradients(self, values: tuple[Any, ...]) -> dict[int, Any]:
        return gradients_of(Contents([values, self._shared]).arrays)

    def run(self, laps: Iterable[Lap], *, looks_for_a_cache: bool) -> Any:
        """Returns a result for the first set.

        A call may use up its arguments, such as their graph. Each call then gets a new set.
        """
        sets, began, checking_s = self._sets, self.now(), 0.0
        first, uses_up = sets[0], False
        for turn, lap in enumerate(laps, 1 - (self.calls or 1)):
            result = None  # the previous one is freed here, outside the timed region
            self._stopwatch = lap.stopwatch or self._stopwatch
            if lap.is_last and looks_for_a_cache and self.make and not uses_up:
                self._try_new_values()
                self._try_before_the_reference()
            place = 0 if lap.is_last else turn % len(sets)
            if sets[place].is_used_up:
                sets[place] = self._with_its_result(self._further())
            current = sets[place]
            saved = None if self._number else current.arguments.autograd.saved_digest()
            result = self._call(current.arguments, lap)
            if saved and saved != current.arguments.autograd.saved_digest():
                uses_up = True
            current.is_used_up = uses_up
            may_be_the_last = first.arguments.may_hide_state and not first.right_in_call
            if current is first and (uses_up or (may_be_the_last and self.calls != 1)):
                of_the_first = Nest.of(result).mapped(copy_of)
            if self._number <= len(sets):
                self._learn_changes(current.arguments)
            is_early, called = self._number <= _ROUNDS_CHECKED * len(sets), self.now()
            has_time = checking_s <= _CHECKING_SHARE * (called - began)
            if is_early or has_time or lap.is_last or self.calls or uses_up:
                where = f", on set {place + 1} of {len(sets)}" if len(sets) > 1 else ""
                try:
                    self._check(result, current, where)
                except AssertionError:
                    if not (current.right_in_call and self._is_used_up(current)):
                        raise
                    uses_up = True
                    for each in sets:
                        each.is_used_up = True
                checking_s += self.now() - called
            if is_early:
                began, checking_s = self.now(), 0.0
        return of_the_first if uses_up else result

    def _is_used_up(self, wrong: _Set) -> bool:
        """Whether calls change their arguments beyond restoring, and only that makes them wrong.

        A kernel with stale state of its own is right on new sets too, but leaves them as they were.
        """
        if not (self.make and wrong.arguments.may_hide_state):
            return False
        new = self._with_its_result(self._further())
        self._prepare(new.arguments)
        before = new.arguments.state()
        is_right_at_first = self._is_right(new)
        self._prepare(new.arguments)
        has_changed = new.arguments.state() != before
        return is_right_at_first and has_changed and not self._is_right(wrong)

    def _is_right(self, current: _Set) -> bool:
        try:
            self._check(self._call(current.arguments, Lap(self._stopwatch)), current, "")
        except AssertionError:
            return False
        return True

    def _call(self, arguments: Arguments, lap: Lap) -> object:
        self._prepare(arguments)
        fn, values = self.fn, arguments.values
        self._number += 1
        with lap:
            result = fn(*values)
            if type(result) is CoroutineType:
                self.fn, result = awaited(fn, result)
            lap.result = result
        return result

    def _learn_changes(self, arguments: Arguments) -> None:
        self._written |= arguments.changed()
        self._restored |= self._written | arguments.changed_objects()
        for each in self._sets if self._number == len(self._sets) else ():
            each.arguments.keep_only(self._restored)

    def _check(self, result: object, current: _Set, where: str) -> None:
        if self.reference is None:
            return
        heading = f"call {self._number} was wrong{where}"
        if current.right_in_call:
            heading += f", where call {current.right_in_call} was right"
        if _is_no_answer(result):
            gradients = self._gradients(current.arguments.values)
            if wanted := current.gradients:
                # The reference may have filled those of another layer among the arguments.
                places = wanted if wanted.keys() <= gradients.keys() else gradients
                ours, theirs = tuple(gradients[at] for at in places), tuple(wanted.values())
                if len(ours) < len(theirs):
                    raise AssertionError(
                        f"{heading}: it left {len(ours)} of {len(theirs)} gradients"
                    )
                self._compare(ours, theirs, f"{heading}, in its gradients")
            if (result := _picked(current.arguments.values, self._written, gradients)) is None:
                raise AssertionError(f"{heading}: it returned nothing, and changed no argument")
            if len(self._written) > 1:
                numbers = ", ".join(str(at + 1) for at in sorted(self._written))
                heading += f". Its result is the tuple of the arguments that it changed ({numbers})"
        nest = Nest.of(result)
        digest = nest.digest()
        if digest != current.right or not nest.is_transparent or None in digest:
            self._compare(result, current.expected, heading)
        current.right, current.right_in_call = digest, self._number

    def _compare(self, result: object, expected: object, heading: str) -> None:
        try:
            assert_close(result, expected, self.rtol, self.atol)
        except AssertionError as error:
            raise AssertionError(f"{heading}: {error}") from None

    def _try_new_values(self) -> None:
        """A cache that has learnt every set is right and quick on all of them.

        One that knows arrays by their identity is wrong once they hold other values. One that
        knows them by their values is far slower on new ones.
        """
        first = self._sets[0].arguments
        for _ in range(_CACHE_SIGHTINGS):
            new = self._with_its_result(self._further())
            if not new.arguments.has_the_form_of(first):  # it may well be compiled anew
                return
            first.restore(self._restored)
            with new.arguments.housed_in(first):
                new_s, again_s = self._timed(new), self._timed(new)
            if new_s < _CACHE_FACTOR * again_s + _CACHE_LEAST_S:
                return
        raise AssertionError(
            f"a cache is answering the timed calls: new values take {seconds(new_s)}, and the "
            f"same values again {seconds(again_s)}. Turn it off, or clear it in setup="
        )

    def _try_before_the_reference(self) -> None:
        """The reference may have left its result in a buffer that we cannot find or restore."""
        first = self._sets[0].arguments
        if self.reference and not first.is_transparent and not first.autograd.has_graph:
            arguments = self._further()
            if not _is_no_answer(result := self._call(arguments, Lap(self._stopwatch))):
                result = _on_the_host(result)
                self._check(result, self._with_its_result(arguments), ", when it ran before expect")

    def _timed(self, new: _Set) -> float:
        lap = Lap(self._stopwatch)
        self._check(self._call(new.arguments, lap), new, ", on new values in the arrays of set 1")
        assert lap.reading
        return lap.reading.host_s
