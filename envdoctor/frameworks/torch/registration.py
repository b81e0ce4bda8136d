"""torch behind the framework interface. Importing this also registers its probes, rules and remedies."""

import importlib
import sys
from collections.abc import Sequence

from envdoctor.frameworks.torch.access import access_to
from envdoctor.frameworks.torch.facts import TorchFacts
from envdoctor.frameworks.torch.installed import binaries_of, installed_torch, torch_cuda
from envdoctor.frameworks.torch.kernels import KERNELS
from envdoctor.frameworks.torch.observation import DeviceRuns
from envdoctor.frameworks.torch.remedies import builds, by_cause  # noqa: F401
from envdoctor.frameworks.torch.rules.basics import torch_is_missing
from envdoctor.judging.outcomes import found
from envdoctor.model.binaries import ResolvedLibrary
from envdoctor.model.context import Context
from envdoctor.model.devices import DeviceAccess
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Outcome
from envdoctor.model.sections import Record
from envdoctor.probes.nvidia import loaded_libraries  # noqa: F401
from envdoctor.probes.pytorch import basics as basic_probes  # noqa: F401
from envdoctor.probes.pytorch import installed as installed_probes  # noqa: F401
from envdoctor.probes.pytorch import store as store_probes  # noqa: F401
from envdoctor.registry.entries import framework, subject
from envdoctor.registry.interfaces import Framework, Kernel
from envdoctor.runner.observers import Examination
from envdoctor.runner.plugins import Plugin
from envdoctor.runner.worker import Worker
from envdoctor.vendors.gaudi.facts import PLUGIN
from envdoctor.vendors.gaudi.releases import alignment_fix

# The order of these imports is the order of the report.
# isort: off
from envdoctor.frameworks.torch.rules import basics, resolution, libraries, toolkits, collectives  # noqa: F401
# isort: on

subject("torch", "PyTorch", 40, steps=("torch.import", "torch.driver", "torch.devices", "torch.context"))


@framework
class Torch(Framework):
    id = "torch"
    import_probe = "torch.import"
    # Not pip: setuptools takes a search for it as a sign to switch its distutils off, which breaks Triton's import.
    modules = ("bitsandbytes", "triton", "numpy", "typing_extensions")
    store = "cluster"
    soundness_probe = "torch.architectures"

    def prepare_to_read_files(self) -> None:
        if sys.platform == "linux":
            importlib.import_module("envdoctor.probes.pytorch.native.stack")

    def import_in(self, examination: Examination, examined: Worker, for_plugins: bool) -> None:
        if for_plugins or examination.wanted("torch.import"):
            examination.recorder.file(examined.run(self.import_probe), "torch_import")

    def run_kernels(self, examination: Examination, examined: Worker, plugins: Sequence[Plugin]) -> None:
        if self.is_imported(examination.recorder.facts) and (plugins or examination.wanted("torch.devices")):
            DeviceRuns(examination, self, examined).run(plugins)

    def access(self, device: str) -> DeviceAccess:
        return access_to(device)

    def is_imported(self, facts: Facts) -> bool:
        return TorchFacts.of(facts).torch_import is not None

    def can_fork(self, facts: Facts) -> bool:
        imported = TorchFacts.of(facts).torch_import
        return bool(imported and imported.can_fork)

    def own_index(self, context: Context) -> str | None:
        variant_and_index = builds.own_index(context)
        return variant_and_index[1] if variant_and_index else None

    def built_for(self, context: Context, vendor: str) -> str | None:
        return torch_cuda(context) if vendor == "nvidia" else None

    def driver_library(self, context: Context, vendor: str) -> ResolvedLibrary | None:
        return binaries_of(context).driver if vendor == "nvidia" else None

    def kernels(self) -> Sequence[Kernel]:
        return KERNELS

    def cards_seen(self, context: Context, vendor: str) -> Sequence[Record]:
        devices = TorchFacts.of(context.facts).torch_devices
        return devices.gpus if devices and vendor == "nvidia" else ()

    def essential_checks(self, vendor: str) -> tuple[str, ...]:
        anywhere = ("torch.installed", "torch.import", "torch.context")
        for_cuda = ("torch.build", "torch.arch", "torch.driver", "library.resolved", "torch.devices")
        return anywhere + for_cuda if vendor == "nvidia" else anywhere

    def missing(self, context: Context) -> Outcome | None:
        return None if installed_torch(context) else torch_is_missing(context)

    def cannot_use(self, context: Context, vendor: str) -> Outcome | None:
        if vendor == "nvidia" and not torch_cuda(context):
            evidence = [f"torch {context.version('torch')} names no CUDA release", "--require cuda was given"]
            return found(context, "torch.cpu-build", "CUDA is required, and cannot be used", evidence)
        if vendor == "gaudi" and not context.has_files(PLUGIN):
            evidence = [f"The files of {PLUGIN} are not there", "--require hpu was given"]
            fix = alignment_fix(context, replace_torch=True)
            return found(context, "torch.cpu-build", "A Gaudi card is required, and cannot be used", evidence, fix)
        return None
