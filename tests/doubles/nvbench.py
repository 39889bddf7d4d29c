"""Takes nvbench's options, and writes its JSON. A state takes as many microseconds as its N."""

import json
import sys

words, chosen = sys.argv[1:], []
if words == ["--jsonlist-benches"]:
    sys.exit(print(json.dumps({"benchmarks": [{"name": "copy all", "index": 0}]})))
for option, value in zip(words[::2], words[1::2], strict=True):
    assert option in ("--json", "--timeout", "-b", "-a", "-d"), option
    chosen += [value.removeprefix("N=")] if option == "-a" else []


def state(n):
    value = [{"name": "value", "type": "float64", "value": f"{n}e-6"}]
    return {
        "device": 0,
        "axis_values": [{"name": "N", "type": "int64", "value": n}],
        "summaries": [{"tag": "nv/cold/time/gpu/mean", "data": value}] if int(n) else None,
        "is_skipped": not int(n),
        "skip_reason": "nothing to copy",
    }


benchmark = {"name": "copy all", "states": list(map(state, chosen or ["0", "4", "8"]))}
with open(words[words.index("--json") + 1], "w") as file:
    json.dump({"devices": [{"id": 0, "name": "NVIDIA H100"}], "benchmarks": [benchmark]}, file)
