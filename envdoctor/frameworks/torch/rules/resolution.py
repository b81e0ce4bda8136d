"""The libraries that the loader would give torch, judged from their files."""

import os
import re
from collections.abc import Iterator, Sequence

from envdoctor.frameworks.torch.facts import TorchFacts
from envdoctor.frameworks.torch.installed import binaries_of, torch_cuda
from envdoctor.frameworks.torch.link_faults import describe_fault, is_about_cuda, is_about_the_system
from envdoctor.frameworks.torch.remedies.builds import reinstall_torch
from envdoctor.frameworks.torch.remedies.libraries import (
    cuda_of,
    for_torchs_libraries,
    is_below_its_pin,
    is_in_a_wheel,
    library_fix,
    pinned_version,
    restore_wheels,
    system_library_fix,
    unshadow,
    wheel_of,
)
from envdoctor.judging.outcomes import found, passed, skipped
from envdoctor.model.binaries import LinkFault
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome, Severity
from envdoctor.model.versions import major
from envdoctor.registry.entries import rule
from envdoctor.remedies.packages import install, uninstall
from envdoctor.vendors.nvidia.machine import driver_cuda

_SHOWN_FAULTS = 4


@rule(
    "library.resolved",
    "Every library that torch needs is found whole, with its symbols",
    needs=("torch.installed",),
    reads=("files",),
)
def resolved(context: Context) -> Iterator[Outcome]:
    torch_facts = TorchFacts.of(context.facts)
    binaries, run = torch_facts.binaries, context.run("binaries")
    if binaries is None:
        if run and run.outcome == "skipped":
            yield skipped(run.note)
        return
    corrupt = [fault for binary in binaries.torch for fault in binary.faults]
    if binaries.faults and not torch_facts.torch_import:  # An import that worked outranks this prediction
        yield _judge_faults(context, binaries.faults, "torch cannot be imported", "fail")
    elif corrupt:
        yield _judge_faults(context, corrupt, "torch's GPU kernels cannot be loaded", "fail")
    else:
        count = len(binaries.libraries)
        from_wheels = all(is_in_a_wheel(library.path) for library in binaries.libraries)
        yield passed(
            f"{count} CUDA libraries resolve{', all in their wheels' if from_wheels else ''}"
            if count
            else "all resolve"
        )


@rule(
    "library.late",
    "The libraries that load at their first use are found too",
    needs=("library.resolved",),
    reads=("files",),
)
def late(context: Context) -> Iterator[Outcome]:
    torch_binaries = binaries_of(context)
    convolution = [run for run in context.runs("kernel.conv") if run.device != "cpu" and run.outcome == "ok"]
    of_cudnn = [fault for fault in torch_binaries.late_faults if "cudnn" in fault.library]
    others = [fault for fault in torch_binaries.late_faults if fault not in of_cudnn]
    if of_cudnn:
        yield _judge_faults(context, of_cudnn, "cuDNN cannot load its engines", "warn" if convolution else "fail")
    if others:
        yield _judge_faults(context, others, "Some of torch's GPU operations cannot load", "warn")


def _judge_faults(context: Context, faults: Sequence[LinkFault], effect: str, severity: Severity) -> Outcome:
    """The loader stops at the first, so that names the cause."""
    first = faults[0]
    alike = [fault for fault in faults if (fault.kind, is_about_cuda(fault)) == (first.kind, is_about_cuda(first))]
    bundled = re.match(r"lib(torch|c10|shm|\w+-[0-9a-f]{8}\.)", first.library)  # A bundled copy has a hash in its name
    in_torch = bundled or "-packages/torch/" in (first.path or "")
    if is_about_the_system(first):
        cause, what, fix = "system.libc-too-old", "is too old", system_library_fix(context, first)
    else:
        cause, what = {
            "missing": ("library.missing", "is missing"),
            "damaged": ("library.damaged", "is damaged"),
        }.get(first.kind, ("library.shadowed", "is of a wrong version"))
        fix = reinstall_torch(context, alone=True) if in_torch else library_fix(context, alike, cause)
        if cause == "library.missing" and not is_about_cuda(first):
            cause = "torch.import-failed"
            fix = fix if in_torch else Fix(f"Install the system package that holds {first.library}.")
    evidence = [describe_fault(fault) for fault in alike[:_SHOWN_FAULTS]]
    return found(context, cause, f"{effect}: {first.library} {what}", evidence, fix, severity=severity)


@rule(
    "library.pinned",
    "The CUDA libraries are the versions that torch asks for",
    needs=("library.resolved",),
    reads=("files",),
)
def pinned(context: Context) -> Iterator[Outcome]:
    """With every symbol there, another version is at most a warning: people override a pin to escape its bugs."""
    torch_binaries = binaries_of(context)
    older = {}
    displaced: dict[str, list[str]] = {}
    for library in torch_binaries.libraries:
        wheel = wheel_of(context, library.name) or ""
        installed, wanted = context.version(wheel), pinned_version(context, wheel)
        if installed and library.via == "LD_LIBRARY_PATH" and not is_in_a_wheel(library.target or library.path):
            line = f"{library.path} wins through {library.via}, over {wheel} {installed}"
            displaced.setdefault(os.path.dirname(library.path), []).append(line)
        elif is_below_its_pin(context, wheel):
            older[wheel] = f"{wheel} is {installed}, and torch asks for {wanted or torch_binaries.pins[wheel]}"
    for folder, evidence in displaced.items():
        summary = f"Libraries in {folder} displace those that came with torch"
        yield found(context, "library.shadowed", summary, evidence, unshadow(context, folder), severity="warn")
    if older:
        summary = "A CUDA library is older than the one that torch was built with"
        refused = "torch refuses an older cuDNN in recurrent layers and in torch.backends.cudnn.version()"
        evidence = list(older.values())
        if any("cudnn" in wheel for wheel in older):
            evidence.append(refused)
        yield found(
            context, "library.shadowed", summary, evidence, restore_wheels(context, list(older)), severity="warn"
        )


@rule(
    "library.mixed",
    "No wheel for another CUDA has overwritten torch's libraries",
    needs=("library.resolved",),
    reads=(),
)
def mixed(context: Context) -> Iterator[Outcome]:
    if not context.observed("files"):
        yield from _listed_twins(context)
        return
    served_cuda = driver_cuda(context)
    twins = binaries_of(context).overwritten
    if not twins:
        return
    cuda = max(map(cuda_of, twins.values()), key=major)
    evidence = [f"The files of {wheel} are those of {twin} {context.version(twin)}" for wheel, twin in twins.items()]
    cannot_run = bool(served_cuda) and major(cuda) > major(served_cuda or "")
    if cannot_run:
        evidence.append(f"The driver serves CUDA up to {served_cuda}, so they cannot run")
    summary = f"Wheels for CUDA {cuda} have overwritten libraries of torch {context.version('torch')}"
    fix = restore_wheels(context, list(twins))
    yield found(context, "library.shadowed", summary, evidence, fix, severity="fail" if cannot_run else "warn")


def _listed_twins(context: Context) -> Iterator[Outcome]:
    """Goes by the wheels' names. Only a warning, since those do not tell which wheel's files won."""
    names = [name for group in context.matrix.package_groups if group.variants_overlap for name in group.names]
    twins = [(f"{name}-cu12", f"{name}-cu13") for name in names]
    pairs = [pair for pair in twins if all(map(context.has, pair))]
    if not pairs:
        return
    built_cuda = torch_cuda(context)
    wheels = [wheel for pair in pairs for wheel in pair]
    wanted = [wheel for wheel in wheels if built_cuda and wheel.endswith(f"-cu{major(built_cuda)}")]
    pins = [f"{wheel}=={context.version(wheel)}" for wheel in wanted]
    fix = Fix(
        "Uninstall both of each pair, then install again the one for torch's CUDA.",
        (*uninstall(*wheels), *install(*pins, alone=True)) if pins else (),
    )
    summary = "NVIDIA's wheels for two CUDA majors are installed, and they overwrite each other's files"
    evidence = [" and ".join(f"{wheel} {context.version(wheel)}" for wheel in pair) for pair in pairs]
    yield found(context, "library.shadowed", summary, evidence, for_torchs_libraries(context, fix), severity="warn")
