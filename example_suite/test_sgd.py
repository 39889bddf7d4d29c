from functools import partial

import ml_dtypes
import pytest

from pytest_gpuperf import assert_close

from .sgd import cases
from .sgd.optimizers import Sgd
from .sgd.reference import Rule, after_steps

CASES = [
    pytest.param(*case, marks=() if cases.is_default(*case) else pytest.mark.full)
    for case in cases.ALL
]


@pytest.mark.gpuperf(group="sgd {dtype}", reference="unfused")
@pytest.mark.parametrize(("case", "dtype"), CASES, ids=str)
def test_sgd(kernel_device, gpu_corpus, gpu_timer, case, dtype):
    params, gradient = (gpu_corpus.random(case.shape, dtype) for _ in range(2))
    rule = Rule(dampening=0.25, weight_decay=case.weight_decay)
    expected = after_steps(params, gradient, rule, steps=3)
    slack = 4 * float(ml_dtypes.finfo(dtype).eps)

    for name, fused in (("fused", True), ("unfused", False)):
        sgd = Sgd(kernel_device, params, gradient, rule, case.strided)
        sgd.step(fused=fused, first=True)
        sgd.step(fused=fused)
        third_step = partial(sgd.step, fused=fused)
        # The least that a step must move: three tensors in, two out.
        gpu_timer(third_step, name=name, setup=sgd.checkpoint(), bytes_moved=5 * params.nbytes)
        assert_close(sgd.params, expected, rtol=slack, atol=slack)
