"""What the compiler makes of the suite's CUDA kernels. This needs no GPU."""

import pytest

from .kernels import SOURCES


@pytest.mark.compiled
@pytest.mark.parametrize("name", SOURCES)
def test_kernel(gpu_kernel, name):
    source, threads = SOURCES[name]
    gpu_kernel(source, arch=["sm_80", "sm_90"], threads=threads)
