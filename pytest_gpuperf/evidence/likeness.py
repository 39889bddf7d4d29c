"""Whether two measurements did the same job on the same hardware, and so can be compared."""

from ..judge.inputs import Finding
from ..model import Clock, Comparison, Entry, Hardware
from ..units import amount
from . import streams
from .evidence import Evidence

_OFF_THE_CLOCK = "its work left the device clock, or began to wait for the host"


def same_hardware(recorded: Hardware, now: Hardware, clock: Clock) -> bool:
    """A GPU's own clock depends on the card alone; any other timing on the CPU too."""
    if now.gpu and now.gpu != recorded.gpu:
        return False
    return (clock == "device" and bool(now.gpu)) or now.cpu == recorded.cpu


def why_foreign(evidence: Evidence) -> str:
    """Why the entry says nothing about this code on this hardware; empty if it does."""
    if evidence.foreign or evidence.entry is None:
        return evidence.foreign
    if evidence.entry.imported:
        return "its entry was imported, not measured by this test"
    if evidence.entry.is_portable and evidence.new.is_portable:
        return ""
    if not same_hardware(evidence.entry_hardware, evidence.hardware, evidence.new.clock):
        return f"its entry was recorded on {evidence.entry_hardware}"
    return ""


def mismatch(old: Entry, new: Entry, *, judges_model: bool = False) -> str:
    """Why the two did not do the same job; empty if they did."""
    differences = {
        "the inputs changed": old.inputs != new.inputs,
        "the model changed": old.model != new.model and not judges_model,
        f"the timing method changed ({old.method} to {new.method})": old.method != new.method,
        f"the cache policy changed ({old.cache} to {new.cache})": old.cache != new.cache,
    }
    if old.metric and new.metric:
        was, unit = old.metric.unit, new.metric.unit
        differences[f"its unit changed from {was!r} to {unit!r}"] = was != unit
        differences[f"{new.metric.better} is now better"] = old.metric.better != new.metric.better
    for name in old.job.keys() & new.job.keys():
        before, now = old.job[name], new.job[name]
        if name == "parameters":
            differences["its id now numbers other parameters (name them with ids=)"] = before != now
        else:
            was, is_now = (v if isinstance(v, str) else amount(v, "") for v in (before, now))
            differences[f"its {name} changed from {was} to {is_now}"] = before != now
    return ", and ".join(sorted(cause for cause, differs in differences.items() if differs))


def why_not_judged(evidence: Evidence, *, shares_a_clock: bool) -> Finding | None:
    """None if the main metrics can be compared."""
    old, new, no_pairs = evidence.old, evidence.new, evidence.conditions.no_pairs
    if old is None:
        return Finding("inconclusive", no_pairs) if no_pairs else Finding("new", evidence.no_old)
    # Against a ref, a changed model is the change under test, like changed code.
    differences = mismatch(old, new, judges_model=evidence.entry is None)
    has_one_unit = old.main_metric.unit == new.main_metric.unit
    shown = Comparison(new.main_metric, old.typical, new.typical) if has_one_unit else None
    if reason := why_foreign(evidence):
        # The verdict hides a change of inputs or method, which still matters to a reader.
        note = "" if old.imported or new.imported else differences
        return Finding(
            "reference", reason, note=note, update_reason="was imported", comparison=shown
        )
    if reason := differences or ("" if shares_a_clock else _OFF_THE_CLOCK):
        return Finding("incomparable", reason, update_reason=reason, comparison=shown)
    return streams.why_not_judged(evidence, old, shown)
