"""The timers that scripts use: what each is given, and what it gives back."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..errors import GpuperfError

# It takes a function and the options of `Scripts._time`, and gives the samples in seconds.
Time = Callable[..., list[float]]
Adapter = Callable[[Time, dict[str, Any]], object]
_SUMMARIES = {"min": np.min, "max": np.max, "mean": np.mean, "median": np.median, "all": np.array}


def _triton(time: Time, given: dict[str, Any], *, is_cold: bool = True) -> object:
    tensors, summary = given["grad_to_none"], given.get("return_mode", "mean")
    if summary not in _SUMMARIES:
        raise GpuperfError(f"return_mode is one of {', '.join(_SUMMARIES)}, got {summary!r}")

    def clear_gradients() -> None:
        for tensor in tensors:
            tensor.grad = None

    setup = None if tensors is None else clear_gradients
    labels = {} if is_cold else {"cache": "warm"}
    times_ms = 1000 * np.array(time(given["fn"], labels, "torch", is_cold=is_cold, setup=setup))
    if given.get("quantiles") is not None:
        return np.quantile(times_ms, given["quantiles"]).squeeze().tolist()
    return _SUMMARIES[summary](times_ms).tolist()  # type: ignore[operator]


def _flashinfer(time: Time, given: dict[str, Any]) -> object:
    fn = partial(given["fn"], *given.get("input_args", ()), **given.get("input_kwargs") or {})
    is_cold = given["cold_l2_cache"] if given.get("l2_flush") is None else given["l2_flush"]
    return [1000 * seconds for seconds in time(fn, {}, "torch", is_cold=is_cold)]


def _cupy(time: Time, given: dict[str, Any]) -> object:
    name = given["name"] or getattr(given["func"], "__name__", "")
    devices = given["devices"] or (sys.modules["cupy"].cuda.get_device_id(),)
    fn = partial(given["func"], *given["args"], **given["kwargs"])
    rows = np.tile(time(fn, {"name": given["name"]}, "cuda"), (1 + len(devices), 1))
    return sys.modules["cupyx.profiler._time"]._PerfCaseResult(name, rows, devices)


def _torch(time: Time, given: dict[str, Any]) -> object:
    common = sys.modules["torch.utils.benchmark.utils.common"]
    task, variables = given["self"]._task_spec, dict(given["self"]._globals)
    if given["self"]._language.name != "PYTHON":
        raise GpuperfError("a Timer of C++ statements cannot be gated: use gpu_program")
    labels = {"label": task.label, "sub_label": task.sub_label, "description": task.description}
    labels["num_threads"] = task.num_threads if task.num_threads != 1 else None
    with common.set_torch_threads(task.num_threads):
        exec(task.setup, variables)
        fn = partial(exec, compile(task.stmt, "<stmt>", "exec"), variables)
        return common.Measurement(1, time(fn, labels), task)


TIMERS: dict[str, dict[str, Adapter]] = {
    "triton.testing": {
        "do_bench": _triton,
        "do_bench_cudagraph": partial(_triton, is_cold=False),
        "do_bench_proton": _triton,
        "do_bench_cudagraph_proton": _triton,
    },
    "flashinfer.testing.utils": {
        f"bench_gpu_time{method}": _flashinfer
        for method in ("", "_with_cuda_event", "_with_cupti", "_with_cudagraph")
    },
    "cupyx.profiler._time": {"benchmark": _cupy},
    "torch.utils.benchmark.utils.timer": {
        f"Timer.{method}": _torch
        for method in ("timeit", "blocked_autorange", "adaptive_autorange")
    },
}
