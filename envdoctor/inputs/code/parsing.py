"""From a script's bytes to its syntax tree, or to as much of one as can be had."""

import ast
import codecs
import contextlib
import importlib.util
import io
import re
import sys
import tokenize
import warnings
from typing import NamedTuple

from envdoctor.errors import UsageError
from envdoctor.textfiles import encoding_of, open_bytes

_LARGEST_SCRIPT = 32 << 20  # Generated bindings reach a few MB, and a tree takes up to 100 times its text
_LONG_STRING = re.compile(r"^[ \t]*#.*|(\"\"\"|''')(?s:.*?)\1", re.MULTILINE)
_TOP_LEVEL_IMPORT = re.compile(r"^(?:from[ \t]+[\w.]+[ \t]+)?import\b[ \t]*(?:\([^()]*\)|(?:.*\\\n)*.*)", re.MULTILINE)
_STATEMENT = re.compile(
    r"^[ \t]*(?:import \w|from [\w.]+ import\b|(?:def|class|type) \w+ ?[(\[:=]|[\w.]+(?: = |\())", re.MULTILINE
)


class Piece(NamedTuple):
    """A whole script, or one cell of a notebook."""

    tree: ast.Module
    cell: int | None = None
    runs: bool = True  # False if it is doubtful that this code is ever run
    installed: tuple[str, ...] = ()  # What the notebook has installed by this point


def read_script(path: str, *, given: bool) -> Piece:
    """A file that does not parse gives what it can, unless the user named it and no Python could run it."""
    content = _content_of(path)
    is_marked = path.endswith((".py", ".pyw")) or re.match(rb"#!.*python", content)
    not_python = f"{path} is not a Python script or a notebook (.ipynb)"
    try:
        tree = parse(importlib.util.decode_source(content))
    except (SyntaxError, UnicodeError, LookupError) as error:
        text = content.decode(encoding_of(content), errors="replace")
        if not given or (is_marked and _may_suit_another_python(text, error)):
            return plain_imports(text, error)
        cause = _cause_of(error, content)
        raise UsageError(f"cannot parse {path}: {cause}" if is_marked else f"{not_python}: {cause}") from error
    # A requirements file, JSON and much YAML are valid Python too.
    if not is_marked and not any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(tree)):
        raise UsageError(f"{not_python}: it has no import")
    return Piece(tree)


def parse(text: str) -> ast.Module:
    """The tree, or a SyntaxError. `await` may stand anywhere, since only the compiler objects to it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (RecursionError, MemoryError) as error:
        raise SyntaxError("it is nested too deeply") from error
    except ValueError as error:
        raise SyntaxError(str(error)) from error


def plain_imports(text: str, error: Exception) -> Piece:
    """The unindented imports of code that does not parse, perhaps only because it is for a newer Python."""
    text = re.sub(r"\r\n?", "\n", text)
    text = _LONG_STRING.sub(lambda string: "\n" * string[0].count("\n"), text)
    body: list[ast.stmt] = []
    lines = position = 0
    for statement in _TOP_LEVEL_IMPORT.finditer(text):
        lines += text.count("\n", position, statement.start())
        position = statement.start()
        with contextlib.suppress(SyntaxError):
            body += ast.increment_lineno(parse(statement[0]), lines).body
    is_python_2 = "Missing parentheses in call" in str(error)
    return Piece(ast.Module(body, []), runs=not is_python_2)


def _may_suit_another_python(text: str, error: Exception) -> bool:
    """Releases differ in their grammar, but not in how brackets and indentation must pair up."""
    if not (isinstance(error, SyntaxError) and error.lineno and _STATEMENT.search(text)) or "\0" in text:
        return False
    if "string" in error.msg and "triple" not in error.msg:  # What an f-string may hold has changed too
        return True
    try:
        for _ in tokenize.generate_tokens(io.StringIO(text).readline):
            pass
    except (tokenize.TokenError, SyntaxError):
        return False
    return not isinstance(error, IndentationError)


def _content_of(path: str) -> bytes:
    try:
        with open_bytes(path) as file:
            content = file.read(_LARGEST_SCRIPT + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > _LARGEST_SCRIPT:
        raise UsageError(f"{path} is larger than the limit of {_LARGEST_SCRIPT >> 20} MiB for a script")
    return content


def _cause_of(error: Exception, content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is in UTF-16, which Python cannot run; save it as UTF-8"
    if b"\0" in content:
        return "it holds binary data"
    if isinstance(error, UnicodeDecodeError):
        line = content.count(b"\n", 0, error.start) + 1
        return f"line {line} is not {error.encoding}; save it as UTF-8, or declare its encoding"
    if isinstance(error, SyntaxError) and error.lineno:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"line {error.lineno}: {error.msg} (parsed by the doctor's own Python, {version})"
    return str(error)
