import numpy as np
import pytest

pytest.importorskip("onnx")
pytest.importorskip("PIL")

from .inference import images, resnet, trained

pytestmark = [pytest.mark.trained, pytest.mark.usefixtures("onnx_device")]
EGYPTIAN_CAT, ESPRESSO = 285, 967


def similarities(embeddings):
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return units @ units.T - 2 * np.eye(len(units))  # nothing is its own neighbour


@pytest.fixture(scope="module")
def resnet18(scratch):
    return resnet.write(scratch / "resnet18.onnx", *trained.files_of("resnet18"))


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
    tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))  # it pads to 128 tokens
    sentences = ["The kernel got slower.", "This routine takes longer now.", "Cats like warm milk."]
    ids = np.array([found.ids for found in tokenizer.encode_batch(sentences)])
    gpu_corpus.track("ids", ids)
    mask = (ids > 0).astype(ids.dtype)

    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = gpu_model(model).time(inputs)["last_hidden_state"]

    alike = similarities((tokens * mask[..., None]).sum(1))
    assert alike[0, 1] > alike[0, 2] + 0.15
