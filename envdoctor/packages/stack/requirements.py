"""Judges what the ML stack's packages declare that they need."""

import re
from collections.abc import Iterator

from envdoctor.frameworks.torch.installed import binaries_of
from envdoctor.frameworks.torch.remedies.by_cause import numpy_limit
from envdoctor.frameworks.torch.tables import TorchTables
from envdoctor.judging.blamed import named
from envdoctor.judging.outcomes import found, passed
from envdoctor.judging.selection import Selection
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.specifiers import is_too_old, satisfies
from envdoctor.model.versions import release
from envdoctor.packages.stack.file_facts import StackFileFacts, UnmetRequirement
from envdoctor.packages.tables import PackageTables
from envdoctor.probes.nvidia.wheels import is_nvidias
from envdoctor.registry.entries import rule
from envdoctor.registry.lookup import frameworks
from envdoctor.remedies.packages import install, owned_by_conda

_NAMED_IN_A_DETAIL = 3


@rule("package.requirements", "The ML stack has the packages that it asks for", reads=("packages", "files"))
def requirements(context: Context) -> Iterator[Outcome]:
    """Only a warning, and only where nothing is imported: many a package works outside the ranges that it declares."""
    recorded = StackFileFacts.of(context.facts).unmet_requirements
    if recorded is None:
        return
    unmet = [each for each in recorded if _counts(context, each) and not _is_judged_elsewhere(context, each)]
    if not unmet:
        yield passed("no unmet requirement")
    elif _do_imports_decide(context):
        some = [f"{each.package} asks for {each.needs}{each.versions}" for each in unmet[:_NAMED_IN_A_DETAIL]]
        more = f" and {len(unmet) - len(some)} more" if len(unmet) > len(some) else ""
        yield passed(f"not met, and left to the imports: {', '.join(some)}{more}")
    else:
        yield from (_warning(context, each) for each in unmet)


def _do_imports_decide(context: Context) -> bool:
    return not context.request.quick and "package.import" in Selection(context.request, context.facts.plugins).chosen


def _counts(context: Context, unmet: UnmetRequirement) -> bool:
    version = context.version(unmet.needs)
    if version is None:
        groups = (row for row in PackageTables.of(context.matrix).interchangeable if row.covers(unmet.needs))
        return not any(row.covers(name) for row in groups for name in context.facts.packages)
    if not any(release(version)):  # A build from source may not know its own version
        return False
    if unmet.extra:
        # An extra's ceiling is only the newest release that was tried. A part of another package, which pins a
        # window of it, was chosen by that package.
        return is_too_old(version, unmet.versions) and not (unmet.mutual and "<" in unmet.versions)
    return not satisfies(".".join(map(str, release(version))), unmet.versions)  # A vendor's 2.2.0a0 is its 2.2.0


def _is_judged_elsewhere(context: Context, unmet: UnmetRequirement) -> bool:
    """By the rules for torch, its libraries and its extensions, which know more than the declared range."""
    binaries = binaries_of(context)
    if unmet.needs == "torch":
        extension = binaries.extensions.get(unmet.package)
        return not context.has("torch") or bool(extension and extension.torch_requirement and not unmet.extra)
    is_for_the_gpu = is_nvidias(unmet.needs) or "triton" in unmet.needs
    return unmet.package in binaries.needs or (unmet.package == "torch" and is_for_the_gpu)


def _warning(context: Context, unmet: UnmetRequirement) -> Outcome:
    package, version = named(context, unmet.package), context.version(unmet.needs)
    asker = f"{unmet.package}[{unmet.needs}]" if unmet.extra else unmet.package
    evidence = f"{asker} asks for {unmet.needs}{unmet.versions}, and has {version or 'none'}"
    if version is None:
        cause, summary = "package.missing", f"{package} may not work without {unmet.needs}"
    else:
        cause, summary = "package.incompatible", f"{package} may not work with {unmet.needs} {version}"
    fix = _fix(context, unmet)
    return found(context, cause, summary, [evidence], fix, severity="warn", packages=[unmet.package, unmet.needs])


def _fix(context: Context, unmet: UnmetRequirement) -> Fix:
    """Installs what is asked for, unless that would break another package or replace a framework's build."""
    needs, installed = unmet.needs, named(context, unmet.needs)
    is_a_framework = any(needs == framework.id for framework in frameworks())
    if context.has(needs) and (is_a_framework or TorchTables.of(context.matrix).extension(needs).companion):
        return Fix(f"Install a release of {unmet.package} that was made for {installed}.")
    others = dict(unmet.others)
    if needs == "numpy" and (limit := numpy_limit(context)):
        others["torch"] = f"<={limit.install}"
    for other, versions in others.items():
        if not _can_be_met(f"{unmet.versions},{versions}"):
            conflict = f"{other} needs {needs}{versions}, so no release suits both"
            return Fix(f"Install another release of {unmet.package} or of {other}: {conflict}.")
    clauses = {clause for versions in (unmet.versions, *others.values()) for clause in versions.split(",") if clause}
    wanted = needs + ",".join(sorted(_without_the_implied(clauses)))
    if owned_by_conda(context, needs):  # pip would leave conda's records wrong
        return Fix(f"Install {wanted} with conda.")
    return Fix(f"Install {wanted}.", install(wanted))


def _versions_at_the_bounds(versions: str) -> list[str]:
    """A version at each bound of a range, one just above it, and one below them all."""
    bounds = re.findall(r"\d+(?:\.\d+)*[\w.+]*?(?=\.\*|,|$)", versions)
    return ["0", *bounds, *(".".join(map(str, (*release(bound), 0, 0, 1))) for bound in bounds)]


def _can_be_met(versions: str) -> bool:
    return any(satisfies(version, versions) for version in _versions_at_the_bounds(versions))


def _without_the_implied(clauses: set[str]) -> set[str]:
    """The same range in fewer words: of >=1 and >=2, only the second."""
    samples, kept = _versions_at_the_bounds(",".join(clauses)), set(clauses)
    for clause in sorted(clauses):
        rest = ",".join(kept - {clause})
        if rest and all(satisfies(version, clause) for version in samples if satisfies(version, rest)):
            kept.remove(clause)
    return kept
