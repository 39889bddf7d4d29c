"""One result as every report shows it: the figures of the metric that decided, and why."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

from msgspec.structs import replace

from ..model import Comparison, Metric, Result, net_s
from ..units import amount, count, three_digits

# From this ratio on, percentages stop being readable.
_FACTOR = 10
# From this loss on, a pass needs a word of explanation.
_STRIKING = 0.1
_TONES = {"pass": "good", "improved": "better", "reference": "plain"}
_JUNIT_FIELDS = (
    *("verdict", "clock", "statistic", "median_s", "baseline_s", "now_s"),
    *("baseline_value", "value", "unit", "ratio", "limit", "judged_by"),
)


def needs_factors(results: Sequence[Result]) -> bool:
    """One notation serves a whole column."""
    return any(result.ratio and result.ratio >= _FACTOR for result in results)


def figures(found: Comparison, as_factor: bool = False) -> dict[str, str]:
    """By heading. A cell with nothing to say is empty."""
    unit, ratio, difference = found.metric.unit, found.ratio, found.new - found.old
    as_factor = as_factor or (ratio or 1) >= _FACTOR
    delta = f"{'-' if difference < 0 else '+'}{amount(abs(difference), unit)}"
    if ratio:  # or else one side is zero or negative
        delta = f"{three_digits(ratio)}x" if as_factor else f"{ratio - 1:+z.1%}"
    ends = found.interval or ()
    return {
        "baseline": "budget " * found.is_budget + amount(found.old, unit),
        "now": amount(found.new, unit),
        "delta": delta,
        "interval": " to ".join(
            f"{three_digits(end)}x" if as_factor else f"{100 * (end - 1):+z.1f}" for end in ends
        ),
        "limit": "" if found.is_budget else found.limit_text,
        "by": "" if found.is_budget else found.judged_by or "",
    }


@dataclass(frozen=True)
class Row:
    result: Result
    # What its figures are of, and that metric's title if it is not the result's own.
    found: Comparison | None
    metric: str
    cells: dict[str, str]
    # What its figures leave unexplained of its verdict.
    why: list[str]

    @classmethod
    def of(cls, result: Result, as_factor: bool = False, saved: Result | None = None) -> Self:
        """`saved` is its counterpart in a file, whose figure the row must then start from."""
        if required := result.variant and result.variant.required_speedup:
            compared = [_as_a_speed_up(each, required) for each in result.comparisons]
            result = replace(result, comparisons=compared)
        found, why = result.deciding, _why(result)
        if found and saved and (own := _from_the_file(found, saved)):
            retimed = figures(found)
            turns = f"the old code, which read {retimed['baseline']} then ({retimed['delta']})"
            found, why = own, [f"it was judged by its turns with {turns}", *why]
        cells = dict.fromkeys(("baseline", "now", "delta", "interval", "limit", "by"), "")
        if found:
            cells = figures(found, as_factor)
        elif result.verdict != "failed" or result.value:
            cells["now"] = result.text(result.value)
        cells["error"] = f"{result.error:.0e}" if result.error else "0" * (result.error == 0)
        cells["verdict"] = f"{result.verdict} (allowed)" if result.allowed else result.verdict
        is_own = found is None or result.deciding is result.shown
        metric = "" if is_own or not found else found.metric.title
        return cls(result, found, metric, cells, why)

    @property
    def tone(self) -> str:
        return "bad" if self.result.fails else _TONES.get(self.result.verdict, "doubt")

    def __str__(self) -> str:
        result, cells = self.result, self.cells
        if result.verdict not in ("regressed", "improved", "pass") or not self.found:
            return next(iter(self.why), result.reason.partition("\n")[0]) or cells["now"]
        return f"{self.metric} {cells['baseline']} -> {cells['now']}, {cells['delta']}".lstrip()

    def junit_properties(self) -> list[tuple[str, object]]:
        """A run file's fields are of the result's own figure, so the row comes with them."""
        values = {name: getattr(self.result, name) for name in _JUNIT_FIELDS} | {"row": str(self)}
        return [
            (f"gpuperf.{self.result.timer}.{name}", f"{v:.4g}" if isinstance(v, float) else v)
            for name, v in values.items()
            if v is not None
        ]


def _as_a_speed_up(found: Comparison, required: float) -> Comparison:
    """It is judged as a time that the variant must beat, but the test asked for a factor."""
    if found.metric.title != "speed-up" or not (found.metric.clock and found.ratio):
        return found
    pairs = zip(found.old_values, found.new_values, strict=False)
    return replace(
        found,
        metric=Metric("speed-up", "speed-up", unit="times", better="higher"),
        old=required,
        new=required / found.ratio,
        interval=None,
        new_values=[required * old / new for old, new in pairs],
    )


def _from_the_file(found: Comparison, saved: Result) -> Comparison | None:
    """Pairs time the old code anew. None if that made no difference."""
    if found.judged_by != "pairs" or found.is_budget or not saved.entry:
        return None
    old = median(saved.entry.of(found.metric.name) or [found.old])
    old = net_s(old, saved.entry.overhead_s) if found.metric.clock == "device" else old
    is_alike = amount(old, found.metric.unit) == amount(found.old, found.metric.unit)
    return None if is_alike else replace(found, old=old, interval=None)


def _why(result: Result) -> list[str]:
    found, lines = result.deciding, result.reason.splitlines()
    if result.verdict == "failed":
        return [re.sub(r"^(AssertionError|[\w.]*GpuperfError): ", "", line) for line in lines]
    if result.verdict == "regressed":
        in_the_row = re.escape(str(found)) + r"(, over \d+ [\w ]+)?"
        return [line for line in lines if not re.fullmatch(in_the_row, line)]
    if result.verdict != "pass" or not (found and found.judged_by):
        return []
    if found.metric.is_worse(found.old, found.new):
        pairs = count(len(found.new_values), "pair")
        return [f"it reads past its limit, but the vote of its {pairs} did not confirm that"]
    is_striking = replace(found.metric, tolerance=_STRIKING, floor=0).is_worse(found.old, found.new)
    return [f"it passes, since its own limit is {found.limit_text}"] * is_striking
