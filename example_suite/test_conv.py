import pytest

from pytest_gpuperf import assert_close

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

    gpu_timer(convolution.run, flops=case.flops, clock=convolution.clock)

    # Sums of hundreds of products near 25 can cancel to almost nothing, hence the wide atol.
    # cuDNN may choose Winograd's method, which rounds more.
    is_cudnn = variant == "library" and kernel_device.backend == "cuda"
    assert_close(convolution.output, expected_output(case), atol=1e-2 if is_cudnn else 2e-3)
