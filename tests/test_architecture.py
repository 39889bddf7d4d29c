import ast
from graphlib import TopologicalSorter

from .project import ROOT

PACKAGE = ROOT / "pytest_gpuperf"
# Imports point down this list, as docs/architecture.md shows it.
LAYERS = """
    __main__ plugin cli commands schedule checkout compiled processes benchmark onnx scripts
    timing profiling other_tools baselines reports devices evidence judge causes inputs arrays
    formats model settings policy units errors
""".split()  # noqa: SIM905


def imports():
    """Each module with each that it imports, as tuples of names. Our own start with ''."""
    for path in PACKAGE.rglob("*.py"):
        module = ("", *path.relative_to(PACKAGE).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, tuple(alias.name.split("."))) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = (
                    *module[: -node.level or 0],
                    *filter(None, (node.module or "").split(".")),
                )
                for alias in node.names:
                    is_module = PACKAGE.joinpath(*source, f"{alias.name}.py").exists()
                    yield module, (*source, alias.name) if is_module or source == ("",) else source


def test_imports_point_down():
    own = {(a[1], b[1]) for a, b in imports() if b[0] == "" and a[1] != "__init__"}
    assert len(own) > 40
    assert not {(layer, name) for layer, name in own if LAYERS.index(name) < LAYERS.index(layer)}


def test_no_modules_import_each_other():
    graph = TopologicalSorter()
    for module, imported in imports():
        graph.add(module, imported)
    assert len(list(graph.static_order())) > 200


def test_only_the_plugin_imports_pytest():
    assert {module[1] for module, imported in imports() if "pytest" in imported[0]} == {"plugin"}


def test_the_judge_is_given_numbers_and_touches_nothing():
    used = {b[1] if b[0] == "" else b[0] for a, b in imports() if a[1] == "judge"}
    pure = {"collections", "dataclasses", "msgspec", "re", "statistics", "typing"}
    assert used - pure == {"judge", "model", "policy", "units", "errors"}
