from functools import partial
from itertools import count

import ml_dtypes
import numpy as np
import pytest

from .sgd import cases, reference
from .sgd.optimizers import Sgd, Tensor

CASES = [
    pytest.param(*case, marks=() if cases.is_default(*case) else pytest.mark.full)
    for case in cases.ALL
]


@pytest.mark.gpuperf(group="sgd {dtype}", reference="unfused")
@pytest.mark.parametrize(("case", "dtype"), CASES, ids=str)
def test_sgd(kernel_device, gpu_corpus, gpu_timer, case, dtype):
    params, gradient = (gpu_corpus.random(case.shape, dtype) for _ in range(2))
    rule = reference.Rule(dampening=0.25, weight_decay=case.weight_decay)
    sgd = Sgd(kernel_device, params, rule, case.strided)
    slack, shifts = 4 * float(ml_dtypes.finfo(dtype).eps), count()

    def tensors():
        """Parameters, gradient and velocity."""
        rolled = (np.roll(array, next(shifts)) for array in (params, gradient, gradient))
        return tuple(Tensor.of(kernel_device, array, case.strided) for array in rolled)

    for step in (sgd.fused, sgd.unfused):
        gpu_timer(
            step,
            name=step.__name__,
            inputs=tensors,
            expect=partial(reference.step, rule),
            rtol=slack,
            atol=slack,
            bytes_moved=5 * params.nbytes,  # the least that a step must move: three in, two out
        )
