"""Against a ref: the old side is the old code, or the run says why not."""

import json
import shutil
import subprocess
import sysconfig

import pytest

from pytest_gpuperf.checkout.proof.ownership import declared_names

AGAINST = "--gpuperf-against=main"
USES = "import {0}\ndef test_a(gpu_timer): gpu_timer(lambda: spend({0}.MS))"
IMPORT_HOOK = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "tiles":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""
EXTENSION = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast"};
PyMODINIT_FUNC PyInit__fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "MS", %d);
    return made;
}
"""


@pytest.fixture
def site(project):
    folder = project.scratch / "site"
    folder.mkdir()
    project.env["PYTHONPATH"] = f"{folder}:{project.env['PYTHONPATH']}"  # for its sitecustomize
    project.env["LISTS_PACKAGES"] = "1"
    return folder


def install(site, name, version, files, requires=""):
    for file, text in files.items():
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        (site / file).write_text(text)
    info = site / f"{name}.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{requires}")
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))


@pytest.mark.parametrize("way", ["pythonpath", "path file", "import hook"])
def test_imports_lead_to_the_old_code(project, site, way):
    library = project.write("src/tiles/__init__.py", "MS = 1")
    if way == "pythonpath":
        project.ini(pythonpath="src")
    elif way == "path file":
        (site / "sitecustomize.py").write_text(f"import sys; sys.path += ['{project.path}/src']")
    else:
        (site / "sitecustomize.py").write_text(IMPORT_HOOK.format(str(library)))
    project.tests(USES.format("tiles"))
    project.commit()
    library.write_text("MS = 2")
    outcome = project.gate(AGAINST)
    assert outcome.verdicts == {"a": "regressed"}
    assert "1 of the 2 project files that were loaded differs" in outcome


def test_a_python_that_a_test_starts_runs_its_own_side(project, site):
    library = project.write("src/tiles/__init__.py", "MS = 1")
    (site / "sitecustomize.py").write_text(IMPORT_HOOK.format(str(library)))
    project.tests("""
    import subprocess
    def test_a(gpu_timer):
        command = [sys.executable, "-c", "import tiles; print(tiles.MS)"]
        ms = subprocess.check_output(command, env={"PYTHONPATH": os.environ["SITE"]})
        gpu_timer(lambda: spend(int(ms)))
    """)
    project.commit()
    library.write_text("MS = 2")
    assert project.gate(AGAINST, SITE=str(site)).verdicts == {"a": "regressed"}


def test_a_program_that_only_the_working_tree_has_built_is_not_shared(project):
    project.write(".gitignore", "tool")
    tool = project.write("tool", "#!/bin/sh")
    tool.chmod(0o755)
    project.tests("import subprocess", a="1 + subprocess.call([os.environ['TOOL']])")
    project.commit()
    assert "both sides load tool" in project.gate(
        AGAINST, "-o", "gpuperf_max_time=0", TOOL=str(tool)
    )


def test_a_new_test_inside_a_package_does_not_bring_the_new_library(project):
    project.write("tiles/__init__.py", "")
    project.write("tiles/core.py", "MS = 1")
    project.commit()
    (project.path / "tiles/core.py").unlink()
    project.write("tiles/core/__init__.py", "MS = 3")
    project.tests(USES.format("tiles.core"), file="tiles/test_it.py")
    assert project.gate(AGAINST).verdicts == {"a": "regressed"}


@pytest.mark.parametrize(
    ("source", "installed", "module"),
    [
        ("packages/core/src/acme/fft/__init__.py", "acme/fft/__init__.py", "acme.fft"),
        pytest.param("tools/tiles.py", "tiles.py", "tiles", marks=pytest.mark.slow),
    ],
)
def test_an_installed_copy_stops_the_run_until_the_old_code_is_built(
    project, site, source, installed, module
):
    project.write(source, "MS = 1")
    project.tests(USES.format(module))
    project.commit()
    project.write(source, "MS = 2")
    install(site, "anything", "1", {installed: "MS = 2"})
    assert "from the same place" in project.gate(AGAINST)
    project.ini(gpuperf_build=f'install -D {source} "$GPUPERF_SITE/{installed}"')
    assert project.gate(AGAINST).verdicts == {"a": "regressed"}
    install(site, "anything", "1", {installed: "MS = 1"})
    assert "Install the project again" in project.gate(AGAINST)


def test_the_projects_distribution_is_its_code_and_a_vendored_dependency_is_not(project, site):
    install(site, "six", "1", {"six.py": "MS = 1"})
    install(site, "my_tiles", "1", {"generated.py": "MS = 1"})
    project.write("third_party/six.py", "MS = 1")
    project.write("pyproject.toml", '[project]\nname = "My-Tiles"')
    project.tests(USES.format("six"), file="test_six.py")
    project.tests(USES.format("generated"), file="test_generated.py")
    project.commit()
    assert project.gate(AGAINST, "test_six.py").verdicts == {"a": "pass"}
    assert "both sides load generated" in project.gate(AGAINST, "test_generated.py")


@pytest.mark.slow
def test_a_fallback_for_an_extension_is_another_route(project):
    include = sysconfig.get_path("include")
    build = f"cc -shared -fPIC -I{include} fast.c -o tiles/_fast.so"
    project.write(".gitignore", "*.so\n_version.py")
    project.write("tiles/_version.py", "")
    fallback = "from . import _version\ntry: from ._fast import MS\nexcept ImportError: MS = 9"
    project.write("tiles/__init__.py", fallback)
    project.write("fast.c", EXTENSION % 1)
    project.tests(USES.format("tiles"))
    project.commit()
    project.write("fast.c", EXTENSION % 2)
    subprocess.run(build, shell=True, cwd=project.path, check=True)
    assert "different routes: the working tree loads tiles._fast" in project.gate(AGAINST)
    project.ini(gpuperf_build=build)
    assert project.gate(AGAINST).verdicts == {"a": "regressed"}


def test_a_file_that_only_the_old_side_skips_is_not_new_for_ever(project):
    project.write(".gitignore", "built.py")
    project.write("built.py", "")
    project.tests("pytest.importorskip('built')", a=1)
    project.commit()
    outcome = project.gate(AGAINST)
    assert outcome.verdicts == {"a": "inconclusive"}
    assert "could not import 'built'" in outcome
    assert "pair 2" not in outcome


def test_todays_tests_run_on_the_old_code_but_todays_library_does_not(project):
    project.write("tiles.py", "MS = 1")
    (project.path / "pytest.ini").unlink()
    project.commit()
    project.ini(pythonpath=". perf")
    project.write("tiles.py", "MS = 3")
    project.write("fresh.py", "MS = 1")
    project.write("perf/conftest.py", "def pytest_addoption(parser): parser.addoption('--big')")
    project.write("perf/sizes.py", "open('perf/sizes.txt')")
    project.write("perf/sizes.txt", "")
    project.tests(f"import sizes\n{USES.format('tiles')}", file="perf/test_old.py")
    project.tests("import fresh", file="perf/test_fresh.py", fresh="fresh.MS")
    outcome = project.gate(AGAINST, "perf", "--big=1", "--gpuperf-strict")
    assert outcome.verdicts == {"a": "regressed", "fresh": "new"}
    assert "1 failed, 1 passed" in outcome


def test_two_versions_of_a_library_are_compared_and_only_imported_ones_listed(project, site):
    old_site = project.scratch / "old-site"
    install(old_site, "fastlib", "1.0", {"fastlib.py": "MS = 1"})
    install(
        site, "fastlib", "2.0", {"fastlib.py": "import helper\nMS = 2"}, "Requires-Dist: helper"
    )
    install(site, "helper", "3.0", {"helper.py": ""})
    install(site, "unused", "4.0", {"unused.py": ""})
    project.tests(USES.format("fastlib"))
    project.ini(gpuperf_build=f'cp -r {old_site}/* "$GPUPERF_SITE"')
    project.commit()
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.verdicts == {"a": "regressed"}
    assert "fastlib 1.0 -> 2.0" in outcome
    assert set(outcome.run["environment"]) == {"python", "numpy", "fastlib", "helper"}


def test_ids_hold_no_absolute_path_and_entries_of_format_1_still_match(project):
    project.record("""
    @pytest.mark.parametrize("kernel", [os.path.dirname(__file__) + "/k/a.cl", "/media/a"])
    def test_a(gpu_timer, kernel): gpu_timer(lambda: spend(1))
    """)
    project.commit()
    # On the old side, the path is then too long for pytest to show.
    project.env["TMPDIR"] = str(project.write(f"../{'long' * 25}/kept", "").parent)
    clean = {"a[k/a.cl]": "pass", "a[/media/a]": "pass"}
    assert project.gate(AGAINST).verdicts == clean
    saved = project.baseline.read_text()
    project.baseline.write_text(saved.replace("[k/a.cl]", f"[{project.path}/k/a.cl]"))
    outcome = project.gate("--gpuperf-strict")
    assert (outcome.status, outcome.verdicts) == (0, clean)
    project.update()
    assert json.loads(project.baseline.read_text()) == json.loads(saved)


def test_tests_of_one_name_get_keys_of_their_own(project):
    project.tests(a=1)
    outcome = project.update("--keep-duplicates", "test_it.py", "test_it.py")
    assert (outcome.status, set(project.recorded_ms())) == (0, {"a", "a #2"})


@pytest.mark.slow
def test_tests_may_live_in_a_submodule(project):
    project.tests(USES.format("tiles"))
    project.commit()
    shutil.move(project.path, project.scratch / "tests")
    project.write("tiles.py", "MS = 1")
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "../tests", "perf")
    project.commit()
    project.write("tiles.py", "MS = 2")
    project.env["PYTHONPATH"] += f":{project.path}"
    assert project.gate(AGAINST, "perf").verdicts == {"a": "regressed"}
    assert f"Run pytest from {project.path}" in project.gate(AGAINST, cwd="perf")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", '[[tool.uv.index]]\nname = "other"\n[project]\nname = "tiles"'),
        ("pyproject.toml", '[tool.poetry]\nauthors = [{name = "other"}]\nname = "tiles"'),
        ("setup.cfg", "[tool]\nname = other\n[metadata]\nname = tiles"),
        ("setup.py", "fast = Extension(name='other')\nsetuptools.setup(name='tiles')"),
    ],
)
def test_only_the_distributions_own_name_is_read(tmp_path, file, text):
    (tmp_path / file).write_text(text)
    assert declared_names(tmp_path / file) == ["tiles"]
