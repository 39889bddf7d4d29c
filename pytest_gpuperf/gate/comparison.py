"""One latency against another: may they be compared, on which clock, and how far apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from msgspec.structs import replace

from ..records import Clock, Entry, Hardware, Measurement, Statistic, Trial
from ..units import change, percent, seconds
from . import limits

# Launching and waiting cost the host about this much even when nothing escapes.
HOST_SLACK_S = 100e-6
_HOST_LIMIT = 0.5


@dataclass(frozen=True)
class Delta:
    clock: Clock
    statistic: Statistic
    baseline_s: float
    now_s: float
    limit: float

    @property
    def ratio(self) -> float:
        return self.now_s / self.baseline_s

    @property
    def slower(self) -> bool:
        return self.ratio > 1 + self.limit

    @property
    def faster(self) -> bool:
        return self.ratio * (1 + self.limit) < 1

    def __str__(self) -> str:
        return (
            f"baseline {seconds(self.baseline_s)}, now {seconds(self.now_s)}: "
            f"{change(self.ratio)}, limit +{percent(self.limit)} "
            f"({self.statistic}, {self.clock} clock)"
        )


def entry_of(trial: Trial, measurements: Sequence[Measurement]) -> Entry:
    """One timer's measurements, each from another process, as one entry."""
    first, on_device = measurements[0], sum(m.clock == "device" for m in measurements)
    return Entry(
        id=trial.id,
        timer=first.timer,
        backend=first.backend,
        method=first.method,
        cache="cold" if first.settings.cache == "cold" else "warm",
        clock="device" if 2 * on_device > len(measurements) else "host",
        inputs=trial.inputs,
        model=trial.model,
        seconds={
            clock: {name: [m.seconds[clock][name] for m in measurements] for name in figures}
            for clock, figures in first.seconds.items()
        },
        profile=first.profile,
    )


def same_hardware(recorded: Hardware, now: Hardware, clock: Clock) -> bool:
    """A GPU's own clock depends on the card alone; any other timing on the CPU too."""
    if now.gpu and now.gpu != recorded.gpu:
        return False
    return (clock == "device" and bool(now.gpu)) or now.cpu == recorded.cpu


def without_host(entry: Entry) -> Entry:
    """The entry as it counts beside another CPU."""
    return replace(entry, seconds={entry.clock: entry.seconds[entry.clock]})


def mismatch(base: Entry, now: Entry) -> str:
    """Why the two did not measure the same thing; empty if they did."""
    causes = [
        cause
        for cause, differs in {
            "the inputs changed": base.inputs != now.inputs,
            "the model changed": base.model != now.model,
            f"the timing method changed ({base.method} to {now.method})": base.method != now.method,
            f"the cache policy changed ({base.cache} to {now.cache})": base.cache != now.cache,
        }.items()
        if differs
    ]
    return ", and ".join(causes)


def fair_clock(base: Entry, now: Entry) -> Clock:
    """The device clock, unless work that left it would read as a speed-up."""
    if not all("host" in entry.seconds for entry in (base, now)):
        return now.clock
    if now.clock == "host" or "device" not in base.seconds:
        return "host"
    device_gain, host_gain = (
        median(base.seconds[clock]["median"]) - median(now.seconds[clock]["median"])
        for clock in ("device", "host")
    )
    moved = device_gain > max(HOST_SLACK_S, base.median_s / 5) and host_gain < device_gain / 4
    return "host" if moved or base.clock == "host" else "device"


# From one figure's values in the recorded processes and in the present ones, the two to compare.
Pick = Callable[[list[float], list[float]], tuple[float, float]]


def middles(recorded: list[float], now: list[float]) -> tuple[float, float]:
    return median(recorded), median(now)


def harshest(recorded: list[float], now: list[float]) -> tuple[float, float]:
    return median(recorded), max(now)


def kindest(recorded: list[float], now: list[float]) -> tuple[float, float]:
    """Like with like: middle with middle, or best with best, whichever speaks for the code.

    The best is what shows through a busy spell. Of the recorded ones it is the second, so that
    one lucky process does not set the bar.
    """
    bests = sorted(recorded)[len(recorded) > 2], min(now)
    return min(middles(recorded, now), bests, key=lambda pair: pair[1] / pair[0])


def deltas(
    base: Entry, now: Entry, tolerance: float, floor_s: float, pick: Pick = kindest
) -> list[Delta]:
    """Every gated figure, the steadiest first."""
    clock = fair_clock(base, now)
    if clock not in base.seconds:
        return []
    found = [
        Delta(
            clock,
            name,
            *pick(base.seconds[clock][name], now.seconds[clock][name]),
            limits.limit(base, clock, name, tolerance, floor_s),
        )
        for name in limits.WIDTHS
        if name in base.seconds[clock] and name in now.seconds[clock]
    ]
    if clock == "device" and all("min" in e.seconds.get("host", {}) for e in (base, now)):
        # The device clock is blind to added host work, so the host's has a wide limit too.
        before_s, now_s = pick(base.seconds["host"]["min"], now.seconds["host"]["min"])
        wide = host_limit(before_s, tolerance, floor_s)
        found.append(Delta("host", "min", before_s, now_s, wide))
    return found


def host_limit(host_s: float, tolerance: float, floor_s: float) -> float:
    return max(_HOST_LIMIT, 3 * tolerance, max(floor_s, HOST_SLACK_S) / host_s)


def deciding(found: Sequence[Delta]) -> Delta:
    return next((delta for delta in found if delta.slower), found[0])


def slower_layers(base: Entry, now: Entry) -> list[str]:
    """The parts that account for most of a slowdown, largest first."""
    if not base.profile or not now.profile:
        return []
    before, after = (
        {name: part.seconds for name, part in profile.parts.items()}
        for profile in (base.profile, now.profile)
    )
    added = {
        name: s - before.get(name, 0) for name, s in after.items() if s > 1.1 * before.get(name, 0)
    }
    return [
        f"{name}: {seconds(before[name]) if name in before else 'absent'} before, "
        f"{seconds(after[name])} now"
        for name in sorted(added, key=added.__getitem__, reverse=True)[:3]
        if added[name] >= sum(added.values()) / 10
    ]
