"""One set of arguments for a timed function, which can be put back as it was made."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ...arrays.copies import copy_of, overwrite, size_of
from ...arrays.nests import Nest, is_readable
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
        self._held = [[places[id(a)] for a in Nest.of(value).arrays] for value in self.values]

    def copies(self) -> tuple[Any, ...]:
        fresh = {at: copy_of(array) for at, array in self._untouched.items()}
        leaves = [fresh.get(at, leaf) for at, leaf in enumerate(self._leaves)]
        return tuple(self._nest.rebuilt(leaves))

    def changed(self, values: tuple[Any, ...] | None = None) -> set[int]:
        """The positions at which these arguments, or else its own, differ from those made."""
        now = _digests(self.values if values is None else values)
        return {at for at, digest in enumerate(now) if digest != self.digests[at]}

    def restore(self, positions: Collection[int]) -> None:
        """In place, so that their strides stay, and so do kernels that are bound to the arrays."""
        if positions:
            self._write({at: self._untouched[at] for at in self._places(positions)})

    def keep_only(self, positions: Collection[int]) -> None:
        """No other argument will be restored, so their copies can go."""
        self._untouched = {at: self._untouched[at] for at in self._places(positions)}

    def _places(self, positions: Collection[int]) -> list[int]:
        held = (places for n, places in enumerate(self._held) if n in positions)
        return sorted({at for places in held for at in places})

    def _write(self, arrays: dict[int, Any]) -> None:
        for at, array in arrays.items():
            self._leaves[at] = overwrite(self._leaves[at], array)
        self.values = self._nest.rebuilt(self._leaves)

    def has_the_form_of(self, other: "Arguments") -> bool:
        return list(map(_form, self._leaves)) == list(map(_form, other._leaves))

    @contextmanager
    def housed_in(self, other: "Arguments") -> Iterator[None]:
        """For a while, these values live in the arrays of another set, which has their form.

        Not if the sets have other objects of their own, which may be derived from their arrays.
        """
        pairs = list(zip(self._leaves, other._leaves, strict=True))
        places = [at for at, (ours, theirs) in enumerate(pairs) if ours is not theirs]
        if not all(at in self._untouched for at in places):
            yield
            return
        kept = {at: copy_of(other._leaves[at]) for at in places}
        self._leaves[:] = other._leaves
        self._write({at: self._untouched[at] for at in places})
        try:
            yield
        finally:
            other._write(kept)


def _digests(arguments: tuple[Any, ...]) -> tuple[object, ...]:
    return tuple(Nest.of(argument).digest() for argument in arguments)


def _form(leaf: Any) -> object:
    return (type(leaf), leaf.shape, leaf.dtype) if is_readable(leaf) else type(leaf)
