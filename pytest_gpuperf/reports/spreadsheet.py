"""A comparison as CSV: one row for each result of each source."""

import csv
import io
import re

from ..model import Result
from .side_by_side import View
from .text import printable

_HEADINGS = (
    *("source", "id", "timer", "backend", "hardware", "clock", "statistic", "now_s", "median_s"),
    *("baseline_s", "ratio", "ratio_low", "ratio_high", "limit", "verdict", "reason"),
    *("value", "baseline_value", "unit"),
)


def _text(text: str) -> str:
    """A spreadsheet takes some text for a formula or a number, unless it starts with `'`."""
    text = printable(text)
    return f"'{text}" if re.match(r"\s*[=+\-@\d]", text) else text


def _row(source: str, result: Result, verdict: str) -> list[object]:
    names = (source, result.id, result.timer, result.backend, str(result.hardware))
    own = [*map(_text, names), result.clock, result.statistic, result.now_s, result.median_s]
    if verdict == "baseline":
        return [*own, *[None] * 5, verdict, "", result.value, None, _text(result.unit)]
    low, high = result.ratio_interval or (None, None)
    judged = [result.baseline_s, result.ratio, low, high, result.limit]
    reason = _text(result.reason.replace("\n", "; "))
    return [*own, *judged, verdict, reason, result.value, result.baseline_value, _text(result.unit)]


def render(view: View) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADINGS)
    writer.writerows(_row(view.baseline, result, "baseline") for result in view.own_results)
    for name, run in view.runs.items():
        writer.writerows(_row(name, result, result.verdict) for result in run.results)
    return text.getvalue()
