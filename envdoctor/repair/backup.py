"""Keeps every file that a repair touches, inside the environment's folder, so that the repair can be taken back.

Nothing changes until the journal is on the disk. Restoring can be cut off and begun again any number of times.
"""

import contextlib
import fcntl
import glob
import hashlib
import os
import shutil
import signal
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec

from envdoctor.repair.changes import CannotRepair

_FOLDER = ".envdoctor"
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Journal(msgspec.Struct, frozen=True):
    prefix: str
    summary: list[str]  # The changes, in words
    kept: list[str]  # The files that were there. The copy of each is named by its place in this list
    created: list[str]
    folders: list[str]  # Those above all these files that were there
    watched: dict[str, str | None] = {}  # The digests of the records and project files, as the repair left them


@contextlib.contextmanager
def locked(prefix: str) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file, and ends with its process."""
    descriptor = os.open(prefix, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotRepair(f"Another `envdoctor fix` is at work on {prefix}.") from None
        yield
    finally:
        os.close(descriptor)


class Backup:
    def __init__(self, prefix: str) -> None:
        self._prefix = os.path.realpath(prefix)
        self._root = Path(self._prefix, _FOLDER)
        self._pending, self._last = self._root / "pending", self._root / "last"
        self.is_half_done = False  # Whether this run has begun to change files, and not finished

    def interrupted(self) -> Journal | None:
        """Of a repair, or an undo, that was killed."""
        return self._journal(self._pending)

    def undoable(self) -> Journal | None:
        return self._journal(self._last)

    def _journal(self, folder: Path) -> Journal | None:
        try:
            journal = msgspec.msgpack.decode((folder / "journal").read_bytes(), type=Journal)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise CannotRepair(
                f"{folder / 'journal'} is damaged. To do without that backup, delete its folder."
            ) from None
        return journal if journal.prefix == self._prefix else None  # Or it came along with a copy of the environment

    def begin(self, summary: list[str], replaced: Iterable[str], edited: Collection[str]) -> None:
        """`replaced` files are only ever unlinked, so a hard link keeps them. `edited` ones are copied."""
        self._discard(self._pending)
        self._pending.mkdir(parents=True)
        paths = list(dict.fromkeys([*replaced, *edited]))
        kept = [path for path in paths if os.path.lexists(path)]
        for number, path in enumerate(kept):
            _duplicate(path, str(self._pending / str(number)), may_link=path not in edited)
        folders = sorted(filter(os.path.isdir, _folders_above(paths)))
        self._write(Journal(self._prefix, summary, kept, sorted(set(paths) - set(kept)), folders))
        self.is_half_done = True

    def commit(self, watched: Iterable[str], *, keep: bool) -> None:
        """Makes this the repair that --undo takes back."""
        journal = self.interrupted()
        assert journal
        with _undisturbed():
            self._write(msgspec.structs.replace(journal, watched={path: _digest(path) for path in watched}))
            self._discard(self._last)
            if keep:
                self._pending.rename(self._last)
            else:
                self._discard(self._pending)
            self.is_half_done = False

    def changed_since(self, journal: Journal) -> list[str]:
        return [path for path, digest in journal.watched.items() if _digest(path) != digest]

    def undo(self) -> None:
        self._discard(self._pending)
        self._last.rename(self._pending)
        self.restore()

    def restore(self) -> None:
        with _undisturbed():
            if journal := self.interrupted():
                self.is_half_done = True
                # First what is new, which makes room on a disk that is full.
                remove_files([*journal.created, *journal.kept], keep_folders=journal.folders)
                for folder in journal.folders:
                    os.makedirs(folder, exist_ok=True)
                for number, path in enumerate(journal.kept):
                    _duplicate(str(self._pending / str(number)), path, may_link=True)
            self._discard(self._pending)
            self.is_half_done = False

    def _write(self, journal: Journal) -> None:
        draft = self._pending / "draft"
        with open(draft, "wb") as file:
            file.write(msgspec.msgpack.encode(journal))
            os.fsync(file.fileno())
        draft.replace(self._pending / "journal")

    def _discard(self, folder: Path) -> None:
        (folder / "journal").unlink(missing_ok=True)  # First, so that half a backup never passes for one
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            self._root.rmdir()


def with_bytecode(paths: Iterable[str]) -> Iterator[str]:
    """The files and what Python compiled of them. A folder with only that left in it would still import."""
    for path in paths:
        yield path
        folder, name = os.path.split(path)
        if name.endswith(".py"):
            yield from glob.glob(f"{glob.escape(folder)}/__pycache__/{glob.escape(name[:-3])}.*.pyc")


def remove_files(paths: Collection[str], keep_folders: Collection[str]) -> None:
    """Also their bytecode, and the folders that this leaves empty."""
    everything = list(with_bytecode(paths))
    for path in everything:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
    for folder in sorted(_folders_above(everything) - set(keep_folders), reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def place(source: str, path: str) -> None:
    """Puts a file where there is none."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    _duplicate(os.path.realpath(source), path, may_link=os.environ.get("UV_LINK_MODE") != "copy")


def _duplicate(source: str, path: str, *, may_link: bool) -> None:
    if may_link:
        with contextlib.suppress(OSError):  # They are on two file systems, or this one has no links
            return os.link(source, path, follow_symlinks=False)
    Path(path).unlink(missing_ok=True)  # Never write through a link
    shutil.copy2(source, path, follow_symlinks=False)
    return None


def _folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := os.path.dirname(path)) not in folders:
            folders.add(path)
    return folders


def _digest(path: str) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not cut off the restoring that the first one began."""
    before = {ending: signal.signal(ending, signal.SIG_IGN) for ending in _ENDINGS}
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)
