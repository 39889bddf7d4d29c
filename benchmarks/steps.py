"""How often the history finds a step that is not there, and places one that is.

    python -m benchmarks.steps [TRENDS] [--otava]

With --otava, Apache Otava's detector is scored too, at a least change of 5%.
"""

import math
import random
import subprocess
import sys
import tempfile
from contextlib import chdir

from tabulate import tabulate

from pytest_gpuperf.commands.history import commits, steps
from tests.trends import MACHINES, RUNS, score


def by_otava(logs):
    from otava.analysis import compute_change_points

    points = compute_change_points([math.exp(value) for value in logs], 50, 0.001, 0.05)[0]
    return [point.index for point in points], None


def merged_history(chance):
    """Each commit, with its place on the main line and the last of that line's that it has."""
    stream, found, main = [], [], []

    def add(branch, parents, has):
        found.append((len(found) + 1, len(main) if branch == "main" else None, has))
        stream.append(f"commit refs/heads/{branch}\nmark :{len(found)}\n")
        stream.append(f"committer b <b@invalid> {len(found)} +0000\ndata 0\n")
        stream.extend(
            f"{word} :{mark}\n" for word, mark in zip(("from", "merge"), parents, strict=False)
        )
        return len(found)

    while len(main) < RUNS:
        parents = main[-1:]
        if len(main) > 15 and chance.random() < 0.2:
            tip = main[fork := len(main) - chance.randint(2, 15)]
            for _ in range(chance.randint(1, 8)):
                tip = add("topic", [tip], fork)
            parents.append(tip)
        main.append(add("main", parents, len(main)))
    subprocess.run(["git", "init", "-q", "-b", "main"], check=True)
    importing = ["git", "fast-import", "--quiet", "--force", "--export-marks=marks"]
    subprocess.run(importing, input="".join(stream), text=True, check=True)
    with open("marks") as marks:
        names = dict(map(str.split, marks))
    return {names[f":{mark}"]: (place, has) for mark, place, has in found}


def with_merges(find, chance):
    """Every commit has a run, and a branch is as fast as the main line was where it forked."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        history = merged_history(chance)
        places, _ = commits.in_order(history)
    shown = sorted(places, key=places.get)
    return lambda values: find([values[history[commit][1]] for commit in shown])


if __name__ == "__main__":
    trends = int(next((word for word in sys.argv[1:] if word.isdecimal()), 1000))
    finders = [steps.in_levels, *([by_otava] if "--otava" in sys.argv else [])]
    rows = [
        [name, *(n for find in finders for n in score(series, find, random.Random(2), trends))]
        for name, series in MACHINES.items()
    ]
    merging = with_merges(steps.in_levels, chance := random.Random(3))
    rows.append(
        [
            "Two cards, and merged branches",
            *score(MACHINES["Two cards 8% apart"], merging, chance, trends),
        ]
    )
    headings = [
        f"Of {trends} trends",
        *["False steps", "False creep", "Steps placed"] * len(finders),
    ]
    print(tabulate(rows, headings, tablefmt="github"))
