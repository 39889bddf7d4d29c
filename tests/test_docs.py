"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re

import pytest

from pytest_gpuperf.plugin import options
from pytest_gpuperf.settings import SETTINGS

from .project import ROOT
from .test_models import write_model

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_pass_measured_and_not(project, page):
    project.use_real_clock()
    project.write("test_page.py", "\n\n".join(examples(page)))
    project.write("photos/one.jpg", "pixels")
    project.gpuperf("corpus", "write", "photos.txt")
    write_model(project.path, 1).rename(project.path / "model.onnx")
    assert project.pytest().status == 0
    assert project.gate("-o", "gpuperf_max_time=0").status == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_option_and_setting(project):
    reference = (ROOT / "docs" / "reference.md").read_text()
    flags = set(re.findall(r"--gpuperf[\w-]*", project.pytest("--help").output))
    names = [*(f"gpuperf_{key}" for key in options._RUN_KEYS), *SETTINGS]
    assert len(flags) > 10
    assert [name for name in [*flags, *names] if f"`{name}" not in reference] == []
