"""`gpuperf doctor` and the device contract, for each back end."""

from xml.etree import ElementTree

from ..stage import Stage

MINUTES, NEEDS_QUIET = 0.5, True


def run(stage: Stage) -> None:
    stage.on_each(["cuda", "torch", "jax", "opencl"], _try)


def _try(stage: Stage, spec: str) -> None:
    _contract(stage, spec.partition(":")[0])
    done = stage.python("-m", "pytest_gpuperf", "doctor", spec)
    stage.check(f"doctor on {spec}", done.status == 0, done.tail)


def _contract(stage: Stage, backend: str) -> None:
    """In a process of its own, since the back ends' profilers cannot share one."""
    report = stage.scratch / "contract.xml"
    selection = f"{backend} and round_trip" if stage.machine.quick else backend
    done = stage.pytest("tests/test_device_contract.py", "-k", selection, f"--junitxml={report}")
    stage.check(f"the contract of {backend}", done.status == 0, done.tail if done.status else "")
    for case in ElementTree.parse(report).iter("testcase") if done.status == 0 else ():
        if (skipped := case.find("skipped")) is not None:
            stage.not_run(case.attrib["name"], skipped.attrib["message"])
