"""A pytest plugin that stops GPU code from getting slower or wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .arrays.accuracy import assert_close as assert_close
    from .devices.base import Device as Device
    from .devices.base import DeviceInfo as DeviceInfo
    from .errors import DeviceUnavailable as DeviceUnavailable
    from .errors import GpuperfError as GpuperfError
    from .inputs.corpus import Corpus as Corpus
    from .model import Measurement as Measurement
    from .onnx.model import Model as Model
    from .timing.timer import Timer as Timer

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
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
