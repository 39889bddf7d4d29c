"""Writes baselines/titanx.json and baselines/fiji.json from Boda's published timings.

python -m scripts.import_boda
"""

import csv
from collections import defaultdict
from pathlib import Path

from example_suite.conv.cases import DATA, Case
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import BASELINE_FORMAT, DEFAULT_TIMER, Baseline, Entry, Hardware

CARDS = {"titanx": "GeForce GTX TITAN X", "fiji": "Fiji"}
BACKENDS = {"ocl": "opencl", "nvrtc": "cuda"}
CREDIT = (
    "Imported entries time Boda's kernels and cuDNN v5, not this suite's: the best tuning of each "
    "case, variant and back end in the timings that Matthew W. Moskewicz published on 25 October "
    "2016 (https://github.com/moskewcz/boda, BSD 2-clause)."
)


def baseline_of(card: str) -> Baseline:
    timings = defaultdict(list)
    with (DATA / "conv-timings.csv").open() as file:
        for row in csv.DictReader(file):
            api, _, name = row["platform"].partition(":")
            variant = row["variant"].replace("cudnn_conv", "library")
            if name == card:
                id = f"example_suite/test_conv.py::test_conv[{Case.of(row)}-{variant}]"
                timings[id, BACKENDS[api]].append(float(row["seconds"]))
    entries = [
        Entry(
            id=id,
            timer=DEFAULT_TIMER,
            backend=backend,
            method="events",
            cache="warm",
            clock="device",
            imported=True,
            seconds={"device": {"median": [min(seconds)]}},
        )
        for (id, backend), seconds in timings.items()
    ]
    rounded = list(map(store.rounded, entries))
    return Baseline(format=BASELINE_FORMAT, hardware=Hardware(card), credit=CREDIT, entries=rounded)


if __name__ == "__main__":
    for name, card in CARDS.items():
        path = Path(__file__).parents[1] / "baselines" / f"{name}.json"
        path.write_text(store.render(baseline_of(card)), encoding="utf-8")
