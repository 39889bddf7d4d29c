import hashlib
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpuperf import Corpus, GpuperfError
from pytest_gpuperf.cli import main as gpuperf
from pytest_gpuperf.inputs import fingerprint, manifest

NAME = "café 1.bin"
HASH = hashlib.sha256(b"data").hexdigest()
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / NAME).write_bytes(b"data")
    return Corpus(tmp_path)


@pytest.mark.parametrize(
    ("dtype", "digest"),
    [
        ("float32", "a1376553 95f882de57f0f2e4"),
        ("float16", "a5a0906b e645d557881a87eb"),
        ("bfloat16", "7466b241 fd0473d3532450a5"),
        ("int8", "b6977041 08e2670eff88d32d"),
    ],
)
def test_seeded_bytes_and_their_fingerprint_never_change(corpus, dtype, digest):
    drawn = corpus.random((300, 300), dtype, seed=7)
    assert f"{hashlib.sha256(drawn.tobytes()).hexdigest()[:8]} {corpus.fingerprint}" == digest
    low, high = (0, 100) if dtype == "int8" else (-1, 1)
    assert low <= drawn.min() < drawn.max() < high


def test_unseeded_draws_differ_but_repeat(corpus, tmp_path):
    first, second = corpus.random(9), corpus.random(9)
    assert not np.array_equal(first, second)
    assert np.array_equal(Corpus(tmp_path).random(9), first)


def test_a_fingerprint_sees_values_shape_and_dtype(tmp_path):
    def of(value):
        corpus = Corpus(tmp_path)
        corpus.track("x", value)
        return corpus.fingerprint

    arrays = [np.zeros(4, "f4"), np.ones(4, "f4"), np.zeros((2, 2), "f4"), np.zeros(4, "i4"), b"ab"]
    assert len(set(map(of, arrays))) == len(arrays)


@pytest.mark.parametrize(
    "text",
    [
        f"{HASH}  {NAME}",
        f"{HASH} *{NAME}\n",
        f"{HASH} {NAME}\n",
        f"{HASH}  {NAME}  \n",
        f"{HASH}  ./{NAME}\0",
        f"{HASH}  corpus/{NAME}\n",
        f"SHA256 ({NAME}) = {HASH}\n",
        f"\ufeff# photos\r\n\r\n{HASH.upper()}  {NAME}\r\n",
        f"{HASH}  {unicodedata.normalize('NFD', NAME)}\n",
    ],
)
def test_manifests_as_people_save_them(corpus, tmp_path, text):
    (tmp_path / "corpus.txt").write_bytes(text.encode())
    assert corpus.files("corpus.txt") == [tmp_path / "corpus" / NAME]
    assert corpus.fingerprint == fingerprint.fingerprint([f"file {NAME} {HASH}"])


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f"{'0' * 64}  {NAME}", f"{NAME}: changed"),
        (f"{HASH}  gone.bin", "gone.bin: missing"),
        (f"# ok\n{HASH[1:]}  {NAME}", "corpus.txt:2: expected a SHA-256"),
        (f"{HASH}  ../corpus.txt", "leaves the corpus folder"),
        (f"{HASH}  /etc/hostname", "leaves the corpus folder"),
        (f"{HASH}  C:\\data", "leaves the corpus folder"),
        (f"{HASH}  {NAME}\n{HASH}  {NAME}", "listed twice"),
        ("<<<<<<< HEAD\n", "merge-conflict"),
        ("# nothing\n", "lists no file"),
    ],
)
def test_a_bad_manifest_names_the_file_or_line(corpus, tmp_path, text, told):
    (tmp_path / "corpus.txt").write_text(text)
    with pytest.raises(GpuperfError, match=told):
        corpus.files("corpus.txt")


def test_a_subfolder_named_like_the_corpus_is_not_taken_for_it(corpus, tmp_path):
    inner = tmp_path / "corpus" / "corpus" / NAME
    inner.parent.mkdir()
    inner.write_bytes(b"data")
    (tmp_path / "corpus.txt").write_text(f"{HASH}  corpus/{NAME}")
    assert corpus.files("corpus.txt") == [inner]


def test_the_command_writes_and_checks(corpus, tmp_path, capsys):
    path = str(tmp_path / "corpus.txt")
    (tmp_path / "corpus" / "line\nbreak").write_bytes(b"")
    assert gpuperf(["corpus", "write", path]) == gpuperf(["corpus", "check", path]) == 0
    (tmp_path / "corpus" / NAME).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert gpuperf(["corpus", "check", path]) == 1
    assert "is a Git LFS pointer" in capsys.readouterr().out


def test_a_file_is_hashed_once(corpus, tmp_path, monkeypatch):
    (tmp_path / "corpus.txt").write_text(f"{HASH}  {NAME}")
    first = corpus.files("corpus.txt")
    monkeypatch.delattr(hashlib, "file_digest")
    assert Corpus(tmp_path).files("corpus.txt") == first


@seeded
@given(st.lists(st.text() | st.text("./\\ ab*:").map(f"{HASH}  {{}}".format)))
def test_any_text_is_refused_or_stays_in_the_folder(lines):
    try:
        names = manifest.parse("\n".join(lines), "corpus.txt")
    except GpuperfError as error:
        assert "corpus.txt" in str(error)
    else:
        assert not any(name.startswith("/") or ".." in name.split("/") for name in names)


def test_a_nest_is_fingerprinted_by_its_keys_and_leaves(tmp_path):
    def fingerprint(value):
        corpus = Corpus(tmp_path)
        corpus.track("x", value)
        return corpus.fingerprint

    a, b = np.ones(2), np.ones(3)
    assert fingerprint({"a": a, "b": [b, "text"]}) == fingerprint({"b": [b, "text"], "a": a})
    assert len({*map(fingerprint, [{"a": a}, {"b": a}, {"a": b}, (a, b), (b, a)])}) == 5
    assert fingerprint([a, a]) == fingerprint(np.stack([a, a]))  # as released


def test_a_manifest_inside_its_folder_may_name_that_folder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a").write_bytes(b"")
    (tmp_path / "data" / "SUMS").write_text(f"{hashlib.sha256().hexdigest()}  data/a\n")
    assert Corpus(tmp_path).files("data/SUMS") == [tmp_path / "data" / "a"]
