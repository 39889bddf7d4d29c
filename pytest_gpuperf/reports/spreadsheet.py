"""A comparison as CSV: one row for each result of each source."""

import csv
import io
import re
from collections.abc import Mapping

from ..model import Result
from .side_by_side import View
from .text import printable
from .variants import Timed, groups

_HEADINGS = (
    *("source", "id", "timer", "backend", "hardware", "clock", "statistic", "now_s", "median_s"),
    *("baseline_s", "ratio", "ratio_low", "ratio_high", "limit", "verdict", "reason"),
    *("value", "baseline_value", "unit"),
    *(
        "group",
        "case",
        "variant",
        "variant_s",
        "peak_bytes",
        "speedup",
        "speedup_low",
        "speedup_high",
    ),
)


def _text(text: str) -> str:
    """A spreadsheet takes some text for a formula or a number, unless it starts with `'`."""
    text = printable(text)
    return f"'{text}" if re.match(r"\s*[=+\-@\d]", text) else text


def _row(source: str, result: Result, verdict: str) -> list[object]:
    names = (source, result.id, result.timer, result.backend, str(result.hardware))
    own = [*map(_text, names), result.clock, result.statistic, result.now_s, result.median_s]
    value = result.value if result.measured or result.value else None
    if verdict == "baseline":
        return [*own, *[None] * 5, verdict, "", value, None, _text(result.unit)]
    low, high = result.ratio_interval or (None, None)
    judged = [result.baseline_s, result.ratio, low, high, result.limit]
    reason = _text(result.reason.replace("\n", "; "))
    return [*own, *judged, verdict, reason, value, result.baseline_value, _text(result.unit)]


def _as_a_variant(result: Result, timed: Mapping[tuple[str, ...], Timed]) -> list[object]:
    variant = result.variant
    names = (variant.group, variant.case, variant.name) if variant else ()
    if (found := timed.get(names)) is None:
        return [None] * 8
    return [*map(_text, names), *found[:3], *(found.interval or (None, None))]


def render(view: View) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADINGS)
    writer.writerows([*_row(view.baseline, r, "baseline"), *[None] * 8] for r in view.own_results)
    for name, run in view.runs.items():
        timed: dict[tuple[str, ...], Timed] = {
            (group.name, case, variant): each
            for group in groups(run.results)
            for case, variants in group.cases.items()
            for variant, each in variants.items()
        }
        for result in run.results:
            writer.writerow([*_row(name, result, result.verdict), *_as_a_variant(result, timed)])
    return text.getvalue()
