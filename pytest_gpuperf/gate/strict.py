"""Which verdicts fail a test, which a pattern excuses, and what fails a strict run as a whole."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ..records import Key, Result
from ..units import count
from .evidence import Terms


def held_to(result: Result, terms: Terms) -> Result:
    """With `fails` and `allowed` as these terms make them."""
    # A ref cannot have what this very change adds.
    is_unchecked = result.verdict in ("inconclusive", "reference") or (
        result.verdict == "new" and terms.mode != "against"
    )
    offends = result.verdict in ("failed", "regressed", "incomparable") or (
        terms.strict and is_unchecked
    )
    # A binding doubt fails only a strict run, and must not stand in the way of a pattern elsewhere.
    is_bound = result.verdict == "failed" or any(found.binding for found in result.regressions)
    is_bound |= result.binding and terms.strict
    allowed = offends and not is_bound and matches(result.key, terms.allow)
    fails = result.entry is None if terms.mode == "update" else offends and not allowed
    return replace(result, fails=fails, allowed=allowed)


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
