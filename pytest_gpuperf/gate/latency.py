"""The latency check.

For a limit L, a true change of up to L/2 passes, and one of 2L or more never does.
"""

import math
from dataclasses import replace
from statistics import median_high

from msgspec import structs

from ..records import Entry
from ..units import change, percent
from . import comparable
from .deltas import Delta, deltas
from .evidence import Evidence, Terms
from .findings import (
    CONFIRMING,
    MOST_PROCESSES,
    Finding,
    can_go_on,
    confirmed,
    is_complete,
    is_loaded,
    undecided,
)

# A busy spell of a shared machine can add this much, for several processes on end.
_SPELL = 1.75
_CLOSE = (
    "its latency is over its limit, but under twice that and within its noise. "
    "Run it on a quieter machine"
)
_CACHED = "ten times as fast or more: check that no cache is answering the repeated call"
_CLEARED = (
    "its latency was over its limit in the run itself, but not in fresh processes. "
    "If that recurs, run `gpuperf doctor`"
)


def check(evidence: Evidence, terms: Terms) -> Finding:
    old, new = evidence.old, evidence.new
    if evidence.old_unusable:
        return Finding("inconclusive", evidence.old_unusable)
    if old is None:
        return Finding("new", evidence.no_old)
    if evidence.turn_ratios:  # a changed model is the change under test, like changed code
        old = structs.replace(old, model=new.model)
    mismatch = comparable.mismatch(old, new)
    unjudged = _unjudged(old, new)
    if reason := _why_foreign(evidence, old):
        # The verdict hides a change of inputs or method, which still matters to a reader.
        note = "" if old.imported or new.imported else mismatch
        return Finding("reference", reason, delta=unjudged, note=note, outdates="was imported")
    found = deltas(evidence, old)
    if mismatch or not found:
        reason = mismatch or "its work left the device clock, or began to wait for the host"
        return Finding("incomparable", reason, delta=unjudged, outdates=reason)
    return _slowdown(evidence, terms, old, found) or _no_slowdown(evidence, terms, old, found)


def _unjudged(old: Entry, new: Entry) -> Delta:
    ratio = new.median_s / old.median_s
    return Delta(new.clock, "median", old.median_s, new.median_s, ratio, ratio, math.inf)


def _why_foreign(evidence: Evidence, old: Entry) -> str:
    if evidence.foreign:
        return evidence.foreign
    if old.imported:
        return "its entry was imported, not measured by this test"
    if not comparable.same_hardware(evidence.old_hardware, evidence.hardware, evidence.new.clock):
        return f"its entry was recorded on {evidence.old_hardware}"
    return ""


def _slowdown(evidence: Evidence, terms: Terms, old: Entry, found: list[Delta]) -> Finding | None:
    """None once every figure is shown to be within its limit."""
    suspects = [delta for delta in found if delta.slower or not delta.under_twice_the_limit]
    if not suspects:
        return None
    proven = [
        delta
        for delta in suspects
        if delta.surely_slower and _is_confirmed(evidence, terms, old, delta)
    ]
    delta = _most_telling(proven or suspects)
    outdates = f"{change(delta.ratio)} ({delta.statistic})"
    if proven:
        return replace(confirmed(evidence, str(delta)), delta=delta, outdates=outdates)
    is_final = is_complete(evidence) or not terms.confirms
    if is_final and all(suspect.under_twice_the_limit for suspect in suspects):
        # A gate that let it pass has shown too little for its figures to replace the entry.
        outdates = outdates if terms.mode == "update" else ""
        return Finding("pass", delta=delta, note=_CLOSE, outdates=outdates)
    return replace(undecided(evidence, terms, str(delta)), delta=delta, outdates=outdates)


def _most_telling(found: list[Delta]) -> Delta:
    """The steadiest, unless the host lost far more time than the device's clock saw."""
    steadiest = found[0]
    seen_s = steadiest.new_s - steadiest.old_s
    on_host = (d for d in found if d.clock != steadiest.clock and d.slower)
    return next((d for d in on_host if d.new_s - d.old_s > 3 * seen_s), steadiest)


def _is_confirmed(evidence: Evidence, terms: Terms, old: Entry, delta: Delta) -> bool:
    if evidence.all_disturbed or evidence.doubt("tracer", "unseen"):
        return False
    if not terms.confirms:
        return True
    # False alarms add up over a suite, so a larger one asks for more.
    extra = int(math.log10(terms.suite_size))
    if delta.low >= _SPELL or is_loaded(evidence):
        needed = CONFIRMING
    elif evidence.turn_ratios:  # a spell slows both sides
        needed = CONFIRMING + extra // 2
    else:
        needed = CONFIRMING + 3 + extra
    seen_s = max(old.seconds[delta.clock][delta.statistic]) * (1 + delta.limit / 2)
    if not evidence.turn_ratios and not is_loaded(evidence) and delta.new_s <= seen_s:
        needed = MOST_PROCESSES  # unchanged code has been as slow as this
    return evidence.processes >= needed


def _no_slowdown(evidence: Evidence, terms: Terms, old: Entry, found: list[Delta]) -> Finding:
    delta, paired = found[0], bool(evidence.turn_ratios)
    before, after = (side.seconds[delta.clock][delta.statistic] for side in (old, evidence.new))
    passed = Finding("pass", delta=delta)
    if paired and delta.faster and min(after) > min(before) * (1 + 2 * delta.limit):
        worse = change(min(after) / min(before))
        reason = f"{delta} in most pairs, and {worse} from best process to best"
        return replace(undecided(evidence, terms, reason), delta=delta)
    # Against an entry, the typical process must beat every recorded one: luck is no gain.
    typical = delta.high if paired else median_high(after) / min(before)
    if delta.faster and typical * (1 + delta.limit / (2 if paired else 1)) < 1:
        return _improvement(evidence, terms, delta)
    # Stopping at the first look that passes would let real slowdowns through by luck.
    is_close = delta.ratio > 1 + delta.limit / 2 and delta.high > 1 + 1.5 * delta.limit
    # A gain that nothing confirms shows that the pairs are noisy.
    is_odd = delta.ratio < 1 - delta.limit / 2 and evidence.processes < (
        CONFIRMING if delta.faster else 2
    )
    if paired and (is_close or is_odd):
        return replace(passed, wants_more=can_go_on(evidence, terms))
    if not paired and after[0] > delta.old_s * (1 + delta.limit):
        return replace(passed, note=_CLEARED)
    return passed


def _improvement(evidence: Evidence, terms: Terms, delta: Delta) -> Finding:
    needed = CONFIRMING if terms.confirms or terms.mode == "accept" else 1
    if evidence.processes >= needed:
        return Finding(
            "improved",
            delta=delta,
            note=_CACHED if delta.ratio <= 0.1 else "",
            outdates=f"{change(delta.ratio)} ({delta.statistic})",
        )
    note = f"over {percent(delta.limit)} faster, in too few processes. Check with --gpuperf-update"
    return Finding("pass", wants_more=can_go_on(evidence, terms), delta=delta, note=note)
