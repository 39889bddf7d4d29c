"""Leaving out the samples that another job spoiled."""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import psutil
import pytest

from pytest_gpuperf.devices import cgroup
from pytest_gpuperf.timing import contention as counters
from pytest_gpuperf.timing.contention import Contention
from pytest_gpuperf.timing.samples import Sample, Samples
from pytest_gpuperf.timing.stopwatch import Reading


@dataclass
class ScriptedContention:
    share: float
    has_helpers: bool = False
    ran_commands: bool = False

    def load(self):
        return self.share

    def await_helpers(self):
        pass

    def helpers_waited(self, began, ended):
        return False


def unspoiled(laps, contention):
    """Each lap is its milliseconds of work, and of waiting."""
    samples = Samples()
    for work, waited in laps:
        took_s = (work + waited) / 1000
        reading = Reading(took_s, took_s, span=(0, took_s), waited_s=waited / 1000)
        samples.by_clock["host"].append(Sample(took_s, reading, 0))
    kept = samples.unspoiled(contention, least=3, on_gpu=False)
    return [round(1000 * seconds, 6) for seconds in kept.seconds("host")], kept.spoiled


def test_one_thread_is_timed_less_its_waiting_so_that_a_long_call_still_counts():
    laps = [(1, 0), (1, 6), (20, 40)]
    assert unspoiled(laps, ScriptedContention(0.8)) == ([1, 1, 20], set())


def test_several_threads_keep_only_the_laps_in_which_none_waited():
    busy = ScriptedContention(0.8, has_helpers=True)
    assert unspoiled([(1, 0)] * 3 + [(1, 6)], busy) == ([1, 1, 1], set())
    assert unspoiled([(1, 0)] + [(1, 6)] * 3, busy)[1] == {"host"}


def test_code_that_crowds_itself_out_has_no_excuse():
    assert unspoiled([(1, 6)] * 3, ScriptedContention(0, has_helpers=True)) == ([7, 7, 7], set())


def test_commands_that_came_and_went_cannot_be_vouched_for():
    assert unspoiled([(1, 0)] * 3, ScriptedContention(0.8, ran_commands=True))[1] == {"host"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the counters")
def test_the_real_counters_see_other_jobs_on_our_core():
    """Jobs that outlive their parent are no part of this process's family."""
    core, seen = min(os.sched_getaffinity(0)), {}
    spin = f"""
import os, time
if not os.fork():
    os.sched_setaffinity(0, [{core}]); os.setsid(); print(os.getpid(), flush=True); os.close(1)
    end = time.time() + 30
    while time.time() < end: pass
"""

    def work():
        os.sched_setaffinity(0, [core])
        with closing(Contention(None)) as contention:
            contention.start()
            before_s = contention.waited_s()
            sum(range(20_000_000))
            seen.update(load=contention.load(), waited_s=contention.waited_s() - before_s)

    jobs = [int(subprocess.check_output([sys.executable, "-c", spin])) for _ in range(4)]
    try:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    finally:
        for job in jobs:
            os.kill(job, 9)
    assert seen["load"] > 1 / 3
    assert seen["waited_s"] > 0.05


@pytest.fixture
def scripted_load(monkeypatch, tmp_path):
    """The load and its taker after 100 s, in which each core was idle and stolen for its shares."""

    def load(rows, affinity, throttled=0.0, has_helpers=False):
        clock = SimpleNamespace(s=0.0)
        (tmp_path / "stat").write_text("cpu 1\n" + "".join(f"cpu{n} 1\n" for n in rows))

        def cpu_times(percpu):
            return [
                SimpleNamespace(idle=idle * clock.s, iowait=0, steal=steal * clock.s)
                for idle, steal in rows.values()
            ]

        quota = SimpleNamespace(throttled_s=lambda: throttled * clock.s)
        monkeypatch.setattr(counters, "_STAT", tmp_path / "stat")
        monkeypatch.setattr(counters, "time", SimpleNamespace(monotonic=lambda: clock.s))
        monkeypatch.setattr(Contention, "has_helpers", has_helpers)
        monkeypatch.setattr(cgroup, "quota", lambda: quota)
        monkeypatch.setattr(psutil, "cpu_times", cpu_times)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: affinity)
        with closing(Contention(None)) as found:
            found.start()
            clock.s = 100.0
            return round(found.load(), 1), found.taker, found.exceeds_quota

    return load


IDLE, BUSY = (1, 0), (0, 0)


def test_cores_are_found_however_they_are_numbered(scripted_load):
    assert scripted_load({0: IDLE, 1: IDLE}, {8, 9})[0] == 0
    assert scripted_load({0: BUSY, 2: IDLE, 3: BUSY}, {2})[0] == 0
    assert scripted_load({0: IDLE, 2: BUSY, 3: IDLE}, {2})[:2] == (1, "other jobs")


def test_stolen_time_and_a_quota_count_though_most_cores_are_idle(scripted_load):
    cores = dict.fromkeys(range(8), IDLE)
    assert scripted_load(cores | {0: (0, 0.4)}, {*cores})[:2] == (0.4, "other virtual machines")
    assert scripted_load(cores, {*cores}, throttled=0.5)[:2] == (0.5, "the container's quota")
    assert scripted_load(cores, {*cores}, throttled=0.5, has_helpers=True)[::2] == (0, True)


def test_time_off_the_core_is_waiting_unless_the_thread_slept(monkeypatch):
    with closing(Contention(None)) as found:
        found.start()
        before_s = found.waited_s()
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 100)
        monkeypatch.setattr("resource.getrusage", lambda _: SimpleNamespace(ru_nvcsw=sleeps))
        sleeps = found._last[2]
        assert found.waited_s() - before_s == pytest.approx(100, abs=20)
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 100)
        sleeps += 1
        assert found.waited_s() - before_s == pytest.approx(100, abs=20)


@pytest.mark.parametrize(
    "files",
    [
        {"own": "0::/pod/box", "pod/box/cpu.max": "max 100000", "pod/cpu.max": "150000 100000"}
        | {"pod/cpu.stat": "nr_throttled 9\nthrottled_usec 2000000"},
        {"own": "3:cpu,cpuacct:/docker/abc", "cpu,cpuacct/cpu.stat": "throttled_time 2000000000"}
        | {"cpu,cpuacct/cpu.cfs_quota_us": "150000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
    ],
)
def test_a_quota_is_found_in_both_versions_of_cgroups(tmp_path, files):
    for name, text in files.items():
        path = tmp_path / ("proc/self/cgroup" if name == "own" else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    quota = cgroup.quota(tmp_path)
    assert (quota.cores, quota.throttled_s()) == (1.5, pytest.approx(2))
