"""Removes and places files. None is ever written in place, since uv's cache or another environment may share it."""

import contextlib
import filecmp
import glob
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_LARGEST_HASHED = 1 << 20  # A larger file is a library, which nobody edits, and a repair may have gigabytes of them


def with_bytecode(paths: Iterable[str]) -> Iterator[str]:
    """The files and what Python compiled of them. A folder with only that left in it would still import."""
    for path in paths:
        yield path
        folder, name = os.path.split(path)
        if name.endswith(".py"):
            yield from glob.glob(f"{glob.escape(folder)}/__pycache__/{glob.escape(name[:-3])}.*.pyc")


def is_file(path: str) -> bool:
    """A link counts, wherever it leads."""
    return os.path.islink(path) or os.path.isfile(path)


def remove_files(paths: Collection[str], keep_folders: Collection[str]) -> None:
    """Also their bytecode, and the folders that this leaves empty."""
    everything = list(with_bytecode(paths))
    for path in filter(is_file, everything):
        os.unlink(path)
    caches = {os.path.join(os.path.dirname(path), "__pycache__") for path in paths if path.endswith(".py")}
    for folder in sorted((folders_above(everything) | caches) - set(keep_folders), reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def place(source: str, path: str) -> None:
    """Puts a file where there is none."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    duplicate(os.path.realpath(source), path, may_link=os.environ.get("UV_LINK_MODE") != "copy")


def draft_of(path: str) -> str:
    """Its name is fixed, so that one which a killed repair left can be found."""
    return f"{path}.envdoctor-draft"


def swap_in(source: str, path: str) -> None:
    """Replaces a file in one step, so that it is never missing or cut short."""
    duplicate(source, draft_of(path), may_link=True)
    os.replace(draft_of(path), path)


def duplicate(source: str, path: str, *, may_link: bool) -> None:
    if may_link:
        with contextlib.suppress(OSError):  # They are on two file systems, or this one has no links
            os.link(source, path, follow_symlinks=False)
            return
    Path(path).unlink(missing_ok=True)
    shutil.copy2(source, path, follow_symlinks=False)
    status = os.lstat(source)
    give_to(path, status.st_uid, status.st_gid)


def give_to(path: str, user: int, group: int) -> None:
    """So that a repair by root takes no file from its owner. Others may not, and need not."""
    with contextlib.suppress(OSError):
        os.lchown(path, user, group)


def are_alike(one: str, other: str) -> bool:
    if not is_file(other):
        return False
    first, second = os.lstat(one), os.lstat(other)
    if os.path.samestat(first, second):
        return True
    is_a_copy = (first.st_mode, first.st_mtime_ns) == (second.st_mode, second.st_mtime_ns)
    return is_a_copy and stat.S_ISREG(first.st_mode) and filecmp.cmp(one, other, shallow=False)


def fingerprint(path: str) -> str | None:
    """None where there is no file. Times play no part, since an image's layers and most copies change them."""
    if not os.path.isfile(path):
        return None
    size = os.path.getsize(path)
    return str(size) if size > _LARGEST_HASHED else hashlib.sha256(Path(path).read_bytes()).hexdigest()


def folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in folders:
            folders.add(path)
    return folders
