"""What the fixtures of one test share, and the `Trial` that they add up to."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest
from msgspec.structs import replace

from ..arrays import accuracy, precision
from ..devices import machine, registry
from ..devices.base import Device, DeviceInfo
from ..errors import DeviceUnavailable, GpuperfError, called_as
from ..inputs.corpus import Corpus
from ..inputs.fingerprint import fingerprint
from ..inputs.packages import Packages
from ..model import DEFAULT_TIMER, Hardware, Measurement, Trial, Variant
from ..reports.text import printable
from ..settings import Settings
from ..timing.mode import Mode
from ..timing.timer import Timer
from ..units import parse_seconds
from . import keys, options
from .ids import Names
from .markers import Marker

if TYPE_CHECKING:
    from ..benchmark.fixture import Benchmark
    from ..onnx.model import Model
    from ..scripts.fixture import Scripts


STATE = pytest.StashKey["FixtureState"]()


class FixtureState:
    def __init__(self, item: pytest.Item, defaults: Settings, mode: Mode, slot: int = 0) -> None:
        self._item, self._defaults, self.mode, self._slot = item, defaults, mode, slot
        self._device: Device | None = None
        self.models: list[Model] = []
        self._absent_backend: str | None = None
        self._lacks_cards = False
        self.locks: list[str] = []
        # What the test's ranks measured, if it has any.
        self.of_rank_0: Trial | None = None
        self.benchmark: Benchmark | None = None
        self.scripts: Scripts | None = None
        accuracy.observed.clear()

    @cached_property
    def _marker(self) -> Marker:
        return Marker(self._item)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self._item.path.parent)

    @cached_property
    def timer(self) -> Timer:
        settings = self._marker.settings(self._defaults)
        device = self._device or registry.host()
        return Timer(device, settings, self.mode, self._marker.sync, self.corpus)

    @property
    def ranks(self) -> int:
        return self._marker.ranks

    def _device_info(self, slot: int) -> DeviceInfo:
        """The marker chooses the back end; the option, if it names that one, its device."""
        chosen = options.value(self._item.config, "device")
        marked = keys.parameters(self._item).get("gpu_device")
        if not isinstance(marked, str) or chosen.partition(":")[0] == marked:
            return registry.resolve(chosen, slot)
        return registry.resolve(marked, slot)

    def needed_locks(self) -> list[str]:
        if not keys.takes_device(self._item):
            fixtures = getattr(self._item, "fixturenames", ())
            runs_program = "gpu_program" in fixtures or "gpu_script" in fixtures
            return machine.locks(None, runs_program=runs_program)
        try:
            slots = range(self.ranks) if self.ranks > 1 else [self._slot]
            infos = map(self._device_info, slots)
            return list(dict.fromkeys(lock for info in infos for lock in machine.locks(info)))
        except GpuperfError:  # the fixture will say what is wrong
            return []

    def _present_device(self, slot: int) -> DeviceInfo:
        try:
            return self._device_info(slot)
        except DeviceUnavailable as error:
            marked = keys.parameters(self._item).get("gpu_device")
            if marked is None:
                raise
            self._absent_backend = marked.partition(":")[0]
            pytest.skip(str(error))

    def open_device(self) -> Device:
        self._device = registry.open_device(self._present_device(self._slot))
        return self._device

    def require_cards(self) -> None:
        """One for each rank. Ranks on the CPU share it."""
        ranks = range(self.ranks)
        cards = set(map(self._present_device, ranks if keys.takes_device(self._item) else ()))
        if len(cards) < len(ranks) and any(card.is_gpu for card in cards):
            self._lacks_cards = True
            pytest.skip(f"its {len(ranks)} ranks each need a card, and there are {len(cards)}")

    @called_as("gpu_model(path, session_options=, provider_options=)")
    def load_model(
        self,
        path: str | os.PathLike[str],
        session_options: object = None,
        provider_options: Mapping[str, object] | None = None,
    ) -> "Model":
        from ..onnx.model import Model

        if not isinstance(path, str | os.PathLike):
            raise GpuperfError(
                f"gpu_model takes a model's file, got {type(path).__name__}. Save it."
            )
        file = self._item.path.parent / path
        self.models.append(Model(file, self.timer, session_options, provider_options))
        return self.models[-1]

    def check_finished(self) -> None:
        timer: Timer | None = vars(self).get("timer")
        if timer and (abandoned := timer.unfinished()):
            raise GpuperfError(
                f"the timer {abandoned[0]!r} was left before it had measured. "
                "Let its loop run to the end, and do not catch its errors."
            )
        # A script that is run only for the state it leaves times none of its calls.
        if timer and (timer.measurements or (self.scripts and self.scripts.names.given)):
            self._marker.variants(timer.measurements)
        elif not self.of_rank_0 and (promise := self._marker.promise):
            raise GpuperfError(f"this test has a {promise}, but timed nothing: call gpu_timer")

    def trial(self, names: Names, packages: Packages | None, *, passed: bool) -> Trial:
        if theirs := self.of_rank_0:
            here = self._machine(theirs.measurements)
            return replace(theirs, machine=here, slot=self._slot, locks=self.locks)
        timer: Timer | None = vars(self).get("timer")
        measurements = [found for found in timer.measurements.values() if found] if timer else []
        path, line, _ = self._item.location
        return Trial(
            id=names.id,
            address=names.address,
            former_id=names.former_id,
            path=printable(path.replace(os.sep, "/")),
            line=(line or 0) + 1,
            measurements=measurements,
            skipped=timer.skipped if timer else [],
            notes=timer.notes if timer else [],
            inputs=self.corpus.fingerprint,
            model=fingerprint(str(model.fingerprint) for model in self.models),
            errors=accuracy.observed.errors,
            dtype=precision.describe(accuracy.observed.dtypes),
            # Under pytest-benchmark, too, a test sees only the last result.
            is_unproven=bool(timer and timer.unproven and not self.benchmark),
            parameters=keys.numbered_parameters(self._item),
            params=keys.short_parameters(self._item),
            extra_info=_as_json(self.benchmark.extra_info) if self.benchmark else {},
            variants=self._variants(names.id, [m.timer for m in measurements if not m.metric])
            if passed
            else {},
            environment=self._environment(timer, packages) if timer and packages else {},
            machine=self._machine(measurements),
            built=packages.built() if packages else [],
            absent_backend=self._absent_backend,
            lacks_cards=self._lacks_cards,
            slot=self._slot,
            locks=self.locks,
        )

    def _variants(self, test: str, timers: list[str]) -> dict[str, Variant]:
        if marked := self._marker.variants(timers):
            return marked
        group = self.benchmark.group if self.benchmark else None
        if group is None:
            found = self.scripts.names.variants(test) if self.scripts else {}
            return {timer: found[timer] for timer in timers if timer in found}
        name = self._item.nodeid.partition("::")[2]
        ranked = Variant(printable(str(group)), case="", name=printable(name), reference="")
        return {timer: ranked for timer in timers if timer == DEFAULT_TIMER}

    def _environment(self, timer: Timer, packages: Packages) -> dict[str, str]:
        libraries = set(timer.libraries)
        if self.models:
            libraries.add("onnxruntime")
        if self._device or self.corpus.fingerprint:
            libraries.add("numpy")
        return timer.environment | packages.versions(libraries)

    def _machine(self, measurements: list[Measurement]) -> Hardware:
        if used_gpu := next((m.hardware for m in measurements if m.hardware.gpu), None):
            return used_gpu
        if self.mode.run_pid:  # the run knows it already, and looking for devices takes a second
            return Hardware()
        return machine.default_hardware(options.value(self._item.config, "device"))


def _as_json(info: Any) -> dict[str, Any]:
    """What JSON cannot hold becomes its text. A test may have put anything in place of the dict."""
    try:
        return dict(json.loads(json.dumps(dict(info or {}), default=str, skipkeys=True)))
    except (TypeError, ValueError):
        return {"text": repr(info)}


def state_of(item: pytest.Item) -> FixtureState:
    """The runner has made one if latencies are being measured; otherwise bodies run once."""
    if STATE not in item.stash:
        settings = options.timer_settings(item.config)
        timeout_s = options.parsed(item.config, "timeout", parse_seconds)
        mode = Mode(measuring=False, timeout_s=timeout_s)
        item.stash[STATE] = FixtureState(item, settings, mode)
        item.addfinalizer(lambda: item.stash.__delitem__(STATE))
    return item.stash[STATE]
