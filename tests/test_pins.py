"""Each side runs the packages that its own tree pins, or the result is inconclusive."""

import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.checkout import pins
from pytest_gpuperf.checkout.dependencies import Dependencies

from .sides import sides
from .test_old_code import USES, install

ROW = '[[package]]\nname = "Dep"\nversion = "1.0"\n'
GIT = {"dep @ git+https://host/dep@abc"}


@pytest.mark.parametrize(
    ("file", "text", "rows"),
    [
        ("requirements.txt", "-r base.txt\nDep[x]==1.0 \\\n  --hash=sha256:0\n", {"dep==1.0"}),
        ("requirements/gpu.txt", "dep==1.0  # why\ndep==0.1; python_version<'3'", {"dep==1.0"}),
        ("requirements.txt", "git+https://host/dep@abc", GIT),
        ("pyproject.toml", '[project]\nversion = "3"\ndependencies = ["dep<2"]', {"dep<2"}),
        (
            "pyproject.toml",
            '[dependency-groups]\ndev = ["dep"]\n'
            '[tool.uv.sources]\ndep = {git = "https://host/dep", rev = "abc"}',
            GIT,
        ),
        ("uv.lock", ROW + ROW.replace("1.0", "2.0"), {"dep==1.0", "dep==2.0"}),
        ("uv.lock", ROW + """resolution-markers = ["python_version < '3'"]""", None),
        ("uv.lock", ROW + 'source = {editable = "."}', None),
        ("uv.lock", ROW + 'source = {git = "https://host/dep?tag=v1#abc"}', GIT),
        (
            "poetry.lock",
            ROW + 'source = {type = "git", url = "https://host/dep", resolved_reference = "abc"}',
            GIT,
        ),
        ("uv.lock", ROW + 'source = {path = "wheels/dep-1.0-py3-none-any.whl"}', {"dep==1.0"}),
        ("requirements.txt", "./wheels/dep-1.0-py3-none-any.whl", {"dep==1.0"}),
        ("pyproject.toml", '[tool.poetry.dependencies]\ndep = "^1.2"', {"dep==1.*,>=1.2"}),
        ("pdm.lock", ROW + 'git = "https://host/dep"\nrevision = "abc"', GIT),
        ("pylock.toml", ROW.replace("package", "packages"), {"dep==1.0"}),
        ("Pipfile.lock", '{"_meta": {}, "default": {"dep": {"version": "==1.0"}}}', {"dep==1.0"}),
        ("setup.py", "setup(name='dep', install_requires=['dep==1.0'])", {"dep==1.0"}),
        ("setup.cfg", "[options]\ninstall_requires =\n  dep==1.0", {"dep==1.0"}),
        ("environment.yml", "dependencies:\n- conda-forge::dep=1.0", {"dep==1.0.*"}),
        ("environment.yml", "dependencies:\n- pip: [dep==1.0]", {"dep==1.0"}),
        ("pixi.lock", "packages:\n- conda: https://host/linux-64/dep-1.0-h1_0.conda", {"dep==1.0"}),
    ],
)
def test_pins_are_read_with_their_sources(tmp_path, file, text, rows):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert pins.read(tmp_path, file).get("dep") == rows


def test_a_damaged_lock_is_named(tmp_path):
    (tmp_path / "uv.lock").write_text("<<<<<<< HEAD")
    with pytest.raises(GpuperfError, match=r"uv\.lock cannot be read"):
        pins.read(tmp_path, "uv.lock")


@pytest.mark.parametrize(
    ("before", "now", "imported", "said"),
    [
        ("dep==1.0", "dep==2.0", ["dep"], "both sides ran 2.0"),
        ("dep", "dep==2.0", ["dep"], "both sides ran 2.0"),
        ("dep<2", "", ["dep"], "both sides ran 2.0"),
        ("dep==2.0", "dep==3.0", ["dep"], "2.0 is installed"),
        (
            "dep @ git+https://t0ken@host/dep@aaa",
            "dep @ git+https://host/dep@bbb",
            ["dep"],
            "at aaa",
        ),
        ("dep==1.0", "dep==2.0", ["numpy"], None),
        ("dep>=1", "dep>=2", ["dep"], None),
    ],
)
def test_only_an_unmet_pin_of_a_loaded_package_counts(tmp_path, before, now, imported, said):
    install(site := tmp_path / "site", "dep", "2.0", {"dep.py": ""})
    origin = {"url": "https://host/dep", "vcs_info": {"commit_id": "bbb111"}}
    (site / "dep.dist-info/direct_url.json").write_text(json.dumps(origin))
    trees = sides(tmp_path, {"requirements.txt": before}, {"requirements.txt": now}, [str(site)])
    found = Dependencies(trees.old, trees.working, SimpleNamespace(installs_old=False))
    assert not found.arrange(imported, trees.logs[1], trees.logs[0])
    assert said in found.unlike if said else not found.unlike
    assert "t0ken" not in found.unlike


def write_wheel(folder, name, version, source):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        wheel.writestr(f"{info}/RECORD", f"{name}.py,,\n")


@pytest.mark.slow
def test_the_old_side_installs_a_raised_pin_and_a_dropped_one_once(project):
    wheels, site = project.scratch / "wheels", project.scratch / "site"
    wheels.mkdir()
    write_wheel(wheels, "dep", "1.0", "MS = 1")
    write_wheel(wheels, "padding", "1.0", "")
    install(site, "dep", "2.0", {"dep.py": "MS = 2"})
    project.env["PYTHONPATH"] += f":{site}"
    project.env |= {"XDG_CACHE_HOME": str(project.scratch / "cache"), "UV_OFFLINE": "1"}
    project.write("requirements.txt", f"--no-index\n-f {wheels}\ndep==1.0\npadding==1.0")
    project.write("tiles.py", "import padding\nfrom dep import MS")
    project.tests(USES.format("tiles"))
    project.commit()
    project.write("requirements.txt", "dep==2.0")
    project.write("tiles.py", "from dep import MS")
    outcome = project.gate("--gpuperf-against=HEAD", "--gpuperf-strict", "--gpuperf-allow=test_a")
    assert (outcome.status, outcome.verdicts) == (0, {"a": "inconclusive"})
    assert "needs padding, which is no longer installed. Set the ini key" in outcome
    project.ini(gpuperf_install_old="true")
    outcome = project.gate("--gpuperf-against=HEAD")
    assert outcome.verdicts == {"a": "regressed"}
    assert "dep==1.0 -> 2.0" in outcome
    assert len(list(Path(project.scratch, "cache/gpuperf").iterdir())) == 2
