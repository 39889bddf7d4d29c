"""Which tests a pattern names, and what fails a strict run as a whole."""

import re
from collections.abc import Sequence

from ..records import Key, Result
from ..units import count


def matches(key: Key, patterns: Sequence[str]) -> bool:
    return any(re.search(_expression(pattern), str(key)) for pattern in patterns if pattern)


def _expression(pattern: str) -> str:
    """Only `*` is special, since ids hold brackets. `test_a` must not excuse `test_ab`."""
    start = r"(?<![^\W_])" if pattern[0].isalnum() else ""
    end = r"(?![\w.])" if pattern[-1].isalnum() else ""
    return start + ".*".join(map(re.escape, pattern.split("*"))) + end


def problems(
    results: Sequence[Result], missing: Sequence[Key], allow: Sequence[str], against_ref: bool
) -> list[str]:
    found = []
    if not any(
        result.checked or (result.allowed and result.verdict == "incomparable")
        for result in results
    ):
        found.append("no latency was checked, and a strict run must check at least one")
    if gone := [key for key in missing if not matches(key, allow)]:
        names = ", ".join(map(str, gone[:3])) + (", ..." if len(gone) > 3 else "")
        prune = "" if against_ref else ", or prune them with --gpuperf-update --gpuperf-prune"
        found.append(
            f"{count(len(gone), 'latency', 'latencies')} of the "
            f"{'old code' if against_ref else 'baseline'} did not run: {names}. "
            f"If that is intended, pass --gpuperf-allow=PATTERN{prune}"
        )
    return found
