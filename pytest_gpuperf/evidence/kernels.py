"""What is gated of a compiled kernel, beside its occupancy."""

from collections.abc import Callable, Iterator

from ..judge.inputs import Finding, GateOptions, Series
from ..model import KERNEL_FIGURES, Comparison, Entry, Metric
from ..units import amount
from .evidence import Evidence


def metric(name: str) -> Metric:
    return Metric(name, name, unit=KERNEL_FIGURES[name], exact=True, portable=True)


def other_compiler(evidence: Evidence) -> str:
    """Both versions, if the entry is from another one than today's."""
    then, now = evidence.entry and evidence.entry.compiler, evidence.new.compiler
    return f"{then} -> {now}" if then and now and then != now else ""


def checks(evidence: Evidence, old: Entry, options: GateOptions) -> Iterator[Series | Finding]:
    """Its registers and shared memory matter only through its occupancy."""
    if versions := other_compiler(evidence):
        note = f"its entry is from another compiler ({versions}). Record it with --gpuperf-update"
        note = note if options.mode == "gate" else ""
        yield Finding("pass", note=note, update_reason=f"the compiler changed ({versions})")
    for name in ("spills", "local memory"):
        if old.of(name) and evidence.new.of(name):
            yield evidence.series(metric(name))
    yield Finding("pass", update_reason=_changed_on_the_chip(old, evidence.new))


def describer(evidence: Evidence) -> Callable[[Comparison], str]:
    old = evidence.sides.old if evidence.sides else evidence.entry

    def describe(found: Comparison) -> str:
        blocks = f"{found.old:g} -> {found.new:g} {found.metric.unit} {found.metric.about}"
        cause = _changed_on_the_chip(old or evidence.new, evidence.new)
        return f"{cause}: {blocks}" if cause else blocks

    return describe


def _changed_on_the_chip(old: Entry, new: Entry) -> str:
    """Such as `registers 64 -> 72`."""
    return ", ".join(
        f"{name} " + " -> ".join(amount(e.of(name)[0], KERNEL_FIGURES[name]) for e in (old, new))
        for name in ("registers", "shared memory")
        if old.of(name) and new.of(name) and old.of(name)[0] != new.of(name)[0]
    )
