"""Which of the installed packages are the ML stack."""

from envdoctor.frameworks.torch.installed import binaries_of
from envdoctor.model.context import Context
from envdoctor.packages.tables import PackageTables
from envdoctor.probes.packages import PackageGraph
from envdoctor.registry.lookup import frameworks


def stack_of(context: Context, graph: PackageGraph) -> list[str]:
    """Those that require a framework or a foundation at any depth, hold device code, or are listed in the matrix."""
    rows = PackageTables.of(context.matrix).stack
    foundations = {framework.id for framework in frameworks()} | {row.package for row in rows if row.foundation}
    members = foundations | graph.above(foundations) | {row.package for row in rows}
    return sorted(name for name in members | set(binaries_of(context).extensions) if name in graph)


def import_probes() -> dict[str, str]:
    """By package, the probe of each import that has a check of its own."""
    on_devices = {kernel.after for framework in frameworks() for kernel in framework.kernels() if kernel.after}
    return {each.id: each.import_probe for each in frameworks()} | {step.package: step.probe for step in on_devices}
