"""The HTML page, in headless Chromium."""

import json
import shutil
import time
from datetime import UTC, datetime
from itertools import cycle, repeat

import pytest
from msgspec.structs import replace

from pytest_gpuperf.cli import main
from pytest_gpuperf.model import Hardware, Metric, Recompiled, Telemetry, Variant
from pytest_gpuperf.reports import outputs

from .engine import gated, hungrier, on_a_slower_machine, result, spilled
from .project import ROOT
from .records import TRIAL, entry, measurement, profile, run

ROWS = "#results .result"
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install Chromium to test the page")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_context()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run, or the page written already. No error or request may follow."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))

    def show(shown=None, viewport=None, color_scheme="light"):
        if shown:
            outputs.write(shown, {"html": tmp_path / "page.html"})
        page.emulate_media(color_scheme=color_scheme)
        page.set_viewport_size(viewport or {"width": 1280, "height": 720})
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
    page.close()
    assert not trouble


def names(page):
    return page.locator(f"{ROWS} button").all_inner_texts()


def test_sorting_and_filtering(show):
    times = {"a": 0.001, "b": 0.002, "c": 0.0005}
    page = show(run(*(result(s, 0.001, id=f"t.py::{name}") for name, s in times.items())))
    assert names(page) == ["b", "c", "a"]
    page.click("th >> text=delta")
    assert names(page) == ["c", "a", "b"]
    page.select_option("#verdict", "improved")
    assert names(page) == ["c"]
    page.select_option("#verdict", "")
    page.fill("#filter", "::B")
    assert names(page) == ["b"]
    band, bar = (page.locator(f"{ROWS} .{part}").bounding_box() for part in ("band", "mark"))
    assert bar["x"] + bar["width"] > band["x"] + band["width"]


def slower_by_a_layer():
    recorded = entry(0.0100, 0.0101, 0.0102, profile=profile(conv=0.008, relu=0.002))
    samples = {"warmup_s": [0.03], "samples_s": [0.0231, 0.0232, 0.0233, 0.9]}
    processes = cycle(measurement(s, **samples) for s in (0.0231, 0.0233, 0.0236))
    return gated(processes, recorded, profiles=repeat(profile(conv=0.021, relu=0.002)))


def x_of(page, selector):
    return [found.bounding_box()["x"] for found in page.locator(selector).all()]


def test_the_first_screen_gives_each_cause_and_the_way_to_accept_it(show):
    wrong = {"t.py::b": "AssertionError: it holds NaN"}
    other = result(0.001, 0.001, id="t.py::c", inputs="other")
    page = show(run(slower_by_a_layer(), other, failed_tests=[*wrong], failure_messages=wrong))
    assert page.locator(".kind").all_inner_texts() == ["wrong", "slower", "another job"]
    first, slower, last = page.locator("article").all()
    assert "it holds NaN" in first.inner_text()
    assert page.inner_text(ROWS).split() == ["b", "it", "holds", "NaN", "-", "-", "failed"]
    assert "+13.0 ms  layer conv" in slower.inner_text()
    assert "pytest --gpuperf-update" in slower.locator("code").first.inner_text()
    assert last.bounding_box()["y"] + last.bounding_box()["height"] < page.viewport_size["height"]


def test_both_sides_the_interval_and_the_limit_share_one_scale(show):
    judged = slower_by_a_layer()
    page = show(run(judged))
    page.click(f"{ROWS} button")
    chart = ".details figure >> nth=0 >> "
    old, new, (limit,) = (x_of(page, chart + s) for s in ("circle.old", "circle.new", "line.limit"))
    assert (len(old), len(new)) == (3, judged.processes)
    assert max(old) < limit < x_of(page, chart + ".interval")[0] < max(new)
    assert {"10.1 ms", "23.1 ms", "limit +5%"} <= set(
        page.locator(chart + "text").all_text_contents()
    )
    assert "8.00 ms -> 21.0 ms" in page.inner_text(".parts")
    # The warm-up and the outlier are off the scale, and do not flatten the other calls.
    assert page.locator(".details circle.beyond").count() == 2


def test_telemetry_is_drawn_for_what_the_card_reported(show):
    states = [Telemetry(n, power_w=250 + 50 * n, sm_clock_mhz=1980) for n in range(3)]
    page = show(run(result(0.001, telemetry=states)))
    page.click(f"{ROWS} button")
    assert page.locator(".details .charts figcaption").all_inner_texts()[1:] == ["clock", "power"]
    power = page.locator(".details .charts figure").last
    heights = [dot.bounding_box()["y"] for dot in power.locator("circle").all()]
    assert heights[0] > heights[1] > heights[2]
    assert "300 W" in power.text_content()


def test_variants_are_ranked_and_drawn_against_their_parameter(show):
    def case(name, size):
        params, variant = {"size": size, "way": name}, Variant("job", str(size), name, "plain")
        found = result(size * (2e-6 if name == "plain" else 1e-6), id=f"t.py::t[{name}-{size}]")
        return replace(found, params=params, variant=variant)

    page = show(run(*(case(name, size) for name in ("plain", "fused") for size in (10, 20, 40))))
    assert "2.00x" in page.inner_text("#tables")
    assert page.locator("#scaling polyline").count() == 2
    assert "way=fused" in page.inner_text("#scaling .legend")


def test_sorting_keeps_rows_open_and_puts_the_worst_verdict_first(show):
    times = {"a": 0.001, "b": 0.002, "c": 0.0005}
    page = show(run(*(result(s, 0.001, id=f"t.py::{name}") for name, s in times.items())))
    page.click(f"{ROWS} button >> text=a")
    page.click("th >> text=verdict")
    assert names(page) == ["b", "c", "a"]
    assert "t.py::a" in page.inner_text(".details")


def test_the_filter_matches_names_as_shown_and_agrees_with_the_table_after_back(show, tmp_path):
    page = show(run(result(0.001, timer="fill"), result(0.001)))
    page.fill("#filter", "test_a (fill)")
    assert names(page) == ["test_a (fill)"]
    (tmp_path / "other.html").write_text("<link rel=icon href=data:,>")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert (page.input_value("#filter"), names(page)) == ("test_a (fill)", ["test_a (fill)"])


def test_a_phone_shows_the_name_the_delta_and_the_verdict(show):
    long = replace(slower_by_a_layer(), id=f"t.py::test_{'x' * 60}")
    page = show(run(long), viewport={"width": 390, "height": 800})
    assert (
        " ".join(page.inner_text(ROWS).split()[1:]) == "min 10.1 ms min 23.1 ms +128.7% regressed"
    )
    page.click(f"{ROWS} button")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_machines_side_by_side(show, tmp_path):
    def save(name, environment, **times):
        machine = Hardware(cpu=name)
        results = [
            gated(
                repeat(measurement(s, backend=f"{name}cl", hardware=machine, notes=[f"on {name}"])),
                trial=replace(TRIAL, id=f"t.py::{test}"),
                hardware=machine,
            )
            for test, s in times.items()
        ]
        saved = run(*results, hardware=machine, environment=environment)
        outputs.write(saved, {"json": tmp_path / name})
        return str(tmp_path / name)

    extra = {f"a{n}": 0.001 for n in range(60)}
    old = save("old", {"numpy": "2", "cupy": "14"}, both=0.002, left=0.001)
    new = save("new", {"numpy": "2", "jax": "1"}, both=0.001, **extra)
    main(["compare", old, new, f"--html={tmp_path}/page.html"])
    page = show()
    assert (names(page)[0], names(page)[-1]) == ("both", "left")
    assert page.inner_text(f"{ROWS} .fastest") == "newcl median 1.00 ms"
    packages = page.locator("#machines .doubt").all_inner_texts()[1:]
    assert packages == ["cupy\t14\tabsent", "jax\tabsent\t1"]
    page.click(f"{ROWS} button")
    for name in ("old", "new"):
        said = page.locator(".details td > div", has=page.locator(f"h3:text-is('{name}')"))
        assert f"on {name}" in said.inner_text()
    page.locator(ROWS).last.scroll_into_view_if_needed()
    assert page.locator("#results th").first.bounding_box()["y"] >= 0


def test_the_history_marks_its_steps(show, tmp_path):
    for number in range(20):
        saved = run(result(0.0013 if number >= 12 else 0.001), commit=f"{number:02}" * 20)
        outputs.write(saved, {"json": tmp_path / "runs" / f"{number:02}.json"})
    main(["history", str(tmp_path / "runs"), f"--html={tmp_path}/page.html"])
    page = show()
    assert "step +30.0% at 121212121212" in page.inner_text("#history")
    assert page.inner_text("#history code") == f"gpuperf bisect {'09' * 6} {'14' * 6} -- {TRIAL.id}"
    assert page.title().startswith("History: 1 of 1 trend with a step or creep · up to 19191919")
    dots, (step,) = x_of(page, "#history circle"), x_of(page, "#history line.limit")
    assert dots[11] < step < dots[12]
    page.fill("#filter", "no such test")
    assert page.locator("#history figure").count() == 0


def test_any_column_can_be_the_baseline(show, tmp_path):
    for name, seconds in (("old", 0.001), ("new", 0.002)):
        outputs.write(run(result(seconds), environment={"driver": name}), {"json": tmp_path / name})
    main(["compare", str(tmp_path / "old"), str(tmp_path / "new"), f"--html={tmp_path}/page.html"])
    page = show()
    assert "+100.0%" in page.inner_text(ROWS)
    page.select_option("#baseline", "new")
    assert "-50.0%" in page.inner_text(ROWS)
    assert page.inner_text("#machines .doubt").split() == ["driver", "new", "old"]


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--{{7*7}}"
    page = show(run(result(0.002, 0.001, id=f"t.py::{name}"), baseline=name, problems=[name]))
    page.click(f"{ROWS} button")
    assert names(page) == [name]
    assert page.locator("img").count() == 0


LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node, own = getComputedStyle(node).backgroundColor) =>
    (own === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : own);
  const ink = (node) => getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"];
  const nodes = [...document.querySelectorAll("body *")];
  const ratios = nodes.map((node) => light(ink(node)) / light(behind(node)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((node) => {
  const { left, right } = node.getBoundingClientRect();
  const overflows = node.matches("td, .kind") && node.scrollWidth > node.clientWidth + 1;
  return node.checkVisibility() && (left < 0 || right > innerWidth || overflows);
}).map((node) => node.outerHTML.slice(0, 80))"""


def with_a_bit_of_everything():
    def case(way, size):
        found = result(size * (way + 1) * 1e-6, id=f"t.py::t[{way}-{size}]")
        variant = Variant("job", f"a_case_of_size_{size}", f"the_way_numbered_{way}", "")
        return replace(found, params={"size": size, "way": str(way)}, variant=variant)

    cases = (case(way, size) for way in range(6) for size in (10, 20))
    others = hungrier(), result(0.001, 0.001, id="t.py::c", inputs="other")
    long = replace(slower_by_a_layer(), id=f"t.py::test_{'x' * 60}")
    return run(long, *others, *cases, baseline="a-baseline-with-a-long-name-for-its-hardware")


def open_the_failures(page):
    for row in page.locator(f"{ROWS} button").all()[:3]:
        row.click()


def test_all_text_can_be_read_in_light_and_dark(show):
    page, papers = show(with_a_bit_of_everything()), set()
    open_the_failures(page)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert len(papers) == 2


def test_a_phone_cuts_off_no_column_or_tag(show):
    page = show(with_a_bit_of_everything(), viewport=PHONE)
    open_the_failures(page)
    assert page.evaluate(CUT_OFF) == []


def test_2000_results_are_drawn_a_page_at_a_time(show):
    results = (result(0.001, 0.001, id=f"t.py::t{n}", samples_s=[0.001] * 120) for n in range(2000))
    page = show(run(*results))
    began = time.monotonic()
    assert page.locator(ROWS).count() == 200
    page.fill("#filter", "t1999")
    assert names(page) == ["t1999"]
    assert time.monotonic() - began < 10


@pytest.fixture(scope="module")
def page_of_cards(tmp_path_factory):
    page = tmp_path_factory.mktemp("cards") / "page.html"
    files = [ROOT / "baselines" / f"{name}.json" for name in ("titanx", "fiji", "h100-80gb-hbm3")]
    main(["compare", *map(str, files), f"--html={page}"])
    return page


@pytest.fixture
def cards(tmp_path, page_of_cards):
    shutil.copy(page_of_cards, tmp_path)


def seconds_in(text):
    number, unit = text.split()[-2:]
    return float(number) * {"s": 1, "ms": 1e-3, "us": 1e-6}[unit]


def test_each_delta_follows_from_the_figures_in_its_row(show, cards):
    page = show()
    page.click("#more")
    rows = page.locator(ROWS).evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.textContent))"
    )
    of_the_h100 = [(row[1], *row[6:8]) for row in rows if row[7]]
    assert len(of_the_h100) >= 25
    for old, new, delta in of_the_h100:
        shown = float(delta[:-1]) if delta.endswith("x") else 1 + float(delta[:-1]) / 100
        assert shown == pytest.approx(seconds_in(new) / seconds_in(old), rel=0.02, abs=0.001)


def test_published_timings_are_named_and_win_nothing(show, cards):
    page = show()
    assert "Not checked" in page.locator(".headline").first.inner_text()
    assert "Boda's kernels" in page.inner_text("#summary")
    assert "published" in page.inner_text(ROWS)
    assert page.locator(f"{ROWS} .fastest").count() == 0


def test_no_width_scrolls_sideways_or_hides_the_focus(show, cards):
    page = show()
    page.click(f"{ROWS} button")
    for width in (390, 720, 900, 1100, 1400):
        page.set_viewport_size({"width": width, "height": 600})
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("td.time").first.is_visible()
    page.locator(f"{ROWS} > td > button").nth(60).focus()
    for _ in range(20):
        page.keyboard.press("Shift+Tab")
        heading = page.locator("#results th").first.bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= heading["y"] + heading["height"]


def test_a_failure_links_to_its_evidence_which_explains_itself(show):
    page = show(run(slower_by_a_layer(), result(0.001, 0.001, id="t.py::b")))
    page.fill("#filter", "::b")
    page.click("article .link")
    assert page.inner_text(":focus") == "test_a"
    assert "add up to 10.0 ms and 23.0 ms, where the timer read" in page.inner_text(".details")
    page.click(".details .values summary")
    assert "local 10.1 ms" in page.inner_text(".details .values")


def test_numbers_in_names_sort_by_size_and_log_axes_say_so(show):
    results = (result(n / 1000, id=f"t.py::t[size{n}]") for n in (10, 2, 100))
    page = show(run(*(replace(r, params={"size": round(1000 * r.value)}) for r in results)))
    for _ in range(2):
        assert names(page) == ["t[size2]", "t[size10]", "t[size100]"]
        page.click("th >> text=test")
    assert "median latency (log scale)" in page.inner_text("#scaling figcaption")
    assert "size (log scale)" in page.text_content("#scaling svg")


@pytest.mark.parametrize(
    ("timer", "caption"),
    [
        ("load.p99", "time of a request"),
        ("load.first_item_p99", "time to the first token"),
        ("load.gap_p99", "gap between tokens"),
    ],
)
def test_a_loads_tail_is_drawn_for_both_sides(show, timer, caption):
    def load(tail_s):
        figure = {"metric": Metric("value", timer, "figure", "s"), "value": tail_s, "seconds": {}}
        return measurement(0, timer=timer, distribution_s=[0.001] * 7 + [tail_s] * 3, **figure)

    page = show(run(gated(repeat((load(0.01), load(0.02))), mode="against")))
    page.click(f"{ROWS} button")
    old, new = (
        [d.bounding_box() for d in page.locator(f".details .series{n} circle").all()]
        for n in (1, 0)
    )
    assert old[2]["y"] == new[2]["y"]
    assert old[7]["y"] > new[7]["y"] + 40
    assert new[-1]["x"] - new[7]["x"] > 100
    assert caption in page.inner_text(".details figure:has(.legend) figcaption")
    assert page.inner_text(".legend .series1") == "● old code"
    assert {"p50", "p99", "p99.9"} <= set(page.locator(".details text").all_text_contents())


@pytest.mark.parametrize("viewport", [None, PHONE], ids=["desk", "phone"])
def test_the_first_screen_lists_eight_failures(show, viewport):
    page = show(run(*(result(0.002, 0.001, id=f"t.py::test_{n}") for n in range(8))), viewport)
    lines = page.locator("article summary").all()
    assert [line.inner_text().split()[:2] for line in lines] == [
        ["slower", f"test_{n}"] for n in range(8)
    ]
    assert "1.00 ms -> 2.00 ms, +100.0%" in lines[-1].inner_text()
    last = lines[-1].bounding_box()
    assert last["y"] + last["height"] < page.viewport_size["height"]
    lines[-1].click()
    assert page.locator("article code").last.is_visible()


def test_a_row_shows_the_metric_that_failed_and_its_evidence_all_that_were_compared(show):
    page = show(run(spilled()))
    assert "spills 0 B spills 48.0 B +48.0 B" in " ".join(page.inner_text(ROWS).split())
    page.click(f"{ROWS} button")
    assert page.inner_text(".details figcaption").startswith("spills")
    assert [row.split() for row in page.locator(".details tbody tr").all_inner_texts()] == [
        ["blocks", "3", "blocks", "8", "blocks", "+166.7%", "0%", "improved"],
        ["spills", "0", "B", "48.0", "B", "+48.0", "B", "0%", "regressed"],
        ["registers", "80", "32", "-60.0%", "-", "-"],
    ]


def test_an_upgrade_of_the_compiler_has_its_table(show):
    upgraded = replace(spilled(), recompiled=Recompiled("12.9 -> 13.0", ["registers 80 -> 32"]))
    page = show(run(upgraded))
    assert "(12.9 -> 13.0): 1 of 1 kernel changed" in page.inner_text("#tables summary")
    assert page.locator("#tables td").all_inner_texts() == ["test_a", "registers 80 -> 32"]


def test_each_ranks_figure_is_drawn(show):
    page = show(run(result(0.003, ranks_s=[0.001, 0.003])))
    page.click(f"{ROWS} button")
    assert " ".join(page.inner_text(".parts").split()) == "rank 0 1 ms rank 1 3 ms"
    quick, slow = (bar.bounding_box()["width"] for bar in page.locator(".parts rect").all())
    assert slow > 2.5 * quick


def test_the_page_gives_its_outcome_commit_and_date_and_says_that_the_machine_was_slower(show):
    made = {"commit": "c" * 40, "clean": True, "time": datetime(2026, 3, 4, 5, 6, tzinfo=UTC)}
    page = show(run(on_a_slower_machine(), result(0.001, 0.001, id="t.py::b"), **made))
    assert page.title() == "Passed against local · cccccccccccc, 2026-03-04 05:06 UTC · gpuperf"
    assert "cccccccccccc, 2026-03-04" in page.inner_text("h1")
    assert page.inner_text(".remarks").startswith("test_a: the machine was slower")


def compare(tmp_path, **runs):
    for name, saved in runs.items():
        outputs.write(saved, {"json": tmp_path / name})
    main(["compare", *(str(tmp_path / name) for name in runs), f"--html={tmp_path}/page.html"])


def test_each_column_holds_its_own_files_figure_after_turns_with_the_old_code(show, tmp_path):
    first = replace(result(0.001), entry=entry(*[0.001] * 3, values={"probe python": [1] * 3}))
    compare(tmp_path, first=run(first), second=run(on_a_slower_machine()))
    page = show()
    assert [seconds_in(text) for text in page.locator("td.time").all_inner_texts()] == [1e-3, 12e-4]
    assert "turns with the old code, which read 1.20 ms" in page.inner_text(".why")
    page.click(f"{ROWS} button")
    assert "machine" not in page.inner_text("body")


def test_no_regressed_or_incomparable_row_has_a_winner(show, tmp_path):
    def saved(*times, inputs=None):
        a, b, c = times
        return run(result(a, id="a"), result(b, id="b"), result(c, id="c", inputs=inputs))

    compare(tmp_path, before=saved(1, 1, 1), after=saved(2, 0.5, 0.5, inputs="other"))
    assert show().locator(f"{ROWS}:has(.fastest) button").all_inner_texts() == ["b"]


def test_every_timing_of_a_baseline_can_be_reached_under_its_machines_name(show, cards):
    page = show()
    page.click("#more")
    assert page.evaluate(
        f"document.activeElement === document.querySelectorAll('{ROWS} button')[200]"
    )
    timings = page.locator(f"{ROWS} [data-source=titanx]").all_text_contents()
    recorded = json.loads((ROOT / "baselines" / "titanx.json").read_text())["entries"]
    assert sum(text != "-" for text in timings) == len(recorded)
    page.click(f"{ROWS} button")
    labels = set(page.locator(".details svg text").all_text_contents())
    assert labels & {"titanx", "fiji", "old", "new"} == {"titanx", "fiji"}


@pytest.mark.parametrize("opener", [f"{ROWS} button", "article .link"])
def test_back_from_the_evidence_and_a_reload_give_the_same_view(show, opener):
    times = {"a1": 0.001, "a2": 0.0005, "b": 0.002}
    page = show(run(*(result(s, 0.001, id=f"t.py::{name}") for name, s in times.items())))
    page.fill("#filter", "::a")
    for _ in range(2):
        page.click("th >> text=delta")
    assert page.inner_text(":focus") == "delta"
    page.click(opener)
    assert page.locator(".details").count() == 1
    for go in (page.go_back, page.reload):
        go()
        page.wait_for_selector(".details", state="detached")
        assert (page.input_value("#filter"), names(page)) == ("::a", ["a1", "a2"])
        assert page.inner_text("[aria-sort=descending]") == "delta"
