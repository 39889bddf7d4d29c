"""Which verdicts fail a test, which a pattern excuses, and what fails a strict run as a whole."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ..errors import GpuperfError
from ..model import Key, Result
from ..units import count, percent
from .inputs import GateOptions


def held_to(result: Result, options: GateOptions, *, is_xfail: bool = False) -> Result:
    """With `fails` and `allowed` as these options make them."""
    # A ref cannot have what this very change adds.
    is_unchecked = result.verdict in ("inconclusive", "reference") or (
        result.verdict == "new" and options.mode != "against" and not result.comes_with_an_upgrade
    )
    offends = result.verdict in ("failed", "regressed", "incomparable") or (
        options.strict and is_unchecked
    )
    # A final doubt fails only a strict run, and must not stand in the way of a pattern elsewhere.
    is_bound = result.verdict == "failed" or any(found.is_budget for found in result.regressions)
    is_bound |= result.is_final and options.strict
    ceilings, size = _ceilings(result.key, options.allow), result.worsening
    is_covered = any(most is None or (size is not None and size <= most) for most in ceilings)
    allowed = offends and not is_bound and is_covered
    if offends and ceilings and not is_covered:
        note = f"it is allowed to get worse by {percent(max(filter(None, ceilings), default=0))}"
        result = replace(result, notes=list(dict.fromkeys([*result.notes, f"{note}, and no more"])))
    fails = result.entry is None if options.mode == "update" else offends and not allowed
    return replace(result, fails=fails and not is_xfail, allowed=allowed or (fails and is_xfail))


def _split(allowance: str) -> tuple[str, float | None]:
    """`PATTERN<=20%` as its pattern and its ceiling. An id may hold such signs too."""
    match = re.fullmatch(r"(.+?)\s*<=\s*\+?(\d*\.?\d+)\s*(%|x|)", allowance)
    if match is None:
        return allowance, None
    if not match[3]:
        raise GpuperfError(f"give the ceiling in {allowance!r} a unit, as in '{match[1]}<=20%'")
    return match[1], float(match[2]) / 100 if match[3] == "%" else float(match[2]) - 1


def check(allow: Sequence[str]) -> None:
    for allowance in allow:
        _split(allowance)


def matches(key: Key, patterns: Sequence[str]) -> bool:
    """By a pattern with no ceiling."""
    return any(ceiling is None for ceiling in _ceilings(key, patterns))


def _ceilings(key: Key, allow: Sequence[str]) -> list[float | None]:
    split = (_split(allowance) for allowance in allow if allowance)
    return [ceiling for pattern, ceiling in split if re.search(_expression(pattern), str(key))]


def _expression(pattern: str) -> str:
    """Only `*` is special, since ids hold brackets. `test_a` must not excuse `test_ab`."""
    start = r"(?<![^\W_])" if pattern[0].isalnum() else ""
    end = r"(?![\w.])" if pattern[-1].isalnum() else ""
    return start + ".*".join(map(re.escape, pattern.split("*"))) + end


def problems(
    results: Sequence[Result],
    missing: Sequence[Key],
    allow: Sequence[str],
    option: str,
    against_ref: bool,
) -> list[str]:
    """`option` is how the command at hand takes `allow`."""
    found = []
    excused = (r for r in results if r.allowed and r.verdict in ("incomparable", "inconclusive"))
    if not any(result.checked for result in results) and not any(excused):
        found.append("no latency was checked, and a strict run must check at least one")
    if gone := [key for key in missing if not matches(key, allow)]:
        names = ", ".join(map(str, gone[:3])) + (", ..." if len(gone) > 3 else "")
        prune = "" if against_ref else ", or prune them with --gpuperf-update --gpuperf-prune"
        found.append(
            f"{count(len(gone), 'latency', 'latencies')} of the "
            f"{'old code' if against_ref else 'baseline'} did not run: {names}. "
            f"If that is intended, pass {option}=PATTERN{prune}"
        )
    return found
