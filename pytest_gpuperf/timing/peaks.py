"""What a device can do at best: to put a figure in proportion, or to question it."""

import shutil
import time
from functools import cache

import psutil

from ..devices.base import Device, Job
from ..units import three_digits

# Matrix units and low precision beat float32 multiply-adds by up to about this much.
_COMPUTE_HEADROOM = 100


def _best_seconds(device: Device, job: Job) -> float:
    # Back-to-back launches hide a GPU's launch delay.
    repeats = 20 if device.info.is_gpu else 1
    taken = []
    for _ in range(5):
        device.synchronize()
        began = time.perf_counter()
        for _ in range(repeats):
            job()
        device.synchronize()
        taken.append((time.perf_counter() - began) / repeats)
    return min(taken)


@cache
def _copy_gbps(device: Device, nbytes: int) -> float | None:
    job = device.copy_job(nbytes)
    return 2 * nbytes / _best_seconds(device, job) / 1e9 if job else None


def peak_gbps(device: Device) -> float | None:
    """Bytes read and written by a copy too large for the cache."""
    return _copy_gbps(device, min(max(4 * device.cache_bytes, 2**26), 2**28))


@cache
def peak_gflops(device: Device) -> float | None:
    work = device.compute_job()
    return work[1] / _best_seconds(device, work[0]) / 1e9 if work else None


@cache
def can_vouch_for(device: Device) -> bool:
    """A test with no device may drive a GPU through a library unknown here."""
    return device.backend != "host" or not any(map(shutil.which, ("nvidia-smi", "rocm-smi")))


def share_of_peak(device: Device, gflops: float | None, gbps: float | None) -> float | None:
    """Of whichever resource the work comes closer to exhausting."""
    rates = ((gflops, peak_gflops), (gbps, peak_gbps))
    shares = [rate / peak for rate, measure in rates if rate and (peak := measure(device))]
    return max(shares, default=None)


def impossibility(
    device: Device, gflops: float | None, gbps: float | None, bytes_moved: float | None
) -> str | None:
    if gflops and (peak := peak_gflops(device)) and gflops > _COMPUTE_HEADROOM * peak:
        return _question(gflops, peak, "GFLOP/s", "flops")
    if gbps and bytes_moved and (peak := peak_gbps(device)):
        # A CPU's copy may use one core of many, and its inner caches are far faster.
        headroom = 1 if device.info.is_gpu else psutil.cpu_count() or 1
        ceiling = 3 * peak
        if gbps > headroom * ceiling and bytes_moved <= 4 * device.cache_bytes:
            cached = _copy_gbps(device, device.cache_bytes // 4) or 0
            ceiling = max(ceiling, (2 if device.info.is_gpu else 8) * cached)
        if gbps > headroom * ceiling:
            return _question(gbps, peak, "GB/s", "bytes_moved")
    return None


def _question(rate: float, peak: float, unit: str, argument: str) -> str:
    return (
        f"{three_digits(rate)} {unit} is not physically possible on a device that peaks at "
        f"{three_digits(peak)} {unit}: check `{argument}`, and that all the work is timed"
    )
