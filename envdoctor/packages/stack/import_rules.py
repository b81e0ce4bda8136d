"""Whether the ML stack imports, and with it what --require names and what --for-code's files import."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.frameworks.torch.installed import binaries_of
from envdoctor.judging.blame import Blame, blame
from envdoctor.judging.blamed import blamed, named
from envdoctor.judging.outcomes import as_warning, passed, skipped, undetermined
from envdoctor.judging.rules.requirements import required_package_names
from envdoctor.judging.runs import QUICK, judge_breakage
from envdoctor.judging.selection import is_ignored
from envdoctor.model.context import Context
from envdoctor.model.facts import Run
from envdoctor.model.findings import Clash, Fix, Outcome
from envdoctor.model.imports import Failure, Raised
from envdoctor.packages.extensions.rules import misfit
from envdoctor.packages.known_bad_rule import known_bad
from envdoctor.packages.stack.import_facts import FailedImport, ImportFacts, StackImports
from envdoctor.packages.stack.members import import_probes
from envdoctor.packages.stack.overlap import overlap_of
from envdoctor.packages.unused import NOT_IMPORTED
from envdoctor.registry.entries import rule
from envdoctor.registry.lookup import frameworks

_NAMED_AT_MOST = 8
_CURED_BY_OTHER_RELEASES = ("package.", "extension.", "torch.", "library.", "system.libc-too-old")
_POINTER = "`envdoctor fix` searches for releases that work, and tries them first."
_HUNG = Fix(
    "On a slow or network disk, check again with a longer --timeout. If it still hangs, look for a stuck mount, "
    "or try another release of the package."
)


class Victim(NamedTuple):
    """A failed import, with what it comes to by itself."""

    failed: FailedImport
    outcome: Outcome
    matters: bool  # The job needs it


@rule("package.import", "Each package of the ML stack imports, and so does what --for-code names", reads=("runs",))
def stack_imports(context: Context) -> Iterator[Outcome]:
    imports = ImportFacts.of(context.facts).stack_imports
    if imports is None:
        yield from _judged(context, StackImports(), _absent_by_the_files(context))
        yield skipped(QUICK, reason="quick") if context.request.quick else skipped("not run")
        return
    yield from _judged(context, imports, imports.failed)
    failed = {each.package for each in imports.failed if not each.code}
    if working := [name for name in imports.packages if name not in failed]:
        yield passed(f"{_listed(working)} import{'s' if len(working) == 1 else ''}")
    if context.request.code is not None and not any(each.code for each in imports.failed):
        yield passed(f"the code's {len(context.request.code)} imports work")


@rule("require.import", "The packages that --require names import", reads=("runs",))
def required_imports(context: Context) -> Iterator[Outcome]:
    imports, required = ImportFacts.of(context.facts).stack_imports, required_package_names(context)
    if imports:
        yield from _judged(context, imports, [each for each in imports.failed if each.package in required])


def _absent_by_the_files(context: Context) -> Iterator[FailedImport]:
    absent = ImportFacts.of(context.facts).absent_modules
    for code in context.request.code or ():
        if (top := code.module.partition(".")[0]) in absent:
            error = Raised("ModuleNotFoundError", f"No module named {top!r}")
            yield FailedImport(Run("package.import", "raised"), code=code, failure=Failure((error,)))


def _judged(context: Context, imports: StackImports, failed: Iterable[FailedImport]) -> Iterator[Outcome]:
    """One outcome for each reason, however many packages fail for it."""
    by_reason: dict[tuple[str | None, ...], list[Victim]] = {}
    for each in failed:
        outcome = _outcome_of(context, imports, each)
        finding = outcome.finding
        if finding is None:
            yield outcome
        elif is_ignored(context.request, finding.cause, filter(None, [*finding.packages, each.package])):
            yield skipped(f"{finding.cause} is ignored: {outcome.detail}", reason="ignored")
        else:
            # Several packages may each ask for the same absent thing.
            is_shared = finding.clash and (finding.clash.provider or finding.cause == "package.missing")
            reason = finding.clash[1:3] if finding.clash and is_shared else (finding.summary,)
            victim = Victim(each, outcome, _matters(context, imports, each))
            by_reason.setdefault((finding.cause, *reason), []).append(victim)
    for victims in by_reason.values():
        yield _of_all(context, victims)


def _matters(context: Context, imports: StackImports, failed: FailedImport) -> bool:
    if failed.code:
        return failed.code.certain and not (failed.code.may_be_elsewhere and failed.package is None)
    if context.request.code is None or failed.package in required_package_names(context):
        return True
    is_of_an_entry_point = ":" in failed.run.stage  # The code's own imports show whether it needs that one
    return failed.package in imports.used_by_code and not is_of_an_entry_point


def _of_all(context: Context, victims: Sequence[Victim]) -> Outcome:
    victims = sorted(victims, key=lambda victim: not victim.matters)
    outcome = victims[0].outcome
    assert outcome.finding
    at_fault = outcome.finding.packages
    involved = (
        name
        for each in victims
        if each.outcome.finding
        for name in (*each.outcome.finding.packages, each.failed.package)
    )
    others = [name for name in dict.fromkeys(involved) if name and name not in at_fault]
    places = sorted((each.failed.code for each in victims if each.failed.code), key=lambda code: not code.certain)
    evidence = [*outcome.finding.evidence, *(f"{code.place}: {code.as_written}" for code in places[:1])]
    if others:
        evidence.append(f"For the same reason, {_listed(others)} cannot be used")
    packages = (*at_fault, *others)
    outcome = outcome._replace(finding=replace(outcome.finding, evidence=tuple(evidence), packages=packages))
    if outcome.status == "warn" or any(victim.matters for victim in victims):
        return outcome
    return as_warning(outcome, places[0].doubt if places else NOT_IMPORTED)


def _outcome_of(context: Context, imports: StackImports, failed: FailedImport) -> Outcome:
    from envdoctor.packages.stack.excuses import excuse_for  # Its patterns are slow to compile, and seldom needed

    subject = named(context, failed.package) if failed.package or not failed.code else failed.code.module
    cause = blame(context, failed.failure) if failed.failure else None
    if excuse := excuse_for(context, failed, cause):
        return undetermined(f"{subject} needs {excuse}")
    if not (failed.failure and cause):
        fix = _HUNG if failed.run.outcome == "hung" else Fix(f"Try another release of {failed.package or subject}.")
        broken = judge_breakage(context, failed.run, f"Importing {subject}", "package.import-failed", fix)
        outcome = _known_from_the_files(context, failed.package) or _about(broken, failed.package)
        return _with_clash(outcome, failed, failed.package, None, failed.run.outcome)
    if cause.importer is None and not failed.code:  # Its own module raised, before any of its Python code ran
        cause = cause._replace(importer=failed.package)
    if cause.cause == "torch.numpy-abi":
        cause = cause._replace(provider="numpy")
    if behind := _failure_behind(imports, failed, cause):
        return _outcome_of(context, replace(imports, failed=()), behind)
    if elsewhere := _judged_elsewhere(context, subject, cause):
        return elsewhere
    error = cause.lacking or cause.error.message.partition("\n")[0].partition(" (/")[0]
    if known := _known_from_the_files(context, cause.importer, cause):
        is_for_another_torch = known.finding and known.finding.cause.endswith("-mismatch")
        return _with_clash(known, failed, cause.importer, "torch" if is_for_another_torch else cause.provider, error)
    if failed.is_of_a_use and cause.cause == "package.import-failed" and cause.error.kind != "ImportError":
        # This release may simply be called in another way.
        return undetermined(f"{subject} imports, but could not be tried: {cause.error.kind}")
    if failed.code and failed.code.attribute and not cause.error.frames:  # The probe tried it as an import
        message = f"module {failed.code.module!r} has no attribute {failed.code.name!r}"
        cause = cause._replace(error=Raised("AttributeError", message))
    fails = "does not work" if failed.is_of_a_use else "cannot be imported" if cause.importer else "cannot run"
    outcome = blamed(context, failed.failure, cause, fails=fails)
    return _with_clash(outcome, failed, cause.importer, cause.provider, error)


def _with_clash(
    outcome: Outcome, failed: FailedImport, importer: str | None, provider: str | None, error: str
) -> Outcome:
    """Marks a finding as one that other releases may cure, and says so where its fix has no command."""
    assert outcome.finding
    finding = outcome.finding
    if not (finding.cause.startswith(_CURED_BY_OTHER_RELEASES) and (importer or provider)):
        return outcome
    fix = finding.fix if finding.fix.actions else replace(finding.fix, text=f"{finding.fix.text} {_POINTER}")
    clash = Clash(importer, provider, error, None if failed.code else failed.package)
    return outcome._replace(finding=replace(finding, fix=fix, clash=clash))


def _about(outcome: Outcome, package: str | None) -> Outcome:
    assert outcome.finding
    return outcome._replace(finding=replace(outcome.finding, packages=(package,) if package else ()))


def _failure_behind(imports: StackImports, failed: FailedImport, cause: Blame) -> FailedImport | None:
    """A lazy package only seems to lack a name whose import fails."""
    sides = (cause.provider, cause.importer)
    own = (each for each in imports.failed if each.package in sides and not (each.code or each is failed))
    return next((each for each in own if each.run.stage.endswith(f":{cause.lacking}")), None)


def _judged_elsewhere(context: Context, subject: str, cause: Blame) -> Outcome | None:
    """For a failure that comes from a framework, or from another package that has a check of its own."""
    for framework in frameworks():
        if cause.cause == "package.missing" and (cause.lacking or "").partition(".")[0] == framework.id:
            return framework.missing(context)
    passed_through = {frame.package for frame in cause.error.frames}
    for package, probe in import_probes().items():
        if package in passed_through and any(run.broke for run in context.runs(probe)):
            return skipped(f"{subject} needs {package}, which did not import")
    return None


def _known_from_the_files(context: Context, package: str | None, cause: Blame | None = None) -> Outcome | None:
    """What the package's files show, which the failed import now bears out."""
    if package is None:
        return None
    extension = binaries_of(context).extensions.get(package)
    is_native = cause is None or not cause.cause.startswith(("package.incompatible", "package.missing", "system."))
    is_explained = cause and cause.cause in ("system.library-missing", "torch.numpy-abi", "package.incompatible")
    mix = None if is_explained else overlap_of(context, package)
    known = mix or (extension and is_native and misfit(context, package, extension)) or _known_pair(context, cause)
    if not (known and known.finding):
        return None
    error = [f"{cause.error.kind}: {cause.error.message.partition(chr(10))[0]}"] if cause else []
    finding = replace(
        known.finding,
        severity="fail",
        evidence=(*known.finding.evidence, *error),
        packages=known.finding.packages or (package,),
    )
    return known._replace(status="fail", finding=finding, seen=True)


def _known_pair(context: Context, cause: Blame | None) -> Outcome | None:
    """The matrix's failure for the same two packages, whose fix names a release."""
    failures = (each for each in known_bad(context) if each.status == "fail")
    sides = {cause.importer, cause.provider} if cause else None
    return next((each for each in failures if each.finding and set(each.finding.packages) == sides), None)


def _listed(names: Sequence[str]) -> str:
    shown = (
        names
        if len(names) <= _NAMED_AT_MOST
        else [*names[: _NAMED_AT_MOST - 1], f"{len(names) - _NAMED_AT_MOST + 1} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
