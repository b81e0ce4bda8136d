"""One installed package. Each file of its metadata is parsed here, when first asked for, and read only once.

importlib.metadata would parse every package's whole description; the name of its folder has what most runs need.
"""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import Collection

from envdoctor.probes.files import read, search
from envdoctor.probes.packages.requirement import (
    Requirement,
    applicable,
    canonical,
    is_of_an_extra,
    lines_of_an_egg,
    name_in,
)


class Distribution:
    def __init__(self, folder: str) -> None:
        """`folder` is NAME-VERSION.dist-info, NAME[-VERSION].egg-info or NAME-VERSION.egg/EGG-INFO."""
        self.folder = folder
        self.root, own = os.path.split(folder)  # The entry of the import path that holds it
        self.is_egg = own == "EGG-INFO"
        stem = (os.path.basename(self.root) if self.is_egg else own).rpartition(".")[0]
        self.spelled_name, _, rest = stem.partition("-")  # As its module is most likely spelled
        self.name = canonical(self.spelled_name)
        # `setup.py develop` leaves NAME.egg-info in the source tree, with no version.
        self.version_in_name = rest.partition("-")[0] or None

    @cached_property
    def version(self) -> str:
        if self.version_in_name and not self.is_egg:
            return self.version_in_name
        return search(r"^Version: *(\S+)", self._metadata) or "unknown"

    @cached_property
    def installer(self) -> str | None:
        return read(self.folder, "INSTALLER") or None

    @cached_property
    def wheel_tags(self) -> list[str]:
        """Such as "py3-none-any". Empty if it did not come from a wheel."""
        return re.findall(r"^Tag: *(\S+)", read(self.folder, "WHEEL"), re.MULTILINE)

    @cached_property
    def project_folder(self) -> str:
        """Where its code lies: beside its metadata or, for an editable install, in its source tree."""
        if not os.access(f"{self.folder}/direct_url.json", os.F_OK):  # As for most, and cheaper than a read that fails
            return self.root
        origin = read(self.folder, "direct_url.json")
        path = search(r'"url":\s*"file://([^"]+)', origin)
        if path is None or not search(r'"editable":\s*(true)', origin):
            return self.root
        from urllib.parse import unquote

        return unquote(path)

    @cached_property
    def _metadata(self) -> str:
        return read(self.folder, "METADATA") or read(self.folder, "PKG-INFO")

    def mentions(self, word: str) -> bool:
        """Whether a lower-case word is anywhere in its metadata, its description included."""
        return word in self._metadata.lower()

    @cached_property
    def requirement_lines(self) -> list[str]:
        lines = re.findall(r"^Requires-Dist: *(.+)", self._metadata.partition("\n\n")[0], re.MULTILINE)
        return lines or list(lines_of_an_egg(read(self.folder, "requires.txt")))

    @cached_property
    def needs(self) -> list[str]:
        """The names that it requires on any platform, extras aside. No line is parsed, which would be slow."""
        return list(dict.fromkeys(name_in(line) for line in self.requirement_lines if not is_of_an_extra(line)))

    def requirements(self, python_version: str, extras: Collection[str] = ()) -> dict[str, Requirement]:
        """What it needs under that Python on this machine, by name."""
        return applicable(self.requirement_lines, python_version, extras)

    def requirement(self, name: str, python_version: str) -> Requirement | None:
        """What it asks of one package, extras aside. A package may have hundreds of lines, so no other is parsed."""
        lines = [line for line in self.requirement_lines if canonical(line).startswith(name)]
        return applicable(lines, python_version).get(name)

    @cached_property
    def declared_modules(self) -> list[str]:
        """The top-level modules that it says it has. Not every build tool writes them down."""
        return read(self.folder, "top_level.txt").split()

    @property
    def modules(self) -> list[str]:
        """The top-level modules that it says it has, or else the one that is named after it."""
        return self.declared_modules or [self.spelled_name]

    @cached_property
    def _record(self) -> list[list[str]]:
        """The path, hash and size of each file that a wheel installed."""
        return [row.rsplit(",", 2) for row in read(self.folder, "RECORD").splitlines()]

    @property
    def has_record(self) -> bool:
        return bool(self._record)

    @cached_property
    def files(self) -> list[str]:
        """The files that a wheel or `setup.py install` wrote, relative to `root`."""
        if self._record:
            return [row[0].strip('"') for row in self._record]
        own = os.path.basename(self.folder)
        rows = read(self.folder, "installed-files.txt").splitlines()
        return [row[len("../") :] if row.startswith("../") else f"{own}/{row}" for row in rows]

    @cached_property
    def egg_libraries(self) -> list[str]:
        """The native libraries that an egg lists, relative to `root`."""
        return read(self.folder, "native_libs.txt").splitlines()

    @cached_property
    def recorded_sizes(self) -> dict[str, int]:
        """The size of each file that a wheel installed, by its whole path, apart from the metadata."""

        return {
            f"{self.root}/{path}": int(row[2])
            for path, row in zip(self.files, self._record)
            if len(row) == 3 and row[2].isdecimal() and not path.partition("/")[0].endswith(".dist-info")
        }

    @cached_property
    def recorded_hashes(self) -> dict[str, str]:
        """The hash of each file that a wheel installed, by its path relative to `root`."""
        return {path: row[1] for path, row in zip(self.files, self._record) if len(row) == 3}

    def owns(self, path: str) -> bool:
        """Whether the file at a path is the one that this package installed there, going by its size."""
        try:
            return os.stat(path).st_size == self.recorded_sizes.get(path)
        except OSError:
            return False
