"""Keeps every file that a repair touches, inside the environment's folder, so that the repair can be taken back.

A backup is a folder with a journal, and its name is its state: `pending` while files are changed or restored, `passed`
once the last check has, and `last` when the one before it is gone. Nothing changes until the journal is on the disk.
Restoring can be cut off and begun again any number of times.
"""

import contextlib
import fcntl
import glob
import json
import os
import shutil
import signal
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from envdoctor.probes.interpreter import HALF_DONE_REPAIR
from envdoctor.repair.changes import CannotRepair
from envdoctor.repair.file_changes import (
    are_alike,
    draft_of,
    duplicate,
    fingerprint,
    folders_above,
    give_to,
    is_file,
    remove_files,
    swap_in,
)

# `uv sync` and `pixi install` rewrite these even when they keep every package, which must not prevent an undo.
_BOOKKEEPING = ("-info/RECORD", "-info/REQUESTED", "-info/INSTALLER", "/conda-meta/pixi", "-environment-fingerprint")
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Journal(msgspec.Struct, frozen=True):
    prefix: str
    summary: list[str]  # The changes, in words
    kept: list[str]  # The files that were there. The copy of each is named by its place in this list
    created: list[str]
    folders: dict[str, tuple[int, int, int]]  # Those above all these files that were there: mode, user and group
    edited: dict[str, tuple[str | None, str | None]]  # Each project file's fingerprint, before and after
    namesakes: list[str]  # The metadata of other releases of these packages that was there
    left: dict[str, str | None] = {}  # Each file's fingerprint as the finished repair left it


class Backup:
    def __init__(self, prefix: str) -> None:
        self._prefix = os.path.realpath(prefix)
        self.pending = Path(self._prefix, HALF_DONE_REPAIR)
        self._root = self.pending.parent
        self._passed, self._last = self._root / "passed", self._root / "last"
        self.is_half_done = False  # Whether this run has begun to change files, and not finished
        self.is_committed = False

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The lock is on the environment's folder itself, so it leaves no file, and ends with its process."""
        descriptor = os.open(self._prefix, os.O_RDONLY)
        os.set_inheritable(descriptor, True)  # For a manager's command, which goes on if the doctor is killed
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CannotRepair(f"Another `envdoctor fix` is at work on {self._prefix}.") from None
            self._tidy()
            yield
        finally:
            os.close(descriptor)

    def interrupted(self) -> Journal | None:
        """Of a repair, or an undo, that was killed."""
        return self._journal(self.pending)

    def undoable(self) -> Journal | None:
        return self._journal(self._last)

    def begin(
        self, summary: list[str], replaced: Iterable[str], appended: Collection[str], edits: Mapping[str, bytes]
    ) -> None:
        """`replaced` files are only ever unlinked, so a hard link keeps them. The others are copied."""
        self._discard(self.pending)
        self.pending.mkdir(parents=True)
        paths = list(dict.fromkeys([*replaced, *appended, *edits]))
        kept = list(filter(is_file, paths))
        for number, path in enumerate(kept):
            duplicate(path, str(self.pending / str(number)), may_link=path not in appended and path not in edits)
        edited = {}
        for number, (path, content) in enumerate(edits.items()):
            _write_like(path, self._edit(number), content)
            edited[path] = fingerprint(path), fingerprint(self._edit(number))
        created = [*sorted(set(paths) - set(kept)), *map(draft_of, edits)]
        statuses = {folder: os.stat(folder) for folder in sorted(folders_above(paths)) if os.path.isdir(folder)}
        folders = {folder: (stat.S_IMODE(each.st_mode), each.st_uid, each.st_gid) for folder, each in statuses.items()}
        self._write(Journal(self._prefix, summary, kept, created, folders, edited, _namesakes(paths)))
        self.is_half_done = True

    def make_edits(self) -> None:
        """Those that `begin` was given."""
        journal = self.interrupted()
        assert journal
        for number, path in enumerate(journal.edited):
            swap_in(self._edit(number), path)
            os.unlink(self._edit(number))

    def commit(self, *, keep: bool) -> None:
        """Makes this the repair that --undo takes back or, without `keep`, leaves none to take back."""
        journal = self.interrupted()
        assert journal
        if keep:
            sources = (path for path in (*journal.kept, *journal.created) if "/__pycache__/" not in path)
            sources = (path for path in sources if not path.endswith(_BOOKKEEPING))
            self._write(msgspec.structs.replace(journal, left={path: fingerprint(path) for path in sources}))
        with _undisturbed():
            self.pending.rename(self._passed)
            self.is_half_done, self.is_committed = False, True
            self._tidy()

    def changed_since(self, journal: Journal, *, is_finished: bool) -> list[str]:
        """The files that somebody else has changed, and that going back would overwrite or clash with."""
        paths = [*journal.kept, *journal.created]
        changed = sorted(set(_namesakes(paths)) - set(journal.namesakes))
        if is_finished:
            return changed + [path for path, left in journal.left.items() if fingerprint(path) != left]
        return changed + [path for path, either in journal.edited.items() if fingerprint(path) not in either]

    def undo(self) -> None:
        with _undisturbed():
            self._discard(self.pending)
            self._last.rename(self.pending)
            self.restore()

    def restore(self) -> None:
        with _undisturbed():
            if journal := self.interrupted():
                self.is_half_done = True
                self._put_back(journal)
            self._discard(self.pending)
            self.is_half_done = False

    def _put_back(self, journal: Journal) -> None:
        copies = {path: str(self.pending / str(number)) for number, path in enumerate(journal.kept)}
        # A file that is as it was is left alone. It may be the very one that could not be changed.
        changed = {path for path, copy in copies.items() if not are_alike(copy, path)}
        # Removing comes first, which makes room on a disk that is full.
        remove_files([*journal.created, *(changed - journal.edited.keys())], keep_folders=journal.folders)
        for folder, (mode, user, group) in journal.folders.items():
            if not os.path.isdir(folder):
                _make_folder(folder, mode)
                give_to(folder, user, group)
        for path, copy in copies.items():
            if not is_file(path):
                duplicate(copy, path, may_link=True)
            elif path in changed:
                swap_in(copy, path)

    def _edit(self, number: int) -> str:
        return str(self.pending / f"edit-{number}")

    def _journal(self, folder: Path) -> Journal | None:
        try:
            journal = msgspec.convert(json.loads((folder / "journal").read_bytes()), Journal)
        except FileNotFoundError:
            return None
        except (ValueError, msgspec.ValidationError):
            journal = None
        if journal and journal.prefix != self._prefix:  # It came along with a copy of the environment
            return None
        if not (journal and set(map(str, range(len(journal.kept)))) <= set(os.listdir(folder))):
            raise CannotRepair(f"The backup in {folder} is damaged. To do without it, delete that folder.")
        return journal

    def _write(self, journal: Journal) -> None:
        draft = self.pending / "draft"
        with open(draft, "w", encoding="ascii") as file:
            json.dump(msgspec.structs.asdict(journal), file)  # msgspec cannot encode a path that is not UTF-8
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.pending / "journal")

    def _tidy(self) -> None:
        """Finishes a commit, and clears away the half backups that a killed run left."""
        with contextlib.suppress(OSError):  # The environment may be read-only
            if journal := self._journal(self._passed):
                self._discard(self._last)
                if journal.left:
                    self._passed.rename(self._last)
            self._discard(self._passed)
            for folder in (self.pending, self._last):
                if not (folder / "journal").exists():
                    self._discard(folder)

    def _discard(self, folder: Path) -> None:
        if folder.exists():
            (folder / "journal").unlink(missing_ok=True)  # First, so that half a backup never passes for one
            shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            self._root.rmdir()


def _namesakes(paths: Collection[str]) -> list[str]:
    """The metadata that the packages with these files have besides, which is that of other releases."""
    own = {path for path in paths if path.endswith(".dist-info/METADATA")}
    stems = {os.path.dirname(path).removesuffix(".dist-info").rpartition("-")[0] for path in own}
    return sorted({path for stem in stems for path in glob.glob(f"{glob.escape(stem)}-*.dist-info/METADATA")} - own)


def _write_like(original: str, path: str, content: bytes) -> None:
    """With the mode and the owner of the original, if there is one."""
    with open(path, "xb") as file:
        if os.path.exists(original):
            status = os.stat(original)
            os.chmod(path, status.st_mode)
            give_to(path, status.st_uid, status.st_gid)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _make_folder(folder: str, mode: int) -> None:
    """In one step, so that a kill cannot leave it with another mode."""
    mask = os.umask(0)
    try:
        os.mkdir(folder, mode)
    finally:
        os.umask(mask)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not cut off the restoring that the first one began."""
    before = {ending: signal.signal(ending, signal.SIG_IGN) for ending in _ENDINGS}
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)
