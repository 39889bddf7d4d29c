"""The digest of a test's code moves with what the test uses, and with nothing else."""

import pytest

from pytest_gpuperf.checkout.digest import Digests

FILES = {
    "tests/test_a.py": "import json\nfrom acme import fft\nSHAPES = 'shapes.csv'",
    "tests/test_b.py": "import acme.other",
    "tests/conftest.py": "pytest_plugins = ['fixtures.gpu']",
    "tests/shapes.csv": "1",
    "fixtures/gpu.py": "A = 1",
    "src/acme/__init__.py": "from ._version import version",
    "src/acme/fft.py": "from .plans import tiles\nSOURCE, TUNED = 'fft.cu', 'tuned.json'",
    "src/acme/plans/__init__.py": "",
    "src/acme/plans/tiles.py": "def size():\n    from .. import lazy",
    "src/acme/lazy.py": "A = 1",
    "src/acme/other.py": "A = 1",
    "src/acme/json.py": "A = 1",
    "src/acme/fft.cu": '#include "common.cuh"',
    "include/common.cuh": "",
    "README.md": "",
}
IGNORED = {"src/acme/tuned.json": "{}", "src/acme/_version.py": "version = 1", "run.log": ""}


def digest(folder, changes=(), began=float("inf")):
    for name, text in (FILES | IGNORED | dict(changes)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Digests(folder, FILES, began).of_test(folder, "tests/test_a.py::test_a")


UNUSED = {"tests/test_b.py", "src/acme/other.py", "src/acme/json.py", "README.md"}


@pytest.mark.parametrize("name", FILES | IGNORED)
def test_it_follows_what_the_test_imports_and_names(tmp_path, name):
    changed = {name: (FILES | IGNORED)[name] + "\nB = 2"}
    is_same = digest(tmp_path / "here") == digest(tmp_path / "there", changed)
    assert is_same == (name in {*UNUSED, "src/acme/_version.py", "run.log"})


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("open(f'{gpu}_tiles.json')", "src/acme/h100_tiles.json"),
        ("pkgutil.iter_modules(acme.__path__)", "src/acme/other.py"),
        ("import_module(f'acme.{name}')", "src/acme/other.py"),
        ("import acme.other", "src/acme/other.py"),
        ("__import__('acme.' + name)", "src/acme/other.py"),
        ("list(map(importlib.import_module, names))", "src/acme/other.py"),
        ("from importlib import import_module as load", "src/acme/other.py"),
        ("spec_from_file_location(name, place)", "src/acme/other.py"),
        ("runpy.run_module(name)", "src/acme/other.py"),
        ("call([sys.executable, '-m', name])", "src/acme/other.py"),
        ("open(gpu + '_tiles.json')", "src/acme/h100_tiles.json"),
        ("open('%s_tiles.json' % gpu)", "src/acme/h100_tiles.json"),
        ("np.load('tiles_{}.npy'.format(size))", "src/acme/tiles_8.npy"),
        ("open(f'tiles.{kind}')", "src/acme/tiles.yaml"),
        ("open(os.environ['TILES'])", "src/acme/h100"),
        ("Model(os.path.join(top, name))", "src/acme/h100"),
        ("TOP = Path(__file__).parent\nModel(TOP / name)", "src/acme/h100"),
        ("[file.stat() for file in top.iterdir()]", "src/acme/h100"),
    ],
)
def test_it_follows_names_that_are_computed(tmp_path, monkeypatch, source, name):
    for added in (name, "src/__init__.py"):
        monkeypatch.setitem(FILES, added, "")
    test = {"tests/test_a.py": source}
    assert digest(tmp_path, test) != digest(tmp_path, test | {name: "2"})


@pytest.mark.parametrize(
    "source",
    [
        "file = Path(__file__).parent / 'shapes.csv'\nfile.read_text()",
        "json.load(open(f'{gpu}.csv'))",
        "tl.load(pointer + offset) / size",
        "(tmp_path / name).read_text()",
        "from importlib import import_module\nimport_module('json')",
    ],
)
def test_a_name_that_is_written_out_brings_no_other_file(tmp_path, monkeypatch, source):
    monkeypatch.setitem(FILES, "tiles.json", "")
    test, others = {"tests/test_a.py": source}, {"tiles.json": "2", "src/acme/other.py": "2"}
    assert digest(tmp_path, test) == digest(tmp_path, test | others)


def test_comments_and_layout_are_no_code(tmp_path):
    assert digest(tmp_path) == digest(tmp_path, {"src/acme/lazy.py": "\nA = (1)  # one\r\n"})
    assert len({digest(tmp_path, {"tests/shapes.csv": f"1{end}"}) for end in ("\n", "\r\n")}) == 1


def test_an_ignored_file_that_the_run_wrote_is_no_input(tmp_path):
    assert digest(tmp_path, began=0) == digest(tmp_path, {"src/acme/tuned.json": "[]"}, began=0)


def test_a_baseline_that_git_ignores_and_the_code_names_is_no_part_of_it(tmp_path):
    (tmp_path / "baselines").mkdir()
    (tmp_path / "test_it.py").write_text("NAMES = 'baselines/local.json', 'tuning.json'")
    for name in ("baselines/local.json", "tuning.json"):
        (tmp_path / name).write_text("{}")
    digests = Digests(tmp_path, ["test_it.py"], baselines="baselines")
    assert digests.used_by(tmp_path, "test_it.py::test").keys() == {"test_it.py", "tuning.json"}
