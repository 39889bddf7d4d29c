"""What is gated of a compiled kernel beside its occupancy, and what only explains a verdict."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from ..judge.inputs import Finding, GateOptions, Series
from ..model import (
    FLOAT32,
    FLOAT64,
    KERNEL_FIGURES,
    MATRIX,
    MULTIPLY_ADDS,
    RECURSION,
    VALUE,
    Comparison,
    Entry,
    Metric,
    Recompiled,
)
from .evidence import Evidence

# Whether a kernel has these is gated, but not their number, which changes with any unrolling.
_ACCIDENTS = {
    MATRIX: "{} no longer uses the matrix units ({}). Check the types, precision and tile of each "
    "matrix product",
    FLOAT64: "{} now computes in float64 ({}). Look for a double or a cast, or in CUDA for a "
    "constant such as 0.5 that should be 0.5f",
    RECURSION: "{} now calls a function recursively ({}), so its local memory has no bound",
}
# Unrolling and tiles move all counts one way. An accident moves work from one class to another.
_MOVES = {MATRIX: (MATRIX, MULTIPLY_ADDS), FLOAT64: (FLOAT32, FLOAT64)}
_MANYFOLD = 3
# A thread needs at least this many multiply-adds to do the work of one matrix instruction.
_WORK_OF_A_MATRIX_INSTRUCTION = 16
_MUST_NOT_GROW = ("spills", "local memory")
_ON_THE_CHIP = ("registers", "shared memory", "tensor memory columns")
_UNCOUNTED = "its entry has no instruction counts, so those are not checked"


def metric(name: str, entry: Entry | None = None) -> Metric:
    is_scratch = name == "local memory" and entry and entry.main_metric.unit == "waves"
    title, unit = "scratch memory" if is_scratch else name, KERNEL_FIGURES.get(name, "")
    found = Metric(name, title, unit=unit, exact=True, portable=True)
    return replace(found, better="higher") if name == MATRIX else found


def in_its_entrys_terms(evidence: Evidence) -> Evidence:
    """Format 3, which has no counts, read the occupancy with no regard for launch bounds."""
    entry, new = evidence.entry, evidence.new
    former = evidence.measurement.former if evidence.measurement else None
    is_of_format_3 = entry and new.of(MATRIX) and not entry.of(MATRIX)
    if not (entry and is_of_format_3 and former and former.blocks and new.typical):
        return evidence
    values, job = new.values | {VALUE: [former.blocks]}, new.job | {"threads": former.threads}
    new = replace(new, values=values, job=job, metric=entry.metric)
    return dataclasses.replace(evidence, new=new)


def other_compiler(evidence: Evidence) -> str:
    """Both versions, if the old figures are from another one than today's."""
    then, now = evidence.old and evidence.old.compiler, evidence.new.compiler
    if not (then and now) or then == now:
        return ""
    # Of a Triton kernel, format 3 kept only the version of ptxas.
    is_same = now.startswith("Triton") and then == (now.partition("ptxas ")[2] or "unknown")
    return "" if is_same else f"{then} -> {now}"


def checks(evidence: Evidence, options: GateOptions) -> Iterator[Series | Finding]:
    old, new, versions = _judged_by(evidence), evidence.new, other_compiler(evidence)
    recorded = evidence.entry or old

    def outdated(note: str, update_reason: str) -> Finding:
        note = f"{note}. Record it with --gpuperf-update" if options.mode == "gate" else ""
        return Finding("pass", note=note, update_reason=update_reason)

    if versions:
        note = f"its entry is from another compiler ({versions})"
        yield outdated(note, f"the compiler changed ({versions})")
    if new.of(MATRIX) and not recorded.of(MATRIX):
        yield outdated(_UNCOUNTED, "it gained counts of its instructions")
    compared = {found.metric.name: found for found in _side_by_side(old, new)}
    for name, found in compared.items():
        if name in _MUST_NOT_GROW:
            yield evidence.series(found.metric)
        elif name in _ACCIDENTS and bool(found.old) != bool(found.new):
            yield _accident(evidence.series(found.metric), "it", [found])
        elif moved := _moved_work(name, compared):
            yield _accident(evidence.series(found.metric), "part of it", moved)
        else:
            yield Finding("pass", comparison=found)
    yield Finding("pass", update_reason=", ".join(_changes(_side_by_side(recorded, new))))


def _accident(series: Series, subject: str, shown: Iterable[Comparison]) -> Series:
    text = _ACCIDENTS[series.metric.name].format(subject, ", ".join(_changes(shown)))
    return replace(series, describe=lambda _: text)


def _moved_work(name: str, compared: Mapping[str, Comparison]) -> list[Comparison]:
    """The class that shrank and the one that grew in its place, if there is such a pair."""
    if name not in _MOVES or not compared.keys() >= set(_MOVES[name]):
        return []
    source, target = (compared[each] for each in _MOVES[name])
    lost, gained = source.old - source.new, target.new - target.old
    needed = lost * _WORK_OF_A_MATRIX_INSTRUCTION if name == MATRIX else 1
    has_moved = lost > 0 and gained >= needed and target.new >= _MANYFOLD * target.old
    return [source, target] if has_moved else []


def _judged_by(evidence: Evidence) -> Entry:
    """Its entry or, if that is another compiler's, what today's made of the old code."""
    if evidence.sides and (other_compiler(evidence) or not evidence.entry):
        return evidence.sides.old
    return evidence.entry or evidence.new


def _side_by_side(old: Entry, new: Entry) -> Iterator[Comparison]:
    """Each figure that both tell. Where instructions were counted, an absent class has none."""
    are_counted = old.of(MATRIX) and new.of(MATRIX)
    for name in dict.fromkeys([*_ACCIDENTS, *_MUST_NOT_GROW, *new.values, *old.values]):
        olds, news = old.of(name), new.of(name)
        is_told = (olds and news) or ((olds or news) and are_counted and name not in KERNEL_FIGURES)
        if is_told and name != VALUE:
            yield Comparison(metric(name, new), max(olds, default=0), max(news, default=0))


def _changes(compared: Iterable[Comparison]) -> list[str]:
    """Such as `registers 64 -> 72`."""
    return [str(found) for found in compared if found.old != found.new]


def describe(evidence: Evidence, found: Comparison) -> str:
    """A change of the occupancy, with the resources that made it."""
    text = f"{found.old:g} -> {found.new:g} {found.metric.unit} {found.metric.about}"
    compared = _side_by_side(_judged_by(evidence), evidence.new)
    cause = ", ".join(_changes(c for c in compared if c.metric.name in _ON_THE_CHIP))
    why_none = evidence.measurement.notes[:1] if evidence.measurement and not found.new else []
    return ": ".join(filter(None, [cause, text, *why_none]))


def causes(evidence: Evidence) -> list[str]:
    compared = _side_by_side(_judged_by(evidence), evidence.new)
    changes = _changes(c for c in compared if c.metric.name not in _MUST_NOT_GROW)
    return [f"what changed: {', '.join(changes)}"] if changes else []


def recompiled(evidence: Evidence) -> Recompiled | None:
    """Beside its entry, even where the old code was compiled anew to judge it."""
    if not (evidence.old and (versions := other_compiler(evidence))):
        return None
    old, new = evidence.old, in_its_entrys_terms(evidence).new
    occupancy = Comparison(
        Metric(VALUE, new.main_metric.unit, exact=True), old.typical, new.typical
    )
    return Recompiled(versions, _changes([occupancy, *_side_by_side(old, new)]))
