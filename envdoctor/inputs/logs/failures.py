"""Makes a printed traceback into a `Failure`, by telling from its paths which package each frame is of."""

import re
import sys

from envdoctor.inputs.logs.tracebacks import PrintedError, PrintedFrame, Traceback
from envdoctor.judging.blame import PYTHON
from envdoctor.model.imports import Failure, Frame, Raised
from envdoctor.model.matrix import Matrix
from envdoctor.probes.packages.requirement import canonical

_INSTALLED = re.compile(r".*(?:site|dist)-packages[/\\]+(?:[^/\\]+\.egg[/\\]+)?(?P<file>\w.*)")
_MANGLED_INIT = re.compile(r"(?<=[a-z0-9])_{1,2}init_{1,2}\.py")  # Markdown takes \_ for an escape
_OF_NOBODY = re.compile(r"<frozen |<__array|.*\.p(?:yx|xd|xi)$|.*[/\\](?:lib(?:64)?[/\\]python\d[\d.]*t?|[Ll]ib)[/\\]")
_MODULE_WITH_PATH = re.compile(r"from (?:partially initialized module )?'([\w.]+)'(?: \(most[^)]*\))?(?: \((.*)\))?")
_MODULE = re.compile(r"module '?([\w.]+)'? has no attribute")
_SUBMODULE = re.compile(r"No module named '?(([\w.]+)\.\w+)(?!.*is not a package)")
_MISSING = re.compile(r"No module named '?(\w+)(?![\w.])")
# Python 3.13 names the file that hides a module.
_HIDING_FILE = re.compile(r"consider renaming '([^']+)'")
_REMOVED = re.compile(r"`(?P<name>[\w.]+)` was removed (?:in|from) (?:the )?(?P<package>\w+)")
_CLASS = re.compile(r"(?:type object )?'(\w+)'(?: object)? has no attribute|(\w+)\.\w+\(\) got an unexpected")
# A lazy package repeats the error of its own module, whose traceback is often left out of a ticket.
_REPEATED = re.compile(r"Failed to import ([\w.]+) because of the following error.*\n(.+)")


def failure_of(traceback: Traceback, matrix: Matrix) -> tuple[Failure, dict[Raised, PrintedError]]:
    """The failure, and each of its errors as it was printed."""
    printed: dict[Raised, PrintedError] = {}
    owners: dict[str, str] = {}
    for error in reversed(_with_repeated_error(traceback.chain)):
        concerns = _module_of_class(error.message, matrix) or _module_that_refuses(error, matrix)
        frames = tuple(_frame(frame, matrix) for frame in frames_of_packages(error))
        printed[Raised(error.kind, error.message, frames, error.is_direct_cause, concerns)] = error
        for module in filter(None, [_installed_module(error.message, matrix), concerns]):
            owners[module] = distribution_of(module, matrix)
    return Failure(tuple(printed), owners=owners), printed


def frames_of_packages(error: PrintedError) -> list[PrintedFrame]:
    """Those since the user's own code last ran. A package that only called that code is not to blame for it."""
    frames: list[PrintedFrame] = []
    for frame in error.frames:
        if _INSTALLED.match(frame.path):
            frames.append(frame)
        elif not _OF_NOBODY.match(frame.path):
            frames = []
    while error.kind == "AttributeError" and frames and frames[-1].function.endswith("__getattr__"):
        frames.pop()  # It only says that the name is absent
    return frames


def finds_the_users_file(error: PrintedError) -> bool:
    """Whether the module that lacks a name is shown to be a file of the user's, as a `random.py` of their own is."""
    paths = [named[2] or "" for named in _MODULE_WITH_PATH.finditer(error.message)] + _HIDING_FILE.findall(
        error.message
    )
    if named := _MODULE.search(error.message):
        paths += [frame.path for frame in error.frames if re.split(r"[/\\]", frame.path)[-1] == f"{named[1]}.py"]
    return any(map(_is_the_users, paths))


def removed_name(message: str) -> str | None:
    """The name that a package says it no longer has."""
    return removed["name"] if (removed := _REMOVED.match(message)) else None


def distribution_of(module: str, matrix: Matrix) -> str:
    """By the matrix, or else the module's own name, which serves to name it and never to install it."""
    top = module.partition(".")[0]
    if row := matrix.source_of(module):
        return row.package
    return PYTHON if top in sys.stdlib_module_names else canonical(top)


def _frame(frame: PrintedFrame, matrix: Matrix) -> Frame:
    file = re.sub(r"[/\\]+", "/", _INSTALLED.sub(r"\g<file>", frame.path))
    file = _MANGLED_INIT.sub("/__init__.py", file)
    return Frame(file, distribution_of(_module_of(file), matrix), frame.line, frame.function)


def _module_of(file: str) -> str:
    return re.sub(r"[^\w/].*", "", file).replace("/", ".")


def _is_the_users(path: str) -> bool:
    return path.endswith(".py") and not (_INSTALLED.match(path) or _OF_NOBODY.match(path))


def _installed_module(message: str, matrix: Matrix) -> str | None:
    """The module that a message shows to be there, unless its path shows that it is the user's own."""
    if named := _MODULE_WITH_PATH.search(message.partition("\n")[0]):
        return None if _is_the_users(named[2] or "") else named[1]
    if named := _SUBMODULE.match(message):
        row = matrix.source_of(named[1])
        return None if row and named[1] in row.modules else named[2]  # A namespace is nobody's
    if named := _MISSING.match(message):
        return named[1] if distribution_of(named[1], matrix) == PYTHON else None
    return named[1] if (named := _MODULE.search(message)) else None


def _module_of_class(message: str, matrix: Matrix) -> str | None:
    named = _CLASS.match(message)
    rows = (row for row in matrix.module_sources if named and (named[1] or named[2]) in row.classes)
    return next((module for row in rows for module in row.modules), None)


def _module_that_refuses(error: PrintedError, matrix: Matrix) -> str | None:
    """A module's `__getattr__` may say in its own words that a name is gone. Then its frame tells whose it is."""
    if error.kind != "AttributeError" or "has no attribute" in error.message.partition("\n")[0]:
        return None
    if error.frames and error.frames[-1].function.endswith("__getattr__") and _INSTALLED.match(error.frames[-1].path):
        return _module_of(_frame(error.frames[-1], matrix).file)
    module = removed["package"].lower() if (removed := _REMOVED.match(error.message)) else ""
    return module if matrix.source_of(module) or matrix.group_of(module).installable else None


def _with_repeated_error(chain: list[PrintedError]) -> list[PrintedError]:
    first = chain[0]
    repeated = _REPEATED.match(first.message)
    if not repeated:
        return chain
    kind = "AttributeError" if "has no attribute" in repeated[2] else "ImportError"
    frame = PrintedFrame(f"site-packages/{repeated[1].replace('.', '/')}", 0, "<module>")
    return [PrintedError(kind, repeated[2].strip(), first.line, [frame], False, "", is_direct_cause=True), *chain]
