"""`gpu_timer.load`, and coroutines. The real clock's margins are wide, and mostly lower bounds."""

import asyncio
import json
import signal
import threading
import time
import weakref
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.devices import registry
from pytest_gpuperf.evidence.checks import decision_on
from pytest_gpuperf.evidence.entries import entry_of
from pytest_gpuperf.evidence.evidence import Evidence
from pytest_gpuperf.evidence.result import result_of
from pytest_gpuperf.judge.inputs import Conditions, GateOptions
from pytest_gpuperf.model import Trial
from pytest_gpuperf.plugin.worker import _collision
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.load import batch, messages, responses, summary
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
    answers = timer.load(lambda: spend(0.011 if next(calls) % 20 == 0 else 0.001), requests=200)
    assert answers == [None] * 200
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


def test_inputs_and_checks_are_off_the_clock_and_the_warm_up_has_its_own(timer, spend):
    checked = []
    answers = timer.load(
        lambda n, text: spend(0.002) or n,
        inputs=lambda n: spend(1) or (n, "text"),
        check=lambda answer, n, text: spend(1) or checked.append(answer),
        requests=100,
    )
    assert answers == list(range(100))
    assert sorted(checked) == list(range(112))
    assert figures(timer) == pytest.approx({"p50": 0.002, "p99": 0.002, "throughput": 500})


def test_a_check_fails_the_test_and_names_its_request(timer):
    async def awaited(answer, n):
        return n != 7

    for check in (lambda answer, n: np.bool_(n != 7), awaited):
        with pytest.raises(AssertionError, match="refused the response '7'") as raised:
            timer.load(str, inputs=lambda n: (n,), check=check, requests=100)
        assert "request 7 " in raised.value.__notes__[0]


@pytest.mark.parametrize(("check", "most"), [(None, 2), (np.any, 12)])
def test_responses_that_are_not_used_are_not_kept(timer, monkeypatch, check, most):
    monkeypatch.setattr(batch, "MOST_HELD_BYTES", 10_000)
    alive, counts = weakref.WeakValueDictionary(), []

    def request():
        alive[len(counts)] = response = np.ones(1000, "uint8")
        counts.append(len(alive))
        return response

    timer.load(request, check=check, requests=200)
    assert len(counts) == 222
    assert max(counts) <= most + 1


def test_random_arrivals_are_uneven_and_the_same_every_time():
    plan = batch.Plan(int, 100, None, 10, "poisson", {}, None, None, None, False)
    gaps = np.diff(dues := plan.dues_s(1000, seed=0))
    assert dues == plan.dues_s(1000, seed=0)
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.1, 0.1), rel=0.15)
    assert plan.job["rate"] != 10


def test_a_cache_is_noticed(timer, spend):
    seen = set()

    def complete(prompt="same"):
        spend(0.002 if prompt in seen else 0.2)
        seen.add(prompt)

    timer.load(complete, requests=100, name="one")
    timer.load(complete, inputs=lambda n: (n % 3,), requests=100, name="three")
    timer.load(complete, inputs=lambda n: (f"{n}",), requests=100, name="all")
    notes = {name: found.notes for name, found in timer.measurements.items() if found.notes}
    assert {name: "cache" in note for name, (note,) in notes.items()} == {
        "one.p50": True,
        "three.p50": True,
    }


@pytest.fixture
def chat(timer, spend):
    """Gives the measurements of a load of such streams."""

    def measured(length=49, together=1, stall_s=0.0, **options):
        def stream():
            yield []
            yield spend(0.01) or ["first"]
            for number in range((length - 1) // together):
                yield spend(0.002 * together + stall_s * (number == 9)) or ["word"] * together

        timer.measurements.clear()
        timer.load(stream, requests=100, **options)
        return list(timer.measurements.values())

    return measured


def judged(old, new, *, old_is_in_tokens=True):
    """Each result, in a strict run that has only the entries to go by."""
    options, results = GateOptions(strict=True, exhausted="no more", profiles="none"), {}
    for found in new:
        entry = entry_of([Trial(id="a", measurements=old)] * 5, found.timer)
        part, trial = found.timer.partition(".")[2], Trial(id="a", measurements=new)
        if not old_is_in_tokens:
            entry.values = {"value": entry.values["value"]}
            entry = None if part in ("first_item_p99", "gap_p99", "items_per_s") else entry
        evidence = Evidence(
            trial=trial,
            measurement=found,
            new=entry_of([trial] * 8, found.timer),
            hardware=found.hardware,
            settings=found.settings,
            conditions=Conditions(no_pairs="no old code"),
            entry=entry,
            entry_hardware=found.hardware,
        )
        if entry is None:
            evidence = replace(evidence, conditions=Conditions())
        results[part] = result_of(evidence, decision_on(evidence, options), options)
    return results


@pytest.mark.parametrize("together", [1, 4])
def test_a_stream_is_measured_in_tokens(chat, timer, together):
    chat(together=together, tokens=len)
    times = {"first_item": 0.01, "first_item_p99": 0.01, "per_item": 0.002, "gap_p99": 0.002}
    whole = {"p50": 0.106, "p99": 0.106, "throughput": 1 / 0.106, "items_per_s": 49 / 0.106}
    assert figures(timer) == pytest.approx(times | whole)
    for part in ("first_item", "first_item_p99", "gap_p99"):
        assert timer.measurements[f"load.{part}"].distribution_s == pytest.approx(
            [times[part]] * 10
        )


def test_a_bare_yield_counts_as_a_token(timer, spend):
    timer.load(lambda: (spend(0.001) for _ in range(5)), requests=100)
    assert figures(timer)["items_per_s"] == pytest.approx(1000)


def test_a_stream_of_another_length_is_another_job(chat):
    results = judged(chat(), chat(length=40)).values()
    assert {(result.verdict, result.reason) for result in results} == {
        ("incomparable", "its streams changed in length from 49 to 40 tokens")
    }


def test_a_few_streams_that_break_off_are_another_job(timer, spend):
    def measured(length):
        timer.measurements.clear()
        timer.load(
            lambda n: (spend(0.001) for _ in range(length(n))), inputs=lambda n: (n,), requests=100
        )
        return list(timer.measurements.values())

    whole = measured(lambda _: 40)
    broken = judged(whole, measured(lambda n: 3 if n == 7 else 40))["p50"]
    assert broken.reason == "a stream broke off after 3 tokens, where none had fewer than 40"
    assert broken.fails
    assert not judged(whole, measured(lambda n: 40 - (n == 7)))["p50"].fails
    sampled = measured(lambda n: 20 + n % 40), measured(lambda n: 20 + n % 40 if n else 2)
    assert not judged(*sampled)["p50"].fails


def test_a_stall_that_ends_in_one_large_item_is_red_and_even_items_are_not(chat, timer, spend):
    def stream():
        for tokens in [1] * 100 + [50] + [1] * 51:
            yield spend(0.002 * tokens) or ["word"] * tokens

    old = chat(length=201, tokens=len)
    assert not judged(old, chat(length=201, together=8, tokens=len))["gap_p99"].fails
    timer.measurements.clear()
    timer.load(stream, tokens=len, requests=100)
    assert "longest gap" in judged(old, list(timer.measurements.values()))["gap_p99"].reason


def test_the_percentiles_of_shared_gaps_are_those_of_their_tokens():
    gaps, tokens = np.arange(90.0)[::-1] ** 2, np.arange(90) % 3 + 1
    expected = np.quantile(np.repeat(gaps, tokens), summary.SHARES)
    assert summary._at_each_share(gaps, tokens) == pytest.approx(expected)
    assert max(summary._at_each_share(np.array([1.0, 2.0]), np.array([10**12, 1]))) == 1


def in_every_form(message):
    text = json.dumps(message)
    loaded = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
    return [message, loaded, text, json.dumps(message, indent=2), f"data: {text}\n\n".encode()]


@pytest.mark.parametrize(
    ("choices", "tokens"),
    [
        ([{"delta": {"role": "assistant", "content": ""}}], 0),
        ([{"delta": {"content": None}, "finish_reason": "stop"}], 0),
        ([{"text": ""}], 0),
        ([], 0),
        ([{"delta": {"content": " "}}], 1),
        ([{"delta": {"content": None, "reasoning": "error"}}], 1),
        ([{"text": "a"}], 1),
    ],
)
def test_a_chunk_of_an_openai_style_api_is_empty_without_content(choices, tokens):
    for item in in_every_form({"choices": choices, "error": None}):
        messages.refuse_an_error(item)
        assert messages.tokens_in(item) == tokens
    assert messages.tokens_in(b"data: [DONE]\n") == 0


@pytest.mark.parametrize(
    "message",
    [
        {"id": "a long way before the word", "error": "died"},
        {"error": {"message": "died"}},
        {"object": "error", "message": "died"},
        {"type": "error"},
        {"choices": [{"delta": {}, "finish_reason": "abort"}]},
    ],
)
def test_an_error_is_known_in_every_form(message):
    for item in in_every_form(message):
        with pytest.raises(AssertionError, match="answered with an error"):
            messages.refuse_an_error(item)


def test_an_answer_may_speak_of_errors():
    code = 'Send this:\n{"error": "none"}\nerror: {'
    for answer in (code, "error", {"error": 0.01}, {"status": 404}, {"text": code}, np.ones(3)):
        messages.refuse_an_error(answer)
        assert messages.tokens_in(answer) == 1


def test_a_load_that_would_take_days_is_refused_at_once(timer, spend):
    with pytest.raises(GpuperfError, match=r"278 hours.*Raise the concurrency"):
        timer.load(lambda: spend(1), requests=10**6)


def test_one_stall_in_a_long_answer_is_red(chat):
    results = judged(chat(length=200), chat(length=200, stall_s=0.03))
    assert [part for part, result in results.items() if result.fails] == ["gap_p99"]
    assert "longest gap 2.00 ms -> 32.0 ms" in results["gap_p99"].reason


def test_an_entry_from_before_tokens_fails_no_strict_run(chat):
    old, new = chat(), chat()
    old[3].value = 1e-4  # the empty opening item was the first
    results = judged(old, new, old_is_in_tokens=False)
    assert (results["p50"].verdict, results["first_item"].verdict) == ("pass", "new")
    assert not any(result.fails for result in results.values())


def test_an_endless_stream_is_refused(timer, monkeypatch):
    monkeypatch.setattr(responses, "_MOST_ITEMS", 1000)
    with pytest.raises(GpuperfError, match="did not end within the limit"):
        timer.load(count)
    with pytest.raises(GpuperfError, match="did not end within the limit"):
        timer.load(lambda: (np.broadcast_to(0, 10**7) for _ in range(99)))


class Turns:
    """Each wait expires the one connection."""

    is_expired = False

    def first(self, *_):
        self.is_expired = True
        return True

    next = first


def test_a_connection_that_expired_between_turns_is_tried_again():
    def request(reconnects):
        if turns.is_expired:
            turns.is_expired = not reconnects
            raise ConnectionResetError
        return 1

    timer = Timer(registry.host(), Settings(), Mode(turns=(turns := Turns())))
    assert timer.load(lambda: request(True), requests=100) == [1] * 100
    turns.is_expired = False
    with pytest.raises(ConnectionError) as raised:
        timer.load(lambda: request(False), requests=100, name="for good")
    assert _collision(str(raised.value), "call") == "resource"  # its sides then take no turns


def test_a_closed_socket_is_excused_only_right_after_a_wait():
    def request(lost):
        if turns.is_expired or next(calls) == lost:
            turns.is_expired = False
            return
        yield "word"

    timer, calls = Timer(registry.host(), Settings(), Mode(turns=(turns := Turns()))), count()
    assert timer.load(lambda: request(None), requests=100) == [["word"]] * 100
    turns.first = turns.next = lambda *_: True
    turns.is_expired, calls = False, count()
    with pytest.raises(AssertionError, match="nothing in it"):
        timer.load(lambda: request(30), requests=100, name="later")


def test_a_coroutine_that_blocks_fails_at_the_timeout():
    async def blocks():
        threading.Event().wait()

    timer = Timer(registry.host(), Settings(), Mode(timeout_s=0.1))
    for measure in (timer.load, timer):
        with pytest.raises(TimeoutError, match="hung for 100 ms"):
            measure(blocks)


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
        (lambda: iter(["", None]), AssertionError),
        (lambda: ["a", OSError("gathered")], OSError),
        (lambda: iter([b"data: {}\n\nevent: error\n"]), AssertionError),
        (lambda: iter(["a", OSError("died")]), OSError),
        (lambda: iter(["a", {"error": {"code": 500}}]), AssertionError),
        (lambda: iter([b'data: {"error": "died"}']), AssertionError),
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
        ({"requests": 10**10}, "the limit of 1,000,000"),
        ({"concurrency": 10**6}, "the limit of 10,000"),
        ({"rate": 0.001}, "take 278 hours, and the limit is 12"),
        ({"arrivals": "poisson"}, "needs rate="),
        ({"arrivals": "bursts", "rate": 5}, "'even' or 'poisson'"),
        ({"inputs": [1, 2]}, "write inputs=lambda n"),
        ({"tokens": len}, "gave no stream"),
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


@pytest.mark.slow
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
