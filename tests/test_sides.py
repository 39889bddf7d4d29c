"""The sides differ in the change alone: what they share, and what each has of its own."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.checkout import commits, git
from pytest_gpuperf.checkout.build import Builder
from pytest_gpuperf.checkout.differences import Differences
from pytest_gpuperf.checkout.proof import toolchain
from pytest_gpuperf.checkout.proof.builds import Builds
from pytest_gpuperf.checkout.proof.files import Collides, SharedFiles
from pytest_gpuperf.checkout.proof.origins import Origin
from pytest_gpuperf.processes.cleanup import Cleanup

from .sides import sides, write

TUNER = """
import pathlib
from scripted import spend
def best():
    file = pathlib.Path.home() / ".cache/tiles/best"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(min({})))
    return int(file.read_text())
"""


def written_by_the_run(trees, file, text="1"):
    write(file.parent, {file.name: text})
    os.utime(file, (trees.working.launch.began,) * 2)
    trees.working.launch.began -= 1e-6  # a file's time is rounded
    return file


def both_open(trees, file, how="read", as_old=None):
    new, old = trees.logs
    new.opened[file], old.opened[as_old or file] = how, how
    old.loaded |= {Origin("m", path) for path in trees.old.tree.glob("*.py")}
    return new, old


def seen_by(side, variable, name):
    return Path(side.launch.environ[variable], name)


def test_ignored_data_is_shared_but_not_code_builds_or_outputs(tmp_path):
    ignored = ["data/a.npy", "lib.so", "made.py", "k.ptx", "build/CMakeCache.txt", "build/t.bin"]
    files = dict.fromkeys([*ignored, "linked"], "1") | {"big": ""}
    trees = sides(tmp_path, {"linked": "own"}, files | {".gitignore": "*"})
    os.truncate(trees.new.tree / "big", 2**29)
    os.utime(trees.new.tree / "big", (0, 0))
    written_by_the_run(trees, trees.new.tree / "output.json")
    trees.working.share_data(trees.old)
    old = trees.old.tree
    assert {path.relative_to(old).as_posix() for path in trees.old.shared} == {
        *(".gitignore", "big", "data/a.npy")
    }
    assert (old / "big").is_symlink()
    assert not (old / "data/a.npy").is_symlink()
    assert (old / "linked").read_text() == "own"


@pytest.mark.parametrize("variable", ["HOME", "TMPDIR", "TILES_DIR"])
def test_what_the_run_wrote_is_hidden_from_the_old_side_alone(tmp_path, variable):
    folder = write(tmp_path / "outside", {"tiles/weights": "1"})
    trees = sides(tmp_path, {}, {}, **{variable: folder})
    files = SharedFiles(trees.working, trees.new, trees.old)
    choice, other = (written_by_the_run(trees, folder / "tiles" / name) for name in "ab")
    assert files.arrange(*both_open(trees, choice), "test_a")
    assert os.listdir(seen_by(trees.old, variable, "tiles")) == ["weights"]
    assert seen_by(trees.new, variable, "tiles/b") == other


def test_a_cache_of_compiled_code_is_found_with_no_log_and_tritons_stays_shared(tmp_path):
    trees = sides(tmp_path, {}, {}, HOME=(home := tmp_path / "home"))
    for name in ("tuner/db", "triton/0a/kernel"):
        written_by_the_run(trees, home / ".cache" / name)
    assert SharedFiles(trees.working, trees.new, trees.old).arrange(*trees.logs, None)
    assert not seen_by(trees.old, "HOME", ".cache/tuner/db").exists()
    assert seen_by(trees.old, "HOME", ".cache/triton/0a/kernel").exists()


@pytest.mark.parametrize("is_remade", [True, False])
def test_an_earlier_file_is_a_cache_only_if_the_old_code_makes_it_again(tmp_path, is_remade):
    home = write(tmp_path / "home", {".cache/tiles/best": "theirs"})
    trees = sides(tmp_path, {}, {}, HOME=home)
    files = SharedFiles(trees.working, trees.new, trees.old)
    assert files.arrange(*both_open(trees, home / ".cache/tiles/best"), "test_a")
    own = [seen_by(side, "HOME", ".cache/tiles/best") for side in (trees.new, trees.old)]
    assert not any(map(Path.exists, own))
    for file in own * is_remade:
        file.write_text("own")
    for log in trees.logs:
        log.opened.clear()
    assert files.arrange(*trees.logs, "test_a") != is_remade
    assert {file.read_text() for file in own} == {"own" if is_remade else "theirs"}
    assert (home / ".cache/tiles/best").read_text() == "theirs"


@pytest.mark.parametrize(("how", "error"), [("wrote", Collides), ("read", GpuperfError)])
def test_a_file_at_a_fixed_path_is_never_shared_in_silence(tmp_path, how, error):
    trees = sides(tmp_path, {}, {}, TMPDIR=tmp_path / "scratch")
    file = written_by_the_run(trees, tmp_path / "engine.plan")
    with pytest.raises(error, match=r"engine\.plan"):
        SharedFiles(trees.working, trees.new, trees.old).arrange(*both_open(trees, file, how), "")


def test_data_that_the_change_may_have_made_is_refused(tmp_path):
    now = {".gitignore": "table", "table": "1", "make.sh": "seq 2 > table", "k.cu": "2"}
    trees = sides(tmp_path, {"make.sh": "seq 1 > table", "k.cu": "1"}, now)
    trees.working.share_data(trees.old)
    for name, as_old, said in (
        ("table", trees.old.tree / "table", "make.sh"),
        ("k.cu", None, "diff"),
    ):
        logs = both_open(trees, trees.new.tree / name, as_old=as_old)
        with pytest.raises(GpuperfError, match=said):
            SharedFiles(trees.working, trees.new, trees.old).arrange(*logs, "")
        logs[1].opened.clear()


def test_old_code_that_makes_do_without_a_built_file_is_refused(tmp_path):
    trees = sides(tmp_path, {"m.py": "load('k.ptx')"}, {".gitignore": "*.ptx", "k.ptx": "1"})
    logs = both_open(trees, trees.new.tree / "k.ptx", as_old=tmp_path / "other")
    with pytest.raises(GpuperfError, match=r"reads k\.ptx, which old has not built"):
        SharedFiles(trees.working, trees.new, trees.old).refuse_what_is_lacking(*logs)


@pytest.mark.slow
def test_each_side_tunes_for_itself_whoever_filled_the_cache(project):
    project.env |= {"HOME": str(write(project.scratch / "home", {})), "XDG_CACHE_HOME": ""}
    project.write("tiles.py", TUNER.format([1, 2]))
    project.tests("import tiles", a="tiles.best()")
    project.commit()
    project.write("tiles.py", TUNER.format([2]))
    for _ in ("empty", "filled by the first run"):
        outcome = project.gate("--gpuperf-against=HEAD")
        assert outcome.verdicts == {"a": "regressed"}
        assert "what differs: tiles.py" in outcome


def test_old_code_changes_only_its_own_copy_of_what_it_sees_through_a_link(tmp_path):
    data = write(tmp_path / "data", {"rows": "the user's", "out/a": "1"})
    trees = sides(tmp_path, {}, {})
    trees.working.share_data(trees.old)
    code = "import shutil; open('../data/rows', 'a').write('!'); shutil.rmtree('../data/out')"
    launch = trees.old.launch
    subprocess.run([sys.executable, "-c", code], cwd=launch.cwd, env=launch.environ, check=True)
    assert (trees.old.tree / "../data/rows").read_text() == "the user's!"
    assert ((data / "rows").read_text(), (data / "out/a").exists()) == ("the user's", True)


def test_the_choices_for_all_shapes_are_tried_at_once_whatever_their_folder(tmp_path):
    home = write(
        tmp_path / "home", dict.fromkeys([".m/gemm-8x8", ".m/gemm-4x16", ".m/config"], "1")
    )
    trees = sides(tmp_path, {"m.py": "file.write_text(best)"}, {}, HOME=home)
    logs = both_open(trees, home / ".m/gemm-8x8")
    logs[1].openers[home / ".m/gemm-8x8"] = trees.old.tree / "m.py"
    assert SharedFiles(trees.working, trees.new, trees.old).arrange(*logs, "test_a")
    assert os.listdir(seen_by(trees.old, "HOME", ".m")) == ["config"]


@pytest.mark.slow
def test_sides_whose_fixtures_write_one_path_run_one_after_the_other(project):
    source = f"""
    import pathlib
    file = pathlib.Path({str(project.scratch / "engine")!r})
    @pytest.fixture(autouse=True)
    def engine(): (new := file.with_name(str(os.getpid()))).write_text("%s"); new.replace(file)
    """
    project.tests(source % 1, a="float(file.read_text())")
    project.commit()
    project.tests(source % 1.4, a="float(file.read_text())")
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.verdicts == {"a": "regressed"}
    assert "so they run one after the other" in outcome


def built(trees, command, timeout_s=60):
    with closing(Cleanup()) as cleanup:
        Builder(command, False, timeout_s, cleanup, print).prepare(trees.old, trees.working)


def test_a_build_gets_the_projects_python_and_an_empty_build_folder(tmp_path):
    folder, source = tmp_path / "out", {"bench.c": "int main(void) { return 1; }"}
    trees = sides(tmp_path, {"bench.c": ""}, source, PATH="/usr/bin:/bin", BUILD_DIR=folder)
    program = write(folder, {"bench.o": ""}) / "bench"
    subprocess.run(["cc", "bench.c", "-o", program], cwd=trees.new.tree, check=True)
    trees.working.launch.built.add(str(program))
    built(trees, 'python3 -c "import sys; print(sys.prefix)" > "$BUILD_DIR/made"')
    assert seen_by(trees.old, "BUILD_DIR", "made").read_text().strip() == sys.prefix
    assert os.listdir(seen_by(trees.old, "BUILD_DIR", "")) == ["made"]


@pytest.mark.parametrize("rest", ["sleep 300", "while true; do echo again; sleep 0.05; done"])
def test_a_build_that_hangs_ends_with_all_that_it_started(tmp_path, rest):
    trees = sides(tmp_path, {}, {}, PATH=os.environ["PATH"])
    with pytest.raises(GpuperfError, match="hung for"):
        built(trees, f"(setsid sleep 300 & echo $! > pid); {rest}", timeout_s=0.2)
    pid, deadline = int((trees.old.tree / "pid").read_text()), time.monotonic() + 20
    while psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie":
        assert time.monotonic() < deadline


def test_other_flags_and_build_types_show_in_what_they_built(tmp_path):
    def library(folder, flag, build_type):
        files = {"a.c": "int a;", "CMakeCache.txt": f"CMAKE_BUILD_TYPE:STRING={build_type}"}
        command = ["cc", "-g", flag, "-shared", "a.c", "-o", "a.so"]
        subprocess.run(command, cwd=write(tmp_path / folder, files), check=True)
        return tmp_path / folder / "a.so"

    usual = library("usual", "-O3", "Release")
    assert not toolchain.difference(library("same", "-O3", "Release"), usual)
    assert "-O2 there, and -O3 here" in toolchain.difference(library("o", "-O2", "Release"), usual)
    assert "unset there, and Release here" in toolchain.difference(library("t", "-O3", ""), usual)


def test_a_source_is_found_behind_its_initialisers_name(tmp_path):
    write(tmp_path, {"bench.cpp": "", "bench": "\0_GLOBAL__sub_I_bench.cpp\0"})
    assert Builds(tmp_path, ["bench.cpp"]).made_from(tmp_path / "bench") == {"bench.cpp"}


def write_out(project, folder, commit):
    target = project.scratch / "written"
    shutil.rmtree(target, ignore_errors=True)
    commits.write_out(project.path / folder, commit, target, project.scratch / "tmp")
    return target


def follow_the_advice(project, folder, commit):
    with pytest.raises(GpuperfError) as refused:
        write_out(project, folder, commit)
    assert project.call("sh", "-c", str(refused.value).split("`")[1]).status == 0
    return write_out(project, folder, commit)


def test_a_submodule_is_the_old_one_also_if_it_is_moved_shallow_or_removed(project):
    def run(folder, *commands):
        for command in commands:
            project.git("-C", folder, "-c", "protocol.file.allow=always", *command.split())

    dep = write(project.scratch / "dep", {"cost": "1"})
    run(dep, "init", "add .", "commit -m 1")
    project.write("uses.py", "import third")
    run(".", "init", f"submodule add {dep.as_uri()} third", "add .", "commit -m add")
    old = project.git("rev-parse", "HEAD").strip()
    run(write(dep, {"cost": "2"}), "commit -am 2")
    run(".", "submodule update --remote", "mv third moved", "commit -am move")
    assert (write_out(project, ".", old) / "third/cost").read_text() == "1"
    run(".", f"clone --recurse-submodules --shallow-submodules {project.path.as_uri()} ../shallow")
    run(".", "rm moved", "commit -m remove", "clone . ../without")
    for clone in ("../shallow", "../without"):
        assert (follow_the_advice(project, clone, old) / "third/cost").read_text() == "1"


def test_a_partial_clone_is_left_as_it_was(project):
    for text in "12":
        write(project.path, {f"{n}.txt": f"{n} {text}" for n in range(5)})
        project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "--filter=blob:none", project.path.as_uri(), "../partial")
    before = set((project.scratch / "partial").rglob("*"))
    assert (write_out(project, "../partial", "HEAD~") / "3.txt").read_text() == "3 1"
    assert set((project.scratch / "partial").rglob("*")) == before
    project.git("-C", "../partial", "remote", "set-url", "origin", "/nowhere")
    with pytest.raises(GpuperfError, match="lacks some of its files"):
        write_out(project, "../partial", "HEAD~")


def test_a_hooks_variables_reach_neither_git_nor_a_side(tmp_path):
    assert git.outside_a_hook({"GIT_DIR": "a", "GIT_CONFIG_COUNT": "1"}) == {
        "GIT_CONFIG_COUNT": "1"
    }
    assert "GIT_INDEX_FILE" not in sides(tmp_path, {}, {}, GIT_INDEX_FILE="i").old.launch.environ


def test_no_file_holds_the_projects_options_a_log_or_an_absolute_path(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--key')")
    project.recorded(a=1)
    project.commit()
    project.tests(a=2)
    files = ["--gpuperf-html=r.html", "--gpuperf-markdown=r.md", "--junitxml=r.xml"]
    project.ini(gpuperf_build="echo log-of-$((6 * 7)); exit 1")
    outcome = project.gate("--key=made-up-secret", *files, GITHUB_STEP_SUMMARY="r.summary")
    assert "--key=made-up-secret" in outcome
    assert "log-of-42" in outcome
    written = [file.read_text() for file in project.path.glob("r.*")] + [str(outcome.run)]
    assert len(written) == 5
    for private in ("made-up-secret", "log-of-42", str(project.scratch)):
        assert not any(private in text for text in written)


@pytest.mark.parametrize(
    ("now", "changes"),
    [('[project]\nversion = "2"', False), ('[tool.scikit-build]\nbuild-type = "Debug"', True)],
)
def test_a_new_version_number_excuses_no_other_compiler(tmp_path, now, changes):
    before = '[project]\nversion = "1"'
    trees = sides(tmp_path, {"pyproject.toml": before}, {"pyproject.toml": now})
    assert Differences(trees.new, trees.old).changes_the_build == changes
