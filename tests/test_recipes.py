"""The commands of the CI recipes, on a scratch repository with a scripted GPU."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from .project import ROOT

TEST = """
import cupy
def test_{name}(gpu_device, gpu_timer):
    assert gpu_timer(lambda: cupy._enqueue({ms}) or 1) > {least}
"""


def load(name):
    return yaml.safe_load((ROOT / "docs" / "recipes" / f"{name}.yml").read_text())


def step(recipe, name):
    steps = (step for job in load(recipe)["jobs"].values() for step in job["steps"])
    return next(step["run"] for step in steps if step.get("name") == name)


def gate_command(recipe):
    service, mode = recipe.split("-")
    if service == "gitlab":
        return "\n".join(load("gitlab-ci")[mode]["script"])
    return step(recipe, "Gate")


def shell(project, command, **env):
    return project.call("bash", "-eo", "pipefail", "-c", command, **env)


@pytest.mark.parametrize("mode", ["baseline", pytest.param("against", marks=pytest.mark.slow)])
@pytest.mark.parametrize("service", ["github", pytest.param("gitlab", marks=pytest.mark.slow)])
def test_only_a_clean_or_accepted_change_goes_green(project, service, mode):
    def change(name="a", ms=1, least=0):
        project.tests(TEST.format(name=name, ms=ms, least=least))

    def job(**env):
        command = gate_command(f"{service}-{mode}")
        env |= {"CI": "true", "BASE": "main", "CI_MERGE_REQUEST_DIFF_BASE_SHA": "main"}
        return shell(project, command, **env)

    project.use_gpus()
    change()
    if mode == "baseline":
        project.pytest("--gpuperf-update")
    project.commit()
    project.git("switch", "--create", "topic")
    # The two services run the same pytest command, so one of them tries every kind of change.
    faults = [{"least": 5}, {"name": "renamed"}] if service == "github" else []
    if faults:
        assert job().status == 0
        assert job(FAKE_GPUS="").status != 0
    for bad in (*faults, {"ms": 2}):
        change(**bad)
        assert job().status == 1

    if mode == "baseline":
        assert project.gpuperf("accept", "gpuperf.json").status == 0
    else:
        project.git("commit", "--all", "--message=Do more\n\nGpuperf-Allow: test_a<=150%")
    assert job().status == 0
    assert (project.path / "gpuperf.html").exists()


@pytest.mark.parametrize("recipe", ["against", "baseline", "comment", "history", "uv"])
def test_the_gpu_machine_gets_no_fork_and_no_token_that_can_write(recipe):
    workflow = load(f"github-{recipe}")
    (job,) = (job for job in workflow["jobs"].values() if "self-hosted" in job["runs-on"])
    assert job.get("permissions", workflow["permissions"]) == {"contents": "read"}
    if recipe != "history":
        assert workflow[True] == ["pull_request", "merge_group"]  # YAML reads the key `on` as true
        guard = job["steps"][0]
        assert guard["if"].startswith("github.event_name == 'pull_request' &&")
        assert "head.repo.full_name != github.repository" in guard["if"]
        assert guard["run"].endswith("exit 1\n")


def test_runs_are_kept_on_a_branch_and_drawn(project):
    project.use_gpus()
    project.tests(TEST.format(name="a", ms=1, least=0))
    project.commit()
    project.git("init", "--bare", "../origin")
    project.git("remote", "add", "origin", project.scratch / "origin")
    temp = project.scratch / "runner"
    for _ in range(2):
        project.git("commit", "--allow-empty", "--message=Change")
        commit = project.git("rev-parse", "HEAD").strip()
        env = {"GITHUB_SHA": commit, "GITHUB_RUN_ATTEMPT": "1", "RUNNER_TEMP": str(temp)}
        shutil.rmtree(temp, ignore_errors=True)
        for name in ("Measure", "Keep", "Draw"):
            outcome = shell(project, step("github-history", name), CI="true", **env)
            assert outcome.status == 0, outcome
    assert "1 trend over 2 runs" in outcome
    assert commit[:12] in (temp / "site" / "index.html").read_text()
    assert len(project.git("ls-tree", "--name-only", "origin/gpuperf-runs").split()) == 2
    assert project.git("branch", "--show-current").strip() == "main"


class Comments(BaseHTTPRequestHandler):
    """The part of GitHub's API that the recipe uses."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.comments).encode())

    def do_POST(self):
        url = f"{self.server.url}/{len(self.server.comments)}"
        self.server.comments.append({"url": url, "user": {"login": "github-actions[bot]"}})
        self.path = url
        self.do_PATCH()

    def do_PATCH(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.comments[int(self.path.rpartition("/")[2])] |= given
        self.do_GET()


@pytest.fixture
def github():
    with HTTPServer(("127.0.0.1", 0), Comments) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/comments"
        quoted = {"url": f"{server.url}/0", "user": {"login": "other"}, "body": "<!-- gpuperf -->"}
        server.comments = [quoted]
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.skipif(not shutil.which("gh"), reason="install gh to test this recipe")
def test_one_comment_is_kept_up_to_date(project, github):
    def comment():
        env = {"COMMENTS": github.url, "GH_TOKEN": "unused", "GH_ENTERPRISE_TOKEN": "unused"}
        env |= {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "NO_PROXY": "127.0.0.1"}
        outcome = shell(project, step("github-comment", "Comment"), **env)
        assert outcome.status == 0, outcome
        return [found["body"] for found in github.comments]

    assert "wrote no report" in comment()[1]
    project.use_gpus()
    project.tests(TEST.format(name="a", ms=1, least=0))
    shell(project, step("github-comment", "Gate"))
    theirs, ours = comment()
    assert theirs == "<!-- gpuperf -->"
    assert "0 of 1 latency checked: 1 new" in ours


def test_kernels_are_gated_with_no_gpu(project):
    source = (
        "__global__ void k(float *x) {{ __shared__ float s[{}]; s[threadIdx.x] = 1; *x = s[9]; }}"
    )
    project.tests("def test_a(gpu_kernel): gpu_kernel('k.cu')", "tests/test_kernels.py")
    command = step("github-kernels", "Gate")
    for floats, more, status in ((256, " --gpuperf-update", 0), (256, "", 0), (12000, "", 1)):
        project.write("tests/k.cu", source.format(floats))
        assert shell(project, command + more, CI="true").status == status
