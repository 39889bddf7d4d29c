"""A Python that a side starts runs that side's code, however it is started, or the run says so."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.checkout.proof.check import Proof

from .sides import sides, write

# As an editable install does, `ask.py` leads to the working tree whatever the environment is.
ASK = "import sys; sys.path.append({!r}); import tiles; print(tiles.MS, sys.flags.safe_path)"
START = """
import os, subprocess, sys
from pytest_gpuperf.checkout.proof import commands
commands.follow([])
python, run = sys.executable, subprocess.check_call
"""


def start_in_the_old_side(tmp_path, code):
    before = {"src/tiles.py": "MS = 1", "ask.py": ASK.format(str(tmp_path / "tree/src"))}
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    trees = sides(tmp_path, before, before | {"src/tiles.py": "MS = 2"}, PATH=path)
    (tmp_path / "fresh").symlink_to(sys.prefix)  # its name ends like a shell's
    scripts = {
        "by_name.sh": "python3 -uE ask.py",
        "plain.sh": "# not python -I\nenv -u CUDA_VISIBLE_DEVICES python3 ask.py -I include",
        "by_path.sh": f"{sys.executable} -I ask.py",
        "tool": f"#!{tmp_path}/fresh/bin/python -E\n{before['ask.py']}",
    }
    (write(trees.old.tree, scripts) / "tool").chmod(0o755)
    proof, launch = Proof(trees.working, trees.new, trees.old, False), trees.old.launch
    command = [sys.executable, "-c", START + code]
    said = subprocess.check_output(command, cwd=launch.cwd, env=launch.environ, text=True)
    proof.read_logs()
    return said.split(), proof


@pytest.mark.parametrize(
    ("code", "is_isolated"),
    [
        ("run([python, '-I', 'ask.py'])", True),
        ("run(['python3', '-X', 'utf8', '-uEB', 'ask.py'])", False),
        ("run([python, '-Ic', open('ask.py').read()], env={})", True),
        ("run([python, 'ask.py'], env={b'A': b'1'})", False),
        ("os.environ.clear(); run([python, 'ask.py'])", False),
        ("assert subprocess.run(c := [python, '-E', 'ask.py']).args == c", False),
        ("run([python, 'ask.py', '-I', 'include', '--python', python])", False),
        ("run(['sh', 'plain.sh'])", False),
    ],
)
def test_it_is_redirected(tmp_path, code, is_isolated):
    said, proof = start_in_the_old_side(tmp_path, code)
    assert said == ["1", str(is_isolated)]
    proof.check()


@pytest.mark.parametrize(
    "code",
    [
        "run(['sh', 'by_path.sh'])",
        "run(['./tool'])",
        "os.execv(python, [python, '-I', 'ask.py'])",
        "run(['sh', 'by_name.sh'])",
        "run(['env', '-i', python, 'ask.py'])",
        "run(f'true && \"{python}\" -I ask.py', shell=True)",
        "os.system(f'PYTHON={python}; $PYTHON -I ask.py')",
    ],
)
def test_one_that_cannot_be_redirected_voids_the_comparison(tmp_path, code):
    said, proof = start_in_the_old_side(tmp_path, code)
    assert said[0] == "2"
    with pytest.raises(GpuperfError, match="may run the working tree's code"):
        proof.check()
