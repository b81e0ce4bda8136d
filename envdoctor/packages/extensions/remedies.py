"""Fixes for packages that build on torch. They leave torch as it is wherever a release for it is known."""

from msgspec.structs import replace

from envdoctor.frameworks.torch.installed import binaries_of, torch_cuda
from envdoctor.frameworks.torch.remedies.builds import companion_pin, own_index, replacement_build, torch_fix
from envdoctor.frameworks.torch.remedies.conda import with_the_installed_build
from envdoctor.frameworks.torch.tables import ExtensionFacts, TorchTables
from envdoctor.model.actions import Reinstall, Require
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix
from envdoctor.model.specifiers import exact_version
from envdoctor.model.versions import major_minor, public, release
from envdoctor.remedies.packages import install, owned_by_conda, uninstall
from envdoctor.vendors.nvidia.machine import Card


def matching_build(context: Context, name: str) -> Fix:
    """The package as built for the installed torch, or for the one that replaces it."""
    torch_tables, cuda = TorchTables.of(context.matrix), torch_cuda(context)
    version = _release_for_torch(context, torch_tables.extension(name))
    if version and own_index(context) and torch_tables.is_unpublished(name, version, cuda):
        fix = torch_fix(context)
        return replace(fix, text=f"No {name} was published for this torch's CUDA {cuda}. {fix.text}")
    return replace(_for_installed_torch(context, name), fitted_to="torch", refitted=_for_new_torch(context, name))


def _for_new_torch(context: Context, name: str) -> Fix | None:
    """None where the fix that replaces torch brings the package along."""
    row, build = TorchTables.of(context.matrix).extension(name), replacement_build(context)
    if build is None or (owned_by_conda(context, "torch") and (row.companion or row.for_torch)):
        return Fix(f"Check {name} again after it.")
    torch = build.release.version
    if name in build.release.companions:
        return None
    if version := row.release_for(torch):
        if release(torch) != release(context.version("torch") or "") and version != context.version(name):
            return None
        again = public(context.version(name) or "") == version
        actions = install(f"{name}=={version}", index=build.index_url, reinstall=again, alone=True)
        return Fix(f"After it, install the {name} that was built for torch {torch}.", actions)
    if row.last_torch and major_minor(torch) > major_minor(row.last_torch):
        return Fix(f"{name} has no release after torch {row.last_torch}, so remove it.", uninstall(name))
    if row.rebuilds:
        text = f"After it, build {name} again, against torch {torch}. That needs the nvcc of torch's CUDA."
        return Fix(text, (_rebuild(context, name),))
    return Fix(f"After it, install the build of {name} for torch {torch}.")


def _for_installed_torch(context: Context, name: str) -> Fix:
    row, torch = TorchTables.of(context.matrix).extension(name), context.version("torch") or ""
    if owned_by_conda(context, "torch") and (row.companion or row.for_torch):
        return _from_conda(context, row)
    if version := _release_for_torch(context, row):
        variant, index = own_index(context) or ("", None)
        pin = companion_pin(context, name, version, torch, variant) if row.companion else f"{name}=={version}"
        again = public(context.version(name) or "") == version
        return Fix(
            f"Install the {name} that was built for torch {torch}.",
            install(pin, index=index, reinstall=again, alone=True),
        )
    if row.last_torch and major_minor(torch) > major_minor(row.last_torch):
        return Fix(f"{name} has no release after torch {row.last_torch}. Remove it, or go back.", uninstall(name))
    if row.rebuilds:
        text = f"Build {name} again, against torch {torch}. That needs the nvcc of torch's CUDA."
        return Fix(text, (_rebuild(context, name),))
    extension = binaries_of(context).extensions.get(name)
    pinned = exact_version((extension and extension.torch_requirement) or "")
    if pinned and release(pinned) != release(torch):
        text = f"Install a release of {name} for torch {public(torch)}, or let it bring torch {pinned} back."
        return Fix(text, install(f"{name}=={context.version(name)}"))
    return Fix(
        f"Install the build of {name} for torch {torch}, or build it again from source with --no-build-isolation."
    )


def build_for_card(context: Context, name: str, card: Card) -> Fix:
    row = TorchTables.of(context.matrix).extension(name)
    if card.capability not in row.capability:
        return Fix(f"{name} needs compute capability {row.capability}. On this GPU, do without it.")
    text = f"Take a release of {name} for this GPU, or build it with TORCH_CUDA_ARCH_LIST={card.capability}."
    if not row.rebuilds:
        return Fix(text)
    architecture = "{}.{}".format(*major_minor(card.capability))
    variables = (("TORCH_CUDA_ARCH_LIST", architecture),)
    return Fix(text, (replace(_rebuild(context, name), no_binary=name, variables=variables),))


def _from_conda(context: Context, row: ExtensionFacts) -> Fix:
    version = _release_for_torch(context, row) if row.companion else None
    removal = () if owned_by_conda(context, row.name) else uninstall(row.name)
    action = with_the_installed_build(context, Require, f"{row.name}={version}" if version else row.name)
    return Fix(f"Take {row.name} from conda, as torch was.", (*removal, action))


def _rebuild(context: Context, name: str) -> Reinstall:
    pin = f"{name}=={public(context.version(name) or '')}"
    return Reinstall((pin,), alone=True, builds_here=True)


def _release_for_torch(context: Context, row: ExtensionFacts) -> str | None:
    torch = context.version("torch") or ""
    known = TorchTables.of(context.matrix).torch_release(torch)
    if known is None or public(torch) != known.version:
        return None
    if row.companion:
        return known.companions.get(row.name)
    return row.release_for(known.version)
