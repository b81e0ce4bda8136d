"""Everything that the probes observe. None means unknown. A new field needs a default, so that old reports open."""

from typing import Any, ClassVar, Literal

from envdoctor.model.findings import Finding
from envdoctor.model.imports import CodeImport
from envdoctor.model.matrix import Matrix
from envdoctor.model.observations import Observation
from envdoctor.model.sections import FactSection, Record
from envdoctor.model.shapes import BusId, Id, Name, Product, RequirementText, VersionText


class Request(Record, frozen=True):
    """What the user asked for, kept so that a saved report is judged as it was."""

    quick: bool = False
    require: tuple[RequirementText, ...] = ()
    only: tuple[Id, ...] = ()
    skip: tuple[Id, ...] = ()
    ignore: tuple[Id, ...] = ()
    strict: bool = False
    build: bool = False
    for_gpu: tuple[Product, ...] = ()  # "H100", or "A100@535" with its driver
    for_driver: VersionText | None = None
    matrix: Matrix | None = None  # A site's own rows
    other_drivers: tuple[VersionText, ...] = ()  # Each --for-driver after the first
    code: tuple[CodeImport, ...] | None = None  # What the files of --for-code import

    @property
    def drivers(self) -> tuple[str, ...]:
        """Every --for-driver."""
        return self.other_drivers if self.for_driver is None else (self.for_driver, *self.other_drivers)

    @property
    def declares_a_build(self) -> bool:
        return bool(self.build or self.for_gpu or self.drivers)


class PciDevice(Record, frozen=True):
    vendor: Name
    device_id: Name
    kernel_driver: Name | None = None
    bus_id: BusId | None = None
    virtual_function: bool = False  # An SR-IOV share of another device on this bus


class Host(Record, frozen=True):
    system: Name  # As in sys.platform
    machine: Name
    kernel: str | None = None
    distribution: str | None = None
    distribution_family: Product | None = None
    glibc: VersionText | None = None
    container: Name | None = None
    builder: Name | None = None  # "BuildKit", in a RUN step of an image build
    wsl: bool = False
    memory_bytes: int | None = None
    shm_bytes: int | None = None
    memlock_bytes: int | None = None  # The limit on locked memory, where there is one
    infiniband: bool = False  # Whether this process has an RDMA device
    pci: tuple[PciDevice, ...] = ()
    variables: dict[str, str] = {}
    installers: tuple[Name, ...] = ()  # uv, conda and their kin, where they are on PATH


class Interpreter(Record, frozen=True):
    executable: str
    version: VersionText
    prefix: str
    kind: Literal["venv", "conda", "system"]
    base_prefix: str = ""
    search_path: tuple[str, ...] = ()
    modules: dict[str, str] = {}  # The file that `import name` would load
    made_by_uv: bool = False
    externally_managed: bool = False
    is_half_repaired: bool = False  # `envdoctor fix` was killed, or is at work
    has_ensurepip: bool = True


class Platform(Record, frozen=True):
    """What a text says of a host and an interpreter that were not observed."""

    system: Name | None = None
    machine: Name | None = None
    python_version: VersionText | None = None
    variables: dict[str, str] = {}


class Package(Record, frozen=True):
    version: VersionText
    installer: Name | None = None
    editable: bool = False
    build: Name | None = None  # conda's build string
    folder: str | None = None  # Only for one that PYTHONPATH brings, which an installer would not find
    files_missing: bool = False  # Only its metadata is there


class Comparison(Record, frozen=True):
    what: str
    error: float | None  # The largest difference over the largest reference value; None if not finite
    tolerance: float


class Run(Record, frozen=True):
    """How one probe ended."""

    probe: Id
    outcome: Literal["ok", "skipped", "raised", "crashed", "hung"]
    device: Id | None = None
    note: str = ""  # What was done, why not, or what went wrong
    stage: str = ""
    output: str = ""  # The end of what a failed probe printed
    seconds: float = 0.0
    comparisons: tuple[Comparison, ...] = ()
    problem: Finding | None = None
    data: dict[str, Any] = {}

    @property
    def wrong(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.error is None or not each.error <= each.tolerance]

    @property
    def broke(self) -> bool:
        return self.outcome not in ("ok", "skipped")


class Trial(Record, frozen=True):
    """A collective among some devices or nodes, run to narrow a fault down."""

    members: tuple[Id, ...]  # "cuda:3", or a node's number
    passed: bool
    variables: dict[str, str] = {}  # What was set for this try alone
    error: str = ""


class Node(Record, frozen=True):
    number: int  # As the launcher counts
    host: str
    megabytes_per_second: float | None = None


class NodeGroup(Record, frozen=True):
    """Nodes that were found alike, with the facts of the first."""

    nodes: tuple[int, ...]
    facts: "Facts"


class Absence(Record, frozen=True):
    rank: int
    node: int | None
    arrived: bool  # Then it dropped out later


class Cluster(Record, frozen=True):
    launched_ranks: int
    nodes: tuple[Node, ...] = ()
    groups: tuple[NodeGroup, ...] = ()
    absences: tuple[Absence, ...] = ()
    backend: Name | None = None
    trials: tuple[Trial, ...] = ()  # The first is of all nodes
    rendezvous_error: str | None = None


class Facts(Record, frozen=True):
    """The facts of any machine. `facts_type()` is the subclass that also has every registered section's fields."""

    section_types: ClassVar[tuple[type[FactSection], ...]] = ()

    request: Request = Request()
    redacted: bool = False
    host: Host | None = None
    python: Interpreter | None = None
    packages: dict[str, Package] = {}
    runs: tuple[Run, ...] = ()
    trials: tuple[Trial, ...] = ()
    cluster: Cluster | None = None
    plugins: tuple[Id, ...] = ()  # The ids of the probes that plug-ins added
    plugin_vendors: tuple[Id, ...] = ()  # The --require words of the vendors that plug-ins added
    unread: dict[str, Any] = {}  # The sections of plug-ins that are not installed, as they were saved
    unobserved: tuple[Observation, ...] = ()  # What the facts lack of these is unknown, and not absent
    platform: Platform | None = None
    needed_by_code: tuple[Name, ...] = ()  # The packages that --for-code's files import, at any depth
    project_manager: Literal["uv", "poetry", "pixi"] | None = None  # It keeps the environment as its lock file says

    def sections(self) -> list[FactSection]:
        return [section.of(self) for section in self.section_types]

    @property
    def is_of_a_build(self) -> bool:
        """Whether an image is judged, and not the machine that it was examined on."""
        if self.request.declares_a_build:
            return True
        # BuildKit's RUN --device gives a build a GPU.
        return bool(self.host and self.host.builder) and not any(part.shows_a_device() for part in self.sections())
