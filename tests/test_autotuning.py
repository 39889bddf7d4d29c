"""The autotuner's choice, from a double that has the attributes of Triton's."""

import sys
from itertools import repeat
from types import SimpleNamespace

import pytest

from .engine import gated
from .records import entry, measurement


class Autotuner:
    def __init__(self, fn):
        self.fn = self.base_fn = fn

    def run(self, size):
        settings = {"BLOCK": size, "MODE": "ieee", "hook": print, "file": "/a/b.ptx"}
        self.best_config = SimpleNamespace(kwargs=settings, num_warps=4, maxnreg=None)


def test_the_choices_of_the_timed_call_alone_are_recorded(timer, spend, monkeypatch):
    module, run = SimpleNamespace(Autotuner=Autotuner), Autotuner.run
    monkeypatch.setitem(sys.modules, "triton.runtime.autotuner", module)
    kernel, other = Autotuner(max), Autotuner(min)
    timer(lambda: (spend(0.01), kernel.run(64), kernel.run(8)), setup=lambda: other.run(1))
    choices = "BLOCK=64 MODE=ieee num_warps=4; BLOCK=8 MODE=ieee num_warps=4"
    assert (timer.measurements["main"].tuned, Autotuner.run) == ({"max": choices}, run)


@pytest.mark.parametrize("has_pairs", [True, False])
@pytest.mark.parametrize(("block", "said"), [(64, []), (32, ["norm: BLOCK=64 -> BLOCK=32"])])
def test_another_choice_is_a_cause(has_pairs, block, said):
    old = measurement(1, tuned={"norm": "BLOCK=64 num_warps=4"})
    new = measurement(2, tuned={"norm": f"BLOCK={block} num_warps=4"})
    base = entry(1, 1, 1, tuned={"norm": [old.tuned["norm"]]})
    result = gated(repeat(new), base, pairs=repeat((old, new)) if has_pairs else None)
    assert result.verdict == "regressed"
    assert result.causes == [f"the autotuner chose differently for {line}" for line in said]
