"""The timer, on a clock that the timed code moves."""

from concurrent.futures import Future
from itertools import chain, cycle, repeat

import pytest

from pytest_gpuperf import GpuperfError


@pytest.fixture
def measure(clock, timer):
    def measure(durations, **options):
        upcoming = iter(durations)
        timer(lambda: clock.spend(next(upcoming)), **options)
        return timer.measurements["main"]

    return measure


def test_the_first_call_and_the_warm_up_are_kept_apart(measure):
    measured = measure(chain([3.5], [0.008] * 3, [0.004] * 3, [0.002] * 5, repeat(0.001)))
    assert measured.first_call_s == 3.5
    assert max(measured.samples_s) == pytest.approx(0.001)
    assert measured.warmup_s[0] == pytest.approx(0.008)


def test_steady_code_stops_when_precise_and_noisy_code_when_out_of_time(clock, timer):
    noisy = cycle([0.0005, 0.0015])
    timer(lambda: clock.spend(0.001), name="steady")
    timer(lambda: clock.spend(next(noisy)), name="noisy")
    assert timer.measurements["steady"].samples == pytest.approx(100, abs=2)
    assert timer.measurements["noisy"].samples == pytest.approx(250, abs=2)


def test_tails_are_given_only_with_enough_samples(clock, timer):
    rarely_slow = cycle([0.0001] * 49 + [0.002])
    timer(lambda: clock.spend(1), name="slow")
    timer(lambda: clock.spend(next(rarely_slow)), name="fast")
    slow, fast = timer.measurements.values()
    assert (slow.samples, slow.p95_s, slow.p99_s) == (5, None, None)
    assert (fast.p95_s, fast.p99_s) == pytest.approx((0.0001, 0.002))


def test_slow_calls_get_enough_samples_to_show_a_stall_unless_max_time_is_set(clock, timer):
    stalling = cycle([0.04] * 19 + [0.44])
    timer(lambda: clock.spend(next(stalling)))
    timer(lambda: clock.spend(0.04), name="limited", max_time="250ms")
    assert timer.measurements["main"].seconds["host"]["mean"] > 0.05
    assert timer.measurements["limited"].samples == 7


def test_calls_too_short_for_the_clock_are_batched(measure):
    measured = measure(repeat(1e-6))
    assert measured.batch >= 50
    assert measured.median_s == pytest.approx(1e-6)


def test_setup_precedes_every_call_untimed(clock, timer):
    ready = []

    def work():
        clock.spend(ready.pop())

    timer(work, setup=lambda: (clock.spend(0.01), ready.append(1e-6)))
    assert timer.measurements["main"].median_s == pytest.approx(1e-6)


def test_only_the_inside_of_a_lap_is_timed(clock, timer):
    for lap in timer.laps(flops=2e6, bytes_moved=4e6):
        clock.spend(0.01)
        with lap:
            clock.spend(0.001)
        clock.spend(0.01)
    measured = timer.measurements["main"]
    assert (measured.median_s, measured.gflops, measured.gbps) == pytest.approx((0.001, 2, 4))


def test_rising_latency_is_doubted_but_one_burst_is_not(clock, timer):
    rising = (0.001 * 1.005**n for n in range(10**4))
    burst = chain([0.001] * 60, [0.003] * 10, repeat(0.001))
    timer(lambda: clock.spend(next(rising)), name="rising")
    timer(lambda: clock.spend(next(burst)), name="burst")
    assert [doubt.kind for doubt in timer.measurements["rising"].doubts] == ["drift"]
    assert not timer.measurements["burst"].doubts


def test_sync_waits_before_a_lap_and_within_it(clock, timer):
    queued = [0.5]

    def wait():
        while queued:
            clock.spend(queued.pop())

    timer(lambda: queued.append(0.002), sync=wait)
    measured = timer.measurements["main"]
    assert (measured.first_call_s, measured.median_s) == pytest.approx((0.002, 0.002))
    with pytest.raises(GpuperfError, match="sync takes a function"):
        timer(int, name="other", sync=True)


@pytest.mark.parametrize(
    "work",
    [lambda: map(abs, [1]), lambda: zip([1], strict=True), Future, lambda: {"y": (n for n in [1])}],
)
def test_a_lazy_result_is_refused(timer, work):
    with pytest.raises(GpuperfError, match="lazy result"):
        timer(work)
    with pytest.raises(GpuperfError, match="lazy result"):
        for lap in timer.laps("laps"):
            with lap:
                lap.result = work()


def test_items_give_a_rate_and_a_unit_needs_them(measure):
    with pytest.raises(GpuperfError, match="needs items="):
        measure(repeat(0.002), unit="token")
    measured = measure(repeat(0.002), items=16, unit="token")
    assert (measured.items_per_s, measured.unit) == (pytest.approx(8000), "token")
