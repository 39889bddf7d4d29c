"""`ranks=N`, on the scripted clock and with real `torch.distributed`."""

import psutil
import pytest

from pytest_gpuperf.model import Trial
from pytest_gpuperf.processes import ranks
from pytest_gpuperf.timing.figures import Metrics

UNEVEN = """
    import socket
    socket.setdefaulttimeout(60)  # it must not reach the links between the ranks
    @pytest.mark.gpuperf(ranks=2)
    def test_a(gpu_timer):
        assert gpu_timer(lambda: spend([1, {}][int(os.environ["RANK"])]))
"""


@pytest.mark.slow
def test_a_lap_lasts_as_long_as_its_slowest_rank_which_a_failure_names(project):
    project.env["TMPDIR"] = str(project.write(f"../{'long' * 30}/kept", "").parent)  # for a socket
    project.record(UNEVEN.format(2))
    assert project.recorded_ms() == {"a": 2}
    project.commit()
    project.tests(UNEVEN.format(3))
    result = project.gate().results["a"]
    assert (result["verdict"], result["judged_by"]) == ("regressed", "pairs")
    assert result["causes"][0] == "rank 1 is the slowest: 3.00 ms, and the next 1.00 ms"


def test_memory_is_that_of_the_fullest_rank(project):
    project.tests("""
        @pytest.mark.gpuperf(ranks=2, watch=["memory"], min_time=0)
        def test_a(gpu_timer):
            assert os.environ["TORCHELASTIC_RUN_ID"] and os.environ["GROUP_WORLD_SIZE"] == "1"
            gpu_timer(lambda: spend(np.ones([1, 10**6][int(os.environ["RANK"])])[0].item()))

        @pytest.mark.gpuperf(ranks=100_000)
        def test_b(gpu_timer): pass
    """)
    outcome = project.gate()
    assert outcome.results["a"]["measurement"]["peak_memory_bytes"] >= 8e6
    assert "ranks: expected a whole number from 1 up to the limit of 128" in outcome


def test_each_figure_comes_from_the_rank_where_it_was_worst(timer):
    def trial(loss, speed, budget, *, is_last=False):
        timer.measurements.clear()
        metric = Metrics(timer)
        metric("loss", loss)
        metric("speed", speed, better="higher")
        metric("size", loss, budget=budget)
        if is_last:
            metric("last stage", 7)
        return Trial(id="a", measurements=list(timer.measurements.values()))

    worst = ranks.worst_of([trial(2, 9, 1), trial(3, 8, 5, is_last=True)])
    found = {each.timer: each.value for each in worst.measurements}
    assert found == {"loss": 3, "speed": 8, "size": 2, "last stage": 7}
    assert worst.room is None
    timer.load(int, requests=100)
    assert (
        ranks.worst_of([worst, Trial(id="a", measurements=[timer.measurements["load.p50"]])]).room
        == 1
    )


def test_errors_kept_memory_and_streams_are_those_of_the_worst_rank(timer, spend):
    def trial(errors, nbytes, length):
        timer.measurements.clear()
        timer(lambda: spend(0.001))
        timer.load(lambda: (spend(0.001) for _ in range(length)), requests=100)
        main, p50, *_ = timer.measurements.values()
        main.peak_memory_bytes, main.kept_memory_bytes = 2 * nbytes, nbytes
        return Trial(id="a", measurements=[main, p50], errors=errors)

    worst = ranks.worst_of([trial([1e-9, 1e-7], 10, 9), trial([1e-3], 50, 3)])
    main, p50 = worst.measurements
    assert worst.errors == [1e-9, 1e-3]
    assert (main.peak_memory_bytes, main.kept_memory_bytes) == (100, 50)
    assert (p50.value, p50.figures["tokens"]) == (pytest.approx(0.009), 3)


def test_a_rank_that_fails_dies_or_hangs_ends_them_all(project):
    project.ini(gpuperf_timeout="8s")
    project.tests("""
        def sleeps(): time.sleep(999)

        @pytest.mark.gpuperf(ranks=2)
        @pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: os._exit(9), sleeps])
        def test_a(gpu_timer, fault):
            gpu_timer(fault if os.environ["RANK"] == "1" else int)
    """)
    outcome = project.gate()
    assert "3 failed" in outcome
    assert "rank 1 failed: ZeroDivisionError" in outcome
    assert "rank 1 crashed with exit status 9" in outcome
    assert "hung for 8.00 s" in outcome
    assert "in sleeps" in outcome
    assert not any(map(psutil.pid_exists, project.pids()))


def test_too_few_cards_is_a_skip_that_a_strict_run_reports(project):
    project.use_gpus(1)
    project.tests(UNEVEN.format(1).replace("ranks=2", "ranks=2, devices=['cuda']"))
    outcome = project.gate("--gpuperf-strict", "-rs")
    assert outcome.status == 1
    assert "its 2 ranks each need a card, and there are 1" in outcome
    assert "more ranks than there are cards" in outcome


def test_under_torchrun_it_stops_at_once(project):
    project.tests(a=1)
    outcome = project.gate(RANK="0", WORLD_SIZE="4")
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert "gpuperf(ranks=4)" in outcome


@pytest.mark.slow
def test_the_rank_that_keeps_a_real_collective_waiting_is_found(project):
    project.use_real_clock()
    project.write(
        "test_it.py",
        """
        import time, pytest, torch, torch.distributed as dist

        @pytest.fixture(scope="session")
        def rank():
            dist.init_process_group("gloo")
            yield dist.get_rank()
            dist.destroy_process_group()

        @pytest.mark.gpuperf(ranks=2, max_time=0)
        def test_a(gpu_timer, rank):
            def work(x):
                time.sleep(0.1 * rank)
                dist.all_reduce(x)

            gpu_timer(work, inputs=lambda: (torch.ones(9),), expect=lambda x: 2 * x)
        """,
    )
    result = project.gate().results["a"]
    first, second = result["measurement"]["ranks_s"]
    assert result["now_s"] >= 0.1
    assert first < second >= 0.1
