"""An exception and those behind it, as plain data."""

from __future__ import annotations

import re
import sys
from types import FrameType, ModuleType, TracebackType
from typing import Any, Iterator

from envdoctor.probes import Observation

_LONGEST_CHAIN = 8
_KEPT_FRAMES = 40
_KEPT_CHARACTERS = 8000
_CALLEE = re.compile(r"(\w+)[\w.<>]*\(\) (got|missing|takes) ")


def chain_of(error: BaseException) -> list[BaseException]:
    """An exception, then the one that it was raised from or while handling, and so on."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and len(chain) < _LONGEST_CHAIN:
        chain.append(earlier)
    return chain


def described(error: BaseException) -> list[Observation]:
    chain = chain_of(error)
    return [
        {
            "kind": type(each).__name__,
            "message": _message_of(each),
            "frames": _frames_of(each)[-_KEPT_FRAMES:],
            "is_direct_cause": number > 0 and chain[number - 1].__cause__ is each,
            "concerns": _module_concerned(each),
        }
        for number, each in enumerate(chain)
    ]


def entries_of(error: BaseException) -> Iterator[TracebackType]:
    """The entries of its traceback, without the import machinery's and the doctor's."""
    entry = error.__traceback__
    while entry:
        is_own = str(entry.tb_frame.f_globals.get("__name__")).startswith("envdoctor.")
        if not (is_own or entry.tb_frame.f_code.co_filename.startswith("<")):
            yield entry
        entry = entry.tb_next


def _frames_of(error: BaseException) -> list[Observation]:
    places = [
        (each.tb_frame.f_code.co_filename, each.tb_lineno, each.tb_frame.f_code.co_name) for each in entries_of(error)
    ]
    if isinstance(error, SyntaxError) and error.filename:  # The file never got to run
        places.append((error.filename, error.lineno or 0, "<module>"))
    return [{"file": file, "line": line or 0, "function": function} for file, line, function in places]


def _message_of(error: BaseException) -> str:
    """Cut between lines, since half a secret is not redacted."""
    text = str(error).strip()
    return text if len(text) <= _KEPT_CHARACTERS else text[:_KEPT_CHARACTERS].rpartition("\n")[0]


def _module_concerned(error: BaseException) -> str | None:
    """The module that defines the object which lacks an attribute, or the function which refuses its arguments."""
    entries = list(entries_of(error))
    if not entries:
        return None
    caller = entries[-1].tb_frame
    if isinstance(error, AttributeError):
        return _module_of(_lacking_object(error, caller))
    callee = _CALLEE.match(str(error)) if isinstance(error, TypeError) else None
    if not callee:
        return None
    loaded = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    scopes = (scope for scope in (caller.f_locals, caller.f_globals, *loaded) if callee[1] in scope)
    return next((_module_of(scope[callee[1]]) for scope in scopes), None)


def _lacking_object(error: AttributeError, caller: FrameType) -> Any:
    """Python tells it from 3.10, but not for an assignment, and names a lazy module that merely passed the error on."""
    if f"'{getattr(error, 'name', None)}'" in str(error):
        return getattr(error, "obj", None)
    of_that_type = (each for each in caller.f_locals.values() if f"'{type(each).__name__}' object" in str(error))
    return next(of_that_type, None)


def _module_of(thing: Any) -> str | None:
    if isinstance(thing, ModuleType):
        return thing.__name__
    names = (type(thing).__module__, getattr(thing, "__module__", None) if callable(thing) else None)
    return next((name for name in names if isinstance(name, str) and name != "builtins"), None)
