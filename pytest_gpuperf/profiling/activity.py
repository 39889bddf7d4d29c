"""What every source reports, and how the reports of several calls become one `Profile`."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import median_low
from typing import Literal

from .. import policy
from ..devices.base import Job
from ..errors import GpuperfError
from ..model import BYTES_COPIED, COUNTS, Part, Profile
from ..units import size

TO_HOST, TO_DEVICE, ON_DEVICE = "copy to the host", "copy to the device", "copy on the device"
# Every profile has at least this many calls. Counts are taken from these alone, so that they
# do not depend on how many more there was time for.
COUNTED_CALLS = 3
_LONGEST_NAME = 90
Sizes = Sequence[int] | None


@dataclass(frozen=True)
class Activity:
    """One thing that a call did. With no name, it adds to a total and is no part."""

    name: str
    seconds: float = 0.0
    total: Literal["launches", "copies", "syncs"] | None = None
    nbytes: int = 0
    launch: str = ""
    count: int = 1


# Among a call's activities, it says that the profiler dropped some of the others.
LOST = Activity("lost")


@dataclass(frozen=True)
class Source:
    # Wraps one call. It is given the function that waits for the call's work, which it runs
    # after the call and leaves out of the list that it yields.
    record: Callable[[Job], AbstractContextManager[list[Activity]]]
    totals: Sequence[str] = COUNTS
    # Of a part's time in each call, the one that stands for it. Noise only adds to a measured time.
    typical: Callable[[list[float]], float] = min
    # Wraps all the calls. The lists that `record` yields need not be filled before it ends.
    session: Callable[[], AbstractContextManager[object]] = nullcontext
    # Calls beyond the counted ones, for a profiler that may lose the start of its session.
    spare_calls: int = 0
    # Its name, if it reads a GPU's work through CUPTI. A process can use only one such reader.
    cupti_reader: str = ""


def launched(
    name: str, seconds: float, grid: Sizes, block: Sizes, shared_bytes: int, registers: int = 0
) -> Activity:
    """In the same words for every source, so that a comparison can pick out what changed."""
    facts = {
        "registers": registers,
        "shared memory": shared_bytes and size(shared_bytes),
        "grid": grid and "x".join(map(str, grid)),
        "block": block and "x".join(map(str, block)),
    }
    launch = ", ".join(f"{fact} {value}" for fact, value in facts.items() if value)
    return Activity(f"kernel {name}", seconds, "launches", launch=launch)


def memset(seconds: float) -> Activity:
    return Activity("kernel memset", seconds, "launches")


def memcpy(direction: str, seconds: float, nbytes: int) -> Activity:
    """`direction` is such text as `DtoH`."""
    upper = direction.upper()
    name = TO_HOST if "TOH" in upper else TO_DEVICE if "HTO" in upper else ON_DEVICE
    return Activity(name, seconds, "copies", nbytes)


def kernel_name(signature: str) -> str:
    """A C++ kernel without its namespaces and arguments, which can fill a screen."""
    name, removed = signature.replace("(anonymous namespace)", ""), 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>", "", name)
    return (re.split(r"::| ", name.partition("(")[0].strip())[-1] or signature)[:_LONGEST_NAME]


def profile_of(
    calls: Sequence[Sequence[Activity]],
    totals: Sequence[str],
    typical: Callable[[list[float]], float] = min,
) -> Profile:
    """A source that saw nothing gives no totals: the work went where it cannot look."""
    whole = [call for call in calls if LOST not in call]
    if len(whole) < min(len(calls), COUNTED_CALLS):
        raise GpuperfError(
            "the profiler lost records of the GPU's work, so its counts would be wrong. "
            "CUPTI 12.6 to 13.0 is known for that: use a build for CUDA 13.1 or later."
        )
    if not any(whole):
        return Profile()
    calls, each = whole, list(map(_by_name, whole))
    parts = {}
    for name in sorted({name for call in each for name in call if name}):
        count = median_low(sum(a.count for a in call[name]) for call in each[:COUNTED_CALLS])
        seen = [call[name] for call in each if call[name]]
        usual = [found for found in seen if sum(a.count for a in found) == count]
        if usual:
            seconds = typical([sum(activity.seconds for activity in found) for found in usual])
            parts[name] = Part(count, seconds, _detail(usual[0]))
    counts = {name: [sum(a.count for a in c if a.total == name) for c in calls] for name in totals}
    found = {name: median_low(each[:COUNTED_CALLS]) for name, each in counts.items()}
    most = {}
    if len(calls) >= policy.CALLS_FOR_COUNTS:
        most = {name: sorted(each[-policy.CALLS_FOR_COUNTS :])[-2] for name, each in counts.items()}
    if nbytes := median_low(sum(a.nbytes for a in call) for call in calls[:COUNTED_CALLS]):
        found[BYTES_COPIED] = nbytes
    return Profile(parts, found, most=most)


def _by_name(call: Sequence[Activity]) -> dict[str, list[Activity]]:
    found = defaultdict(list)
    for activity in call:
        found[activity.name].append(activity)
    return found


def _detail(activities: Sequence[Activity]) -> str:
    """Of a kernel that is launched in several ways, the first launch."""
    nbytes = sum(activity.nbytes for activity in activities)
    return f"size {size(nbytes)}" if nbytes else activities[0].launch
