"""Plants a regression in each of the examples of services, and gates it in both modes.

python benchmarks/services.py
"""

import shutil
import tempfile
from pathlib import Path

from gate import commit
from load import results

ROOT = Path(__file__).parents[1]
SELECTION = ["-m", "", "-k", "batching_server or int8 and quality or all_reduce"]
PLANTED = {
    "test_service.py": {
        "            if not answer.done():\n": (
            "            if not answer.done():\n                await asyncio.sleep(0.01)\n"
        ),
        '"minilm-int8.onnx")': '"minilm-int8.onnx", reduce_range=True)',
    },
    "test_collectives.py": {
        "        distributed.all_reduce,": (
            "        lambda x: distributed.get_rank() and x.sort() and None"
            " or distributed.all_reduce(x),"
        )
    },
}

with tempfile.TemporaryDirectory() as scratch:
    suite = shutil.copytree(ROOT / "example_suite", Path(scratch, "project", "example_suite"))
    folder = suite.parent
    shutil.copy(ROOT / "pyproject.toml", folder)
    (folder / ".gitignore").write_text("__pycache__\n")
    selection = [*SELECTION, *(f"example_suite/{name}" for name in PLANTED)]
    results(folder, "--gpuperf-update", *selection)
    commit(folder)
    for name, edits in PLANTED.items():
        text = (suite / name).read_text()
        for old, new in edits.items():
            assert old in text
            text = text.replace(old, new)
        (suite / name).write_text(text)
    for mode in ("--gpuperf", "--gpuperf-against=HEAD"):
        for found in results(folder, mode, *selection):
            name = f"{found['id'].partition('::')[2]} {found['timer']}"
            print(mode, name, found["verdict"], found["reason"], *found["causes"][:1], flush=True)
