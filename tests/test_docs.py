"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
from collections import defaultdict

import pytest

import pytest_gpuperf
from pytest_gpuperf.plugin import options
from pytest_gpuperf.settings import SETTINGS

from .project import ROOT
from .test_models import write_model

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What a page tells its reader to set.
INI_KEYS = {
    "kernel-authors.md": {"gpuperf_device": "torch"},
    "from-pytest-benchmark.md": {"gpuperf_benchmark": "true"},
}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def files_of(page):
    """An example that starts with a file's name is that file. The others share one."""
    files = defaultdict(str)
    for example in examples(page):
        named = re.match(r"# (\w+\.py)\n", example)
        files[named[1] if named else "test_page.py"] += f"{example}\n\n"
    return files


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def with_its_marks(page):
    is_slow = "import torch" in "".join(examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("page", list(map(with_its_marks, filter(examples, PAGES))))
def test_the_examples_pass_measured_and_not(project, page):
    project.use_real_clock()
    project.ini(**INI_KEYS.get(page.name, {}))
    for name, source in files_of(page).items():
        project.write(name, source)
    project.write("photos/one.jpg", "pixels")
    project.gpuperf("corpus", "write", "photos.txt")
    write_model(project.path, 1).rename(project.path / "model.onnx")
    assert project.pytest().status == 0
    assert project.gate("-o", "gpuperf_max_time=0").status == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_the_reference_names_every_option_setting_fixture_and_class(project):
    reference = (ROOT / "docs" / "reference.md").read_text()
    flags = set(re.findall(r"--gpuperf[\w-]*", project.pytest("--help").output))
    plugin = "".join(file.read_text() for file in ROOT.glob("pytest_gpuperf/plugin/*.py"))
    fixtures = re.findall(r"^def (gpu_\w+)", plugin, re.MULTILINE)
    names = [*(f"gpuperf_{key}" for key in options._RUN_KEYS), *SETTINGS, *pytest_gpuperf.__all__]
    assert len(flags) > 10
    assert len(fixtures) >= 10
    assert [name for name in [*flags, *fixtures, *names] if f"`{name}" not in reference] == []
