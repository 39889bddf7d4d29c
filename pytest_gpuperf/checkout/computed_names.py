"""What a module may load or open by a name that it works out as it runs."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping

# These match code as `ast.unparse` writes it.
_FINDS_MODULES = re.compile(
    r"iter_modules|walk_packages|entry_points|spec_from_file_location|FileLoader|runpy|\bexec\("
    r"|(import_module|__import__|importorskip|resolve_name)\b(?!\('[\w.]+'[,)]|$)"
    r"|'-m', [^']|gpu_script\((?!.*\.py')",
    re.M,
)
_OPENS = re.compile(
    r"(?!(tl|json|pickle|tomllib|yaml)\.)(.*\.)?(open|load|loadtxt|load_file|from_?file|memmap"
    r"|read_(csv|json|parquet)|r?glob|get_data)|gpu_(corpus\.files|program)"
)
_JOINS = re.compile(r"(.*\.)?(Path|path\.join|joinpath|with_name)")
_IS_A_PLACE = re.compile(r"__file__|path|dir|root|folder|here|parent|files\(|/ '", re.I)
_PLACEHOLDER = re.compile(r"%[\d.]*[a-z]|\{[^{}]*\}")


def finds_modules(code: str) -> bool:
    return bool(_FINDS_MODULES.search(code))


def file_patterns(module: ast.Module) -> set[str]:
    """Each file's name, with a `*` for what is computed. The tests' temporary files are not."""
    nodes, values = list(ast.walk(module)), _constants(module)
    paths = (path for node in nodes for path in _paths_in(node, values))
    kept = (path for path in paths if not re.search(r"\btmp_?(path|dir)", ast.unparse(path)))
    patterns = {_pattern(path, values).rpartition("/")[2] for path in kept}
    return {pattern for pattern in patterns if "*" in pattern}


def _constants(module: ast.Module) -> dict[str, ast.expr]:
    """The value of each name that is bound only once."""
    bindings, values = Counter[str](), {}
    for node in ast.walk(module):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bindings[name] += 1
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                values[name] = value
    return {name: value for name, value in values.items() if bindings[name] == 1}


def _paths_in(node: ast.AST, values: Mapping[str, ast.expr]) -> Iterator[ast.expr]:
    match node:
        case ast.Call(func=ast.Attribute(attr="iterdir" | "listdir" | "scandir" | "walk")):
            yield ast.Constant("*")
        case ast.Call(func=ast.Attribute(value=path, attr="read_text" | "read_bytes")):
            yield path
        case ast.Call(func=ast.Attribute(value=path, attr="open"), args=[]):
            yield path
        case ast.Call(func=function, args=[path, *_]) if _OPENS.fullmatch(ast.unparse(function)):
            yield path
        case ast.Call(func=function, args=[_, *_]) if _JOINS.fullmatch(ast.unparse(function)):
            yield node
        case ast.BinOp(left=left, op=ast.Div()):
            folder = ast.unparse(left)
            if _IS_A_PLACE.search(folder + ast.unparse(values.get(folder, left))):
                yield node


def _pattern(path: ast.expr, values: Mapping[str, ast.expr]) -> str:
    match path:
        case ast.Constant(value=str(text)):
            return _PLACEHOLDER.sub("*", text)
        case ast.Name(id="__file__"):
            return ""
        case ast.Name(id=name) if name in values:
            return _pattern(values[name], {n: values[n] for n in values if n != name})
        case ast.JoinedStr(values=parts):
            return "".join(_pattern(part, values) for part in parts)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _pattern(left, values) + _pattern(right, values)
        case ast.BinOp(left=part, op=ast.Mod()) | ast.BinOp(op=ast.Div(), right=part):
            return _pattern(part, values)
        case ast.Call(func=ast.Attribute(value=part, attr="format")):
            return _pattern(part, values)
        case ast.Call(func=function, args=[*_, last]) if _JOINS.fullmatch(ast.unparse(function)):
            return _pattern(last, values)
    return "*"
