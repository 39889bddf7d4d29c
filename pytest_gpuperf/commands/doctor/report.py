"""The doctor's findings, line by line as they come. They name no host, user or path."""

import math
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from platform import platform

from ...devices import machine, registry
from ...formats.locks import lock_devices
from ...inputs import packages
from ...units import percent
from . import clocks, surroundings
from .noise import PAIRS, measure_noise

_OUTCOMES = {True: "ok", False: "WRONG", None: "-"}
_LEAST_TOLERANCE = 0.01


def examine(spec: str, say: Callable[[str], None]) -> bool:
    """Whether every clock is right."""
    info = registry.resolve(spec)
    device = registry.open_device(info)
    software = machine.environment(device) | packages.versions_of({"numpy", *device.libraries})
    with suppress(PackageNotFoundError):
        software["pytest-gpuperf"] = version("pytest-gpuperf")
    say(f"device      {info.spec} ({info.name})")
    say(f"hardware    {machine.hardware(info)}; {platform(terse=True)}")
    say(f"software    {', '.join(f'{name} {found}' for name, found in sorted(software.items()))}")
    say(f"telemetry   {surroundings.telemetry(device)}")
    say(f"profiling   {surroundings.profiling(device)}")
    with lock_devices(machine.locks(info), say), device.activated():
        for disturbance in surroundings.disturbances(device, spec) or ["none that can be seen"]:
            say(f"disturbance {disturbance}")
        say("")
        work, wrong = clocks.KnownWork(device), 0
        for check in clocks.checks(device, work):
            say(f"{_OUTCOMES[check.passed]:6}{check.what}: {check.finding}")
            wrong += check.passed is False
        noise = measure_noise(info.spec, work.units(1e-3))
    say("")
    alone, in_turns = map(percent, noise)
    say(f"noise       {alone} between {2 * PAIRS} fresh processes; {in_turns} taking turns")
    if wrong:
        say("A clock is wrong, so no tolerance holds here. Please report this output as a bug.")
        return False
    # The gate passes up to half its limit, so the limit must be twice the noise.
    alone, in_turns = (percent(max(_LEAST_TOLERANCE, math.ceil(200 * n) / 100)) for n in noise)
    say(f"tolerance   {alone} against a baseline, and {in_turns} against a ref")
    return True
