"""Leaving out the samples that another job spoiled."""

import os
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass

import pytest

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
