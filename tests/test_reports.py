"""The terminal, Markdown and GitHub's annotations."""

import getpass
import re
import shlex
import socket
from itertools import repeat
from pathlib import Path

import pytest
from msgspec.structs import replace

from pytest_gpuperf.cli import main
from pytest_gpuperf.commands.saved import sources
from pytest_gpuperf.errors import as_log
from pytest_gpuperf.judge import strict
from pytest_gpuperf.judge.inputs import GateOptions
from pytest_gpuperf.model import Comparison, Hardware, Metric
from pytest_gpuperf.reports import github, html, markdown, outputs, terminal
from pytest_gpuperf.reports.private import Private
from pytest_gpuperf.reports.rows import Row
from pytest_gpuperf.reports.summary import Summary
from pytest_gpuperf.settings import Settings

from .engine import gated, hungrier, on_a_slower_machine, result, spilled
from .records import DATA, measurement, run

HOSTILE = "t.py::test[<b>|`*\x1b[2J\n::error::a,b%]"
MANY = run(*(result(0.001 + n * 2e-7, 0.001, id=f"t.py::test_case[{n}]") for n in range(500)))


def test_500_results_fit_80_columns_and_a_screen_or_two_worst_first():
    lines = terminal.render(MANY)
    assert len(lines) < 60
    assert max(map(len, lines + terminal.render(MANY, verbose=True))) <= 80
    assert next(line for line in lines if "test_case" in line).startswith("test_case[499]")
    assert lines[-1].startswith("500 of 500 latencies checked")


def test_a_long_name_is_never_cut():
    name = f"test_{'x' * 100}"
    assert name in terminal.render(run(result(0.001, 0.001, id=f"t.py::{name}")))


def test_colour_is_the_only_escape_in_the_terminal():
    hostile = run(result(0.002, 0.001, id=HOSTILE), hardware=Hardware("\x1b[2J\n::error::"))
    text = "\n".join(terminal.render(hostile, colour=True))
    assert "\x1b[31mregressed" in text
    assert "\x1b" not in re.sub(r"\x1b\[[\d;]+m", "", text)
    assert not re.search(r"^\s*::", text, re.MULTILINE)


def test_names_stay_text_in_markdown():
    text = markdown.render(run(result(0.002, 0.001, id=HOSTILE)))
    row = next(line for line in text.splitlines() if line.startswith("| ❌"))
    assert len(re.findall(r"(?<!\\)\|", row)) == 9
    assert "<b>" not in text


def test_the_summary_keeps_within_its_limit(tmp_path, monkeypatch):
    summary = tmp_path / "summary.md"
    summary.write_text("x" * (2**20 - 10_000))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    github.append_summary(MANY)
    assert summary.stat().st_size < 2**20
    assert "test\\_case\\[499\\]" in summary.read_text()
    assert "left out, for size" in summary.read_text()


def test_an_annotation_is_one_command_on_the_line_of_the_test(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", "/repo")
    (line,) = github.annotations(run(result(0.002, 0.001, id=HOSTILE)), Path("/repo/sub"))
    assert re.fullmatch(
        r"::error file=sub/test_it.py,line=7,title=[^:,]+::latency regressed.*", line
    )


def rows_of(shown, **options):
    lines = terminal.render(shown, **options)
    return lines[1 : lines.index("")]


def test_failures_lead_then_deltas_and_the_rest_is_folded():
    bare = (result(0.001, id=f"t.py::a{n}") for n in range(30))
    rows = rows_of(run(*bare, result(0.001, 0.001, "t.py::b"), result(0.002, 0.001, "t.py::c")))
    assert [row.split()[0] for row in rows] == ["c", "b", "..."]
    assert "30 more: 30 new" in rows[-1]


def test_the_timers_of_a_test_stay_together():
    fill = replace(result(0.001, 0.001, "t.py::a"), timer="fill")
    rows = rows_of(run(result(0.002, 0.001, "t.py::a"), result(0.0015, 0.001, "t.py::b"), fill))
    assert [row[:8].strip() for row in rows] == ["a", "a (fill)", "b"]


def test_a_column_has_one_notation_and_a_floor_is_a_time():
    floored = result(2e-6, 1e-6, "t.py::b", settings=Settings(floor_s=50e-6))
    steep, short, _ = rows_of(run(result(0.02, 0.001), floored))
    assert "20.0x" in steep
    assert "2.00x" in short
    assert "50.0 us" in short
    assert "%" not in short


def test_a_rate_of_items_names_its_unit():
    (row,) = rows_of(run(result(0.001, items_per_s=138_828, unit="token")))
    assert "139,000 token/s" in row


def told(shown):
    """By the terminal and by Markdown, each as one line of plain text."""
    texts = "\n".join(terminal.render(shown, width=100)), markdown.render(shown)
    return [" ".join(re.sub(r"[\\|]", "", text).split()) for text in texts]


@pytest.mark.parametrize(
    ("failing", "label", "figures"),
    [
        (hungrier, "test_a: peak memory", "8.00 MB 24.0 MB +200.0%"),
        (spilled, "test_a: spills", "0 B 48.0 B +48.0 B"),
    ],
)
def test_a_row_shows_the_metric_that_failed(failing, label, figures):
    for text in told(run(failing())):
        assert f"{label} {figures}" in text
        assert not re.search(r"-15\.0%|\+166\.7%", text)


def test_junit_keeps_the_fields_of_a_run_file_and_adds_the_row():
    properties = dict(Row.of(hungrier()).junit_properties())
    assert properties["gpuperf.main.ratio"] == "0.85"
    assert properties["gpuperf.main.row"] == "peak memory 8.00 MB -> 24.0 MB, +200.0%"


def test_a_row_of_memory_has_no_columns_of_its_latency():
    assert "first call" in "".join(terminal.render(run(result(0.002, 0.001)), width=200))
    assert "first call" not in "".join(terminal.render(run(hungrier()), width=200))


def test_a_run_that_fails_on_memory_does_not_count_it_as_a_latency():
    assert Summary(run(hungrier())).conclusion == "1 of 1 figure checked: 1 regressed"


def test_a_failure_on_latency_and_memory_says_so_in_its_line():
    now = measurement(0.002, peak_memory_bytes=24_000_000, settings=Settings(watch=("memory",)))
    old = measurement(0.001, peak_memory_bytes=8_000_000, settings=now.settings)
    (failure,) = Summary(run(gated(repeat((old, now)), mode="against"))).failures.values()
    assert failure.brief.endswith("+100.0%, and 1 more")


def test_a_wrong_answer_comes_first_with_its_cause():
    errors = {"t.py::a": "OSError: no disk", "t.py::z": "AssertionError: 3 of 8 elements differ"}
    shown = run(result(0.002, 0.001), failed_tests=list(errors), failure_messages=errors)
    assert [f.kind for f in Summary(shown).failures.values()] == ["wrong", "broken", "slower"]
    for text in told(shown):
        assert text.index("3 of 8 elements differ") < text.index("no disk") < text.index("test_a")
        assert "1 regressed; 2 tests failed with nothing measured" in text


@pytest.mark.parametrize(
    ("error", "kind"), [("Failed: too far off", "wrong"), ("Failed: Timeout (>1.0s)", "broken")]
)
def test_pytest_fail_is_a_wrong_answer_but_a_timeout_is_not(error, kind):
    shown = run(failed_tests=["t.py::a"], failure_messages={"t.py::a": error})
    assert Summary(shown).failures["a"].kind == kind


def test_a_strict_xfail_that_passes_has_one_row_and_it_fails():
    passed = result(0.001, 0.001)
    errors = {passed.node_id: "[XPASS(strict)] not fused yet"}
    summary = Summary(run(passed, failed_tests=list(errors), failure_messages=errors))
    assert [(row.tone, row.why) for row in summary.rows] == [("bad", list(errors.values()))]
    assert summary.conclusion == "0 of 1 latency checked: 1 failed"


def test_a_row_of_another_figure_than_the_rest_says_which():
    usual = (result(0.001, 0.001, f"t.py::{name}") for name in "ab")
    summary = Summary(run(*usual, replace(result(0.001, 0.001, "t.py::c"), statistic="median")))
    assert sorted(summary.labels.values()) == ["a", "b", "c: median"]
    assert summary.setting["figures"] == "fastest call, host clock"


def test_a_wrong_answers_cause_reaches_each_file_with_nothing_private(project):
    project.tests("""
        def test_a(gpu_timer):
            gpu_timer(lambda x: x + 1, inputs=lambda: (np.ones(4),), expect=lambda x: x)
        def test_b():
            assert False, f"see {__file__}"
        @pytest.mark.parametrize("path", [__file__])
        def test_c(gpu_timer, path):
            assert not gpu_timer(lambda: spend(1)), "it fails once it has a result"
    """)
    outcome = project.gate("--gpuperf-html=r.html", "--gpuperf-markdown=r.md")
    for text in (str(outcome.run), *(file.read_text() for file in project.path.glob("r.*"))):
        assert "4 of 4 elements differ" in text
        assert str(project.scratch) not in text
    assert "1 failed; 2 tests failed with nothing measured" in outcome
    assert outcome.run["failure_messages"]["test_it.py::test_b"].endswith("see test_it.py")


def test_no_file_gets_a_host_a_user_a_path_a_secret_or_a_log_from_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "made-up-secret")
    private = [socket.gethostname(), getpass.getuser(), str(tmp_path), "made-up-secret", "a log"]
    error = "refused by {} for {}, at file://{}/x with {}".format(*private) + as_log("a log")
    failed = replace(result(0.001), verdict="failed", reason=error)
    errors = {f"t.py::a[{tmp_path}/x]": error, "t.py::b": "output " * 1000}
    shown = run(failed, failed_tests=list(errors), failure_messages=errors)
    public = Private([], Path("/project"), []).run(shown)
    said = [public.results[0].reason, *public.failure_messages.values()]
    assert said[:2] == ["refused by *** for ***, at file://.../x with ***"] * 2
    assert len(said[2]) < 400
    assert public.failed_tests == list(public.failure_messages) == ["t.py::a[.../x]", "t.py::b"]


@pytest.mark.parametrize(
    ("results", "heading"),
    [
        ([], "⚠️ gpuperf: Not checked"),
        ([result(0.001)], "⚠️ gpuperf: Not checked"),
        ([result(0.001), result(0.001, 0.001, "t.py::b")], "⚠️ gpuperf: Partly checked"),
        ([result(0.001, 0.001)], "✅ gpuperf: Passed"),
        ([result(0.002, 0.001)], "❌ gpuperf: Failed"),
    ],
)
def test_a_comment_is_green_only_if_all_was_checked(results, heading):
    assert markdown.render(run(*results)).startswith(f"### {heading}. ")


def test_a_pass_that_reads_much_worse_says_why():
    wide = result(0.00124, 0.001, settings=Settings(tolerance=0.3))
    rate = Metric("value", "rate", "figure", "request/s", "higher", tolerance=0.15)
    voted = Comparison(rate, 100, 76, "pass", "pairs", None, [100] * 5, [76] * 5)
    for text in told(run(wide, replace(wide, id="t.py::b", comparisons=[voted]))):
        assert "pass it passes, since its own limit is 30%" in text
        assert "pass it reads past its limit, but the vote of its 5 pairs did not" in text


def test_one_allowance_for_each_test_covers_all_its_timers():
    slower = [replace(result(s, 0.001), timer=f"t{s}") for s in (0.0012, 0.0013, 0.002)]
    unsettled = replace(result(0.003, 0.001), fails=False)
    for failing in (slower, slower[:1]):
        (failure,) = Summary(run(*failing, unsettled)).failures.values()
        assert str(failure).count("--gpuperf-allow") == str(failure).count("--gpuperf-update") == 1
        (pattern,) = shlex.split(failure.advice[-1].command.replace("--gpuperf-allow=", ""))
        options = GateOptions(allow=[pattern])
        assert all(strict.held_to(each, options).allowed for each in (*failing, unsettled))
        assert strict.held_to(result(0.01, 0.001), options).fails


def test_a_slower_machine_is_said_with_the_tests_concerned():
    faster = on_a_slower_machine(by=0.8, probes=0.8)
    shown = run(on_a_slower_machine("t.py::b"), on_a_slower_machine("t.py::c"), faster)
    for text in told(shown):
        assert "b, c: the machine was slower: the recorded code too ran +20.0%" in text
        assert "test_a: the machine was faster: the recorded code too ran -20.0%" in text


@pytest.mark.parametrize(("by", "probes"), [(1.3, 1), (1.3, 1.03), (1.3, 0.8), (0.8, 1)])
def test_the_machine_is_blamed_only_where_its_probes_moved_too(by, probes):
    for text in told(run(on_a_slower_machine(by=by, probes=probes))):
        assert "the machine was" not in text
        assert "It may be the tests that ran before it" in text


def test_a_broken_memory_budget_is_not_called_a_latency():
    now = measurement(0.002, peak_memory_bytes=2000, settings=Settings(memory_budget_bytes=1000))
    both = gated(repeat((replace(measurement(0.001), settings=now.settings), now)), mode="against")
    (failure,) = Summary(run(both)).failures.values()
    assert both.is_slower
    assert str(failure).startswith("regressed: peak memory 2.00 kB is over its budget")


def test_an_update_is_green_only_if_all_was_recorded():
    recorded, left_out = result(0.001), replace(result(0.001, id="t.py::b"), entry=None)
    runs = (run(*some, mode="update") for some in ([recorded], [recorded, left_out], [left_out]))
    assert [(found.tone, found.status) for found in map(Summary, runs)] == [
        ("good", "Recorded"),
        ("doubt", "Partly recorded"),
        ("doubt", "Not checked"),
    ]


def test_a_file_that_cannot_be_collected_and_numpys_assertions_fail_with_their_cause(project):
    project.tests("def test_a(): np.testing.assert_allclose([1], [2])")
    project.write("test_other.py", "import absent")
    outcome = project.gate("--continue-on-collection-errors")
    assert outcome.run["failure_messages"] == {
        "test_other.py": "ModuleNotFoundError: No module named 'absent'",
        "test_it.py::test_a": "AssertionError: Not equal to tolerance rtol=1e-07, atol=0",
    }


@pytest.mark.parametrize("kind", ["OSError:", "socket.timeout:", "Failed:", "assert"])
def test_an_error_that_a_reason_quotes_is_as_private_as_a_tests_own(kind, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "made-up-secret")
    ours = f"it does not run in {getpass.getuser()} (1a2b): {kind}"
    said = f"{ours} {getpass.getuser()}@{socket.gethostname()} made-up-secret"
    unsure = replace(result(0.001), verdict="inconclusive", reason=said, notes=[said])
    public = Private([], Path("/project"), []).run(run(unsure, problems=[said], notes=[said]))
    (found,) = public.results
    assert {found.reason, *found.notes, *public.problems, *public.notes} == {f"{ours} ***@*** ***"}


def test_every_report_replaces_an_earlier_one_whatever_its_heading(tmp_path):
    new = replace(result(0.001, id="t.py::b"), extra_info={"entries": [1]})
    passed, slower = result(0.001, 0.001), result(0.002, 0.001)
    runs = [run(), run(passed), run(passed, new), run(slower), run(new, mode="update")]
    runs.append(run(new, replace(passed, entry=None), mode="update"))
    assert len({Summary(each).status for each in runs}) == len(runs)
    files = {kind: tmp_path / kind for kind in outputs.RENDERERS}
    for each in (*runs, run(slower)):
        outputs.write(each, files)
    assert "gpuperf: Failed" in files["markdown"].read_text(encoding="utf-8")
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("csv", "html")]
    assert [main(["compare", str(files["json"]), *reports]) for _ in range(2)] == [0, 0]


def test_a_test_with_hundreds_of_results_is_folded_too():
    many = (replace(result(0.001, 0.001), timer=f"k{n}") for n in range(300))
    assert len(terminal.render(run(result(0.002, 0.001), *many))) < 40


@pytest.mark.parametrize("number", [1, 2, 3])
def test_runs_of_earlier_formats_are_reported(number):
    saved = sources.read_run(DATA / f"run-{number}.json")
    name = saved.results[0].id.partition("::")[2]
    assert all(name in text for text in (*told(saved), html.render_run(saved)))
