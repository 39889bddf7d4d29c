"""`gpu_timer.load`, and coroutines. The real clock's margins are wide, and mostly lower bounds."""

import asyncio
import signal
import threading
import time
from itertools import count
from types import SimpleNamespace

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.devices import registry
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer


@pytest.fixture
def real():
    yield Timer(registry.host(), Settings(), Mode(timeout_s=60))
    assert "gpuperf-load" not in [thread.name for thread in threading.enumerate()]


def figures(timer):
    return {name.partition(".")[2]: found.value for name, found in timer.measurements.items()}


def test_percentiles_and_throughput(timer, spend):
    calls = count()
    responses = timer.load(lambda: spend(0.011 if next(calls) % 20 == 0 else 0.001), requests=200)
    assert responses == [None] * 200
    assert figures(timer) == pytest.approx({"p50": 0.001, "p99": 0.011, "throughput": 1 / 0.0015})


def test_streams_of_both_kinds(timer, spend):
    def stream():
        for milliseconds in (5, 1, 1):
            yield spend(milliseconds / 1000) or milliseconds

    async def async_stream():
        for item in stream():
            yield item

    for request in (stream, async_stream, lambda: async_stream()):
        timer.measurements.clear()
        assert timer.load(request, requests=100)[0] == [5, 1, 1]
        found = figures(timer)
        assert [found[part] for part in ("p50", "first_item", "per_item")] == pytest.approx(
            [0.007, 0.005, 0.001]
        )


def test_so_many_requests_are_under_way_at_once(real):
    under_way, most = set(), []

    async def request():
        under_way.add(token := object())
        most.append(len(under_way))
        await asyncio.sleep(0.002)
        under_way.remove(token)

    real.load(request, requests=100, concurrency=7)
    assert max(most) == 7


@pytest.mark.parametrize("is_async", [False, True])
def test_at_a_rate_a_stall_counts_against_all_who_waited_behind_it(real, is_async):
    calls = count()

    def request():
        time.sleep(0.3 * (next(calls) == 20))

    async def blocks_the_loop():
        request()

    real.load(blocks_the_loop if is_async else request, requests=100, rate=200, concurrency=1)
    distribution = real.measurements["load.p99"].distribution_s
    assert distribution[3] > 0.1  # a quarter of all requests, where only one was slow


def test_a_rate_that_the_generator_cannot_hold_is_doubted(real):
    real.load(int, requests=5000, rate=1e8)
    assert "cannot keep up" in str(real.measurements["load.p50"].doubts)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: SimpleNamespace(status_code=503), AssertionError),
        (lambda: OSError("refused"), OSError),
        (lambda: (item for item in ()), AssertionError),
    ],
)
def test_one_failed_request_fails_the_test(real, answer, error):
    calls = count()
    with pytest.raises(error):
        real.load(lambda: answer() if next(calls) == 50 else 1, requests=100, concurrency=4)
    assert real.measurements == {}


def test_a_hung_request_is_ended(real):
    def polls():
        while True:
            time.sleep(0.01)

    for request in (polls, asyncio.Event().wait):
        with pytest.raises(TimeoutError, match="a request hung for 100 ms"):
            Timer(registry.host(), Settings(), Mode(timeout_s=0.1)).load(request)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"requests": 99}, "a p99 needs at least 100 requests"),
        ({"rate": 0}, "above zero"),
        ({"concurrency": 1.5}, "a whole number"),
        ({"budget": "5ms"}, "a dict such as"),
        ({"budget": {"p95": "5ms"}}, "Its keys may be p50, p99"),
        ({"budget": {"per_item": "5ms"}, "requests": 100}, "gave no stream"),
        ({"cache": "cold"}, "but not cache"),
    ],
)
def test_mistakes_are_explained(timer, options, said):
    with pytest.raises(GpuperfError, match=said):
        timer.load(int, **options)


def test_the_timer_awaits_a_coroutine(timer, spend):
    async def work(x=1):
        await asyncio.sleep(0)
        return spend(0.002) or 2 * x

    assert timer(work) == timer(lambda: work(), name="lambda") == 2
    timer(work, name="checked", inputs=lambda: (3.0,), expect=lambda x: x + x)
    assert [m.median_s for m in timer.measurements.values()] == pytest.approx([0.002] * 3)

    async def inside_a_loop():
        timer(work, name="nested")

    with pytest.raises(GpuperfError, match="Write this test with `def`"):
        asyncio.run(inside_a_loop())


def test_a_longer_tail_alone_is_red_against_a_baseline_and_a_ref(project):
    source = """
        from itertools import count
        def test_a(gpu_timer):
            calls = count()
            gpu_timer.load(lambda: spend({} if next(calls) % 50 == 0 else 1), requests=400)
    """
    project.record(source.format(2))
    project.commit()
    project.tests(source.format(4))
    for mode in ("--gpuperf", "--gpuperf-against=main"):
        outcome = project.gate(mode)
        assert [name for name, said in outcome.verdicts.items() if said != "pass"] == ["a load.p99"]
        assert "load.p99 regressed: 2.00 ms -> 4.00 ms, +100.0%" in outcome
        assert outcome.results["a load.p99"]["old_distribution_s"][-1] == pytest.approx(2e-3, 0.01)


@pytest.mark.parametrize("is_coroutine", [False, True])
def test_ctrl_c_leaves_no_thread_or_task_behind(is_coroutine):
    calls, before = count(), threading.active_count()

    def interrupt_once():
        if next(calls) == 50:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    async def coroutine():
        await asyncio.sleep(interrupt_once() or 0.001)

    def function():
        time.sleep(interrupt_once() or 0.001)

    with pytest.raises(KeyboardInterrupt):
        timer = Timer(registry.host(), Settings(), Mode())
        timer.load(coroutine if is_coroutine else function, requests=100_000, concurrency=4)
    assert threading.active_count() <= before
    assert next(calls) < 50_000
