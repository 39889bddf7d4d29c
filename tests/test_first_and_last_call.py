"""What the gate notices of a wrong or untimed answer in a test that gives it no reference."""

import subprocess
import sys
import threading
import time
from itertools import count

import numpy as np
import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.devices import registry
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer


@pytest.fixture
def timed(timer, spend):
    def timed(work, **options):
        return timer(lambda: (spend(0.001), work())[1], **options)

    return timed


def test_only_a_result_that_changed_leaves_the_first_unproven(timer, timed):
    calls, out = count(), np.zeros(4)
    timed(lambda: {"y": np.ones(3), "n": [1, "a"]}, name="same")
    timed(lambda: {"y": np.ones(3) * (next(calls) > 0)}, name="first differs")
    timed(lambda: out.fill(7), name="same buffer")
    timed(lambda: np.add(out, 1, out=out) is None, name="buffer differs")
    timed(lambda: None, name="nothing to see")
    timed(lambda: None, name="fixed calls", calls=3)
    assert timer.unproven == {"first differs", "buffer differs", "nothing to see"}


def test_the_variables_of_laps_are_its_result(timer, spend):
    for name, factors in (("same", iter(lambda: 2, 0)), ("differs", count(3))):
        for lap in timer.laps(name):
            with lap:
                spend(0.001)
                y = np.ones(3) * next(factors)
    assert y.any()
    assert timer.unproven == {"differs"}


@pytest.mark.parametrize("size", [30, 30_000])
def test_unwritten_memory_does_not_hold_an_earlier_result(timed, size):
    calls = count()

    def kernel():
        out = np.empty(size, "float32")
        if next(calls) < 3:
            out.fill(2)
        return out

    assert not (timed(kernel) == 2).any()


def test_a_changed_corpus_array_is_noted(timer, timed, corpus):
    x, tracked = corpus.random((3, 3)).T, corpus.track("t", np.ones(3))
    timed(x.sum, name="read")
    timed(lambda: np.negative(x, out=x), name="drawn")
    timed(lambda: tracked.fill(0), name="tracked")
    noted = [name for name, m in timer.measurements.items() if "changed an input" in str(m.notes)]
    assert noted == ["drawn", "tracked"]


def test_a_slow_first_call_is_noted_unless_a_compiler_explains_it(timer, spend):
    jax = pytest.importorskip("jax")

    def first_takes(seconds, tool=None):
        durations = iter([seconds])
        return lambda: (spend(next(durations, 0.001)), tool)[0]

    timer(first_takes(0.05), name="cached")
    timer(first_takes(0.005), name="warming")
    timer(first_takes(0.05, jax), name="compiled")
    noted = [name for name, m in timer.measurements.items() if "a cache" in str(m.notes)]
    assert noted == ["cached"]


def test_a_result_that_is_computed_when_read_is_doubted(timer, timed, spend):
    class Deferred:
        def __array__(self, dtype=None, copy=None):
            spend(0.02)
            return np.ones(3)

    timed(Deferred)
    assert [doubt.kind for doubt in timer.measurements["main"].doubts] == ["unseen"]


def test_a_thread_that_outlives_each_call_is_doubted_and_a_joined_one_is_not():
    timer = Timer(registry.host(), Settings(max_warmup_s=0, max_time_s=0, slow_calls_s=0), Mode())

    def start():
        thread = threading.Thread(target=time.sleep, args=(0.2,))
        return thread.start() or thread

    timer(lambda: start() and None, name="left")
    timer(lambda: start().join(), name="joined", min_samples=1)
    left, joined = (str(found.doubts) for found in timer.measurements.values())
    assert "a thread that the call starts" in left
    assert "thread" not in joined


def test_a_running_command_is_a_lazy_result(timed):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as command:
        with pytest.raises(GpuperfError, match="lazy result"):
            timed(lambda: command)
        command.kill()


def test_memory_is_the_peak_of_several_calls_and_leaves_out_the_setup(timer, timed):
    calls = count()
    timed(
        lambda: np.empty(8_000_000 if next(calls) % 8 == 7 else 8, "uint8").size,
        setup=lambda: np.empty(80_000_000, "uint8"),
        watch=["memory"],
    )
    assert timer.measurements["main"].peak_memory_bytes == pytest.approx(8e6, rel=0.1)


def test_calls_are_exactly_so_many_and_all_timed(timer, spend):
    durations = iter([0.009, 0.002, 0.001])
    timer(lambda: spend(next(durations)), calls=3, memory_budget="1MB")
    found = timer.measurements["main"]
    assert found.samples_s == pytest.approx([0.009, 0.002, 0.001])
    assert (found.first_call_s, found.warmup_s) == (pytest.approx(0.009), [])
    assert found.peak_memory_bytes is not None


FIRST_CALLS = """
    import random
    calls, filled = {}, []

    def answer(name):
        calls[name] = calls.get(name, 0) + 1
        return spend(1) * calls[name]

    def test_wrong_at_first(gpu_timer):
        assert gpu_timer(lambda: answer("wrong")) > 1

    def test_fills():
        filled.append(1)

    def test_random(gpu_timer):
        assert 0 <= gpu_timer(lambda: spend(1) * random.random()) < 1
        assert gpu_timer.measurements["main"].samples
        assert filled
"""


def test_the_gate_is_never_greener_than_plain_pytest(project):
    project.tests(FIRST_CALLS)
    outcome = project.update()
    assert outcome.verdicts == {"wrong_at_first": "failed", "random": "new"}
    assert "fails on the first's, as under plain pytest: " in outcome
    assert list(project.recorded_ms()) == ["random"]


def test_work_that_cannot_be_repeated_is_gated_by_turns(project):
    source = """
        def test_a(gpu_timer):
            left = [{}] * 3
            gpu_timer(lambda: spend(left.pop()), calls=3)
            assert not left
    """
    project.record(source.format(1))
    project.commit()
    project.tests(source.format(2))
    result = project.gate().results["a"]
    assert (result["verdict"], result["judged_by"]) == ("regressed", "pairs")


def test_a_sparse_result_is_never_filled_in(timed):
    torch = pytest.importorskip("torch")
    huge = torch.sparse_coo_tensor([[0], [0]], [1.0], (10**7, 10**7), check_invariants=True)
    assert timed(lambda: huge) is huge
