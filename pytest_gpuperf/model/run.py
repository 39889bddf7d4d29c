"""The verdicts of a run. Every report renders them, and none judges again."""

import re
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from ..policy import TOKEN_TOLERANCES
from ..settings import Settings
from ..units import amount
from .basics import (
    DEFAULT_TIMER,
    Clock,
    Hardware,
    Key,
    Profile,
    Record,
    Scalar,
    Statistic,
    Times,
    Verdict,
)
from .comparison import Comparison, Method
from .entry import Entry
from .kernels import TOLD_APART, Recompiled
from .measurement import Measurement, Variant

RUN_FORMAT = 4
RECOUNTED = "its entry counted a stream's items, where it now counts tokens"


class Result(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """The verdict on one timer. Its plain figures are those of `shown`, for readers of the file."""

    id: str
    timer: str
    backend: str
    verdict: Verdict = "new"
    clock: Clock
    # Fields that end in `_s` are None for what is not a time, and a figure has no statistic.
    median_s: float | None
    first_call_s: float | None = None
    statistic: Statistic | None = "min"
    baseline_s: float | None = None
    now_s: float | None
    ratio: float | None = None
    ratio_interval: tuple[float, float] | None = None
    limit: float | None = None
    unit: str = "s"
    better: Literal["lower", "higher"] = "lower"
    value: float = 0.0
    baseline_value: float | None = None
    judged_by: Method | None = None
    # Of every metric that was compared. The latency that decided comes first.
    comparisons: list[Comparison] = []
    # Where old and new code were both far from the entry: today's latency over the recorded one.
    shift: float | None = None
    # Whether the machine's probes moved the same way.
    probes_agree: bool = False
    error: float | None = None
    params: dict[str, Scalar] = {}
    extra_info: dict[str, Any] = {}
    former_id: str = ""
    reason: str = ""
    causes: list[str] = []
    profile: Profile | None = None
    old_profile: Profile | None = None
    # The commit whose code its entry recorded, and that entry's digest.
    old_commit: str | None = None
    old_entry: str | None = None
    # Why an update would replace that entry; empty if it would keep it.
    update_reason: str = field(name="outdates", default="")
    notes: list[str] = []
    # Its verdict rests on the test's own terms, such as a budget, and not on a baseline.
    is_final: bool = field(name="binding", default=False)
    allowed: bool = False
    fails: bool = False
    # Whether its speed was another without the tests before it.
    depends_on_order: bool = False
    tolerance: float = Settings.tolerance
    floor_s: float | None = 0.0
    processes: int = 1
    # The figures of each process that counted. Against a ref, those at one index took turns.
    old_seconds: dict[Clock, Times] = {}
    new_seconds: dict[Clock, Times] = {}
    old_distribution_s: list[float] = []
    path: str = ""
    line: int = 0
    variant: Variant | None = None
    recompiled: Recompiled | None = None
    hardware: Hardware = Hardware()
    # What a baseline would record: absent when the test failed or its timing is untrusted.
    entry: Entry | None = None
    # In its place: what was measured all the same.
    unrecorded: Entry | None = None
    measurement: Measurement | None = None

    @classmethod
    def of_entry(cls, entry: Entry, hardware: Hardware) -> "Result":
        metric = entry.main_metric
        typical_s = entry.typical if metric.unit == "s" else None
        return cls(
            id=entry.id,
            timer=entry.timer,
            backend=entry.backend,
            clock=entry.clock,
            statistic=metric.statistic,
            unit=metric.unit,
            better=metric.better,
            value=entry.typical,
            median_s=typical_s,
            now_s=typical_s,
            processes=entry.processes,
            hardware=hardware,
            entry=entry,
        )

    @classmethod
    def of_failure(cls, node_id: str, message: str) -> "Result":
        """For the reports alone: a test that failed before it had a result."""
        return cls(
            id=node_id,
            timer=DEFAULT_TIMER,
            backend="",
            verdict="failed",
            clock="host",
            statistic=None,
            median_s=None,
            now_s=None,
            reason=message or "it failed; pytest's own output says why",
            fails=True,
            path=node_id.partition("::")[0],
        )

    @property
    def key(self) -> Key:
        return Key(self.id, self.timer, self.backend)

    @property
    def former_key(self) -> Key:
        former = self.measurement and self.measurement.former
        timer = former.timer if former and former.blocks is not None else self.timer
        return Key(self.former_id or self.id, timer, self.backend)

    @property
    def node_id(self) -> str:
        """As pytest takes it: from the rootdir, while `id` starts beside the baselines."""
        return f"{self.path}::{self.id.partition('::')[2]}"

    @property
    def measured(self) -> Entry | None:
        """Its figures, whether or not a baseline would record them."""
        return self.entry or self.unrecorded

    @property
    def shown(self) -> Comparison | None:
        return next((c for c in self.comparisons if c.metric.leads and not c.is_budget), None)

    @property
    def deciding(self) -> Comparison | None:
        """The one that its verdict rests on. Nothing that a failed test measured counts."""
        if self.verdict not in ("regressed", "inconclusive"):
            return None if self.verdict == "failed" else self.shown
        return next((c for c in self.comparisons if c.outcome == self.verdict), self.shown)

    @property
    def is_timer(self) -> bool:
        return self.statistic is not None

    @property
    def typical(self) -> float:
        return self.value if self.median_s is None else self.median_s

    def text(self, value: float | None) -> str:
        return "" if value is None else amount(value, self.unit)

    @property
    def regressions(self) -> list[Comparison]:
        return [found for found in self.comparisons if found.outcome == "regressed"]

    @property
    def worsening(self) -> float | None:
        """The least ceiling that would allow it. None if what is wrong has no size."""
        sizes = []
        for found in (c for c in self.comparisons if c.outcome in ("regressed", "inconclusive")):
            if not found.old or found.metric.kind == "precision":
                return None
            # A noisier latency keeps its wider limit, on top of the ceiling.
            is_wider = found.metric.kind == "latency" and found is not self.shown
            slack = found.metric.tolerance - self.tolerance if is_wider else 0
            sizes.append(abs(found.new - found.old) / abs(found.old) - slack)
        return max(sizes) if sizes and self.verdict in ("regressed", "inconclusive") else None

    @property
    def is_slower(self) -> bool:
        return bool(self.shown and self.shown.outcome == "regressed")

    @property
    def comes_with_an_upgrade(self) -> bool:
        """Earlier baselines cannot have it. If its source is new, its other results say so."""
        if self.measurement and self.measurement.is_reported and re.search(r" #\d+", self.timer):
            return True  # benchmarks of one name were once one result
        is_of_a_load = bool(self.measurement and self.measurement.is_of_a_load)
        is_added = self.timer.rpartition(".")[2] in TOKEN_TOLERANCES
        return (is_of_a_load and is_added) or self.reason in (RECOUNTED, TOLD_APART)

    @property
    def checked(self) -> bool:
        return self.verdict in ("pass", "improved", "regressed")


class Run(Record, kw_only=True):
    format: int = RUN_FORMAT
    # `compare` is that of a saved run that was judged anew, and is never written.
    mode: Literal["gate", "update", "against", "compare"] = "gate"
    # Options of the run that a command needs too, if it is to measure the same thing.
    options: list[str] = []
    strict: bool = False
    complete: bool = True
    # Whether --gpuperf-profile asked where each timer's time goes.
    profiled: bool = False
    commit: str | None = None
    # Whether the working tree was that commit and nothing else.
    clean: bool = False
    time: datetime | None = None
    hardware: Hardware = Hardware()
    environment: dict[str, str] = {}
    # The baseline's name, or the ref.
    baseline: str | None = None
    # From the rootdir: its file, or the one that an update would make.
    baseline_path: str | None = None
    baseline_hardware: Hardware | None = None
    baseline_environment: dict[str, str] = {}
    # Against a ref: how many of the project's files that were loaded differ, and of how many.
    differing_files: tuple[int, int] | None = None
    results: list[Result]
    # Entries that no test of this run visited, and those of them that one should have.
    unvisited: list[Key] = []
    missing: list[Key] = []
    # The ids of the suite's timed tests, and of those that ran here and measured nothing.
    expected: list[str] = []
    unmeasured: list[str] = []
    # The timed tests that were skipped, each on a back end that has no device here.
    without_device: list[Key] = []
    failed_tests: list[str] = []
    # For each of those that has no result to say so, the first line of its error.
    failure_messages: dict[str, str] | None = None
    # Reasons for which the run fails as a whole.
    problems: list[str] = []
    notes: list[str] = []

    @property
    def fails(self) -> bool:
        return bool(self.problems or self.failed_tests) or any(r.fails for r in self.results)

    @property
    def failures_with_no_result(self) -> dict[str, str]:
        """Earlier formats kept only their names."""
        if self.failure_messages is not None:
            return self.failure_messages
        with_a_result = {result.node_id for result in self.results if result.fails}
        return {test: "" for test in self.failed_tests if test not in with_a_result}
