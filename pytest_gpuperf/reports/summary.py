"""What a run has to say. Every report lays this out, and works nothing out by itself."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from statistics import median

from msgspec.structs import replace

from ..model import DEFAULT_TIMER, Key, Result, Run, changed_software
from ..units import change, count
from . import columns, table, variants
from .failures import Context, Failure
from .rows import Row, needs_factors
from .table import Table

_NEXT_STEPS = {
    "reference": "To gate it here, record this machine with --gpuperf-update",
    "incomparable": "Record it anew with --gpuperf-update",
    "new": "Merge it, and it will be compared from then on",
}
_PRUNE = "in the baseline, but not run. If gone for good, update with --gpuperf-prune"
_NOT_RUN = {
    "against": "not run with the new code",
    "compare": "in the baseline, but not in this source. Check that both ran the same tests",
}


class Summary:
    def __init__(self, run: Run, saved: Callable[[Result], Result | None] = lambda _: None) -> None:
        """Beside other runs, it takes the baseline file's `saved` results."""
        # A test can fail once it has its results, as a strict xfail does by passing.
        errors, measured = run.failures_with_no_result, {result.node_id for result in run.results}
        self._run = replace(run, results=[_with_its_error(r, errors) for r in run.results])
        self._unmeasured = [Result.of_failure(t, errors[t]) for t in errors if t not in measured]
        self._missing = [key for key in run.missing if key.id not in errors]
        results = table.test_by_test([*self._run.results, *self._unmeasured])
        as_factors = needs_factors(results)
        self.rows = [Row.of(result, as_factors, saved(result)) for result in results]
        unrun = [*self._missing, *run.without_device]
        self.names = table.short_names([*(result.key for result in results), *unrun])
        self.labels, legend = table.labels(self.rows, self.names)
        self.failures = self._failures(results)
        self.problems, self.notes = run.problems, list(filter(None, run.notes))
        self.tone, self.status = self._status()
        self.conclusion = self._conclusion()
        self.tables = list(self._tables())
        self.setting = _setting(run) | ({"figures": legend} if legend else {})
        self._shifts = _shifts(results) if run.mode != "compare" else {}
        # What there is to say beyond the rows, each with the tests that it is about.
        self.remarks: dict[str, list[str]] = defaultdict(list)
        for result in sorted(results, key=lambda result: result.key not in self._shifts):
            for text in self.remarks_on(result):
                self.remarks[text].append(self.names[result.key])
        for key in run.without_device:
            skipped = f"skipped for want of a {key.backend} device. `gpuperf devices` says why"
            self.remarks[skipped].append(self.names[key])
        for key in self._missing:
            if key not in run.without_device:
                self.remarks[_NOT_RUN.get(run.mode, _PRUNE)].append(self.names[key])

    def remarks_on(self, result: Result) -> list[str]:
        said, mode, verdict = list(result.notes), self._run.mode, result.verdict
        row_says_it = verdict in ("failed", "regressed") or (verdict == "new" and mode != "against")
        recorded = mode == "update" and result.entry and verdict != "inconclusive"
        if result.reason and not row_says_it and not recorded:
            cause = result.reason.partition("\n")[0]
            step = "" if result.fails or mode == "compare" else _NEXT_STEPS.get(verdict)
            if mode == "compare" and result.fails and verdict != "inconclusive":
                step = "If that is intended, pass --allow=PATTERN"
            remark = f"{verdict}: {cause.rstrip('.')}. {step}" if step else f"{verdict}: {cause}"
            said = [remark, *(note for note in said if note not in cause)]
        if verdict == "improved" and mode == "gate":
            better = "faster" if result.is_timer else "better"
            said.append(f"{better} than the baseline. Keep the gain with --gpuperf-update")
        return [*filter(None, [self._shifts.get(result.key)]), *said]

    def _failures(self, results: Sequence[Result]) -> dict[str, Failure]:
        """By the test's name."""
        tests, context = defaultdict(list), Context.of(self._run)
        for result in results:
            tests[Key(result.id, DEFAULT_TIMER, "")].append(result)
        names = table.short_names(tests)
        return {
            names[key]: Failure.of(failing, every, context)
            for key, every in tests.items()
            if (failing := [result for result in every if result.fails])
        }

    def _status(self) -> tuple[str, str]:
        """What could not be checked is never green."""
        run = self._run
        if run.fails:
            return "bad", "Failed"
        ran_all = run.complete and not run.without_device
        if run.mode == "update" and any(result.entry for result in run.results):
            is_whole = ran_all and all(result.entry for result in run.results)
            return ("good", "Recorded") if is_whole else ("doubt", "Partly recorded")
        if not any(result.checked for result in run.results):
            return "doubt", "Not checked"
        if run.missing or not ran_all or not all(r.checked for r in run.results):
            return "doubt", "Partly checked"
        return "good", "Passed"

    def _conclusion(self) -> str:
        results, missing = self._run.results, self._missing
        are_times = all(r.is_timer and r.deciding in (None, r.shown) for r in results)
        nouns = ("latency", "latencies") if are_times else ("figure",)
        total = count(len(results) + len(missing), *nouns)
        tally = Counter(Row.of(result).cells["verdict"] for result in table.worst_first(results))
        tally.update("not run" for _ in missing)
        parts = ", ".join(f"{number} {what}" for what, number in tally.items())
        text = f"{sum(r.checked for r in results)} of {total} checked: {parts}".removesuffix(": ")
        if self._run.mode == "update":
            text = f"{sum(bool(r.entry) for r in results)} of {total} measured for the baseline"
        if self._unmeasured:
            text += f"; {count(len(self._unmeasured), 'test')} failed with nothing measured"
        return text

    def _tables(self) -> Iterator[Table]:
        for result in self._run.results if self._run.profiled else ():
            yield from columns.where_the_time_goes(self.names[result.key], result)
        yield from (group.table() for group in variants.groups(self._run.results))
        yield from columns.what_another_compiler_changed([r.result for r in self.rows], self.names)


def _with_its_error(result: Result, errors: Mapping[str, str]) -> Result:
    if result.fails or result.node_id not in errors:
        return result
    return replace(result, verdict="failed", reason=errors[result.node_id], fails=True)


def _shifts(results: Sequence[Result]) -> dict[Key, str]:
    """One sentence for all that moved alike on both sides. Only probes can blame the machine."""
    groups: dict[tuple[str, bool], dict[Key, float]] = defaultdict(dict)
    for result in results:
        if shift := result.shift:
            groups["slower" if shift > 1 else "faster", result.probes_agree][result.key] = shift
    said: dict[Key, str] = {}
    for (word, probes_agree), shifts in groups.items():
        moved = f"the recorded code too ran {change(median(shifts.values()))} from its entry"
        text = (
            f"{moved}, so your change is not the cause. It may be the tests that ran before it, "
            f"a {word} machine, or something else outside the repository"
        )
        said |= dict.fromkeys(shifts, f"the machine was {word}: {moved}" if probes_agree else text)
    return said


def origin(run: Run) -> dict[str, str]:
    """Its commit and date or, of a baseline, those of its latest recording."""
    recordings = (r.entry.recording for r in run.results if r.entry and r.entry.recording)
    made = run if run.time else max(recordings, key=lambda r: str(r.time or ""), default=run)
    return {
        "commit": made.commit[:12] + " with changes" * (not made.clean) if made.commit else "",
        "date": f"{made.time:%Y-%m-%d %H:%M} UTC" if made.time else "",
    }


def _loaded(differing: int, loaded: int) -> str:
    verb = "differs" if differing == 1 else "differ"
    were = "was" if loaded == 1 else "were"
    return f"{differing} of the {count(loaded, 'project file')} that {were} loaded {verb}"


def _setting(run: Run) -> dict[str, str]:
    folder = PurePosixPath(run.baseline_path or "").parent
    against = run.baseline or f"none for this hardware in {folder}/; --gpuperf-update records one"
    if run.baseline_hardware and run.baseline_hardware != run.hardware:
        against += f", recorded on {run.baseline_hardware}"
    lines = origin(run) | {
        "hardware": str(run.hardware) if run.results else "",
        "software": ", ".join(f"{name} {value}" for name, value in sorted(run.environment.items())),
        "against" if run.mode == "against" else "baseline": against if run.results else "",
        "code": _loaded(*run.differing_files) if run.differing_files else "",
        "changed": ", ".join(changed_software(run.baseline_environment, run.environment)),
    }
    return {name: text for name, text in lines.items() if text}
