"""The requirements that the installed packages do not meet.

A stack has thousands of requirement lines, and parsing one is slow. Only those that look unmet are parsed whole.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Collection, Iterator, Sequence

from envdoctor.probes import Observation, probe
from envdoctor.probes.packages.graph import PackageGraph, graph_of
from envdoctor.probes.packages.requirement import applicable, canonical

_LINE = re.compile(r"([\w.-]+) *(\[[^]]*\])?[ (]*([<>=!~][^;)]*)?")  # Name, extras, versions
_EXTRA = re.compile(r"""extra *== *["']([\w.-]+)""")


@probe("requirements", "The requirements of the ML stack that are not met")
def observe(search_path: Sequence[str], python_version: str, packages: Collection[str]) -> Observation:
    graph = graph_of(search_path)
    unmet: list[Observation] = []
    for name, extras in _with_the_extras_asked_for(graph, packages, python_version).items():
        lines = [line for line, extra in _lines(graph, name) if extra is None or extra in extras]
        doubtful = [line for line in lines if not _is_met(graph, line)]
        for needed in applicable(doubtful, python_version, extras).values():
            if needed.name in graph or not _has_a_module(search_path, needed.name):
                unmet.append({"package": name, "needs": needed.name, "versions": needed.versions})
        unmet += _bounds_of_extras(graph, name, extras, python_version)
    for each in unmet:
        asked = ((name, graph[name].requirement(each["needs"], python_version)) for name in _users(graph, each))
        each["others"] = {name: needed.versions for name, needed in asked if needed and needed.versions}
    return {"unmet_requirements": unmet}


def _lines(graph: PackageGraph, name: str) -> Iterator[tuple[str, str | None]]:
    """Each requirement line, with the extra that it belongs to."""
    for line in graph[name].requirement_lines:
        extra = _EXTRA.search(line) if "extra" in line else None
        yield line, _canonical(extra[1]) if extra else None


_canonical = functools.lru_cache(maxsize=None)(canonical)


def _with_the_extras_asked_for(
    graph: PackageGraph, packages: Collection[str], python_version: str
) -> dict[str, set[str]]:
    """These packages, each with those of its extras that one of them requires, as in fsspec[http]."""
    extras: dict[str, set[str]] = {name: set() for name in packages}
    for name in packages:
        lines = [line for line in graph[name].requirement_lines if "[" in line and not _EXTRA.search(line)]
        for needed in applicable(lines, python_version).values():
            extras.get(needed.name, set()).update(map(canonical, needed.extras))
    return extras


def _is_met(graph: PackageGraph, line: str) -> bool:
    """Whether the package that a line names is installed in a version that it admits, whatever its marker says."""
    parts = _LINE.match(line)
    if parts is None:
        return True
    installed = graph.get(_canonical(parts[1]))
    return installed is not None and (not parts[3] or _admits(parts[3].strip(), installed.version))


@functools.lru_cache(maxsize=None)
def _admits(versions: str, version: str) -> bool:
    from packaging.specifiers import SpecifierSet  # Slow to import

    try:
        return SpecifierSet(versions).contains(version, prereleases=True)
    except ValueError:  # A range that is not valid rules nothing out
        return True


def _has_a_module(search_path: Sequence[str], name: str) -> bool:
    """Whether another distribution provides the module of that name, as onnxruntime-gpu does."""
    module = name.replace("-", "_")
    return any(os.path.exists(f"{root}/{module}{end}") for root in search_path for end in ("/__init__.py", ".py"))


def _bounds_of_extras(
    graph: PackageGraph, name: str, asked_for: Collection[str], python_version: str
) -> Iterator[Observation]:
    """The unmet bounds on an installed package, of an extra that is named after it.

    Such an extra says which releases the package can work with. Any other is for one feature, or for its developers.
    """
    for line, extra in _lines(graph, name):
        if extra is None or extra not in graph or extra in asked_for:
            continue
        parts = _LINE.match(line)
        if parts and _canonical(parts[1]) == extra and not _is_met(graph, line):
            for needed in applicable([line], python_version, [extra]).values():
                is_mutual = name in graph[extra].needs
                yield {"package": name, "needs": extra, "versions": needed.versions, "extra": True, "mutual": is_mutual}


def _users(graph: PackageGraph, unmet: Observation) -> list[str]:
    """The other packages that require the same one."""
    return [name for name, package in graph.items() if name != unmet["package"] and unmet["needs"] in package.needs]
