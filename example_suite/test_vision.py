"""Object detection, text detection, text recognition and segmentation.

Where no trained model is supplied or can be downloaded, an untrained one of its shape runs.
"""

from itertools import groupby

import numpy as np
import pytest

from pytest_gpuperf import assert_close

pytest.importorskip("onnx")
pytest.importorskip("PIL")

from .inference import detr, images, trained, untrained

pytestmark = pytest.mark.trained
LINE = images.KNOWN_TEXT["document-1080p"][1]


def with_its_source(*names):
    """A test's id says when its model is untrained."""
    ids = [name if trained.supplied(name) else f"{name}-untrained" for name in names]
    return pytest.mark.parametrize("name", names, ids=ids)


@pytest.fixture
def model_file(name, onnx_device, gpu_corpus, scratch):
    found = trained.supplied(name)
    return found[0] if found else untrained.write(name, scratch / f"{name}.onnx", gpu_corpus)


def time_on(model, image):
    (output,) = model.time({model.session.get_inputs()[0].name: image}).values()
    return output[0]


def assert_as_the_reference_evaluator(output, path, image):
    from onnx.reference import ReferenceEvaluator

    reference = ReferenceEvaluator(str(path))
    assert_close(output, reference.run(None, {reference.input_names[0]: image})[0][0], atol=1e-2)


def line_of_text(corpus):
    return images.load(images.verified(corpus)["document-1080p"]).crop(LINE["box"])


@pytest.mark.gpuperf(devices=["torch"], clock="host")
@pytest.mark.parametrize(("photo", "thing"), [("cat", "cat"), ("astronaut", "person")])
def test_object_detection(gpu_device, gpu_corpus, gpu_timer, photo, thing):
    pytest.importorskip("transformers")
    model = detr.load(*trained.files_of("detr")).to(gpu_device.native)
    image = images.standardized(images.square(images.verified(gpu_corpus)[photo], 384))
    image = gpu_device.put(image)

    chances = gpu_timer(lambda: model(image).logits[0].softmax(-1), items=1, unit="image")

    found = chances[:, :-1].max(0).values  # the last class is "nothing"
    assert model.config.id2label[int(found.argmax())] == thing
    assert found.max() > 0.9


@with_its_source("detection-small", "detection-large")
def test_text_detection(gpu_model, gpu_corpus, name, model_file):
    screenshot = images.load(images.verified(gpu_corpus)["document-720p"]).crop((0, 0, 1280, 704))
    image = 2 * images.tensor(screenshot) - 1

    scores = time_on(gpu_model(model_file), image)

    if not trained.supplied(name):
        assert_as_the_reference_evaluator(scores, model_file, image)
        return
    is_text = scores[0] > 0.3
    for line in images.KNOWN_TEXT["document-720p"]:
        left, top, right, bottom = line["box"]
        assert is_text[top:bottom, left:right].mean() > 0.2, line["text"]
        is_text[top - 4 : bottom + 4, left - 4 : right + 4] = False
    assert is_text.mean() < 0.001


@with_its_source("recognition-small", *filter(trained.supplied, ["recognition-large"]))
def test_text_recognition(gpu_model, gpu_corpus, name, model_file):
    model, crop = gpu_model(model_file), line_of_text(gpu_corpus)
    image = 2 * images.tensor(crop.resize((48 * crop.width // crop.height, 48))) - 1

    scores = time_on(model, image)

    if not trained.supplied(name):
        assert_as_the_reference_evaluator(scores, model_file, image)
        return
    characters = model.session.get_modelmeta().custom_metadata_map["character"]
    alphabet = ["", *characters.splitlines(), " "]
    assert "".join(alphabet[index] for index, _ in groupby(scores.argmax(1))) == LINE["text"]


@pytest.mark.gpuperf(devices=["torch"], clock="host")
def test_large_text_recognition(gpu_device, gpu_corpus, gpu_timer):
    transformers, folder = pytest.importorskip("transformers"), trained.folder_of("trocr")
    model = transformers.VisionEncoderDecoderModel.from_pretrained(folder).to(gpu_device.native)
    image = gpu_device.put(2 * images.tensor(line_of_text(gpu_corpus).resize((384, 384))) - 1)

    tokens = gpu_timer(lambda: model.generate(image, max_new_tokens=32), items=1, unit="line")

    tokenizer = transformers.RobertaTokenizer.from_pretrained(folder)
    # It was trained on receipts, and writes capitals.
    assert tokenizer.decode(tokens[0], skip_special_tokens=True) == LINE["text"].upper()


@pytest.mark.gpuperf(devices=["torch"], clock="host", calls=3)
def test_segmentation(gpu_device, gpu_corpus, gpu_timer):
    transformers, folder = pytest.importorskip("transformers"), trained.folder_of("sam")
    model = transformers.SamModel.from_pretrained(folder).to(gpu_device.native)
    model.requires_grad_(False)
    photo = images.standardized(images.square(images.verified(gpu_corpus)["coffee"], 1024))
    image, point = gpu_device.put(photo), gpu_device.put(np.float32([[[[480, 400]]]]))

    masks = gpu_timer(lambda: model(image, input_points=point).pred_masks, items=1, unit="image")

    # It offers three masks for a point, at a quarter of the size. One must be the coffee itself,
    # which is where the ellipse of its surface shows through that of the cup's rim.
    y, x = 4 * np.mgrid[:256, :256]
    coffee = np.hypot((x - 478) / 215, (y - 410) / 165) < 1
    coffee &= np.hypot((x - 488) / 250, (y - 285) / 208) < 1
    found = gpu_device.get(masks)[0, 0] > 0
    assert ((found & coffee).sum((1, 2)) / (found | coffee).sum((1, 2))).max() > 0.85
