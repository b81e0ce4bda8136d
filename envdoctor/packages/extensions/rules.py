"""Companions and extensions: whether their native code fits the installed torch and each GPU."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.frameworks.torch.device_code import lacks_code
from envdoctor.frameworks.torch.facts import Extension
from envdoctor.frameworks.torch.installed import binaries_of, torch_cuda
from envdoctor.frameworks.torch.link_faults import describe_fault, is_about_cuda, is_about_the_system
from envdoctor.frameworks.torch.remedies.libraries import library_fix, system_library_fix
from envdoctor.frameworks.torch.tables import TorchTables
from envdoctor.judging.outcomes import found, passed
from envdoctor.model.binaries import Binary, LinkFault
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome, Severity
from envdoctor.model.specifiers import exact_version, is_outside
from envdoctor.model.versions import major_minor, public
from envdoctor.packages.extensions.companions import companions_of_another_torch
from envdoctor.packages.extensions.device_code import extension_coverage, main_binaries, works_without_libraries
from envdoctor.packages.extensions.remedies import build_for_card, matching_build
from envdoctor.packages.unused import unless_unused
from envdoctor.registry.entries import rule
from envdoctor.remedies.by_cause import fix_for
from envdoctor.remedies.packages import install, owned_by_conda
from envdoctor.vendors.nvidia.device_code import compiles_ptx, main_targets, sm
from envdoctor.vendors.nvidia.machine import driver_cuda, gpu_cards


@rule(
    "extension.abi",
    "Each extension and companion can load into this torch",
    needs=("library.resolved", "torch.build"),
    reads=(),
)
@unless_unused()
def binary_fit(context: Context) -> Iterator[Outcome]:
    if not context.observed("files") and not lacks_code(context):
        yield from _by_versions(context)
    for name, extension in binaries_of(context).extensions.items():
        # torch's fix replaces its companions
        if not (TorchTables.of(context.matrix).extension(name).companion and lacks_code(context)):
            yield misfit(context, name, extension) or passed(f"{name} {context.version(name)}")


def _by_versions(context: Context) -> Iterator[Outcome]:
    """Goes by the matrix. Only a warning, since the files might show that a companion loads all the same."""
    for name, wanted in companions_of_another_torch(context):
        summary = f"{name} {context.version(name)} was not built for torch {context.version('torch')}"
        evidence = [f"That torch goes with {name} {wanted}, built for the same CUDA"]
        fix = matching_build(context, name)
        yield found(context, "torch.companion-mismatch", summary, evidence, fix, severity="warn")


def misfit(context: Context, name: str, extension: Extension) -> Outcome | None:
    built_cuda = torch_cuda(context)
    row, binaries = TorchTables.of(context.matrix).extension(name), main_binaries(context, name)
    package, torch = f"{name} {context.version(name)}", f"torch {context.version('torch')}"
    mismatch = "torch.companion-mismatch" if row.companion else "extension.abi-mismatch"
    pin = extension.torch_requirement or ""
    asks = f"It asks for torch{pin}" if is_outside(context.version("torch") or "", pin) else None

    def finding(
        cause: str, summary: str, *evidence: str | None, severity: Severity = "fail", fix: Fix | None = None
    ) -> Outcome:
        if works_without_libraries(context, name):
            severity, evidence = "warn", (*evidence, "The rest of the package does not need this library")
        fix = fix or matching_build(context, name)
        return found(context, cause, summary, evidence, fix, severity=severity, packages=[name])

    if broken := [binary for binary in binaries if binary.faults]:
        fault = broken[0].faults[0]
        # A package that the matrix does not know may ship one library for each CUDA, and load only one.
        severity: Severity = "fail" if row.main or fault.kind == "symbol" or len(broken) == len(binaries) else "warn"
        if is_about_the_system(fault):
            summary = f"{package} needs a newer {fault.library}"
            return finding(
                "system.libc-too-old",
                summary,
                describe_fault(fault),
                severity=severity,
                fix=system_library_fix(context, fault),
            )
        if fault.kind == "damaged":
            return finding("library.damaged", f"{package} has a damaged library", describe_fault(fault))
        if (
            fault.kind == "missing"
            and is_about_cuda(fault)
            and not (row.companion or _torch_has_another(context, fault))
        ):
            summary, fix = f"{package} cannot find {fault.library}", library_fix(context, [fault], "library.missing")
            return finding(
                "library.missing", summary, describe_fault(fault), severity="fail" if row.main else "warn", fix=fix
            )
        summary = f"{package} was not built for {torch}"
        return finding(mismatch, summary, describe_fault(fault), _abi_note(context, broken[0]), asks, severity=severity)
    if newest := _newest_for_torch(context, name):
        return finding(mismatch, f"{package} was built for a newer torch", f"The last release for {torch} is {newest}")
    if _refuses_torchs_cuda(context, extension):
        return finding(
            mismatch,
            f"{package} refuses {torch}",
            f"It was built for CUDA {extension.cuda}, and its import compares that with torch's {built_cuda}",
        )
    if old := next((binary for binary in binaries if binary.numpy_1_only), None):
        summary = f"{package} was built for NumPy 1, and NumPy {context.version('numpy')} is installed"
        fix = fix_for(context, "torch.numpy-abi")
        if not row.companion:  # A new torch brings new companions, and leaves this package as it is
            fix = replace(fix, fitted_to=None)
        return finding("torch.numpy-abi", summary, old.path, fix=fix)
    if built_cuda and row.native and context.version(name) in row.native and not any(b.modules for b in binaries):
        if binaries and row.companion:
            return finding(
                mismatch,
                f"{package} was built for the CPU only",
                f"{torch} is for CUDA, where its operators will be missing",
                severity="warn",
            )
        evidence = (
            f"{os.path.basename(binaries[0].path)} holds no GPU code"
            if binaries
            else "It has no native library for this Python"
        )
        return finding("extension.not-built", f"{package} was installed without its GPU kernels", evidence)
    if asks and (binaries or not exact_version(pin)):
        return finding(
            mismatch,
            f"{package} was built for another release of torch",
            asks,
            "Every symbol that it needs is there" if binaries else None,
            severity="warn",
        )
    return None


def _torch_has_another(context: Context, fault: LinkFault) -> bool:
    """Then the package was built for another CUDA. Otherwise it may find the library by means of its own."""
    stem = fault.library.partition(".")[0] + "."
    return not torch_cuda(context) or any(library.name.startswith(stem) for library in binaries_of(context).libraries)


def _newest_for_torch(context: Context, name: str) -> str | None:
    """Only if the installed release is past it."""
    row, torch = TorchTables.of(context.matrix).extension(name), public(context.version("torch") or "")
    newest = row.for_torch.get(torch) if row.paired and torch != row.stable_from else None
    return newest if newest and major_minor(context.version(name) or "") > major_minor(newest) else None


def _refuses_torchs_cuda(context: Context, extension: Extension) -> bool:
    built_cuda = torch_cuda(context)
    if not (extension.cuda and extension.compares_cuda and built_cuda):
        return False
    parts = 1 if extension.compares_cuda == "major" else 2
    return major_minor(extension.cuda)[:parts] != major_minor(built_cuda)[:parts]


def _abi_note(context: Context, binary: Binary) -> str | None:
    torchs = next((own.cxx11_abi for own in binaries_of(context).torch if own.cxx11_abi is not None), None)
    if None in (torchs, binary.cxx11_abi) or torchs == binary.cxx11_abi:
        return None
    return f"It was built with _GLIBCXX_USE_CXX11_ABI={int(not torchs)}, and torch with {int(bool(torchs))}"


@rule(
    "extension.arch",
    "Each extension has code that runs on each GPU",
    needs=("library.resolved", "torch.build"),
    reads=("files",),
)
def architecture(context: Context) -> Iterator[Outcome]:
    served_cuda = driver_cuda(context)
    for name in binaries_of(context).extensions:
        # These are replaced anyway, by the fix of an earlier finding.
        if (TorchTables.of(context.matrix).extension(name).companion and lacks_code(context)) or any(
            b.faults for b in main_binaries(context, name)
        ):
            continue
        for card in gpu_cards(context):
            covered = extension_coverage(context, name, card)
            package = f"{name} {context.version(name)}"
            if covered and not covered.supported:
                modules = [group for binary in main_binaries(context, name) for group in binary.modules]
                evidence = [f"The card is {sm(card.capability)}; its libraries hold {main_targets(modules)}"]
                if covered.running:
                    evidence.append(f"Only {covered.running} of its {covered.total} modules would run")
                summary = f"{package} has no kernels for the {card.name}"
                yield found(
                    context,
                    "extension.arch-unsupported",
                    summary,
                    evidence,
                    build_for_card(context, name, card),
                    device=card.device,
                    packages=[name],
                )
            elif covered and not compiles_ptx(served_cuda, covered.ptx_version, context.matrix):
                evidence = [f"For this GPU it has only PTX {covered.ptx_version}; the driver serves CUDA {served_cuda}"]
                fix = Fix(f"Upgrade the driver, or build {name} with TORCH_CUDA_ARCH_LIST={card.capability}.")
                yield found(
                    context, "driver.too-old", f"The driver is too old for {package}", evidence, fix, device=card.device
                )
            elif covered:
                yield passed(package, card.device)


@rule("extension.triton", "Triton is the release that torch was made with", needs=("torch.build",), reads=("files",))
def triton(context: Context) -> Iterator[Outcome]:
    installed, pin = context.version("triton"), binaries_of(context).pins.get("triton", "")
    if not (installed and pin) or owned_by_conda(context, "triton"):
        return
    if not is_outside(installed, pin):
        yield passed(f"triton {installed}")
    else:
        exact = public(exact_version(pin) or "")
        fix = Fix(
            f"Install Triton {exact or pin}.",
            install(f"triton=={exact}" if exact else f"triton{pin}", alone=True),
            fitted_to="torch",
        )
        summary = f"Triton {installed} is not the one for torch {context.version('torch')}, so torch.compile may fail"
        yield found(context, "torch.companion-mismatch", summary, [f"torch asks for triton{pin}"], fix, severity="warn")
