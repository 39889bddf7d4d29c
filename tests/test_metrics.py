"""`gpu_metric`: a figure of the user's own gets all that a latency gets."""

import json
from itertools import cycle, repeat

import numpy as np
import pytest
from msgspec.structs import replace

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.formats import store
from pytest_gpuperf.model import Hardware
from pytest_gpuperf.reports import markdown, terminal
from pytest_gpuperf.timing.figures import Metrics

from . import records
from .engine import gated


@pytest.fixture
def figure(timer):
    def figure(value, **options):
        timer.measurements.clear()
        Metrics(timer)("main", value, **options)
        return replace(timer.measurements["main"], hardware=records.MACHINE, probes_s={})

    return figure


@pytest.fixture
def recorded(figure):
    def recorded(*values, **options):
        each = cycle([figure(value, **options) for value in values])
        return store.rounded(gated(each, mode="update", processes=5).entry)

    return recorded


@pytest.mark.parametrize("gate", ["repository", "no history", "ref"])
@pytest.mark.parametrize(
    ("old", "new", "options", "verdict"),
    [
        (100, 104, {}, "pass"),
        (100, 106, {}, "regressed"),
        (100, 80, {}, "improved"),
        (100, 94, {"better": "higher"}, "regressed"),
        (100, 120, {"better": "higher"}, "improved"),
        (0, 0, {}, "pass"),
        (0, 8, {}, "regressed"),
        (0, 8, {"floor": 10}, "pass"),
        (8, 0, {"better": "higher"}, "regressed"),
        (-10, -10.2, {"better": "higher"}, "pass"),
        (-10, -12, {"better": "higher"}, "regressed"),
        (-1, 1, {}, "regressed"),
        (1 / 3, 1 / 3, {"better": "higher", "tolerance": 0}, "pass"),
        (0.9, 0.9, {"better": "higher", "budget": 0.95}, "regressed"),
        (0.9, 0.9, {"better": "higher", "budget": 0.85}, "pass"),
        (0.06, 0.06, {"unit": "s", "budget": "50ms"}, "regressed"),
    ],
)
def test_one_rule_judges_it(figure, recorded, gate, old, new, options, verdict):
    before, now = figure(old, **options), figure(new, **options)
    if gate == "ref":
        result = gated(repeat((before, now)), mode="against")
    else:
        entry = recorded(old, **{k: v for k, v in options.items() if k != "budget"})
        pairs = repeat((before, now)) if gate == "repository" else None
        result = gated(repeat(now), entry, pairs=pairs)
    assert (result.verdict, result.value) == (verdict, pytest.approx(new))
    assert (result.now_s is None) == (options.get("unit") != "s")
    run = records.run(result)
    assert verdict in "".join(terminal.render(run, verbose=True))
    assert verdict in markdown.render(run)


def test_a_noisy_rate_is_excused_as_a_latency_is(figure, recorded):
    entry = recorded(100, 99, 90, 88, 87, better="higher", unit="token/s")
    for now, verdict in ((84, "inconclusive"), (50, "regressed")):
        each = cycle([figure(now - less, better="higher", unit="token/s") for less in (0, 1)])
        assert gated(each, entry).verdict == verdict


@pytest.mark.parametrize(("portable", "verdict"), [(True, "regressed"), (False, "reference")])
def test_only_a_portable_figure_is_judged_on_other_hardware(figure, recorded, portable, verdict):
    entry, now = recorded(1, portable=portable), figure(2, portable=portable)
    assert gated(repeat(now), entry, hardware=Hardware(cpu="Other")).verdict == verdict


@pytest.mark.parametrize("noise", [0, 1e-4])
@pytest.mark.parametrize(
    ("unit", "verdict"),
    [
        *((unit, "regressed") for unit in ("", "%", "MB", "tokens", "B/token", "GFLOPs", "ops")),
        *((unit, "pass") for unit in ("token/s", "TFLOPS", "samples per second", "GB/s", "fps")),
    ],
)
def test_the_machine_excuses_only_times_and_rates(figure, recorded, noise, unit, verdict):
    options = {"better": "higher", "unit": unit}
    now = [figure(0.75 + n * noise, **options) for n in range(2)]
    result = gated(cycle(now), recorded(0.9, 0.9 + noise, **options), pairs=repeat(now))
    assert result.verdict == verdict


def test_a_figure_that_has_no_noise_needs_one_more_process_and_no_old_code(figure, recorded):
    result = gated([figure(2), figure(2)], recorded(1), pairs=iter([None]))
    assert (result.verdict, result.judged_by) == ("regressed", "entry")


def test_a_changed_unit_is_another_job(figure, recorded):
    result = gated(repeat(figure(1000, unit="us")), recorded(1, unit="ms"))
    assert (result.verdict, result.ratio) == ("incomparable", None)
    assert "its unit changed from 'ms' to 'us'" in result.reason


@pytest.mark.parametrize(
    ("value", "options", "said"),
    [
        (float("nan"), {}, "one finite number, got nan"),
        (float("inf"), {}, "one finite number, got inf"),
        ("3", {}, "one finite number"),
        (np.ones(2), {}, "one finite number"),
        (1, {"better": "more"}, "'lower' or 'higher'"),
        (1, {"budget": "50ms"}, "the budget must be"),
        (1, {"tolerance": 5}, "ambiguous"),
        (1, {"units": "s"}, "Write gpu_metric"),
    ],
)
def test_mistakes_are_explained(figure, value, options, said):
    with pytest.raises(GpuperfError, match=said):
        figure(value, **options)


def test_a_name_serves_once(timer):
    Metrics(timer)("hits", np.float32(1))
    with pytest.raises(GpuperfError, match="already has a timer or a figure 'hits'"):
        Metrics(timer)("hits", 2)


SUITE = """
    import model
    def test_a(gpu_timer, gpu_metric):
        gpu_timer(lambda: spend(1))
        gpu_metric("accuracy", model.ACCURACY, better="higher", tolerance="1%", portable=True)
        gpu_metric("misses", model.MISSES)
"""


@pytest.mark.slow
def test_it_is_recorded_gated_bisected_and_followed(project):
    project.write("model.py", "ACCURACY, MISSES = 0.9, 0")
    project.ini(gpuperf_processes=3)
    project.record(SUITE)
    project.commit()
    project.write("model.py", "ACCURACY, MISSES = 0.88, 3")
    project.commit()
    outcome = project.gate("--gpuperf-html=page.html")
    assert outcome.verdicts == {"a": "pass", "a accuracy": "regressed", "a misses": "regressed"}
    assert "accuracy regressed: 0.9 -> 0.88, -2.2% (-2.2 to -2.2), limit -1%, over" in outcome
    assert "3 of 3 figures checked" in outcome
    assert "first slow commit" in project.gpuperf("bisect", "HEAD~")
    run = project.scratch / "run.json"
    assert project.gpuperf("compare", "--fail", project.baseline, run).status == 1

    for number in range(12):
        old = {r["timer"]: r["baseline_value"] for r in outcome.run["results"]}
        results = [r | {"value": old[r["timer"]]} for r in outcome.run["results"]]
        saved = outcome.run | {"commit": None} | ({"results": results} if number < 6 else {})
        project.write(f"runs/{number:02}.json", json.dumps(saved))
    history = project.gpuperf("history", "runs")
    assert "step -2.2% at runs/06" in history
    assert "step 0 -> 3 at runs/06" in history

    elsewhere = json.loads(project.baseline.read_bytes()) | {"hardware": {"cpu": "Another"}}
    project.baseline.write_text(json.dumps(elsewhere))
    verdicts = project.gate().verdicts
    assert verdicts == {"a": "new", "a accuracy": "regressed", "a misses": "new"}
