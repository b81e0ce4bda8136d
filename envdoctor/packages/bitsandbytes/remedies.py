"""Chooses the release of bitsandbytes that fits a machine with the smallest change."""

from msgspec.structs import replace

from envdoctor.frameworks.torch.device_code import lacks_code
from envdoctor.frameworks.torch.installed import torch_cuda
from envdoctor.frameworks.torch.remedies.builds import fitting_build, replacement_build
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix
from envdoctor.model.versions import release
from envdoctor.packages.bitsandbytes.library import chosen_build
from envdoctor.packages.known_bad import fault_of
from envdoctor.packages.tables import BnbRelease, PackageTables
from envdoctor.registry.entries import remedy
from envdoctor.remedies.choices import requirement_against
from envdoctor.remedies.packages import install_version, reinstall_version
from envdoctor.vendors.nvidia.machine import gpu_cards


def fitting_release(context: Context) -> str | None:
    """The installed release if it fits, else the next that does, else the last before it."""
    return _release_for(context, *_torch_once_it_fits(context))


def _release_for(context: Context, torch: str | None, cuda: str | None) -> str | None:
    installed = release(context.version("bitsandbytes") or "")
    fitting = sorted(
        (row.version for row in PackageTables.of(context.matrix).bnb_releases if _fits(context, row, torch, cuda)),
        key=release,
    )
    fitting = [version for version in fitting if not requirement_against(context, "bitsandbytes", version)] or fitting
    return next((version for version in fitting if release(version) >= installed), fitting[-1] if fitting else None)


@remedy("bnb.no-binary", "bnb.int8-unsupported")
def bnb_fix(context: Context) -> Fix:
    version, build = fitting_release(context), replacement_build(context)
    fix = _move_to(context, version, context.version("torch"))
    if build and (later := _release_for(context, build.release.version, build.cuda)) != version:
        return replace(fix, fitted_to="torch", refitted=_move_to(context, later, build.release.version))
    return fix


def _move_to(context: Context, version: str | None, torch: str | None) -> Fix:
    if version is None:
        return Fix(
            f"No release of bitsandbytes is known to fit torch {torch} on this GPU and Python. Move to a newer torch "
            "and the newest bitsandbytes, or build bitsandbytes from source."
        )
    if version == context.version("bitsandbytes"):
        return Fix("Reinstall bitsandbytes.", reinstall_version(context, "bitsandbytes", version))
    return Fix(f"Install bitsandbytes {version}.", install_version(context, "bitsandbytes", version))


def _torch_once_it_fits(context: Context) -> tuple[str | None, str | None]:
    """If torch must be replaced too, bitsandbytes has to fit the replacement."""
    if lacks_code(context) and (build := fitting_build(context)):
        return build.release.version, build.cuda
    return context.version("torch"), torch_cuda(context)


def _fits(context: Context, row: BnbRelease, torch: str | None, cuda: str | None) -> bool:
    loader = PackageTables.of(context.matrix).bnb_loader(row.version)
    instead = {"bitsandbytes": row.version}
    return (
        (not torch or torch in row.torch)
        and (not context.python_version or context.python_version in row.python)
        and (not cuda or not loader or chosen_build(loader, cuda, row.cuda) in row.cuda)
        and all(card.capability in row.capability for card in gpu_cards(context))
        and not any(fault_of("bnb.int8-unsupported", context, card, instead) for card in gpu_cards(context))
        and not fault_of("package.import-failed", context, None, instead)
    )
