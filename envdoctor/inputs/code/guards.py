"""What a condition, a `try` or an early `return` means for the code behind it."""

import ast
import enum
from collections.abc import Iterable, Mapping

_PLATFORM_TESTS = frozenset(
    ["sys.platform", "sys.version_info", "sys.version", "sys.hexversion", "os.name"]
    + [f"platform.{name}" for name in ("system", "machine", "python_version", "python_version_tuple")]
)
_EXITS = frozenset(["sys.exit", "os._exit", "os.abort", "exit", "quit"])
_CATCH_ALL = frozenset(["Exception", "BaseException"])
IMPORT_ERRORS = _CATCH_ALL | {"ImportError", "ModuleNotFoundError"}
ATTRIBUTE_ERRORS = _CATCH_ALL | {"AttributeError"}

Aliases = Mapping[str, str]  # By a name in the code, the dotted name that was imported as it


class Reach(enum.IntEnum):
    """Whether the code needs something. What is nested has the least reach of all around it."""

    NEVER = 0
    MAYBE = 1
    CERTAIN = 2


def dotted(node: ast.AST, aliases: Aliases) -> str:
    """The full name of `a.b.c`, or "" for any other expression."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return ".".join([aliases.get(node.id, node.id), *attributes]) if isinstance(node, ast.Name) else ""


def branches(test: ast.expr, aliases: Aliases, is_script: bool) -> tuple[Reach, Reach]:
    """The reach of what runs if the test holds, and if it does not."""
    if any(dotted(node, aliases) in _PLATFORM_TESTS for node in ast.walk(test)):
        return Reach.NEVER, Reach.NEVER
    holds = _holds(test, aliases, is_script)
    return holds, Reach(Reach.CERTAIN - holds)


def _holds(test: ast.expr, aliases: Aliases, is_script: bool) -> Reach:
    match test:
        case ast.Constant(value):
            return Reach.CERTAIN if value else Reach.NEVER
        case ast.UnaryOp(ast.Not(), operand):
            return Reach(Reach.CERTAIN - _holds(operand, aliases, is_script))
        case ast.BoolOp(operator, values):
            combine = min if isinstance(operator, ast.And) else max
            return combine(_holds(value, aliases, is_script) for value in values)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as comparison], [right]):
            match left, right:
                case (ast.Name("__name__"), ast.Constant("__main__")) | (
                    ast.Constant("__main__"),
                    ast.Name("__name__"),
                ):
                    return Reach.CERTAIN if is_script == isinstance(comparison, ast.Eq) else Reach.NEVER
    return Reach.NEVER if dotted(test, aliases).rpartition(".")[2] == "TYPE_CHECKING" else Reach.MAYBE


def names_any(types: Iterable[ast.expr | None], errors: frozenset[str]) -> bool:
    """Whether an `except` or a `suppress` with these types catches one of the errors. None is a bare `except`."""
    return any(
        kind is None or any(dotted(node, {}).rpartition(".")[2] in errors for node in ast.walk(kind)) for kind in types
    )


def survives(handlers: list[ast.ExceptHandler], errors: frozenset[str], aliases: Aliases) -> bool:
    """Whether the program goes on after such an error."""
    first = next((handler for handler in handlers if names_any([handler.type], errors)), None)
    return first is not None and not _gives_up(first.body, aliases)


def _gives_up(block: list[ast.stmt], aliases: Aliases) -> bool:
    for statement in block:
        match statement:
            case ast.Raise() | ast.Assert(ast.Constant(False)):
                return True
            case ast.Expr(ast.Call(function)) if dotted(function, aliases) in _EXITS:
                return True
            case ast.If(_, body, orelse) if _gives_up(body, aliases) and _gives_up(orelse, aliases):
                return True
        if may_return(statement):
            return False
    return False


def may_return(statement: ast.stmt) -> bool:
    pending: list[ast.AST] = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Return):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for field in ("body", "orelse", "handlers", "finalbody", "cases"):
                pending += getattr(node, field, ())
    return False
