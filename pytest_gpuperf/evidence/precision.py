"""A less precise result is no free speed-up."""

from collections.abc import Iterator, Sequence

from .. import policy
from ..arrays.precision import BITS, bits
from ..judge.inputs import Finding, Pair, Series
from ..model import Comparison, Entry, Metric
from .evidence import Evidence

_LOSS = "the result is less precise: its"


def of_the_types(old: Entry, new: Entry) -> Iterator[Series | Finding]:
    change = f"type went from {old.dtype} to {new.dtype}"
    widths = zip(
        ("widest", "narrowest"), bits(old.dtype) or (), bits(new.dtype) or (), strict=False
    )
    for which, before, now in widths:
        name = f"{which} type"
        metric = Metric(name, name, "precision", "bits", "higher", exact=True, portable=True)
        yield Series(metric, [before], [now], describe=lambda _: f"{_LOSS} {change}")
    if old.dtype and new.dtype and old.dtype != new.dtype:
        yield Finding("pass", update_reason=f"its {change}")


def of_the_error(evidence: Evidence, old: Entry) -> Iterator[Series]:
    """It is voted on like any other figure, since unseeded inputs give each process its own."""
    new, sides = evidence.new, evidence.sides
    if old.error is None or new.error is None or old.inputs != new.inputs:
        return

    def largest(errors: Sequence[float]) -> float:
        """An assertion that was added may be far looser, so no more count than there were."""
        return max(errors[: len(old.errors) or None], default=0.0)

    old_bits = bits(old.dtype)
    rounding = 2.0 ** -(old_bits[1] if old_bits and old_bits[1] > 1 else BITS["float32"])
    floor = policy.ERROR_GROWTH * max(rounding, policy.NEGLIGIBLE_ERROR)
    metric = Metric("error", "error", "precision", "", "lower", policy.ERROR_GROWTH - 1, floor)
    each = sides.pairs if sides else ()
    pairs = [Pair(largest(p.errors[0]), largest(p.errors[1]), p.is_full) for p in each]
    yield Series(
        metric,
        # An entry keeps the worst of its processes, which stands for them all.
        recorded=[old.error] * old.processes if evidence.entry else [],
        alone=list(map(largest, evidence.errors or [new.errors or [new.error]])),
        sides=pairs,
        pairs=pairs,
        can_pair=not sides and not evidence.conditions.no_pairs,
        describe=_rose,
    )


def _rose(found: Comparison) -> str:
    return f"{_LOSS} error rose from {found.old:.1e} to {found.new:.1e}"
