import ml_dtypes
import numpy as np
import pytest

from pytest_gpuperf import GpuperfError, assert_close
from pytest_gpuperf.arrays.convert import dtype_of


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
    assert_close((0, 0.5), (1e-16, 0.5))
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


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_zeros_a_constant_and_a_stale_result_do_not_pass_for_small_values(dtype):
    scale = 1e-6 if dtype == "float64" else 1e-2 if dtype == "float32" else 1
    right, stale = scale * softmax(np.random.default_rng(0).uniform(-1, 1, (2, 4096)))
    assert_close(right.astype(dtype_of(dtype)), right)
    for wrong in (np.zeros(4096), np.full(4096, right.mean()), stale):
        with pytest.raises(AssertionError, match="elements differ"):
            assert_close(wrong.astype(dtype_of(dtype)), right)
    assert_close(np.zeros(4096, dtype_of(dtype)), right, atol=1e-2)


def test_a_result_that_should_be_zero_keeps_the_plain_tolerance():
    for expected in (0.0, 3e-16):
        assert_close(np.full(8, 2e-7, "float32"), np.full(8, expected))
    with pytest.raises(AssertionError):
        assert_close(np.zeros(8), np.full(8, 1e-30))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_real_reductions_softmax_and_attention_still_pass(dtype):
    torch = pytest.importorskip("torch")
    attention = torch.nn.functional.scaled_dot_product_attention
    operations = [
        lambda x: x.mean(),
        lambda x: x.mean(-2),
        lambda x: (x / 4096).sum(-1),
        lambda x: (x / 64).var(-1),
        lambda x: x.flatten(1).softmax(-1),
        lambda x: (8 * x).softmax(-2),
        lambda x: (x / 256) @ x[0, :64] / 64,
        lambda x: attention(x, x.flip(0), x / 64),
    ]
    for seed in range(5):
        drawn = np.random.default_rng(seed).uniform(-1, 1, (2, 512, 64))
        x = torch.tensor(drawn).to(getattr(torch, dtype))
        for operation in operations:
            assert_close(operation(x), operation(x.double()))
