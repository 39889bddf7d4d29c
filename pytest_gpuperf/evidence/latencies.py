"""The main metrics of a result: its figure, or its latencies on the clock that is fair."""

from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import get_args

from msgspec.structs import replace

from .. import policy
from ..judge.inputs import Finding, GateOptions, Series
from ..judge.vote import first_pairs
from ..model import Clock, Entry, Metric, Statistic
from ..units import change
from . import kernels
from .evidence import Evidence


def of(evidence: Evidence, old: Entry) -> list[Series]:
    """The steadiest comes first. There are none if the two sides share no clock."""
    if figure := evidence.new.metric:
        return [_of_a_figure(evidence, figure)]
    sides, settings = evidence.sides, evidence.settings
    old, new = (sides.old, sides.new) if sides else (old, evidence.new)
    has_host = "host" in old.seconds and "host" in new.seconds
    same_cpu = bool(sides) or not _has_another_cpu(evidence)
    clock = _fair_clock(old, new) if has_host and same_cpu else new.clock
    if clock not in old.seconds or (clock == "device" and not _held_alike(old, new)):
        return []
    floor_s = max(settings.floor_s, policy.TICKS * new.tick_s if clock == "device" else 0)

    def latency(statistic: Statistic, tolerances: int) -> Metric:
        return Metric.of_latency(clock, statistic, tolerances * settings.tolerance, floor_s)

    shared = old.seconds[clock].keys() & new.seconds[clock].keys()
    lead, *others = (name for name in get_args(Statistic) if name in shared)
    # Taking turns makes the median as steady as the fastest call is alone.
    took_turns = not sides or any(pair.turn_ratios for pair in sides.pairs)
    found = [evidence.series(latency(lead, 1), latency("median", 1) if took_turns else None)]
    found += [evidence.series(latency(name, policy.TOLERANCES_OF[name])) for name in others]
    if clock == "device" and has_host and "min" in old.seconds["host"]:
        # The entry says little of the host's work beside another CPU, but pairs do.
        tolerance = policy.OTHER_CPU_LIMIT if _has_another_cpu(evidence) else settings.tolerance
        paired = Metric.of_latency("host", "median", settings.tolerance, _host_floor_s(evidence))
        alone = Metric.of_latency("host", "min", tolerance, _host_floor_s(evidence))
        found.append(evidence.series(alone, paired if took_turns else None))
    found = [series for series in found if series.pairs or not sides]
    return [replace(series, is_lead=series is found[0]) for series in found]


def of_the_host(evidence: Evidence, old: Entry, options: GateOptions) -> Iterator[Finding]:
    """What else follows from the time that the caller waits, beside a device's clock."""
    before, now = old.of("host.min"), evidence.new.of("host.min")
    if not (before and evidence.entry and evidence.is_host_bound):
        return
    metric = Metric.of_latency("host", "min", evidence.settings.tolerance, _host_floor_s(evidence))
    if _has_another_cpu(evidence):
        if options.confirms and evidence.series(metric).can_pair:
            yield Finding("pass", wants=first_pairs(policy.GREEN_VOTES))
    elif options.mode == "update" and metric.is_better(min(before), median(now)):
        yield Finding("pass", update_reason=f"{change(median(now) / min(before))} on the host")


def _has_another_cpu(evidence: Evidence) -> bool:
    return bool(evidence.entry) and evidence.entry_hardware.cpu != evidence.hardware.cpu


def _host_floor_s(evidence: Evidence) -> float:
    return max(evidence.settings.floor_s, policy.HOST_FLOOR_S, 2 * evidence.new.empty_lap_s)


def _of_a_figure(evidence: Evidence, figure: Metric) -> Series:
    recorded = evidence.values(figure, evidence.entry)
    # A counter that every process gave alike is no time, whatever its program measures.
    is_count = len(recorded) >= policy.PROCESSES_THAT_SHOW_NOISE and len({*recorded}) == 1
    tolerance, timed = evidence.settings.tolerance, figure.timed and not is_count
    series = evidence.series(replace(figure, tolerance=tolerance, timed=timed))
    describe = partial(kernels.describe, evidence) if figure.about else str
    return replace(series, is_lead=True, describe=describe)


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
