"""What the runner asks of vendors and frameworks: to observe. It knows nothing of how they are judged."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from envdoctor.model.context import Context
from envdoctor.model.devices import DeviceAccess
from envdoctor.model.facts import Interpreter
from envdoctor.model.matrix import Matrix
from envdoctor.runner.plugins import Plugin
from envdoctor.runner.pool import Pool
from envdoctor.runner.recorder import FactRecorder
from envdoctor.runner.worker import Worker


class Examination(NamedTuple):
    pool: Pool
    recorder: FactRecorder
    matrix: Matrix
    wanted: Callable[[str], bool]  # Whether a check's probe must run

    @property
    def context(self) -> Context:
        """What has been observed so far."""
        return Context(self.recorder.facts, self.matrix)


class Install(NamedTuple):
    python: Interpreter
    search_path: list[str]  # With each zipped egg replaced by its unpacked copy
    egg_copies: Mapping[str, str]


InstallReader = Callable[[Examination, Install], None]
Importer = Callable[[Examination, Worker, bool], None]  # The flag says that a device takes one process at a time


class VendorObserver:
    driver_probes: tuple[str, ...] = ()  # Prefixes. Once one of these has hung, no framework is let at the devices

    def observe(self, examination: Examination) -> None:
        """Asks the driver, beside the rest of the examination. It must cost next to nothing where there is none."""

    def shares_devices(self, context: Context) -> bool:
        """Whether several processes may open one of its devices at once."""
        return True


class FrameworkObserver:
    id: str  # The name of its module and of its package
    import_probe: str  # Returns "can_fork"
    modules: tuple[str, ...] = ()  # The modules whose places in the examined interpreter its rules need

    def access(self, device: str) -> DeviceAccess:
        raise NotImplementedError

    def prepare_to_read_files(self) -> None:
        """Called in a quick check, while the examined interpreter starts."""

    def import_in(self, examination: Examination, examined: Worker, for_plugins: bool) -> None:
        """Imports the framework, if a chosen check or a plug-in's kernel needs it."""

    def run_kernels(self, examination: Examination, examined: Worker, plugins: Sequence[Plugin]) -> None:
        """Runs its own kernels, and the plug-ins', on each device."""


class Observers(NamedTuple):
    vendors: Sequence[VendorObserver]
    frameworks: Sequence[FrameworkObserver]
    install_readers: Sequence[InstallReader]
    importers: Sequence[Importer] = ()
