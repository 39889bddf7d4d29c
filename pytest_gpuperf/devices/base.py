"""What a back end provides. docs/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from ..arrays.convert import to_numpy
from ..errors import DeviceUnavailable

Job = Callable[[], object]


@dataclass(frozen=True)
class DeviceInfo:
    """A device as found, before anything is opened on it."""

    backend: str
    index: int
    name: str
    is_gpu: bool
    # The PCI address, such as 0000:3b:00.0: the one name that all back ends share for a card.
    bus_id: str | None = None
    uuid: str | None = None

    @property
    def spec(self) -> str:
        return f"{self.backend}:{self.index}"

    @property
    def gpu(self) -> str | None:
        """The model, without the vendor prefix that only newer NVIDIA drivers add."""
        return self.name.removeprefix("NVIDIA ") if self.is_gpu else None

    @property
    def lock(self) -> str:
        return (self.bus_id or self.gpu or "cpu").lower()


class Events(ABC):
    """A clock that runs on the device, in order with the work on its queue."""

    @abstractmethod
    def mark(self) -> Any:
        """Enqueue a timestamp."""

    @abstractmethod
    def reached(self, mark: Any) -> bool:
        """Whether the device has got to `mark`. Never waits."""

    @abstractmethod
    def seconds(self, start: Any, end: Any) -> float:
        """Wait for `end`, and give the time between the two marks."""

    @abstractmethod
    def spin(self, steps: int) -> None:
        """Enqueue work that does nothing, for a time in proportion to `steps`."""

    def spin_elsewhere(self, steps: int) -> Job | None:
        """A job that spins on another stream or queue, for `gpuperf doctor`."""
        return None

    def kernel_seconds(self, result: object) -> float | None:
        """The span of the kernel events that a timed function returned, if it did."""
        return None


class Device(ABC):
    """A handle on one device. Only `discover`, `put` and `synchronize` are required."""

    backend: ClassVar[str]
    # The modules whose versions belong in the environment of whatever runs on it.
    libraries: ClassVar[tuple[str, ...]] = ()
    # Whether it waits by running a little work of its own, whose cost is then taken off.
    waits_by_work: ClassVar[bool] = False

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.name = info.name

    def __repr__(self) -> str:
        return f"<{self.info.spec} {self.name}>"

    @classmethod
    @abstractmethod
    def discover(cls) -> list[DeviceInfo]:
        """The usable devices; if none, raise `DeviceUnavailable` with the cause and the fix."""

    @classmethod
    def in_use(cls) -> list[Self]:
        """Devices on which this process may have work in flight. Must import nothing."""
        return []

    @abstractmethod
    def put(self, array: NDArray[Any]) -> Any:
        """Copy a host array to the device."""

    def get(self, array: Any) -> NDArray[Any]:
        """Copy a device array to the host, once the work on it is done."""
        self.synchronize()
        return to_numpy(array).copy()

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on the device, on every stream or queue."""

    def finish(self, result: object) -> None:
        """Wait for a timed call that returned `result`."""
        self.synchronize()

    def release_memory(self) -> None:  # noqa: B027 (optional)
        """Give cached memory back to the device, so that fresh processes can have it."""

    def activated(self) -> AbstractContextManager[object]:
        """Make this the library's current device, for the length of a test."""
        return nullcontext()

    @property
    def events(self) -> Events | None:
        """The device's own clock. Without one, the host's is used."""
        return None

    def environment(self) -> dict[str, str]:
        return {}

    @property
    def cache_bytes(self) -> int:
        """The size of the last-level cache."""
        return 64 * 2**20

    def copy_job(self, nbytes: int) -> Job | None:
        """Work that copies `nbytes` between two buffers: it finds the peak, and evicts caches."""
        return None

    def compute_job(self) -> tuple[Job, float] | None:
        """Work that is bound by float32 arithmetic, and its count of operations."""
        return None

    def peak_memory(self) -> AbstractContextManager[list[int]]:
        """On exit the list holds the most bytes that the block had allocated, if that is known.

        A second item is how many of them it still holds.
        """
        return nullcontext([])


def import_vendor(module: str, install: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise DeviceUnavailable(f"{error}. Install it: pip install {install}") from None
