"""What every report says, as plain cells and sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from statistics import median
from typing import get_args

from ..model import STATISTIC_NAMES, Key, Result, Run, Verdict, changed_software
from ..units import change, count
from .columns import outcome
from .text import in_natural_order

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # worst first
_FIGURES = STATISTIC_NAMES | {"device": "on the device clock", "host": "on the host clock"}
# For a row that differs from the others in its statistic or its clock.
_MARKS = {"min": "<", "median": "~", "p90": ">", "mean": "=", "device": "+", "host": "*"}
_NEXT_STEPS = {
    "reference": "To gate it here, record this machine with --gpuperf-update",
    "incomparable": "Record it anew with --gpuperf-update",
    "regressed": "Take --gpuperf-allow away once this has been merged or recorded",
    "new": "Merge it, and it will be compared from then on",
}
_PRUNE = "in the baseline, but not run. If gone for good, update with --gpuperf-prune"
_NOT_RUN = {
    "gate": _PRUNE,
    "update": _PRUNE,
    "against": "removed or skipped. If that is intended, pass --gpuperf-allow=PATTERN",
    "compare": "in the baseline, but not in this source. Check that both ran the same tests",
}


def severity(result: Result) -> tuple[bool, bool, int, float, list[tuple[int, str]]]:
    """Failures first, and last the rows that have nothing to be compared with."""
    used = (result.ratio - 1) / (result.limit or 1) if result.ratio else 0
    used = used if result.better == "lower" else -used
    is_bare = result.verdict == "new" and not result.fails
    name = in_natural_order(" ".join(result.key))
    return not result.fails, is_bare, VERDICTS.index(result.verdict), -used, name


def worst_first(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=severity)


def one_per_key(results: Iterable[Result]) -> list[Result]:
    """Sorted by key. Of a test that was repeated, the worst result counts."""
    worst = {result.key: result for result in reversed(worst_first(results))}
    return [worst[key] for key in sorted(worst)]


def test_by_test(results: Iterable[Result]) -> list[Result]:
    """Failing tests first. A function's cases stay together, and so do each test's timers."""
    ranked = worst_first(results)
    failing = {result.id for result in ranked if result.fails}
    places: dict[object, int] = {}

    def place(result: Result) -> list[int]:
        function = result.id in failing, result.id.partition("[")[0]
        return [places.setdefault(group, len(places)) for group in (function, result.id)]

    return sorted(ranked, key=place)


def short_names(keys: Iterable[Key]) -> dict[Key, str]:
    """Each test without its file or back end, unless two would then read the same."""
    unique = set(keys)
    short = {key: re.sub(r"^[^<(]*?\.\w+::", "", str(key)) for key in unique}
    files = Counter(name for name, _ in {(short[key], key.id) for key in unique})
    backends = Counter(key[:2] for key in unique)
    names = {key: short[key] if files[short[key]] == 1 else str(key) for key in unique}
    return {
        key: f"{name} on {key.backend}" if backends[key[:2]] > 1 else name
        for key, name in names.items()
    }


def names_in(run: Run) -> dict[Key, str]:
    return short_names([*(result.key for result in run.results), *run.missing])


def _kinds(result: Result) -> tuple[str, ...]:
    return (result.statistic, result.clock) if result.statistic else ()


def _usual(results: Sequence[Result]) -> tuple[str, ...]:
    timers = [result for result in results if result.is_timer]
    leading = [result for result in timers if result.ratio] or timers
    columns = zip(*map(_kinds, leading), strict=True)
    return tuple(Counter(kinds).most_common(1)[0][0] for kinds in columns)


def labels(results: Sequence[Result]) -> dict[Key, str]:
    """Short names, marked where a row's statistic or clock is not the table's usual one."""
    names, usual = short_names(result.key for result in results), _usual(results)
    for result in {result.key: result for result in results}.values():
        marks = "".join(_MARKS[kind] for kind in _kinds(result) if kind not in usual)
        names[result.key] += f" {marks}".rstrip()
    return names


def figure_of(result: Result) -> str:
    kinds = ", ".join(_FIGURES[kind] for kind in _kinds(result))
    return kinds or f"{result.timer}, where {result.better} is better"


def _legend(results: Sequence[Result]) -> str:
    usual = _usual(results)
    present = {kind for result in results for kind in _kinds(result)}
    marked = [f"{_MARKS[kind]} {_FIGURES[kind]}" for kind in _MARKS if kind in present - set(usual)]
    higher = sorted({r.unit or r.timer for r in results if r.better == "higher"})
    marked += [f"higher is better for {some(higher, 3)}"] if higher else []
    return "; ".join(filter(None, [", ".join(_FIGURES[kind] for kind in usual), *marked]))


def _loaded(differing: int, loaded: int) -> str:
    verb = "differs" if differing == 1 else "differ"
    were = "was" if loaded == 1 else "were"
    return f"{differing} of the {count(loaded, 'project file')} that {were} loaded {verb}"


def _shift(results: Sequence[Result]) -> str:
    if not (shifts := [result.shift for result in results if result.shift]):
        return ""
    return (
        f"in {count(len(shifts), 'timer')}, the recorded code too ran {change(median(shifts))} "
        "from its entry, so that cause lies outside the repository"
    )


def setting(run: Run) -> dict[str, str]:
    folder = PurePosixPath(run.baseline_path or "").parent
    against = run.baseline or f"none for this hardware in {folder}/; --gpuperf-update records one"
    if run.baseline_hardware and run.baseline_hardware != run.hardware:
        against += f", recorded on {run.baseline_hardware}"
    lines = {
        "hardware": str(run.hardware) if run.results else "",
        "software": ", ".join(f"{name} {value}" for name, value in sorted(run.environment.items())),
        "against" if run.mode == "against" else "baseline": against if run.results else "",
        "code": _loaded(*run.differing_files) if run.differing_files else "",
        "machine": _shift(run.results),
        "changed": ", ".join(changed_software(run.baseline_environment, run.environment)),
    }
    if run.results:
        backends = sorted({r.backend for r in run.results if r.clock == "device"} - {"host"})
        events = f"by {' and '.join(backends)} events" if backends else _FIGURES["device"]
        lines["figures"] = _legend(run.results).replace(_FIGURES["device"], events)
    return {name: text for name, text in lines.items() if text}


def remarks(run: Run, most_names: int | None) -> list[str]:
    """What there is to say beyond the table, each after the tests that it is about."""
    names = names_in(run)
    about: dict[str, list[str]] = defaultdict(list)
    for result in worst_first(run.results):
        for text in remarks_on(result, run):
            about[text].append(names[result.key])
    if run.missing:
        about[_NOT_RUN[run.mode]] = [names[key] for key in run.missing]
    return [f"{some(tests, most_names or len(tests))}: {text}" for text, tests in about.items()]


def remarks_on(result: Result, run: Run) -> list[str]:
    said = list(result.notes)
    is_only_slower = all(found.metric.leads for found in result.regressions) and not result.is_final
    row_says_it = {"regressed": is_only_slower, "new": run.mode != "against"}.get(result.verdict)
    recorded = run.mode == "update" and result.entry and result.verdict != "inconclusive"
    if result.reason and not row_says_it and not recorded:
        cause = result.reason.partition("\n")[0]
        remark = f"{result.verdict}: {cause}"
        if step := _next_step(result, run):
            remark = f"{remark.rstrip('.')}. {step}"
        said = [remark, *(note for note in said if note not in cause)]
    if result.verdict == "improved" and run.mode == "gate":
        better = "faster" if result.is_timer else "better"
        said.append(f"{better} than the baseline. Keep the gain with --gpuperf-update")
    return said


def _next_step(result: Result, run: Run) -> str:
    if result.verdict == "inconclusive":  # its reason ends in one
        return ""
    if run.mode == "compare":
        can_allow = result.fails and not result.is_final
        return "If that is intended, pass --allow=PATTERN" if can_allow else ""
    return "See its failure for what to do" if result.fails else _NEXT_STEPS.get(result.verdict, "")


def untimed_failures(run: Run) -> list[str]:
    """A sentence on each test that failed by itself, and has no failing row to say so."""
    with_a_row = {result.node_id for result in run.results if result.fails}
    return [f"{test} failed" for test in run.failed_tests if test not in with_a_row]


def some(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def conclusion(run: Run) -> str:
    tally = Counter(map(outcome, worst_first(run.results)))
    nouns = ("latency", "latencies") if all(r.is_timer for r in run.results) else ("figure",)
    total = count(len(run.results) + len(run.missing), *nouns)
    if run.mode == "update":
        sound = sum(result.entry is not None for result in run.results)
        return f"{sound} of {total} measured for the baseline"
    parts = [f"{number} {verdict}" for verdict, number in tally.items()]
    if run.missing:
        parts.append(f"{len(run.missing)} not run")
    checked = sum(result.checked for result in run.results)
    breakdown = f": {', '.join(parts)}" if parts else ""
    return f"{checked} of {total} checked{breakdown}"
