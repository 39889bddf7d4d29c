"""A model's inputs and outputs: checked against what it declares, and bound to its device."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays.convert import dtype_of, is_narrow, to_numpy
from ..devices.base import Device, import_vendor
from ..errors import GpuperfError
from . import runtime


def _element(declared: str) -> int | None:
    """ONNX's number for the elements of such a type as `tensor(float)`, if they are numbers."""
    if not declared.startswith("tensor(") or declared == "tensor(string)":
        return None
    return int(getattr(import_vendor("onnx", "onnx").TensorProto, declared[7:-1].upper()))


def _dtype(element: int) -> np.dtype[Any]:
    return dtype_of(import_vendor("onnx", "onnx").helper.tensor_dtype_to_np_dtype(element))


def can_bind(session: Any) -> bool:
    """Text, sequences and maps stay on the host, and only a plain run takes them."""
    return all(_element(end.type) for end in (*session.get_inputs(), *session.get_outputs()))


def checked(session: Any, model: str, inputs: object) -> dict[str, Any]:
    declared = {end.name: end.type for end in session.get_inputs()}
    required = [name for name, kind in declared.items() if not kind.startswith("optional(")]
    declared |= {end.name: end.type for end in session.get_overridable_initializers()}
    if not isinstance(inputs, Mapping) or not set(required) <= set(inputs) <= set(declared):
        got = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
        raise GpuperfError(f"{model} takes a dict with the inputs {required}, and got {got}")
    return {name: _as_declared(name, value, declared[name]) for name, value in inputs.items()}


def _as_declared(name: str, value: Any, declared: str) -> Any:
    if (element := _element(declared)) is None:
        return np.asarray(value, object) if declared == "tensor(string)" else value
    array, dtype = to_numpy(value), _dtype(element)
    if not hasattr(value, "dtype") and np.can_cast(array.dtype, dtype, "same_kind"):
        return array.astype(dtype)  # Python's numbers have no width of their own
    if array.dtype != dtype:
        raise GpuperfError(f"the input {name!r} must be {dtype}, not {array.dtype}. Convert it.")
    return array


class Binding:
    """Buffers on the device, for inputs of one layout."""

    def __init__(self, session: Any, device: Device, inputs: Mapping[str, NDArray[Any]]) -> None:
        self._session, self._place = session, (device.backend, device.info.index)
        self.layout = self.layout_of(inputs)
        ort, onnx = runtime.onnxruntime(), import_vendor("onnx", "onnx")
        self._io = session.io_binding()
        self.buffers = {
            name: ort.OrtValue.ortvalue_from_shape_and_type(
                array.shape, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), *self._place
            )
            for name, array in inputs.items()
        }
        for name, buffer in self.buffers.items():
            self._io.bind_ortvalue_input(name, buffer)
        self._outputs = [end.name for end in session.get_outputs()]
        types = (_dtype(_element(end.type) or 0).name for end in session.get_outputs())
        self._has_narrow_outputs = any(map(is_narrow, types))
        self._free_outputs()
        self._outputs_vary = False
        self._options = ort.RunOptions()
        if device.backend == "cuda":  # the timer synchronises, after it has marked the end
            self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    @staticmethod
    def layout_of(inputs: Mapping[str, NDArray[Any]]) -> object:
        return {name: (array.shape, array.dtype) for name, array in inputs.items()}

    def _free_outputs(self) -> None:
        """The next run allocates them, and later runs write into the same buffers."""
        for name in self._outputs:
            self._io.bind_output(name, *self._place)

    def fill(self, inputs: Mapping[str, NDArray[Any]]) -> None:
        for name, array in inputs.items():
            bits = array.view(f"uint{8 * array.itemsize}") if is_narrow(array.dtype.name) else array
            self.buffers[name].update_inplace(np.asarray(bits, order="C"))

    def run(self) -> None:
        if not self._outputs_vary:
            try:
                self._session.run_with_iobinding(self._io, self._options)
                return
            except RuntimeError:  # an output may have changed its shape; any other error recurs
                self._outputs_vary = True
        self._free_outputs()
        self._session.run_with_iobinding(self._io, self._options)

    def outputs(self) -> dict[str, NDArray[Any]]:
        if not self._has_narrow_outputs:
            return dict(zip(self._outputs, self._io.copy_outputs_to_cpu(), strict=True))
        return dict(zip(self._outputs, map(_on_host, self._io.get_outputs()), strict=True))


def _on_host(value: Any) -> NDArray[Any]:
    """ONNX Runtime cannot give NumPy such types as bfloat16, so their bytes are copied."""
    ort, element = runtime.onnxruntime(), value.element_type()
    if value.device_name() != "cpu":
        host = ort.OrtValue.ortvalue_from_shape_and_type(value.shape(), element)
        host.update_inplace(value)
        value = host
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(content, _dtype(element)).reshape(value.shape()).copy()
