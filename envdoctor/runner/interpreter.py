"""Chooses the interpreter to examine."""

import os
import re
import sys
from collections.abc import Sequence

from envdoctor.errors import UsageError
from envdoctor.probes.files import names_in, which
from envdoctor.probes.interpreter import origin_of

_INSIDE_AN_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python", "python", "python3")
_PIXI_ENVIRONMENTS = os.path.join(".pixi", "envs")


def choose_interpreter(given: str | None, frameworks: Sequence[str], *, prefer_own: bool = False) -> str:
    """An absolute path. Links are kept: a venv's interpreter is one, and following it would leave the venv."""
    try:
        os.getcwd()  # Without one, native libraries fail to load, which would look like a damaged install
    except FileNotFoundError:
        raise UsageError("the working folder has been deleted; change to one that exists") from None
    if given is not None:
        return _named(given)
    has_a_framework = any(map(origin_of, frameworks))
    if prefer_own and has_a_framework:
        return sys.executable
    if found := _active() or _of_the_project():
        return found
    if not has_a_framework:
        own_folder = os.path.realpath(os.path.dirname(sys.executable))
        elsewhere = [folder for folder in os.get_exec_path() if folder and os.path.realpath(folder) != own_folder]
        if found := _on_path(elsewhere, "python3", "python"):
            return found
    return sys.executable


def _active() -> str | None:
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        folder = os.environ.get(variable)
        if folder and (found := _of_environment(folder, f"the active environment {folder} ({variable})")):
            return found
    return None


def _of_the_project() -> str | None:
    # A file called .venv is another tool's setting, and an empty folder is a mount point.
    is_dangling = os.path.islink(".venv") and not os.path.exists(".venv")
    if (names_in(".venv") or is_dangling) and (found := _of_environment(".venv", "the project's environment .venv")):
        return found
    names = [name for name in names_in(_PIXI_ENVIRONMENTS) if os.path.isdir(os.path.join(_PIXI_ENVIRONMENTS, name))]
    if not names:
        return None
    if len(names) > 1 and "default" not in names:
        raise UsageError(f"{_PIXI_ENVIRONMENTS} holds {', '.join(names)} and no default; choose one with --python")
    folder = os.path.join(_PIXI_ENVIRONMENTS, "default" if "default" in names else names[0])
    return _of_environment(folder, f"the project's environment {folder}")


def _of_environment(folder: str, description: str) -> str | None:
    """None for a conda environment of other tools. A broken one raises, or another would pass in its place."""
    if found := _inside(folder):
        return found
    records = names_in(folder, "conda-meta")
    if records and not any(re.match(r"python-\d", record) for record in records) and not _closed_link(folder):
        return None
    fault = f"has no Python that you can run{_closed_link(folder)}" if os.path.exists(folder) else "does not exist"
    raise UsageError(f"{description} {fault}. Make it again, or name another with --python")


def _named(given: str) -> str:
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        if found := _inside(path):
            return found
        raise UsageError(
            f"--python: {given} is a folder with no Python interpreter that you can run{_closed_link(path)}"
        )
    if found := which(path, [os.curdir]):
        return found
    if os.path.exists(path):
        raise UsageError(f"--python: {given} is not a program")
    if os.sep not in path and (found := _on_path(os.get_exec_path(), path)):
        return found
    raise UsageError(f"--python: {given or repr(given)} does not exist")


def _closed_link(folder: str) -> str:
    """A venv's interpreter is a link, perhaps into another user's home or to a Python that is gone."""
    link = os.path.join(folder, _INSIDE_AN_ENVIRONMENT[0])
    return f"; its bin/python leads to {os.path.realpath(link)}" if os.path.islink(link) else ""


def _inside(folder: str) -> str | None:
    return _on_path([folder], *_INSIDE_AN_ENVIRONMENT)


def _on_path(folders: list[str], *names: str) -> str | None:
    return next(filter(None, (which(name, [folder]) for folder in folders for name in names)), None)
