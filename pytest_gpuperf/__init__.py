"""A pytest plugin that stops GPU code from getting slower or wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .arrays.accuracy import assert_close
    from .devices.base import Device, DeviceInfo
    from .errors import DeviceUnavailable, GpuperfError
    from .inputs.corpus import Corpus
    from .model import Measurement
    from .onnx.model import Model
    from .timing.timer import Timer

__all__ = [
    "Corpus",
    "Device",
    "DeviceInfo",
    "DeviceUnavailable",
    "GpuperfError",
    "Measurement",
    "Model",
    "Timer",
    "assert_close",
]

# Every pytest run in the environment imports this package, so its names load on first use.
_MODULES = {
    "Corpus": ".inputs.corpus",
    "Device": ".devices.base",
    "DeviceInfo": ".devices.base",
    "DeviceUnavailable": ".errors",
    "GpuperfError": ".errors",
    "Measurement": ".model",
    "Model": ".onnx.model",
    "Timer": ".timing.timer",
    "assert_close": ".arrays.accuracy",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
