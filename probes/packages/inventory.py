"""The probe that lists the installed packages."""

from __future__ import annotations

import os
from typing import Callable, Mapping, Sequence

from envdoctor.probes import Observation, probe
from envdoctor.probes.files import names_in, read
from envdoctor.probes.packages.distribution import Distribution
from envdoctor.probes.packages.graph import graph_of
from envdoctor.probes.packages.presence import has_modules
from envdoctor.probes.packages.requirement import canonical

_Describer = Callable[[str, Mapping[str, Observation]], Observation]
_DESCRIBERS: dict[str, _Describer] = {}


def describes(module: str) -> Callable[[_Describer], _Describer]:
    """Register a function that adds to this probe's result where a module is installed.

    It takes the module's folder and the listed packages.
    """

    def register(function: _Describer) -> _Describer:
        _DESCRIBERS[module] = function
        return function

    return register


@probe("packages", "The installed packages")
def observe(search_path: Sequence[str], prefix: str, modules: dict[str, str]) -> Observation:
    added = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    packages: dict[str, Observation] = {}
    records = [record for record in names_in(prefix, "conda-meta") if _is_conda_record(record)]
    for name, distribution in graph_of(search_path, afresh=True).items():
        packages[name] = _package(distribution)
        if records and distribution.installer is None and _is_in_a_record(distribution, prefix, records):
            packages[name].update(installer="conda", editable=False)
        if distribution.root in added and not packages[name]["editable"]:
            packages[name]["folder"] = distribution.root
    for record in records:
        name, version, build = _parts_of(record)
        # Native libraries have no Python metadata; packages that have it say themselves who installed them.
        packages.setdefault(canonical(name), {"version": version, "installer": "conda", "build": build})
    observed: Observation = {"packages": packages, "project_manager": _project_manager(prefix, packages)}
    for module, describe in _DESCRIBERS.items():
        if module in modules:
            observed.update(describe(os.path.dirname(modules[module]), packages))
    return observed


def _is_conda_record(name: str) -> bool:
    return name.endswith(".json") and name.count("-") >= 2


def _parts_of(record: str) -> list[str]:
    """The name, version and build."""
    return record[: -len(".json")].rsplit("-", 2)


def _is_in_a_record(distribution: Distribution, prefix: str, records: Sequence[str]) -> bool:
    """Whether conda installed a package whose metadata, as an egg-info's, names no installer.

    conda may have another name for it. Records are large, so only those of its name or version are read.
    """
    root, folder = os.path.join(os.path.realpath(prefix), ""), os.path.realpath(distribution.folder)
    if not folder.startswith(root):
        return False
    own = "site-packages/" + os.path.basename(folder)
    for record in records:
        name, version, _ = _parts_of(record)
        if canonical(name) == distribution.name or distribution.version.startswith(version):
            files = read(prefix, "conda-meta", record)
            if f"{own}/" in files or f'{own}"' in files:  # An egg-info is a folder or a file
                return True
    return False


def _project_manager(prefix: str, packages: Mapping[str, Observation]) -> str | None:
    """The tool that will bring this environment back to what a lock file says."""
    parent, name = os.path.split(prefix)
    if parent.endswith(os.path.join(".pixi", "envs")) or os.path.isfile(os.path.join(prefix, "conda-meta", "pixi")):
        return "pixi"
    # Poetry mostly keeps its environments away from their projects, but signs what it installs.
    if any(str(package.get("installer")).startswith("Poetry") for package in packages.values()):
        return "poetry"
    locked = (tool for tool in ("uv", "poetry") if os.path.isfile(os.path.join(parent, f"{tool}.lock")))
    return next(locked, None) if name == ".venv" else None


def _package(distribution: Distribution) -> Observation:
    package: Observation = {"files_missing": not has_modules(distribution), "version": distribution.version}
    if distribution.version_in_name is None and not distribution.is_egg:  # From `setup.py develop`
        return {**package, "editable": True}
    is_editable = distribution.project_folder != distribution.root
    return {**package, "installer": distribution.installer, "editable": is_editable}
