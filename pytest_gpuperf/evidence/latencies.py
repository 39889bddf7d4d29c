"""The main metrics of a result: its figure, or its latencies on the clock that is fair."""

from dataclasses import replace
from statistics import median

from msgspec import structs

from .. import policy
from ..judge.inputs import Series
from ..model import Clock, Entry, Metric, Statistic
from . import kernels
from .evidence import Evidence


def of(evidence: Evidence, old: Entry) -> list[Series]:
    """The steadiest comes first. There are none if the two sides share no clock."""
    if figure := evidence.new.metric:
        return [_of_a_figure(evidence, figure)]
    sides, settings = evidence.sides, evidence.settings
    old, new = (sides.old, sides.new) if sides else (old, evidence.new)
    has_host = "host" in old.seconds and "host" in new.seconds
    same_cpu = bool(sides) or evidence.entry_hardware.cpu == evidence.hardware.cpu
    clock = _fair_clock(old, new) if has_host and same_cpu else new.clock
    if clock not in old.seconds or (clock == "device" and not _held_alike(old, new)):
        return []
    floor_s = max(settings.floor_s, policy.TICKS * new.tick_s if clock == "device" else 0)

    def latency(statistic: Statistic, tolerances: int) -> Metric:
        return Metric.of_latency(clock, statistic, tolerances * settings.tolerance, floor_s)

    wanted: list[Statistic] = ["min", "median", "p90", "mean"]
    lead, *others = (
        name for name in wanted if name in old.seconds[clock].keys() & new.seconds[clock].keys()
    )
    # Taking turns makes the median as steady as the fastest call is alone.
    took_turns = not sides or any(pair.turn_ratios for pair in sides.pairs)
    found = [evidence.series(latency(lead, 1), latency("median", 1) if took_turns else None)]
    found += [evidence.series(latency(name, policy.TOLERANCES_OF[name])) for name in others]
    if clock == "device" and has_host and "min" in old.seconds["host"]:
        widest = policy.HOST_LIMIT if same_cpu else policy.OTHER_CPU_LIMIT
        tolerance = max(widest, policy.TOLERANCES_OF["median"] * settings.tolerance)
        host_floor_s = max(settings.floor_s, 2 * new.empty_lap_s)
        found.append(evidence.series(Metric.of_latency("host", "min", tolerance, host_floor_s)))
    return [series for series in found if series.pairs or not sides]


def _of_a_figure(evidence: Evidence, figure: Metric) -> Series:
    recorded = evidence.values(figure, evidence.entry)
    # A counter that every process gave alike is no time, whatever its program measures.
    is_count = len(recorded) >= policy.PROCESSES_THAT_SHOW_NOISE and len({*recorded}) == 1
    tolerance, timed = evidence.settings.tolerance, figure.timed and not is_count
    series = evidence.series(structs.replace(figure, tolerance=tolerance, timed=timed))
    return replace(series, describe=kernels.describer(evidence)) if figure.about else series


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
    gained = device_gain > max(2 * new.tick_s, policy.GAIN_THAT_MAY_HAVE_MOVED * old.typical)
    moved = gained and host_gain < policy.GAIN_THAT_THE_HOST_SHARES * device_gain
    return "host" if moved else "device"
