"""Judges the ML stack's native modules from their files, where nothing is imported."""

from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.judging.blamed import named
from envdoctor.judging.outcomes import as_warning, found, passed
from envdoctor.model.context import Context
from envdoctor.model.findings import Outcome
from envdoctor.packages.stack.file_facts import NativeFault, StackFileFacts
from envdoctor.packages.unused import unless_unused
from envdoctor.registry.entries import rule
from envdoctor.remedies.by_cause import fix_for
from envdoctor.remedies.system_libraries import missing_library_fix


@rule("package.native", "The ML stack's native modules have their libraries and their NumPy", reads=("files",))
@unless_unused()
def native(context: Context) -> Iterator[Outcome]:
    read = StackFileFacts.of(context.facts).native_modules
    if not (read and read.packages):
        return
    # Where two distributions list a module, the file is the winner's.
    overlaps = StackFileFacts.of(context.facts).overlaps or ()
    overwritten = {each.loser.name for each in overlaps if each.replaced_libraries}
    for fault in [each for each in read.faults if each.package not in overwritten] or read.faults:
        yield _missing_library(context, fault, fault.library) if fault.library else _numpy_abi(context, fault)
    if not read.faults:
        yield passed("no fault in the native modules that were read")


def _missing_library(context: Context, fault: NativeFault, library: str) -> Outcome:
    summary = f"{named(context, fault.importer)} cannot be imported without the system's {library}"
    through = "" if fault.module.endswith(f"/{fault.needed_by}") else f" through {fault.needed_by}"
    evidence = f"It loads {fault.module}, which needs {library}{through}. That is nowhere that the loader looks"
    fix, packages = missing_library_fix(context, library), [fault.importer, fault.package]
    failure = found(context, "system.library-missing", summary, [evidence], fix, packages=packages)
    if context.matrix.system_library(library):
        return failure
    return as_warning(failure, "Unless the package finds it by means of its own, which only an import can show")


def _numpy_abi(context: Context, fault: NativeFault) -> Outcome:
    summary = (
        f"{named(context, fault.package)} was built for NumPy 1, and NumPy {context.version('numpy')} is installed"
    )
    # A new torch would leave this package as it is.
    fix = replace(fix_for(context.all_targets, "torch.numpy-abi"), fitted_to=None)
    evidence = f"Importing {fault.importer} loads {fault.module}"
    return found(
        context, "torch.numpy-abi", summary, [evidence], fix, packages=[fault.package, "numpy", fault.importer]
    )
