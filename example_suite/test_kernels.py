"""What the compiler makes of the suite's CUDA and Triton kernels. This needs no GPU."""

import numpy as np
import pytest

from .kernels import SOURCES


@pytest.mark.compiled
@pytest.mark.parametrize("name", SOURCES)
def test_kernel(gpu_kernel, name):
    source, threads = SOURCES[name]
    gpu_kernel(source, arch=["sm_80", "sm_90"], threads=threads)


@pytest.mark.compiled
def test_triton_matmul(gpu_kernel):
    pytest.importorskip("triton")
    from .matmul import matmul

    a, b, out = np.empty((3, 1024, 1024), np.float16)
    arguments = {"a": a, "b": b, "out": out, "m": 1024, "n": 1024, "k": 1024}
    gpu_kernel(matmul, arch=["sm_90", "gfx942"], arguments=arguments)
