"""The parameters of a call in a script, read from the frames that lead to it."""

import ast
import inspect
import linecache
import os
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from itertools import pairwise
from numbers import Real
from types import FrameType
from typing import Any

_LONGEST_TEXT, _LONGEST_SHAPE = 80, 12
# Arguments that say how to time or to report, and not what.
_NO_PART_OF_THE_JOB = re.compile(
    r"(.*_)?(reps?|repeats?|warmups?|iters?|iterations|overwrite|verbose|unit)|[xy]_(name|label)"
)
_parse = cache(ast.parse)


def of_frame(frame: FrameType, *, with_arguments: bool) -> dict[str, object]:
    """Its function's arguments, the variables of the loops that it is in, and its line's name."""
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    _, line, _, column = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    around, values = _path_to_call(_parse(source), (line, column)), frame.f_locals
    loops = [node for node in around if isinstance(node, ast.For | ast.While)]
    loops += [loop for node in around for loop in getattr(node, "generators", ())]
    # The sizes that a loop runs over, or up to, change when one is added.
    heads = (loop.test if isinstance(loop, ast.While) else loop.iter for loop in loops)
    ranges = {name for head in heads for name in _names(head)}
    signature = inspect.getargvalues(frame)
    names = [*signature.args, signature.keywords or ""] if with_arguments else []
    arguments = _flat({name: values.get(name) for name in names if name not in ranges})
    found = {name: value for name, value in arguments.items() if _is_setting(name, value)}
    for loop in loops:
        found |= _flat({name: values[name] for name in _variables(loop) if name in values})
    return found | {f"in {frame.f_code.co_name}": _assigned_name(around)}


def label(value: Any) -> str:
    """Empty for what is not the same in every process and checkout."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, str | Real) or type(value).__name__.lower().endswith("dtype"):
        text = str(value).removeprefix("torch.") if not isinstance(value, str) else value
        is_path = any(map(os.path.isabs, text.replace("=", " ").split()))
        return "" if is_path or len(text) > _LONGEST_TEXT else text
    if isinstance(value, tuple | list):
        return "x".join(filter(None, map(label, value))) if len(value) <= _LONGEST_SHAPE else ""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return label(shape)
    return str(getattr(value, "__name__", "")).replace("<lambda>", "")


def _is_setting(name: str, argument: object) -> bool:
    """A fraction may be an earlier timing, and a list all the sizes."""
    is_fraction = not isinstance(argument, str) and "." in label(argument)
    return not (is_fraction or isinstance(argument, list) or _NO_PART_OF_THE_JOB.fullmatch(name))


def _flat(values: Mapping[str, Any]) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, value in values.items():
        members = getattr(value, "__dict__", None) if is_dataclass(type(value)) else value
        pairs = members.items() if isinstance(members, Mapping) else [(name, value)]
        found |= {label(key): member for key, member in pairs}
    return found


@cache
def _path_to_call(node: ast.AST, end: tuple[int, int]) -> list[Any]:
    if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == end:
        return [node]
    paths = (_path_to_call.__wrapped__(child, end) for child in ast.iter_child_nodes(node))
    return next(([node, *below] for below in paths if below), [])


def _names(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


def _variables(loop: Any) -> list[str]:
    """An index moves when a size is inserted, so what the loop looks up takes its place."""
    if isinstance(loop, ast.While):
        return [name for name in _names(loop.test) if name in _assigned(loop.body)]
    names, over = _names(loop.target), ast.unparse(loop.iter)
    if isinstance(loop, ast.For) and over.startswith("range(len("):
        return _assigned(loop.body[:1]) or names
    return names[1:] if over.startswith("enumerate(") else names


def _assigned(statements: list[ast.stmt]) -> list[str]:
    names = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _assigned_name(around: list[Any]) -> str:
    """Of `ours = do_bench(...)`, if another line of its block calls the same function."""
    for parent, statement in pairwise(around):
        if isinstance(statement, ast.Assign):
            block = [each for each in ast.iter_child_nodes(parent) if isinstance(each, ast.Assign)]
            calls = [node for each in block for node in ast.walk(each) if type(node) is ast.Call]
            if [ast.dump(call.func) for call in calls].count(ast.dump(around[-1].func)) > 1:
                target = statement.targets[0]
                return ast.unparse(getattr(target, "elts", [target])[0])
    return ""
