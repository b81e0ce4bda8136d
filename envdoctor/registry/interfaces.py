"""What a vendor and a framework tell the core. The defaults say "nothing", so each overrides only what it has."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from envdoctor.model.binaries import ResolvedLibrary
from envdoctor.model.context import Context
from envdoctor.model.devices import Device, NodeDevices, Placement, Plan, Transport
from envdoctor.model.facts import Facts, Run
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.matrix import Matrix
from envdoctor.model.sections import Record
from envdoctor.runner.observers import FrameworkObserver, VendorObserver
from envdoctor.runner.pool import Pool


class Shortage(NamedTuple):
    """Why --require finds too few devices."""

    cause: str
    evidence: tuple[str, ...] = ()
    fix: Fix | None = None


class Vendor(VendorObserver):
    id: str
    name: str
    kind: str  # Its word for --require, with which its devices' ids begin
    order = 100  # The lowest is asked first
    product = "accelerator"  # Follows "is not a known"
    driver_examples = ""
    essential_checks: tuple[str, ...] = ()  # While one fails its devices are of no use, so --require always runs them
    backend = ""  # Of its collectives
    transports: tuple[Transport, ...] = ()
    must_agree: tuple[str, ...] = ()  # Variables. Ranks that differ in one choose different ways, and hang
    plugin: str | None = None  # None for a built-in
    errors: Sequence[tuple[str, str]] = ()  # The plug-in and the message, for each of its methods that raised

    # Its presence and its devices

    def signs(self, context: Context) -> list[str]:
        """Why one of its devices is expected here, as evidence."""
        return []

    def driver(self, context: Context) -> str | None:
        return None

    def devices(self, context: Context) -> list[Device]:
        """The devices that the job sees. Those without an id are there, but cannot be used now."""
        return []

    def describe(self, context: Context, device: str) -> list[str]:
        """What tells a reader which card an id means."""
        return []

    def count(self, context: Context) -> tuple[int, int]:
        """How many devices a job can use, and how many the driver lists."""
        devices = self.devices(context)
        return sum(device.id is not None for device in devices), len(devices)

    def absence(self, context: Context) -> Outcome | None:
        """The failure for --require, where none of its devices is visible and it can say more than that."""
        return None

    def shortage(self, context: Context, wanted: int) -> Shortage | None:
        """Why fewer than `wanted` can be used, if that is not simply how many there are."""
        return None

    # Targets, and what runs on them

    def parse_target(self, text: str, matrix: Matrix) -> Device | None:
        """The device that --for-gpu names, or None if it is not this vendor's."""
        return None

    def is_driver_version(self, text: str) -> bool:
        return False

    def target_names(self, matrix: Matrix) -> dict[str, str]:
        """The targets to suggest, by their spelling in lower case and without spaces."""
        return {}

    def as_targets(self, context: Context) -> list[str]:
        """This machine's devices, as --for-gpu takes them."""
        return [device.name for device in self.devices(context)]

    def runs(self, code: str, architecture: str, matrix: Matrix) -> bool:
        """Whether device code that was compiled for `code` runs on an architecture."""
        return code == architecture

    # Collectives

    def groups(self, context: Context, devices: Sequence[str]) -> list[list[str]]:
        """Splits a machine's devices into those that can share a communicator."""
        return [list(devices)]

    def variables_for(self, context: Context, device: str) -> dict[str, str] | None:
        """What gives a new process this device, where a process cannot choose one after it has started."""
        return None

    def visible_uuids(self, pool: Pool) -> tuple[str | None, ...]:
        """The devices that this rank sees, where a launcher can give each rank its own."""
        return ()

    def place(self, nodes: Sequence[NodeDevices]) -> Plan:
        """Which rank drives which device in a collective across nodes."""
        return Plan([Placement(node.number, min(node.ranks), device) for node in nodes for device in node.working])


class PackageImport(NamedTuple):
    """A package that must be imported, in the device's process, before its kernels run."""

    package: str
    probe: str
    field: str  # Of the facts


class Kernel(NamedTuple):
    id: str  # Of its probe and of its check
    suits: tuple[str, ...]  # The ids of vendors, and "cpu". Elsewhere it is not even shown as a skip
    needs: tuple[str, ...] = ()
    after: PackageImport | None = None
    interpret: Callable[[Context, Run, Outcome], Outcome] | None = None  # What its failure means


class Framework(FrameworkObserver):
    store = ""  # The prefix of its probes connect, join, post and collect, through which a job's ranks talk
    soundness_probe = ""  # Any that shows a process to be fit, before other ranks depend on it

    def is_imported(self, facts: Facts) -> bool:
        return False

    def can_fork(self, facts: Facts) -> bool:
        """Whether the process that imported it may be forked."""
        return False

    def own_index(self, context: Context) -> str | None:
        """The address of the index that the installed build came from, if that is the framework's own."""
        return None

    def built_for(self, context: Context, vendor: str) -> str | None:
        """The version of that vendor's runtime that the installed build is for."""
        return None

    def driver_library(self, context: Context, vendor: str) -> ResolvedLibrary | None:
        """The library of that vendor's driver that it would load, going by the files."""
        return None

    def kernels(self) -> Sequence[Kernel]:
        return ()

    def cards_seen(self, context: Context, vendor: str) -> Sequence[Record]:
        """The vendor's cards that it listed, as that vendor's own records."""
        return ()

    def essential_checks(self, vendor: str) -> tuple[str, ...]:
        """While one of these fails, it cannot use that vendor's devices."""
        return ()

    def missing(self, context: Context) -> Outcome | None:
        """The failure for --require, if it is not installed."""
        return None

    def cannot_use(self, context: Context, vendor: str) -> Outcome | None:
        """The failure for --require, if the installed build is not for that vendor."""
        return None
