"""A pair must show that it was valid before it may clear a suspect."""

from itertools import chain, cycle, repeat

import pytest
from msgspec.structs import replace

from pytest_gpuperf.model import Doubt

from .engine import gated
from .records import TRIAL, entry, measurement

QUIET = entry(1, 1, 1, 1, 1, values={"probe python": [1] * 5})


def judged(old, new, *, probes=1, **how):
    old, new = (measurement(seconds, probes_s={"python": probes}) for seconds in (old, new))
    return gated(repeat(new), QUIET, pairs=repeat((old, new)), **how)


@pytest.mark.parametrize(
    ("old", "new", "probes", "verdict", "judged_by"),
    [
        (1.04, 1.08, 1, "pass", "pairs"),  # it reads as the entry does
        (1.4, 1.4, 1, "regressed", "entry"),
        (1.4, 1.2, 1, "regressed", "entry"),
        (1.4, 1.6, 1, "regressed", "pairs"),
        (1.2, 1.2, 1.2, "inconclusive", "entry"),
    ],
)
def test_what_a_stand_in_shares_is_judged_by_the_entry(old, new, probes, verdict, judged_by):
    result = judged(old, new, probes=probes, stand_in="it is a stand-in")
    assert (result.verdict, result.judged_by, result.shift) == (verdict, judged_by, None)
    assert ("it is a stand-in" in " ".join(result.notes)) == (judged_by == "entry")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (3, 1.4, "inconclusive"),
        (3, 2, "regressed"),
        (0.1, 1.15, "inconclusive"),
        (0.1, 2, "regressed"),
    ],
)
def test_an_old_side_that_is_far_from_its_own_entry_is_none(old, new, verdict):
    result = judged(old, new)
    assert (result.verdict, result.judged_by) == (verdict, "entry")
    assert "the old code is far from its own entry" in " ".join(result.notes)


@pytest.mark.parametrize("slowdown", [1.09, 9])
@pytest.mark.parametrize("mode", ["gate", "against"])
def test_quick_pairs_cannot_clear_what_they_do_not_reproduce(mode, slowdown):
    full, quick = repeat((1, slowdown)), repeat((1, 1))
    if mode == "gate":
        result = gated(repeat(slowdown), QUIET, pairs=full, quick_pairs=quick)
    else:
        result = gated(full, quick_pairs=quick, mode=mode)
    assert (result.verdict, result.ratio) == ("regressed", pytest.approx(slowdown))
    assert result.depends_on_order


def test_one_unlucky_full_pair_is_outvoted_by_others():
    full = chain([(1, 9)], repeat((1, 1)))
    assert gated(repeat(9), QUIET, pairs=full, quick_pairs=repeat((1, 1))).verdict == "pass"


def test_a_slowdown_that_only_quick_pairs_have_is_none():
    assert gated(repeat((1, 1)), quick_pairs=repeat((1, 2)), mode="against").verdict == "pass"


def test_a_doubt_about_the_code_outlives_the_process_that_was_disturbed():
    doubts = [Doubt("impossible", "no card is that fast"), Doubt("tenant", "the GPU was busy")]
    result = gated(chain([measurement(0.1, doubts=doubts)], repeat(0.1)), QUIET)
    assert (result.verdict, result.entry) == ("inconclusive", None)
    assert "no card is that fast" in result.reason


@pytest.mark.parametrize(("errors", "verdict"), [([9, 0.1, 0.2], "pass"), ([9, 8, 7], "regressed")])
def test_one_draw_of_unseeded_inputs_shows_no_loss_of_precision(errors, verdict):
    base = replace(QUIET, error=0.1, errors=[0.1])
    trials = [replace(TRIAL, errors=[error], measurements=[measurement(1)]) for error in errors]
    assert gated(cycle(trials), base).verdict == verdict
