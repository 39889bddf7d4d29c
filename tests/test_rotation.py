"""`inputs=` and `expect=`, on a clock that the timed code moves."""

from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
import pytest

from pytest_gpuperf import GpuperfError, assert_close
from pytest_gpuperf.devices import registry
from pytest_gpuperf.inputs.corpus import Corpus
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.checks import rotation
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer


@pytest.fixture
def check(timer, corpus, spend):
    """Time a kernel that should double its argument."""

    def check(kernel, **options):
        options = {"inputs": lambda: (corpus.random(50),), "expect": lambda x: x + x} | options
        return timer(lambda *arguments: (spend(0.001), kernel(*arguments))[1], **options)

    return check


def test_calls_rotate_and_the_result_is_that_of_the_first_set(check, timer, tmp_path, spend):
    seen = []
    result = check(lambda x: (seen.append(x[0]), 2 * x)[1], expect=lambda x: (spend(9), x + x)[1])
    assert len(set(seen[:3])) == 3
    assert seen[3:6] == seen[:3]
    assert_close(result, 2 * Corpus(tmp_path).random(50))
    assert timer.measurements["main"].median_s == pytest.approx(0.001)
    assert (timer.measurements["main"].notes, timer.unproven) == ([], set())


def test_further_sets_leave_the_fingerprint_and_later_draws_alone(check, corpus, tmp_path):
    check(lambda x: 2 * x)
    alone = Corpus(tmp_path)
    alone.random(50)
    assert_close(corpus.random(9), alone.random(9))
    assert corpus.fingerprint == alone.fingerprint


@pytest.mark.parametrize("wrong_call", [1, 2, 7, 61])
def test_a_failure_names_the_call_the_set_and_the_place(check, wrong_call):
    calls = count(1)

    def kernel(x):
        return 2 * x + (np.arange(50) == 17) * np.float32(next(calls) == wrong_call)

    which = f"call {wrong_call} was wrong, on set {(wrong_call - 1) % 3 + 1} of 3"
    with pytest.raises(AssertionError, match=rf"(?s){which}.*worst at \(17,\)"):
        check(kernel)


def test_the_reference_gets_untouched_copies(check):
    with pytest.raises(AssertionError, match="call 1 was wrong"):
        check(lambda x: (x.fill(0), x.copy())[1])


def test_a_reference_may_work_in_place_or_reuse_its_buffer(check):
    out = np.empty(50, "float32")
    check(lambda x: 2 * x, expect=lambda x: np.add(x, x, out=out))
    check(lambda x: 2 * x, expect=lambda x: x.__imul__(2) is None or None, name="in place")


@pytest.mark.parametrize("spec", ["cpu", "opencl", "torch:cpu", "jax"])
def test_work_in_place_is_restored_on_every_back_end(spec, check, corpus):
    device = registry.open_device(registry.resolve(spec))
    options = {"inputs": lambda: (device.put(corpus.random(50)),), "max_time": 0, "min_samples": 12}

    def double(x):
        x *= 2
        return x

    if spec == "jax":
        double = pytest.importorskip("jax").jit(double, donate_argnums=0)
    check(double, **options)
    with pytest.raises(AssertionError, match="call 1 was wrong"):
        check(lambda x: double(double(x)), name="twice", **options)


def test_with_no_result_the_changed_arguments_are_checked(check, corpus):
    def inputs():
        return corpus.random(50), np.full(50, np.nan, "float32")

    calls = count(1)
    options = {"inputs": inputs, "expect": lambda x, out: x + x}
    check(lambda x, out: np.copyto(out, 2 * x), **options)
    with pytest.raises(AssertionError, match=r"(?s)call 9 was wrong.*50 of them NaN"):
        check(lambda x, out: np.copyto(out, 2 * x, where=next(calls) < 9), name="b", **options)
    with pytest.raises(AssertionError, match="returned nothing, and changed no argument"):
        check(lambda x, out: None, name="idle", **options)


def test_lists_records_and_strides_are_restored_as_they_were(timer, corpus, spend):
    @dataclass
    class State:
        weights: np.ndarray
        steps: list

    def step(state, numbers):
        assert (state.steps, state.weights.strides) == ([], (8,))
        spend(0.001)
        state.steps.append(1)
        state.weights += 1
        numbers.sort()
        return state.weights, numbers

    timer(
        step,
        inputs=lambda: (State(corpus.random(20)[::2], []), corpus.random(9).tolist()),
        expect=lambda state, numbers: (state.weights + 1, sorted(numbers)),
    )
    assert timer.measurements["main"].samples >= 100


def test_sets_may_share_a_buffer_and_differ_in_shape(check, corpus):
    buffer, sizes = np.empty(50, "float32"), count(1)
    check(lambda x: 2 * x, inputs=lambda: (np.copyto(buffer, corpus.random(50)) or buffer,))
    check(lambda x: 2 * x, inputs=lambda: (corpus.random(next(sizes)),), name="shapes")


def test_a_cache_that_knows_arrays_by_identity_is_wrong_on_new_values(check):
    known = {}
    with pytest.raises(AssertionError, match="wrong, on new values in the arrays of set 1"):
        check(lambda x: known.setdefault(id(x), 2 * x))


def test_a_cache_that_knows_arrays_by_value_is_named(check, spend):
    @cache
    def doubled(data):
        spend(0.05)
        return 2 * np.frombuffer(data, "float32")

    with pytest.raises(AssertionError, match=r"a cache is answering.* 51\.0 ms.* 1\.00 ms"):
        check(lambda x: doubled(x.tobytes()))


def test_either_keyword_works_alone(timer, corpus, spend):
    x = corpus.random(50)
    with pytest.raises(AssertionError, match="call 1 was wrong: 50 of 50"):
        timer(lambda: 3 * x, expect=lambda: 2 * x, name="wrong")
    timer(lambda: (spend(0.001), 3 * x)[1], expect=lambda: 2 * x, rtol=0.6, name="loose")
    shifts = count()
    assert timer(lambda n: (spend(0.001), n)[1], inputs=lambda: (next(shifts),)) == 0


def test_sets_that_are_all_alike_get_a_note(check, timer, corpus):
    check(lambda x: 2 * x, inputs=lambda: (corpus.random(50, seed=1),))
    assert "same values every time" in timer.measurements["main"].notes[0]


def test_large_sets_are_fewer(check, monkeypatch):
    monkeypatch.setattr(rotation, "_BYTES_OF_ALL_SETS", 100)
    seen = set()
    check(lambda x: (seen.add(id(x)), 2 * x)[1])
    assert len(seen) == 2


def test_checking_takes_only_a_share_of_the_time(check, timer, spend):
    class Slow:
        def __init__(self, values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            spend(0.0005)
            reads.append(1)
            return self.values

    reads = []
    check(lambda x: Slow(2 * x))
    assert 20 < len(reads) < timer.measurements["main"].samples


def test_a_fixed_number_of_calls_is_kept_and_ends_on_the_first_set(check, tmp_path):
    calls = []
    result = check(lambda x: (calls.append(1), 2 * x)[1], calls=6)
    assert len(calls) == 6
    assert_close(result, 2 * Corpus(tmp_path).random(50))


def test_without_measuring_there_is_one_checked_call(corpus):
    timer, calls = Timer(registry.host(), Settings(), Mode(measuring=False)), []
    with pytest.raises(AssertionError, match="call 1 was wrong: "):
        timer(lambda x: (calls.append(1), x)[1], inputs=lambda: (1.0,), expect=lambda x: 2 * x)
    assert calls == [1]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"inputs": lambda: np.ones(3)}, r"tuple of arguments, got ndarray.*lambda: \(x,\)"),
        ({"inputs": (1, 2)}, r"takes a function.*inputs=lambda"),
        ({"expect": np.ones(3)}, r"(?s)takes a function.*expect=lambda x"),
        ({"expect": lambda x: None}, "expect returned nothing"),
        ({"expect": None, "atol": 1}, "for expect=, which is missing"),
        ({"rtol": "1%"}, "rtol must be a number"),
    ],
)
def test_mistakes_are_explained(check, options, said):
    with pytest.raises(GpuperfError, match=said):
        check(lambda x: 2 * x, **options)
