"""Decides whether a traceback's blame is the environment's, or a mistake in the user's own code.

A live import runs nothing of the user's. In a log most exceptions are the user's, so a blame needs a reason to stand.
"""

import re
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal

from envdoctor.inputs.logs.failures import finds_the_users_file, frames_of_packages, removed_name
from envdoctor.inputs.logs.tracebacks import PrintedError, Traceback
from envdoctor.judging.blame import Blame
from envdoctor.model.matrix import Matrix
from envdoctor.probes.packages.requirement import canonical

Certainty = Literal["certain", "possible"]

IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
# What an import raises when code does not fit, as opposed to when a file, a variable or the network is wanting.
_MISFITS = (*IMPORT_ERRORS, "AttributeError", "TypeError", "ValueError", "RuntimeError", "NameError", "SyntaxError")
_SUGGESTION = re.compile(r"(?:name|attribute) '(\w+)'.*Did you mean:? '(\w+)'")
_SLIP = 0.85  # How alike a name is to the one that Python suggests
_KEYWORD = re.compile(r"got an unexpected keyword argument '(\w+)'")
_WITHDRAWN = re.compile(r"was (?:removed|a deprecated alias)")
_RANGE = r"(?:[<>=!]=?\d[\w.]*\w,?)+"
_DEMAND = re.compile(rf"([A-Za-z][\w-]*) ?({_RANGE})|pip install (-U |--upgrade )?['\"`]?([A-Za-z][\w-]*)")
_FLOOR = re.compile(r"requires version '(\d[\w.]*)' or newer of '([\w-]+)'")
_REQUEST = re.compile(r"(?i)\b(?:missing|require[ds]|failed|not installed)\b.*?\binstall (?:the )?['\"`]?([a-z][\w-]*)")


def is_known(package: str, matrix: Matrix) -> bool:
    """Whether the matrix names a package, so that it is neither the user's own module nor a stranger's choice."""
    listed = {name.rstrip("*") for row in matrix.package_groups if not row.misnomer for name in row.names}
    return package in listed or any(row.package == package for row in matrix.module_sources)


def with_demand(found: Blame, matrix: Matrix) -> tuple[Blame, str]:
    """The blame where a package says in its own words what it needs, and the versions that it asks for."""
    if found.provider and not found.lacking and (removed := removed_name(found.error.message)):
        return found._replace(lacking=removed), ""
    if found.lacking or found.error.kind not in IMPORT_ERRORS:
        return found, ""
    for demand in _DEMAND.finditer(found.error.message):
        package = canonical(demand[1] or demand[4])
        if package != found.importer and is_known(package, matrix):
            if demand[2] or demand[3]:
                return found._replace(cause="package.incompatible", provider=package), (demand[2] or "").rstrip(",")
            return found._replace(cause="package.missing", provider=package, lacking=package), ""
    if (floor := _FLOOR.search(found.error.message)) and is_known(canonical(floor[2]), matrix):
        return found._replace(cause="package.incompatible", provider=canonical(floor[2])), f">={floor[1]}"
    for package in _requested(found.error.message):
        if package != found.importer and is_known(package, matrix):
            return found._replace(cause="package.missing", provider=package, lacking=package), ""
    return found, ""


def _requested(message: str) -> list[str]:
    """The words that follow "install", in a line that says that something is wanting."""
    return [canonical(word) for word in _REQUEST.findall(message)]


def is_importing(error: PrintedError) -> bool:
    """Whether a package's import was under way. One that is run as the program has a <module> frame too."""
    owned = frames_of_packages(error)
    imported = [frame for caller, frame in pairwise(error.frames) if caller.function != "_run_code"]
    if error.frames and not error.is_whole and "main" not in error.frames[0].source:
        imported.append(error.frames[0])
    return any(frame.function == "<module>" and frame in owned for frame in imported)


def certainty_of(found: Blame, error: PrintedError, traceback: Traceback, matrix: Matrix) -> Certainty | None:
    """How sure it is that the environment is at fault. None if the traceback gives no reason to think so."""
    if found.cause == "system.library-missing":
        return "certain"
    # An error that names no cause only repeats the others.
    if any(map(finds_the_users_file, traceback.chain if found.cause == "package.import-failed" else [error])):
        return None
    if found.cause == "package.missing":
        last = traceback.chain[-1]
        if frames_of_packages(last) and canonical(found.lacking or "") in _requested(last.message):
            return "certain"  # A package caught the error, and asks for the module
        return _of_a_missing_package(found, error, matrix)
    if found.importer is None:
        return _in_the_users_code(found, error, matrix)
    if is_importing(error):
        is_misfit = error.kind in _MISFITS or found.provider
        return "certain" if is_misfit else None
    if found.lacking and not found.provider and error.kind in IMPORT_ERRORS and "-packages" in error.message:
        return "certain"  # It lacks a part of itself
    source = frames_of_packages(error)[-1].source
    if keyword := _KEYWORD.search(error.message):
        return _of_an_argument(found, error, keyword[1])
    is_lacking = found.provider and (found.lacking or error.kind in IMPORT_ERRORS)
    return "certain" if is_lacking and not _is_named_at_run_time(source) else None


def _of_a_missing_package(found: Blame, error: PrintedError, matrix: Matrix) -> Certainty | None:
    if "is not a package" in error.message:  # A file of the user's hides the package
        return None
    if found.provider or is_known(canonical(found.lacking or ""), matrix):
        return "certain"
    frames = frames_of_packages(error)
    if not frames or frames[-1] is not error.frames[-1]:
        return None
    # A package also imports what a checkpoint or a configuration names, and that is the user's own.
    is_statement = re.match(r"(?:from|import) ", frames[-1].source) or frames[-1].function == "<module>"
    return "certain" if is_statement else None


def _in_the_users_code(found: Blame, error: PrintedError, matrix: Matrix) -> Certainty | None:
    """Code that imports what a package lacks was mistyped, or written for another release."""
    suggested = _SUGGESTION.search(error.message)
    if not found.provider or (suggested and SequenceMatcher(None, suggested[1], suggested[2]).ratio() >= _SLIP):
        return None
    if _WITHDRAWN.search(error.message):
        return "certain"
    is_installed = "-packages" in error.message or is_known(found.provider, matrix)
    if error.kind not in IMPORT_ERRORS or not is_installed:
        return None
    return "certain" if "-packages" in error.message and not error.frames else "possible"


def _of_an_argument(found: Blame, error: PrintedError, keyword: str) -> Certainty | None:
    """An argument is the package's own only if it did not pass it on from its caller."""
    frames = list(zip(frames_of_packages(error), found.error.frames, strict=True))
    call = next(printed for printed, frame in reversed(frames) if frame.package == found.importer)
    if re.search(rf"\b{keyword} ?=", call.source):
        return "certain" if found.provider else "possible"
    # One that is refused further down went through a `**`, and so may have come from any caller.
    is_refused_at_once = call is frames[-1][0]
    is_passed_on = "**" in call.source or any(keyword in frame.source for frame in error.frames)
    return "certain" if found.provider and is_refused_at_once and not is_passed_on else None


def _is_named_at_run_time(source: str) -> bool:
    return any(call in source for call in ("getattr(", "import_module(", "__import__(", "find_class(", "load("))
