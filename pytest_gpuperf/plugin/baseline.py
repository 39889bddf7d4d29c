"""The baseline of a run: named by an option, or chosen once the hardware is known."""

from pathlib import Path

import pytest

from ..baselines import choose
from ..baselines.update import require_same_hardware
from ..formats import store
from ..model import Baseline, Hardware, Trial
from . import options


class BaselineChoice:
    def __init__(self, config: pytest.Config) -> None:
        """Files are read now, so that a damaged one stops the run before any test."""
        self._mode, self._folder = options.mode(config), options.baseline_dir(config)
        self.name: str | None = None
        self.path: Path | None = None
        self.baseline: Baseline | None = None
        self.machine: Hardware | None = None
        self.candidates: dict[Path, Baseline] = {}
        if self._mode == "against":
            return
        if name := options.value(config, "baseline"):
            cwd, must_exist = config.invocation_params.dir, self._mode == "gate"
            self.path = choose.named(name, self._folder, cwd, must_exist=must_exist)
            self.name = name
            self.baseline = store.read(self.path) if self.path.exists() else None
        else:
            self.candidates = choose.read_all(self._folder)

    @property
    def path_to_record(self) -> Path:
        return self.path or choose.fresh_path(self.machine or Hardware(), self._folder)

    def meet(self, trial: Trial) -> None:
        """Learn the hardware from a trial. The first one chooses the baseline."""
        is_first = self.machine is None
        if self.machine is None or not self.machine.gpu:
            self.machine = trial.machine
        if is_first and self.path is None and self._mode != "against":
            self.path = choose.recorded_on(trial.machine, self.candidates)
            if self._mode == "update":
                self.path = self.path_to_record
            if self.path:
                self.name, self.baseline = self.path.stem, self.candidates.get(self.path)
        if self._mode == "update" and self.path and self.baseline:  # before minutes are spent
            for found in (m for m in trial.measurements if not m.is_portable):
                require_same_hardware(
                    self.path, self.baseline, trial.id, found.hardware, found.clock
                )
