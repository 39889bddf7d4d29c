"""Takes nvbench's options, and writes its JSON. A state takes as many microseconds as its N.

The card has idled, so cold samples are dropped unless the threshold is 0. NVBENCH_OLD has neither.
"""

import json
import os
import re
import sys

NAMES = ["copy all", "2d", "other"]
is_old, words = "NVBENCH_OLD" in os.environ, iter(sys.argv[1:])
for_all, sections = {}, []
for option in words:
    if option == "--jsonlist-benches":
        listed = [{"name": name, "axes": [{"name": "N"}]} for name in NAMES]
        sys.exit(print(json.dumps({"benchmarks": listed})))
    known = ("--json", "--timeout", "--min-samples", "-b", "-a", "-d", "--throttle-threshold")
    assert option in known[: -1 if is_old else None], option
    value = next(words)
    if option == "-b":
        number = re.match(r"\d+", value)
        sections.append(for_all | {"name": NAMES[int(number[0])] if number else value})
    else:
        (sections[-1] if sections else for_all)[option] = value


def state(n, options):
    has_samples = is_old or options.get("--throttle-threshold") == "0"
    figures = {"nv/cold/sample_size": 10 * has_samples, "nv/batch/time/gpu/mean": 1e-9}
    figures["nv/cold/bw/item_rate"] = options.get("--min-samples", 10)
    figures |= {"nv/cold/time/gpu/mean": f"{n}e-6"} if has_samples else {}
    summaries = [{"tag": t, "data": [{"name": "value", "value": v}]} for t, v in figures.items()]
    return {
        "device": 0,
        "axis_values": [{"name": "N", "type": "int64", "value": n}],
        "summaries": summaries if int(n) else None,
        "is_skipped": not int(n),
        "skip_reason": "nothing to copy",
    }


benchmarks = [
    {
        "name": own["name"],
        "states": [state(n, own) for n in re.findall(r"\d", own.get("-a", "048"))],
    }
    for own in sections or [for_all | {"name": name} for name in NAMES[:2]]
]
with open(for_all["--json"], "w") as file:
    json.dump({"devices": [{"id": 0, "name": "NVIDIA H100"}], "benchmarks": benchmarks}, file)
