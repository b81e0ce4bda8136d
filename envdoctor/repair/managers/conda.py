"""A conda environment. Conda changes what it owns, and the rest goes the way of the manager that installed it."""

import ast
import contextlib
import glob
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envdoctor.model.specifiers import satisfies
from envdoctor.probes.files import read
from envdoctor.repair.changes import Application, CannotRepair, Change, Pin
from envdoctor.repair.managers.base import Manager, shown
from envdoctor.repair.managers.conda_records import Record, Records, metadata_folders, specifications
from envdoctor.repair.managers.tools import Refusal, run, specification

_PROGRAMS = ("conda", "mamba", "micromamba")
_ENVIRONMENT_FILES = ("environment.yml", "environment.yaml")


class Conda(Manager):
    def __init__(self, of_the_rest: Manager) -> None:
        super().__init__(of_the_rest.environment, of_the_rest.folder)
        self._of_the_rest = of_the_rest
        self._prefix = os.path.realpath(self.environment.prefix)
        self._records = Records(self._prefix)
        self._names = self._records.names_of_packages(self.environment)
        self._history = os.path.join(self._prefix, "conda-meta", "history")

    def pins(self) -> list[Pin]:
        on_pypi = {conda: name for name, conda in self._names.items()}
        pinned = specifications(read(self._prefix, "conda-meta", "pinned").splitlines())
        places = {"conda's history": self._asked_for().items(), "conda-meta/pinned": pinned}
        own = [
            Pin(on_pypi[name], range_, at) for at, each in places.items() for name, range_ in each if name in on_pypi
        ]
        return [*own, *self._of_the_rest.pins()]

    def _asked_for(self) -> dict[str, str]:
        asked: dict[str, str] = {}
        for verb, listed in re.findall(r"^# (\w+) specs: (\[.*\])$", read(self._history), re.MULTILINE):
            with contextlib.suppress(ValueError, SyntaxError):
                found = dict(specifications(map(str, ast.literal_eval(listed))))
                asked = (
                    {name: asked[name] for name in asked if name not in found} if verb == "remove" else asked | found
                )
        return asked

    def tied_to_an_index(self) -> set[str]:
        return self._of_the_rest.tied_to_an_index()

    def index_options(self) -> dict[str, str]:
        return self._of_the_rest.index_options()

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        owned = [change for change in changes if change.name in self._names]
        if not owned:
            return self._of_the_rest.prepare(changes, scratch, variables)
        refuse_builds_from_an_index(owned)
        removed = [self._names[change.name] for change in owned if change.new is None]
        commands = [self._command("remove", "--force", *map(specification, removed))] if removed else []
        gone, new = [self._records[name] for name in removed], list[Record]()
        if wanted := [change for change in owned if change.new]:
            command, actions = self._solved(wanted)
            commands.append(command)
            new = [self._downloaded(each) for each in actions.get("LINK", ())]
            names = {each["name"] for each in (*actions.get("UNLINK", ()), *actions.get("LINK", ()))}
            gone += [self._records[name] for name in sorted(names) if name in self._records]
        installs = left_to_conda(changes, self._names, new)
        rest = self._of_the_rest.prepare([each for each in changes if each.name not in installs], scratch, variables)
        return rest._replace(
            advice=(*self._advice(owned, new), *rest.advice),
            notes=(*notes_on_conda(os.path.basename(self._program), gone, new), *rest.notes),
            installs=installs,
            commands=tuple(commands),
            replaced=tuple(path for record in (*gone, *new) for path in record.paths(self._prefix)),
            appended=(self._history,),
        )

    @cached_property
    def _program(self) -> str:
        """The one that was last used here, since another may have other settings and another cache."""
        used = re.findall(r"^# cmd: \S*?\b(conda|mamba|micromamba) ", read(self._history), re.MULTILINE)
        of_the_shell = [os.environ.get(name, "") for name in ("CONDA_EXE", "MAMBA_EXE")]
        found = [path for name in (*of_the_shell, *_PROGRAMS) if name and (path := shutil.which(name))]
        if not found:
            raise CannotRepair("The cure changes packages that conda owns, and no conda or mamba is on PATH.")
        return next((path for path in found if os.path.basename(path) in used[-1:]), found[0])

    def _command(self, verb: str, *arguments: str) -> tuple[str, ...]:
        return self._program, verb, "--yes", "--prefix", self._prefix, *arguments

    def _solved(self, changes: Sequence[Change]) -> tuple[tuple[str, ...], dict[str, Any]]:
        """Downloads the packages. Returns the command that installs them, and what it will do."""
        options = ["--override-channels", *(f"--channel={channel}" for channel in self._channels(changes))]
        if any(change.new == change.old for change in changes):
            options.append("--force-reinstall")
        exact = [specification(self._names[change.name], "==", change.new or "") for change in changes]
        # A channel may lack a release that PyPI has. The last check tells whether a near one will do.
        chosen = [change for change in changes if change.reason] or changes
        near = [specification(self._names[change.name], towards(change), change.new or "") for change in chosen]
        try:
            run(self._command("install", *options, "--download-only", *exact))
            wanted = exact
        except Refusal:
            run(self._command("install", *options, "--download-only", *near))
            wanted = near
        # Offline, the real run cannot come to other packages than the dry run, whose files the journal will cover.
        command = self._command("install", *options, "--offline", *wanted)
        return command, self._json([*command, "--dry-run"]).get("actions", {})

    def _channels(self, changes: Sequence[Change]) -> list[str]:
        """Those that the environment's packages came from, and first those of the packages to change."""
        first = [self._records[self._names[change.name]].channel for change in changes]
        by_use = Counter(record.channel for record in self._records.values()).most_common()
        return [channel for channel in dict.fromkeys([*first, *(channel for channel, _ in by_use)]) if "://" in channel]

    def _json(self, command: Sequence[str]) -> dict[str, Any]:
        try:
            return dict(json.loads(run([*command, "--json"])))
        except ValueError:
            raise CannotRepair(f"{self._program} did not answer in JSON.") from None

    @cached_property
    def _caches(self) -> list[str]:
        """As patterns: mamba takes whatever follows /t/ for a token, and prints stars instead."""
        info = self._json([self._program, "info"])
        folders = info.get("pkgs_dirs") or info.get("package cache") or ()
        return ["*".join(map(glob.escape, re.split(r"\*+", folder))) for folder in folders]

    def _downloaded(self, action: Mapping[str, Any]) -> Record:
        """With the files that it will have in the environment."""
        record = Record(action["name"], action["version"], action.get("build_string") or action["build"])
        # Mamba keeps each channel's packages under that channel's address.
        address = action.get("url", "").rpartition("/")[0].replace("://", "/")
        patterns = [glob.escape(address), "", *("*/" * depth for depth in range(1, 8))]
        for below, cache in ((below, cache) for below in patterns for cache in self._caches):
            for info in glob.iglob(os.path.join(cache, below, glob.escape(record.stem), "info")):
                return Record(record.name, record.version, record.build, files=list(self._files_of(info)))
        raise CannotRepair(f"{record.stem} is not in conda's cache, so its files could not be taken back.")

    def _files_of(self, info: str) -> Iterator[str]:
        listed = _object_in(f"{info}/paths.json").get("paths", ())
        files = [each["_path"] for each in listed] or read(info, "files").splitlines()
        noarch = _object_in(f"{info}/link.json").get("noarch", {})
        site = os.path.relpath(os.path.realpath(self.environment.site), self._prefix)
        places = {"site-packages": site, "python-scripts": "bin"} if noarch else {}
        for first, slash, rest in (file.partition("/") for file in files):
            yield places.get(first, first) + slash + rest
        yield from (f"bin/{entry.partition('=')[0].strip()}" for entry in noarch.get("entry_points", ()))

    def _advice(self, changes: Iterable[Change], new: Sequence[Record]) -> list[str]:
        path = next(filter(os.path.isfile, (os.path.join(self.folder, name) for name in _ENVIRONMENT_FILES)), None)
        chosen = {self._names[change.name] for change in changes if change.reason}
        lines = [f"  - {record.name}={record.version}" for record in new if record.name in chosen]
        return [f"To make it last, put this under the dependencies in {shown(path)}:", *lines] if path and lines else []


def towards(change: Change) -> str:
    """The operator that admits the new version and those beyond it, as seen from the old one."""
    with contextlib.suppress(InvalidVersion):
        old, new = Version(change.old or ""), Version(change.new or "")
        if old != new:
            return "<=" if new < old else ">="
    return "=="


def refuse_builds_from_an_index(owned: Iterable[Change]) -> None:
    for change in owned:
        if change.index_url:
            raise CannotRepair(
                f"The cure is {change.name} {change.new} from {change.index_url}, but conda owns {change.name} here. "
                "Remove conda's package, and run this again."
            )


def left_to_conda(changes: Sequence[Change], owned: Mapping[str, str], new: Iterable[Record]) -> frozenset[str]:
    """The names of the changes for which no wheel is to be installed."""
    brought = {canonicalize_name(folder.partition("-")[0]) for each in new for folder in metadata_folders(each.files)}
    names = {change.name for change in changes if change.name in owned or change.name in brought}
    if all(change.old is None and not change.reason for change in changes if change.name not in names):
        return frozenset(change.name for change in changes)  # The rest is what PyPI's builds need, and conda's do not
    return frozenset(names)


def notes_on_conda(program: str, gone: Sequence[Record], new: Sequence[Record]) -> Iterator[str]:
    before, after = ({record.name: record.version for record in each} for each in (gone, new))
    if "python" in before and not satisfies(after.get("python", ""), f"~={before['python']}"):
        raise CannotRepair(f"{program} would replace Python {before['python']} to install the cure.")
    moves = [f"{name} {after[name]}" if name in after else f"no {name}" for name in sorted(before | after)]
    yield f"{program} changes what it owns, which leaves: {', '.join(moves)}."
    if new:
        yield "The trial used PyPI's builds of the plan's versions. Conda's builds are checked once they are in place."
    for record in (*gone, *new):
        if any(re.fullmatch(r"bin/\..*-(pre|post)-(un)?link\.sh", file) for file in record.files):
            yield f"{record.name} {record.version} has an install script, whose work an undo cannot take back."


def _object_in(path: str) -> dict[str, Any]:
    return dict(json.loads(Path(path).read_bytes())) if os.path.isfile(path) else {}
