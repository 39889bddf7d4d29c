"""Two trees as sides, with no process started."""

import subprocess
import time
from types import SimpleNamespace

from pytest_gpuperf.checkout.proof.origins import Origins
from pytest_gpuperf.checkout.side import WorkingTree
from pytest_gpuperf.processes.messages import Launch


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def sides(folder, before, now, sys_path=(), **environ):
    """The run begins once these files are there."""
    tree, scratch = write(folder / "tree", now), write(folder / "scratch", {})
    old_tree = write(scratch / "old", before)
    subprocess.run(["git", "init", "-q", tree], check=True)
    places = {"cwd": str(tree), "anchor": str(tree), "trees": [str(tree)]}
    environ = {name: str(value) for name, value in environ.items()}
    launch = Launch(
        args=[], sys_path=list(sys_path), environ=environ, timeout_s=9, began=time.time(), **places
    )
    working = WorkingTree(tree, tree, launch, scratch, [])
    new, old = working.own_side, working.side("old", old_tree, working.new_folder())
    logs = [Origins(side.launch.import_log) for side in (new, old)]
    return SimpleNamespace(working=working, new=new, old=old, logs=logs)
