"""What one check says, and how long it may go on asking for evidence."""

from dataclasses import dataclass

from ..records import Verdict
from ..units import count
from .deltas import Delta
from .evidence import Evidence, Terms, busy

# The fewest processes that confirm a change, and the most that are spent on one timer.
CONFIRMING, MOST_PROCESSES = 5, 16
# More processes do not make a busy machine quiet.
_MOST_UNDER_LOAD = 6
# Processes that may be spent on waiting out a disturbance.
_RETRIES = 2


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    reason: str = ""
    # It rests on the test's own terms, so it can be neither allowed nor recorded.
    binding: bool = False
    wants_more: bool = False
    wants_profile: bool = False
    delta: Delta | None = None
    note: str = ""
    # Why an update would replace the entry.
    outdates: str = ""


def is_complete(evidence: Evidence) -> bool:
    return evidence.processes >= (_MOST_UNDER_LOAD if is_loaded(evidence) else MOST_PROCESSES)


def is_loaded(evidence: Evidence) -> bool:
    """Load matters where only one side bore it, and not to a GPU's own clock."""
    on_gpu = evidence.hardware.gpu and evidence.new.clock == "device"
    return bool(evidence.load and not evidence.turn_ratios and not on_gpu)


def can_retry(evidence: Evidence, terms: Terms) -> bool:
    hopeless = (
        evidence.doubt("tracer", "unseen") or len(evidence.left_out) > _RETRIES + evidence.processes
    )
    return not (hopeless or terms.exhausted)


def can_go_on(evidence: Evidence, terms: Terms) -> bool:
    return can_retry(evidence, terms) and not is_complete(evidence)


def confirmed(evidence: Evidence, reason: str, *, binding: bool = False) -> Finding:
    sample = ("pair of processes", "pairs of processes")
    where = count(evidence.processes, *sample if evidence.turn_ratios else ("process", "processes"))
    return Finding("regressed", f"{reason}, over {where}", binding)


def undecided(evidence: Evidence, terms: Terms, reason: str, *, binding: bool = False) -> Finding:
    """Something looks wrong, and is not proven: ask for more, or say what stood in the way."""
    if disturbance := evidence.doubt("tracer", "throttling", "tenant", "busy"):
        obstacle = disturbance
    elif is_loaded(evidence):
        obstacle = str(busy(evidence.load))
    elif terms.exhausted and not is_complete(evidence):
        obstacle = terms.exhausted
    else:
        obstacle = f"its {evidence.processes} processes disagree. Run it on a quieter machine"
    return Finding("inconclusive", f"{reason}, but {obstacle}", binding, can_go_on(evidence, terms))
