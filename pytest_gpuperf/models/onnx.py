"""The `gpu_model` fixture: an ONNX model with its inputs and outputs bound to the device."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..devices import registry
from ..devices.base import Device
from ..errors import GpuperfError, is_for_users
from ..inputs.fingerprint import fingerprint
from ..timing.timer import Timer
from . import runtime

__tracebackhide__ = is_for_users

Arrays = Mapping[str, NDArray[Any]]


def _provider_device(device: Device) -> Device:
    if device.backend == "cuda":
        return device
    if not device.info.is_gpu:  # such as OpenCL on PoCL: the same processor by another road
        return registry.open_device(registry.resolve("cpu"))
    raise GpuperfError(
        f"ONNX Runtime cannot use {device.name} through {device.backend}. "
        "Choose with @pytest.mark.gpuperf(devices=['cuda', 'cpu'])."
    )


class Model:
    def __init__(
        self,
        path: Path,
        timer: Timer,
        session_options: Mapping[str, object] | None = None,
        provider_options: Mapping[str, object] | None = None,
    ) -> None:
        self.device = _provider_device(timer.device)
        self._path, self._timer = path, timer.on(self.device)
        self._options, self._provider_options = session_options or {}, provider_options or {}
        # Values that are enums print differently between releases; their names do not.
        options = [
            f"{name}={getattr(value, 'name', value)}"
            for name, value in {**self._options, **self._provider_options}.items()
        ]
        self.fingerprint = fingerprint([*runtime.model_digests(path), *options])
        self.session = self._open({})
        self._output_names = [output.name for output in self.session.get_outputs()]
        self._bound: dict[str, Any] = {}
        self._layout: object = None
        self._run_options = runtime.onnxruntime().RunOptions()
        if self.device.backend == "cuda":  # the timer synchronises, after it has marked the end
            self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def _open(self, extra: Mapping[str, object]) -> Any:
        options = {**self._options, **extra}
        return runtime.open_session(self._path, self.device, options, self._provider_options)

    def predict(self, inputs: Arrays) -> dict[str, NDArray[Any]]:
        """Copy the inputs to the device, run the model, and return its outputs by name."""
        self._bind(inputs)
        return self._predict(inputs)

    def time(self, inputs: Arrays, *, name: str = "", **settings: Any) -> dict[str, NDArray[Any]]:
        """Measure the timers `inference`, `fill` and `predict`, and return the outputs.

        `name` prefixes them, for a test with several models. `settings` apply to `inference`.
        """
        __tracebackhide__ = True
        inference, fill, predict = (
            f"{name} {part}".strip() for part in ("inference", "fill", "predict")
        )
        self._bind(inputs)
        self._fill(inputs)
        self._timer(self._infer, name=inference, **settings)
        # A copy of a few microseconds varies by more than any tolerance, and matters to no one.
        self._timer(lambda: self._fill(inputs), name=fill, clock="host", floor="50us")
        outputs = self._timer(lambda: self._predict(inputs), name=predict, clock="host")
        if self._timer.mode.profiles:
            self._add_layers(inputs, [inference, predict])
        return outputs

    def _add_layers(self, inputs: Arrays, timers: list[str]) -> None:
        """Unless CUPTI has seen the kernels, whose times are the true ones."""
        measurements = filter(None, map(self._timer.measurements.get, timers))
        if blind := [m.profile for m in measurements if m.profile and not m.profile.totals]:
            layers = runtime.profile_layers(self._open, inputs)
            for profile in blind:
                profile.parts, profile.totals = layers.parts, layers.totals

    def _bind(self, inputs: Arrays) -> None:
        expected = [declared.name for declared in self.session.get_inputs()]
        if not isinstance(inputs, Mapping) or not set(expected) <= set(inputs):
            raise GpuperfError(f"{self._path.name} takes a dict with the inputs {expected}")
        # A captured CUDA graph keeps the addresses of its buffers, so they stay if they can.
        layout = {name: (array.shape, array.dtype) for name, array in inputs.items()}
        if layout == self._layout:
            return
        self._layout = layout
        place = (self.device.backend, self.device.info.index)
        values = runtime.onnxruntime().OrtValue
        self._binding = self.session.io_binding()
        self._bound = {
            name: values.ortvalue_from_shape_and_type(array.shape, array.dtype.type, *place)
            for name, array in inputs.items()
        }
        for name, value in self._bound.items():
            self._binding.bind_ortvalue_input(name, value)
        for name in self._output_names:
            self._binding.bind_output(name, *place)

    def _fill(self, inputs: Arrays) -> None:
        for name, array in inputs.items():
            self._bound[name].update_inplace(np.asarray(array, order="C"))

    def _infer(self) -> None:
        self.session.run_with_iobinding(self._binding, self._run_options)

    def _predict(self, inputs: Arrays) -> dict[str, NDArray[Any]]:
        self._fill(inputs)
        self._infer()
        self.device.synchronize()
        return dict(zip(self._output_names, self._binding.copy_outputs_to_cpu(), strict=True))
