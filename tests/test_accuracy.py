import ml_dtypes
import numpy as np
import pytest

from pytest_gpuperf import GpuperfError, assert_close


@pytest.mark.parametrize(
    ("actual", "expected", "told"),
    [
        ([np.nan], [np.nan], "1 of them NaN"),
        ([1.0], [np.nan], "NaN"),
        ([1e300], [np.inf], "differ"),
        (np.ones((3, 1)), np.ones((3, 3)), r"actual \(3, 1\), expected \(3, 3\)"),
        (np.ones(3), 1.0, "shapes differ"),
        (None, None, "not an array of numbers"),
        ([2**60], [2**60 + 1], "differ"),
        (np.uint8([0]), np.uint8([255]), "differ"),
        ([1 + 1j], [1 - 1j], "differ"),
    ],
)
def test_what_never_passes(actual, expected, told):
    with pytest.raises(AssertionError, match=told):
        assert_close(actual, expected)


def test_a_failure_counts_and_locates():
    expected = np.ones((400, 500), "float32")
    actual = expected.copy()
    actual[0, 1], actual[399, 7] = 1.5, 4
    with pytest.raises(
        AssertionError, match=r"(?s)2 of 200000 .* \(399, 7\): actual 4.0, expected 1"
    ):
        assert_close(actual, expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_tolerances_follow_the_dtype_of_actual(dtype):
    exact = np.linspace(-3, 3, 1000)
    assert_close(exact.astype(dtype), exact)
    with pytest.raises(AssertionError):
        assert_close((exact * 1.05).astype(dtype), exact)


@pytest.mark.parametrize("limit", ["1%", -1, np.nan, np.inf])
@pytest.mark.parametrize("name", ["rtol", "atol"])
def test_a_tolerance_that_would_check_nothing_is_refused(name, limit):
    with pytest.raises(GpuperfError, match=f"{name} must be a number"):
        assert_close([np.nan], [1.0], **{name: limit})


def test_given_tolerances_and_equal_infinities_hold():
    assert_close([1.05, np.inf, 0.01], [1.0, np.inf, 0.0], rtol=0.05, atol=0.011)
    with pytest.raises(AssertionError):
        assert_close([1.05], [1.0], rtol=0.01)


def test_nests_are_compared_leaf_by_leaf_and_a_failure_names_the_leaf():
    def output(key):
        return {"logits": np.ones(3), "cache": [(np.ones(2), key)], "loss": None, "text": "a"}

    assert_close(output(np.ones(5)), output(np.ones(5)))
    with pytest.raises(AssertionError, match=r"in \['cache'\]\[0\]\[1\]: 5 of 5 elements"):
        assert_close(output(np.ones(5)), output(np.zeros(5)))


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, "keys differ"),
        ((np.ones(2),), (np.ones(2), np.ones(3)), "lengths differ"),
        ({"a": None}, {"a": np.ones(2)}, "actual None"),
        ({"a": 1}, [1], "actual is a dict"),
        ({"a": None}, {"a": None}, "holds no array"),
    ],
)
def test_nests_of_another_build_fail(actual, expected, said):
    with pytest.raises(AssertionError, match=said):
        assert_close(actual, expected)


def test_numbers_of_different_types_each_get_their_own_tolerance():
    assert_close((np.float32(1.00001), 3), (1.0, 3))
    assert_close((0, 0.5), (1e-9, 0.5))
    with pytest.raises(AssertionError, match=r"in \[0\]\[0\]"):
        assert_close([(100_000_001, 0.5)], [(100_000_002, 0.5)])


def test_a_type_with_no_fraction_is_still_checked():
    if not hasattr(ml_dtypes, "float8_e8m0fnu"):
        pytest.skip("this ml_dtypes has no such type")
    with pytest.raises(AssertionError, match="differ"):
        assert_close(np.ones(3).astype(ml_dtypes.float8_e8m0fnu), np.full(3, 1e6))


def test_jagged_tensors_are_compared_by_row_and_meta_tensors_are_refused():
    torch = pytest.importorskip("torch")
    rows = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)
    assert_close(rows, [np.ones(2), np.ones(3)])
    with pytest.raises(AssertionError, match=r"in \[0\]"):
        assert_close(rows, rows * 2)
    with pytest.raises(GpuperfError, match="has no values"):
        assert_close(torch.ones(2, device="meta"), np.ones(2))
