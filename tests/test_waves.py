"""Which processes start together, and what becomes of those that cannot."""

import socket
from itertools import count, cycle

import pytest
from msgspec.structs import replace

from pytest_gpuperf.devices import cgroup
from pytest_gpuperf.processes.messages import Finished
from pytest_gpuperf.schedule.case import Case
from pytest_gpuperf.schedule.crew import PairResult

from .engine import OldCode, settle, suite_of, trial_of
from .records import TRIAL, baseline, entry, measurement


def passed(taken):
    return Finished("passed", trial=trial_of(taken))


def waves(*now, answer=None, old_code=None, room=None, at_once=48, **options):
    """The results, crew and terminal of tests that once took a second, and now take so long."""
    trials = [replace(TRIAL, id=f"t{n}", address=f"t{n}", room=room) for n in range(len(now))]
    cases = [Case(trial_of(taken, trial)) for taken, trial in zip(now, trials, strict=True)]
    entries = [entry(1, 1, 1, id=trial.id) for trial in trials]
    suite = suite_of(cases[0], baseline(*entries), profiles="none", **options)
    for case in cases[1:]:
        suite.add(case)

    def as_at_first(kind, case):
        return PairResult(passed(case.trial), None if kind == "process" else passed(1))

    crew, lines = settle(suite, cases, answer or as_at_first, old_code, at_once=at_once)
    return [result for case in cases for result in suite.results(case)], crew, lines


def sizes(crew):
    return [sum(group.size for group in wave.groups) for wave in crew.waves]


@pytest.mark.parametrize(
    ("now", "options", "expected"),
    [
        (1, {}, []),
        (2, {}, [8]),
        (1.1, {}, [4, 4]),
        (2, {"at_once": 5}, [4, 4]),
        (2, {"room": 2}, [2, 2, 2, 2]),
        (1, {"mode": "update", "processes": 5}, [4]),
    ],
)
def test_a_wave_has_what_the_verdict_will_probably_need_if_that_fits(now, options, expected):
    assert sizes(waves(now, **options)[1]) == expected


@pytest.mark.parametrize("limit", [{"at_once": 1}, {"room": 0}])
def test_sides_that_do_not_fit_together_run_as_old_new_new_old(limit):
    (result,), crew, _ = waves(2, **limit)
    assert [wave.first_side for wave in crew.waves][:4] == ["old", "new", "old", "new"]
    assert (result.verdict, result.judged_by) == ("regressed", "pairs")


def test_pairs_that_were_started_in_vain_take_no_turns():
    (result,), crew, _ = waves(2, answer=lambda *_: PairResult(passed(1), passed(1)))
    assert (result.verdict, sizes(crew), crew.served) == ("pass", [8], ["full pair", "pair"])


def test_entries_of_ten_commits_are_served_in_one_wave():
    class TenCommits(OldCode):
        def side_for(self, case, timer):
            return sides[case.trial.id]

    sides = {f"t{n}": OldCode() for n in range(10)}
    results, crew, _ = waves(*[2] * 10, old_code=TenCommits())
    assert ({result.verdict for result in results}, sizes(crew)) == ({"regressed"}, [44])


@pytest.mark.parametrize(("collision", "later"), [("memory", None), ("resource", "old")])
def test_only_the_test_that_collides_gets_fewer_processes(collision, later):
    def answer(kind, case):
        if case.trial.id == "t0" and next(attempts) == 0:
            return PairResult(Finished("failed", "taken", collision=collision), passed(1))
        return PairResult(passed(case.trial), passed(1))

    attempts = count()
    results, crew, _ = waves(2, 2, answer=answer)
    assert [result.verdict for result in results] == ["regressed"] * 2
    assert (sizes(crew)[:2], crew.waves[1].first_side) == ([8, 2], later)
    assert {case.trial.id for wave in crew.waves[1:] for case in wave.cases} == {"t0"}


def test_a_failure_of_the_new_side_is_the_tests_and_one_of_the_old_costs_the_pair():
    def fails_on(side):
        wrong = Finished("failed", "41 != 42", TRIAL)
        sides = (wrong, passed(1)) if side == "new" else (passed(2), wrong)
        return waves(2, answer=lambda kind, _: PairResult(*sides[: 1 + ("pair" in kind)]))[0][0]

    assert (fails_on("new").verdict, "41 != 42" in fails_on("new").reason) == ("failed", True)
    assert (fails_on("old").verdict, fails_on("old").judged_by) == ("regressed", "entry")


def test_work_on_a_test_stops_once_it_is_red():
    def trial(slow, unsure):
        return replace(TRIAL, measurements=[measurement(slow), measurement(unsure, timer="other")])

    case, unsure = Case(trial(2, 1)), cycle([1.06, 1.04])
    suite = suite_of(case, mode="against", profiles="none")
    crew, _ = settle(
        suite, [case], lambda *_: PairResult(passed(trial(2, next(unsure))), passed(trial(1, 1)))
    )
    red, other = suite.results(case)
    assert (red.verdict, other.verdict, len(crew.served)) == ("regressed", "inconclusive", 4)
    assert "its test is red in any case" in other.reason


def test_the_first_pair_gives_something_to_read():
    assert waves(2)[2] == [
        "comparing 1 test in 4 pairs",
        "t0: 1.00 s -> 2.00 s, +100.0% (provisional; 3 more pairs would confirm it)",
    ]


def test_a_containers_limit_on_memory_counts(tmp_path):
    files = {"proc/self/cgroup": "0::/job", "sys/fs/cgroup/job/memory.max": "1000"}
    for name, text in (files | {"sys/fs/cgroup/job/memory.stat": "anon 300\nfile 600"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup.free_bytes(tmp_path) == 700


def test_from_its_first_call_on_a_timer_has_the_machine_to_itself(project):
    project.ini(gpuperf_processes=3)
    project.tests(f"""
    import psutil, subprocess
    @pytest.fixture
    def server():
        with subprocess.Popen(["sleep", "600"], start_new_session=True) as child:
            yield
            child.kill()
    def work():
        others = set(psutil.Process(os.getppid()).children(recursive=True)) if PROCESS else set()
        others -= {{psutil.Process(), *psutil.Process().children()}}
        alive = [p for p in others if "cleanup" not in " ".join(p.cmdline())]
        with open("{project.scratch}/seen", "a") as log:
            log.writelines(p.status() + "\\n" for p in alive)
        return spend(20)
    def test_a(gpu_timer, server): gpu_timer(work)
    """)
    assert project.update().status == 0
    seen = (project.scratch / "seen").read_text().split()
    assert seen.count("stopped") > 0.9 * len(seen) > 0  # a signal takes a moment to arrive


def test_a_wrong_answer_in_a_process_that_was_not_needed_still_fails(project):
    project.recorded(a=1)
    project.commit()
    project.tests("""
    def test_a(gpu_timer):
        gpu_timer(lambda: spend(1 if PROCESS else 2))
        assert not PROCESS or gpu_timer.measurements["main"].probes_s, "wrong"
    """)
    assert "a fresh process failed: AssertionError: wrong" in project.gate()


def test_a_port_that_the_system_chose_keeps_no_processes_apart(project):
    project.tests("import socket\nSERVER = socket.create_server(('127.0.0.1', 0))", a=1)
    project.tests("def test_waits(): time.sleep(2)", file="test_a.py")
    project.commit()
    outcome = project.gate("--gpuperf-against=HEAD")
    assert (outcome.verdicts, outcome.processes) == ({"a": "pass"}, 5)


def test_a_fixed_port_is_not_shared_even_if_the_second_server_fails_unseen(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.tests(f"""
    import contextlib, socket
    @pytest.fixture
    def server():
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                stack.enter_context(socket.create_server(("127.0.0.1", {port})))
            yield
    def test_a(gpu_timer, server): gpu_timer(lambda: spend(1))
    """)
    project.commit()
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.verdicts == {"a": "pass"}
    assert "(it listens on a fixed port)" in outcome
