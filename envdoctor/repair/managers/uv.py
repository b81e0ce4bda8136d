"""A project with a pyproject.toml and a uv.lock, or a workspace of them."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from envdoctor.model.specifiers import satisfies
from envdoctor.repair.changes import CannotRepair, Change, Pin
from envdoctor.repair.environment import Environment
from envdoctor.repair.managers import manifests
from envdoctor.repair.managers.base import shown
from envdoctor.repair.managers.manifests import Document, Line, load, made_list, made_table, marked, table
from envdoctor.repair.managers.mirror import Mirror
from envdoctor.repair.managers.project import Documents, Locked, Project, leaves_its_index, listed_index
from envdoctor.repair.managers.tools import run

_LISTS = ("dev-dependencies", "constraint-dependencies", "override-dependencies")
_FOLDERS = ("editable", "directory", "virtual")
# With these, uv would not lock, or would lock the project itself instead of its mirror.
_NOT_INHERITED = ("UV_FROZEN", "UV_LOCKED", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY")


def uv_project(environment: Environment, folder: str) -> "UvProject | None":
    manifest = os.path.join(folder, "pyproject.toml")
    if not (os.path.isfile(manifest) and os.path.isfile(os.path.join(folder, "uv.lock"))):
        return None
    own = os.path.join(folder, os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")
    return UvProject(environment, manifest) if os.path.realpath(own) == os.path.realpath(environment.prefix) else None


def read_lock(path: str) -> dict[str, Any]:
    try:
        return tomli.loads(Path(path).read_bytes().decode(errors="replace"))
    except tomli.TOMLDecodeError as error:
        raise CannotRepair(f"{path} is not valid TOML: {error}.") from None


def versions_in(lock_file: str) -> Locked:
    """Poetry's has the same form."""
    locked: dict[str, list[str]] = {}
    for package in read_lock(lock_file).get("package", ()):
        locked.setdefault(canonicalize_name(package["name"]), []).extend(filter(None, [package.get("version")]))
    return locked


class UvProject(Project):
    tool, sync, removes_others = "uv", "uv sync", True

    @cached_property
    def _lock(self) -> dict[str, Any]:
        return read_lock(self.lock_file)

    def _folder_of(self, package: Mapping[str, Any]) -> str | None:
        path = next((package["source"][kind] for kind in _FOLDERS if kind in package.get("source", ())), None)
        return os.path.normpath(os.path.join(self.folder, path)) if path else None

    def documents(self) -> Documents:
        members = self._lock.get("manifest", {}).get("members", ())
        folders = (self._folder_of(package) for package in self._lock.get("package", ()) if package["name"] in members)
        paths = [self.manifest, *(os.path.join(folder, "pyproject.toml") for folder in folders if folder)]
        return {path: load(path) for path in paths if os.path.isfile(path)}

    def _lines(self, document: Document, own_lists: Sequence[str] = _LISTS) -> Iterator[Line]:
        own = [table(document, "tool", "uv").get(name) for name in own_lists]
        return manifests.lines_in([*manifests.standard_lists(document), *own], self.python)

    def pins(self) -> list[Pin]:
        return [
            Pin(line.name, str(line.requirement.specifier), shown(path))
            for path, document in self.documents().items()
            for line in self._lines(document)
        ]

    def tied_to_an_index(self) -> set[str]:
        return {
            canonicalize_name(name)
            for document in self.documents().values()
            for name, source in table(document, "tool", "uv", "sources").items()
            if any("index" in entry for entry in (source if isinstance(source, list) else [source]))
        }

    def write(self, documents: Documents, change: Change, only_for: str | None) -> None:
        root = documents[self.manifest]
        lines = [line for document in documents.values() for line in self._lines(document) if line.name == change.name]
        if change.new is None:
            manifests.delete(lines)
            if change.name in self.environment.required_by_others:
                self._own_list(root, "exclude-dependencies").append(change.name)
            return
        # The source chooses the build. Other platforms may have a source of their own, with another.
        versions = f"=={change.new.partition('+')[0]}"
        # Extras that exclude each other may ask for different releases. Only the one in use is to change.
        in_use = [line for line in lines if satisfies(change.old or "", str(line.requirement.specifier))]
        for line in in_use or lines:
            line.set(versions, only_for)
        text = marked(change.name + versions, None, only_for)
        users = [
            document
            for document in documents.values()
            if any(line.name == change.name for line in self._lines(document, _LISTS[:1]))
        ]
        if not users and (change.index_url or (change.old is None and change.reason)):
            # A constraint installs nothing, and a source counts only for a direct dependency.
            parent, key = ("project", "dependencies") if "project" in root else ("dependency-groups", "dev")
            made_list(made_table(root, parent), key).append(text)
            users = [root]
        elif not lines:
            self._own_list(root, "constraint-dependencies").append(text)
        overrides = manifests.lines_in([table(root, "tool", "uv").get("override-dependencies")], self.python)
        if self._is_refused_by_a_user(change) and all(line.name != change.name for line in overrides):
            self._own_list(root, "override-dependencies").append(change.name + versions)
        for document in documents.values():
            is_user = any(document is user for user in users)
            self._write_source(document, change, is_user)

    def _own_list(self, root: Document, name: str) -> Document:
        return made_list(made_table(root, "tool", "uv"), name)

    def _is_refused_by_a_user(self, change: Change) -> bool:
        """A plan may go against a package's requirement on purpose, and then says so."""
        environment = self.environment
        staying = environment.packages.keys() - {each.name for each in self.moved(self.plan)}
        # What the project's own packages require is being edited.
        needs = (environment.requirement_on(user, change.name) for user in staying if not environment.is_local(user))
        return any(need and not satisfies(change.new or "", need.versions) for need in needs)

    def _write_source(self, document: Document, change: Change, is_user: bool) -> None:
        sources = table(document, "tool", "uv", "sources")
        key = next((key for key in sources if canonicalize_name(key) == change.name), change.name)
        old = sources.get(key, [])
        entries = old if isinstance(old, list) else [old]
        here = next((entry for entry in entries if self._is_in_use(entry, change, document)), None)
        if change.index_url and (is_user or here is not None):
            new = manifests.inline(index=self._index_name(document, change.index_url))
            if here is not None:
                new.update({name: here[name] for name in ("marker", "extra", "group") if name in here})
            if isinstance(old, list) and here is not None:
                old[old.index(here)] = new
            else:
                made_table(document, "tool", "uv", "sources")[key] = new
        elif here is not None and (leaves_its_index(change) or "index" not in here):
            if len(entries) > 1:
                old.remove(here)
            else:
                del sources[key]

    def _is_in_use(self, source: Document, change: Change, document: Document) -> bool:
        """Of the sources that extras choose between, it is the one whose index is named for the installed build."""
        if "extra" in source or "group" in source:
            build = (change.old or "").partition("+")[2]
            indexes = table(document, "tool", "uv").get("index", ())
            urls = (entry.get("url", "") for entry in indexes if entry.get("name") == source.get("index"))
            if not any(url.rstrip("/").endswith(f"/{build}") for url in urls):
                return False
        return manifests.applies(source.get("marker"), self.python)

    def _index_name(self, document: Document, url: str) -> str:
        return listed_index(made_table(document, "tool", "uv"), "index", url, explicit=True)

    def what_locking_would_build(self) -> str | None:
        """`--no-build` would refuse a release that has no wheel, and would still build the project's own folders."""
        for package in self._lock.get("package", ()):
            folder = self._folder_of(package)
            if manifests.needs_a_build(folder) if folder else "sdist" in package and "wheels" not in package:
                return str(package["name"])
            if "git" in package.get("source", ()):
                return str(package["name"])
        return None

    def lock(self, mirror: Mirror, variables: Mapping[str, str]) -> Locked:
        # With pip's indexes, or by another release of uv, the lock file might not be one that `uv sync` accepts.
        own = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        own |= {name: value for name, value in variables.items() if name == "UV_CACHE_DIR"}
        options = ["--no-build", "--no-python-downloads", f"--python={self.environment.python}"]
        run([shutil.which("uv") or find_uv_bin(), "lock", *options], mirror.of(self.folder), own)
        return versions_in(mirror.of(self.lock_file))
