"""Listing the loaded packages changes nothing in the process."""

import sys
from importlib.util import LazyLoader, module_from_spec, spec_from_file_location

from pytest_gpuperf.inputs.packages import Packages, file_of


def test_a_lazy_module_stays_unloaded(tmp_path, monkeypatch):
    (file := tmp_path / "dear.py").write_text("raise SystemError('it was loaded')")
    spec = spec_from_file_location("dear", file)
    spec.loader = LazyLoader(spec.loader)
    spec.loader.exec_module(module := module_from_spec(spec))
    monkeypatch.setitem(sys.modules, "dear", module)
    assert Packages(tmp_path).versions([]) == {}
    assert file_of("dear") == str(file)
