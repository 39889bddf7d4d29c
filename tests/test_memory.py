"""Memory that a first call keeps, and memory that cannot be known."""

import mmap
from functools import cache
from itertools import count, repeat

import numpy as np
import pytest

from pytest_gpuperf.devices.torch import TorchDevice, _TorchInfo
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing import memory

from .engine import gated
from .records import entry, measurement

MB = 10**6


@pytest.fixture
def peak(timer, spend):
    def peak(job, **settings):
        timer(lambda: (spend(0.01), job())[1], memory_budget="1GB", **settings)
        return timer.measurements[settings.get("name", "main")].peak_memory_bytes

    return peak


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("in_call", [1, 2])
def test_a_workspace_adds_to_the_peak_and_a_result_counts_once(peak, library, in_call):
    module, calls, kept = pytest.importorskip(library), count(1), []

    def job():
        if next(calls) == in_call:
            module.empty(50 * MB, dtype=module.uint8)  # as an autotuner flushes a cache
            kept.append(module.empty(8 * MB, dtype=module.uint8))
        return module.empty(2 * MB, dtype=module.uint8)

    assert peak(job) == pytest.approx(10 * MB, rel=0.02)


def test_with_fixed_calls_the_peak_is_that_of_one_result(peak):
    assert peak(lambda: np.ones(2 * MB, "uint8"), calls=5) == pytest.approx(2 * MB, rel=0.05)


def test_what_a_first_call_compiles_is_no_workspace(peak):
    assert peak(cache(lambda: {n: str(n) for n in range(9999)})) < 10_000


def test_a_workspace_from_another_allocator_is_unknown(peak, monkeypatch):
    monkeypatch.setattr(memory, "_COMPILERS", set())
    with mmap.mmap(-1, 40 * MB) as block:
        assert peak(cache(lambda: np.frombuffer(block, "uint8").fill(1))) is None


@pytest.mark.parametrize("settings", [{}, {"calls": 3}])
def test_a_call_that_holds_a_graph_has_no_known_peak(peak, settings):
    graph = type("Graph", (), {"__module__": "cupy.cuda.graph"})()
    assert peak(lambda: graph is None, **settings) is None


@pytest.fixture
def card(monkeypatch):
    torch = pytest.importorskip("torch")
    answers = {"memory_allocated": 1, "max_memory_allocated": 9, "memory_reserved": 9}
    for name in [*answers, "reset_peak_memory_stats"]:
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: answers.get(name))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", type("Graph", (), {"replay": lambda self: None}))
    return TorchDevice(_TorchInfo("torch", 0, "Card", True, place="cuda:0")), torch.cuda


def test_pytorch_knows_no_peak_of_a_replay(card):
    device, cuda = card
    with device.peak_memory() as known:
        pass
    with device.peak_memory() as unknown:
        cuda.CUDAGraph().replay()
    assert (known, unknown) == ([8, 0], [])


def test_a_pluggable_allocator_fails_no_test(card, monkeypatch):
    def refuse(*_):
        raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats")

    device, cuda = card
    for name in ("memory_allocated", "memory_reserved", "reset_peak_memory_stats"):
        monkeypatch.setattr(cuda, name, refuse)
    for name, answer in {"is_initialized": True, "device_count": 1, "current_device": 0}.items():
        monkeypatch.setattr(cuda, name, lambda answer=answer: answer)
    monkeypatch.setattr("pytest_gpuperf.devices.torch._cuda_info", lambda _: device.info)
    with device.peak_memory() as unknown:
        assert [found.info for found in TorchDevice.in_use()] == [device.info]
    assert unknown == []


@pytest.mark.parametrize("place", ["xpu", "mps"])
def test_other_gpus_give_their_cache_back(monkeypatch, place):
    library, emptied = getattr(pytest.importorskip("torch"), place), []
    monkeypatch.setattr(library, "empty_cache", lambda: emptied.append(place))
    TorchDevice(_TorchInfo("torch", 0, "Card", True, place=place)).release_memory()
    assert emptied == [place]


@pytest.mark.parametrize(
    ("recorded", "old_keeps", "stand_in", "verdict"),
    [
        ([0] * 5, 0, "", "regressed"),
        ([0] * 5, 80, "", "pass"),  # when it was recorded, an earlier test made the workspace
        ([0] * 5, 80, "it was rebased", "regressed"),
        ([], 0, "", "pass"),  # the entry is from before workspaces counted
    ],
)
def test_a_watched_workspace(recorded, old_keeps, stand_in, verdict):
    def process(kept):
        sizes = {"peak_memory_bytes": (1 + kept) * MB, "kept_memory_bytes": kept * MB}
        return measurement(1, settings=Settings(watch=("memory",)), **sizes)

    base = entry(1, 1, 1, values={"memory": [MB] * 5, "kept memory": recorded})
    pairs = repeat((process(old_keeps), process(80)))
    result = gated(repeat(process(80)), base, pairs=pairs, stand_in=stand_in)
    assert result.verdict == verdict
    assert ("Record it anew" in " ".join(result.notes)) == (not recorded)


def test_older_garbage_cancels_no_workspace(peak):
    torch = pytest.importorskip("torch")
    for name in ("first", "second"):
        cycle = []
        cycle.append(cycle)

        def job(cycle=cycle):
            if len(cycle) == 1:
                cycle.append(torch.empty(8 * MB, dtype=torch.uint8))

        assert peak(job, name=name) == pytest.approx(8 * MB, rel=0.02)


def test_a_buffer_for_each_set_of_inputs_counts(timer, spend, corpus):
    buffers = {}

    def job(x):
        spend(0.01)
        if id(x) not in buffers:
            buffers[id(x)] = np.empty(2 * MB, "uint8")

    timer(job, inputs=lambda: (corpus.random(3),), memory_budget="1GB")
    assert timer.measurements["main"].peak_memory_bytes == pytest.approx(6 * MB, rel=0.02)


def test_a_pool_that_keeps_growing_is_unknown_but_results_are_not(peak):
    pool = []
    assert peak(lambda: pool.append(np.ones(3 * MB * (len(pool) < 20), "uint8"))) is None
    assert peak(lambda: np.ones(3 * MB, "uint8"), name="b") == pytest.approx(3 * MB, rel=0.02)
