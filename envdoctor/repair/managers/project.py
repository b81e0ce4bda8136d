"""What uv, poetry and pixi share: the plan goes into the manifest, and the tool itself makes the lock file from it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit
from packaging.utils import canonicalize_name

from envdoctor.model.specifiers import satisfies
from envdoctor.repair.changes import Application, CannotRepair, Change
from envdoctor.repair.environment import Environment
from envdoctor.repair.managers.base import Manager
from envdoctor.repair.managers.manifests import Document, dump, load, minor
from envdoctor.repair.managers.mirror import Mirror
from envdoctor.repair.managers.tools import Refusal, specification

Documents = Mapping[str, Document]  # Each manifest by its path
Locked = Mapping[str, Sequence[str]]  # Each package's versions. A lock file may hold one for each platform
_MOST_NAMED = 6


class Project(Manager, ABC):
    tool: str
    sync: str  # The command that makes the environment match the lock file
    removes_others = False  # Whether that takes away what the lock file lacks

    def __init__(self, environment: Environment, manifest: str) -> None:
        super().__init__(environment, os.path.dirname(manifest))
        self.manifest = manifest
        self.lock_file = os.path.join(self.folder, f"{self.tool}.lock")
        self.python = environment.interpreter.version
        self.plan: Sequence[Change] = ()  # The one that is being prepared

    def documents(self) -> Documents:
        """Read afresh, so that they may be edited."""
        return {self.manifest: load(self.manifest)}

    @abstractmethod
    def write(self, documents: Documents, change: Change, only_for: str | None) -> None:
        """Makes the manifests ask for a change: for every Python and platform, or `only_for` this one."""

    @abstractmethod
    def what_locking_would_build(self) -> str | None:
        """A package whose requirements the tool might have to learn by building it."""

    @abstractmethod
    def lock(self, mirror: Mirror, variables: Mapping[str, str]) -> Locked:
        """Has the tool bring the mirror's lock file up to date, with the fewest changes. Raises Refusal."""

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        self.plan, moved = changes, self.moved(changes)
        if not moved:
            return Application()
        if source := self.what_locking_would_build():
            note = (
                f"{self.tool}.lock is left as it is, and the edit is untried, since locking may build {source} from "
                f"source. Run `{self.tool} lock` afterwards."
            )
            edits = self._changed(self._manifests_with(self.lasting(moved), None))
            return Application(edits, advice=(f"To make it last, run: {self.tool} lock",), notes=(note,))
        try:
            return self._locked(moved, None, scratch, variables)
        except Refusal as refusal:
            # The plan is for this Python and platform, and a project may allow others that it does not fit.
            try:
                return self._locked(moved, minor(self.python), scratch, variables)
            except Refusal:
                cure = ", ".join(f"{change.name} {change.new or 'removed'}" for change in self.lasting(moved))
                raise CannotRepair(f"The cure is {cure}, but `{self.sync}` would undo it. {refusal}") from None

    def moved(self, changes: Sequence[Change]) -> list[Change]:
        """A package that is only installed again leaves the project as it is."""
        for change in changes:
            specification(change.name, "==", change.new or "0")
        return [change for change in changes if change.new != change.old]

    def lasting(self, changes: Sequence[Change]) -> list[Change]:
        """Those that a manifest must state. The lock file alone holds the others."""
        pins = self.pins()
        return [
            change
            for change in changes
            if change.reason
            or change.index_url
            or any(pin.name == change.name and not satisfies(change.new or "", pin.versions) for pin in pins)
        ]

    def held_while_locking(self, changes: Sequence[Change]) -> list[Change]:
        return list(changes)

    def files_to_mirror(self) -> dict[str, bytes]:
        return {path: Path(path).read_bytes() for path in (*self.documents(), self.lock_file)}

    def finished(self, application: Application, mirror: Mirror) -> Application:
        return application

    def _locked(
        self, changes: Sequence[Change], only_for: str | None, scratch: str, variables: Mapping[str, str]
    ) -> Application:
        mirror = Mirror(scratch, self.files_to_mirror())
        # A tool keeps what is locked. So it first locks the whole plan, and then the manifest as it is to stay.
        everything = self._manifests_with(self.held_while_locking(changes), only_for)
        manifests = self._manifests_with(self.lasting(changes), only_for)
        for files in [manifests] if manifests == everything else [everything, manifests]:
            mirror.write(files)
            locked = self.lock(mirror, variables)
        edits = self._changed({**manifests, self.lock_file: mirror.lock_file(self.lock_file)})
        return self.finished(Application(edits, notes=tuple(self._differences(changes, locked))), mirror)

    def _manifests_with(self, changes: Sequence[Change], only_for: str | None) -> dict[str, bytes]:
        documents = self.documents()
        for change in changes:
            self.write(documents, change, only_for)
        return {path: dump(document, path) for path, document in documents.items()}

    def _changed(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        return {path: content for path, content in files.items() if content != Path(path).read_bytes()}

    def _differences(self, changes: Sequence[Change], locked: Locked) -> Iterator[str]:
        """What the next sync would do to the environment as the plan leaves it."""
        environment = self.environment
        after = {name: environment.version(name) for name in environment.packages if environment.own(name)}
        after |= {change.name: change.new for change in changes}
        others = [
            f"{name} {locked[name][-1]}"
            for name, version in sorted(after.items())
            if locked.get(name) and not any(version and satisfies(version, f"=={each}") for each in locked[name])
        ]
        if others:
            yield f"The project locks other versions than were proven, so `{self.sync}` would install {_some(others)}"
        unknown = [name for name, version in sorted(after.items()) if version and name not in locked]
        if unknown and self.removes_others:
            yield f"The project does not require these, so `{self.sync}` would remove them: {_some(unknown)}"


def _index_name(url: str) -> str:
    """Such as "example-cu128" for https://download.example.org/whl/cu128."""
    parts = urlsplit(url)
    owner = (parts.hostname or "local").split(".")[-2:][0]
    last = next((part for part in reversed(parts.path.split("/")) if part not in ("", "simple")), "index")
    return canonicalize_name("".join(letter if letter.isalnum() else "-" for letter in f"{owner}-{last}"))


def name_for_index(url: str, entries: Sequence[Document]) -> tuple[str, bool]:
    """Its name among a manifest's indexes, and whether it is there already."""
    for entry in entries:
        if entry.get("name") and entry.get("url", "").rstrip("/") == url.rstrip("/"):
            return str(entry["name"]), True
    name = _index_name(url)
    while any(entry.get("name") == name for entry in entries):
        name += "-2"
    return name, False


def leaves_its_index(change: Change) -> bool:
    """Whether a build from an index of its own gives way to one from the common indexes."""
    return "+" in (change.old or "") and not change.index_url


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"{', '.join(names[:_MOST_NAMED])}{more}."


def listed_index(settings: Document, key: str, url: str, **fields: object) -> str:
    """The name of an index in a tool's list of them, to which it is added with these fields if it is not there."""
    name, is_there = name_for_index(url, settings.get(key, ()))
    if not is_there:
        if key not in settings:
            settings[key] = tomlkit.aot()
        settings[key].append({"name": name, "url": url, **fields})
    return name
