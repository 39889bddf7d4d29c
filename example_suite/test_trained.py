from itertools import groupby

import numpy as np
import pytest

from pytest_gpuperf import assert_close

pytest.importorskip("onnx")
pytest.importorskip("PIL")

from .inference import images, trained

pytestmark = [pytest.mark.trained, pytest.mark.usefixtures("onnx_device")]
EGYPTIAN_CAT, ESPRESSO = 285, 967


def similarities(embeddings):
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return units @ units.T - 2 * np.eye(len(units))  # nothing is its own neighbour


@pytest.fixture(scope="module")
def resnet18(scratch):
    return trained.write_resnet18(scratch / "resnet18.onnx", *trained.files_of("resnet18"))


@pytest.mark.parametrize(("photo", "label"), [("cat", EGYPTIAN_CAT), ("coffee", ESPRESSO)])
def test_image_classifier(gpu_model, gpu_corpus, resnet18, photo, label):
    image = images.standardized(images.square(images.verified(gpu_corpus)[photo]))

    assert gpu_model(resnet18).time({"images": image})["logits"].argmax() == label


def test_image_encoder(gpu_model, gpu_corpus, resnet18):
    paths = images.verified(gpu_corpus)
    batch = images.standardized(np.concatenate([images.square(path) for path in paths.values()]))

    embeddings = gpu_model(resnet18).time({"images": batch})["embedding"]

    names = np.array(list(paths))
    nearest = dict(zip(names, names[similarities(embeddings).argmax(1)], strict=True))
    assert (nearest["flower-12mp"], nearest["temple-12mp"]) == ("flower", "temple")


def test_text_encoder(gpu_model, gpu_corpus):
    tokenizers = pytest.importorskip("tokenizers")
    model, vocabulary = trained.files_of("minilm")
    tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary)).compile()  # it pads to 128 tokens
    sentences = ["The kernel got slower.", "This routine takes longer now.", "Cats like warm milk."]
    ids = np.array([found.ids for found in tokenizer.encode_batch(sentences)])
    gpu_corpus.track("ids", ids)
    mask = (ids > 0).astype(ids.dtype)

    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = gpu_model(model).time(inputs)["last_hidden_state"]

    alike = similarities((tokens * mask[..., None]).sum(1))
    assert alike[0, 1] > alike[0, 2] + 0.15


def time_on(model, image):
    (output,) = model.time({model.session.get_inputs()[0].name: image}).values()
    return output[0]


@pytest.mark.parametrize("size", ["small", "large"])
def test_text_detection(gpu_model, gpu_corpus, size):
    model = gpu_model(*trained.files_of(f"detection-{size}"))
    screenshot = images.load(images.verified(gpu_corpus)["document-720p"]).crop((0, 0, 1280, 704))

    is_text = time_on(model, 2 * images.tensor(screenshot) - 1)[0] > 0.3

    for line in images.KNOWN_TEXT["document-720p"]:
        left, top, right, bottom = line["box"]
        assert is_text[top:bottom, left:right].mean() > 0.2, line["text"]
        is_text[top - 4 : bottom + 4, left - 4 : right + 4] = False
    assert is_text.mean() < 0.001


@pytest.mark.parametrize("size", ["small", "large"])
def test_text_recognition(gpu_model, gpu_corpus, size):
    model = gpu_model(*trained.files_of(f"recognition-{size}"))
    line = images.KNOWN_TEXT["document-1080p"][1]
    crop = images.load(images.verified(gpu_corpus)["document-1080p"]).crop(line["box"])
    crop = crop.resize((48 * crop.width // crop.height, 48))

    scores = time_on(model, 2 * images.tensor(crop) - 1)

    characters = model.session.get_modelmeta().custom_metadata_map["character"]
    alphabet = ["", *characters.splitlines(), " "]
    assert "".join(alphabet[index] for index, _ in groupby(scores.argmax(1))) == line["text"]


def test_segmentation(gpu_model, gpu_corpus):
    from onnx.reference import ReferenceEvaluator

    (path,) = trained.files_of("segmentation")
    image = images.standardized(images.square(images.verified(gpu_corpus)["temple"], 512))

    scores = time_on(gpu_model(path), image)

    reference = ReferenceEvaluator(str(path))
    assert_close(scores, reference.run(None, {reference.input_names[0]: image})[0][0], atol=1e-2)
