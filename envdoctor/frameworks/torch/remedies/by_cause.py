"""The fixes that torch's folder can fit to a machine, when all that is known is the cause."""

from msgspec.structs import replace

from envdoctor.frameworks.torch.installed import torch_cuda
from envdoctor.frameworks.torch.remedies.builds import fitting_build, replacement_build, torch_fix
from envdoctor.frameworks.torch.tables import NumpySupport, TorchTables
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix
from envdoctor.model.versions import major, major_minor
from envdoctor.registry.entries import remedy
from envdoctor.registry.lookup import all_causes
from envdoctor.remedies.packages import install_version, system_install
from envdoctor.vendors.nvidia.machine import driver_cuda
from envdoctor.vendors.nvidia.tables import NvidiaTables


def numpy_limit(context: Context, torch: str | None = None) -> NumpySupport | None:
    """The limit on NumPy of a release of torch, by default the installed one."""
    return next((row for row in _numpy_limits(context) if (torch or context.version("torch")) in row.torch), None)


def _numpy_limits(context: Context) -> list[NumpySupport]:
    """The rows for this system and Python."""
    python = context.python_version
    return [
        row
        for row in TorchTables.of(context.matrix).numpy_support
        if row.system in (None, context.host.system) and (not python or python in row.python)
    ]


@remedy("torch.numpy-abi")
def _numpy(context: Context) -> Fix | None:
    row = numpy_limit(context)
    if row is None and major(context.version("numpy") or "") >= 2:  # The table does not know this build
        row = next(iter(_numpy_limits(context)), None)
    if row is None:
        return None
    fix = Fix(f"Install NumPy {row.install}.", install_version(context, "numpy", row.install))
    build = replacement_build(context)
    return replace(fix, fitted_to="torch") if build and not numpy_limit(context, build.release.version) else fix


@remedy("driver.too-old")
def _old_driver(context: Context) -> Fix | None:
    built_cuda = torch_cuda(context)
    served_cuda = driver_cuda(context)
    if not (built_cuda and served_cuda and major(built_cuda) > major(served_cuda)):
        return None
    oldest = NvidiaTables.of(context.matrix).oldest_driver(built_cuda) or f"a release for CUDA {built_cuda}"
    upgrade = f"the driver to {oldest}"
    if not fitting_build(context):
        return Fix(f"Upgrade {upgrade} or later.")
    fix = torch_fix(context)
    return replace(fix, text=f"{fix.text} Or keep torch, and upgrade {upgrade} or later.")


@remedy("toolkit.host-compiler")
def _host_compiler(context: Context) -> Fix:
    python = "python{}.{}".format(*major_minor(context.facts.python.version)) if context.facts.python else "python3"
    system_python = context.facts.python and context.facts.python.base_prefix == "/usr"
    debian, fedora = (f" {python}-dev", f" {python}-devel") if system_python else ("", "")
    actions = system_install(context, debian=f"gcc g++{debian}", fedora=f"gcc gcc-c++{fedora}")
    return Fix(all_causes()["toolkit.host-compiler"].advice, actions)
