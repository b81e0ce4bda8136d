"""Which modules a package provides, and which package a module or a file belongs to."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Iterable, Mapping

from envdoctor.probes.packages.distribution import Distribution
from envdoctor.probes.packages.requirement import canonical

_MODULE_FILE = re.compile(r"((?:[A-Za-z_]\w*/)*[A-Za-z_]\w*)(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))", re.ASCII)
# What wheels ship by mistake, beside the package that they are for.
_STRAYS = re.compile(r"_.*|(test|doc|example|script|benchmark|tool|util|sample|demo)s?|setup|conftest|build|src")


def main_module(package: Distribution) -> str | None:
    """What a user of the package imports: the module of its name, or else its largest. None if it has no module."""
    for name in (package.name.replace("-", "_"), package.spelled_name):
        if os.access(f"{package.root}/{name}/__init__.py", os.F_OK):  # As for most, whose lists are then not read
            return name
    paths = _module_paths(package.files) if package.project_folder == package.root else []
    if not paths:
        declared = [name for name in package.declared_modules if name.isidentifier() and not _STRAYS.fullmatch(name)]
        named = [name for name in declared if canonical(name) == package.name]
        return next(iter(named or declared), None) or _in_source_tree(package)
    folders = {path.rpartition("/")[0] for path in paths if path.endswith("/__init__")}
    for path in (*folders, *paths):
        if canonical(path.replace("/", ".")) == package.name:
            return path.replace("/", ".")
    sizes = Counter(_outermost_package(path, folders) for path in paths)
    kept = (name for name, _ in sizes.most_common() if name and not _STRAYS.fullmatch(name.partition("/")[0]))
    return next(kept, "").replace("/", ".") or None


def _module_paths(files: Iterable[str]) -> list[str]:
    """Such as "cv2/data/__init__"."""
    return [match[1] for match in map(_MODULE_FILE.fullmatch, files) if match]


def _outermost_package(path: str, folders: set[str]) -> str | None:
    """The package that holds a module, below any namespace. A module at the top is its own."""
    parts = path.split("/")
    prefixes = ("/".join(parts[:length]) for length in range(1, len(parts)))
    return next((prefix for prefix in prefixes if prefix in folders), path if len(parts) == 1 else None)


def _in_source_tree(package: Distribution) -> str | None:
    name = package.name.replace("-", "_")
    places = (f"{package.project_folder}/{parent}{name}/__init__.py" for parent in ("", "src/"))
    return name if any(map(os.path.exists, places)) else None


class Owners:
    """Reads every package's list of files, so it is for when something has failed."""

    def __init__(self, packages: Mapping[str, Distribution]) -> None:
        self._roots = sorted({package.root for package in packages.values()}, key=len, reverse=True)
        self._source_trees: dict[str, tuple[str, str]] = {}
        self._of_module: dict[str, str] = {}
        for name, package in packages.items():
            main = main_module(package)
            for path in _module_paths(package.files):
                module = re.sub(r"/__init__$", "", path).replace("/", ".")
                # Of two that list a file, the one whose copy is there.
                if module not in self._of_module or package.owns(f"{package.root}/{path}.py"):
                    self._of_module[module] = name
            if main:
                self._of_module.setdefault(main, name)
                if package.project_folder != package.root or not package.files:
                    self._source_trees[name] = package.project_folder, main.partition(".")[0]

    def of_module(self, module: str) -> str | None:
        """The package of a module or, if there is no such module, of the nearest one above it."""
        while module and module not in self._of_module:
            module = module.rpartition(".")[0]
        return self._of_module.get(module)

    def of_file(self, path: str) -> tuple[str | None, str]:
        """A file's package, and its path inside the folder that the package is installed in."""
        path = path.replace(os.sep, "/")
        for root in (folder.replace(os.sep, "/") + "/" for folder in self._roots):
            inside = path[len(root) :]
            if path.startswith(root) and (owner := self.of_module(inside.partition(".")[0].replace("/", "."))):
                return owner, inside
        for name, (folder, module) in self._source_trees.items():
            if path.startswith(f"{folder}/") and (start := path.find(f"/{module}/", len(folder))) >= 0:
                return name, path[start + 1 :]
        return None, path
