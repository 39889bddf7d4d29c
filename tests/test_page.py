"""The HTML page, in headless Chromium."""

import shutil
import time
from itertools import cycle, repeat

import pytest
from msgspec.structs import replace

from pytest_gpuperf.cli import main
from pytest_gpuperf.model import Hardware, Metric, Telemetry, Variant
from pytest_gpuperf.reports import outputs

from .engine import gated, result
from .project import ROOT
from .records import TRIAL, entry, measurement, profile, run

ROWS = "#results tbody tr"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install Chromium to test the page")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run, or the page written already. No error or request may follow."""
    trouble = []

    def show(shown=None, **options):
        if shown:
            outputs.write(shown, {"html": tmp_path / "page.html"})
        page = browser.new_page(**options)
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on(
            "request", lambda request: request.url.startswith("file:") or trouble.append(request)
        )
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield show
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
    wrong = replace(result(0.001, 0.001, id="t.py::b"), verdict="failed", fails=True, reason="NaN")
    other = result(0.001, 0.001, id="t.py::c", inputs="other")
    page = show(run(slower_by_a_layer(), wrong, other))
    assert page.locator(".kind").all_inner_texts() == ["wrong", "slower", "another job"]
    _, slower, last = page.locator("article").all()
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
    assert page.locator(".details .charts figcaption").all_inner_texts() == ["clock", "power"]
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
    assert "2.00x" in page.inner_text("#variants")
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
    assert len(names(page)) == (1 if page.input_value("#filter") else 2)


def test_a_phone_shows_the_name_the_delta_and_the_verdict(show):
    long = replace(slower_by_a_layer(), id=f"t.py::test_{'x' * 60}")
    page = show(run(long), viewport={"width": 390, "height": 800})
    assert " ".join(page.inner_text(ROWS).split()[1:]) == "10.1 ms 23.1 ms +128.7% regressed"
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
    packages = page.locator("#machines .differs").all_inner_texts()[1:]
    assert packages == ["cupy\t14\tremoved", "jax\tabsent\t1 (added)"]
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
    assert page.inner_text("#machines .differs").split() == ["driver", "new", "old"]


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)><!--{{7*7}}"
    page = show(run(result(0.002, 0.001, id=f"t.py::{name}"), baseline=name, problems=[name]))
    page.click(f"{ROWS} button")
    assert names(page) == [name]
    assert page.locator("img").count() == 0


def test_light_and_dark(show):
    pages = (show(run(), color_scheme=scheme) for scheme in ("light", "dark"))
    assert (
        len({page.evaluate("getComputedStyle(document.body).backgroundColor") for page in pages})
        == 2
    )


def test_2000_results_are_drawn_a_page_at_a_time(show):
    results = (result(0.001, 0.001, id=f"t.py::t{n}", samples_s=[0.001] * 120) for n in range(2000))
    page = show(run(*results))
    began = time.monotonic()
    assert page.locator(ROWS).count() == 200
    page.fill("#filter", "t1999")
    assert names(page) == ["t1999"]
    assert time.monotonic() - began < 10


@pytest.fixture
def cards(tmp_path):
    files = [ROOT / "baselines" / f"{name}.json" for name in ("titanx", "fiji", "h100-80gb-hbm3")]
    main(["compare", *map(str, files), f"--html={tmp_path}/page.html"])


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
    assert "shown and not judged" in page.locator(".headline").first.inner_text()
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
    page.click("article a")
    assert page.inner_text(":focus") == "test_a"
    assert "add up to 10.0 ms and 23.0 ms, where the timer read" in page.inner_text(".details")
    page.click(".details .values summary")
    assert "old 10.1 ms" in page.inner_text(".details .values")


def test_numbers_in_names_sort_by_size_and_log_axes_say_so(show):
    results = (result(n / 1000, id=f"t.py::t[size{n}]") for n in (10, 2, 100))
    page = show(run(*(replace(r, params={"size": round(1000 * r.value)}) for r in results)))
    for _ in range(2):
        assert names(page) == ["t[size2]", "t[size10]", "t[size100]"]
        page.click("th >> text=test")
    assert "median latency (log scale)" in page.inner_text("#scaling figcaption")
    assert "size (log scale)" in page.text_content("#scaling svg")


def test_a_loads_tail_is_drawn_for_both_sides(show):
    def load(tail_s):
        figure = {"metric": Metric("value", "p99", "figure", "s"), "value": tail_s, "seconds": {}}
        return measurement(0, distribution_s=[0.001] * 7 + [tail_s] * 3, **figure)

    page = show(run(gated(repeat((load(0.01), load(0.02))), mode="against")))
    page.click(f"{ROWS} button")
    old, new = (
        [d.bounding_box() for d in page.locator(f".requests.{s} circle").all()]
        for s in ("old", "new")
    )
    assert old[2]["y"] == new[2]["y"]
    assert old[7]["y"] > new[7]["y"] + 40
    assert new[-1]["x"] - new[7]["x"] > 100
