"""Names both sides of an exception: the package that asked for something, and the one that should have had it."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.judging.recognition import recognise
from envdoctor.model.context import Context
from envdoctor.model.imports import Failure, Frame, Raised
from envdoctor.model.specifiers import satisfies
from envdoctor.probes.packages.requirement import canonical

PYTHON = "python"  # The provider of the standard library

_NO_MODULE = re.compile(r"No module named '?([\w.]+)")
_NO_METADATA = re.compile(r"No package metadata was found for ([\w.-]+)$|The '([\w.-]+)\S*' distribution was not found")
_NO_NAME = re.compile(r"cannot import name '(?P<name>\w+)' from (?:partially initialized module )?'(?P<module>[\w.]+)'")
_NO_ATTRIBUTE = re.compile(
    r"(?:module '?(?P<module>[\w.]+)'?|(?:type object )?'(?P<type>[\w.]+)'(?: object)?)"
    r" has no attribute '?(?P<name>\w+)"
)
_NO_ARGUMENT = re.compile(r"(?P<function>[\w.]+\(\)) got an unexpected keyword argument '(?P<name>\w+)'")
_NO_FILE = re.compile(r"(lib[\w.+-]*\.so[\d.]*): cannot open shared object file")
_NO_LIBRARY = re.compile(r"did not manage to locate a library called .([\w+-]+)")  # cffi
_NEWER_ANNOTATION = re.compile(
    r"'(type|ABCMeta)' object is not subscriptable|unsupported operand type\(s\) for \|: '(type|_)"
)
_NAME_AND_VERSION = re.compile(r"([A-Za-z][\w-]*\w)(?: version)? ?[ <>=]=? ?\d+\.\d")
_WORD = re.compile(r"[A-Za-z][\w.-]*\w")


class Blame(NamedTuple):
    cause: str
    error: Raised  # The first cause
    importer: str | None = None  # None for code that belongs to no package
    place: Frame | None = None  # Where the importer asked
    provider: str | None = None
    lacking: str | None = None  # The module, name, argument or library that is absent
    telling_line: str = ""  # The one in which a signature recognised the cause


def blame(context: Context, failure: Failure) -> Blame:
    """The blame for a chain's first cause.

    An error that was merely being handled may be harmless, as when one import is the fallback for another. So it
    counts only where the later error says nothing by itself.
    """
    blames = []
    callers: tuple[Frame, ...] = ()
    for error in failure.chain:
        # The traceback of an error that was caught begins only where it was caught.
        callers = (*_above(error.frames[:1], callers), *error.frames)
        blames.append(_of_one(context, failure, replace(error, frames=callers))._replace(error=error))
    chosen = blames[0]
    for earlier in blames[1:]:
        if earlier.error.is_direct_cause:
            chosen = earlier if _clarity(earlier) or not _clarity(chosen) else chosen
        elif _clarity(chosen) == 2:
            break
        elif _clarity(earlier) > _clarity(chosen):
            chosen = earlier
    return chosen


def _above(catcher: tuple[Frame, ...], frames: tuple[Frame, ...]) -> Iterator[Frame]:
    places = [(frame.file, frame.function) for frame in catcher]
    return takewhile(lambda frame: (frame.file, frame.function) not in places, frames)


def _clarity(found: Blame) -> int:
    """2 if it says what is absent or names a known fault, 1 if it names both sides, and otherwise 0."""
    if found.cause == "package.import-failed":
        return 0
    return 2 if found.lacking or found.cause != "package.incompatible" else 1


def _of_one(context: Context, failure: Failure, error: Raised) -> Blame:
    def between(cause: str, provider: str | None = None, lacking: str | None = None) -> Blame:
        place = _last_frame(error, apart_from=provider)
        return Blame(cause, error, place.package if place else None, place, provider, lacking)

    def of_the_import(cause: str, lacking: str | None) -> Blame:
        """Native code is often loaded through another package's functions, which are not to blame."""
        running = _running_module(error) if _is_importing(error) else raiser.importer
        place = next((frame for frame in reversed(error.frames) if running and frame.package == running), None)
        return Blame(cause, error, running, place, None, lacking)

    raiser = between("package.import-failed")
    file, known = _NO_FILE.search(error.message), _known_cause(failure, error)
    if library := _known_system_library(context, error.message):
        return of_the_import("system.library-missing", library)
    if known:
        return of_the_import(known[0], file[1] if file else None)._replace(telling_line=known[1])
    if unfound := _NO_LIBRARY.search(error.message):
        return of_the_import("system.library-missing", f"lib{unfound[1].removeprefix('lib')}.so")
    if file:
        return of_the_import("system.library-missing", file[1])
    if absent := _NO_METADATA.search(error.message):
        return between("package.missing", canonical(absent[1] or absent[2]), absent[1] or absent[2])
    if (absent := _NO_MODULE.match(error.message)) and not ("." in absent[1] and owner_of(failure, absent[1])):
        source = owner_of(failure, absent[1]) or _source_of(context, failure, absent[1])
        return between("package.incompatible" if source == PYTHON else "package.missing", source, absent[1])
    if error.kind == "SyntaxError" or _NEWER_ANNOTATION.match(error.message):
        return between("package.incompatible", PYTHON)
    module, lacking = _what_is_lacking(error)
    provider = owner_of(failure, module or error.concerns or "")
    if provider and (provider != _running_module(error) or not error.frames):
        return between("package.incompatible", provider, lacking)
    if provider and module:  # It lacks a part of itself
        return raiser._replace(lacking=lacking)
    if provider := _named_in_the_message(context, failure, raiser):
        return raiser._replace(cause="package.incompatible", provider=provider)
    if raiser.importer and _running_module(error) not in (None, raiser.importer):  # It was called, and refused
        return between("package.incompatible", raiser.importer)
    if unmet := _unmet(context, failure, raiser):
        return raiser._replace(cause="package.incompatible", provider=unmet[0])
    return raiser


def owner_of(failure: Failure, module: str) -> str | None:
    while module and module not in failure.owners:
        module = module.rpartition(".")[0]
    return failure.owners.get(module)


def _last_frame(error: Raised, apart_from: str | None) -> Frame | None:
    """The innermost frame of a package other than the provider, which may raise the error itself."""
    return next((frame for frame in reversed(error.frames) if frame.package not in (None, apart_from)), None)


def _is_importing(error: Raised) -> bool:
    return any(frame.package and frame.function == "<module>" for frame in error.frames)


def _running_module(error: Raised) -> str | None:
    """The package whose import was under way or, if none was, the first that was called."""
    owned = [frame for frame in error.frames if frame.package]
    importing = [frame for frame in owned if frame.function == "<module>"]
    return importing[-1].package if importing else owned[0].package if owned else None


def _what_is_lacking(error: Raised) -> tuple[str | None, str | None]:
    """The module that lacks something, where the message names one, and what that is."""
    if absent := _NO_MODULE.match(error.message):
        return absent[1], absent[1]
    if absent := _NO_NAME.match(error.message):
        return absent["module"], absent["name"]
    if absent := _NO_ATTRIBUTE.search(error.message):
        return absent["module"], f"{absent['module'] or absent['type']}.{absent['name']}"
    if absent := _NO_ARGUMENT.match(error.message):
        return None, f"the argument {absent['name']} of {absent['function']}"
    return None, None


def _known_system_library(context: Context, message: str) -> str | None:
    files = (file for file in _NO_FILE.findall(message) if context.matrix.system_library(file))
    rows = (row for row in context.matrix.system_libraries if any(text in message for text in row.messages))
    return next(files, None) or next((name.rstrip("*") for row in rows for name in row.names), None)


def _known_cause(failure: Failure, error: Raised) -> tuple[str, str] | None:
    """What a signature makes of it and of which line, where that is more than the patterns here can tell."""
    files = "".join(f'  File "{frame.file}"\n' for frame in error.frames[-3:])
    # A native module that prints its reason raises an error without one.
    printed = failure.output if error.kind == "SystemError" or not error.message.strip() else ""
    known = recognise(f"{printed}\n{files}{error.kind}: {error.message}")
    return None if known and known[0].startswith(("package.", "system.library-")) else known


def _source_of(context: Context, failure: Failure, module: str) -> str | None:
    """The package that has a missing module, from the matrix or from installed metadata. Its name is never guessed."""
    if row := context.matrix.source_of(module):
        return row.package
    name = canonical(module)
    is_declared = any(name in ranges for ranges in failure.declared.values())
    return name if is_declared or name in context.facts.packages or context.matrix.group_of(name).installable else None


def _named_in_the_message(context: Context, failure: Failure, raiser: Blame) -> str | None:
    """Of the installed packages that the raiser asks for, one that its message names, the unmet ones first."""
    words = {canonical(word) for word in _WORD.findall(raiser.error.message)}
    words |= {word.removeprefix("py") for word in words}
    ranges = failure.declared.get(raiser.importer or "", {})
    with_a_version = map(canonical, _NAME_AND_VERSION.findall(raiser.error.message))  # These need not be declared
    candidates = [*(name for name in ranges if name in words), *with_a_version]
    named = [name for name in candidates if name != raiser.importer and context.version(name)]
    return min(named, key=lambda name: name not in _unmet(context, failure, raiser), default=None)


def _unmet(context: Context, failure: Failure, raiser: Blame) -> list[str]:
    """The installed packages that are outside the range which the raiser asks for."""
    ranges = failure.declared.get(raiser.importer or "", {})
    return [name for name in ranges if (version := context.version(name)) and not satisfies(version, ranges[name])]
