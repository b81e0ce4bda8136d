"""Puts the very files that were proven into the environment, and takes them out again if anything goes wrong."""

import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from envdoctor.probes.packages import Distribution
from envdoctor.repair.backup import Backup
from envdoctor.repair.changes import Application, CannotRepair
from envdoctor.repair.environment import Places
from envdoctor.repair.file_changes import fingerprint, folders_above, place, remove_files, with_bytecode

_LAST_LINES = 5
_Result = TypeVar("_Result")


class Replacement:
    """The files that a plan changes. Making one changes nothing, and raises CannotRepair if they may not be changed."""

    def __init__(
        self, places: Places, gone: Iterable[Distribution], staged: Iterable[Distribution], application: Application
    ) -> None:
        self._prefix = os.path.realpath(places.prefix)
        # Not its real path: a record's "../../../bin" is from here, even if the folder is a link to another disk.
        self._site = os.path.normpath(os.path.join(self._prefix, os.path.relpath(places.site, places.prefix)))
        self._application = application
        self._old = [path for package in gone for path in self._paths_of(package)]
        listed = (pair for package in staged for pair in self._paths_of(package).items())
        self._new = {path: source for path, source in listed if os.path.exists(source)}
        self._edits = {os.path.realpath(path): content for path, content in application.edits.items()}
        self._before_edits = {path: fingerprint(path) for path in self._edits}
        self._ensure_may_change()

    def apply(self, backup: Backup, summary: list[str], verify: Callable[[], _Result], *, keep: bool) -> _Result:
        """`verify` checks the changed environment, and raises if that is not as it was proven to be."""
        application, own = self._application, [*self._old, *self._new]
        for path, before in self._before_edits.items():
            if fingerprint(path) != before:
                raise CannotRepair(f"{path} has changed since the plan was made. Run `envdoctor fix` again.")
        try:
            backup.begin(summary, with_bytecode([*own, *application.replaced]), application.appended, self._edits)
            backup.make_edits()  # First, since a command may install from the edited lock file
            for command in application.commands:
                _run(command)
            remove_files(own, keep_folders={self._site, *folders_above(self._new)})
            for path, source in self._new.items():
                place(source, path)
            result = verify()
            backup.commit(keep=keep)
        except BaseException:
            backup.restore()
            raise
        return result

    def _paths_of(self, package: Distribution) -> dict[str, str]:
        """Each of its files by its place in the environment, with where it is now."""
        # Its record may not list all of its metadata, and what was left would still pass for the package.
        metadata = (os.path.join(folder, name) for folder, _, names in os.walk(package.folder) for name in names)
        files = [*package.files, *(os.path.relpath(path, package.root) for path in metadata)]
        paths = {_joined(self._site, file): _joined(package.root, file) for file in files}
        roots = self._prefix, self._site
        return {path: source for path, source in paths.items() if _lies_in(path, *roots) and not os.path.isdir(source)}

    def _ensure_may_change(self) -> None:
        own = {os.path.dirname(path) for path in with_bytecode([*self._old, *self._new])}
        roots = self._prefix, os.path.realpath(self._site)
        for folder in sorted(own):
            if not _lies_in(real := os.path.realpath(folder), *roots):
                raise CannotRepair(f"{folder} is a link to {real}, which is not this environment's to change.")
        for path in [*sorted(own), *map(os.path.dirname, self._edits), *self._edits]:
            while not os.path.exists(path):
                path = os.path.dirname(path)
            if not os.access(path, os.W_OK):
                raise CannotRepair(f"The plan changes {path}, to which you may not write.")


def _joined(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _lies_in(path: str, *folders: str) -> bool:
    return any(os.path.join(path, "").startswith(os.path.join(folder, "")) for folder in folders)


def _run(command: Sequence[str]) -> None:
    """The command holds the lock too, so no other repair can begin while it runs on after a kill."""
    quiet = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # Mamba runs the environment's Python
    done = subprocess.run(
        command, env=quiet, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", close_fds=False
    )
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).strip().splitlines()[-_LAST_LINES:])
        raise CannotRepair(f"{os.path.basename(command[0])} failed: {said}")
