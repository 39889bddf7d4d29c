"""Where every source of one test leaves what it measured."""

from ..devices.base import Device
from ..errors import GpuperfError
from ..model import Measurement
from ..settings import Settings
from .mode import Mode


class Recorder:
    def __init__(self, device: Device, settings: Settings, mode: Mode) -> None:
        self.device, self.settings, self.mode = device, settings, mode
        # By timer name; None when nothing is being measured.
        self.measurements: dict[str, Measurement | None] = {}
        self.environment: dict[str, str] = {}
        self.notes: list[str] = []
        self.skipped: list[str] = []

    def claim(self, name: str) -> str:
        """Reserve a name among the test's timers and figures."""
        if not isinstance(name, str) or not name or not name.isprintable():
            raise GpuperfError(f"a name must be some printable text, got {name!r}")
        name = str(name)  # a subclass, such as NumPy's, could not be sent between processes
        if name in self.measurements:
            raise GpuperfError(
                f"this test already has a timer or a figure {name!r}: give each its own name="
            )
        self.measurements[name] = None
        return name

    def unfinished(self) -> list[str]:
        """Timers that were started, and abandoned before they had measured."""
        abandoned = [name for name, found in self.measurements.items() if found is None]
        return abandoned if self.mode.measuring else []
