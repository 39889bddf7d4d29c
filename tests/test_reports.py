"""The terminal, Markdown and GitHub's annotations."""

import re
from pathlib import Path

from msgspec.structs import replace

from pytest_gpuperf.model import Hardware
from pytest_gpuperf.reports import github, markdown, terminal
from pytest_gpuperf.settings import Settings

from .engine import result
from .records import run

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
    assert len(re.findall(r"(?<!\\)\|", row)) == 10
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
    steep, short = rows_of(run(result(0.02, 0.001), floored))
    assert "20.0x" in steep
    assert "2.00x" in short
    assert "50.0 us" in short
    assert "%" not in short


def test_a_rate_of_items_names_its_unit():
    (row,) = rows_of(run(result(0.001, items_per_s=138_828, unit="token")))
    assert "139,000 token/s" in row
