"""A stand-in for a project, in which its tool may edit and lock. It is made of links, but for the files to change."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from envdoctor.probes.files import names_in

_OF_THE_TOOLS = (".venv", ".pixi", ".poetry")  # A tool would write into these
_UPWARDS = re.compile(r"""(?<=")\.\./[^"\n]*(?=")|(?<=: )\.\./[^\n"]*$""", re.MULTILINE)  # In TOML, and in YAML


class Mirror:
    def __init__(self, scratch: str, files: Mapping[str, bytes]) -> None:
        """The folders above the files are mirrored too, since a project may name `../library`."""
        self._base = os.path.realpath(tempfile.mkdtemp(prefix="mirror-", dir=scratch))
        folders = {str(folder) for path in files for folder in Path(path).parents}
        for folder in sorted(folders):
            os.makedirs(self.of(folder), exist_ok=True)
            for name in () if os.path.basename(folder) in _OF_THE_TOOLS else names_in(folder):
                path = os.path.join(folder, name)
                if path not in folders and path not in files and name not in _OF_THE_TOOLS:
                    os.symlink(path, self.of(path))
        self.write(files)

    def of(self, path: str) -> str:
        return self._base + path

    def write(self, files: Mapping[str, bytes]) -> None:
        """Only those that the mirror was made with."""
        for path, content in files.items():
            assert not os.path.islink(self.of(path))
            Path(self.of(path)).write_bytes(content)

    def lock_file(self, path: str) -> bytes:
        """As the tool would have written it in the project: it may have followed a link, and named where that led."""
        folder = os.path.dirname(path)

        def from_the_project(match: re.Match[str]) -> str:
            target = os.path.normpath(os.path.join(self.of(folder), match[0]))
            return match[0] if target.startswith(self._base) else os.path.relpath(target, folder)

        text = Path(self.of(path)).read_bytes().decode()
        return _UPWARDS.sub(from_the_project, text).replace(self._base, "").encode()
