"""Tells the project's own modules from installed ones, and finds their files."""

import os
from collections.abc import Iterable
from pathlib import Path

from envdoctor.inputs.code.folders import is_package, own_folders

_MARKS_OF_A_ROOT = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_MODULE_ENDINGS = (".py", ".pyx", ".so", ".pyd")


class Project:
    """The folders around a given path. All paths are absolute."""

    def __init__(self, start: Path) -> None:
        self.start = start
        self._listings: dict[Path, set[str]] = {}
        self._holders: dict[str, list[Path]] | None = None
        marked = (f for f in (start, *start.parents) if any(os.path.exists(f / mark) for mark in _MARKS_OF_A_ROOT))
        self.root = next(marked, start)

    def search_path(self, file: Path, *, may_be_run: bool) -> list[Path]:
        """Where a file's absolute imports may be found.

        The files of a package see each other by their bare names only if one of them is run as a script.
        """
        folders = [folder for folder in file.parents if folder.is_relative_to(self.start)]
        while is_package(folders[-1]) and folders[-1] != folders[-1].parent:
            folders.append(folders[-1].parent)
        folders = [folder for folder in folders if may_be_run or not is_package(folder)]
        return list(dict.fromkeys([*folders, self.start / "src", self.root, self.root / "src"]))

    def holders_of(self, module: str) -> list[Path]:
        """The folders anywhere in the project that have something of this module's top-level name."""
        if self._holders is None:
            self._holders = {}
            for folder, names in own_folders(self.root, must_read=False):
                self._holders.setdefault(folder.name, []).append(folder.parent)
                for stem in _module_names(names):
                    self._holders.setdefault(stem, []).append(folder)
        return self._holders.get(module.partition(".")[0], [])

    def find(self, module: str, name: str | None, folders: Iterable[Path]) -> list[Path] | None:
        """The source files that the import runs, or None if none of the folders has the module."""
        parts = [part for part in (*module.split("."), name) if part]
        for folder in folders:
            if (files := self._find_in(folder, parts)) is not None:
                return files
        return None

    def _find_in(self, folder: Path, parts: list[str]) -> list[Path] | None:
        # A bare folder is no proof: `datasets/` and `wandb/` often hold data, and lose to the installed package.
        files: list[Path] = []
        for part in parts:
            inner = folder / part
            if "__init__" in self._modules_in(inner):
                files.append(inner / "__init__.py")
            elif part in self._modules_in(folder):
                files.append(folder / f"{part}.py")
                break
            folder = inner
        return list(filter(os.path.isfile, files)) if files else None

    def _modules_in(self, folder: Path) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = _module_names(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = set()
        return self._listings[folder]


def _module_names(file_names: list[str]) -> set[str]:
    """A compiled module's name is followed by its platform: ops.cpython-311-x86_64-linux-gnu.so."""
    modules = (name for name in file_names if name.endswith(_MODULE_ENDINGS))
    return {name.removesuffix(".py") if name.endswith(".py") else name.partition(".")[0] for name in modules}
