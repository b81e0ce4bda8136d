"""conda's names for the builds of torch. Its package is called pytorch, and a version alone leaves the build open."""

from msgspec.structs import replace

from envdoctor.frameworks.torch.tables import CondaBuilds, TorchTables
from envdoctor.model.actions import Install, Require
from envdoctor.model.context import Context
from envdoctor.model.versions import digits, major, public, release
from envdoctor.remedies.installers import owned_by_conda
from envdoctor.vendors.nvidia.machine import driver_cuda


def conda_builds_of(context: Context, torch: str) -> list[CondaBuilds]:
    """conda-forge's CUDA builds of a release, for this platform and Python."""
    host, python = context.host, context.python_version

    def has_the_release(row: CondaBuilds) -> bool:
        is_later = all(release(torch) > release(listed) for listed in row.torch)
        is_installed = release(torch) == release(context.version("torch") or "")
        return torch in row.torch or (row.ongoing and is_later and is_installed)

    return [
        row
        for row in TorchTables.of(context.matrix).conda_builds
        if has_the_release(row)
        and host.system in row.systems
        and (not row.machines or host.machine in row.machines)
        and (not python or python in row.python)
    ]


def install_from_conda_forge(context: Context, torch: str, cuda: str, companions: list[str]) -> Install:
    is_listed = any(torch in row.torch for row in conda_builds_of(context, torch))
    build = f"cuda{digits(cuda) if is_listed else major(cuda)}*"
    # conda knows which of their releases goes with that torch. The pattern rules out the pytorch channel's builds.
    followers = [f"{name}=*=cuda*" for name in companions if owned_by_conda(context, name)]
    action = Require((f"pytorch={torch}={build}", *followers), with_conda=True)
    if not context.building and major(driver_cuda(context) or "") >= major(cuda):
        return action
    return replace(action, variables=(("CONDA_OVERRIDE_CUDA", cuda),))  # conda asks the driver that is there now


def with_the_installed_build(context: Context, kind: type[Install], *others: str) -> Install:
    """Names torch's very build, from its own channel, or conda's solver would be free to replace it."""
    record = context.facts.packages.get("pytorch")
    version = record.version if record else public(context.version("torch") or "")
    build = (record and record.build) or "*"
    channels = ("pytorch", "nvidia") if build.startswith("py") else ()  # As in py3.10_cuda12.1_cudnn8.9.2_0
    return kind((*others, f"pytorch={version}={build}"), with_conda=True, channels=channels)
