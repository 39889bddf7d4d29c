"""Tries the neighbours of each convolution variant's tiles, and keeps those that are faster.

    python -m benchmarks.tune_conv [DEVICE [VARIANT ...]]

Copy what it prints into example_suite/conv/tiles.py.
"""

import sys
import time
from dataclasses import asdict, replace
from functools import partial
from statistics import geometric_mean

from example_suite.conv import cases, tiles
from example_suite.conv.reference import expected_output
from example_suite.conv.variants import VARIANTS, KernelConvolution, applies
from pytest_gpuperf import assert_close
from pytest_gpuperf.devices import registry

WORTH_IT = 0.95


def relative_time(device, variant, candidate, best):
    """The two take turns, so that a busy machine slows both."""
    ratios = []
    for case in [case for case in cases.DEFAULT if applies(variant, case)][-3:]:
        inputs = cases.inputs_of(case)
        rivals = [KernelConvolution(device, variant, case, inputs, t) for t in (candidate, best)]
        runs = [partial(rival.run, *rival.arguments(inputs.images)) for rival in rivals]
        turns = [[seconds_of(device, run) for run in runs] for _ in range(15)]
        assert_close(runs[0].args[1], expected_output(case, inputs.images), atol=2e-3)
        ratios.append(sorted(new / old for new, old in turns)[len(turns) // 2])
    return geometric_mean(ratios)


def seconds_of(device, run):
    began = time.perf_counter()
    for _ in range(30 if device.info.is_gpu else 2):
        run()
    device.synchronize()
    return time.perf_counter() - began


def tune(device, variant):
    best = (tiles.GPU if device.info.is_gpu else tiles.CPU)[variant]
    for name, value in asdict(best).items():
        if name == "width" or (name == "depth" and variant.endswith("simd")):
            continue
        for other in {value // 2, value * 2} - {0}:
            candidate = replace(best, **{name: other})
            try:
                ratio = relative_time(device, variant, candidate, best)
            except AssertionError:
                raise
            except Exception as error:  # too large for the device, in the vendor's own words
                print(f"  {candidate}: {type(error).__name__}")
                continue
            print(f"  {candidate}: {ratio:.2f}", flush=True)
            best = candidate if ratio < WORTH_IT else best
    return best


if __name__ == "__main__":
    chosen = registry.open_device(registry.resolve(sys.argv[1] if sys.argv[1:] else "auto"))
    with chosen.activated():
        for each in sys.argv[2:] or VARIANTS:
            print(f'"{each}": {tune(chosen, each)},')
