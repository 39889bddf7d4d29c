"""What must hold before figures mean anything. Each check is silent if it has no say."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..model import COMPILES, COUNTS, Clock, Comparison, Entry, Hardware, Metric, Verdict
from ..units import amount, seconds
from .evidence import Evidence, Terms, Want

# What a cache on disk at least saves of a first call.
_CACHE_FACTOR = 3


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    reason: str = ""
    # It rests on the test's own terms, so it can be neither allowed nor recorded.
    binding: bool = False
    wants: Want | None = None
    note: str = ""
    # Why an update would replace the entry.
    outdates: str = ""
    comparison: Comparison | None = None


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


def unit_of(entry: Entry) -> str:
    return entry.metric.unit if entry.metric else "s"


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


def of_the_measurement(evidence: Evidence, terms: Terms) -> Iterator[Finding]:
    new, settings, variant = evidence.new, evidence.settings, evidence.variant
    processes = 1 if new.metric and new.metric.exact else terms.processes
    if evidence.failure:
        yield Finding("failed", evidence.failure, binding=True)
    if evidence.is_unproven:
        yield Finding("pass", wants="plain")
    if question := evidence.doubt("unseen", "impossible", "lag"):
        yield Finding("inconclusive", question, binding=True)
    elif (
        evidence.all_disturbed
        and not evidence.sides
        and (cause := evidence.doubt("busy", "tenant"))
    ):
        can_pair = terms.confirms and evidence.entry and not evidence.no_pairs
        yield Finding("inconclusive", cause, wants="pair" if can_pair else "process")
    if terms.mode == "update" and (tracer := evidence.doubt("tracer")):
        yield Finding("inconclusive", tracer, binding=True)
    elif terms.mode == "update" and (evidence.all_disturbed or new.processes < processes):
        reason = str(evidence.left_out[-1]) if evidence.left_out else terms.exhausted
        yield Finding("inconclusive", reason, binding=True, wants="process")
    elif terms.mode == "update" and (drift := evidence.doubt("drift")):
        yield Finding("inconclusive", drift, binding=True)
    if versions := evidence.other_compiler:
        note = f"its entry is from another compiler ({versions}). Record it with --gpuperf-update"
        note = note if terms.mode == "gate" else ""
        yield Finding("pass", note=note, outdates=f"the compiler changed ({versions})")
    if settings.memory_budget_bytes is not None and not new.of("memory"):
        reason = f"it has a memory budget, but {new.backend} cannot report peak memory here"
        yield Finding("inconclusive", f"{reason}. Take the budget away", binding=True)
    if variant and variant.required_speedup and evidence.reference is None:
        reason = f"it must beat {variant.reference!r}, which was not measured. Select that too"
        yield Finding("inconclusive", reason)


def of_a_watch(
    name: str, metric: Metric, evidence: Evidence, terms: Terms, comparable: bool
) -> Finding | None:
    """None if both sides have the figure, so that it can be compared."""
    new, old, failure = evidence.new, evidence.old, evidence.profile_failure
    if not new.of(metric.name):
        if metric.profiled and not new.profile and terms.is_live and not failure:
            return Finding("pass", wants="profiles" if evidence.sides else "profile")
        cause = (
            f"no profiler here sees this call's {name}"
            if name in COUNTS
            else f"its {metric.title} cannot be measured"
        )
        if name == COMPILES:
            cause = "the test loads neither PyTorch nor JAX"
        if evidence.settings.calls and metric.exact:
            cause = "calls= leaves no call to profile"
        lacks_cupti = not evidence.settings.calls and name in COUNTS and new.backend == "cuda"
        remedy = "Install the extra `cupti`" if lacks_cupti else "Take it out of watch="
        return Finding(
            "inconclusive",
            f"{name} is watched, but {(metric.profiled and failure) or cause}. {remedy}",
        )
    if old is None or not comparable:
        return Finding("pass")
    if not old.of(metric.name):
        lack = "its entry has no such figure. Record it with --gpuperf-update"
        if terms.mode == "against":
            lack = failure or "it could not be measured in the old code"
            lack += ". Accept it once with --gpuperf-allow"
        verdict: Verdict = "pass" if terms.mode == "update" else "inconclusive"
        reason = f"{name} is watched, but {lack}" if verdict != "pass" else ""
        return Finding(verdict, reason, outdates=f"{name} is now watched")
    if name == "first_call" and evidence.entry and _is_hidden_by_a_cache(metric, old, new):
        return Finding(
            "inconclusive",
            f"the run's own first call took {seconds(new.of(name)[0])}, but a cache on disk made "
            "it quick in fresh processes. Point that cache at tmp_path",
            outdates="its first call grew",
        )
    return None


def of_the_busiest(metric: Metric, evidence: Evidence) -> Finding | None:
    """None if the old side has the figure too. An entry from before it was kept still counts."""
    if evidence.old and evidence.old.of(metric.name):
        return None
    note = "its entry has counts of the typical call only. Record it anew to watch the others"
    return Finding("pass", note=note, outdates=f"{metric.title} are now watched")


def _is_hidden_by_a_cache(metric: Metric, old: Entry, new: Entry) -> bool:
    """With a cache that is not emptied, only the first process of all does the compiling."""
    recorded, own = old.of("first_call"), new.of("first_call")
    was_cached = recorded and max(recorded) > _CACHE_FACTOR * min(recorded) + metric.floor
    return bool(
        was_cached and own and metric.is_worse(max(*recorded, *new.of(metric.name)), own[0], 2)
    )
