"""An environment that pip or `uv pip` filled. Its requirements files are the user's to edit."""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envdoctor.model.specifiers import satisfies
from envdoctor.repair.changes import Application, Change, Pin
from envdoctor.repair.managers import manifests
from envdoctor.repair.managers.base import Manager, shown
from envdoctor.textfiles import read_text

_FILES = ("requirements.txt", "requirements*.txt", "*-requirements.txt", "requirements/*.txt", "constraints*.txt")
_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[\s=]*(.*)")
_SHORT = {"-r": "requirement", "-c": "constraint", "-i": "index-url", "-f": "find-links"}
_LISTED = ("extra-index-url", "find-links", "trusted-host")


class _Written(NamedTuple):
    requirement: Requirement
    path: str
    has_hashes: bool = False

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)


class _RequirementsFile:
    """With the files that it includes."""

    def __init__(self, path: str, python: str) -> None:
        self.path = path
        self.written: list[_Written] = []
        self.options: dict[str, str] = {}
        self._python = python
        self._seen: set[str] = set()
        self._read(path)

    def _read(self, path: str) -> None:
        if os.path.realpath(path) in self._seen or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        self._seen.add(os.path.realpath(path))
        for line in _logical_lines(read_text(path)):
            if option := _OPTION.fullmatch(line):
                name = _SHORT.get(option[1], option[1].lstrip("-"))
                self._take(name, option[2].strip("\"'"), os.path.dirname(path))
            elif requirement := manifests.parsed(re.split(r"\s--", line)[0], self._python):
                self.written.append(_Written(requirement, path, "--hash" in line))

    def _take(self, name: str, value: str, folder: str) -> None:
        beside = os.path.normpath(os.path.join(folder, value))
        if name in ("requirement", "constraint"):
            self._read(beside)
        elif name in _LISTED:
            value = beside if name == "find-links" and os.path.exists(beside) else value
            self.options[name] = f"{self.options.get(name, '')} {value}".strip()
        elif name in ("index-url", "no-index"):
            self.options[name] = value or "1"


def _logical_lines(text: str) -> Iterator[str]:
    without_comments = "\n".join(re.sub(r"(^|\s)#.*", "", line).rstrip() for line in text.splitlines())
    for line in without_comments.replace("\\\n", " ").splitlines():
        yield re.sub(r"\$\{([A-Z0-9_]+)\}", lambda match: os.environ.get(match[1], match[0]), line.strip())


class Pip(Manager):
    @cached_property
    def _folders(self) -> list[str]:
        return list(dict.fromkeys([self.folder, os.path.dirname(self.environment.prefix)]))

    @cached_property
    def _files(self) -> list[_RequirementsFile]:
        patterns = (os.path.join(glob.escape(folder), name) for folder in self._folders for name in _FILES)
        paths = dict.fromkeys(path for pattern in patterns for path in sorted(glob.glob(pattern)))
        return [_RequirementsFile(path, self.environment.interpreter.version) for path in paths]

    @cached_property
    def _written(self) -> list[_Written]:
        written = [each for file in self._files for each in file.written]
        for path in filter(os.path.isfile, (os.path.join(folder, "pyproject.toml") for folder in self._folders)):
            lists = manifests.standard_lists(manifests.load(path))
            written += [
                _Written(line.requirement, path)
                for line in manifests.lines_in(lists, self.environment.interpreter.version)
            ]
        return list({(str(each.requirement), each.path): each for each in written}.values())

    def pins(self) -> list[Pin]:
        return [Pin(each.name, str(each.requirement.specifier), shown(each.path)) for each in self._written]

    def index_options(self) -> dict[str, str]:
        """A project may have a file for each kind of machine, so they are those of the file that fits best."""

        def fit(file: _RequirementsFile) -> int:
            versions = ((self.environment.version(each.name), each.requirement.specifier) for each in file.written)
            return sum(1 if version and satisfies(version, str(range_)) else -1 for version, range_ in versions)

        naming_some = [file for file in self._files if file.options]
        return max(naming_some, key=fit).options if naming_some else {}

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        main = next((file.path for file in self._files), None) or next((each.path for each in self._written), "")
        lines: dict[str, list[str]] = {}
        for change in changes:
            if change.new != change.old:
                for path, line in self._lines_for(change, main):
                    lines.setdefault(path, []).append(line)
        advice = []
        for path, own in lines.items():
            advice.append(f"To make it last, put this in {shown(path) if path else 'your requirements file'}:")
            advice += [f"  {line}" for line in dict.fromkeys(own)]
            if any(each.has_hashes for each in self._written if each.path == path):
                advice.append("That file has hashes, so compile it again from its source with these versions.")
        return Application(advice=tuple(advice))

    def _lines_for(self, change: Change, main: str) -> Iterator[tuple[str, str]]:
        """Each with the file that it belongs in."""
        written = [each for each in self._written if each.name == change.name]
        if change.new is None:
            yield from ((each.path, f"# Take out the line for {change.name}") for each in written)
            return
        is_chosen = change.reason or change.index_url
        against = [each for each in written if not satisfies(change.new, str(each.requirement.specifier))]
        for each in against or ((written[:1] or [_Written(Requirement(change.name), main)]) if is_chosen else []):
            if change.index_url and not each.path.endswith(".toml"):
                yield each.path, f"--extra-index-url {shlex.quote(change.index_url)}"
            yield each.path, manifests.with_versions(each.requirement, f"=={change.new}")
