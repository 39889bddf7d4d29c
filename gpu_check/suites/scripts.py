"""Eight results, none of them the autotuner's. Planted, Triton's two at the largest size regress.

Without a GPU it needs TRITON_INTERPRET=1.
"""


def test_script(gpu_script, capsys):
    gpu_script("script_rows.py")
    assert len(capsys.readouterr().out.splitlines()) == 4
