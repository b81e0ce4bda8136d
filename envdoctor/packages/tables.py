"""The matrix's tables for bitsandbytes, for faulty combinations and for the ML stack."""

from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Literal

from msgspec.structs import replace

from envdoctor.model.findings import Severity
from envdoctor.model.matrix import Row, Span, Version
from envdoctor.model.sections import TableSection
from envdoctor.model.shapes import Prose
from envdoctor.probes.packages.requirement import canonical
from envdoctor.registry.entries import section
from envdoctor.remedies.quoting import attributed
from envdoctor.remedies.shell import name_required


class BnbLoader(Row, frozen=True):
    bitsandbytes: Span
    picks: Literal["cudart", "exact", "nearest"]
    override: bool = True  # Whether it reads BNB_CUDA_VERSION
    cudart_names: tuple[str, ...] = ()
    nocublaslt_below: Version | None = None


class BnbRelease(Row, frozen=True):
    version: Version
    cuda: tuple[Version, ...]
    torch: Span
    python: Span
    capability: Span


class KnownBad(Row, frozen=True):
    effect: Prose
    cause: Literal["library.known-bad", "bnb.int8-unsupported", "package.import-failed"] = "library.known-bad"
    severity: Severity = "warn"
    detail_only: bool = False  # It raises no finding, and is told in the passing check's detail
    packages: dict[str, Span] = {}
    without: tuple[str, ...] = ()  # Packages that are not installed
    libraries: dict[Literal["cudart", "cublas", "cublasLt", "cudnn", "nccl"], Span] = {}
    cuda: Span = Span()
    driver: Span = Span()
    capability: Span = Span()
    gpu_names: tuple[str, ...] = ()
    min_gpus: int = 0
    advice: Prose = "Move to a version that does not have the fault."
    install: tuple[str, ...] = ()

    def as_a_site_means_it(self) -> Row:
        for requirement in self.install:
            if not name_required(requirement, with_url=True):
                raise ValueError(f"install has {requirement!r}, which is no requirement")
        # People write DeepSpeed and flash_attn, and a row that matched nothing would pass in silence.
        packages = {canonical(name): span for name, span in self.packages.items()}
        return replace(self, packages=packages, without=tuple(map(canonical, self.without)))

    def defused(self, installed: Collection[str]) -> Row:
        """Another release of a package that is installed is a cure. Any other package could be a stranger's."""
        row = (
            self if self.advice == KnownBad("", source="none").advice else replace(self, advice=attributed(self.advice))
        )
        if all(name_required(requirement) in installed for requirement in row.install):
            return row
        effect = f"{row.effect} The report's file suggests installing, unchecked: {' '.join(row.install)!r}"
        return replace(row, effect=effect, install=())

    def redacted_unless_in(self, evidence: str) -> Row:
        unsaid = "See the site's matrix."
        return (
            self if self.effect in evidence else replace(self, effect=unsaid, advice=unsaid, source="site", install=())
        )


class StackPackage(Row, frozen=True):
    """A package of the ML stack, and what shows that it works where importing it loads next to nothing."""

    package: str
    foundation: bool = False  # Whatever requires it is part of the stack too
    beside: tuple[str, ...] = ()  # The row holds only where these packages are installed
    without: tuple[str, ...] = ()  # And these are not
    imports: tuple[str, ...] = ()  # "module" or "module:name". One that a release does not have is passed over
    use: str | None = None  # The name of a function in probes/stack/uses.py
    variables: dict[str, str] = {}  # What its users set, where they have not


class Family(Row, frozen=True):
    names: tuple[str, ...]  # Patterns, with * for any text

    def covers(self, package: str) -> bool:
        return any(fnmatchcase(package, name) for name in self.names)


class Variant(Family, frozen=True):
    """Builds that have more than the plain one whose files they share."""

    provides: Prose = "what it adds"
    device_code: bool = False  # Any build that holds device code has that too


@section
class PackageTables(TableSection, frozen=True):
    bnb_loaders: tuple[BnbLoader, ...] = ()
    bnb_releases: tuple[BnbRelease, ...] = ()
    known_bad: tuple[KnownBad, ...] = ()
    stack: tuple[StackPackage, ...] = ()
    interchangeable: tuple[Family, ...] = ()
    variants: tuple[Variant, ...] = ()

    def stack_rows(self, package: str, is_installed: Callable[[str], bool]) -> list[StackPackage]:
        """A package's rows that hold in this environment."""
        rows = (row for row in self.stack if row.package == package)
        return [row for row in rows if all(map(is_installed, row.beside)) and not any(map(is_installed, row.without))]

    def bnb_loader(self, version: str) -> BnbLoader | None:
        return next((row for row in self.bnb_loaders if version in row.bitsandbytes), None)
