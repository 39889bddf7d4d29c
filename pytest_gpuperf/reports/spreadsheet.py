"""A comparison as CSV: one row for each result of each source."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from ..model import Result
from . import variants
from .side_by_side import View
from .text import printable

_HEADINGS = (
    *("source", "id", "timer", "backend", "hardware", "clock", "statistic", "now_s", "median_s"),
    *("baseline_s", "ratio", "ratio_low", "ratio_high", "limit", "verdict", "reason"),
    *("value", "baseline_value", "unit", "group", "case", "variant", "variant_s", "peak_bytes"),
    *("speedup", "speedup_low", "speedup_high"),
)
# A baseline's row has none of these, even if its file is a run that was once judged.
_OF_A_VERDICT = ("baseline_s", "baseline_value", "ratio", "ratio_low", "ratio_high", "limit")


def _cell(value: object) -> object:
    """A spreadsheet takes some text for a formula or a number, unless it starts with `'`."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if re.match(r"\s*[=+\-@\d]", text) else text


def _rows(source: str, results: Sequence[Result]) -> Iterator[dict[str, object]]:
    groups = variants.groups(results)
    rivals = {(group.name, case): each for group in groups for case, each in group.cases.items()}
    for result in results:
        row = {name: getattr(result, name, None) for name in _HEADINGS}
        row |= {"source": source, "hardware": str(result.hardware), "variant": None}
        row["reason"] = result.reason.replace("\n", "; ")
        row["value"] = result.value if result.measured or result.value else None
        row["ratio_low"], row["ratio_high"] = result.ratio_interval or (None, None)
        variant = result.variant
        if variant and (timed := rivals.get((variant.group, variant.case), {}).get(variant.name)):
            row |= {"group": variant.group, "case": variant.case, "variant": variant.name}
            row["variant_s"], row["peak_bytes"], row["speedup"] = timed[:3]
            row["speedup_low"], row["speedup_high"] = timed.interval or (None, None)
        yield row


def render(view: View) -> str:
    unjudged = dict.fromkeys(_OF_A_VERDICT) | {"verdict": "baseline", "reason": ""}
    rows = [row | unjudged for row in _rows(view.baseline, view.own.results)]
    rows += [row for name, run in view.runs.items() for row in _rows(name, run.results)]
    text = io.StringIO()
    cells = (map(_cell, row.values()) for row in rows)
    csv.writer(text, lineterminator="\n").writerows([_HEADINGS, *cells])
    return text.getvalue()
