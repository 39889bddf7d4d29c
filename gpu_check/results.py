"""What the stages found. It is saved after every check, and added to by later commands."""

import json
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

Outcome = Literal["passed", "failed", "not run"]
_UNFINISHED = ["the rest", "not run", "the stage was cut off"]


class Results:
    def __init__(
        self, folder: Path, copy: Path | None, machine: dict[str, str], stages: Sequence[str]
    ) -> None:
        self._folder, self._copy, self._machine = folder, copy, machine
        self._stages: dict[str, list[list[str]]] = {name: [] for name in stages}
        self._saving = threading.Lock()
        saved = folder / "results.json"
        earlier = json.loads(saved.read_bytes()) if saved.exists() else {}
        if earlier.get("machine") == machine:
            self._stages |= earlier["stages"]
        else:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)

    def begin(self, stage: str) -> None:
        self._stages[stage] = [_UNFINISHED]
        self._save()

    def add(self, stage: str, check: str, outcome: Outcome, detail: str) -> None:
        print(f"{outcome:8} {stage}: {check}", flush=True)
        self._stages[stage].insert(-1, [check, outcome, detail.strip()])
        self._save()

    def end(self, stage: str) -> None:
        self._stages[stage].remove(_UNFINISHED)
        self._save()

    def log(self, stage: str) -> Path:
        return self._folder / f"{stage}.log"

    def keep(self, file: Path) -> None:
        shutil.copy(file, self._folder)

    def holds(self, stages: Sequence[str]) -> bool:
        """Each of them passed something, failed nothing, and reached its end."""
        return all(
            outcome_of(self._stages[name]) in ("passed", "passed in part")
            and all(check != _UNFINISHED[0] for check, *_ in self._stages[name])
            for name in stages
        )

    def summary(self, *, in_full: bool = False) -> str:
        lines = ["# GPU check", "", *(f"- {name}: {text}" for name, text in self._machine.items())]
        for name, checks in self._stages.items():
            lines += ["", f"## {name}: {outcome_of(checks)}", ""]
            for check, outcome, detail in checks:
                if "\n" not in detail:
                    lines.append(f"- {outcome}: {check}" + (f": {detail}" if detail else ""))
                    continue
                lines.append(f"- {outcome}: {check}")
                if in_full or outcome == "failed":
                    lines += ["", *(f"      {line}" for line in detail.splitlines()), ""]
        return "\n".join(lines) + "\n"

    def _save(self) -> None:
        with self._saving:
            self._write()

    def _write(self) -> None:
        content = {"machine": self._machine, "stages": self._stages}
        draft = self._folder.with_suffix(".tmp")
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
        draft.replace(self._folder / "results.json")
        (self._folder / "summary.md").write_text(self.summary(in_full=True), encoding="utf-8")
        if self._copy and self._copy.resolve() != self._folder.resolve():
            shutil.copytree(self._folder, self._copy, dirs_exist_ok=True)


def outcome_of(checks: Sequence[Sequence[str]]) -> str:
    outcomes = {outcome for _, outcome, _ in checks}
    if "failed" in outcomes:
        return "failed"
    if "passed" not in outcomes:
        return "not run"
    return "passed in part" if "not run" in outcomes else "passed"
