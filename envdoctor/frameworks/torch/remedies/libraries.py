"""Fixes for CUDA libraries that are absent, damaged or displaced."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.frameworks.torch.facts import TorchFacts
from envdoctor.frameworks.torch.installed import binaries_of, torch_cuda
from envdoctor.frameworks.torch.remedies.builds import own_index, reinstall_torch
from envdoctor.model.actions import UnsetVariables
from envdoctor.model.binaries import LinkFault
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix
from envdoctor.model.specifiers import exact_version, is_below_floor
from envdoctor.model.versions import major, public
from envdoctor.registry.lookup import all_causes
from envdoctor.remedies.installers import is_the_systems
from envdoctor.remedies.library_path import drop_from_library_path
from envdoctor.remedies.packages import conda_install, install

# Where a wheel is not named after its library.
_WHEELS = {
    "cudart": "cuda-runtime",
    "cublaslt": "cublas",
    "nvrtc": "cuda-nvrtc",
    "cupti": "cuda-cupti",
    "nvtoolsext": "nvtx",
}


def wheel_of(context: Context, library: str) -> str | None:
    """The nvidia-* package, installed or asked for by torch, that holds "cublasLt" or "libcudnn_ops.so.9"."""
    built_cuda = torch_cuda(context)
    stem = re.split(r"[._-]", library.lower().removeprefix("lib"))[0]
    base = f"nvidia-{_WHEELS.get(stem, stem)}"
    names = (f"{base}-cu{major(built_cuda)}", base) if built_cuda else ()
    return next((name for name in names if name in binaries_of(context).pins or name in context.facts.packages), None)


def cuda_of(wheel: str) -> str:
    """13 for nvidia-nccl-cu13."""
    return wheel.rpartition("-cu")[2]


def pinned_version(context: Context, wheel: str) -> str | None:
    return exact_version(binaries_of(context).pins.get(wheel, ""))


def is_below_its_pin(context: Context, wheel: str) -> bool:
    return wheel.startswith("nvidia-") and is_below_floor(
        context.version(wheel) or "", binaries_of(context).pins.get(wheel, "")
    )


def is_in_a_wheel(path: str) -> bool:
    return bool(re.search(r"-packages/(nvidia|torch|cusparselt)/", path))


def for_torchs_libraries(context: Context, fix: Fix) -> Fix:
    """Marks a fix as void once torch is replaced. That is no sure cure, since the new torch may keep a wheel."""
    if is_the_systems(context) and fix.actions:  # torch loads the wheels that lie beside it, so it must move too
        torch = reinstall_torch(context).actions
        fix = replace(fix, actions=(*torch, *fix.actions) if torch else ())
    return replace(fix, fitted_to="torch", refitted=Fix("That brings its own CUDA libraries, so check again after it."))


def unshadow(context: Context, *folders: str) -> Fix:
    return Fix(f"Take {', '.join(folders)} off the library path.", drop_from_library_path(context, *folders))


def library_fix(context: Context, faults: Sequence[LinkFault], cause: str) -> Fix:
    torch_binaries = binaries_of(context)
    outsiders = [fault for fault in faults if fault.path and not is_in_a_wheel(fault.path)]
    if any(fault.via == "LD_PRELOAD" for fault in outsiders):
        return Fix("Do not preload that library.", (UnsetVariables(("LD_PRELOAD",)),))
    # A wheel's folder can be on the path too, from another environment.
    on_path = unshadow(
        context, *dict.fromkeys(os.path.dirname(fault.path or "") for fault in faults if _is_foreign(context, fault))
    )
    if on_path.actions:
        return on_path
    wheels = [wheel_of(context, fault.library) for fault in faults]
    if all(wheels):
        return restore_wheels(context, list(filter(None, wheels)))
    torch = context.facts.packages.get("torch")
    if torch and torch_binaries.pins and torch_binaries.faults:
        variant = own_index(context)
        actions = install(f"torch=={torch.version}", index=variant[1] if variant else None)
        text = f"Install what torch {public(torch.version)} depends on. torch itself stays as it is."
        return for_torchs_libraries(context, Fix(text, actions))
    return Fix(all_causes()[cause].advice)


def restore_wheels(context: Context, wheels: Sequence[str]) -> Fix:
    torch_binaries = binaries_of(context)
    absent = [wheel for wheel in torch_binaries.pins if wheel.startswith("nvidia-") and not context.has(wheel)]
    # Other absent or older wheels would only be the next fault.
    names = dict.fromkeys([*wheels, *(absent if set(absent) & set(wheels) else ())])
    names |= dict.fromkeys(wheel for wheel in torch_binaries.pins if is_below_its_pin(context, wheel))
    versions = {
        name: pinned_version(context, name) or (None if is_below_its_pin(context, name) else context.version(name))
        for name in names
    }
    pins = [
        f"{name}=={version}" if version else name + torch_binaries.pins.get(name, "")
        for name, version in versions.items()
    ]
    # An installer does nothing for a version that it has on record, even if the files are gone.
    on_record = any(context.version(name) == version for name, version in versions.items() if version)
    verb = "Reinstall" if on_record else "Install"
    actions = install(*pins, reinstall=on_record, alone=on_record or not absent)
    text = f"{verb} the NVIDIA wheel{'s' if len(pins) > 1 else ''} that torch was built with."
    return for_torchs_libraries(context, Fix(text, actions))


def system_library_fix(context: Context, fault: LinkFault) -> Fix:
    python = context.facts.python
    if fault.via == "LD_LIBRARY_PATH":
        return unshadow(context, os.path.dirname(fault.path or ""))
    if "stdc++" in fault.library and python and python.kind == "conda":
        return Fix("Install a newer C++ runtime in the environment.", conda_install("libstdcxx-ng>=13"))
    return Fix(all_causes()["system.libc-too-old"].advice)


def _is_foreign(context: Context, fault: LinkFault) -> bool:
    own = context.facts.python.search_path if context.facts.python else ()
    return bool(fault.path) and not any((fault.path or "").startswith(folder + "/") for folder in own)


def library_version(context: Context, library: str) -> str | None:
    """Of the copy that is loaded, or else of its wheel."""
    loaded = next((found.version for found in TorchFacts.of(context.facts).libraries if found.name == library), None)
    wheel = wheel_of(context, library) or ""
    return loaded or context.version(binaries_of(context).overwritten.get(wheel, wheel))
