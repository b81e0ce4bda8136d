"""What conda, mamba and pixi write down in an environment's conda-meta folder."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from envdoctor.probes.packages import Distribution
from envdoctor.repair.changes import CannotRepair
from envdoctor.repair.environment import Environment

_METADATA = re.compile(r"/site-packages/([^/]+\.(?:dist|egg)-info)(?:/|$)")
_SPECIFICATION = re.compile(r"(?:\S+::)?(\w[\w.-]*)\s*(?:\[version=['\"](.*?)['\"].*|(.*))")
_CLAUSE = re.compile(r"([<>!~=]=|[<>=])?(\d[\w.+!]*?)(\.?\*)?")


class Record(msgspec.Struct, frozen=True):
    name: str
    version: str
    build: str = ""
    url: str = ""
    files: list[str] = []  # Relative to the prefix

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    @property
    def channel(self) -> str:
        return self.url.rsplit("/", 2)[0]

    def paths(self, prefix: str) -> list[str]:
        """Its files, and the record itself."""
        return inside(prefix, [*self.files, f"conda-meta/{self.stem}.json"])


class Records(dict[str, Record]):
    """By conda's names for the packages."""

    def __init__(self, prefix: str) -> None:
        for path in sorted(glob.glob(os.path.join(glob.escape(prefix), "conda-meta", "*.json"))):
            try:
                record = msgspec.json.decode(Path(path).read_bytes(), type=Record)
            except msgspec.DecodeError:
                raise CannotRepair(f"{path} is damaged, so it is not known what conda owns.") from None
            self[record.name] = record

    def names_of_packages(self, environment: Environment) -> dict[str, str]:
        """Conda's name for each package that it owns, by its name on PyPI. What pip has replaced since is pip's."""
        owners = {folder: record for record in self.values() for folder in metadata_folders(record.files)}
        names = {}
        for name in environment.packages:
            package = environment.own(name)
            owner = package and owners.get(os.path.basename(package.folder))
            if package and owner and not _was_installed_again(package):
                # The files may be in a NAME-base or NAME-core, which follows the package that users ask for.
                is_split = name in self and self[name].version == owner.version and owner.name.startswith(name)
                names[name] = name if is_split else owner.name
        return names


def _was_installed_again(package: Distribution) -> bool:
    """Some of conda's packages name pip as their installer too, but those came from a folder of the build's."""
    has_an_origin = os.path.exists(os.path.join(package.folder, "direct_url.json"))
    return package.installer not in (None, "conda") and not has_an_origin


def metadata_folders(files: Iterable[str]) -> set[str]:
    return {match[1] for file in files if "-info" in file and (match := _METADATA.search(file))}


def inside(prefix: str, files: Iterable[str]) -> list[str]:
    """With the links among their folders followed, so that no file has two names."""
    root = os.path.realpath(prefix)
    folders: dict[str, str] = {}
    paths = []
    for folder, name in map(os.path.split, files):
        if folder not in folders:
            folders[folder] = os.path.realpath(os.path.join(root, folder))
        path = os.path.join(folders[folder], name)
        if path.startswith(root + os.sep) and (os.path.islink(path) or not os.path.isdir(path)):
            paths.append(path)
    return paths


def specifications(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The name and the standard range in each of conda's "numpy=1.26", "numpy 1.26.* py311*" or "numpy>=2"."""
    for line in lines:
        if match := _SPECIFICATION.fullmatch(line.partition("#")[0].strip()):
            yield match[1].lower(), standard_range(match[2] or match[3] or "")


def standard_range(versions: str) -> str:
    """Empty for what the standard cannot express."""
    without_build = re.split(r"(?<=[\w*])[ =]", re.sub(r"\s*([,<>=])\s*", r"\1", versions.strip()))[0]
    clauses = []
    for clause in without_build.split(","):
        if not (match := _CLAUSE.fullmatch(clause)):
            return ""
        operator, version, star = match.groups()
        is_a_series = operator == "=" or (star and operator in (None, "==", "!="))
        clauses.append(("==" if operator in (None, "=") else operator) + version + (".*" if is_a_series else ""))
    return ",".join(clauses)
