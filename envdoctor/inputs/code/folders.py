"""Finds the user's own code in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envdoctor.errors import UsageError

_MOST_FILES = 100_000
_MOST_FOLDERS = 500_000
_NOT_OWN_CODE = re.compile(r"\..*|(?:site|dist)-packages|node_modules|__pycache__|__pypackages__|.*\.egg(?:-info)?")
_BUILD_OUTPUT = ("build", "_build", "dist")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_SIDE_FOLDER = re.compile(
    r"(?:.*[_-])?(?:tests?|testing|docs?|examples?|samples?|demos?|tutorials?|benchmarks?)|tests?[_-].*", re.IGNORECASE
)
_SIDE_FILE = re.compile(r"(?:setup|conftest|noxfile|test_.*|.*_test)\.py")


def code_in(top: Path) -> list[Path]:
    files: list[Path] = []
    for folder, names in own_folders(top, must_read=True):
        paths = (folder / name for name in names if name.endswith((".py", ".pyw", ".ipynb")) and name[0] != ".")
        files += filter(os.path.isfile, paths)
        if len(files) > _MOST_FILES:
            raise UsageError(f"{top} holds more than the limit of {_MOST_FILES:,} scripts; name a folder inside it")
    if not files:
        raise UsageError(f"{top} holds no Python scripts (.py) or notebooks (.ipynb)")
    return files


def is_beside_the_point(relative: Path) -> bool:
    """Tests, docs, examples and build scripts have needs that the project itself has not."""
    return bool(_SIDE_FILE.fullmatch(relative.name)) or any(map(_SIDE_FOLDER.fullmatch, relative.parent.parts))


def own_folders(top: Path, *, must_read: bool) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names, in order. Links to folders, which mostly lead to data, are not followed."""
    for count, (folder, subfolders, names) in enumerate(os.walk(top, onerror=_refuse if must_read else None)):
        if count > _MOST_FOLDERS:
            raise UsageError(f"{top} holds more than the limit of {_MOST_FOLDERS:,} folders")
        subfolders[:] = sorted(name for name in subfolders if _is_own(Path(folder, name)))
        yield Path(folder), sorted(names)


def is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _is_own(folder: Path) -> bool:
    if _NOT_OWN_CODE.fullmatch(folder.name) or (folder.name in _BUILD_OUTPUT and not is_package(folder)):
        return False
    return not any(os.path.exists(folder / mark) for mark in _MARKS_OF_AN_ENVIRONMENT)


def _refuse(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")
