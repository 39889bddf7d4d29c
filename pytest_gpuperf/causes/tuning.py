"""An autotuner's choices, over processes and between the two sides."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..model import Entry


def merged(processes: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    counts = Counter(item for choices in processes for item in sorted(choices.items()))
    found: dict[str, list[str]] = {}
    for (kernel, choice), _ in counts.most_common():
        found.setdefault(kernel, []).append(choice)
    return found


def differences(old: Entry | None, new: Entry) -> list[str]:
    """A line for each kernel, with only the settings that differ."""
    lines = []
    for kernel, before in old.tuned.items() if old else ():
        now = new.tuned.get(kernel, before)
        if now[0] != before[0] or set(now) != set(before):
            each = (set(one.split()) for choice in (*before, *now) for one in choice.split("; "))
            shared = set.intersection(*each)
            change = f"{_without(shared, before)} -> {_without(shared, now)}"
            lines.append(f"the autotuner chose differently for {kernel}: {change}")
    return lines


def _without(shared: set[str], choices: Sequence[str]) -> str:
    def short(choice: str) -> str:
        return " ".join(setting for setting in choice.split() if setting not in shared) or "default"

    return " or ".join("; ".join(map(short, choice.split("; "))) for choice in choices)
