"""A strict run is green only if it checked its tests, however it ends."""

import pytest

EXIT = "import pytest\ndef {}: pytest.exit('no GPU', returncode=0)"


@pytest.mark.parametrize(
    "conftest",
    [
        EXIT.format("pytest_configure()"),
        EXIT.format("pytest_sessionstart()"),
        EXIT.format("pytest_runtest_setup(item)"),
        EXIT.format("pytest_runtest_teardown(item)"),
        EXIT.format("pytest_sessionfinish()"),
        "def pytest_sessionfinish(session): session.exitstatus = 0",
    ],
)
def test_no_plugin_turns_a_strict_run_green(project, conftest):
    project.recorded(a=1, b=1)
    project.tests(a=1, b=3)
    project.write("conftest.py", conftest)
    assert project.gate(CI="true").status == 1


def test_a_run_that_only_lists_tests_is_not_a_gate(project):
    project.tests(a=1)
    for option in ("--collect-only", "--fixtures", "--setup-plan"):
        assert project.gate(option, CI="true").status == 0


def test_a_reference_that_fails_only_in_a_fresh_process_fails_the_run(project):
    project.tests("""
    @pytest.mark.gpuperf(variant="{way}", reference="plain", speedup=2)
    @pytest.mark.parametrize("way", ["plain", "fast"])
    def test_job(gpu_timer, way):
        gpu_timer(lambda: spend(4 if way == "plain" else 1 if PROCESS else 3))
        assert way == "fast" or not PROCESS
    """)
    outcome = project.gate()
    assert outcome.status == 1
    assert "test_job[plain]: a fresh process failed" in outcome


@pytest.mark.parametrize(
    "split",
    [
        "-ktest_{}",
        pytest.param("test_{}.py", marks=pytest.mark.slow),
        pytest.param("--only={}", marks=pytest.mark.slow),
    ],
)
def test_merge_misses_a_shard_against_a_ref(project, split):
    project.write(
        "conftest.py",
        """
    def pytest_addoption(parser): parser.addoption("--only", default="")
    def pytest_collection_modifyitems(config, items):
        items[:] = [item for item in items if item.name.endswith(config.option.only)]
    """,
    )
    project.ini(addopts="-m 'not skipif'")
    left_out = "@pytest.mark.skipif(False, reason='')\ndef test_left_out(gpu_timer): pass\n"
    project.tests(left_out, file="test_a.py", a=1)
    project.tests(file="test_b.py", b=1)
    project.commit()
    for name in "ab":
        project.gate("--gpuperf-against=main", split.format(name), save=name, CI="true")
    assert project.gpuperf("merge", "../a", "../b").status == 0
    assert "did not run: test_b.py::test_b." in project.gpuperf("merge", "../a")
