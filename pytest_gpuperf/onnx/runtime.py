"""ONNX Runtime sessions that run where they were asked to, or not at all."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from ..devices.base import Device, import_vendor
from ..errors import GpuperfError
from ..formats.files import head, refuse_lfs_pointer
from ..inputs.fingerprint import file_digest
from ..model import Profile
from ..profiling.activity import Activity, profile_of

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_LEAST_RUNS, _MOST_RUNS, _PROFILE_S = 5, 40, 0.15


def onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read at import
    return import_vendor("onnxruntime", "onnx onnxruntime (NVIDIA: onnxruntime-gpu)")


def session_options(given: Any) -> tuple[Any, Mapping[str, object]]:
    """A `SessionOptions` from one or from a dict, and by name what it sets."""
    options = onnxruntime().SessionOptions()
    if isinstance(given, type(options)):
        names = [name for name, kind in vars(type(options)).items() if isinstance(kind, property)]
        changed = [name for name in names if getattr(given, name) != getattr(options, name)]
        # Paths differ from run to run, and do not change the model.
        return given, {name: getattr(given, name) for name in changed if "file" not in name}
    if not isinstance(given, Mapping | None):
        raise GpuperfError(f"session_options takes a dict or a SessionOptions, got {given!r:.60}")
    for name, value in (given or {}).items():
        if "." in str(name):
            options.add_session_config_entry(name, str(value))
        elif not hasattr(options, str(name)):
            raise GpuperfError(f"ONNX Runtime has no session option {name!r}")
        else:
            try:
                setattr(options, name, value)
            except (TypeError, AttributeError):
                usual = getattr(options, name)
                raise GpuperfError(f"{name} takes a value such as {usual}, got {value!r}") from None
    return options, given or {}


def providers_for(device: Device, options: Mapping[str, object]) -> list[tuple[str, Any]]:
    """Any option of TensorRT's chooses it. CUDA's provider then takes the nodes that it leaves."""
    if device.backend != "cuda":
        return [(_CPU, dict(options))]
    # Left alone, ONNX Runtime makes a stream of its own, which the device's events miss.
    stream = device.stream.ptr  # type: ignore[attr-defined]
    place = {"device_id": device.info.index, "user_compute_stream": stream}
    for_tensorrt = {name: value for name, value in options.items() if name.startswith("trt_")}
    for_cuda = {name: value for name, value in options.items() if name not in for_tensorrt}
    cuda = _CUDA, place | {"use_tf32": 0} | for_cuda
    return [(_TENSORRT, place | for_tensorrt), cuda] if for_tensorrt else [cuda]


def open_session(
    path: Path, device: Device, options: Any, provider_options: Mapping[str, object]
) -> Any:
    ort, providers = onnxruntime(), providers_for(device, provider_options)
    wanted = providers[0][0]
    if wanted in ort.get_available_providers():
        if wanted != _CPU:
            ort.preload_dlls()
        try:
            session = ort.InferenceSession(path, options, providers, enable_fallback=False)
        except Exception as error:  # its classes have no common base
            raise GpuperfError(f"ONNX Runtime cannot load {path}: {error}") from None
        if session.get_providers()[0] == wanted:
            return session
    if wanted == _TENSORRT:
        raise GpuperfError(
            f"ONNX Runtime would run {path.name} without TensorRT. Install onnxruntime-gpu and "
            "TensorRT's libraries, or take the trt_ options away."
        )
    raise GpuperfError(
        f"ONNX Runtime would run {path.name} on the CPU, not on {device.name}. Install "
        "'onnxruntime-gpu[cuda,cudnn]' in place of onnxruntime, or use devices=['cpu']."
    )


def model_digests(path: Path) -> list[str]:
    """Of the model file, and of each file of external data that it names."""
    if not path.is_file():
        raise GpuperfError(f"there is no model file {path}")
    refuse_lfs_pointer(path)
    digests = [file_digest(path)]
    for name in _external_files(path, digests[0]):
        if not (path.parent / name).is_file():
            raise GpuperfError(f"{path} keeps its weights in {name}, which is missing")
        refuse_lfs_pointer(path.parent / name)
        digests.append(file_digest(path.parent / name))
    return digests


@cache
def _external_files(path: Path, _digest: str) -> list[str]:
    if head(path)[4:8] == b"ORTM":  # ONNX Runtime's own format holds all its weights
        return []
    onnx = import_vendor("onnx", "onnx")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's error classes differ between its implementations
        raise GpuperfError(f"{path} is not an ONNX model: {error}") from None
    found = (field for tensor in _tensors(model) for field in tensor.external_data)
    return sorted({field.value for field in found if field.key == "location"})


def _tensors(message: Any) -> Iterator[Any]:
    """Initialisers and attributes, in subgraphs and functions too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "DESCRIPTOR") else value:
                yield from _tensors(part)


@contextmanager
def profiling(options: Any) -> Iterator[None]:
    """A session that is opened in here keeps a profile. The options may be the user's own."""
    before = options.enable_profiling, options.profile_file_prefix
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/layers"
        try:
            yield
        finally:
            options.enable_profiling, options.profile_file_prefix = before


def layers(session: Any, run: Callable[[], object]) -> Profile:
    deadline = time.monotonic() + _PROFILE_S
    for runs in range(1, _MOST_RUNS):
        run()
        if runs >= _LEAST_RUNS and time.monotonic() > deadline:
            break
    events = json.loads(Path(session.end_profiling()).read_bytes())
    calls: list[list[Activity]] = [[]]
    for event in events:
        if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            layer = f"{event['name'].removesuffix('_kernel_time')} ({event['args']['op_name']})"
            calls[-1].append(Activity(f"layer {layer}", event["dur"] * 1e-6, "launches"))
        elif event["name"] == "model_run":
            calls.append([])
    return profile_of(calls[:-1], ["launches"])
