"""Which verdicts fail a test, and what fails a run as a whole."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ..records import Key, Result
from ..units import count


def matches(key: Key, patterns: Sequence[str]) -> bool:
    return any(re.search(_expression(pattern), str(key)) for pattern in patterns if pattern)


def _expression(pattern: str) -> str:
    """Only `*` is special, since ids hold brackets. `test_a` must not excuse `test_ab`."""
    start = r"(?<![^\W_])" * pattern[0].isalnum()
    end = r"(?![\w.])" * pattern[-1].isalnum()
    return start + ".*".join(map(re.escape, pattern.split("*"))) + end


def enforce(
    result: Result, *, strict: bool, allow: Sequence[str] = (), against_ref: bool = False
) -> Result:
    # A ref cannot have an entry for a test that this very change adds.
    unchecked = (
        ("inconclusive", "reference") if against_ref else ("inconclusive", "reference", "new")
    )
    offends = result.verdict in ("regressed", "incomparable", *(unchecked if strict else ()))
    allowed = offends and not result.binding and matches(result.key, allow)
    return replace(
        result, allowed=allowed, fails=result.verdict == "failed" or (offends and not allowed)
    )


def strict_problems(
    results: Sequence[Result], missing: Sequence[Key], allow: Sequence[str], against_ref: bool
) -> list[str]:
    problems = []
    if not any(
        result.checked or (result.allowed and result.verdict == "incomparable")
        for result in results
    ):
        problems.append("no latency was checked, and a strict run must check at least one")
    if gone := [key for key in missing if not matches(key, allow)]:
        names = ", ".join(map(str, gone[:3])) + (", ..." if len(gone) > 3 else "")
        prune = "" if against_ref else ", or prune them with --gpuperf-update --gpuperf-prune"
        problems.append(
            f"{count(len(gone), 'latency', 'latencies')} of the "
            f"{'old code' if against_ref else 'baseline'} did not run: {names}. "
            f"If that is intended, pass --gpuperf-allow=PATTERN{prune}"
        )
    return problems
