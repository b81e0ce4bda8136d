"""The one gateway to uv, which resolves and downloads. It never builds, and never writes to the environment."""

import datetime
import glob
import os
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tomli
from uv import find_uv_bin

from envdoctor.probes.packages.distribution import Distribution
from envdoctor.probes.packages.requirement import canonical
from envdoctor.repair.changes import CannotRepair

_NO_SOLUTION = re.compile(r"No solution found|has no usable wheels|doesn't have a source distribution or wheel")
_INSTALLED = re.compile(r"^ \+ ([\w.-]+)==(\S+)", re.MULTILINE)
# To uv, an index that turns a request away or cuts a wheel off is one without that release.
_TURNED_AWAY = re.compile(r"401 Unauthorized|403 Forbidden|invalid\s+package\s+format")
_LAST_LINES = 6
# With these, uv would install elsewhere, more than is asked, or in another way.
_NOT_INHERITED = ("UV_SYSTEM_PYTHON", "UV_NO_CACHE", "UV_COMPILE_BYTECODE", "UV_REQUIRE_HASHES", "UV_NO_BINARY")


class Release(NamedTuple):
    name: str
    version: str
    uploaded: datetime.datetime | None  # Not every index tells
    size: int | None


class Unresolvable(Exception):
    """No releases meet the requirements. The message is uv's reason."""


class Installer:
    def __init__(self, python: str, scratch: str, folder: str, variables: Mapping[str, str], own_cache: bool) -> None:
        """uv runs in `folder`, whose settings it reads. With `own_cache`, its downloads go when the repair ends."""
        self._python = python
        self._scratch = scratch
        self._folder = folder
        self.variables = {name: value for name, value in variables.items() if name not in _NOT_INHERITED}
        self._fresh_cache = os.path.join(scratch, "cache")
        cache = self._run("cache", "dir").stdout.strip()
        if own_cache or variables.get("UV_NO_CACHE") or not os.access(_nearest_folder(cache), os.W_OK):
            self.variables["UV_CACHE_DIR"] = self._fresh_cache
        self.cache_disk = _nearest_folder(self.variables.get("UV_CACHE_DIR", cache))
        self.denial = ""  # What uv said of an index that did not deliver
        self._staged: dict[tuple[str, str], Distribution] = {}
        self._releases: dict[tuple[object, ...], list[Release]] = {}

    def would_install(
        self,
        requirements: Collection[str],
        indexes: Collection[str],
        *,
        constraints: Collection[str] = (),
        overrides: Collection[str] = (),
        excludes: Collection[str] = (),
        again: Collection[str] = (),
        alone: bool = False,
    ) -> dict[str, str]:
        """The version of each package that would have to be installed. Those that are there are preferred."""
        lists = {"requirements": requirements, "constraints": constraints, "overrides": overrides, "excludes": excludes}
        options = [word for name, lines in lists.items() if lines for word in (f"--{name}", self._file(name, lines))]
        # An option hides the variable.
        options += [word for file in self.variables.get("UV_CONSTRAINT", "").split() for word in ("-c", file)]
        options += [f"--reinstall-package={name}" for name in again]
        done = self._pip("install", indexes, "--dry-run", *options, *(["--no-deps"] if alone else []))
        return {canonical(name): version for name, version in _INSTALLED.findall(done.stderr)}

    def releases_for(
        self, requirement: str, indexes: Collection[str], *, as_of: datetime.datetime | None = None, alone: bool = True
    ) -> list[Release]:
        """What a fresh install would take, whatever is installed. Empty if nothing fits."""
        key = requirement, tuple(indexes), as_of, alone
        if key not in self._releases:
            options = ["--no-deps"] if alone else []
            options += [f"--exclude-newer={as_of.isoformat()}"] if as_of else []
            try:
                lock = self._pip("compile", indexes, "--format=pylock.toml", *options, "-", stdin=requirement)
                self._releases[key] = [_release(package) for package in tomli.loads(lock.stdout).get("packages", ())]
            except Unresolvable:
                self._releases[key] = []
        return self._releases[key]

    def is_staged(self, name: str, version: str) -> bool:
        return (name, version) in self._staged

    def stage(self, name: str, version: str, indexes: Collection[str], *, afresh: bool) -> Distribution:
        """Unpacks one wheel aside, as links into uv's cache. `afresh` is for one whose cached files may be damaged."""
        if not self.is_staged(name, version):
            prefix = os.path.join(self._scratch, "staged", f"{name}-{version}")
            options = [f"--prefix={prefix}", "--link-mode=symlink", "--no-deps"]
            options += [f"--cache-dir={self._fresh_cache}"] if afresh else []
            self._pip("install", indexes, *options, f"{name}==={version}")
            folder = min(glob.glob(f"{glob.escape(prefix)}/lib*/*/site-packages/*.dist-info"))  # Some use lib64
            self._staged[name, version] = Distribution(folder)
        return self._staged[name, version]

    def _file(self, name: str, lines: Iterable[str]) -> str:
        path = os.path.join(self._scratch, f"{name}.txt")
        with open(path, "w", encoding="utf-8") as file:
            file.write("\n".join(lines))
        return path

    def _pip(
        self, verb: str, indexes: Collection[str], *options: str, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        common = [f"--python={self._python}", "--only-binary=:all:", *(f"--index={index}" for index in indexes)]
        if indexes:  # A framework's index has old copies of common packages too
            common.append("--index-strategy=unsafe-best-match")
        if self.variables.get("UV_NO_INDEX"):
            common.append("--no-index")
        done = self._run("pip", verb, *common, *options, stdin=stdin)
        if done.returncode == 0:
            return done
        if _NO_SOLUTION.search(done.stderr) and "network was disabled" not in done.stderr:
            self.denial = _last_words(done.stderr) if _TURNED_AWAY.search(done.stderr) else self.denial
            raise Unresolvable(_last_words(done.stderr))
        raise CannotRepair(f"uv failed: {_last_words(done.stderr)}")

    def _run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command: Sequence[str] = [find_uv_bin(), "--color=never", "--no-progress", "--no-python-downloads", *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, errors="replace", cwd=self._folder, env=self.variables
        )


def _release(package: dict[str, Any]) -> Release:
    wheel: dict[str, Any] = next(iter(package.get("wheels", ())), {})
    return Release(canonical(package["name"]), package["version"], wheel.get("upload-time"), wheel.get("size"))


def _nearest_folder(path: str) -> str:
    """The path or, if it is not there yet, the folder in which it would be made."""
    path = os.path.abspath(path)
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def _last_words(output: str) -> str:
    lines = [line.strip(" ×╰├│─▶") for line in output.splitlines() if not line.startswith(("Using ", "Resolved "))]
    return " ".join(list(filter(None, lines))[:_LAST_LINES])
