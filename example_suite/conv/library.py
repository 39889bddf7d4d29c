"""The convolution to beat: cuDNN on CUDA, ONNX Runtime on a CPU."""

import os
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from pytest_gpuperf import Device

from .cases import Case, Inputs


class CudnnConvolution:
    clock = "device"

    def __init__(self, device: Any, case: Case, inputs: Inputs) -> None:
        self._torch = torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("cuDNN needs a CUDA build of PyTorch")
        self._place = place = torch.device("cuda", device.info.index)
        self._weights = [torch.tensor(array, device=place) for array in inputs[1:]]
        self._stream = torch.cuda.ExternalStream(device.stream.ptr, place)  # the one that is timed
        self._case = case

    def arguments(self, images: NDArray[Any]) -> tuple[Any, ...]:
        return (self._torch.tensor(images, device=self._place),)

    def run(self, images: Any) -> Any:
        torch, case = self._torch, self._case
        exact_and_tuned = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
        with exact_and_tuned, torch.cuda.stream(self._stream):
            return torch.nn.functional.conv2d(images, *self._weights, case.stride, case.pad).relu_()


class OnnxConvolution:
    clock = "host"  # it does not run on the OpenCL queue

    def __init__(self, case: Case, inputs: Inputs) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        onnx, ort = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 17]>
            convolution (float{list(case.in_shape)} x) => (float{list(case.out_shape)} y) {{
                summed = Conv <strides = {[case.stride] * 2}, pads = {[case.pad] * 4}> (x, w, b)
                y = Relu(summed)
            }}""")
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, inputs[1:], "wb"))
        self._session = ort.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        self._binding, self._out_shape = self._session.io_binding(), case.out_shape

    def arguments(self, images: NDArray[Any]) -> tuple[Any, ...]:
        return images.copy(), np.full(self._out_shape, np.nan, np.float32)

    def run(self, images: NDArray[Any], output: NDArray[Any]) -> None:
        self._binding.bind_cpu_input("x", images)
        self._binding.bind_output("y", "cpu", 0, np.float32, output.shape, output.ctypes.data)
        self._session.run_with_iobinding(self._binding)


def library_convolution(
    device: Device, case: Case, inputs: Inputs
) -> CudnnConvolution | OnnxConvolution:
    if device.backend == "cuda":
        return CudnnConvolution(device, case, inputs)
    if device.info.is_gpu:
        pytest.skip("there is no library convolution for a GPU through OpenCL")
    return OnnxConvolution(case, inputs)
