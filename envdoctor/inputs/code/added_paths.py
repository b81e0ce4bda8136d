"""Works out the folder that an expression such as `Path(__file__).parent / "lib"` stands for."""

import ast
import os
from collections.abc import Callable, Mapping

from envdoctor.inputs.code.guards import dotted

_FUNCTIONS: dict[str, Callable[..., str]] = {
    "str": str,
    "os.fspath": str,
    "os.path.join": os.path.join,
    "pathlib.Path": os.path.join,
    "os.path.normpath": os.path.normpath,
    "os.path.dirname": lambda path: _above(path, 1),
    # A relative path stays so, since the script's working directory is not the doctor's.
    "os.path.abspath": os.path.normpath,
    "os.path.realpath": os.path.normpath,
    "os.getcwd": lambda: os.curdir,
    "pathlib.Path.cwd": lambda: os.curdir,
}


def path_of(node: ast.expr, file: str, aliases: dict[str, str], values: Mapping[str, ast.expr]) -> str | None:
    """None if only running the code could tell. `values` are those of the variables that are assigned once."""
    unused = dict(values)  # Each serves once, so that variables which refer to each other come to an end

    def text(node: ast.expr) -> str:
        match node:
            case ast.Constant(str(literal)):
                return literal
            case ast.Name("__file__"):
                return file
            case ast.Name(name) if name in unused:
                return text(unused.pop(name))
            case ast.BinOp(left, ast.Div(), right):
                return os.path.join(text(left), text(right))
            case ast.BinOp(left, ast.Add(), right):
                return text(left) + text(right)
            case ast.Attribute(path, "parent"):
                return _above(text(path), 1)
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(int(index))):
                return _above(text(path), min(index, len(file)) + 1)
            case ast.Call(ast.Attribute(path, "resolve" | "absolute" | "as_posix"), []):
                return text(path)
            case ast.Call(function, arguments) if dotted(function, aliases) in _FUNCTIONS:
                return _FUNCTIONS[dotted(function, aliases)](*map(text, arguments))
        raise ValueError("it is known only at run time")

    try:
        return os.path.normpath(text(node))
    except (ValueError, TypeError, RecursionError):
        return None


def _above(path: str, levels: int) -> str:
    return os.path.normpath(os.path.join(path, *[os.pardir] * levels))
