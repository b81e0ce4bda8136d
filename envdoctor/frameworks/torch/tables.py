"""torch's tables in the matrix."""

from msgspec.structs import replace

from envdoctor.model.matrix import Row, Span, Version
from envdoctor.model.sections import TableSection
from envdoctor.model.versions import release
from envdoctor.probes.packages.requirement import canonical
from envdoctor.registry.entries import section
from envdoctor.vendors.nvidia.tables import Code


class TorchRelease(Row, frozen=True):
    version: Version
    python: Span
    pypi_cuda: Version
    cuda: tuple[Version, ...]
    companions: dict[str, Version] = {}
    glibc: Version = "0"


class PypiCudaPlatform(Row, frozen=True):
    system: str
    machine: str
    torch: Span = Span()


class TorchIndexPlatform(Row, frozen=True):
    machine: str
    torch: Span
    cuda: tuple[Version, ...]
    plain_companions: bool = False  # Their versions lack the "+cu128"


class UnpublishedCompanion(Row, frozen=True):
    name: str
    version: Version
    cuda: Version


class CondaBuilds(Row, frozen=True):
    torch: tuple[Version, ...]
    cuda: Version
    code: tuple[Code, ...]
    systems: tuple[str, ...] = ("linux",)
    machines: tuple[str, ...] = ()  # Any, if none is named
    python: Span = Span()
    ongoing: bool = False  # Later releases are expected to have a build for this CUDA major too


class TorchArchitectures(Row, frozen=True):
    cuda: Span
    code: tuple[Code, ...]
    torch: Span = Span()
    machine: str = "x86_64"


class NumpySupport(Row, frozen=True):
    torch: Span
    numpy: Span
    install: Version
    system: str | None = None
    python: Span = Span()  # Those for which `install` has wheels


class ExtensionFacts(Row, frozen=True):
    name: str
    main: tuple[str, ...] = ()  # Patterns for the libraries without which it is of no use
    native: Span | None = None  # The releases that must have such a library
    companion: bool = False
    optional: bool = False  # It works without its libraries
    paired: bool = False  # A release that is newer than the one for a torch does not load into it
    last_torch: Version | None = None  # Of a project that has ended
    rebuilds: bool = False  # Its name on PyPI is its own, and installing from there compiles it
    needs_nvcc: bool = False  # It compiles CUDA code at run time
    capability: Span = Span()
    for_torch: dict[Version, str] = {}  # The release for each release of torch

    @property
    def stable_from(self) -> str | None:
        """The torch of the last entry, which is for the stable ABI and so holds for every later torch."""
        return max(self.for_torch, key=release, default=None)

    def as_a_site_means_it(self) -> Row:
        return replace(self, name=canonical(self.name))

    def release_for(self, torch: str) -> str | None:
        stable = self.stable_from
        return self.for_torch.get(stable if stable and release(torch) > release(stable) else torch)


class KernelSupport(Row, frozen=True):
    kernel: str
    device: str | None = None  # "cpu", or a vendor's kind of device
    foreign: bool = False  # For a site to hide a kernel on that device, without even a skip
    never: bool = False
    gaudi: Span = Span()
    capability: Span = Span()
    torch: Span = Span()
    cuda: Span = Span()
    bitsandbytes: Span = Span()


@section
class TorchTables(TableSection, frozen=True):
    torch_releases: tuple[TorchRelease, ...] = ()
    pypi_cuda_platforms: tuple[PypiCudaPlatform, ...] = ()
    torch_index_platforms: tuple[TorchIndexPlatform, ...] = ()
    unpublished_companions: tuple[UnpublishedCompanion, ...] = ()
    conda_builds: tuple[CondaBuilds, ...] = ()
    torch_architectures: tuple[TorchArchitectures, ...] = ()
    numpy_support: tuple[NumpySupport, ...] = ()
    extensions: tuple[ExtensionFacts, ...] = ()
    kernel_support: tuple[KernelSupport, ...] = ()

    def torch_release(self, version: str) -> TorchRelease | None:
        return next((row for row in self.torch_releases if release(row.version) == release(version)), None)

    def index_platform(self, torch: str, machine: str) -> TorchIndexPlatform | None:
        """None where PyTorch's index has all of the release's builds, under the usual names."""
        return next((row for row in self.torch_index_platforms if row.machine == machine and torch in row.torch), None)

    def is_unpublished(self, companion: str, version: str, cuda: str | None) -> bool:
        rows = self.unpublished_companions
        return any((row.name, row.version, row.cuda) == (companion, version, cuda) for row in rows)

    def torch_code(self, version: str, cuda: str, machine: str) -> tuple[str, ...]:
        rows = (row for row in self.torch_architectures if row.machine == machine)
        return next((row.code for row in rows if version in row.torch and cuda in row.cuda), ())

    def extension(self, name: str) -> ExtensionFacts:
        return next((row for row in self.extensions if row.name == name), None) or ExtensionFacts(name, source="none")
