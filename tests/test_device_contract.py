"""What every device must do. `make gpu-check` runs this on a real card."""

from importlib.util import find_spec

import numpy as np
import pytest

from pytest_gpuperf import Corpus, DeviceUnavailable, GpuperfError, assert_close
from pytest_gpuperf.devices import registry
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing import peaks
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer


@pytest.fixture(params=list(registry.backends()))
def device(request):
    try:
        found = registry.open_device(registry.resolve(request.param))
    except DeviceUnavailable as error:
        pytest.skip(str(error))
    with found.activated():
        yield found


def measure(device, job, **settings):
    timer = Timer(device, Settings(min_time_s=0.05, max_time_s=0.1), Mode())
    timer(job, **settings)
    return timer.measurements["main"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32", "uint8"])
def test_arrays_make_the_round_trip(device, dtype, tmp_path):
    values = Corpus(tmp_path).random((5, 7), dtype).T
    on_device = device.put(values)
    assert device.get(on_device).dtype == values.dtype
    assert_close(on_device, values, rtol=0, atol=0)
    here, there = Corpus(tmp_path), Corpus(tmp_path)
    here.track("x", values)
    there.track("x", on_device)
    assert here.fingerprint == there.fingerprint


def test_float8_makes_the_round_trip(device, tmp_path):
    if device.backend == "cuda":
        pytest.skip("CuPy has no float8")
    values = Corpus(tmp_path).random(9, "float8_e4m3fn")
    assert_close(device.put(values), values, rtol=0, atol=0)


def test_put_and_get_copy(device):
    values = np.zeros(64, "float32")
    on_device = device.put(values)
    values[0] = device.get(on_device)[1] = 1
    assert not device.get(on_device).any()


def test_put_says_that_a_dict_is_no_array(device):
    if device.backend == "cpu":
        pytest.skip("NumPy makes an array of anything")
    with pytest.raises(GpuperfError, match="put takes one array"):
        device.put({"x": np.ones(2)})


def test_much_more_work_takes_longer(device):
    sizes = 2**12, 2**30 if device.info.is_gpu else 2**27
    small, large = (measure(device, device.copy_job(size)) for size in sizes)
    assert large.median_s > 3 * small.median_s > 0
    assert large.host_median_s > large.median_s / 3
    assert large.method == ("events" if device.events else "host")


def test_code_that_synchronises_does_not_hang(device):
    job = device.copy_job(2**16)
    assert measure(device, lambda: (job(), device.synchronize())).samples >= 5


def test_a_cold_cache_is_never_batched(device):
    measured = measure(device, device.copy_job(2**16), cache="cold")
    assert (measured.settings.cache, measured.batch) == ("cold", 1)


def test_its_peaks_are_plausible(device):
    assert 0.05 < peaks.peak_gbps(device) < 1e5
    assert 0.05 < peaks.peak_gflops(device) < 1e7


def test_a_profile_has_the_launches_and_copies(device):
    if device.backend == "cpu" or (device.backend == "cuda" and not find_spec("cupti")):
        pytest.skip("only Python functions can be profiled here")
    x = device.put(np.ones(2**16, "float32"))

    def profile(job):
        timer = Timer(device, Settings(), Mode(brief=True, profiles=True, checks_clock=False))
        timer(job)
        found = timer.measurements["main"].profile
        return found or pytest.skip("another back end's profiler has CUPTI: select this one alone")

    one, two = profile(lambda: x * x), profile(lambda: x * x + x)
    assert (one.totals["launches"], two.totals["launches"]) == (1, 2)
    assert one.totals["copies"] == one.totals.get("syncs", 0) == 0
    if device.info.is_gpu:
        fetched = profile(lambda: device.get(x * x))
        assert fetched.parts["copy to the host"].detail == "size 262 kB"
        assert fetched.totals.get("syncs") != 0
