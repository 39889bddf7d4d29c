"""Series of log latencies of unchanged code, on several kinds of machine."""

import math

from .test_replayed_noise import host

RUNS = 200
CALM, SHARED = (
    [[math.log(process["min"]) for process in work] for work in host(name)[0].values()]
    for name in ("calm", "shared")
)


def pool(*speeds, noise=0.004):
    def series(chance):
        return [math.log(chance.choice(speeds)) + chance.gauss(0, noise) for _ in range(RUNS)]

    return series


def in_order(recorded):
    """Processes that ran seconds apart, and so share their slow spells."""

    def series(chance):
        work = chance.choice(recorded)
        start = chance.randrange(len(work))
        return (2 * work)[start : start + RUNS]

    return series


def apart(recorded, *speeds):
    def series(chance):
        drawn = chance.choices(chance.choice(recorded), k=RUNS)
        return [value + math.log(chance.choice(speeds or [1])) for value in drawn]

    return series


MACHINES = {
    "One card, 0.4% of noise": pool(1),
    "One card, 2% of noise": pool(1, noise=0.02),
    "Two cards 8% apart": pool(1, 1.08),
    "The same, the slower in 1 run of 10": pool(*[1] * 9, 1.08),
    "The same, the faster in 1 run of 5": pool(1, *[1.08] * 4),
    "Three cards within 12%": pool(1, 1.05, 1.12),
    "The calm host, runs drawn at random": apart(CALM),
    "Two such hosts, 8% apart": apart(CALM, 1, 1.08),
    "The calm host, runs in a row": in_order(CALM),
    "The shared host, runs drawn at random": apart(SHARED),
    "The shared host, runs in a row": in_order(SHARED),
}


def score(series, find, chance, trends):
    """In so many trends: false steps, false creep, and steps of 10% placed within two runs."""
    false = creeping = placed = 0
    for _ in range(trends):
        values, at = series(chance), chance.randrange(20, RUNS - 20)
        steps, creep = find(values)
        false, creeping = false + len(steps), creeping + bool(creep)
        stepped = values[:at] + [value + math.log(1.1) for value in values[at:]]
        placed += any(abs(step - at) <= 2 for step in find(stepped)[0])
    return false, creeping, placed
