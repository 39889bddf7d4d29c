"""pytest-benchmark: every version's JSON, whose hooks may put anything in its two `info`s."""

from typing import Any

from ..model import Hardware
from ..units import count
from .report import Benchmark, Report, number, time_of

NAME = "pytest-benchmark"


def read(content: Any) -> list[Report]:
    machine = content.get("machine_info") or {}
    named = str((content.get("commit_info") or {}).get("id"))
    commit, time = named if len(named) >= 40 else None, time_of(content.get("datetime"))
    python, kind = machine.get("python_version"), machine.get("python_implementation", "CPython")
    environment = {"python": f"{kind} {python}".removeprefix("CPython ")} if python else {}
    by_name = {found.name: found for found in map(_benchmark, content["benchmarks"])}
    return [Report(NAME, list(by_name.values()), _hardware(machine), commit, time, environment)]


def _benchmark(timing: Any) -> Benchmark:
    stats = timing["stats"]
    middle_s = stats.get("median", stats.get("mean", stats["min"]))
    name = str(timing.get("fullname") or timing["name"])
    return Benchmark(name, [number(middle_s)], fastest_s=number(stats["min"]))


def _hardware(machine: Any) -> Hardware:
    cpu: Any = machine["cpu"] if isinstance(machine.get("cpu"), dict) else {}
    names = cpu.get("brand_raw"), cpu.get("brand"), machine.get("processor"), machine.get("node")
    name = " ".join(str(next(filter(None, names), "unknown CPU")).split())
    cores = cpu.get("count")
    return Hardware(cpu=f"{name} ({count(cores, 'core')})" if isinstance(cores, int) else name)
