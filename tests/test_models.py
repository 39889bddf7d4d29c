"""gpu_model, on ONNX Runtime's CPU provider."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from pytest_gpuperf import Corpus, GpuperfError, Model, assert_close
from pytest_gpuperf.devices import registry
from pytest_gpuperf.onnx import runtime
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.timing.mode import Mode
from pytest_gpuperf.timing.timer import Timer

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


def test_a_captured_graph_takes_no_second_shape(timer, tmp_path):
    model = Model(write_model(tmp_path, 2), timer, provider_options={"enable_cuda_graph": True})
    assert_close(model.predict({"x": X})["y"], model.predict({"x": X})["y"])
    with pytest.raises(GpuperfError, match="only one shape"):
        model.predict({"x": X[:1]})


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
    buffer = model._binding.buffers["x"]
    assert_close(model.predict({"x": 2 * X})["y"], 2 * first)
    assert model._binding.buffers["x"] is buffer


def parsed(folder, text):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    onnx.save(onnx.parser.parse_model(f"{header} m {text}"), folder / "m.onnx")
    return folder / "m.onnx"


BF16 = np.array([1.5, -2], ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("text", "given", "expected"),
    [
        ("(string[N] x) => (float[N] y) { y = Cast<to=1>(x) }", ["1.5"], [1.5]),
        ("(int64[N] x) => (string[N] y) { y = Cast<to=8>(x) }", [7], np.array(["7"])),
        ("(bfloat16[N] x) => (bfloat16[N] y) { y = Identity(x) }", BF16, BF16),
        ("(seq(float[N]) x) => (int64 y) { y = SequenceLength(x) }", [X[0], X[1]], 2),
        ("(float[N] x) => (seq(float[N]) y) { y = SequenceConstruct(x, x) }", X[0], [X[0], X[0]]),
        ("(bool x) => (bool y) { y = Not(x) }", True, False),
    ],
)
def test_any_type_goes_in_and_out(timer, tmp_path, text, given, expected):
    assert_close(Model(parsed(tmp_path, text), timer).time({"x": given}), {"y": expected})
    assert timer.measurements["inference"].profile.totals["launches"] >= 1


def test_outputs_may_change_their_shape(timer, tmp_path):
    text = """(float[N] x) => (float[M] y) {
        r = RandomUniformLike(x)  keep = Less(r, x)  y = Compress(x, keep) }"""
    model, x = Model(parsed(tmp_path, text), timer), np.full(10_000, 0.5, "float32")
    sizes = {model.time({"x": x})["y"].size, *(model.predict({"x": x})["y"].size for _ in range(9))}
    assert len(sizes) > 1


def test_session_options_as_an_object_and_the_ort_format(timer, tmp_path):
    path, options = write_model(tmp_path, 1), runtime.onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.optimized_model_filepath = 1, str(tmp_path / "m.ort")
    as_dict = Model(path, timer, {"intra_op_num_threads": 1})
    assert Model(path, timer, options).fingerprint == as_dict.fingerprint
    assert_close(Model(tmp_path / "m.ort", timer).time({"x": X})["y"], 64 * X)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda path, timer: Model(path, timer, 4), "a dict or a SessionOptions"),
        (lambda path, timer: Model(path, timer, {"intra_op_num_threads": "two"}), "such as 0"),
        (lambda path, timer: Model(path, timer).time(X), "takes a dict"),
        (lambda path, timer: Model(path, timer).time(x=X), "Write model.time"),
        (lambda path, timer: Model(path, timer).time({"x": X.astype(float)}), "must be float32"),
        (lambda path, timer: Model(path, timer).time({"x": X[0]}), "cannot run on these inputs"),
        (lambda path, timer: timer(np.sort, X), "Write gpu_timer"),
        (lambda path, timer: timer(lambda x: x), "missing a required argument"),
        (lambda path, timer: timer(list, setup=3), "setup=lambda"),
        (lambda path, timer: timer(list, unit="token"), "needs items="),
        (lambda path, timer: Corpus(path).random(4, "float33"), "for example"),
        (lambda path, timer: Corpus(path).track(X), "Write gpu_corpus.track"),
        (lambda path, timer: assert_close(X, X, tolerance=1), "Write assert_close"),
    ],
)
def test_a_wrong_argument_gets_a_sentence(timer, tmp_path, call, said):
    with pytest.raises(GpuperfError, match=said):
        call(write_model(tmp_path, 1), timer)
