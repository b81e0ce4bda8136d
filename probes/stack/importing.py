"""The probes that import a package, and use it a little."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from importlib import import_module
from typing import Mapping, Sequence

from envdoctor.probes import Broke, Observation, probe, stage
from envdoctor.probes.stack import exceptions, guards, traces
from envdoctor.probes.stack.side_effects import SideEffects


@probe("package.import", "Imports a package")
def import_package(
    scratch: str,
    imports: Sequence[str],
    entry_points: Sequence[str],
    use: str | None,
    variables: Mapping[str, str],
    has_a_file: bool,
) -> Observation:
    """Each import is "module" or "module:name". An entry point may be absent from this release.

    `has_a_file` says that the first import is no mere namespace.
    """
    _confine_once(scratch)
    for name, value in variables.items():
        os.environ.setdefault(name, value)
    modules_before, side_effects = set(sys.modules), SideEffects()
    try:
        for target in (*imports, *entry_points):
            stage(f"import {target}")
            _import(target, may_be_absent=target not in imports)
            if has_a_file and _is_a_bare_folder(sys.modules.get(imports[0])):
                raise ModuleNotFoundError(f"No module named {imports[0]!r}")
        if use:
            from envdoctor.probes.stack import uses

            stage(f"use {use}")
            getattr(uses, use)()
    except BaseException as error:  # Some packages call sys.exit()
        raise Broke(error, {"chain": exceptions.described(error), "denied": _denied(error)}) from None
    return {
        "modules": [name for name in list(sys.modules) if name not in modules_before],
        "side_effect": side_effects.found(),
    }


@probe("package.preload", "Imports modules that several packages were seen to import")
def preload(scratch: str, modules: Sequence[str]) -> Observation:
    _confine_once(scratch)
    by_package: dict[str, list[str]] = {}
    for name in modules:
        by_package.setdefault(name.partition(".")[0], []).append(name)
    for names in by_package.values():  # One at a time, or what one adds to another would not show
        side_effects = SideEffects()
        for name in names:
            with contextlib.suppress(ModuleNotFoundError):  # It was only an alias in sys.modules
                import_module(name)
        if found := side_effects.found():
            return {"side_effect": found}
    return {}


@functools.lru_cache(maxsize=None)
def _confine_once(scratch: str) -> None:
    guards.confine(scratch, traces.HOME_OVERRIDES)
    sys.argv[:] = [""]  # Some packages parse the command line


def _denied(error: BaseException) -> str | None:
    """What the guards kept from the import, if that is why it failed."""
    chain = exceptions.chain_of(error)
    if want := next((each.want for each in chain if isinstance(each, guards.Denied)), None):
        return want
    if any(os.path.join(os.environ[guards.VARIABLE], "home") in str(each) for each in chain):
        return "an account or a setting from the home folder"
    files = [entry.tb_frame.f_code.co_filename for entry in exceptions.entries_of(error)]
    is_a_misfit = isinstance(chain[-1], (ImportError, AttributeError, TypeError))
    return guards.denied_to.get(files[-1]) if files and not is_a_misfit else None


def _is_a_bare_folder(module: object) -> bool:
    """What an uninstall leaves of a package that shared its files still imports, as an empty namespace."""
    return (
        type(getattr(getattr(module, "__spec__", None), "submodule_search_locations", None)).__name__
        == "_NamespacePath"
    )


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
