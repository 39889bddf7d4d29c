"""One timer's measurements and profiles, each from another process, as one entry."""

from collections.abc import Sequence
from statistics import median, median_high

from ..causes import tuning
from ..model import COLD_FIRST_CALL, COMPILES, COUNTS, MOST, PROBE, VALUE, Entry, Profile, Trial
from ..model.basics import KEPT_MEMORY


def entry_of(trials: Sequence[Trial], timer: str, profiles: Sequence[Profile] = ()) -> Entry:
    trial, measurements = trials[0], [trial.measurement_of(timer) for trial in trials]
    first, on_device = measurements[0], sum(m.clock == "device" for m in measurements)
    is_held_alike = all(m.held == first.held for m in measurements)
    totals = (*COUNTS, COMPILES) if profiles else ()
    further = first.figures if first.compiler or first.is_of_a_load else {}
    errors = [] if first.metric else list(map(max, zip(*(t.errors for t in trials), strict=False)))
    figures: dict[str, list[float | None]] = {
        VALUE: [m.value for m in measurements],
        "first_call": [None if m.is_reported else m.first_call_s for m in measurements],
        "memory": [m.peak_memory_bytes for m in measurements],
        KEPT_MEMORY: [m.kept_memory_bytes for m in measurements],
        COLD_FIRST_CALL: [profile.first_call_s for profile in profiles],
        **{name: [profile.totals.get(name) for profile in profiles] for name in totals},
        **{MOST + name: [profile.most.get(name) for profile in profiles] for name in COUNTS},
        **{PROBE + name: [m.probes_s.get(name) for m in measurements] for name in first.probes_s},
        **{name: [m.figures.get(name) for m in measurements] for name in further},
    }
    known = {name: [v for v in values if v is not None] for name, values in figures.items()}
    distributions = zip(*(m.distribution_s for m in measurements), strict=False)
    return Entry(
        id=trial.id,
        timer=first.timer,
        backend=first.backend,
        method=first.method,
        cache="cold" if first.settings.cache == "cold" else "warm",
        clock="device" if 2 * on_device > len(measurements) and is_held_alike else "host",
        inputs=trial.inputs,
        # Quality is there to be compared when the model changes.
        model=None if first.is_portable else trial.model,
        job=first.job | ({"parameters": trial.parameters} if trial.parameters else {}),
        dtype=None if first.metric else first.dtype or trial.dtype,
        error=max(errors, default=None),
        errors=errors,
        held=first.held,
        tick_s=first.tick_s,
        empty_lap_s=first.empty_lap_s if first.method == "events" else 0.0,
        overhead_s=median_high(m.overhead_s for m in measurements),
        seconds={
            clock: {name: [m.seconds[clock][name] for m in measurements] for name in statistics}
            for clock, statistics in first.seconds.items()
        },
        values={name: values for name, values in known.items() if values},
        metric=first.metric,
        compiler=first.compiler,
        distribution_s=list(map(median, distributions)),
        tuned=tuning.merged([m.tuned for m in measurements]),
        profile=profiles[0] if profiles else None,
    )
