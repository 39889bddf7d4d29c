"""gpu_model, on ONNX Runtime's CPU provider."""

import numpy as np
import onnx
import pytest

from pytest_gpuperf import GpuperfError, Model, assert_close
from pytest_gpuperf.devices import registry
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.timer import Mode, Timer

X = np.ones((4, 64), "float32")


@pytest.fixture
def timer():
    return Timer(
        registry.open_device(registry.resolve("cpu")), Settings(), Mode(brief=True, profiles=True)
    )


def write_model(folder, weight):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 17]>
        m (float[N, 64] x) => (float[N, 64] y) { [dense] y = MatMul(x, w) }""")
    weights = np.full((64, 64), weight, "float32")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    (folder / "weights.bin").unlink(missing_ok=True)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights.bin")
    return folder / "m.onnx"


def test_the_parts_of_a_prediction_are_timed_apart(timer, tmp_path):
    model = Model(write_model(tmp_path, 2), timer)
    assert_close(model.time({"x": X})["y"], 128 * X)
    assert list(timer.measurements) == ["inference", "fill", "predict"]
    assert list(timer.measurements["inference"].profile.parts) == ["layer dense (MatMul)"]
    assert_close(model.predict({"x": 2 * X[:1]})["y"], 256 * X[:1])


def test_the_fingerprint_covers_external_data_and_options(timer, tmp_path):
    def fingerprint(weight, **options):
        return Model(write_model(tmp_path, weight), timer, options).fingerprint

    assert fingerprint(1) == fingerprint(1)
    assert len({fingerprint(1), fingerprint(2), fingerprint(1, intra_op_num_threads=1)}) == 3


def test_bad_models_and_inputs_are_named(timer, tmp_path):
    path = write_model(tmp_path, 1)
    with pytest.raises(GpuperfError, match=r"the inputs \['x'\]"):
        Model(path, timer).predict({"image": X})
    with pytest.raises(GpuperfError, match="no session option 'threads'"):
        Model(path, timer, {"threads": 1})
    with pytest.raises(GpuperfError, match="is not an ONNX model"):
        Model(tmp_path / "weights.bin", timer)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(GpuperfError, match=r"weights\.bin, which is missing"):
        Model(path, timer)


def test_buffers_stay_where_they_are_while_the_shapes_do(timer, tmp_path):
    """A captured CUDA graph relies on it."""
    model = Model(write_model(tmp_path, 1), timer)
    first = model.predict({"x": X})["y"]
    buffer = model._bound["x"]
    assert_close(model.predict({"x": 2 * X})["y"], 2 * first)
    assert model._bound["x"] is buffer
