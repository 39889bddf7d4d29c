from itertools import count

import numpy as np
import pytest

from .conv import cases
from .conv.library import library_convolution
from .conv.reference import expected_output
from .conv.variants import VARIANTS, KernelConvolution, applies

PAIRS = [
    pytest.param(case, variant, marks=() if case in cases.DEFAULT else pytest.mark.full)
    for case in cases.ALL
    for variant in (*VARIANTS, "library")
    if applies(variant, case)
]


@pytest.mark.gpuperf(group="convolution", variant="{variant}", reference="library")
@pytest.mark.parametrize(("case", "variant"), PAIRS, ids=str)
def test_conv(kernel_device, gpu_corpus, gpu_timer, case, variant):
    inputs = cases.inputs_of(case)
    for name, array in inputs._asdict().items():
        gpu_corpus.track(name, array)
    if variant == "library":
        convolution = library_convolution(kernel_device, case, inputs)
    else:
        convolution = KernelConvolution(kernel_device, variant, case, inputs)

    shifts = count()  # the first set of images is Boda's, from which its digests were made
    is_cudnn = variant == "library" and kernel_device.backend == "cuda"

    gpu_timer(
        convolution.run,
        inputs=lambda: convolution.arguments(np.roll(inputs.images, next(shifts))),
        expect=lambda images, *_: expected_output(case, kernel_device.get(images)),
        # Sums of hundreds of products near 25 can cancel to almost nothing, hence the wide atol.
        # cuDNN may choose Winograd's method, which rounds more.
        atol=1e-2 if is_cudnn else 2e-3,
        flops=case.flops,
        clock=convolution.clock,
    )
