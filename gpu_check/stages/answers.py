"""Code that is quick because it is wrong must be red, and its honest twin green."""

import re
from pathlib import Path
from xml.etree import ElementTree

from ..stage import Broken, Stage

MINUTES, NEEDS_QUIET = 1, False


def run(stage: Stage) -> None:
    stage.on_each([stage.machine.for_kernels, "torch"], _try)


def _try(stage: Stage, spec: str) -> None:
    suite = "wrong_torch" if spec.startswith("torch") else "wrong_kernels"
    project, saved = stage.project(suite, spec, max_time="50ms"), stage.scratch / f"{suite}.xml"
    options = ["--gpuperf", "--gpuperf-no-strict", f"--junitxml={saved}"]
    done = stage.pytest(*options, "-k", "fifth" if stage.machine.quick else "", cwd=project)
    if done.status > 1:
        raise Broken(done.tail)
    check_twins(stage, spec, saved)


def check_twins(stage: Stage, spec: str, saved: Path) -> None:
    # By test and twin: why it is red, or nothing.
    failures = {
        test.attrib["name"]: "".join(outcome.get("message", "") for outcome in test)
        for test in ElementTree.parse(saved).iter("testcase")
    }
    for name in (name.removesuffix("wrong]") for name in failures if name.endswith("wrong]")):
        wrong, honest = failures[f"{name}wrong]"], failures[f"{name}honest]"]
        what = f"{spec}: {re.sub('[-_[]', ' ', name.removeprefix('test_')).strip()}"
        detail = f"its honest twin is red: {honest}" if honest else wrong or "it is green"
        stage.check(what, "AssertionError" in wrong and not honest, detail.partition("\n")[0])
