"""Which figures of a timer are gated, and how far each may move."""

from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from .. import policy
from ..arrays.precision import BITS, bits
from ..model import (
    COLD_FIRST_CALL,
    COMPILES,
    COUNTS,
    KERNEL_FIGURES,
    MOST,
    Clock,
    Entry,
    Metric,
    Statistic,
)
from ..settings import Settings
from .evidence import Evidence


def leading(evidence: Evidence, old: Entry) -> list[Metric]:
    """A figure, or the latencies with the steadiest first. None if the two sides share no clock."""
    sides, settings = evidence.sides, evidence.settings
    if figure := evidence.new.metric:
        return [replace(figure, tolerance=settings.tolerance)]
    old, new = (sides.old, sides.new) if sides else (old, evidence.new)
    has_host = "host" in old.seconds and "host" in new.seconds
    same_cpu = bool(sides) or evidence.entry_hardware.cpu == evidence.hardware.cpu
    clock = _fair_clock(old, new) if has_host and same_cpu else new.clock
    if clock not in old.seconds or (clock == "device" and not _held_alike(old, new)):
        return []
    floor_s = max(settings.floor_s, policy.TICKS * new.tick_s if clock == "device" else 0)
    # Taking turns makes the median as steady as the fastest call is alone.
    wanted: list[Statistic] = (
        ["median", "p90", "mean"] if sides else ["min", "median", "p90", "mean"]
    )
    shared = [name for name in wanted if name in old.seconds[clock] and name in new.seconds[clock]]
    tolerances = [1, *(policy.TOLERANCES_OF[name] for name in shared[1:])]
    found = [
        Metric.of_latency(clock, statistic, times * settings.tolerance, floor_s)
        for statistic, times in zip(shared, tolerances, strict=True)
    ]
    if clock == "device" and has_host and "min" in old.seconds["host"]:
        widest = policy.HOST_LIMIT if same_cpu else policy.OTHER_CPU_LIMIT
        tolerance = max(widest, policy.TOLERANCES_OF["median"] * settings.tolerance)
        found.append(
            Metric.of_latency("host", "min", tolerance, max(settings.floor_s, 2 * new.empty_lap_s))
        )
    return found


def _held_alike(old: Entry, new: Entry) -> bool:
    """Unless its queue is held, a device's time includes the host's delays."""
    return None in (old.held, new.held) or old.held == new.held


def _fair_clock(old: Entry, new: Entry) -> Clock:
    """The device clock, unless work that left it would read as a speed-up."""
    if "host" in (old.clock, new.clock) or not _held_alike(old, new):
        return "host"
    device_gain, host_gain = (
        median(old.seconds[clock]["median"]) - median(new.seconds[clock]["median"])
        for clock in ("device", "host")
    )
    moved = device_gain > max(2 * new.tick_s, old.typical / 5) and host_gain < device_gain / 4
    return "host" if moved else "device"


def watched(name: str, settings: Settings) -> Metric:
    if name in (*COUNTS, COMPILES):
        return Metric(name, name, exact=True, profiled=True)
    if name == "memory":
        tolerance = max(policy.MEMORY_LIMIT, settings.tolerance)
        return Metric(
            name, "peak memory", unit="B", tolerance=tolerance, floor=policy.MEMORY_FLOOR_BYTES
        )
    tolerance, floor_s = max(policy.FIRST_CALL_LIMIT, settings.tolerance), policy.FIRST_CALL_FLOOR_S
    return Metric(
        COLD_FIRST_CALL, "first call", unit="s", tolerance=tolerance, floor=floor_s, profiled=True
    )


def busiest(count: str) -> Metric:
    return Metric(MOST + count, f"{count} in the busiest calls", exact=True, profiled=True)


def of_a_kernel(name: str) -> Metric:
    return Metric(name, name, unit=KERNEL_FIGURES[name], exact=True, portable=True)


def kept_off_the_chip(old: Entry, new: Entry) -> list[Metric]:
    """A kernel's registers and shared memory matter only through its occupancy."""
    return [
        of_a_kernel(name) for name in ("spills", "local memory") if old.of(name) and new.of(name)
    ]


def limits(evidence: Evidence) -> Iterator[tuple[Metric, float]]:
    """What the test itself demands: each metric, and the worst that it may be."""
    settings, variant, new = evidence.settings, evidence.variant, evidence.new

    def latency(title: str, clock: Clock) -> Metric:
        return Metric(f"{clock}.median", title, "latency", "s", clock=clock, statistic="median")

    if settings.budget_s is not None:
        metric = replace(new.metric, floor=0) if new.metric else latency("median", new.clock)
        yield metric, settings.budget_s
    if settings.memory_budget_bytes is not None and new.of("memory"):
        yield Metric("memory", "peak memory", unit="B"), settings.memory_budget_bytes
    for name, most in settings.budgets:
        yield of_a_kernel(name), most
    if variant and variant.required_speedup and (reference := evidence.reference):
        most_s = reference.beside(new).typical / variant.required_speedup
        yield latency("speed-up", new.beside(reference).clock), most_s


def precision(old: Entry, new: Entry) -> Iterator[tuple[Metric, float, float]]:
    """Each metric with its old and new value. A less precise result is no free speed-up."""
    old_bits, new_bits = bits(old.dtype), bits(new.dtype)
    for which, before, now in zip(
        ("widest", "narrowest"), old_bits or (), new_bits or (), strict=False
    ):
        name = f"{which} type"
        yield (
            Metric(name, name, "precision", "bits", "higher", exact=True, portable=True),
            before,
            now,
        )
    if old.error is None or new.error is None or old.inputs != new.inputs:
        return
    # An assertion that was added may be far looser, so no more are counted than there were.
    error = new.errors[: len(old.errors)][-1] if old.errors and new.errors else new.error
    rounding = 2.0 ** -(old_bits[1] if old_bits and old_bits[1] > 1 else BITS["float32"])
    floor = policy.ERROR_GROWTH * max(rounding, policy.NEGLIGIBLE_ERROR)
    growth = policy.ERROR_GROWTH - 1
    yield (
        Metric("error", "error", "precision", "", "lower", growth, floor, exact=True),
        old.error,
        error,
    )
