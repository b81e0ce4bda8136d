"""One environment of a pixi workspace, with packages from conda's channels and from PyPI."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import tomlkit
from packaging.utils import canonicalize_name

from envdoctor.probes.files import read
from envdoctor.probes.packages import Distribution
from envdoctor.repair.changes import Application, CannotRepair, Change, Pin
from envdoctor.repair.environment import Environment
from envdoctor.repair.managers import manifests
from envdoctor.repair.managers.base import shown
from envdoctor.repair.managers.conda import left_to_conda, notes_on_conda, refuse_builds_from_an_index, towards
from envdoctor.repair.managers.conda_records import Records, inside, standard_range
from envdoctor.repair.managers.manifests import Document, Line, load, made_table, table
from envdoctor.repair.managers.mirror import Mirror
from envdoctor.repair.managers.project import Documents, Locked, Project, leaves_its_index
from envdoctor.repair.managers.tools import run, specification

_CONDA, _PYPI = "dependencies", "pypi-dependencies"
_INSTALLER = "uv-pixi"
_KEPT_FIELDS = ("channel", "extras", "index", "env-markers")
_OWN_FILES = ("history", "pixi", "pixi_env_prefix", ".pixi-environment-fingerprint")  # In conda-meta


def pixi_project(environment: Environment) -> "PixiProject | None":
    prefix = os.path.realpath(environment.prefix)
    candidates = []
    if match := re.fullmatch(r"(.*)/\.pixi/envs/([^/]+)", prefix):
        candidates = [(os.path.join(match[1], name), match[2]) for name in ("pixi.toml", "pyproject.toml")]
    elif text := read(prefix, "conda-meta", "pixi"):  # It is detached from its workspace
        try:
            record = json.loads(text)
            candidates = [(os.path.realpath(record["manifest_path"]), record["environment_name"])]
        except (ValueError, KeyError, TypeError):
            return None
    for manifest, name in candidates:
        if os.path.isfile(manifest) and os.path.isfile(os.path.join(os.path.dirname(manifest), "pixi.lock")):
            return PixiProject(environment, manifest, name)
    return None


class PixiProject(Project):
    tool, sync = "pixi", "pixi install"

    def __init__(self, environment: Environment, manifest: str, name: str) -> None:
        super().__init__(environment, manifest)
        self._name = name
        self._prefix = os.path.realpath(environment.prefix)
        self._records = Records(self._prefix)
        self._names = self._records.names_of_packages(environment)
        self._root = ("tool", "pixi") if manifest.endswith("pyproject.toml") else ()
        self._listed: list[dict[str, str]] = []  # What the mirror's lock file has for this environment

    @cached_property
    def _platform(self) -> str:
        return self._records["python"].url.split("/")[-2]

    @cached_property
    def _features(self) -> list[tuple[str, ...]]:
        """The keys that lead to each of this environment's features. The first is the most particular to it."""
        entry = table(load(self.manifest), *self._root, "environments").get(self._name, [])
        settings = entry if isinstance(entry, dict) else {"features": entry}
        named = [(*self._root, "feature", str(name)) for name in settings.get("features", ())]
        return named if settings.get("no-default-feature") else [*named, self._root]

    def _entries(self, document: Document, kind: str) -> Iterator[tuple[Document, str]]:
        targets = [(), *(("target", name) for name in ("unix", self._platform.partition("-")[0], self._platform))]
        for entries in (table(document, *feature, *target, kind) for feature in self._features for target in targets):
            yield from ((entries, key) for key in list(entries))

    def _lines(self, document: Document) -> Iterator[Line]:
        """In a pyproject.toml, each extra and each group is a feature too."""
        named = [feature[-1] for feature in self._features if feature != self._root]
        extras, groups = table(document, "project", "optional-dependencies"), table(document, "dependency-groups")
        lists = [table(document, "project").get("dependencies"), *map(extras.get, named), *map(groups.get, named)]
        return manifests.lines_in(lists if self._root else [], self.python)

    def pins(self) -> list[Pin]:
        document, place = load(self.manifest), shown(self.manifest)
        on_pypi = {conda: name for name, conda in self._names.items()}
        pins = [Pin(line.name, str(line.requirement.specifier), place) for line in self._lines(document)]
        for kind in (_CONDA, _PYPI):
            for entries, key in self._entries(document, kind):
                versions = entries[key].get("version", "") if isinstance(entries[key], dict) else entries[key]
                if name := on_pypi.get(key.lower()) if kind == _CONDA else canonicalize_name(key):
                    pins.append(Pin(name, standard_range(str(versions)), place))
        return pins

    def tied_to_an_index(self) -> set[str]:
        entries = self._entries(load(self.manifest), "pypi-dependencies")
        return {canonicalize_name(key) for holder, key in entries if "index" in table(holder, key)}

    def index_options(self) -> dict[str, str]:
        document = load(self.manifest)
        options: dict[str, str] = {}
        for scope in ((*self._root, "project"), (*self._root, "workspace"), *reversed(self._features)):
            own = table(document, *scope, "pypi-options")
            links = (each.get("url") or os.path.join(self.folder, each["path"]) for each in own.get("find-links", ()))
            found = {
                "index-url": str(own.get("index-url", "")),
                "extra-index-url": " ".join(own.get("extra-index-urls", ())),
                "find-links": " ".join(links),
            }
            options |= {name: value for name, value in found.items() if value}
        return options

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        owned = [change for change in changes if change.name in self._names]
        refuse_builds_from_an_index(owned)
        if again := [self._names[change.name] for change in owned if change.new == change.old]:
            command = shlex.join(["pixi", "reinstall", f"--environment={self._name}", *map(specification, again)])
            raise CannotRepair(f"pixi owns what is to be installed again. Run in {self.folder}: {command}")
        has_pixi = shutil.which("pixi")
        if has_pixi and not (owned and self.what_locking_would_build()):
            return super().prepare(changes, scratch, variables)
        commands = [shlex.join(self._command_for(change)) for change in self.lasting(self.moved(changes))]
        reason = "locking may build a package from source" if has_pixi else "pixi is not on PATH"
        if owned:
            raise CannotRepair(f"Only pixi may apply it, and {reason}. Run in {self.folder}: {' && '.join(commands)}")
        if not commands:
            return Application()
        note = f"{reason}, so the project is not edited, and `{self.sync}` would undo the repair."
        advice = (f"To make it last, run in {self.folder}:", *(f"  {command}" for command in commands))
        return Application(advice=advice, notes=(note,))

    def _command_for(self, change: Change) -> list[str]:
        options = [] if change.name in self._names else ["--pypi"]
        options += [] if self._features[0] == self._root else [f"--feature={self._features[0][-1]}"]
        name = self._names.get(change.name, change.name)
        return ["pixi", "add", *options, f"{name}=={change.new}"] if change.new else ["pixi", "remove", *options, name]

    def held_while_locking(self, changes: Sequence[Change]) -> list[Change]:
        """What follows from a conda package is for conda's solver to say."""
        lasting, condas = self.lasting(changes), left_to_conda(changes, self._names, ())
        return [change for change in changes if change in lasting or change.name not in condas]

    def write(self, documents: Documents, change: Change, only_for: str | None) -> None:
        document, name = documents[self.manifest], self._names.get(change.name, change.name)
        kind = _CONDA if change.name in self._names else _PYPI
        lines = [line for line in self._lines(document) if line.name == change.name]
        entries = [
            (holder, key)
            for each in (_CONDA, _PYPI)
            for holder, key in self._entries(document, each)
            if canonicalize_name(key) == (canonicalize_name(name) if each == _CONDA else change.name)
        ]
        if change.new is None:
            manifests.delete(lines, entries)
            return
        # On the second try, a near release will do where a channel lacks PyPI's, and other platforms are left alone.
        versions = (towards(change) if only_for and kind == _CONDA else "==") + change.new
        root = table(document, *self._root)
        is_shared = len((table(root, "workspace") or table(root, "project")).get("platforms", ())) > 1
        target = ("target", self._platform) if is_shared and (only_for or change.index_url) else ()
        for line in lines:
            line.set(f"=={change.new.partition('+')[0]}" if kind == _PYPI else versions)
        if target and entries:
            features = (each for each in self._features if any(table(document, *each, kind) is e for e, _ in entries))
            own = made_table(document, *next(features, self._features[0]), *target, kind)
            own[entries[-1][1]] = _entry(entries[-1][0][entries[-1][1]], versions, change)
        elif entries:
            for holder, key in entries:
                holder[key] = _entry(holder[key], versions, change)
        elif not lines or change.index_url or kind == _CONDA:
            made_table(document, *self._features[0], *target, kind)[name] = _entry("", versions, change)

    def what_locking_would_build(self) -> str | None:
        for place in re.findall(r"^- pypi: (.+)$", read(self.lock_file), re.MULTILINE):
            folder = os.path.join(self.folder, place)
            if manifests.needs_a_build(folder) if os.path.isdir(folder) else ".whl" not in place:
                return os.path.basename(os.path.normpath(folder))
        return None

    def files_to_mirror(self) -> dict[str, bytes]:
        path = os.path.join(self.folder, ".pixi", "config.toml")
        settings = load(path) if os.path.isfile(path) else tomlkit.document()
        settings["detached-environments"] = False  # Or the mirror's environment would outlive it
        return super().files_to_mirror() | {path: tomlkit.dumps(settings).encode()}

    def _command(self, verb: str, manifest: str, *options: str) -> tuple[str, ...]:
        return shutil.which("pixi") or "pixi", verb, f"--manifest-path={manifest}", *options

    def lock(self, mirror: Mirror, variables: Mapping[str, str]) -> Locked:
        manifest = mirror.of(self.manifest)
        own = {name: value for name, value in os.environ.items() if name not in ("PIXI_FROZEN", "PIXI_LOCKED")}
        run(self._command("lock", manifest), variables=own)
        options = ["--frozen", "--no-install", "--json", f"--environment={self._name}"]
        self._listed = json.loads(run(self._command("list", manifest, *options), variables=own))
        on_pypi = {conda: name for name, conda in self._names.items()}
        names = (
            on_pypi.get(each["name"]) if each["kind"] == "conda" else canonicalize_name(each["name"])
            for each in self._listed
        )
        return {
            name: [each["version"]] for name, each in zip(names, self._listed, strict=True) if name and each["version"]
        }

    def finished(self, application: Application, mirror: Mirror) -> Application:
        """Adds the install of the conda packages that the lock file now has, and the environment lacks."""
        locked = {each["name"]: each for each in self._listed if each["kind"] == "conda"}
        there = {record.stem for record in self._records.values()}
        coming = [name for name, each in locked.items() if f"{name}-{each['version']}-{each['build']}" not in there]
        gone = [record for name, record in self._records.items() if name in coming or name not in locked]
        if not any(change.name in self._names for change in self.plan):
            return application
        install = ["--frozen", f"--environment={self._name}"]
        new = []
        if coming:  # Installing them aside fetches them, and tells their files
            only = (f"--only={specification(name)}" for name in coming)
            run(self._command("install", mirror.of(self.manifest), *install, *only))
            aside = Records(os.path.join(mirror.of(self.folder), ".pixi", "envs", self._name))
            new = [aside[name] for name in coming]
        # The wheels are not pixi's to install: the journal would not know their files, and it might build one.
        skipped = (f"--skip={specification(each['name'])}" for each in self._listed if each["kind"] != "conda")
        command = self._command("install", self.manifest, *install, *skipped)
        wheels = [each for each in self.environment.packages.values() if each.installer == _INSTALLER]
        site = os.path.relpath(self.environment.site, self.environment.prefix)
        # Pixi builds the workspace's own packages again after any edit, which must not stand in an undo's way.
        files = [file for each in wheels if not self.environment.is_local(each.name) for file in each.files]
        files += [os.path.join(os.path.basename(each.folder), "INSTALLER") for each in wheels]
        of_wheels = inside(self._prefix, (os.path.join(site, file) for file in files))
        return application._replace(
            notes=(*notes_on_conda("pixi", gone, new), *application.notes),
            installs=left_to_conda(self.plan, self._names, new),
            commands=self._sparing(wheels, command, mirror),
            replaced=(*(path for record in (*gone, *new) for path in record.paths(self._prefix)), *of_wheels),
            appended=tuple(inside(self._prefix, [f"conda-meta/{name}" for name in _OWN_FILES])),
        )

    def _sparing(
        self, wheels: Sequence[Distribution], command: tuple[str, ...], mirror: Mirror
    ) -> tuple[tuple[str, ...], ...]:
        """Pixi removes a wheel that it is told to skip, if its INSTALLER names pixi. So that is away meanwhile."""
        if not wheels:
            return (command,)
        aside = mirror.of(os.path.join(self.folder, ".pixi", "installers"))
        files = [os.path.join(each.folder, "INSTALLER") for each in wheels]
        for wheel, file in zip(wheels, files, strict=True):
            os.makedirs(folder := os.path.join(aside, os.path.basename(wheel.folder)))
            shutil.copy(file, folder)
        return ("rm", "--", *files), command, ("cp", "-R", os.path.join(aside, "."), self.environment.site)


def _entry(old: Document, versions: str, change: Change) -> Document:
    fields = {name: value for name, value in old.items() if name in _KEPT_FIELDS} if isinstance(old, dict) else {}
    if isinstance(old, dict) and "*" in old.get("build", ""):  # A pattern chooses a variant, such as the GPU's
        fields["build"] = old["build"]
    if leaves_its_index(change):
        fields.pop("index", None)
    if change.index_url:
        fields["index"] = change.index_url
    return manifests.inline(version=versions, **fields) if fields else versions
