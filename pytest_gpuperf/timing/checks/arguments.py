"""One set of arguments for a timed function, which can be put back as it was made."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ...arrays.autograd import Autograd
from ...arrays.copies import copy_of, library_of, overwrite, size_of
from ...arrays.layouts import copies_of
from ...arrays.nests import Nest, is_readable
from ...arrays.objects import ObjectState, state_of
from ...errors import GpuperfError


class Arguments:
    def __init__(self, given: object) -> None:
        if not isinstance(given, tuple | list):
            raise GpuperfError(
                f"inputs must return a tuple of arguments, got {type(given).__name__}. "
                "For a single one, write inputs=lambda: (x,)"
            )
        self.values: tuple[Any, ...] = tuple(given)
        self._nest = Nest.of(self.values)
        self._leaves = self._nest.leaves
        # By each array's place among the leaves. Only those that calls change are kept for long.
        self._untouched = {
            at: copy_of(leaf) for at, leaf in enumerate(self._leaves) if is_readable(leaf)
        }
        self.nbytes = sum(map(size_of, self._untouched.values()))
        self.digests = _digests(self.values)
        places = {id(self._leaves[at]): at for at in self._untouched}
        nests = list(map(Nest.of, self.values))
        self._held = [[places[id(array)] for array in nest.arrays] for nest in nests]
        # By position, of the arguments with arrays in objects that cannot be copied.
        states = (ObjectState(x for x in nest.leaves if not is_readable(x)) for nest in nests)
        self._objects = {n: state for n, state in enumerate(states) if state.arrays}
        within = [array for state in self._objects.values() for array in state.arrays]
        self.autograd = Autograd([*self._nest.arrays, *within])
        self.identity = self.digests, *(state.digest for state in self._objects.values())
        self.is_transparent = self._nest.is_transparent
        has_attributes = any(getattr(array, "__dict__", None) for array in self._nest.arrays)
        self.may_hide_state = has_attributes or not self.is_transparent

    def state(self) -> list[bytes]:
        """It covers more than `restore` can put back."""
        return list(map(state_of, self._leaves))

    @contextmanager
    def for_the_reference(self) -> Iterator[tuple[Any, ...]]:
        """Copies or, where those would lose a link, the arguments, which are then restored."""
        if self._objects or self.autograd.is_linked:
            yield self._nest.rebuilt(self._leaves)
            self.restore(range(len(self.values)))
        else:
            fresh = iter(copies_of(self._nest.arrays))
            yield self._nest.mapped(lambda _: next(fresh))

    def changed(self, values: tuple[Any, ...] | None = None) -> set[int]:
        """The positions at which these arguments, or else its own, differ from those made."""
        now = _digests(self.values if values is None else values)
        return {at for at, digest in enumerate(now) if digest != self.digests[at]}

    def changed_objects(self) -> set[int]:
        return {n for n, state in self._objects.items() if state.has_changed()}

    def restore(self, positions: Collection[int]) -> None:
        """In place, so that their strides stay, and so do kernels that are bound to the arrays."""
        for position in self._objects.keys() & positions:
            self._objects[position].restore()
        if positions:
            self._write({at: self._untouched[at] for at in self._places(positions)})
        self.autograd.restore_gradients()

    def keep_only(self, positions: Collection[int]) -> None:
        """No other argument will be restored, so their copies can go."""
        self._untouched = {at: self._untouched[at] for at in self._places(positions)}
        self._objects = {n: state for n, state in self._objects.items() if n in positions}

    def _places(self, positions: Collection[int]) -> list[int]:
        held = (places for n, places in enumerate(self._held) if n in positions)
        return sorted({at for places in held for at in places})

    def _write(self, arrays: dict[int, Any], *, are_new: bool = False) -> None:
        # A read-only view is right again once the array behind it is.
        for at in sorted(arrays, key=lambda at: _is_read_only(self._leaves[at])):
            self._leaves[at] = overwrite(self._leaves[at], arrays[at], tells_autograd=are_new)
        self.values = self._nest.rebuilt(self._leaves)

    def has_the_form_of(self, other: "Arguments") -> bool:
        return list(map(_form, self._leaves)) == list(map(_form, other._leaves))

    @contextmanager
    def housed_in(self, other: "Arguments") -> Iterator[None]:
        """For a while, these values live in the arrays of another set, which has their form.

        Not if the sets have graphs or objects of their own, which may be derived from the arrays.
        """
        pairs = list(zip(self._leaves, other._leaves, strict=True))
        places = [at for at, (ours, theirs) in enumerate(pairs) if ours is not theirs]
        if self.autograd.has_graph or not all(at in self._untouched for at in places):
            yield
            return
        kept = {at: copy_of(other._leaves[at]) for at in places}
        self._leaves[:] = other._leaves
        self._write({at: self._untouched[at] for at in places}, are_new=True)
        self.autograd = other.autograd
        try:
            yield
        finally:
            other._write(kept, are_new=True)


def _digests(arguments: tuple[Any, ...]) -> tuple[object, ...]:
    return tuple(Nest.of(argument).digest() for argument in arguments)


def _is_read_only(array: Any) -> bool:
    return library_of(array) == "numpy" and not array.flags.writeable


def _form(leaf: Any) -> object:
    return (type(leaf), leaf.shape, leaf.dtype) if is_readable(leaf) else type(leaf)
