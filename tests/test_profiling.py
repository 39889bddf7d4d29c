"""Each source of profiles: on its real library, or on what it reported on an H100."""

import json
import textwrap
from enum import IntEnum
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.devices import registry
from pytest_gpuperf.profiling import activity, cupti, jax, python, torch
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer

from .records import DATA

H100 = json.loads((DATA / "h100-traces.json").read_bytes())
X = np.ones((64, 64), "float32")


def device(spec):
    return registry.open_device(registry.resolve(spec))


def profile(on, job):
    timer = Timer(on, Settings(), Mode(brief=True, profiles=True, checks_clock=False))
    with on.activated():
        timer(job)
    return timer.measurements["main"].profile


def counts(found, kind):
    return {name: part.count for name, part in found.parts.items() if name.startswith(kind)}


@pytest.mark.parametrize("has_times", [True, False])
def test_opencl_kernels_copies_and_waits(has_times):
    import pyopencl as cl

    on = device("opencl")
    x = on.put(X).with_queue(on.queue if has_times else cl.CommandQueue(on.context))
    found = profile(on, lambda: ((x * 2).get(), x.queue.finish(), x * 3))
    assert found.totals == {"launches": 2, "copies": 1, "syncs": 2, "bytes copied": X.nbytes}
    assert counts(found, ("kernel", "copy")) == {"kernel axpb": 2, "copy to the host": 1}
    assert found.parts["kernel axpb"].seconds > 0
    assert "block" in found.parts["kernel axpb"].detail
    assert cl.enqueue_nd_range_kernel.__name__ == "enqueue_nd_range_kernel"


def test_torch_operators_as_the_code_names_them():
    pytest.importorskip("torch")
    x = device("torch:cpu").put(X)
    found = profile(device("torch:cpu"), lambda: (x.t() @ x).sum().item())
    assert set(counts(found, "operator")) == {
        f"operator aten::{n}" for n in ("t", "matmul", "sum", "item")
    }
    assert (found.totals["launches"], found.totals["syncs"]) == (2, 1)


def test_jax_operations_without_our_own_waiting():
    library = pytest.importorskip("jax")
    x, sort = device("jax").put(X), library.jit(lambda x: x.sort())
    found = profile(device("jax"), lambda: sort(x))
    assert not [name for name in found.parts if "add" in name]
    assert found.parts["operation sort"].seconds > 0
    assert "syncs" not in found.totals


def test_time_in_a_library_goes_to_the_function_that_called_it():
    values = np.random.default_rng(0).random(300_000)

    def slow():
        return [np.percentile(values, n) for n in (1, 50)]

    def quick():
        return 1

    found = profile(device("cpu"), lambda: (slow(), quick(), quick()))
    parts = {name.split()[1].rpartition(".")[2]: part for name, part in found.parts.items()}
    assert (parts["slow"].count, parts["quick"].count, found.totals) == (1, 2, {})
    assert parts["slow"].seconds > 10 * parts["quick"].seconds
    assert not [name for name in parts if "percentile" in name]


def test_functions_add_up_to_no_more_than_the_call_takes_unprofiled():
    with python.source(plain_s=1e-6).record(lambda: None) as found:
        sum(abs(n) for n in range(9999))
    assert sum(part.seconds for part in found) == pytest.approx(1e-6)


def test_torch_on_an_h100():
    found = activity.profile_of(
        [list(torch.cuda_activities(H100["torch"]))] * 3, ["launches", "copies", "syncs"]
    )
    assert found.totals == {
        "launches": 8,
        "copies": 4,
        "syncs": 4,
        "bytes copied": 2 * 2**20 + 4004,
    }
    softmax = found.parts["kernel softmax_warp_forward in aten::softmax"]
    assert softmax.detail == "registers 32, grid 128x1x1, block 32x4x1"
    assert found.parts["kernel vectorized_elementwise_kernel"].count == 2  # from a CUDA graph
    assert found.parts["sync cudaStreamSynchronize in aten::item"].count == 1


@pytest.mark.parametrize("kind", ["kernel", "gpu_memcpy"])
def test_a_call_whose_records_were_lost_is_never_counted(kind):
    operator = next(e["args"]["External id"] for e in H100["torch"] if e["cat"] == kind)
    damaged = [
        e for e in H100["torch"] if e["cat"] != kind or e["args"].get("External id") != operator
    ]
    whole, lost = (list(torch.cuda_activities(events)) for events in (H100["torch"], damaged))
    assert activity.profile_of([lost, lost, *[whole] * 3], ["launches"]).totals["launches"] == 8
    with pytest.raises(GpuperfError, match="lost records"):
        activity.profile_of([lost, whole, whole], ["launches"])


def test_a_session_is_split_by_who_asked_for_the_work_and_not_by_when_it_ran():
    def event(kind, name, at, number=0):
        return {"cat": kind, "name": name, "ts": at, "dur": 5, "args": {"correlation": number}}

    calls = [event("user_annotation", "gpuperf call", at) for at in (0, 20)]
    launches = [event("cuda_runtime", "cudaLaunchKernel", at, at) for at in (1, 10, 21)]
    kernels = [event("kernel", name, 22, at) for name, at in (("a", 1), ("setup", 10), ("b", 21))]
    found = torch.by_call(calls + launches + kernels)
    assert [[e["name"] for e in own if e["cat"] == "kernel"] for own in found] == [["a"], ["b"]]


def test_jax_on_an_h100():
    found = [jax.gpu_activity(name, ns * 1e-9, facts) for name, ns, facts in H100["jax"]]
    assert found[0].launch == "registers 184, shared memory 49.2 kB, grid 128x1x1, block 64x1x1"
    assert found[2].name == "kernel sort"
    assert [(done.name, done.nbytes) for done in found[-2:]] == [
        ("copy to the device", 4000),
        ("copy to the host", 2**20),
    ]


def test_cupti_on_an_h100():
    records = [SimpleNamespace(**fields) for fields in H100["cupti"]]
    library = SimpleNamespace(
        ActivityKind=IntEnum("Kind", {record.kindname: record.kind for record in records}),
        ActivityMemcpyKind=IntEnum("Copy", {"DTOH": 2}),
        CallbackDomain={"DRIVER_API": 1, "RUNTIME_API": 2},
        get_callback_name=lambda _, cbid: next(
            r.fn for r in records if vars(r).get("cbid") == cbid
        ),
    )
    kernel, copy, memset = filter(None, (cupti._activity(library, record) for record in records))
    assert (kernel.name, copy.name, memset.name) == (
        "kernel tconv",
        "copy to the host",
        "kernel memset",
    )
    assert kernel.launch == "registers 16, shared memory 256 B, grid 4x1x1, block 128x1x1"
    mangled = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_21CUDAFunctorOnSelf_addIfEESt5arrayIPcLm2EEEEviT0_T1_"  # noqa: E501
    assert activity.kernel_name(cupti._demangled(mangled)) == "vectorized_elementwise_kernel"


def test_cupti_has_one_session_and_notices_a_launch_with_no_record(monkeypatch):
    kinds, moments, opened = IntEnum("Kind", cupti._KINDS), iter(range(10, 99, 10)), []
    kernel = next(fields for fields in H100["cupti"] if "grid_x" in fields)

    def record(kind, start, number, function=""):
        own = {"kind": kinds[kind], "start": start, "end": start + 1, "correlation_id": number}
        return SimpleNamespace(**kernel | own, cbid=function)

    records = [record("DRIVER", start, start, "cuLaunchKernel") for start in (11, 35, 41)]
    records += [record("CONCURRENT_KERNEL", start + 2, start) for start in (11, 35)]
    records += [record("DRIVER", start, start, "cuCtxSynchronize") for start in (15, 25)]
    library = SimpleNamespace(
        ActivityKind=kinds,
        CallbackDomain={"DRIVER_API": 1},
        get_callback_name=lambda _, function: function,
        get_timestamp=lambda: next(moments),
        activity_register_callbacks=lambda _, take: opened.append(take),
        activity_flush_all=lambda _: opened[0](records),
        activity_enable=id,
        activity_disable=id,
    )
    monkeypatch.setattr(cupti, "import_vendor", lambda *_: library)
    source, calls = cupti.source(), []
    with source.session():
        for _ in range(2):
            with source.record(lambda: None) as found:
                calls.append(found)
    names = [[done.name for done in call] for call in calls]
    assert (names, len(opened)) == ([["kernel tconv", "sync cuCtxSynchronize"], ["lost"]], 1)


def test_a_kernel_of_a_hip_graph_has_no_grid():
    def bare(event):
        facts = {k: v for k, v in (event.get("args") or {}).items() if k not in ("grid", "block")}
        return event | {"args": facts}

    found = list(torch.cuda_activities(list(map(bare, H100["torch"]))))
    assert sum(done.total == "launches" for done in found) == 8


def test_cupti_counts_a_copy_between_gpus():
    library = SimpleNamespace(
        ActivityKind=IntEnum("Kind", {"MEMCPY2": 22}),
        ActivityMemcpyKind=IntEnum("Copy", {"PTOP": 10}),
    )
    copy = cupti._activity(library, SimpleNamespace(kind=22, copy_kind=10, start=0, end=9, bytes=8))
    assert (copy.total, copy.nbytes, "MEMCPY2" in cupti._KINDS) == ("copies", 8, True)


def test_watched_figures_fail_on_the_real_device_and_reach_the_report(project):
    source = """
    @pytest.mark.gpuperf(devices=["opencl"], watch=["launches"], tolerance="900%", max_time=0)
    def test_a(gpu_device, gpu_timer):
        x = gpu_device.put(np.ones(99, "float32"))
        gpu_timer(lambda: {})
    """
    project.use_real_clock()
    imports = "import numpy as np, pytest\n"
    project.write("test_it.py", imports + textwrap.dedent(source).format("x * 2"))
    assert project.update().status == 0
    project.write("test_it.py", imports + textwrap.dedent(source).format("x * 2 * 3"))
    outcome = project.gate("--gpuperf-profile")
    assert outcome.verdicts == {"a[opencl]": "regressed"}
    assert "launches 1 -> 2 (1 more of kernel axpb)" in outcome
    assert "launches 2, copies 0, syncs 0" in outcome


def test_a_first_call_is_timed_alone_with_empty_caches_on_both_sides(project):
    source = """
    import pathlib
    @pytest.mark.gpuperf(watch=["first_call"])
    def test_a(gpu_timer):
        cache = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
        gpu_timer(lambda: spend(1) if cache.exists() else (cache.mkdir(), spend({})))
    """
    project.env["TRITON_CACHE_DIR"] = str(project.scratch)
    project.tests(source.format(100))
    project.commit()
    project.tests(source.format(2000))
    assert "first call 100 ms -> 2.00 s, 20.0x, over" in project.gate("--gpuperf-against=HEAD")


def test_a_stall_in_one_function_does_not_shrink_the_others():
    def call(helper_s, other_s):
        return [activity.Activity("helper", helper_s), activity.Activity("other", other_s)]

    source, calls = python.source(4), [call(3, 1), call(0.1, 3.9), call(3, 1)]
    assert activity.profile_of(calls, source.totals, source.typical).parts["helper"].seconds == 3


def test_each_reader_of_cupti_gets_a_process_of_its_own(project):
    project.write(
        "conftest.py",
        """
    from contextlib import nullcontext
    from scripted import PROCESS
    from pytest_gpuperf.profiling.activity import Activity, Source
    from pytest_gpuperf.timing import under_profilers
    def sources(stopwatch):
        record = lambda wait: nullcontext([Activity(f"kernel in {PROCESS}", 1)])
        return [Source(record, cupti_reader=stopwatch.dtype)]
    under_profilers._sources = sources
    """,
    )
    project.tests("""
    def test_a(gpu_timer):
        for name, dtype in zip("xyz", ["float32", "float16", "float32"]):
            gpu_timer(lambda: np.full(1, spend(1), dtype), name=name)
    """)
    results = project.gate("--gpuperf-profile").results
    x, y, z = (max(results[f"a {name}"]["profile"]["parts"]) for name in "xyz")
    assert x == z != y


@pytest.mark.parametrize(("every", "most"), [(5, 1), (10, 1), (20, 0)])
def test_what_only_some_calls_do_is_counted_unless_it_happens_once(every, most):
    kernel, wait = (activity.Activity(name, total=name) for name in ("launches", "syncs"))
    calls = [[kernel, wait] if call % every == 4 else [kernel] for call in range(20)]
    found = activity.profile_of(calls, ["syncs"])
    assert (found.totals["syncs"], found.most["syncs"]) == (0, most)
