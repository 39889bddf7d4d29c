"""The HTML page, in headless Chromium."""

import shutil
import time

import pytest
from msgspec.structs import replace

from pytest_gpuperf.cli import main
from pytest_gpuperf.records import Telemetry, Variant
from pytest_gpuperf.reports import outputs

from .records import profile, result, run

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


def test_a_test_opens_into_samples_telemetry_and_layers(show):
    measured = {"warmup_s": [0.003], "samples_s": [0.001, 0.002], "profile": profile(conv1=0.0005)}
    plain = result(0.001, telemetry=[Telemetry(0, power_w=250)], **measured)
    rival = replace(result(0.0005, id="t.py::b"), variant=Variant("job", "", "fused", "plain"))
    page = show(run(replace(plain, variant=Variant("job", "", "plain", "plain")), rival))
    page.click(f"{ROWS} >> text=test_a")
    assert page.locator(".details circle.warmup").count() == 1
    for text in ("distribution", "250 W", "conv1"):
        assert text in page.text_content(".details")
    assert "2.00x" in page.inner_text("#variants")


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


def test_5000_results_are_drawn_a_page_at_a_time(show):
    results = (result(0.001, 0.001, id=f"t.py::t{n}", samples_s=[0.001] * 120) for n in range(5000))
    page = show(run(*results))
    began = time.monotonic()
    assert page.locator(ROWS).count() == 200
    page.fill("#filter", "t4999")
    assert names(page) == ["t4999"]
    assert time.monotonic() - began < 10
