"""Chooses the published build of torch that fits a machine with the smallest change."""

import re
from typing import NamedTuple

from envdoctor.frameworks.torch.installed import installed_torch, torch_cuda
from envdoctor.frameworks.torch.remedies.conda import (
    conda_builds_of,
    install_from_conda_forge,
    with_the_installed_build,
)
from envdoctor.frameworks.torch.tables import TorchRelease, TorchTables
from envdoctor.model.actions import Action, Install, Reinstall, Require
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix
from envdoctor.model.versions import digits, major, major_minor, public, release
from envdoctor.registry.entries import remedy
from envdoctor.remedies.choices import requirement_against
from envdoctor.remedies.installers import is_the_systems
from envdoctor.remedies.packages import install, owned_by_conda, uninstall
from envdoctor.vendors.nvidia.device_code import best_for
from envdoctor.vendors.nvidia.machine import driver_cuda, gpu_cards, signs_of_a_gpu
from envdoctor.vendors.nvidia.tables import NvidiaTables

_INDEX = "https://download.pytorch.org/whl/"


class Build(NamedTuple):
    release: TorchRelease
    cuda: str
    on_pypi: bool
    code: tuple[str, ...]  # Its device code. Empty where that is not known

    @property
    def variant(self) -> str:
        return f"cu{digits(self.cuda)}"

    @property
    def index_url(self) -> str | None:
        return None if self.on_pypi else _INDEX + self.variant


def fitting_build(context: Context, *, mind_driver: bool = True) -> Build | None:
    """The installed release if a build of it fits, else the nearest one; with no torch, the newest.

    One that --require allows comes first.
    """
    torch_build = installed_torch(context)
    served_cuda = driver_cuda(context)
    builds = [build for build in _published(context) if _fits(context, build, mind_driver)]
    builds = [build for build in builds if not requirement_against(context, "torch", build.release.version)] or builds

    def preference(build: Build) -> tuple[object, ...]:
        version = release(build.release.version)
        driver_has_it_all = not served_cuda or release(build.cuda) <= release(served_cuda)
        variant = (build.on_pypi, driver_has_it_all, release(build.cuda))
        if not torch_build:
            return build.on_pypi, version, variant
        now, then = major_minor(torch_build.version), major_minor(build.release.version)
        distance = abs(now[0] - then[0]), abs(now[1] - then[1]) if now[0] == then[0] else then[1]
        return version == release(torch_build.version), build.on_pypi, [-step for step in distance], version, variant

    return max(builds, key=preference, default=None)


def replacement_build(context: Context) -> Build | None:
    """The build that torch's fix installs, if a finding calls for one."""
    return fitting_build(context.all_targets) or fitting_build(context.all_targets, mind_driver=False)


@remedy("torch.missing", "torch.cpu-build", "torch.arch-unsupported")
def torch_fix(context: Context) -> Fix:
    torch_build = installed_torch(context)
    if not torch_build and "torch" in context.facts.packages:  # An installer would take the record at its word
        return reinstall_torch(context, alone=True)
    if not signs_of_a_gpu(context) and not gpu_cards(context) and not torch_build:
        usable = [row for row in TorchTables.of(context.matrix).torch_releases if _installable(context, row)]
        newest = max(usable, key=lambda row: release(row.version), default=None)
        requirement = f"torch=={newest.version}" if newest else "torch"
        return Fix("Install torch, or name the environment that has it with --python.", install(requirement))
    if build := fitting_build(context):
        text = f"Install {_describe(context, build)}."
        if any("===" in requirement for requirement in _install_build(context, build)[0].requirements):
            text += " The === keeps the installed build from counting as a match."
        return _replace_with(context, build, text)
    if build := fitting_build(context, mind_driver=False):
        driver = NvidiaTables.of(context.matrix).oldest_driver(build.cuda)
        return _replace_with(
            context, build, f"Upgrade the driver to {driver} or later, and install {_describe(context, build)}."
        )
    capabilities = sorted({card.capability for card in gpu_cards(context)}, key=release)
    from_source = "build torch from source" + (
        f' with TORCH_CUDA_ARCH_LIST="{";".join(capabilities)}"' if capabilities else ""
    )
    if len(capabilities) > 1:
        names = " and the ".join(dict.fromkeys(card.name for card in gpu_cards(context)))
        return Fix(
            f"No published build is known to fit the {names} together. Choose one kind with CUDA_VISIBLE_DEVICES and "
            f"check again, or {from_source}."
        )
    return Fix(
        "No published build is known to fit this GPU and Python. Use the newest torch on a newer Python, or "
        f"{from_source}."
    )


def own_index(context: Context) -> tuple[str, str] | None:
    """The variant and index of the installed torch, unless it is PyPI's build."""
    installed = context.facts.packages.get("torch")
    variant = installed.version.partition("+")[2] if installed else ""
    return (variant, _INDEX + variant) if re.fullmatch(r"cu\d+|cpu|xpu|rocm[\d.]+", variant) else None


@remedy("torch.import-failed")
def reinstall_torch(context: Context, *, alone: bool = False) -> Fix:
    text = "Reinstall torch: its files, or those of a package that it needs, are damaged or do not fit together."
    if owned_by_conda(context, "torch"):
        return Fix(text, (with_the_installed_build(context, Reinstall),), fitted_to="torch")
    version = context.version("torch") or ""
    known = TorchTables.of(context.matrix).torch_release(version)
    if not known or not re.fullmatch(rf"{known.version}(\+(cu|cpu|xpu|rocm).*)?", version):
        return Fix(
            text + " This is not one of PyTorch's own builds, so take it from where it came from.", fitted_to="torch"
        )
    variant, index = own_index(context) or ("", None)
    pin = f"torch=={known.version}" + (f"+{variant}" if variant else "")
    return Fix(text, install(pin, index=index, reinstall=True, alone=alone), fitted_to="torch")


def companion_pin(context: Context, name: str, version: str, torch: str, variant: str) -> str:
    """The requirement for a companion on one of PyTorch's indexes."""
    platform = TorchTables.of(context.matrix).index_platform(torch, context.host.machine)
    is_plain = not variant or (platform and platform.plain_companions)
    return f"{name}=={version}" if is_plain else f"{name}=={version}+{variant}"


def _published(context: Context) -> list[Build]:
    """The builds that this environment's installer can get."""
    releases = TorchTables.of(context.matrix).torch_releases
    if owned_by_conda(context, "torch"):
        return [
            Build(row, each.cuda, False, each.code)
            for row in releases
            for each in conda_builds_of(context, row.version)
        ]
    return [build for row in releases if _installable(context, row) for build in _wheels_of(context, row)]


def _wheels_of(context: Context, row: TorchRelease) -> list[Build]:
    """A release's builds for this platform, for which the installed companions were published too."""
    torch_tables, host = TorchTables.of(context.matrix), context.host
    pypi_has_cuda = any(
        (platform.system, platform.machine) == (host.system, host.machine) and row.version in platform.torch
        for platform in torch_tables.pypi_cuda_platforms
    )
    machine = "aarch64" if host.machine == "aarch64" else "x86_64"
    companions = [(name, version) for name, version in row.companions.items() if context.has(name)]
    return [
        Build(row, cuda, pypi_has_cuda and cuda == row.pypi_cuda, torch_tables.torch_code(row.version, cuda, machine))
        for cuda in (torch_tables.index_platform(row.version, host.machine) or row).cuda
        if not any(torch_tables.is_unpublished(name, version, cuda) for name, version in companions)
    ]


def _installable(context: Context, row: TorchRelease) -> bool:
    python, glibc = context.python_version, context.host.glibc
    return (not python or python in row.python) and (not glibc or release(glibc) >= release(row.glibc))


def _fits(context: Context, build: Build, mind_driver: bool) -> bool:
    served_cuda = driver_cuda(context)
    if mind_driver and served_cuda and major(build.cuda) > major(served_cuda):
        return False
    return bool(build.code) and all(
        best_for(build.code, card.capability, context.matrix) for card in gpu_cards(context)
    )


def _describe(context: Context, build: Build) -> str:
    if owned_by_conda(context, "torch"):
        return f"conda-forge's torch {build.release.version} built for CUDA {build.cuda}"
    return f"torch {build.release.version} built for CUDA {build.cuda} ({build.variant})"


def _replace_with(context: Context, build: Build, text: str) -> Fix:
    return Fix(text, (*_clear_overwritten(context, build), *_install_build(context, build)), replaces="torch")


def _clear_overwritten(context: Context, build: Build) -> tuple[Action, ...]:
    """Wheels left from that CUDA may hold the present one's files, and an installer would keep them as they are."""
    now, then = (f"-cu{major(cuda or '')}" for cuda in (torch_cuda(context), build.cuda))
    left = [
        name
        for name in context.facts.packages
        if name.startswith("nvidia-") and name.endswith(then) and context.has(name.removesuffix(then) + now)
    ]
    is_pips = not (owned_by_conda(context, "torch") or is_the_systems(context))
    return uninstall(*left) if left and now != then and is_pips else ()


def _install_build(context: Context, build: Build) -> tuple[Install, ...]:
    versions = {"torch": build.release.version}
    versions.update((name, version) for name, version in build.release.companions.items() if context.has(name))
    moves = release(build.release.version) != release(context.version("torch") or "")
    followers = {
        row.name: row.release_for(build.release.version)
        for row in TorchTables.of(context.matrix).extensions
        if context.has(row.name)
    }
    tied = [f"{name}=={version}" for name, version in followers.items() if version and moves]
    if owned_by_conda(context, "torch"):
        return (install_from_conda_forge(context, build.release.version, build.cuda, list(build.release.companions)),)
    if not build.on_pypi:
        return _install_from_index(context, build, tied)
    # To an installer, 2.13.0+cpu satisfies ==2.13.0, so nothing would change.
    installed = {name: package.version for name, package in context.facts.packages.items() if name in versions}
    installed.setdefault("torch", context.version("torch") or "")
    pins = [
        f"{name}{'===' if installed.get(name, '').startswith(version + '+') else '=='}{version}"
        for name, version in versions.items()
    ]
    kind = Reinstall if installed["torch"] == versions["torch"] else Require
    return (kind((*pins, *tied)),)


def _install_from_index(context: Context, build: Build, tied: list[str]) -> tuple[Install, ...]:
    torch = build.release.version
    companions = {
        name: companion_pin(context, name, version, torch, build.variant)
        for name, version in build.release.companions.items()
        if context.has(name)
    }
    together = install(f"torch=={torch}+{build.variant}", *companions.values(), *tied, index=build.index_url)
    # Where the version does not tell the builds apart, the installer takes the one that it has for the right one.
    kept = [pin for name, pin in companions.items() if pin == f"{name}=={public(context.version(name) or '')}"]
    return together + (install(*kept, index=build.index_url, reinstall=True, alone=True) if kept else ())
