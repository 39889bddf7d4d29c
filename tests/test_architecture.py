import ast

from .project import ROOT

PACKAGE = ROOT / "pytest_gpuperf"
# Imports point down this list, as docs/architecture.md shows it.
LAYERS = [
    *(
        "__main__",
        "plugin",
        "cli",
        "commands",
        "schedule", "checkout", "processes", "benchmark",
        "onnx",
        "compiled",
        "timing",
        "profiling",
    ),
    *(
        "other_tools",
        "baselines",
        "reports",
        "devices",
        "judge",
        "causes",
        "inputs",
        "arrays",
        "formats",
    ),
    *("model", "settings", "policy", "units", "errors"),
]


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer, *deeper = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((layer, alias.name, False) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level in (0, len(deeper) + 1):
                names = [node.module] if node.module else [alias.name for alias in node.names]
                yield from ((layer, name.partition(".")[0], node.level > 0) for name in names)


def test_imports_point_down():
    own = {(layer, name) for layer, name, is_own in imports() if is_own and layer != "__init__"}
    assert len(own) > 40
    assert not {(layer, name) for layer, name in own if LAYERS.index(name) < LAYERS.index(layer)}


def test_only_the_plugin_imports_pytest():
    assert {layer for layer, name, _ in imports() if "pytest" in name} == {"plugin"}
