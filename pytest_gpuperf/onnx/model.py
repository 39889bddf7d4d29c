"""The `gpu_model` fixture: an ONNX model with its inputs and outputs bound to the device."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..devices import registry
from ..devices.base import Device
from ..errors import GpuperfError, called_as
from ..inputs.fingerprint import fingerprint
from ..timing.timer import Timer
from . import feeds, runtime
from .feeds import Binding

Values = Mapping[str, Any]
_TIMERS = ("inference", "fill", "predict")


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
        session_options: Any = None,
        provider_options: Mapping[str, object] | None = None,
    ) -> None:
        self.device = _provider_device(timer.device)
        self._path, self._timer = path, timer.on(self.device)
        if not isinstance(provider_options, Mapping | None):
            raise GpuperfError(f"provider_options takes a dict, got {provider_options!r:.60}")
        self._options, named = runtime.session_options(session_options)
        self._provider_options = provider_options = provider_options or {}
        # Values that are enums print differently between releases; their names do not.
        every = {**named, **provider_options}
        options = [f"{name}={getattr(value, 'name', value)}" for name, value in every.items()]
        self.fingerprint = fingerprint([*runtime.model_digests(path), *options])
        self.session = runtime.open_session(path, self.device, self._options, provider_options)
        self._binding: Binding | None = None

    @called_as("model.predict({'name': array})")
    def predict(self, inputs: Values) -> dict[str, Any]:
        """Copy the inputs to the device, run the model, and return its outputs by name."""
        inputs = feeds.checked(self.session, self._path.name, inputs)
        with self._explained():
            return self._predict(self._bound(inputs), inputs)

    @called_as("model.time({'name': array}), with any settings as keywords")
    def time(self, inputs: Values, *, name: str = "", **settings: Any) -> dict[str, Any]:
        """Measure the timers `inference`, `fill` and `predict`, and return the outputs.

        `name` prefixes them, for a test with several models. `settings` apply to `inference`.
        A model that takes or gives anything but tensors of numbers has only `inference`.
        """
        __tracebackhide__ = True
        inference, fill, predict = (f"{name} {part}".strip() for part in _TIMERS)
        timer, inputs = self._timer, feeds.checked(self.session, self._path.name, inputs)
        with self._explained():
            if binding := self._bound(inputs):
                binding.fill(inputs)
                timer(binding.run, name=inference, **settings)
                # A copy of microseconds varies by more than any tolerance, and matters to no one.
                timer(lambda: binding.fill(inputs), name=fill, clock="host", floor="50us")
                timer.unproven -= {inference, fill}  # the test sees no result of theirs
                outputs = timer(lambda: self._predict(binding, inputs), name=predict, clock="host")
            else:
                settings = {"clock": "host"} | settings
                outputs = timer(lambda: self._predict(None, inputs), name=inference, **settings)
        if timer.mode.profiles:
            self._add_layers(inputs, [inference, predict])
        return outputs

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its classes have no common base
            if "ONNXRuntimeError" not in str(error) and "Error in execution" not in str(error):
                raise
            raise GpuperfError(f"{self._path.name} cannot run on these inputs: {error}") from None

    def _bound(self, inputs: Values) -> Binding | None:
        """A captured CUDA graph keeps the addresses of its buffers, so they stay if they can."""
        if not feeds.can_bind(self.session):
            return None
        if self._binding is None or self._binding.layout != Binding.layout_of(inputs):
            graph_option = str(self._provider_options.get("enable_cuda_graph"))
            if self._binding and graph_option in ("1", "True", "true"):
                raise GpuperfError(
                    "with enable_cuda_graph, a model takes inputs of only one shape, since it "
                    "replays its first run. Call gpu_model again for each shape."
                )
            self._binding = Binding(self.session, self.device, inputs)
        return self._binding

    def _predict(self, binding: Binding | None, inputs: Values) -> dict[str, Any]:
        if binding is None:
            names = [end.name for end in self.session.get_outputs()]
            return dict(zip(names, self.session.run(names, inputs), strict=True))
        binding.fill(inputs)
        binding.run()
        self.device.synchronize()
        return binding.outputs()

    def _add_layers(self, inputs: Values, timers: list[str]) -> None:
        """Unless CUPTI has seen the kernels, whose times are the true ones."""
        measurements = filter(None, map(self._timer.measurements.get, timers))
        if not (blind := [m.profile for m in measurements if m.profile and not m.profile.totals]):
            return
        with runtime.profiling(self._options):
            profiled = Model(self._path, self._timer, self._options, self._provider_options)
            layers = runtime.layers(profiled.session, lambda: profiled.predict(inputs))
        for profile in blind:
            profile.parts, profile.totals = layers.parts, layers.totals
