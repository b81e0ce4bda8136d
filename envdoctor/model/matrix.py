"""What the tables of compat_matrix.toml are made of. Vendors and frameworks declare their own tables."""

from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec
from msgspec.structs import asdict, replace

from envdoctor.model.shapes import Prose
from envdoctor.model.versions import release

Version = Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d+)*$")]

SystemPackage = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9.+_-]*\Z")]


class Span(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    min: Version | None = None
    below: Version | None = None

    def __post_init__(self) -> None:
        if self.min and self.below and release(self.min) >= release(self.below):
            raise ValueError(f"min {self.min} is not below {self.below}")

    def __contains__(self, version: str | None) -> bool:
        """An unknown version is only in the span that holds everything."""
        if not version or not version[0].isdigit():
            return not (self.min or self.below)
        found = release(version)
        return (not self.min or found >= release(self.min)) and (not self.below or found < release(self.below))

    def __str__(self) -> str:
        if self.min and self.below:
            return f"from {self.min} and below {self.below}"
        return f"{self.min} or later" if self.min else f"below {self.below}"


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    source: Annotated[Prose, msgspec.Meta(min_length=1)]

    def as_a_site_means_it(self) -> "Row":
        """This row of a site's matrix in the form that rules compare. Raises ValueError if it has none."""
        return self

    def defused(self, installed: Collection[str]) -> "Row":
        """This row of a stranger's report, with nothing left that could become one of the doctor's commands."""
        return self

    def redacted_unless_in(self, evidence: str) -> "Row":
        """This row without the site's own words, unless the report's evidence shows them anyway."""
        return self


class PackageGroup(Row, frozen=True):
    names: tuple[str, ...]  # Patterns, with * for any text
    suspicion: int = 0  # Its place in a diff of the accelerator stack, from 1. Zero is outside the stack
    in_step: bool = False  # The ranks of a job run its code together, so nodes must agree on it
    installable: bool = False  # When its module is missing, the package of that name is the cure
    in_pastes: bool = False  # `explain` reads its version from pasted text
    variants_overlap: bool = False  # Its wheels for different runtimes install the same files
    misnomer: bool = False  # Not what a user who requires it means


class ModuleSource(Row, frozen=True):
    """The package that provides a module. A module's own name may be a stranger's package on the index."""

    modules: tuple[str, ...]
    package: str
    versions: str = ""  # Those that have the module, such as "<81"
    classes: tuple[str, ...] = ()  # Its own, by which a log's message names it without its module

    def defused(self, installed: Collection[str]) -> Row:
        return self if self.package in installed else replace(self, modules=())


class SystemLibrary(Row, frozen=True):
    names: tuple[str, ...]  # Patterns for its file names, with * for any text
    apt: SystemPackage
    dnf: SystemPackage
    conda: SystemPackage | None = None
    messages: tuple[str, ...] = ()  # What bindings say of its absence, where that names no file

    def defused(self, installed: Collection[str]) -> Row:
        return replace(self, names=(), messages=())


class Matrix(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The core's tables. `matrix_type()` is the subclass that also has every registered section's."""

    package_groups: tuple[PackageGroup, ...] = ()
    module_sources: tuple[ModuleSource, ...] = ()
    system_libraries: tuple[SystemLibrary, ...] = ()

    def group_of(self, package: str) -> PackageGroup:
        """The first group that names a package, or else one that says nothing."""
        rows = (row for row in self.package_groups if any(fnmatchcase(package, name) for name in row.names))
        return next(rows, None) or PackageGroup((), source="none")

    def source_of(self, module: str) -> ModuleSource | None:
        """The row for a module, or for one that holds it."""
        rows = (row for row in self.module_sources for name in row.modules if f"{module}.".startswith(f"{name}."))
        return next(rows, None)

    def system_library(self, file: str) -> SystemLibrary | None:
        return next((row for row in self.system_libraries if any(fnmatchcase(file, name) for name in row.names)), None)

    def with_rows(self, change: Callable[[Row], Row]) -> "Matrix":
        """A copy in which every row of every table has gone through `change`."""
        return replace(self, **{name: tuple(map(change, rows)) for name, rows in asdict(self).items()})
