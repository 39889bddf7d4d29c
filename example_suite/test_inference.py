import pytest

from pytest_gpuperf import assert_close

pytest.importorskip("onnx")
pytest.importorskip("PIL")

from .inference import classifier, images

pytestmark = pytest.mark.usefixtures("onnx_device")


@pytest.mark.gpuperf(group="classifier", variant="{dtype}", reference="float32")
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_classifier(gpu_model, gpu_corpus, scratch, dtype):
    # ONNX Runtime's CUDA provider cannot dequantise int32 biases, so it runs those on the CPU.
    int8 = dtype == "int8"
    layers = classifier.seeded_layers(gpu_corpus)
    model = gpu_model(classifier.write_model(scratch / "classifier.onnx", layers, int8))
    image = images.square(images.verified(gpu_corpus)["cat"])

    outputs = model.time({"image": image})

    expected = classifier.probabilities(layers, image, int8)
    assert_close(outputs["probabilities"], expected, atol=5e-3 if int8 else 1e-5)
