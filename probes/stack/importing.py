"""The probes that import a package, and use it a little."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from importlib import import_module
from typing import Mapping, Sequence

from envdoctor.probes import Broke, Observation, probe, stage
from envdoctor.probes.stack import exceptions, guards, traces


@probe("package.import", "Imports a package")
def import_package(
    scratch: str, imports: Sequence[str], entry_points: Sequence[str], use: str | None, variables: Mapping[str, str]
) -> Observation:
    """Each import is "module" or "module:name". An entry point may be absent from this release."""
    _confine_once(scratch)
    for name, value in variables.items():
        os.environ.setdefault(name, value)
    modules_before, threads_before = set(sys.modules), set(threading.enumerate())
    try:
        for target in (*imports, *entry_points):
            stage(f"import {target}")
            _import(target, may_be_absent=target not in imports)
        if use:
            from envdoctor.probes.stack import uses

            stage(f"use {use}")
            getattr(uses, use)()
    except BaseException as error:  # Some packages call sys.exit()
        denials = (each for each in exceptions.chain_of(error) if isinstance(each, guards.Denied))
        denied = next((each.strerror for each in denials), None)
        raise Broke(error, {"chain": exceptions.described(error), "denied": denied}) from None
    return {
        "modules": [name for name in list(sys.modules) if name not in modules_before],
        "started_threads": bool(set(threading.enumerate()) - threads_before),
    }


@probe("package.preload", "Imports modules that several packages were seen to import")
def preload(scratch: str, modules: Sequence[str]) -> Observation:
    _confine_once(scratch)
    threads_before = set(threading.enumerate())
    for name in modules:
        with contextlib.suppress(ModuleNotFoundError):  # It was only an alias in sys.modules
            import_module(name)
    return {"started_threads": bool(set(threading.enumerate()) - threads_before)}


@functools.lru_cache(maxsize=None)
def _confine_once(scratch: str) -> None:
    guards.confine(scratch, traces.HOME_OVERRIDES)
    sys.argv[:] = [""]  # Some packages parse the command line


def _import(target: str, *, may_be_absent: bool) -> None:
    module, _, name = target.partition(":")
    try:
        loaded = import_module(module)
    except ModuleNotFoundError as error:
        if may_be_absent and f"{module}.".startswith(f"{error.name}."):
            return
        raise
    if name and not _has(loaded, name) and not _has_submodule(module, name) and not may_be_absent:
        raise ImportError(f"cannot import name {name!r} from {module!r}")


def _has(module: object, name: str) -> bool:
    """hasattr() and `from module import name` would hide an AttributeError from the import behind a lazy name."""
    try:
        getattr(module, name)
    except AttributeError as error:
        if any(entry.tb_frame.f_code.co_name == "<module>" for entry in exceptions.entries_of(error)):
            raise
        return False
    return True


def _has_submodule(module: str, name: str) -> bool:
    try:
        import_module(f"{module}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{module}.{name}":
            raise
        return False
    return True
