"""Triton's functions, compiled with no GPU."""

import numpy as np
import pytest

from pytest_gpuperf import GpuperfError

from ..engine import gated
from .helpers import entry_of

ARGUMENTS = {"x": np.empty(1024, np.float16), "stride": 32, "SIDE": 32, "HOW": "dot"}


@pytest.fixture(scope="module")
def square():
    import triton
    import triton.language as tl

    @triton.jit
    def square(x, stride, SIDE: tl.constexpr, HOW: tl.constexpr):
        tl.static_assert(SIDE >= 16)
        at = x + tl.arange(0, SIDE)[:, None] * stride + tl.arange(0, SIDE)[None, :]
        tile = tl.load(at)
        tl.store(at, tl.dot(tile, tile) if HOW == "dot" else tile.to(tl.float64) * 0.3)

    return square


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_triton_compiles_with_no_gpu(one, square, arch):
    from triton.runtime import driver

    active = driver._active
    old, new = (one(square, arch=arch, arguments=ARGUMENTS | {"HOW": how}) for how in ("dot", ""))
    assert driver._active is active
    assert (old.metric.title, "16-bit loads" in old.figures) == (f"square.{arch}", False)
    reason = gated([new], entry_of(old)).reason
    assert "no longer uses the matrix units" in reason
    assert "now computes in float64" in reason


def test_an_autotuned_kernel_gives_each_configuration(compiled, square):
    import triton

    configs = [triton.Config({"SIDE": side}, num_stages=1) for side in (8, 16, 32, 64)]
    prune = {"early_config_prune": lambda all, named, **_: all[: 3 if named["stride"] else 0]}
    tuned = triton.autotune(configs, [], prune_configs_by=prune)(square)
    function = triton.heuristics({"HOW": lambda named: "dot" * named["x"].ndim})(tuned)
    found = compiled(function, arch="gfx942", arguments={"x": ARGUMENTS["x"], "stride": 33})
    assert list(found) == [f"square(SIDE={n},num_stages=1,num_warps=4).gfx942" for n in (16, 32)]
    assert all("16-bit loads" in each.figures for each in found.values())  # by its odd stride
    with pytest.raises(GpuperfError, match="kept no configuration"):
        compiled(tuned, arguments={"stride": 0})
    with pytest.raises(GpuperfError, match="the autotuner sets num_warps"):
        compiled(tuned, arguments={"stride": 1, "num_warps": 8})


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (None, "arguments and options by name"),
        ({"stride": 1}, "missing 3 required .*'x'"),
        (ARGUMENTS | {"warps": 1}, "warps was specified but unrecognised"),
        (ARGUMENTS | {"SIDE": 8}, "does not compile for gfx942"),
        (ARGUMENTS | {"SIDE": 17}, "does not compile for gfx942: .*power of 2"),
    ],
)
def test_bad_arguments_for_triton(compiled, square, arguments, said):
    with pytest.raises(GpuperfError, match=said):
        compiled(square, arch="gfx942", arguments=arguments)
