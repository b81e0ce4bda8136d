"""--require: what the user says must be here."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from envdoctor.errors import UsageError
from envdoctor.judging.outcomes import found, passed, skipped
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.matrix import Matrix
from envdoctor.model.specifiers import satisfies
from envdoctor.model.versions import public
from envdoctor.probes.packages.requirement import canonical, name_in
from envdoctor.registry.entries import rule
from envdoctor.registry.interfaces import Shortage, Vendor
from envdoctor.registry.lookup import frameworks, vendors
from envdoctor.remedies.packages import install

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_GPU_COUNT = re.compile(r"gpus=([1-9]\d{0,5})")
MORE_GPUS = Fix(
    "Ask the scheduler or the container runtime for more GPUs. If the machine should have them, a card is down."
)


def validate_requirements(requirements: tuple[str, ...], matrix: Matrix) -> None:
    for what in filter(_is_a_package, requirements):
        _as_package(what, matrix)


def package_requirements(context: Context) -> list[str]:
    return [what.strip() for what in context.request.require if _is_a_package(what)]


def required_package_names(context: Context) -> list[str]:
    return list(map(name_in, package_requirements(context)))


def _is_a_package(what: str) -> bool:
    return not (_GPU_COUNT.fullmatch(what) or any(vendor.kind == what for vendor in vendors()))


def _as_package(what: str, matrix: Matrix) -> "Requirement":
    from packaging.requirements import InvalidRequirement, Requirement  # Slow to import, and seldom needed

    try:
        requirement = Requirement(what)
    except InvalidRequirement:
        requirement = None
    kinds = list(dict.fromkeys(vendor.kind for vendor in vendors()))
    misnomers = [name for group in matrix.package_groups if group.misnomer for name in group.names]
    if requirement is None or requirement.name.lower() in (*misnomers, *kinds) or requirement.marker or requirement.url:
        example = f"{frameworks()[0].id}>=2.4"
        raise UsageError(f"--require: {what!r} is not {', '.join(kinds)}, gpus=N or a pip package such as {example!r}")
    if requirement.extras:
        raise UsageError(f"--require: an install keeps no record of the extras in {what!r}; name their packages")
    return requirement


@rule("require.devices", "The devices that --require names are here", reads=("drivers", "packages"))
def required(context: Context) -> Iterator[Outcome]:
    for what in context.request.require:
        if vendor := next((vendor for vendor in vendors() if vendor.kind == what), None):
            yield _accelerator(context, vendor)
        elif count := _GPU_COUNT.fullmatch(what):
            yield skipped("a build has no GPUs to count") if context.building else _gpu_count(context, int(count[1]))


@rule("require.packages", "The packages that --require names are installed", reads=("packages",))
def required_packages(context: Context) -> Iterator[Outcome]:
    for what in package_requirements(context):
        yield _package(context, _as_package(what, context.matrix))


def _accelerator(context: Context, vendor: Vendor) -> Outcome:
    if not (context.building or any(device.id for device in vendor.devices(context))):
        summary, evidence = f"{vendor.name} is required, and cannot be used", [f"--require {vendor.kind} was given"]
        return vendor.absence(context) or found(context, "gpu.absent", summary, evidence, MORE_GPUS)
    failures = (framework.missing(context) or framework.cannot_use(context, vendor.id) for framework in frameworks())
    return next(filter(None, failures), passed(vendor.kind))


def _gpu_count(context: Context, wanted: int) -> Outcome:
    vendor = max(vendors(), key=lambda vendor: [count > 0 for count in vendor.count(context)])
    usable, listed = vendor.count(context)
    if usable >= wanted:
        return passed(f"gpus={wanted}")
    summary = f"{wanted} GPU{'s are' if wanted > 1 else ' is'} required, and {usable} can be used"
    known = (each.shortage(context, wanted) for each in vendors())
    shortage = next(filter(None, known), Shortage("gpu.absent", fix=MORE_GPUS))
    return found(context, shortage.cause, summary, [f"The driver lists {listed}", *shortage.evidence], shortage.fix)


def _package(context: Context, requirement: "Requirement") -> Outcome:
    name = canonical(requirement.name)
    version = context.version(name)
    summary = f"{requirement} is required, and not met"
    for framework in frameworks():
        if framework.id == name and (missing := framework.missing(context)):
            return missing
    if version and not context.has_files(name):  # An installer would take the record at its word
        evidence = [f"The metadata of {name} {version} is there, but its files are not"]
        fits = satisfies(version, str(requirement.specifier))
        actions = install(f"{name}=={public(version)}" if fits else str(requirement), reinstall=True, alone=True)
        return found(
            context, "package.missing", summary, evidence, Fix(f"Install {name} again.", actions), packages=[name]
        )
    if context.has_files(name) and satisfies(version or "", str(requirement.specifier)):
        return passed(f"{requirement} is installed")
    fix = Fix(f"Install {requirement}.", install(str(requirement)))
    evidence = [f"{name} {version} is installed" if version else f"{name} is not installed"]
    return found(context, "package.missing", summary, evidence, fix, packages=[name])
