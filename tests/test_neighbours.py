"""Fresh processes beside a project's own fixtures, files and habits."""

import os
import signal
import time

import psutil
import pytest

AGAINST = "--gpuperf-against=main"
HOLDS = """
import fcntl
@pytest.fixture(scope="session")
def service():
    with open("{lock}", "w") as file:
        fcntl.flock(file, {flags})
        yield
def test_a(gpu_timer, service): gpu_timer(lambda: spend(1))
"""


@pytest.mark.parametrize(
    "flags",
    [pytest.param("fcntl.LOCK_EX", marks=pytest.mark.slow), "fcntl.LOCK_EX | fcntl.LOCK_NB"],
)
def test_a_fixture_that_only_one_process_can_hold_gets_its_sides_in_turn(project, flags):
    project.tests(HOLDS.format(lock=project.scratch / "held", flags=flags))
    project.commit()
    outcome = project.gate(AGAINST, "--gpuperf-strict")
    assert (outcome.status, outcome.results["a"]["judged_by"]) == (0, "pairs")
    assert "one side after the other" in outcome


def test_odd_files_and_habits_do_not_disturb_a_clean_comparison(project):
    project.write(os.fsdecode(b"caf\xe9.txt"), "")
    project.write(".gitignore", "data")
    project.write("data/keys.sorted.bin", "x" * 64)
    project.ini(gpuperf_build='ln -s "$GPUPERF_TREE/data" data; mkdir -p ro/ro; chmod -R a-w ro')
    project.tests(
        """
    KEYS = np.memmap("data/keys.sorted.bin", mode="r")
    def test_changes_path(): os.environ["PATH"] = "/nowhere"
    """,
        a=1,
    )
    project.commit()
    scratch = project.write("tmp/kept", "").parent
    project.write("shard.txt", "-k\ntest_\n")
    outcome = project.gate(AGAINST, "@shard.txt", "--gpuperf-strict", TMPDIR=str(scratch))
    assert (outcome.status, outcome.verdicts) == (0, {"a": "pass"})
    assert not list(scratch.glob("gpuperf-*"))


def test_a_process_that_a_test_forked_does_not_hold_the_run_up(project):
    project.recorded(a=1)
    project.tests("""
    import multiprocessing
    def test_a(gpu_timer): gpu_timer(lambda: spend(1 if PROCESS else 2))
    def test_forks():
        fork = multiprocessing.get_context("fork")
        fork.Process(target=time.sleep, args=[999], daemon=True).start()
    """)
    assert project.gate("-x").status == 0


def test_plugin_objects_of_pytest_main_are_named_when_a_fresh_process_misses_them(project):
    project.tests("def test_a(gpu_timer, size): gpu_timer(lambda: spend(size))")
    plugin = "type('Mine', (), {'size': pytest.fixture(name='size')(lambda self: 1)})()"
    script = (
        f"import pytest; pytest.main(['--gpuperf-update', '-o', 'gpuperf_processes=2'], [{plugin}])"
    )
    assert "given to pytest.main()" in project.call("python", "-c", script)


def test_a_full_disk_is_named(project):
    project.write("large.bin", "x" * 2_000_000)
    project.tests(a=1)
    project.commit()
    outcome = project.call("sh", "-c", f"ulimit -f 1000; pytest {AGAINST}")
    assert "point TMPDIR at another folder" in outcome
    assert "Traceback" not in outcome


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_fixtures_are_torn_down_and_nothing_is_left_behind(project, ending):
    services = project.write("../services/kept", "").parent
    project.tests(f"""
    @pytest.fixture(scope="session")
    def service():
        import threading
        for _ in range(8):  # any of them may be handed the signal when a paused side resumes
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        open(mark := f"{services}/{{PROCESS}}", "w").close()
        yield
        os.remove(mark)
    def test_a(gpu_timer, service):
        while PROCESS and "GPUPERF_SITE" not in os.environ:
            open("waiting", "w").close()
        gpu_timer(lambda: spend(1))
    """)
    project.commit()
    process = project.start("pytest", AGAINST)
    while not (project.path / "waiting").exists() and process.poll() is None:
        time.sleep(0.05)
    children = psutil.Process(process.pid).children()
    process.send_signal(ending)
    process.communicate()

    def left():
        alive = [c for c in children if c.is_running() and c.status() != psutil.STATUS_ZOMBIE]
        return [*alive, *(project.scratch / "tmp").glob("gpuperf-*"), *services.glob("[0-9]*")]

    deadline = time.monotonic() + 30
    while left() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(children) == 5
    assert not left()
