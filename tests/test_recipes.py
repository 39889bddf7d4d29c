"""The commands of the CI recipes, on a scratch repository with a scripted GPU."""

import pytest
import yaml

from .project import ROOT

TEST = """
import cupy
def test_{name}(gpu_device, gpu_timer):
    assert gpu_timer(lambda: cupy._enqueue({ms}) or 1) > {least}
"""


def gate_command(recipe):
    def load(name):
        return yaml.safe_load((ROOT / "docs" / "recipes" / f"{name}.yml").read_text())

    service, mode = recipe.split("-")
    if service == "gitlab":
        return "\n".join(load("gitlab-ci")[mode]["script"])
    return next(
        s["run"] for s in load(recipe)["jobs"]["gpuperf"]["steps"] if s.get("name") == "Gate"
    )


@pytest.mark.parametrize("mode", ["baseline", "against"])
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_only_a_clean_or_accepted_change_goes_green(project, service, mode):
    def change(name="a", ms=1, least=0):
        project.tests(TEST.format(name=name, ms=ms, least=least))

    def job(**env):
        command = gate_command(f"{service}-{mode}")
        env |= {"CI": "true", "BASE": "main", "CI_MERGE_REQUEST_DIFF_BASE_SHA": "main"}
        return project.call("bash", "-eo", "pipefail", "-c", command, **env)

    project.use_gpus()
    change()
    if mode == "baseline":
        project.pytest("--gpuperf-update")
    project.commit()
    project.git("switch", "--create", "topic")
    assert job().status == 0
    assert job(FAKE_GPUS="").status != 0
    # The two services run the same pytest command, so one of them tries every kind of fault.
    faults = [{"least": 5}, {"name": "renamed"}] if service == "github" else []
    for bad in (*faults, {"ms": 2}):
        change(**bad)
        assert job().status == 1

    if mode == "baseline":
        assert project.gpuperf("accept", "gpuperf.json").status == 0
    else:
        project.git("commit", "--all", "--message=Do more\n\nGpuperf-Allow: test_a")
    assert job().status == 0
    assert (project.path / "gpuperf.html").exists()
