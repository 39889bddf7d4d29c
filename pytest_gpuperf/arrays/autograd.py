"""What PyTorch keeps beside a tensor's values: its `.grad`, and the graph that made it."""

from collections.abc import Iterable, Iterator
from typing import Any

from .copies import library_of, overwrite
from .nests import checksum, is_readable
from .objects import Contents


class Autograd:
    """That state of some arrays, as it is now."""

    def __init__(self, arrays: Iterable[Any]) -> None:
        tensors = [array for array in arrays if library_of(array) == "torch"]
        self._computed = [tensor for tensor in tensors if tensor.grad_fn]
        self._made_by = [tensor.grad_fn for tensor in self._computed]
        earlier = _nodes_before(self._made_by)
        self._nodes = list({*self._made_by, *earlier})
        sources = [node.variable for node in earlier if hasattr(node, "variable")]
        # Whether one was computed from another. No copy could keep that link.
        ids = set(map(id, sources))
        self.is_linked = any(id(t) in ids or t.grad_fn in earlier for t in tensors)
        self._gradients = [
            (t, t.requires_grad, t.grad, None if t.grad is None else t.grad.detach().clone())
            for t in (*tensors, *sources)
            if t.is_leaf or t.retains_grad
        ]

    @property
    def has_graph(self) -> bool:
        return bool(self._made_by)

    def restore_gradients(self) -> None:
        for tensor, requires_grad, gradient, values in self._gradients:
            if is_readable(gradient):
                tensor.grad = overwrite(gradient, values)
            else:  # there was none, or a sparse one
                tensor.grad = None if values is None else values.clone()
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)

    def saved_digest(self) -> list[int | None]:
        """It changes if a backward pass frees what the graph saved for it, or overwrites that.

        So it does if work in place extends the graph.
        """
        ends = [id(tensor.grad_fn) for tensor in self._computed]
        return [*ends, *(digest for node in self._nodes for digest in _saved_by(node))]


def _nodes_before(ends: list[Any]) -> set[Any]:
    found, pending = set(), list(ends)
    while pending:
        further = {node for node, _ in pending.pop().next_functions if node and node not in found}
        found |= further
        pending += further
    return found


def _saved_by(node: Any) -> Iterator[int | None]:
    # A custom function may also keep tensors as plain attributes of its context.
    own = getattr(node, "__dict__", ())
    for name in dir(node):
        if name.startswith(("_saved_", "saved_tensors")) or name in own:
            try:
                saved = getattr(node, name)
            except RuntimeError:  # it was freed or overwritten
                yield None
            else:
                yield from map(checksum, Contents([saved]).arrays)


def gradients_of(values: Iterable[Any]) -> dict[int, Any]:
    """By the place of each among the tensors that can have one."""
    leaves = (value for value in values if library_of(value) == "torch" and value.is_leaf)
    tensors = (tensor for tensor in leaves if tensor.requires_grad or tensor.grad is not None)
    return {at: tensor.grad for at, tensor in enumerate(tensors) if tensor.grad is not None}
