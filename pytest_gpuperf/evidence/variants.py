"""A variant beside its reference: its speed-up, and the one that it must reach."""

import dataclasses
from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from .. import policy
from ..judge.inputs import Finding, GateOptions, Pair, Series
from ..model import Comparison, Metric, SpeedUp, Variant
from .evidence import Evidence, Sides


def checks(evidence: Evidence, options: GateOptions) -> Iterator[Series | Finding]:
    variant, sides = evidence.variant, evidence.beside_reference
    required = variant and variant.required_speedup
    is_wanted = evidence.has_reference and (required or options.mode != "update")
    if is_wanted and not (sides and _is_enough(evidence, sides)):
        yield Finding("pass", wants={"variants": policy.GREEN_VOTES})
    if not (variant and required):
        return
    if sides is None:
        cause = "which was not measured. Select that too, and see that it passes"
        if evidence.has_reference:
            cause = f"but they took no turns. {options.exhausted}"
        yield Finding("inconclusive", f"it must beat {variant.reference!r}, {cause}")
        return

    def describe(found: Comparison) -> str:
        speedup = required * found.old / found.new
        return f"{speedup:.2f}x as fast as {variant.reference!r}, and {required:g}x is required"

    metric, pairs = _pairs(evidence, sides)
    limits = [pair._replace(old=pair.old / required) for pair in pairs]
    yield Series(metric, pairs=limits, is_speed_up=True, describe=describe)


def _is_enough(evidence: Evidence, sides: Sides) -> bool:
    """For the table. No difference between two processes explains a wide gap."""
    (old, new, *_), *others = _pairs(evidence, sides)[1]
    return bool(others) or max(old / new, new / old) > policy.FAR


def _pairs(evidence: Evidence, sides: Sides) -> tuple[Metric, list[Pair]]:
    """On the host's clock if either has no other, since that one counts launches too."""
    clock = sides.new.clock if sides.new.clock == sides.old.clock else "host"
    metric = replace(Metric.of_latency(clock, "median"), title="speed-up")
    return metric, list(dataclasses.replace(evidence, sides=sides).series(metric).pairs)


def with_its_speed_up(evidence: Evidence) -> Variant | None:
    variant, sides = evidence.trial.variants.get(evidence.new.timer), evidence.beside_reference
    if variant is None or sides is None:
        return variant
    metric, pairs = _pairs(evidence, sides)
    factors = [pair.old / pair.new for pair in pairs]
    # Two pairs may agree by chance, so the interval takes in each one's own.
    ends = list(factors)
    for factor, how in zip(factors, sides.pairs, strict=True):
        if metric.clock in how.turn_intervals:
            middle = median(how.turn_ratios[metric.clock])
            ends += [factor * middle / end for end in how.turn_intervals[metric.clock]]
    peaks = (max(side.of("memory"), default=None) for side in (sides.old, sides.new))
    reference_s = median(pair.old for pair in pairs)
    found = SpeedUp(median(factors), (min(ends), max(ends)), reference_s, *peaks)
    return replace(variant, speed_up=found)
