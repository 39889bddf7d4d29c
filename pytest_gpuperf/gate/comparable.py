"""Whether two latencies may be compared, and on which clock."""

from statistics import median

from ..records import Clock, Entry, Hardware


def same_hardware(recorded: Hardware, now: Hardware, clock: Clock) -> bool:
    """A GPU's own clock depends on the card alone; any other timing on the CPU too."""
    if now.gpu and now.gpu != recorded.gpu:
        return False
    return (clock == "device" and bool(now.gpu)) or now.cpu == recorded.cpu


def mismatch(old: Entry, new: Entry) -> str:
    """Why the two did not measure the same thing; empty if they did."""
    differences = {
        "the inputs changed": old.inputs != new.inputs,
        "the model changed": old.model != new.model,
        f"the timing method changed ({old.method} to {new.method})": old.method != new.method,
        f"the cache policy changed ({old.cache} to {new.cache})": old.cache != new.cache,
    }
    return ", and ".join(cause for cause, differs in differences.items() if differs)


def held_alike(old: Entry, new: Entry) -> bool:
    """Unless its queue is held, a device's time includes the host's delays."""
    return None in (old.held, new.held) or old.held == new.held


def fair_clock(old: Entry, new: Entry) -> Clock:
    """The device clock, unless work that left it would read as a speed-up."""
    if "host" in (old.clock, new.clock) or not held_alike(old, new):
        return "host"
    device_gain, host_gain = (
        median(old.seconds[clock]["median"]) - median(new.seconds[clock]["median"])
        for clock in ("device", "host")
    )
    moved = device_gain > max(2 * new.tick_s, old.median_s / 5) and host_gain < device_gain / 4
    return "host" if moved else "device"
