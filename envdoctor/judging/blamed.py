"""Words a blame as a finding, with its fix."""

from collections.abc import Iterable

from envdoctor.judging.blame import PYTHON, Blame
from envdoctor.judging.outcomes import found
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome, Severity
from envdoctor.model.imports import Failure
from envdoctor.model.specifiers import satisfies
from envdoctor.model.versions import public
from envdoctor.registry.discovery import built_in_frameworks
from envdoctor.registry.lookup import all_causes
from envdoctor.remedies.packages import install
from envdoctor.remedies.system_libraries import missing_library_fix

_MESSAGE_LINES = 2
_MESSAGE_CHARACTERS = 400


def blamed(
    context: Context,
    failure: Failure,
    blame: Blame,
    *,
    fails: str = "cannot be imported",
    evidence: Iterable[str | None] = (),
    severity: Severity = "fail",
    also: Iterable[str] = (),
) -> Outcome:
    """`fails` is what goes wrong with the importer. `also` are the packages that fail with it."""
    importer, provider = named(context, blame.importer), named(context, blame.provider)
    place = f"{blame.place.file}, line {blame.place.line}," if blame.place else "It"
    wanted = failure.declared.get(blame.importer or "", {}).get(blame.provider or "", "")
    is_unmet = bool(wanted) and not satisfies(context.version(blame.provider or "") or "", wanted)
    summary, reason, fix = f"{importer} {fails}", None, None
    match blame.cause:
        case "package.incompatible":
            summary += f" with {provider}"
            verb = "imports" if blame.error.kind in ("ImportError", "ModuleNotFoundError") else "uses"
            reason = blame.lacking and f"{place} {verb} {blame.lacking}, which {provider} does not have"
            fix = _make_them_fit(context, blame, wanted if is_unmet else "")
        case "package.missing" if blame.provider and blame.provider == blame.importer:
            summary = f"The files of {importer} are gone"
            fix = _reinstall(context, blame.importer)
        case "package.missing":
            summary += f" without {blame.lacking}"
            reason = f"{place} needs {blame.lacking}, which is not installed"
            fix = _supply(context, blame, wanted)
        case "system.library-missing":
            summary += f" without the system's {blame.lacking}"
            fix = missing_library_fix(context, blame.lacking or "")
        case "package.import-failed":
            fix = _reinstall(context, blame.importer)
        case _:
            summary += f" with {provider}" if blame.provider else f". {all_causes()[blame.cause].meaning}"
    lines = [
        reason,
        *dict.fromkeys([*_quoted(blame), blame.telling_line]),
        *(f"It printed: {line}" for line in failure.output.splitlines()[-1:] if blame.error.kind == "SystemExit"),
        f"It was raised in {place.rstrip(',')}" if blame.place and not reason else None,
        f"It asks for {blame.provider}{wanted}" if is_unmet else None,
        *evidence,
    ]
    packages = [blame.importer, None if blame.provider == PYTHON else blame.provider, *also]
    return found(context, blame.cause, summary, lines, fix, severity=severity, seen=True, packages=packages)


def named(context: Context, package: str | None) -> str:
    """A package with its version, where that is known."""
    if package == PYTHON:
        return f"Python {context.python_version}" if context.python_version else "this Python"
    return " ".join(filter(None, [package, context.version(package)])) if package else "The code"


def _quoted(blame: Blame) -> list[str]:
    """The error's first lines. One that is too long goes whole or not at all, since half a secret is not redacted."""
    lines = [line.strip() for line in blame.error.message.splitlines() if line.strip()][:_MESSAGE_LINES]
    first, *rest = [line for line in lines if len(line) <= _MESSAGE_CHARACTERS] or [""]
    return [f"{blame.error.kind}: {first}".removesuffix(": "), *rest]


def _make_them_fit(context: Context, blame: Blame, unmet: str) -> Fix:
    importer, provider = blame.importer, blame.provider
    if importer is None:
        return Fix(f"Install the release of {provider} that the code was written for, or change the code.")
    if provider == PYTHON:
        return Fix(f"Install a release of {importer} that supports {named(context, PYTHON)}, or use another Python.")
    if provider in built_in_frameworks():  # Replacing it takes gigabytes, and the build that fits the GPU
        return Fix(f"Install a release of {importer} that was made for {named(context, provider)}.")
    if unmet:
        return Fix(f"Install the {provider} that {importer} asks for.", install(f"{provider}{unmet}"))
    return Fix(f"Install a release of {provider} from the time of {named(context, importer)}, or another {importer}.")


def _supply(context: Context, blame: Blame, wanted: str) -> Fix:
    if blame.provider is None:
        return Fix(
            f"Install the package that provides {blame.lacking}. Look its name up in the requirements of "
            f"{blame.importer or 'your project'}: the module's own name may be a stranger's package."
        )
    row = context.matrix.source_of(blame.lacking or "")
    versions = (row and row.versions) or wanted
    installed = context.version(blame.provider)
    if installed and satisfies(installed, versions):  # An installer would take the record at its word
        return _reinstall(context, blame.provider) or Fix(f"Install {blame.provider} again.")
    return Fix(f"Install {blame.provider}{versions}.", install(f"{blame.provider}{versions}"))


def _reinstall(context: Context, package: str | None) -> Fix | None:
    record = context.facts.packages.get(package or "")
    if record is None or record.editable:
        return Fix(f"Mend or reinstall {package}.") if package else None
    actions = install(f"{package}=={public(record.version)}", reinstall=True, alone=True)
    return Fix(f"Install {package} again. If the error stays, try another release of it.", actions)
